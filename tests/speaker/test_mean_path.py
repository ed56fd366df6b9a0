"""Means that move with a slow path."""

from dataclasses import replace

import pytest
import torch
from torch.distributions import MultivariateNormal

from smp_speechbrain import Batch, MalcomSpeakers, MalcomX, MapMeans, MeanPath
from smp_speechbrain.speaker.terms import factor_analysis, mean_path
from tests.mixture.zoo import randn
from tests.speaker import oracle
from tests.speaker.oracle import assert_same, pair_scores, trained


def test_gains_equal_the_ratio_of_two_gaussians():
    components, frames = torch.tensor([0, 0, 2, 3, 3, 3, 1]), randn(7, 5)
    offsets, shared = randn(2, 4, 5, seed=1), randn(4, 5, 3, seed=2)
    own = factor_analysis.SpeakerFactors(
        offsets, randn(2, 2, 5, 3, seed=3), torch.tensor([[3, 0], [1, 2]])
    )
    hard = torch.nn.functional.one_hot(components).float()
    knot = factor_analysis.global_factors(hard.sum(0)[None], (hard.T @ frames)[None], shared)
    found = factor_analysis.speaker_gains(knot, torch.tensor([[1, 0]]), shared, own)
    for gain, speaker in zip(found[0], (1, 0), strict=True):
        dense = torch.zeros(4, 5, 3).index_copy(0, own.components[speaker], own.loadings[speaker])
        loadings = torch.cat([shared, dense], 2)[components].flatten(0, 1).double()
        means, still = offsets[speaker, components].flatten().double(), torch.eye(35).double()
        moving, fixed = (
            MultivariateNormal(means, covariance).log_prob(frames.flatten())
            for covariance in (still + loadings @ loadings.T, still)
        )
        assert gain.item() == pytest.approx((moving - fixed).item(), abs=1e-3)


def gain_by_autograd(own, means, covariances, white_loadings, spacing):
    """Each knot's integral over the factors. Laplace's method is exact for a quadratic."""
    loadings = torch.linalg.cholesky(oracle.matrices(covariances)) @ white_loadings
    zero, time, total = torch.zeros(loadings.shape[2]).double(), torch.arange(len(own.frames)), 0
    for knot in range(0, len(time) + spacing, spacing):
        weights = own.weights * (1 - (time + 0.5 - knot).abs() / spacing).clamp(min=0)
        if weights.sum() <= 0.05:
            continue

        def log_joint(factors, weights=weights):
            densities = oracle.log_densities(own.frames, means + loadings @ factors, covariances)
            return weights @ (own.posteriors * densities).sum(1) - 0.5 * factors @ factors

        precision = -torch.autograd.functional.hessian(log_joint, zero)
        best = precision.inverse() @ torch.autograd.functional.jacobian(log_joint, zero)
        total += log_joint(best) - log_joint(zero) - 0.5 * precision.logdet()
    return total


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_the_term_equals_its_integrals(covariance, monkeypatch):
    monkeypatch.setattr(factor_analysis, "ENOUGH_COMPONENTS", 1)
    monkeypatch.setattr(mean_path, "SPEAKER_COMPONENTS", 3)
    ubm, means, path = oracle.ubm(covariance), MapMeans(7, 0.8, 0.5), MeanPath(2, drift_spacing=12)
    back_end, gallery = trained(ubm, [means, path])
    covariances, shared = means.session_covariances, path.global_loadings
    adapted = [oracle.map_means(ubm, speaker, 7, 0.8) for speaker in range(3)]

    def ratio(own, speaker):
        rows = gallery["speaker_components"][speaker], gallery["speaker_loadings"][speaker].double()
        both = torch.cat([shared, torch.zeros_like(shared).index_copy(0, *rows)], 2)
        gain = gain_by_autograd(own, adapted[speaker], covariances, both, 12)
        return gain - gain_by_autograd(own, ubm.means, covariances, shared, 12)

    with_path = pair_scores(back_end, gallery)
    path.n_drift = 0
    assert shared.shape == (4, 8, 2) and gallery["speaker_loadings"].shape == (3, 3, 8, 2)
    assert_same(with_path - pair_scores(back_end, gallery), oracle.per_frame(ubm, ratio))


def test_scores_are_the_same_one_pair_at_a_time(monkeypatch):
    back_end, gallery = trained(oracle.ubm("full"), [MapMeans(), MeanPath(2, 10)])
    expected = pair_scores(back_end, gallery)
    monkeypatch.setattr(mean_path, "chunk_size", lambda *_: 1)
    assert_same(pair_scores(back_end, gallery), expected)


def test_covariances_are_factored_once_until_they_change():
    means, path = MapMeans(session_share=0.5), MeanPath(2, 10)
    back_end, gallery = trained(oracle.ubm("full"), [means, path])
    first = path._whitening(back_end.context())
    pair_scores(back_end, gallery)
    assert path._whitening(back_end.context()) is first
    means.session_covariances.mul_(4)
    assert_same(path._whitening(back_end.context()).root, 2 * first.root)


def swaying(directions, labels, seed):
    """Frames of unit variance in every direction, which move slowly along their speaker's own."""
    slow = 2**0.5 * torch.sin(
        torch.arange(200) * torch.pi / 100 + 6 * randn(len(labels), 1, seed=seed)
    )
    noise, along = randn(len(labels), 200, 6, seed=seed + 1), directions[labels, None]
    feats = noise + along * (slow - (noise * along).sum(2))[..., None]
    return Batch.from_padded(feats, labels=labels)


def speakers_of(batch, n_drift):
    universal = MalcomX(1, 1, covariance="full").fit_batches([batch], 1)
    model = MalcomSpeakers(universal, 1e6, top_k=0, n_drift=n_drift, drift_spacing=20)
    return model.fit_batches([batch], 8, 0)


def test_global_loadings_find_the_slow_direction():
    direction = torch.nn.functional.normalize(randn(1, 6))
    model = speakers_of(swaying(direction.expand(2, -1), torch.arange(40) % 2, 1), 1)
    found = model.back_end.terms[-1].global_loadings.flatten().float()
    assert (found @ direction[0]).abs() == pytest.approx(1, abs=0.1)
    assert found.norm() == pytest.approx(1, abs=0.1)
    assert model.history.diff().min() > -1e-4 and model.history[-1] > model.history[0] + 0.1


def test_only_the_path_tells_apart_speakers_who_differ_in_time(monkeypatch):
    monkeypatch.setattr(factor_analysis, "ENOUGH_COMPONENTS", 1)
    directions, labels = torch.eye(6)[:3], torch.arange(60) % 3
    train, test = (swaying(directions, labels, seed) for seed in (1, 3))
    order = torch.randperm(200, generator=torch.Generator().manual_seed(0))
    shuffled = replace(test, frames=test.frames.view(60, 200, 6)[:, order].flatten(0, 1))

    def accuracy(model, batch):
        return (model.class_scores(batch).argmax(1) == labels).float().mean()

    model = speakers_of(train, 3)
    assert accuracy(model, test) > 0.8
    assert accuracy(model, shuffled) < 0.6 and accuracy(speakers_of(train, 0), test) < 0.6
