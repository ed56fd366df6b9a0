"""Which frames of a recording hold speech, and how loud it is, judged by their energy."""

from typing import NamedTuple

import numpy as np

ENERGY_MS = 20
PEAK_QUANTILE = 0.98  # so that a click does not set the level
AUDIBLE = 1e-6  # of the loudest frame's energy; digital silence has no say in the peak
LEVEL_RANGE_DB = 25.0

Stretch = tuple[np.ndarray, int, int]  # samples, the centre of the first frame, and how many frames


class Speech(NamedTuple):
    """The `gain` that brings the speech to unit power, and whether each frame `is_speech`.

    `measures` are a detector's further findings, which become a batch's extras. `is_bang` marks
    the frames that it found far louder than the speech, if it looked for any.
    """

    gain: float
    is_speech: np.ndarray
    measures: dict[str, float]
    is_bang: np.ndarray | None = None


def find_speech(energies: np.ndarray, range_db: float | None) -> Speech:
    """Frames within `range_db` of the peak are speech. None stands for the usual range.

    >>> find_speech(np.array([1e-4, 4.0, 4.0]), 25)[:2]
    (0.5, array([False,  True,  True]))
    """
    peak = peak_energy(energies)
    level = np.exp(np.log(energies[energies >= peak * 10 ** (-LEVEL_RANGE_DB / 10)]).mean())
    range_db = LEVEL_RANGE_DB if range_db is None else range_db
    return Speech(float(level**-0.5), energies >= peak * 10 ** (-range_db / 10), {})


def peak_energy(energies: np.ndarray) -> float:
    """The energy of the loudest frames, but for a click."""
    audible = energies[energies >= AUDIBLE * energies.max()]
    rank = int(PEAK_QUANTILE * (len(audible) - 1))
    return np.partition(audible, rank)[rank]


def quantile(values: np.ndarray, share: float) -> np.ndarray:
    """`np.quantile` along the first axis, whose own checks take longer than a short clip's sort.

    >>> quantile(np.array([[0.0, 5], [10, 1]]), 0.25).tolist()
    [2.5, 2.0]
    """
    ordered = np.sort(values, axis=0)
    below, beyond = divmod(share * (len(values) - 1), 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(values) - 1)]
    return low + beyond * (high - low)


def muted(samples: np.ndarray, first: int, hop: int, is_bang: np.ndarray | None) -> np.ndarray:
    """The samples with silence in those frames. A bang would raise the floor of a log spectrum.

    >>> muted(np.ones(6), 0, 2, np.array([False, True, False])).tolist()
    [1.0, 0.0, 0.0, 1.0, 1.0, 1.0]
    """
    if is_bang is None or not is_bang.any():
        return samples
    samples = samples.copy()
    for start in first + hop * np.flatnonzero(is_bang) - hop // 2:
        samples[max(0, start) : start + hop] = 0
    return samples


def frame_energies(
    samples: np.ndarray, first: int, n_frames: int, hop: int, rate: int
) -> np.ndarray:
    """The variance of the samples around each frame's centre. It is never zero."""
    size = rate * ENERGY_MS // 1000
    stretch = cut(samples, first - size // 2, (n_frames - 1) * hop + size)
    frames = np.lib.stride_tricks.as_strided(
        stretch, (n_frames, size), (hop * stretch.strides[0], stretch.strides[0])
    )
    power = np.einsum("ij,ij->i", frames, frames, dtype=np.float32).astype(float) / size
    return np.maximum(power - (np.einsum("ij->i", frames).astype(float) / size) ** 2, 1e-30)


def cut(samples: np.ndarray, first: int, size: int) -> np.ndarray:
    """`size` samples from `first` on, with zeros beyond the recording."""
    if first >= 0 and first + size <= len(samples):
        return samples[first : first + size]
    out = np.zeros(size, samples.dtype)
    inside = samples[max(first, 0) : max(first + size, 0)]
    out[max(-first, 0) :][: len(inside)] = inside
    return out
