"""The corpus that `dataio.synthetic` writes: TIMIT's layout, with a marker and exact formants."""

import os
from pathlib import Path

import numpy as np

from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.dataio.clips import Clip, Corpus
from smp_speechbrain.dataio.synthetic_files import (
    FORMANTS,
    SYNTHETIC_MARKER,
    read_marker,
    synthetic_formants,
)
from smp_speechbrain.errors import InputError

IDENTITY = Identity("synthetic", "Synthetic speech from a source-filter model.", synthetic=True)


def identity(clips: list[Clip]) -> Identity | None:
    """The marker lies above the recordings, so tables that point to them are recognised too."""
    above = [folder / SYNTHETIC_MARKER for folder in Path(clips[0].source).parents[:4]]
    for marker in filter(os.path.isfile, above):
        if not read_marker(marker).get("complete"):
            raise InputError(f"{marker.parent}: is an unfinished synthetic corpus. Write it again.")
        return IDENTITY
    return None


def formants(corpus: Corpus) -> dict[str, np.ndarray]:
    """F1 to F3 of each vowel and their bandwidths, [2, 3]. Empty for any other corpus."""
    if not corpus.synthetic or not any(Path(corpus.origin).rglob(FORMANTS)):
        return {}
    return {id: np.stack(pair) for id, pair in synthetic_formants(corpus.origin).items()}
