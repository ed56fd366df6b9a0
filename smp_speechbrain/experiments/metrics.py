"""Figures of merit, with intervals that resample speakers rather than tokens.

Tokens of one speaker are correlated, so resampling tokens would give intervals that are too
narrow. Every resample is seeded: the same inputs give the same interval.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from smp_speechbrain.errors import InputError

N_RESAMPLES = 1000
N_SIGN_FLIPS = 4096
N_SCORE_BINS = 512


class Estimate(NamedTuple):
    """A value, its 95% interval, and the number of tokens or trials behind it."""

    value: float
    ci95: tuple[float, float] | None
    n: int


class PairedDifference(NamedTuple):
    """An `Estimate` of a difference, with its two-sided p-value."""

    value: float
    ci95: tuple[float, float] | None
    n: int
    p_value: float


def mean_estimate(values: ArrayLike, speakers: ArrayLike) -> Estimate:
    """The mean of `values` [tokens]: an accuracy, or a mean log-likelihood.

    >>> mean_estimate([1, 1, 1, 0], ["a", "a", "b", "b"])
    Estimate(value=0.75, ci95=(0.5, 1.0), n=4)
    """
    return balanced_accuracy(values, np.zeros(np.shape(values), int), speakers)


def balanced_accuracy(correct: ArrayLike, labels: ArrayLike, speakers: ArrayLike) -> Estimate:
    """The mean over classes of each one's mean of `correct` [tokens]."""
    correct, labels, speakers = _columns(correct, labels, speakers)
    cells = _indices(speakers), _indices(labels)
    sums, counts = _crosstab(*cells, weights=correct), _crosstab(*cells)
    draws = _speaker_draws(len(sums))
    with np.errstate(invalid="ignore"):  # a resample may lack a class
        means = np.nanmean((draws @ sums) / (draws @ counts), axis=1)
    estimate = _estimate((sums.sum(0) / counts.sum(0)).mean(), means, len(correct))
    # Resampling a lone speaker would give an interval of no width, which claims certainty.
    return estimate if len(sums) > 1 else estimate._replace(ci95=None)


def paired_difference(
    correct_a: ArrayLike, correct_b: ArrayLike, speakers: ArrayLike
) -> PairedDifference:
    """The mean of a - b on the same tokens, tested by flipping the sign of whole speakers.

    The test is exact up to 12 speakers, where p cannot fall under 2 / 2**speakers.
    """
    correct_a, correct_b, speakers = _columns(correct_a, correct_b, speakers)
    difference = correct_a.astype(float) - correct_b
    totals = np.bincount(_indices(speakers), weights=difference)
    if 2 ** len(totals) <= N_SIGN_FLIPS:
        flips = np.arange(2 ** len(totals))[:, None] >> np.arange(len(totals)) & 1
    else:
        flips = np.random.default_rng(0).integers(2, size=(N_SIGN_FLIPS, len(totals)), dtype="i1")
        flips[0] = 0  # the observed signs count too, so p is never zero
    as_extreme = np.abs((1 - 2 * flips) @ totals) >= abs(totals.sum()) - 1e-9
    return PairedDifference(*mean_estimate(difference, speakers), float(as_extreme.mean()))


def det_curve(scores: ArrayLike, is_target: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False-accept rates, false-reject rates and thresholds, accepting `score >= threshold`.

    The thresholds are the distinct scores in rising order, then infinity.
    """
    scores, is_target = _trials(scores, is_target)
    ordered = np.sort(scores)
    below = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True])
    thresholds = np.r_[ordered[below[:-1]], np.inf]
    # Placing the targets among sorted values is several times quicker than an argsort.
    places = np.searchsorted(thresholds, np.sort(scores[is_target]))
    missed = np.bincount(places + 1, minlength=len(thresholds)).cumsum()
    rejected = below - missed
    return 1 - rejected / rejected[-1], missed / missed[-1], thresholds


def eer(scores: ArrayLike, is_target: ArrayLike) -> float:
    """The equal error rate, interpolated between the two thresholds around it.

    >>> eer([0.1, 0.6, 0.4, 0.9], [False, False, True, True])
    0.5
    """
    return _crossing(*det_curve(scores, is_target)[:2])


def min_dcf(scores: ArrayLike, is_target: ArrayLike, p_target: float = 0.01) -> float:
    """The least detection cost, where 1 is the cost of deciding without listening."""
    false_accept, false_reject, _ = det_curve(scores, is_target)
    return _least_cost(false_accept, false_reject, p_target)


def detection_estimates(
    scores: ArrayLike, is_target: ArrayLike, speakers: ArrayLike, p_target: float = 0.01
) -> dict[str, Estimate]:
    """The "eer" and "min_dcf" of trials [trials], each belonging to one of `speakers` [trials].

    The values are exact. The intervals come from each speaker's histogram of scores.
    """
    scores, is_target, speakers = _columns(*_trials(scores, is_target), speakers)
    false_accept, false_reject, thresholds = det_curve(scores, is_target)
    # Both optima lie at or next to a target's score, so its quantiles make the best edges.
    targets = scores[is_target]
    edges = np.quantile(targets, np.linspace(0, 1, N_SCORE_BINS), method="lower")
    edges = np.unique(np.r_[edges, thresholds[_spread(false_accept, false_reject, 100)]])
    bins = np.searchsorted(edges, scores, side="right")
    histograms = _crosstab(_indices(speakers), 2 * bins + is_target, 2 * len(edges) + 2)
    drawn = _speaker_draws(len(histograms)) @ histograms
    below = drawn.reshape(N_RESAMPLES, -1, 2).cumsum(1)  # [resamples, edges, impostor or target]
    below = below[below[:, -1].all(1)]  # a resample may lack one kind of trial
    curves = [(1 - rates[:, 0], rates[:, 1]) for rates in below / below[:, -1:]]
    return {
        "eer": _estimate(
            _crossing(false_accept, false_reject),
            [_crossing(*curve) for curve in curves],
            len(scores),
        ),
        "min_dcf": _estimate(
            _least_cost(false_accept, false_reject, p_target),
            [_least_cost(*curve, p_target) for curve in curves],
            len(scores),
        ),
    }


def thin_det(
    scores: ArrayLike, is_target: ArrayLike, points: int = 200
) -> tuple[np.ndarray, np.ndarray]:
    """At most `points` false-accept and false-reject rates that keep the DET curve's shape."""
    false_accept, false_reject, _ = det_curve(scores, is_target)
    kept = _spread(false_accept, false_reject, points)
    return false_accept[kept], false_reject[kept]


def auc(clean_scores: ArrayLike, anomalous_scores: ArrayLike, speakers: ArrayLike) -> Estimate:
    """The chance that an anomalous recording outscores a clean one, ties counting half.

    All three are [recordings]: each is scored clean and again with its anomaly.
    """
    clean, anomalous, speakers = _columns(clean_scores, anomalous_scores, speakers)
    speaker, order = _indices(speakers), np.argsort(clean)
    under = np.searchsorted(clean[order], anomalous, side="left")
    up_to = np.searchsorted(clean[order], anomalous, side="right")

    def area(weights: np.ndarray) -> float:
        mass = np.r_[0, weights[order].cumsum()]
        return weights @ (mass[under] + mass[up_to]) / (2 * mass[-1] ** 2)

    areas = [area(draw[speaker]) for draw in _speaker_draws(speaker.max() + 1)]
    return _estimate(area(np.ones(len(clean))), areas, len(clean))


def expected_calibration_error(confidence: ArrayLike, correct: ArrayLike, bins: int = 15) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    confidence, correct = _columns(confidence, correct)
    index = np.clip((confidence * bins).astype(int), 0, bins - 1)
    gaps = np.bincount(index, weights=confidence.astype(float) - correct)
    return float(np.abs(gaps).sum() / len(correct))


def phone_normalised_mutual_information(units: ArrayLike, phones: ArrayLike) -> float:
    """I(unit; phone) / H(phone) over frames: 1 when a frame's unit tells its phone."""
    units, phones = _columns(units, phones)
    joint = _crosstab(_indices(units), _indices(phones))
    phone_entropy = _entropy(joint.sum(0))
    information = phone_entropy + _entropy(joint.sum(1)) - _entropy(joint)
    return information / phone_entropy if phone_entropy else 1.0


def confusion(labels: ArrayLike, predicted: ArrayLike, n_classes: int) -> np.ndarray:
    """Counts [true class, predicted class] from class indices [tokens]."""
    cells = np.ravel_multi_index(tuple(_columns(labels, predicted)), (n_classes, n_classes))
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def _columns(*columns: ArrayLike) -> list[np.ndarray]:
    """Flat arrays, checked to be equally long and not empty."""
    arrays = [np.asarray(column).ravel() for column in columns]
    sizes = [len(array) for array in arrays]
    if len(set(sizes)) > 1 or not sizes[0]:
        raise InputError(f"A metric needs equally long, non-empty arrays, but got lengths {sizes}.")
    return arrays


def _trials(scores: ArrayLike, is_target: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    scores, is_target = _columns(scores, np.asarray(is_target, bool))
    if is_target.all() or not is_target.any():
        raise InputError(
            f"{is_target.sum()} of the {len(scores)} trials are targets. "
            "Detection rates need both target and non-target trials."
        )
    if not np.isfinite(scores).all():
        raise InputError("Some trial scores are NaN or infinite. Remove or rescore those trials.")
    return scores, is_target


def _indices(names: np.ndarray) -> np.ndarray:
    """Each name's rank among the distinct names. Runs are sorted once: trials come in runs."""
    starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]])
    ranks = np.searchsorted(np.unique(names[starts]), names[starts])
    return np.repeat(ranks, np.diff(starts, append=len(names)))


def _crosstab(
    rows: np.ndarray, columns: np.ndarray, width: int = 0, weights: np.ndarray | None = None
) -> np.ndarray:
    width = width or columns.max() + 1
    size = (rows.max() + 1) * width
    return np.bincount(rows * width + columns, weights, size).reshape(-1, width).astype(float)


def _speaker_draws(n_speakers: int) -> np.ndarray:
    """How often each bootstrap resample draws each speaker: [resamples, speakers]."""
    chances = np.full(n_speakers, 1 / n_speakers)
    return np.random.default_rng(0).multinomial(n_speakers, chances, N_RESAMPLES).astype(float)


def _estimate(value: float, resampled: ArrayLike, n: int) -> Estimate:
    """The percentile interval, widened if need be to hold the value."""
    low, high = np.quantile(np.asarray(resampled), [0.025, 0.975])
    return Estimate(float(value), (float(min(low, value)), float(max(high, value))), n)


def _crossing(false_accept: np.ndarray, false_reject: np.ndarray) -> float:
    return float(np.interp(0, false_reject - false_accept, false_reject))


def _least_cost(false_accept: np.ndarray, false_reject: np.ndarray, p_target: float) -> float:
    cost = p_target * false_reject + (1 - p_target) * false_accept
    return float(cost.min() / min(p_target, 1 - p_target))


def _spread(false_accept: np.ndarray, false_reject: np.ndarray, points: int) -> np.ndarray:
    """Indices evenly spaced along a DET curve. The fourth root stretches its low-error tails."""
    if len(false_accept) <= points:
        return np.arange(len(false_accept))
    travelled = np.sqrt(np.sqrt(false_reject)) - np.sqrt(np.sqrt(false_accept))
    return np.unique(np.searchsorted(travelled, np.linspace(-1, 1, points)))


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))
