"""Means that move with a slow path."""

from dataclasses import replace

import pytest
import torch
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from smp_speechbrain import Batch, MalcomSpeakers, MalcomX
from smp_speechbrain.malcom import drift
from tests.mixture.zoo import fitted, randn, sequences


def test_gains_equal_the_ratio_of_two_gaussians():
    components, frames = torch.tensor([0, 0, 2, 3, 3, 3, 1]), randn(7, 5)
    offsets, shared = randn(2, 4, 5, seed=1), randn(4, 5, 3, seed=2)
    own = drift.OwnLoadings(randn(2, 2, 5, 3, seed=3), torch.tensor([[3, 0], [1, 2]]))
    hard = torch.nn.functional.one_hot(components).float()
    knots = drift.Knots(hard.sum(0).expand(2, -1), (hard.T @ frames).expand(2, -1, -1), None)
    found = drift.speaker_gains(knots, torch.tensor([1, 0]), offsets, shared, own)
    for gain, speaker in zip(found, (1, 0), strict=True):
        dense = torch.zeros(4, 5, 3).index_copy(0, own.components[speaker], own.loadings[speaker])
        loadings = torch.cat([shared, dense], 2)[components].flatten(0, 1).double()
        means, still = offsets[speaker, components].flatten().double(), torch.eye(35).double()
        moving, fixed = (
            MultivariateNormal(means, covariance).log_prob(frames.flatten())
            for covariance in (still + loadings @ loadings.T, still)
        )
        assert gain.item() == pytest.approx((moving - fixed).item(), abs=1e-3)


def test_knots_divide_each_frame_by_nearness():
    batch = sequences()
    batch = replace(batch, weights=((batch.time < 5) | (batch.time >= 20)).float())
    alignment = fitted("drift", sequences()).align(batch)
    expected, owners = [], []
    for sequence in range(len(batch)):
        for knot in range(0, 50, 5):
            nearness = (1 - (batch.time + 0.5 - knot).abs() / 5).clamp(min=0)
            weights = nearness * alignment.weights * (batch.sequence == sequence)
            if weights.any():
                expected.append((alignment.posteriors.T * weights) @ alignment.design)
                owners.append(sequence)
    sums, sequence = drift.knot_sums(batch, alignment, 5)
    assert_close(sums, torch.stack(expected), rtol=1e-4, atol=1e-4)
    assert sequence.tolist() == owners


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


def test_shared_loadings_find_the_slow_direction():
    direction = torch.nn.functional.normalize(randn(1, 6))
    model = speakers_of(swaying(direction.expand(2, -1), torch.arange(40) % 2, 1), 1)
    found = model.shared_loadings.flatten().float()
    assert (found @ direction[0]).abs() == pytest.approx(1, abs=0.1)
    assert found.norm() == pytest.approx(1, abs=0.1)
    assert model.history.diff().min() > -1e-4 and model.history[-1] > model.history[0] + 0.1


def test_only_the_path_tells_apart_speakers_who_differ_in_time(monkeypatch):
    monkeypatch.setattr(drift, "ENOUGH_COMPONENTS", 1)
    directions, labels = torch.eye(6)[:3], torch.arange(60) % 3
    train, test = (swaying(directions, labels, seed) for seed in (1, 3))
    order = torch.randperm(200, generator=torch.Generator().manual_seed(0))
    shuffled = replace(test, frames=test.frames.view(60, 200, 6)[:, order].flatten(0, 1))

    def accuracy(model, batch):
        return (model.class_scores(batch).argmax(1) == labels).float().mean()

    model = speakers_of(train, 3)
    assert accuracy(model, test) > 0.8
    assert accuracy(model, shuffled) < 0.6 and accuracy(speakers_of(train, 0), test) < 0.6
