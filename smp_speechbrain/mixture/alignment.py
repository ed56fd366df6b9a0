"""Frames placed in a universal mixture, from which every speaker is enrolled and scored."""

from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.gmm import GaussianMixture

TOP_K_CHUNKS = 8  # cachefuls at a time: enough frames for each component to fill its blocks


class Alignment(NamedTuple):
    """Frames [N, 1 + D] as `[1, centred x]`, their log joints and posteriors [N, C] under the
    universal model, their weights [N], and its means [C, D], centred alike."""

    design: Tensor
    log_joints: Tensor
    posteriors: Tensor
    weights: Tensor
    means: Tensor

    def sums(self, groups: Tensor, n_groups: int, shares: Tensor | float = 1.0) -> Tensor:
        """Sums of `[1, x]` [groups, C, 1 + D], by posterior, weight and each frame's share."""
        weights = self.weights * shares
        return kernels.grouped_sums(self.posteriors, self.design, weights, groups, n_groups)

    def residual_products(self, groups: Tensor, n_groups: int, size: int) -> Tensor:
        """Sums of `[1, e] [1, e]ᵀ`, for the first `size` features' residuals e from the means."""
        means = torch.nn.functional.pad(self.means[:, :size], (1, 0))
        rest = self.design[:, : means.shape[1]].addmm(self.posteriors, means, alpha=-1)
        return kernels.grouped_sums(rest, rest, self.weights, groups, n_groups)

    def top_k_ratios(self, batch: Batch, table: Tensor, k: int) -> Tensor:
        """Log-likelihood ratios [B, speakers] on each frame's `k` best components.

        `design @ table[c]` is each speaker's log ratio within component c.
        """
        k, n_speakers = min(k, len(table)), table.shape[2]
        ratios = table.new_zeros(len(batch), n_speakers)
        step = TOP_K_CHUNKS * kernels.chunk_size(k * (n_speakers + table.shape[1]), table.device)
        for frames in self.weights.nonzero()[:, 0].split(step):
            log_joints, best = self.log_joints[frames].topk(k)
            design = self.design[frames].repeat(k, 1)
            terms = kernels.grouped_products(design, best.T.flatten(), table)
            terms = terms.view(k, len(frames), n_speakers)
            terms += log_joints.log_softmax(1).T[..., None]
            peak = terms.amax(0)
            shares = terms.sub_(peak).clamp_(min=kernels.LOG_NEGLIGIBLE).exp_()
            scores = shares.sum(0).log_().add_(peak).mul_(self.weights[frames, None])
            ratios.index_add_(0, batch.sequence[frames], scores)
        return ratios


def align(
    mixture: GaussianMixture, batch: Batch, acoustic_scale: float, persistence: float, reach: int
) -> Alignment:
    """Place the frames, with the settings of `SpeakerModels`. Those of weight 0 are skipped."""
    mixture.require_fitted()
    frames, weights = batch.frames.float(), batch.frame_weights
    rows = weights.nonzero()[:, 0]
    design = torch.nn.functional.pad(mixture.centred(frames), (1, 0), value=1)
    log_joints = frames.new_zeros(len(frames), len(mixture.weights))
    if len(rows):
        log_joints.index_copy_(0, rows, mixture.log_densities(frames.index_select(0, rows)))
    log_joints.mul_(acoustic_scale).add_(mixture.weights.log().float())
    posteriors = log_joints.clone()
    kernels.normalize_(posteriors)
    if persistence:
        nearby = batch.window_sums(posteriors * weights[:, None], reach)
        weights = weights * (posteriors / nearby.mul_(persistence).add_(1)).sum(1)
    means = (mixture.means - mixture.centre).float()
    return Alignment(design, log_joints, posteriors, weights, means)


def by_component(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Each component's matrix, full [C, D, D] or diagonal [C, D], times its vectors [n, C, D]."""
    if matrices.dim() == 2:
        return matrices * vectors
    return torch.einsum("cde,nce->ncd", matrices, vectors)
