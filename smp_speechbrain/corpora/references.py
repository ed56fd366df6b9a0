"""What some corpora know beyond their labels, to compare a model with: formants and phones."""

import re
from pathlib import Path

import numpy as np

from smp_speechbrain.corpora import hillenbrand, synthetic, timit
from smp_speechbrain.dataio.audio import recording_info
from smp_speechbrain.dataio.clips import Clip, Corpus, corpus_clips
from smp_speechbrain.dataio.phn import phn_intervals, read_phn
from smp_speechbrain.dataio.tokens import Interval
from smp_speechbrain.dataio.tree import recording_stem


def known_formants(corpus: Corpus) -> dict[str, np.ndarray]:
    """By clip id, F1 to F3 in Hz at the vowel's middle, and then their bandwidths if known.

    Each array is [1 or 2, 3], with NaN where a formant could not be measured. The result is empty
    if the corpus has no formants.
    """
    measured = corpus.origin and (synthetic.formants(corpus) or hillenbrand.formants(corpus))
    if not measured:
        return {}
    known = {}
    for clip in corpus_clips(corpus.splits):
        # In a Kaldi data directory, an id may have its speaker and a `-` or `!` before it.
        starts = [0, *(mark.end() for mark in re.finditer("[-!]", clip.id))]
        if id := next((clip.id[start:] for start in starts if clip.id[start:] in measured), None):
            known[clip.id] = measured[id]
    return known


def phone_labels(clip: Clip, corpus: Corpus) -> list[Interval]:
    """Every phone of the clip's recording, from the .phn file beside it. Empty without one.

    Each is its start, its end and its label. Times are in seconds from the recording's start.
    """
    if clip.kind != "audio":
        return []
    source = Path(clip.source)
    paths = (source.with_name(recording_stem(source.name) + end) for end in (".phn", ".PHN"))
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        return []
    info = corpus.headers.get(clip.source) or recording_info(clip)
    is_timit = corpus.name in (timit.FULL_NAME, timit.SAMPLE_NAME)
    return phn_intervals(read_phn(path), info, is_timit)
