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
        return torch.cat([kernels.log_sum_exp_(joint) for _, joint in self._chunks(frames)])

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
        return torch.cat([joint for _, joint in self._chunks(frames, with_weights)])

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
            sums = sums + (posterior.T @ self.sufficient_statistics(chunk)).double()
        return sums

    def _accumulate(self, batch: Batch) -> Statistics:
        batch = batch.observed()
        sums, scores, start = self.centre.new_zeros(()), [], 0
        for frame_stats, joint in self._chunks(batch.frames, blurred=True):
            weights = None if batch.weights is None else batch.weights[start : start + len(joint)]
            scores.append(kernels.normalize_(joint, weights))
            sums = sums + (joint.T @ frame_stats).double()
            start += len(joint)
        weights = batch.frame_weights.double()
        log_likelihood = torch.cat(scores).double() @ weights
        return {"sums": sums, "log_likelihood": log_likelihood, "weight": weights.sum()}

    def _chunks(
        self, frames: Tensor, with_weights: bool = True, blurred: bool = False
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Sufficient statistics [n, E] and log joints [n, C], a cacheful at a time."""
        coefficients = self.coefficients(with_weights, blurred).to(frames.dtype).T
        for chunk in frames.split(self._chunk_rows(frames)):
            frame_stats = self.sufficient_statistics(chunk)
            yield frame_stats, frame_stats @ coefficients

    def _chunk_rows(self, frames: Tensor) -> int:
        width = frames.shape[1] * (frames.shape[1] // 2 + 2 if self.full else 2)
        return max(512, kernels.chunk_size(2 * (width + len(self.weights)), frames.device))
