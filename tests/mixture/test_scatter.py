"""Covariance within and between classes."""

from functools import partial

import pytest
import torch

from smp_speechbrain import Batch
from smp_speechbrain.mixture.em import add_up
from smp_speechbrain.mixture.scatter import class_scatter, class_statistics
from tests.mixture.zoo import randn, sequences

assert_close = partial(torch.testing.assert_close, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_added_statistics_give_the_weighted_covariances(dtype):
    data = sequences()
    frames, weights = data.frames.double(), randn(len(data.frames)).double().exp()
    batch = Batch(
        frames.to(dtype), data.n_frames, weights, 2 * data.labels
    )  # classes 1 and 3 are empty
    parts = [batch.select(index) for index in torch.arange(len(batch)).split(5)]
    scatter = class_scatter(add_up(class_statistics(part, n_classes=5) for part in parts))

    members = torch.nn.functional.one_hot(data.labels[data.sequence]) * weights[:, None]
    own_means = (members.T @ frames / members.sum(0)[:, None])[data.labels[data.sequence]]
    assert_close(scatter.within, (frames - own_means).T.cov(correction=0, aweights=weights))
    assert_close(scatter.between, own_means.T.cov(correction=0, aweights=weights))
    assert_close(scatter.mean, weights @ frames / weights.sum())
    assert scatter.n_classes == 3
