"""Vector quantisation."""

from dataclasses import replace

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch, require_features
from smp_speechbrain.mixture.em import EMModel, Statistics
from smp_speechbrain.mixture.kernels import chunk_size
from smp_speechbrain.mixture.module import full_precision, require_at_least
from smp_speechbrain.mixture.seeding import nearest_seeds


class KMeans(EMModel):
    """Lloyd's algorithm from k-means++ seeds. Its objective is minus the squared error.

    >>> batch = Batch.from_rows(torch.tensor([[0.0], [1.0], [10.0], [11.0]]))
    >>> sorted(KMeans(2).fit_batches([batch]).centres[:, 0].tolist())
    [0.5, 10.5]
    """

    centres: Tensor

    def __init__(self, n_components: int = 64, seed: int = 0) -> None:
        super().__init__()
        require_at_least(1, n_components=n_components)
        self.n_components, self.seed = n_components, seed
        self.declare("centres", dtype=torch.float32)

    @property
    def initialized(self) -> bool:
        return self.centres.numel() > 0

    @torch.no_grad()
    @full_precision()
    def frame_units(self, batch: Batch) -> Tensor:
        """Each frame's nearest centre, [N]."""
        self.require_fitted()
        require_features(batch.frames, self.centres.shape[1])
        origin = self.centres.mean(0)
        centres, frames = self.centres - origin, batch.frames.float()
        bias = -0.5 * centres.square().sum(1)
        chunks = frames.split(chunk_size(len(centres), frames.device))
        return torch.cat([torch.addmm(bias, x - origin, centres.T).max(1).indices for x in chunks])

    def transform(self, batch: Batch) -> Batch:
        """The batch with codes in place of features."""
        return replace(batch, frames=self.frame_units(batch))

    def _initialize(self, sample: Batch) -> None:
        require_features(sample.frames)
        sample = sample.observed()
        mean = sample.frames.mean(0).float()
        frames, one_group = sample.frames.float() - mean, torch.zeros_like(sample.sequence)
        self.centres = mean.repeat(self.n_components, 1)
        self._update(
            self._sums(sample, nearest_seeds(frames, one_group, 1, self.n_components, self.seed))
        )

    def _accumulate(self, batch: Batch) -> Statistics:
        return self._sums(batch, self.frame_units(batch))

    def _sums(self, batch: Batch, units: Tensor) -> Statistics:
        weights = batch.frame_weights.double()
        errors = (batch.frames - self.centres[units]).double()
        return {
            "counts": weights.new_zeros(self.n_components).index_add_(0, units, weights),
            "errors": errors.new_zeros(self.centres.shape).index_add_(
                0, units, errors * weights[:, None]
            ),
            "log_likelihood": -errors.square().sum(1) @ weights,
            "weight": weights.sum(),
        }

    def _update(self, statistics: Statistics) -> Tensor:
        moves = statistics["errors"] / statistics["counts"].clamp(min=1e-12)[:, None]
        self.centres = self.centres + moves.float()
        return statistics["log_likelihood"]
