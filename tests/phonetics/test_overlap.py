import numpy as np
import pytest
from scipy import stats

from smp_speechbrain.phonetics.overlap import clouds_of, overlap, vowel_pairs


def compare(first, second):
    groups = np.repeat([0, 1], [len(first), len(second)])
    clouds = clouds_of(np.concatenate([first, second]), groups, 2)
    return overlap(clouds.take(np.array([0])), clouds.take(np.array([1])))


def two_vowels(n_first, n_second, gap, dimensions=2, seed=0):
    rng = np.random.default_rng(seed)
    mixing = np.eye(dimensions) + 0.3 * rng.normal(size=(2, dimensions, dimensions))
    first, second = (rng.normal(size=(n, dimensions)) for n in (n_first, n_second))
    return first @ mixing[0], second @ mixing[1] + gap


@pytest.mark.parametrize("dimensions", [2, 4])
def test_pillai_is_the_trace_of_a_manova(dimensions):
    first, second = two_vowels(9, 23, 0.5, dimensions)
    points, is_first = np.concatenate([first, second]), np.arange(32) < 9
    design = np.stack([np.ones(32), is_first], 1)
    residuals = points - design @ np.linalg.lstsq(design, points, rcond=None)[0]
    error, total = residuals.T @ residuals, 31 * np.cov(points.T)
    trace = np.trace((total - error) @ np.linalg.inv(total))
    freedom = 32 - dimensions - 1
    f_ratio = trace / (1 - trace) * freedom / dimensions
    found = compare(first, second)
    assert found.pillai[0] == pytest.approx(trace)
    assert found.p_value[0] == pytest.approx(stats.f.sf(f_ratio, dimensions, freedom))


def test_the_balanced_score_is_that_of_equal_numbers():
    first, second = two_vowels(6, 60, 1.0)
    found = compare(first, second)
    assert found.balanced_pillai == pytest.approx(compare(np.tile(first, (10, 1)), second).pillai)
    assert found.pillai < found.balanced_pillai


def test_bhattacharyya_is_the_integral_of_the_root_of_two_densities():
    first, second = two_vowels(30, 12, 0.8)
    grid = np.stack(np.meshgrid(*[np.arange(-9, 9, 0.05)] * 2), -1)
    p, q = (
        stats.multivariate_normal(own.mean(0), np.cov(own.T, bias=True)).pdf(grid)
        for own in (first, second)
    )
    integral = np.sqrt(p * q).sum() * 0.05**2
    assert compare(first, second).bhattacharyya[0] == pytest.approx(integral, rel=1e-4)


@pytest.mark.parametrize(
    ("n", "gap", "verdict"),
    [(20, 0, "merged"), (300, 0.4, "close"), (20, 4, "distinct"), (5, 0, "unclear")],
)
def test_verdicts(n, gap, verdict):
    first, second = two_vowels(n, n, 0)
    found = compare(first - first.mean(0), second - second.mean(0) + gap)
    assert found.verdicts().tolist() == [verdict]


def test_identical_tokens_give_numbers():
    found = compare(np.ones((12, 2)), np.ones((12, 2)))
    assert (found.pillai[0], found.bhattacharyya[0]) == (0, pytest.approx(1))


def test_only_vowels_with_enough_tokens_are_paired():
    pairs = vowel_pairs(np.array([[5, 4, 9], [0, 1, 50]]))
    assert np.stack(pairs, 1).tolist() == [[0, 0, 2]]
