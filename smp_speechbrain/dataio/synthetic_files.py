"""The files that the synthetic corpus has beyond TIMIT's: its marker and its formant tables."""

import json
from pathlib import Path

import numpy as np

from smp_speechbrain.dataio.files import PathLike, read_lines
from smp_speechbrain.errors import InputError

SYNTHETIC_MARKER = "smp_synthetic.json"
FORMANTS = "FORMANTS.TSV"  # written last, so it also marks a speaker as finished


def read_marker(path: Path) -> dict:
    """The synthetic corpus's settings and state; empty if the marker is missing or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def synthetic_formants(folder: PathLike) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """F1 to F3 and their bandwidths in Hz at the centre of each vowel, by clip id."""
    formants = {}
    for path in sorted(Path(folder).rglob(FORMANTS)):
        for _, line in read_lines(path):
            name, *fields = line.split()
            values = np.array(fields, dtype=float)
            formants[name] = values[:3], values[3:]
    if not formants:
        raise InputError(f"{folder}: has no {FORMANTS}. Give a folder that write_corpus wrote.")
    return formants
