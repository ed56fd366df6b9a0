"""Gaussian mixtures, one or one for each class: their densities, start and M-step."""

import torch
from torch import Tensor

from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.batch import Batch, require_features
from smp_speechbrain.mixture.em import EMModel, Statistics, data_scale
from smp_speechbrain.mixture.kernels import LOG_2PI, Moments
from smp_speechbrain.mixture.module import require_at_least, require_choice
from smp_speechbrain.mixture.remembered import remembered
from smp_speechbrain.mixture.seeding import nearest_seeds

EMPTY = 1e-3  # a component with this share of an average frame's weight, or less, has no data
SPLIT_DISTANCE = 0.05  # in standard deviations: small enough to leave the likelihood as it is


class Gaussians(EMModel):
    """`weights` [..., C], `means` [..., C, D] and `covariances` [..., C, D] or [..., C, D, D].

    A supervised model has a leading axis of classes. Covariances are shrunk towards `reference`,
    the pooled covariance at the start, as if `shrinkage` frames had come from it, and never fall
    below `variance_floor` times the data's variance in any direction. With `ridge`, training sees
    every frame as blurred by white noise of that share of the pooled variance.
    """

    centre: Tensor
    variance: Tensor
    blur: Tensor
    reference: Tensor
    counts: Tensor
    weights: Tensor
    means: Tensor
    covariances: Tensor
    refinable: tuple[str, ...] = ("weights", "means", "covariances")

    def __init__(
        self,
        n_components: int = 1,
        covariance: str = "diagonal",
        shrinkage: float = 0.0,
        variance_floor: float = 1e-3,
        frames_per_component: int = 0,
        ridge: float = 0.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        require_at_least(1, n_components=n_components)
        require_at_least(0, frames_per_component=frames_per_component, seed=seed)
        require_at_least(0.0, shrinkage=shrinkage, ridge=ridge)
        require_at_least(1e-9, variance_floor=variance_floor)
        require_choice("covariance", covariance, ("diagonal", "full"))
        self.n_components = n_components
        self.full = covariance == "full"
        self.shrinkage, self.ridge = shrinkage, ridge
        self.variance_floor = variance_floor
        self.frames_per_component = frames_per_component
        self.seed = seed
        self.declare("centre", "variance", "blur", "reference", "counts")
        self.declare("weights", "means", "covariances")

    @property
    def initialized(self) -> bool:
        return self.weights.numel() > 0

    @property
    def single_pass(self) -> bool:
        return self.weights.shape[-1] == 1

    def centred(self, frames: Tensor) -> Tensor:
        """Frames [..., D] less the data's mean, which keeps float32 products exact enough."""
        require_features(frames, len(self.centre))
        return frames.detach() - self.centre.to(frames.dtype)

    def sufficient_statistics(self, frames: Tensor) -> Tensor:
        """The sufficient statistics [..., E] of frames [..., D]."""
        return kernels.expand(self.centred(frames), self.full)

    def natural_parameters(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each log density as `constant + linear·x − ½ xᵀ precision x`, for centred x."""
        return natural_parameters(self.means - self.centre, self.covariances)

    def coefficients(self, with_weights: bool = True, blurred: bool = False) -> Tensor:
        """[..., C, E], whose product with sufficient statistics is log weight + log density.

        When `blurred`, it is the mean of that over the training noise.
        """
        self.require_fitted()
        constant, linear, precision = self.natural_parameters()
        if blurred:
            constant = constant - 0.5 * (precision * self.blur).flatten(constant.dim()).sum(-1)
        return kernels.pack(constant + with_weights * self.weights.log(), linear, precision)

    def _initialize(self, sample: Batch) -> None:
        """Take one M-step from a hard assignment to k-means++ seeds."""
        require_features(sample.frames)
        sample = sample.observed()
        frames, weights = sample.frames.double(), sample.frame_weights.double()
        self.centre = (weights @ frames / weights.sum()).float().double()
        variance = weights @ (frames - self.centre).square() / weights.sum()
        constant = variance <= 1e-12 * self.centre.square()
        self.variance = torch.where(constant, 1e-6 * self.centre.square().clamp(min=1), variance)
        groups = self._groups(sample)
        n_groups = int(sample.classes.max()) + 1 if self.supervised else 1
        size = self._size(data_scale(sample) * len(frames) / n_groups)
        standard = ((frames - self.centre) * self.variance.rsqrt()).float()
        cells = groups * size + nearest_seeds(standard, groups, n_groups, size, self.seed)
        sums = self._cell_sums(sample, cells, n_groups * size)
        self.start_from(sums.view(*([n_groups] if self.supervised else []), size, -1))

    def start_from(self, sums: Tensor) -> None:
        """Set the reference and parameters from a first assignment's statistics [..., C, E]."""
        self.blur = self.centre.new_zeros(())
        pooled = self._pool(self._moments(sums))
        variance = (pooled.diagonal() if self.full else pooled).mean()
        blur = self.ridge * variance.expand_as(self.centre)
        self.blur = blur.diag() if self.full else blur.clone()
        self.reference = pooled + self.blur
        self.maximize(sums)

    def _groups(self, batch: Batch) -> Tensor:
        """Each frame's class, [N]."""
        return batch.classes[batch.sequence] if self.supervised else batch.sequence * 0

    def _size(self, frames_per_class: float) -> int:
        return affordable(self.n_components, frames_per_class, self.frames_per_component)

    def _cell_sums(self, batch: Batch, cells: Tensor, n_cells: int) -> Tensor:
        """Baum-Welch statistics [cells, E], for frames that each lie in one cell."""
        width = self.sufficient_statistics(batch.frames[:1]).shape[1]
        sums = self.centre.new_zeros(n_cells, width)
        for rows, real, cell in kernels.blocks_by_group(cells, n_cells, width):
            weights = (batch.frame_weights[rows] * real).to(batch.frames.dtype)
            frame_stats = self.sufficient_statistics(kernels.take(batch.frames, rows))
            sums.index_add_(0, cell, (weights[:, None] @ frame_stats)[:, 0].double())
        return sums

    def _moments(self, sums: Tensor) -> Moments:
        moments = kernels.unpack(sums, len(self.centre), self.full)
        return moments._replace(covariances=moments.covariances + self.blur)

    def _pool(self, moments: Moments) -> Tensor:
        """The average covariance within a component."""
        share = moments.counts / moments.counts.sum()
        return self._floor(torch.tensordot(share, moments.covariances, share.dim()))

    def _update(self, statistics: Statistics) -> Tensor:
        objective = statistics["log_likelihood"] + self.log_prior()
        self.maximize(statistics["sums"])
        return objective

    def maximize(self, sums: Tensor) -> None:
        """The M-step, from Baum-Welch statistics [..., C, E]."""
        moments = self._revive(self._moments(sums))
        self.counts = moments.counts.sum(-1)
        weights = moments.counts + 1e-10 * self.counts[..., None] + 1e-30
        self.weights = weights / weights.sum(-1, keepdim=True)
        self._fit_components(moments)

    def _fit_components(self, moments: Moments) -> None:
        self.means = moments.means + self.centre
        self.covariances = self._floor(self._shrink(moments))

    def _shrink(self, moments: Moments) -> Tensor:
        own = moments.counts / (moments.counts + self.shrinkage + 1e-12)
        own = own.view(*own.shape, *[1] * self.reference.dim())
        return own * moments.covariances + (1 - own) * self.reference

    def _floor(self, covariances: Tensor) -> Tensor:
        floor = self.variance_floor * self.variance
        if not self.full:
            return covariances.maximum(floor)
        unit = kernels.outer(floor.sqrt())
        if not torch.linalg.cholesky_ex(covariances - floor.diag()).info.any():
            return covariances
        values, vectors = torch.linalg.eigh(covariances / unit)
        return (vectors * values.clamp(min=1)[..., None, :]) @ vectors.mT * unit

    def _revive(self, moments: Moments) -> Moments:
        """Let each empty component take half of a heavy one, the heaviest first."""
        counts, means, covariances = moments
        empty = counts <= EMPTY * counts.mean(-1, keepdim=True).clamp(max=1)
        if not empty.any():
            return moments
        own = torch.arange(counts.shape[-1], device=counts.device).expand_as(counts)
        donor = counts.argsort(-1, descending=True).gather(-1, (empty.cumsum(-1) - 1).clamp(min=0))
        revived = empty & (counts.gather(-1, donor) >= 2)
        source = torch.where(revived, donor, own)
        shares = torch.zeros_like(counts).scatter_add_(-1, source, torch.ones_like(counts))
        shares = shares.gather(-1, source)
        covariances = covariances.take_along_dim(
            source.view(*source.shape, *[1] * self.reference.dim()), source.dim() - 1
        )
        variances = covariances.diagonal(dim1=-2, dim2=-1) if self.full else covariances
        side = (shares - 1) * torch.where(revived, SPLIT_DISTANCE, -SPLIT_DISTANCE)
        means = means.take_along_dim(source[..., None], -2)
        means = means + side[..., None] * variances.clamp(min=0).sqrt()
        return Moments(counts.gather(-1, source) / shares, means, covariances)

    def log_prior(self) -> Tensor:
        """What shrinkage adds to the objective: −shrinkage · Σ KL(reference ‖ component)."""
        if not self.shrinkage:
            return self.centre.new_zeros(())
        return -self.shrinkage * divergence(self.reference, self.covariances).sum()

    def zero_steps(self) -> dict[str, Tensor]:
        """Steps for `perturbed` that change nothing."""
        return {name: torch.zeros_like(getattr(self, name)) for name in self.refinable}

    def perturbed(self, steps: dict[str, Tensor]) -> dict[str, Tensor]:
        """The parameters after unconstrained `steps`, measured in standard deviations."""
        if self.covariances.dim() > self.means.dim():
            root = torch.linalg.cholesky(self.covariances)
            shift = (root @ steps["means"][..., None])[..., 0]
            stretch = steps["covariances"] / self.means.shape[-1] ** 0.5
            root = root @ (stretch.tril(-1) + stretch.diagonal(0, -2, -1).exp().diag_embed())
            covariances = root @ root.mT
        else:
            shift = self.covariances.sqrt() * steps["means"]
            covariances = self.covariances * steps["covariances"].exp()
        weights = (self.weights.log() + steps["weights"]).softmax(-1)
        return {"weights": weights, "means": self.means + shift, "covariances": covariances}


def affordable(wanted: int, n_frames: float, frames_for_each: int) -> int:
    """How many of the `wanted` components so many frames can train. With 0 for each, all."""
    return max(1, min(wanted, int(n_frames / max(frames_for_each, 1e-9))))


def natural_parameters(means: Tensor, covariances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The constant, linear and precision terms of Gaussian log densities."""
    if covariances.dim() > means.dim():
        precision, log_variances = inverted(covariances)
        precision, linear = precision.clone(), (precision @ means[..., None])[..., 0]
    else:
        precision, linear, log_variances = 1 / covariances, means / covariances, covariances.log()
    return -0.5 * (LOG_2PI + log_variances + linear * means).sum(-1), linear, precision


@remembered
def inverted(covariances: Tensor) -> tuple[Tensor, Tensor]:
    """The precisions [..., D, D], and terms [..., D] that add up to each log determinant."""
    root = torch.linalg.cholesky(covariances)
    return torch.cholesky_inverse(root), 2 * root.diagonal(0, -2, -1).log()


def divergence(reference: Tensor, covariances: Tensor) -> Tensor:
    """KL(N(0, reference) ‖ N(0, covariance)) for each covariance, diagonal or full."""
    if reference.dim() == 1:
        ratio = reference / covariances
        return 0.5 * (ratio - ratio.log() - 1).sum(-1)
    ratio = torch.linalg.solve_triangular(
        torch.linalg.cholesky(covariances), torch.linalg.cholesky(reference), upper=False
    )
    log_ratio = ratio.diagonal(0, -2, -1).log().sum(-1)
    return 0.5 * (ratio.square().sum((-2, -1)) - len(reference)) - log_ratio
