"""Tokens as points in a vowel plane: F2 and F1, or without Praat two principal components."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import orthogonal_procrustes

from smp_speechbrain.phonetics.groups import MAD_TO_DEVIATION, group_means, speaker_offsets
from smp_speechbrain.phonetics.measurements import Measurements
from smp_speechbrain.phonetics.order import chart_order
from smp_speechbrain.phonetics.overlap import MIN_TOKENS, Clouds, clouds_of

STRAY_DEVIATIONS = 4.0
N_COMPONENTS = 4


@dataclass
class VowelSpace:
    """`points` [tokens, D], each with its index into `speaker_names` and into `labels`.

    The first coordinate grows towards the front, and the second towards open vowels. With
    `is_formants` they are log F2 and log F1, and there are no more. `labels` is in phonetic order.
    """

    points: np.ndarray
    speakers: np.ndarray
    vowels: np.ndarray
    speaker_names: list[str]
    labels: list[str]
    is_formants: bool
    n_left_out: int

    @classmethod
    def of(cls, measured: Measurements) -> Self:
        """Without the tokens that could not be measured, or that lie far from their vowel."""
        tokens = measured.tokens
        names, speakers = np.unique([token.speaker for token in tokens], return_inverse=True)
        labels, vowels = np.unique([token.label for token in tokens], return_inverse=True)
        points = np.log(measured.formants_hz[:, [1, 0]].astype(float))
        is_formants = bool(np.isfinite(points).all(1).mean() > 0.5)
        if not is_formants:
            points = _principal_components(measured.middles.astype(float), speakers, vowels)
        kept = np.flatnonzero(np.isfinite(points).all(1))
        cells = speakers * len(labels) + vowels
        kept = kept[~strays(points[kept], cells[kept])]
        points, speakers, vowels = points[kept], speakers[kept], vowels[kept]

        means = group_means(points - points.mean(0), vowels, len(labels))[:, :2]
        order = chart_order(labels.tolist())
        if order and not is_formants:
            points[:, :2] = points[:, :2] @ _turn_like_chart(means[np.searchsorted(labels, order)])
        order = order or labels[_round_the_plane(means)].tolist()
        places = np.array([order.index(label) for label in labels])
        n_left_out = len(tokens) - len(kept)
        return cls(points, speakers, places[vowels], names.tolist(), order, is_formants, n_left_out)

    @cached_property
    def normalised(self) -> np.ndarray:
        """The points as if the average speaker had said them all."""
        return self.points - speaker_offsets(self.points, self.speakers, self.vowels)

    @cached_property
    def pooled_clouds(self) -> Clouds:
        """A cloud for each vowel, of all the speakers' normalised tokens."""
        kept = ~strays(self.normalised, self.vowels)  # a speaker's few tokens cannot show these
        return clouds_of(self.normalised[kept], self.vowels[kept], len(self.labels))

    @cached_property
    def speaker_clouds(self) -> Clouds:
        """A cloud for each vowel of the first speaker, then of the second, and so on."""
        n_vowels = len(self.labels)
        cells = self.speakers * n_vowels + self.vowels
        return clouds_of(self.points, cells, len(self.speaker_names) * n_vowels)


def strays(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Which points lie far from the median of their cell, such as one speaker's vowel.

    These are mostly formants that Praat mistook for others, and one of them would make two distinct
    vowels seem to overlap. The standard deviation is a robust one: the cell's own, or that of all
    the cells if it is larger, since a few tokens may agree by chance.
    """
    cells = np.unique(cells, return_inverse=True)[1]
    counts = np.bincount(cells)
    is_judged = counts[cells] >= MIN_TOKENS
    if not is_judged.any():
        return is_judged

    def cell_medians(values: np.ndarray) -> np.ndarray:
        by_cell = np.split(values[np.argsort(cells)], counts.cumsum()[:-1])
        return np.array([np.median(own, 0) for own in by_cell])[cells]

    distances = np.abs(points - cell_medians(points))
    typical = np.maximum(cell_medians(distances), np.median(distances[is_judged], 0))
    deviations = MAD_TO_DEVIATION * typical
    return is_judged & (distances > STRAY_DEVIATIONS * deviations).any(1)


def _principal_components(
    features: np.ndarray, speakers: np.ndarray, vowels: np.ndarray
) -> np.ndarray:
    """The directions in which a speaker's tokens vary most, in units of the first one's spread.

    Discriminants would be fitted to tell the labels apart, and so would hide a merger.
    """
    features = np.pad(features, ((0, 0), (0, max(0, 2 - features.shape[1]))))
    centred = features - speaker_offsets(features, speakers, vowels) - features.mean(0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    leading = directions[:, ::-1][:, :N_COMPONENTS]
    return (features - features.mean(0)) @ leading / np.sqrt(variances[-1] + 1e-12)


def _turn_like_chart(means: np.ndarray) -> np.ndarray:
    """The rotation or reflection [2, 2] that lays means in chart order most as a chart does."""
    angles = np.radians(np.linspace(-45, 225, len(means)))  # from close front to close back
    chart = np.stack([np.cos(angles), np.sin(angles)], 1)
    return orthogonal_procrustes(means - means.mean(0), chart)[0]


def _round_the_plane(means: np.ndarray) -> np.ndarray:
    """The order of means [vowels, 2] round their centre, from the top and down the front."""
    frontness, openness = ((means - means.mean(0)) / (means.std(0) + 1e-12)).T
    return np.argsort(np.arctan2(frontness, -openness) % (2 * np.pi))
