"""A Gaussian mixture model."""

from collections.abc import Iterator
from typing import Self

import torch
from torch import Tensor

from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.batch import Batch, at_least_float32
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.gaussians import Gaussians
from smp_speechbrain.mixture.module import full_precision
from smp_speechbrain.mixture.products import product

SPARSE_FROM_FEATURES = 32  # with full covariances; fewer leave too many components in doubt
LEAST_POSTERIOR = 1e-8  # of a component's highest
MOST_SPARSE_SHARE = 0.25  # of the pairs of a frame and a component; beyond it, dense is faster


class GaussianMixture(Gaussians):
    """A mixture of diagonal or full-covariance Gaussians.

    With `frames_per_component`, a small corpus gets fewer than `n_components`.

    >>> frames = torch.tensor([[-5.0], [-3.0], [3.0], [5.0]]).repeat(20, 1)
    >>> gmm = GaussianMixture(n_components=2).fit(frames)
    >>> sorted(gmm.means[:, 0].round().tolist())
    [-4.0, 4.0]
    >>> round(gmm.log_prob(torch.tensor([[4.0]])).item(), 2)  # log(½) + log N(0; 0, 1)
    -1.61
    """

    def fit(
        self, frames: Tensor, weights: Tensor | None = None, max_iter: int = 20, tol: float = 1e-3
    ) -> Self:
        """Train on frames [N, D], until an epoch gains less than `tol` nats a frame."""
        return self.fit_batches([Batch.from_rows(frames, weights=weights)], max_iter, tol)

    @full_precision()
    def log_prob(self, frames: Tensor) -> Tensor:
        """The log density [N] of frames [N, D]."""
        frames = Batch.from_rows(frames).frames
        return torch.cat([kernels.log_sum_exp_(joint) for joint in self._log_joints(frames)])

    def forward(self, frames: Tensor) -> Tensor:
        """The same as `log_prob`."""
        return self.log_prob(frames)

    def posteriors(self, frames: Tensor) -> Tensor:
        """Each component's posterior probability, [N, C]."""
        joint = self.log_densities(Batch.from_rows(frames).frames, with_weights=True)
        kernels.normalize_(joint)
        return joint

    @full_precision()
    def log_densities(self, frames: Tensor, with_weights: bool = False) -> Tensor:
        """log p(frame | component), or with the weights log p(frame, component): [N, C].

        The former is the emission log-likelihood of MALCOM X's Eq. 3.
        """
        frames = at_least_float32(frames)
        return torch.cat(list(self._log_joints(frames, with_weights)))

    def sequence_scores(self, batch: Batch) -> Tensor:
        """Each sequence's log-likelihood [B], which is Eq. 1 of the MALCOM X paper."""
        return batch.sum(self.log_prob(batch.frames).double() * batch.frame_weights)

    @full_precision()
    def baum_welch_statistics(self, frames: Tensor, posteriors: Tensor) -> Tensor:
        """Baum-Welch statistics [C, E] under posteriors [N, C] that another model found."""
        step = self._chunk_rows(frames)
        parts = zip(frames.split(step), posteriors.to(frames.dtype).split(step), strict=True)
        sums = self.centre.new_zeros(())
        for chunk, posterior in parts:
            frame_stats = self.sufficient_statistics(chunk)
            sums = sums + product(posterior.T, frame_stats, len(chunk) == step).double()
        return sums

    def _accumulate(self, batch: Batch) -> Statistics:
        batch = batch.observed()
        is_large = self.full and batch.frames.is_cpu and len(self.centre) >= SPARSE_FROM_FEATURES
        e_step = self._sparse_e_step if is_large else self._dense_e_step
        sums, scores = e_step(batch.frames, batch.weights)
        weights = batch.frame_weights.double()
        return {"sums": sums, "log_likelihood": scores.double() @ weights, "weight": weights.sum()}

    def _dense_e_step(self, frames: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """The Baum-Welch statistics [C, E], and each frame's log density [N]."""
        coefficients = self.coefficients(blurred=True).to(frames.dtype)
        step = self._chunk_rows(frames)
        sums, scores = torch.zeros_like(coefficients, dtype=torch.float64), []
        for first in range(0, len(frames), step):
            chunk = frames[first : first + step]
            frame_stats = kernels.expand(self.centred(chunk), self.full, by_column=not self.full)
            joint = product(coefficients, frame_stats.T, len(chunk) == step).T
            own_weights = None if weights is None else weights[first : first + step]
            scores.append(kernels.normalize_(joint, own_weights))
            posteriors = joint  # normalised in place
            sums += product(posteriors.T, frame_stats, len(chunk) == step)
        return sums, torch.cat(scores) if scores else frames.new_zeros(0)

    def _sparse_e_step(self, frames: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """The same for many features, where a frame belongs to one component or a few.

        Only those get its products, which halves the work. A share under `LEAST_POSTERIOR` would
        be lost in float32 anyway, beside a frame that is the component's own.
        """
        posteriors = torch.cat(list(self._log_joints(frames, blurred=True)))
        scores = kernels.normalize_(posteriors)
        least = LEAST_POSTERIOR * posteriors.amax(0) if len(frames) else 0.0
        rows, components = (posteriors > least).nonzero().T
        if weights is not None:
            posteriors *= weights[:, None]
        if len(rows) > MOST_SPARSE_SHARE * posteriors.numel():
            return self.baum_welch_statistics(frames, posteriors), scores
        with_ones = torch.nn.functional.pad(self.centred(frames), (1, 0), value=1)
        moments = self.centre.new_zeros(len(self.weights), *[with_ones.shape[1]] * 2)
        roots = posteriors[rows, components].sqrt()
        for pairs, real, group in kernels.blocks_by_group(
            components, len(moments), len(moments[0])
        ):
            scaled = kernels.take(with_ones, rows[pairs]).mul_((roots[pairs] * real)[..., None])
            moments.index_add_(0, group, (scaled.mT @ scaled).double())
        return torch.cat([moments[:, 0], kernels.each_product_once(moments[:, 1:, 1:])], 1), scores

    def _log_joints(
        self, frames: Tensor, with_weights: bool = True, blurred: bool = False
    ) -> Iterator[Tensor]:
        """Log joints [n, C], a cacheful at a time."""
        coefficients = self.coefficients(with_weights, blurred).to(frames.dtype).T
        step = self._chunk_rows(frames)
        for chunk in frames.split(step):
            yield product(self.sufficient_statistics(chunk), coefficients, len(chunk) == step)

    def _chunk_rows(self, frames: Tensor) -> int:
        """A power of two, for which the products are fastest."""
        width = frames.shape[1] * (frames.shape[1] // 2 + 2 if self.full else 2)
        rows = kernels.chunk_size(width + len(self.weights), frames.device)
        return max(256, 1 << rows.bit_length() - 1)
