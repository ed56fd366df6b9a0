"""A projection of wide features on the directions that tell classes apart."""

from dataclasses import replace

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch, require_features
from smp_speechbrain.mixture.classifier import discriminants, with_ridge
from smp_speechbrain.mixture.em import EMModel, Statistics
from smp_speechbrain.mixture.module import full_precision, require_at_least
from smp_speechbrain.mixture.scatter import class_scatter, class_statistics


class DiscriminantProjection(EMModel):
    """Linear discriminant analysis (LDA) with shrinkage, for wide features and few classes.

    With B and W the covariances between and within the classes, and v the mean of W's diagonal, it
    keeps the directions w with the highest ratio

        w' (B + generic × W) w  /  w' (W + ridge × v × I) w.

    Plain LDA finds one direction fewer than there are classes. Here the further ones are those in
    which frames vary most, so three speakers still give features that describe a fourth. The
    features come out with zero mean, and with unit variance within the classes.

    Arguments
    ---------
    n_discriminants : int, default 96
        The number of features that come out. Narrower input keeps its width.
    generic : float, default 0.1
        Shrinks B towards W. More of it favours the principal components over the directions that
        separate the training classes.
    ridge : float, default 0.1
        Shrinks W towards the identity. More of it avoids directions of little variance, in which
        classes differ by chance.

    >>> labels = torch.arange(600) % 3
    >>> frames = torch.randn(600, 20, generator=torch.Generator().manual_seed(0))
    >>> frames[:, 7] += 5 * labels
    >>> batch = Batch.from_rows(frames, labels)
    >>> projection = DiscriminantProjection(n_discriminants=4).fit_batches([batch])
    >>> list(projection.transform(batch).frames.shape), int(projection.directions[0].argmax())
    ([600, 4], 7)
    """

    centre: Tensor
    directions: Tensor
    n_classes: Tensor
    supervised = True

    def __init__(self, n_discriminants: int = 96, generic: float = 0.1, ridge: float = 0.1) -> None:
        super().__init__()
        require_at_least(1, n_discriminants=n_discriminants)
        require_at_least(1e-6, generic=generic, ridge=ridge)
        self.n_discriminants, self.generic, self.ridge = n_discriminants, generic, ridge
        self.declare("centre", "directions", dtype=torch.float32)
        self.declare("n_classes", dtype=torch.long)

    @property
    def initialized(self) -> bool:
        return self.n_classes.numel() > 0

    @property
    def single_pass(self) -> bool:
        return True

    @torch.no_grad()
    @full_precision()
    def transform(self, batch: Batch) -> Batch:
        """The batch with its frames projected on the `directions` [discriminants, features]."""
        self.require_fitted()
        return replace(batch, frames=self._centred(batch.frames) @ self.directions.T)

    def _centred(self, frames: Tensor) -> Tensor:
        require_features(frames, len(self.centre))
        return frames.float() - self.centre

    def _initialize(self, sample: Batch) -> None:
        require_features(sample.frames)
        self.centre = sample.observed().frames.float().mean(0)
        width = len(self.centre)
        self.directions = torch.eye(min(self.n_discriminants, width), width).to(self.centre)
        self.n_classes = self.n_classes.new_tensor(int(sample.classes.max()) + 1)

    def _accumulate(self, batch: Batch) -> Statistics:
        batch.require_classes(int(self.n_classes))
        speech = batch.observed()
        centred = replace(speech, frames=self._centred(speech.frames))
        return class_statistics(centred, int(self.n_classes))

    def _update(self, statistics: Statistics) -> Tensor:
        scatter = class_scatter(statistics)
        within = (scatter.within + scatter.within.T) / 2
        # With one frame in each class, `within` is only rounding error, and may be negative.
        within.diagonal().add_(1e-6 * scatter.between.trace())
        signal = scatter.between + self.generic * within
        directions = discriminants(signal, with_ridge(within, self.ridge)).T[: self.n_discriminants]
        ratios = (directions @ signal * directions).sum(1)
        variances = (directions @ with_ridge(within, 1e-3) * directions).sum(1)
        self.directions = (directions / variances.sqrt()[:, None]).float().contiguous()
        self.centre = self.centre + scatter.mean.float()
        return ratios.sum() * statistics["weight"]
