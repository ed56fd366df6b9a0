"""Frames placed in the universal background model (UBM): the start of enrolling and scoring."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.gmm import GaussianMixture


@dataclass(frozen=True)
class Alignment:
    """A batch's N frames of D features, in a UBM of C components.

    batch       the recordings
    frames      [N, 1 + D] each frame as `[1, x]`, with x measured from the UBM's `centre`
    log_joints  [N, C] log P(c) + acoustic_scale × log p(x | c)
    posteriors  [N, C] their softmax, γ
    weights     [N] each frame's weight w, after burstiness weighting
    """

    batch: Batch
    frames: Tensor
    log_joints: Tensor
    posteriors: Tensor
    weights: Tensor

    def baum_welch(self, groups: Tensor, n_groups: int, shares: Tensor | float = 1.0) -> Tensor:
        """Σ w γ `[1, x]` over the frames of each group: [groups, C, 1 + D].

        `groups` [N] is each frame's group, and `shares` [N] how much of the frame belongs to it.
        """
        weights = self.weights * shares
        return kernels.grouped_sums(self.posteriors, self.frames, weights, groups, n_groups)

    def select(self, index: Tensor) -> "Alignment":
        """Of the recordings `index` alone."""
        rows, by_frame = self.batch.rows(index), (self.frames, self.log_joints, self.posteriors)
        parts = (values.index_select(0, rows) for values in (*by_frame, self.weights))
        return Alignment(self.batch.select(index), *parts)

    @cached_property
    def recording_statistics(self) -> Tensor:
        """Each recording's Baum-Welch statistics, [B, C, 1 + D]."""
        return self.baum_welch(self.batch.sequence, len(self.batch))

    @property
    def weighted_fits(self) -> Tensor:
        """w × log Σ_c P(c) p(x | c)^acoustic_scale: how well the UBM fits each frame, [N]."""
        # Any component's log joint, less its log posterior, is their log-sum-exp.
        return self.weights * (self.log_joints.amax(1) - self.posteriors.amax(1).log())

    @cached_property
    def frame_speakers(self) -> Tensor:
        """Each frame's label, [N]."""
        return self.batch.classes[self.batch.sequence]


def align(
    mixture: GaussianMixture, batch: Batch, acoustic_scale: float, persistence: float, reach: int
) -> Alignment:
    """Place the frames, with the settings of `GMMBackEnd`. Those of weight 0 are skipped.

    Burstiness weighting multiplies a frame's weight by Σ_c γ_c / (1 + persistence × n_c), where
    n_c is the count of component c within `reach` frames of it.
    """
    mixture.require_fitted()
    frames, weights = batch.frames.float(), batch.frame_weights
    observed = weights.nonzero()[:, 0]
    with_ones = torch.nn.functional.pad(mixture.centred(frames), (1, 0), value=1)
    log_joints = frames.new_zeros(len(frames), len(mixture.weights))
    if len(observed):
        log_joints.index_copy_(0, observed, mixture.log_densities(frames.index_select(0, observed)))
    log_joints.mul_(acoustic_scale).add_(mixture.weights.log().float())
    posteriors = log_joints.clone()
    kernels.normalize_(posteriors)
    if persistence:
        nearby_counts = batch.window_sums(posteriors * weights[:, None], reach)
        weights = weights * (posteriors / nearby_counts.mul_(persistence).add_(1)).sum(1)
    return Alignment(batch, with_ones, log_joints, posteriors, weights)


def about_means(mixture: GaussianMixture, statistics: Tensor) -> tuple[Tensor, Tensor]:
    """Baum-Welch statistics [..., C, 1 + D] as counts, and as sums about the UBM's means."""
    means = (mixture.means - mixture.centre).to(statistics)
    return statistics[..., 0], statistics[..., 1:] - statistics[..., :1] * means


def by_component(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Each component's matrix, full [C, D, D] or diagonal [C, D], times its vectors [n, C, D]."""
    if matrices.dim() == 2:
        return matrices * vectors
    return torch.einsum("cde,nce->ncd", matrices, vectors)
