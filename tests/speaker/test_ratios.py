"""Calibrations against Gaussian scores, whose true log-likelihood ratios are known."""

import pytest
import torch

from smp_speechbrain import GalleryCalibration, PairCalibration
from smp_speechbrain.inference.decisions import OperatingPoint
from smp_speechbrain.speaker.ratios import Lineup, Trials, mean_likeness


def randn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def trials(scores, separation, fit=0.0):
    conditions = torch.stack([separation, torch.zeros_like(separation) + fit], 1)
    return Trials(scores[:, None], conditions, conditions * torch.tensor([0.0, 1.0]))


@pytest.fixture(scope="module")
def calibration():
    """Targets score N(d, 1) and others N(0, 1), where d is a condition from 1 to 3."""
    is_target, separation = torch.arange(30000) % 2 == 0, torch.linspace(1, 3, 30000)
    scores = randn(30000) + separation * is_target
    fitted = trials(scores, separation, randn(30000, seed=1))
    return PairCalibration(weight_decay=1e-5).fit(fitted, is_target)


@pytest.mark.parametrize("d", [1.2, 2.0, 2.8])
def test_ratios_are_the_true_ones_in_each_condition(calibration, d):
    scores = torch.linspace(0.5, 2.5, 5)
    found = calibration.ratios(trials(scores, torch.full((5,), d)))
    torch.testing.assert_close(found, d * scores - d**2 / 2, atol=0.35, rtol=0)


def test_unfamiliar_audio_favours_nobody_and_keeps_what_speaks_against(calibration):
    scores, separation = torch.tensor([4.0, -2.0]), torch.full((2,), 2.0)
    usual, strange = (calibration.ratios(trials(scores, separation, fit)) for fit in (0.0, -12.0))
    assert usual[0] > 4 and 0 <= strange[0] < 0.01 and strange[1] == usual[1] < -4


def test_conditions_beyond_the_fitted_range_do_not_extrapolate(calibration):
    at_edge, beyond = (
        calibration.ratios(trials(torch.ones(1), torch.tensor([d]))) for d in (3.0, 9.0)
    )
    assert at_edge == beyond


def test_mean_likeness_is_that_of_all_pairs():
    vectors = randn(5, 7)
    expected = (vectors @ vectors.T).fill_diagonal_(0).sum(1) / 4
    torch.testing.assert_close(mean_likeness(vectors), expected)


def test_the_gallery_reveals_a_likeness_that_everybody_shares():
    def lineup(shared, seed):
        answers = torch.arange(60) % 12 - 6
        cosines = (
            0.1 * randn(60, 6, seed=seed) + shared + 0.4 * (answers[:, None] == torch.arange(6))
        )
        return Lineup(40 * cosines - 8, cosines, torch.full((6,), shared)), answers.clamp(min=-1)

    fitted = GalleryCalibration().fit(*zip(*(lineup(i / 50, i) for i in range(20)), strict=True))
    crowded, answers = lineup(0.3, 99)
    corrected = fitted.ratios(crowded)
    assert (crowded.ratios[answers < 0] > 2).float().mean() > 0.5
    assert (corrected[answers < 0] > 2).float().mean() < 0.05
    assert (corrected[answers >= 0].amax(1) > 2).float().mean() > 0.8
    alone = Lineup(crowded.ratios[:, :1], crowded.cosines[:, :1], torch.zeros(1))
    assert torch.equal(fitted.ratios(alone), alone.ratios)


@pytest.mark.parametrize(("count", "rate"), [(19, 0.05), (120, 0.02)])
def test_thresholds_from_strangers_hold_for_further_strangers(count, rate):
    point, further, passed = OperatingPoint(), 5 + randn(5000, seed=999), []
    for seed in range(400):
        odds = 5 + randn(count, seed=seed)
        point.fit_strangers(odds, odds, rate)
        passed.append((further >= point.identify).float().mean())
    assert 0.6 * rate < torch.stack(passed).mean() < 1.15 * rate
