"""Seeded ways to put a recording out of order."""

import numpy as np

SYLLABLE_SECONDS = 0.2
FADE_SECONDS = 0.01


def active_span(samples: np.ndarray, sample_rate: int) -> tuple[int, int]:
    """The samples from the first to the last 10 ms within 25 dB of the loudest."""
    hop = sample_rate // 100
    energy = np.square(samples[: len(samples) // hop * hop]).reshape(-1, hop).sum(1)
    active = np.flatnonzero(energy >= energy.max() * 10**-2.5)
    return int(active[0]) * hop, (int(active[-1]) + 1) * hop


def splice(
    samples: np.ndarray, other: np.ndarray, sample_rate: int, generator: np.random.Generator
) -> tuple[np.ndarray, list[int]]:
    """Cut from the middle of one recording's speech into another's. Also returns the join.

    The result is as long as `samples`, unless `other` is too short for that.
    """

    def middle(audio: np.ndarray) -> int:
        start, end = active_span(audio, sample_rate)
        return int(start + (end - start) * generator.uniform(0.3, 0.7))

    join = middle(samples)
    rest = len(samples) - join
    entry = max(0, min(middle(other), len(other) - rest))
    return np.concatenate([samples[:join], other[entry : entry + rest]]), [join]


def swap(
    samples: np.ndarray, sample_rate: int, generator: np.random.Generator
) -> tuple[np.ndarray, list[int]]:
    """Exchange two neighbouring stretches of a syllable's length, with cross-fades at the joins.

    >>> ramp = np.linspace(1, 2, 16000, dtype=np.float32)
    >>> swapped, joins = swap(ramp, 16000, np.random.default_rng(0))
    >>> np.diff(joins).tolist(), bool(swapped[joins[0] + 500] == ramp[joins[1] + 500])
    ([3200, 3200], True)
    """
    start, end = active_span(samples, sample_rate)
    size = min(round(SYLLABLE_SECONDS * sample_rate), (end - start) // 4)
    half = min(round(FADE_SECONDS * sample_rate) // 2, size // 2)
    first = int(generator.integers(start + size // 2, end - 2 * size - size // 2 + 1))
    joins, shifts = [first, first + size, first + 2 * size], [0, size, -size, 0]
    out = samples.copy()
    out[first : first + 2 * size] = np.roll(samples[first : first + 2 * size], size)
    fade = np.linspace(0, np.pi / 2, 2 * half, dtype=np.float32)
    for join, before, after in zip(joins, shifts, shifts[1:], strict=False):
        at = np.arange(join - half, join + half)
        out[at] = np.cos(fade) * samples[at + before] + np.sin(fade) * samples[at + after]
    return out, joins
