"""A Gaussian mixture for each class."""

from dataclasses import replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.batch import Batch, require_features
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.gaussians import Gaussians
from smp_speechbrain.mixture.module import full_precision, require_at_least, require_choice
from smp_speechbrain.mixture.products import product
from smp_speechbrain.mixture.scatter import class_scatter, class_statistics


class GaussianClassifier(Gaussians):
    """Independent mixtures, trained side by side in batched products.

    >>> frames = torch.tensor([[0.0], [1.0], [10.0], [11.0]])
    >>> model = GaussianClassifier().fit(frames, torch.tensor([0, 0, 1, 1]))
    >>> model(torch.tensor([[2.0], [9.0]])).argmax(1).tolist()
    [0, 1]
    """

    supervised = True

    @property
    def n_classes(self) -> int:
        """The number of classes, once fitted."""
        return len(self.weights)

    def fit(self, frames: Tensor, labels: Tensor, max_iter: int = 20, tol: float = 1e-3) -> Self:
        """Train on frames [N, D] and their class indices [N]."""
        return self.fit_batches([Batch.from_rows(frames, labels)], max_iter, tol)

    def forward(self, frames: Tensor) -> Tensor:
        """Log posteriors [N, classes] under the training set's class priors (MALCOM X's Eq. 13)."""
        return (self.log_prob(frames) + self.log_class_priors()).log_softmax(-1).float()

    def log_class_priors(self) -> Tensor:
        """The classes' log shares of the training frames."""
        return (self.counts / self.counts.sum()).log()

    def log_prob(self, frames: Tensor) -> Tensor:
        """log p(frame | class), [N, classes]."""
        return self.class_scores(Batch.from_rows(frames))

    @full_precision()
    def class_scores(self, batch: Batch) -> Tensor:
        """log p(sequence | class), [B, classes]."""
        batch = batch.observed()
        scores = self.centre.new_zeros(len(batch), len(self.weights))
        coefficients = self.coefficients().to(batch.frames.dtype)
        step = self._chunk_rows(coefficients)
        parts = (batch.frames, batch.sequence, batch.frame_weights)
        for frames, sequence, weights in zip(*(part.split(step) for part in parts), strict=True):
            frame_scores = self.frame_class_scores(frames, coefficients) * weights[:, None]
            scores.index_add_(0, sequence, frame_scores.double())
        return scores

    def frame_class_scores(self, frames: Tensor, coefficients: Tensor) -> Tensor:
        """log p(frame | class), [N, classes], for as many frames as fit in memory.

        For clusters of atoms, this is Eq. 1 of the SMP/EM paper.
        """
        is_chunk = len(frames) == self._chunk_rows(coefficients)
        joint = product(self.sufficient_statistics(frames), coefficients.flatten(0, 1).T, is_chunk)
        return kernels.log_sum_exp_(joint.unflatten(1, coefficients.shape[:2]))

    def _accumulate(self, batch: Batch) -> Statistics:
        """Baum-Welch statistics. For clusters of atoms, the posteriors are SMP/EM's Eq. 3."""
        batch = batch.observed()
        coefficients = self.coefficients(blurred=True)
        sums, log_likelihood = torch.zeros_like(coefficients), coefficients.new_zeros(())
        coefficients = coefficients.to(batch.frames.dtype)
        groups, weights = self._groups(batch), batch.frame_weights
        batch.require_classes(len(sums))
        width = self._values_per_frame(coefficients[:1])
        for rows, real, group in kernels.blocks_by_group(groups, len(sums), width):
            frame_stats = self.sufficient_statistics(kernels.take(batch.frames, rows))
            weight = weights[rows] * real
            joint = frame_stats @ kernels.take(coefficients, group).mT
            log_likelihood += (kernels.normalize_(joint, weight).double() * weight).sum()
            posteriors = joint  # normalised in place
            sums.index_add_(0, group, (posteriors.mT @ frame_stats).double())
        return {"sums": sums, "log_likelihood": log_likelihood, "weight": weights.double().sum()}

    def _chunk_rows(self, coefficients: Tensor) -> int:
        width = self._values_per_frame(coefficients)
        return max(256, kernels.chunk_size(width, coefficients.device))

    @staticmethod
    def _values_per_frame(coefficients: Tensor) -> int:
        n_classes, n_components, width = coefficients.shape
        return n_classes * n_components + width


class ProjectedClassifier(GaussianClassifier):
    """Full-covariance Gaussians on a PCA or LDA projection: the controls for SMP.

    >>> frames = torch.tensor([[0.0, 50], [0.1, -50], [1.0, -50], [1.1, 50]])
    >>> model = ProjectedClassifier("lda", 1).fit(frames, torch.tensor([0, 0, 1, 1]))
    >>> model(frames).argmax(1).tolist()
    [0, 0, 1, 1]
    """

    origin: Tensor
    projection: Tensor
    stored_as: ClassVar = {"ridge": "projection_ridge"}

    def __init__(
        self,
        method: str,
        n_dimensions: int,
        n_components: int = 1,
        shrinkage: float = 0.0,
        ridge: float = 0.0,
        seed: int = 0,
        frames_per_component: int = 0,
    ) -> None:
        super().__init__(
            n_components,
            "full",
            shrinkage,
            frames_per_component=frames_per_component,
            ridge=ridge * (method == "pca"),
            seed=seed,
        )
        require_choice("method", method, ("pca", "lda"))
        require_at_least(1, n_dimensions=n_dimensions)
        self.method, self.n_dimensions, self.projection_ridge = method, n_dimensions, ridge
        self.declare("origin", "projection")

    def _initialize(self, sample: Batch) -> None:
        require_features(sample.frames)
        sample = sample.observed()
        frames = sample.frames.double()
        self.origin = frames.mean(0)
        frames = frames - self.origin
        if self.method == "pca":
            directions = torch.linalg.eigh(frames.T @ frames / len(frames)).eigenvectors.flip(1)
        else:
            unweighted = replace(sample, frames=frames, weights=None)
            scatter = class_scatter(class_statistics(unweighted, int(sample.classes.max()) + 1))
            within = with_ridge(scatter.within, self.projection_ridge)
            n_directions = max(1, int(self._groups(sample).max()))  # one fewer than the classes
            directions = discriminants(scatter.between, within)[:, :n_directions]
        self.projection = directions[:, : self.n_dimensions].contiguous()
        super()._initialize(self._projected(sample))

    def _projected(self, batch: Batch) -> Batch:
        require_features(batch.frames, len(self.origin))
        frames = (batch.frames - self.origin) @ self.projection
        return replace(batch, frames=frames.to(batch.frames.dtype))

    def _accumulate(self, batch: Batch) -> Statistics:
        return super()._accumulate(self._projected(batch))

    def class_scores(self, batch: Batch) -> Tensor:
        self.require_fitted()
        return super().class_scores(self._projected(batch))


def with_ridge(covariance: Tensor, ridge: float) -> Tensor:
    """The covariance [D, D] plus `ridge` times its mean variance in every direction."""
    size = (ridge + 1e-6) * covariance.diagonal().mean().clamp(min=1e-12)
    return covariance + size * torch.eye(len(covariance)).to(covariance)


def discriminants(between: Tensor, within: Tensor) -> Tensor:
    """Columns of unit `within` variance, uncorrelated, in falling order of `between` variance."""
    whiten = torch.linalg.inv(torch.linalg.cholesky(within))
    directions = whiten.T @ torch.linalg.eigh(whiten @ between @ whiten.T).eigenvectors.flip(1)
    largest = directions.gather(0, directions.abs().argmax(0, keepdim=True))
    return directions * largest.sign()  # eigenvectors' signs differ between devices
