"""Sums and means of tokens by speaker, by vowel, or by both."""

from collections.abc import Hashable, Iterable

import numpy as np

MAD_TO_DEVIATION = 1.4826  # a Gaussian's standard deviation over its median absolute deviation


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """A group number for each key, in the order of first appearance.

    >>> numbered(["b", "a", "b"]).tolist()
    [0, 1, 0]
    """
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def group_sums(values: np.ndarray, groups: np.ndarray, n_groups: int = 0) -> np.ndarray:
    """[groups, ...] from values [tokens, ...]."""
    sums = np.zeros((n_groups or groups.max() + 1, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums


def group_means(values: np.ndarray, groups: np.ndarray, n_groups: int = 0) -> np.ndarray:
    """[groups, D] from values [tokens, D]. An empty group has zeros."""
    sums = group_sums(values, groups, n_groups)
    return sums / np.bincount(groups, minlength=len(sums)).clip(1)[:, None]


def speaker_offsets(values: np.ndarray, speakers: np.ndarray, vowels: np.ndarray) -> np.ndarray:
    """How far each token's speaker lies from the average speaker [tokens, D].

    It fits value = vowel's mean + speaker's offset by least squares, so it does not matter which
    vowels a speaker happened to say most. On log formants this is log-mean normalisation.
    """
    offsets = np.zeros(values.shape)
    for _ in range(5):
        vowel_means = group_means(values - offsets, vowels)[vowels]
        offsets = group_means(values - vowel_means, speakers)[speakers]
    return offsets - offsets.mean(0)
