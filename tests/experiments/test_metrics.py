import itertools

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics as reference

from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import metrics


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def trials(rng, n=3000, n_speakers=30):
    speakers, is_target = rng.integers(n_speakers, size=n), rng.random(n) < 0.3
    separation = rng.normal(2, 0.7, n_speakers)
    return rng.normal(size=n) + is_target * separation[speakers], is_target, speakers


def naive_interval(statistic, speakers):
    """The same resamples, made by repeating each drawn speaker's tokens."""
    draws = metrics._speaker_draws(speakers.max() + 1).astype(int)
    values = [statistic(np.repeat(np.arange(len(speakers)), draw[speakers])) for draw in draws]
    return tuple(np.quantile(values, [0.025, 0.975]))


def test_interval_follows_speakers_not_tokens(rng):
    values, names = rng.normal(size=100), [f"s{i}" for i in range(100)]
    once = metrics.mean_estimate(values, names)
    repeated = metrics.mean_estimate(np.tile(values, 20), names * 20)
    assert once.value == approx(values.mean())
    assert np.ptp(once.ci95) == approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert repeated.ci95 == approx(once.ci95) and repeated.n == 2000


def test_balanced_accuracy_with_a_class_of_one_token(rng):
    labels, predicted, speakers = rng.integers(4, size=(3, 200))
    labels[0] = predicted[0] = 4
    estimate = metrics.balanced_accuracy(labels == predicted, labels, speakers)
    assert estimate.value == approx(reference.balanced_accuracy_score(labels, predicted))
    assert estimate.ci95[0] < estimate.value < estimate.ci95[1]


@pytest.mark.parametrize(("n_speakers", "tolerance"), [(6, 1e-12), (14, 0.03)])
def test_sign_flip_test_matches_enumeration(rng, n_speakers, tolerance):
    a, b = rng.random((2, n_speakers, 5))
    totals = (a - b).sum(1)
    flipped = np.array(list(itertools.product([1, -1], repeat=n_speakers))) @ totals
    result = metrics.paired_difference(a, b, np.arange(n_speakers).repeat(5))
    assert result.value == approx((a - b).mean())
    assert result.p_value == approx(np.mean(abs(flipped) > abs(totals.sum()) - 1e-9), abs=tolerance)


def test_p_value_at_its_extremes():
    right, speakers = np.ones(80, bool), np.arange(80)
    assert metrics.paired_difference(right, right, speakers).p_value == 1
    assert 0 < metrics.paired_difference(right, ~right, speakers).p_value < 0.001


@pytest.mark.parametrize("decimals", [0, 9])
def test_detection_matches_scikit_learn(rng, decimals):
    scores, is_target, _ = trials(rng)
    scores = scores.round(decimals)
    accept, hit, thresholds = reference.roc_curve(is_target, scores, drop_intermediate=False)
    curve = np.array(metrics.det_curve(scores, is_target))
    np.testing.assert_allclose(curve[:, ::-1], [accept, 1 - hit, thresholds], atol=1e-12)
    rate = metrics.eer(scores, is_target)
    assert np.interp(0, accept + hit - 1, accept) == approx(rate)
    assert metrics.min_dcf(scores, is_target) == approx((1 - hit + 99 * accept).min())
    assert metrics.min_dcf(scores, is_target, 0.9) == approx((9 * (1 - hit) + accept).min())


@pytest.mark.parametrize(
    ("scores", "rate", "cost"), [([0, 1], 0, 0), ([1, 1], 0.5, 1), ([1, 0], 1, 1)]
)
def test_perfect_useless_and_inverted_detectors(scores, rate, cost):
    estimates = metrics.detection_estimates(scores, [False, True], ["a", "b"])
    assert estimates["eer"] == (rate, (rate, rate), 2)
    assert estimates["min_dcf"] == (cost, (cost, cost), 2)


def test_histogram_intervals_match_resampled_trials(rng, monkeypatch):
    monkeypatch.setattr(metrics, "N_RESAMPLES", 100)
    scores, is_target, speakers = trials(rng)
    for name, estimate in metrics.detection_estimates(scores, is_target, speakers).items():
        exact = getattr(metrics, name)
        assert estimate.value == exact(scores, is_target)
        expected = naive_interval(lambda i, exact=exact: exact(scores[i], is_target[i]), speakers)
        assert estimate.ci95 == approx(expected, abs=0.003)


def test_thinned_curve_keeps_its_ends_and_tail(rng):
    scores, is_target, _ = trials(rng, n=50_000)
    accept, reject = metrics.thin_det(scores, is_target, points=100)
    assert 80 < len(accept) <= 100
    assert (accept[0], reject[0], accept[-1], reject[-1]) == (1, 0, 0, 1)
    assert ((accept > 0) & (accept < 0.005)).sum() > 5
    assert set(zip(accept, reject, strict=True)) <= set(
        zip(*metrics.det_curve(scores, is_target)[:2], strict=True)
    )


def test_auc_with_ties(rng):
    clean, anomalous = rng.normal([[0], [1]], size=(2, 60)).round()
    speakers = np.arange(60) % 12
    wins = (np.sign(anomalous[:, None] - clean) + 1) / 2
    estimate = metrics.auc(clean, anomalous, speakers)
    assert estimate.value == approx(
        reference.roc_auc_score(np.arange(120) >= 60, np.r_[clean, anomalous])
    )
    assert estimate.ci95 == approx(naive_interval(lambda i: wins[i][:, i].mean(), speakers))


def test_calibration_gaps_cancel_only_within_a_bin():
    confidence, correct = [1.0, 0.95, 0.5, 0.5, 0.1], [True, False, True, False, True]
    assert metrics.expected_calibration_error(confidence, correct) == approx((0.95 + 0.9) / 5)


def test_information_and_confusion_match_scikit_learn(rng):
    phones = rng.integers(5, size=300)
    units = phones + rng.integers(3, size=300)
    information = metrics.phone_normalised_mutual_information(units, phones.astype(str))
    assert information == approx(reference.homogeneity_score(phones, units))
    expected = reference.confusion_matrix(phones, units, labels=range(9))
    np.testing.assert_array_equal(metrics.confusion(phones, units, 9), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.mean_estimate([], []), "non-empty"),
        (lambda: metrics.auc([1, 2], [1], [0, 0]), r"\[2, 1, 2\]"),
        (lambda: metrics.eer([1, 2], [True, True]), "non-target"),
        (lambda: metrics.eer([1, np.nan], [True, False]), "NaN"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()
