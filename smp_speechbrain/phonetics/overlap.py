"""How far the tokens of two vowels overlap, which is how mergers are studied."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincc

from smp_speechbrain.phonetics.groups import group_means, group_sums

MIN_TOKENS = 5  # of each vowel
MIN_MERGED_TOKENS = 8  # with fewer, distinct vowels too often score low by chance
MERGED_BELOW = 0.3  # the balanced Pillai score of means that are 1.3 standard deviations apart
SIGNIFICANCE = 0.01  # at 0.05, chance alone would split one true merger in twenty
RIDGE = 1e-9  # keeps the covariance of identical tokens invertible


class Clouds(NamedTuple):
    """Groups of tokens: their `counts` [G], `means` [G, D] and `covariances` [G, D, D].

    The covariances divide by the count, and not by one less.
    """

    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def take(self, groups: np.ndarray) -> "Clouds":
        return Clouds(*(part[groups] for part in self))


class Overlap(NamedTuple):
    """An array for each measure, with a value for each pair of clouds.

    pillai           Pillai's trace of a one-way MANOVA: 0 for equal means, and near 1 when apart
    p_value          of that trace, if the two vowels were one
    balanced_pillai  the trace if both had as many tokens; unequal numbers lower the plain one
    bhattacharyya    the affinity of the two Gaussians: 1 if they are the same, and 0 when apart
    fewest_tokens    the number in the smaller cloud
    """

    pillai: np.ndarray
    p_value: np.ndarray
    balanced_pillai: np.ndarray
    bhattacharyya: np.ndarray
    fewest_tokens: np.ndarray

    def verdicts(self) -> np.ndarray:
        """`merged`, `close`, `distinct`, or `unclear` where the tokens are too few to say."""
        differ, is_low = self.p_value < SIGNIFICANCE, self.balanced_pillai < MERGED_BELOW
        conditions = [differ & is_low, differ, is_low & (self.fewest_tokens >= MIN_MERGED_TOKENS)]
        return np.select(conditions, ["close", "distinct", "merged"], "unclear")


def clouds_of(points: np.ndarray, groups: np.ndarray, n_groups: int) -> Clouds:
    """The statistics of points [tokens, D] in each group."""
    counts, means = np.bincount(groups, minlength=n_groups), group_means(points, groups, n_groups)
    deviations = points - means[groups]
    scatter = group_sums(deviations[:, :, None] * deviations[:, None], groups, n_groups)
    return Clouds(counts, means, scatter / counts.clip(1)[:, None, None])


def overlap(first: Clouds, second: Clouds) -> Overlap:
    """Compare each cloud of `first` with the same one of `second`.

    With a share w of the tokens in the first, Δ between the means, and S = w S₁ + (1 − w) S₂:

        Pillai        = λ / (1 + λ),  λ = w (1 − w) Δᵀ S⁻¹ Δ
        Bhattacharyya = exp(−Δᵀ S⁻¹ Δ / 8) × (|S₁| |S₂|)^¼ / |S|^½,  at w = ½

    Without a difference, Pillai's trace of n tokens follows Beta(D / 2, (n − D − 1) / 2).
    """
    n_dimensions, n_tokens = first.means.shape[1], first.counts + second.counts
    gap = first.means - second.means
    s1, s2 = (own.covariances + RIDGE * np.eye(n_dimensions) for own in (first, second))

    def squared_distance(share: np.ndarray) -> np.ndarray:
        pooled = share[:, None, None] * s1 + (1 - share[:, None, None]) * s2
        return (gap * np.linalg.solve(pooled, gap[..., None])[..., 0]).sum(1)

    share = first.counts / n_tokens
    eigenvalue = share * (1 - share) * squared_distance(share)
    pillai = eigenvalue / (1 + eigenvalue)
    p_value = betaincc(n_dimensions / 2, (n_tokens - n_dimensions - 1) / 2, pillai)
    balanced = squared_distance(np.full(len(gap), 0.5))
    log_det1, log_det2, log_det = (np.linalg.slogdet(s)[1] for s in (s1, s2, (s1 + s2) / 2))
    affinity = np.exp(-balanced / 8 + (log_det1 + log_det2) / 4 - log_det / 2)
    fewest_tokens = np.minimum(first.counts, second.counts)
    return Overlap(pillai, p_value, balanced / (4 + balanced), affinity, fewest_tokens)


def vowel_pairs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The speaker and two vowels of each pair that has enough tokens in [speakers, vowels]."""
    enough = counts >= MIN_TOKENS
    speakers, firsts, seconds = np.nonzero(np.triu(enough[:, :, None] & enough[:, None], 1))
    return speakers, firsts, seconds
