"""SMP/EM with comparable likelihoods."""

from typing import ClassVar

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.classifier import GaussianClassifier
from smp_speechbrain.mixture.gaussians import affordable, divergence, natural_parameters
from smp_speechbrain.mixture.kernels import Moments, outer
from smp_speechbrain.mixture.module import full_precision, require_at_least
from smp_speechbrain.smp.dictionary import (
    PARAMETERS,
    GaborDictionary,
    gabor_atoms,
    moved_atoms,
    shared_dictionary,
)
from smp_speechbrain.smp.noise import compensated_scores, excess_noise
from smp_speechbrain.smp.pursuit import MIN_NOVELTY, pursue_likelihood


class AtomMixtures(GaussianClassifier):
    """Clusters of Gaussians on atoms: what the paper's SMP/EM and the default have in common.

    atoms    [classes, clusters, J, 7]   the parameters of `dictionary.PARAMETERS`
    active   [classes, clusters, J]      whether the stopping rule kept the atom
    weights  [classes, clusters × K]     `means` and `covariances` describe the J coefficients
    """

    atoms: Tensor
    active: Tensor
    stored_as: ClassVar = {
        "n_clusters": "n_components",
        "n_components": "largest_cluster_size",
        "tokens_per_cluster": "frames_per_component",
    }
    tokens_per_component = 0

    def __init__(
        self,
        n_clusters: int,
        n_components: int,
        n_atoms: int,
        n_frames: int,
        min_width: float,
        shrinkage: float,
        ridge: float,
        tokens_per_cluster: int,
        seed: int,
    ) -> None:
        require_at_least(1, n_clusters=n_clusters, n_atoms=n_atoms, n_frames=n_frames)
        require_at_least(1, n_components=n_components)
        require_at_least(0.5, min_width=min_width)
        super().__init__(n_clusters, "full", shrinkage, 1e-4, tokens_per_cluster, ridge, seed)
        self.largest_cluster_size, self.n_atoms = n_components, n_atoms
        self.n_frames, self.min_width = n_frames, min_width
        self.declare("atoms")
        self.declare("active", dtype=torch.bool)

    @property
    def cluster_size(self) -> int:
        """K, the Gaussians in each cluster, once fitted."""
        return self.weights.shape[1] // self.active.shape[1]

    @property
    def dictionary(self) -> GaborDictionary:
        """The atoms that pursuit chooses from."""
        n_bands, rest = divmod(len(self.centre), self.n_frames)
        if rest:
            raise InputError(
                f"{len(self.centre)} features are not {self.n_frames} frames of equal bands. "
                "Set n_frames to the number of frames in each spectrum."
            )
        return shared_dictionary(n_bands, self.n_frames, self.min_width, self.centre.device)

    def atom_shapes(self, atoms: Tensor | None = None) -> Tensor:
        """The atoms as vectors, [classes, clusters, J, frames × bands]."""
        atoms = self.atoms if atoms is None else atoms
        return gabor_atoms(atoms, len(self.centre) // self.n_frames, self.n_frames)

    def cluster_weights(self) -> Tensor:
        """The weights c of Eq. 1, [classes, clusters]."""
        return self._by_cluster(self.weights).sum(2)

    def _size(self, frames_per_class: float) -> int:
        n_clusters = super()._size(frames_per_class)
        self.active = self.active.new_empty(0, n_clusters, 0)  # its shape gives `cluster_size`
        return n_clusters * affordable(
            self.largest_cluster_size, frames_per_class / n_clusters, self.tokens_per_component
        )

    def _by_cluster(self, values: Tensor) -> Tensor:
        return values.unflatten(1, (-1, self.cluster_size))

    def _in_bands(
        self, filters: Tensor, linear: Tensor, precision: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A quadratic form in the coefficients, as one in the centred spectrum."""
        filters = filters.repeat_interleave(self.cluster_size, 1)
        return (linear[..., None, :] @ filters)[..., 0, :], filters.mT @ precision @ filters

    def _on_atoms(
        self, filters: Tensor, means: Tensor, covariances: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The coefficients' means and covariances. An inactive atom's coefficient is N(0, 1)."""
        filters = filters.repeat_interleave(self.cluster_size, 1)
        unused = (filters == 0).all(-1).to(filters).diag_embed()
        return (filters @ means[..., None])[..., 0], filters @ covariances @ filters.mT + unused


class SMPClassifier(AtomMixtures):
    """Learns each class's Gabor atoms together with its Gaussians.

    Every cluster is the reference Gaussian p₀, changed only along its own atoms:

        p(x | cluster) = p₀(x) · GMM(a) / p₀(a),    a = the atoms' coefficients of x

    A class has one cluster for every `tokens_per_cluster` tokens, up to `n_clusters`. A cluster
    has one Gaussian for every `tokens_per_component` of its tokens, up to `n_components`; with 0 it
    has them all. It takes atoms, up to `n_atoms`, while each gains `min_gain` nats. Spectra
    [N, frames × bands] with `n_frames` above 1 get time-frequency atoms. `ridge` and `shrinkage`
    are those of `Gaussians`.
    `noise_variance` is how far a log band of unseen noise may stray from its estimate.

    >>> generator = torch.Generator().manual_seed(0)
    >>> labels = torch.arange(400) % 2
    >>> peaks = torch.exp(-((torch.arange(24) - 6 - 10 * labels[:, None]) ** 2) / 8)
    >>> spectra = 3 * peaks + torch.randn(400, 24, generator=generator)
    >>> model = SMPClassifier().fit(spectra, labels)
    >>> bool((model(spectra).argmax(1) == labels).all())
    True
    """

    training_noise: Tensor
    refinable = (*AtomMixtures.refinable, "atoms")

    def __init__(
        self,
        n_clusters: int = 4,
        n_components: int = 1,
        n_atoms: int = 16,
        n_frames: int = 1,
        min_gain: float = 0.5,
        min_width: float = 1.5,
        shrinkage: float = 40.0,
        ridge: float = 0.5,
        tokens_per_cluster: int = 1500,
        seed: int = 0,
        noise_variance: float = 1.5,
        tokens_per_component: int = 0,
    ) -> None:
        super().__init__(
            n_clusters,
            n_components,
            n_atoms,
            n_frames,
            min_width,
            shrinkage,
            ridge,
            tokens_per_cluster,
            seed,
        )
        require_at_least(0.0, min_gain=min_gain)
        require_at_least(1e-3, shrinkage=shrinkage, noise_variance=noise_variance)
        require_at_least(0, tokens_per_component=tokens_per_component)
        self.min_gain, self.noise_variance = min_gain, noise_variance
        self.tokens_per_component = tokens_per_component
        self.declare("training_noise")

    def filters(self, atoms: Tensor, active: Tensor) -> Tensor:
        """The atoms made orthonormal under the reference, so that p₀(a) = N(0, I)."""
        shapes = self.atom_shapes(atoms) * active[..., None]
        whitened = shapes @ torch.linalg.cholesky(self.reference)
        # QR, since the Gram matrix of many overlapping atoms is too ill-conditioned to factor.
        root = torch.linalg.qr(torch.cat([whitened, (~active).to(shapes).diag_embed()], -1).mT).R.mT
        root = root * root.diagonal(0, -2, -1).sign()[..., None, :]
        return torch.linalg.solve_triangular(root, shapes, upper=False)

    def natural_parameters(self) -> tuple[Tensor, Tensor, Tensor]:
        constant, linear, precision = natural_parameters(self.means, self.covariances)
        identity = torch.eye(self.means.shape[-1]).to(precision)
        standard = natural_parameters(0 * identity[0], identity)[0]
        reference, _, reference_precision = natural_parameters(0 * self.centre, self.reference)
        linear, precision = self._in_bands(
            self.filters(self.atoms, self.active), linear, precision - identity
        )
        return constant - standard + reference, linear, precision + reference_precision

    def log_prior(self) -> Tensor:
        identity = torch.eye(self.means.shape[-1]).to(self.means)
        penalty = self.shrinkage * divergence(identity, self.covariances).sum()
        return -penalty - self.min_gain * self.active.sum()

    def perturbed(self, steps: dict[str, Tensor]) -> dict[str, Tensor]:
        moved = super().perturbed(steps)
        active = self.active.repeat_interleave(self.cluster_size, 1)
        both = active[..., None] & active[..., None, :]
        return {
            "atoms": moved_atoms(self.atoms, 0.3 * steps["atoms"]),
            "weights": moved["weights"],
            "means": moved["means"] * active,
            "covariances": torch.where(both, moved["covariances"], self.covariances),
        }

    @full_precision()
    def class_scores(self, batch: Batch) -> Tensor:
        """log p(token | class). Allows for the extra "noise" where it exceeds that of training."""
        scores = super().class_scores(batch)
        if "noise" not in batch.extras or not len(self.training_noise) or scores.requires_grad:
            return scores
        noise = excess_noise(batch.extras["noise"], self.training_noise)
        noisy = noise.any(1).nonzero()[:, 0]
        _, linear, precision = self.natural_parameters()
        covariances = torch.linalg.inv(precision)
        means = (covariances @ linear[..., None])[..., 0] + self.centre
        joint = compensated_scores(
            batch.frames[noisy], noise[noisy], means, covariances, self.noise_variance
        )
        return scores.index_copy(0, noisy, (joint + self.weights.log()).logsumexp(-1))

    def _initialize(self, sample: Batch) -> None:
        self.atoms = self.atoms.new_empty(0)
        noise = sample.extras.get("noise")
        self.training_noise = self.centre[:0] if noise is None else noise.double().mean(0)
        super()._initialize(sample.without("noise"))

    def _pool(self, moments: Moments) -> Tensor:
        """The average covariance within a class, whatever its clusters."""
        share = moments.counts / moments.counts.sum(1, keepdim=True).clamp(min=1e-12)
        offsets = moments.means - (share[..., None] * moments.means).sum(1, keepdim=True)
        return super()._pool(moments._replace(covariances=moments.covariances + outer(offsets)))

    def _redundant(self, atoms: Tensor) -> Tensor:
        """Which atoms add no direction, which float32 energies can miss in a full basis."""
        shapes = self.atom_shapes(atoms) @ torch.linalg.cholesky(self.reference)
        novelty = torch.linalg.qr(shapes.mT, mode="r").R.diagonal(0, -2, -1).square()
        return novelty < 0.5 * MIN_NOVELTY * shapes.square().sum(-1)

    def _fit_components(self, moments: Moments) -> None:
        """Pursue new atoms, and keep a cluster's old ones if they still gain more."""
        covariances = self._shrink(moments)
        counts = moments.counts + self.shrinkage
        # Shrinkage adds tokens that say nothing about the mean.
        means = moments.means * (moments.counts / counts).sqrt()[..., None]
        clusters = Moments(
            *(self._by_cluster(part).flatten(0, 1) for part in (counts, means, covariances))
        )
        n_atoms = min(self.n_atoms, len(self.centre))
        dictionary = self.dictionary
        index, gains = pursue_likelihood(dictionary, self.reference, *clusters, n_atoms)
        atoms = dictionary.parameters[index].view(len(counts), -1, n_atoms, len(PARAMETERS))
        gains = gains.masked_fill(self._redundant(atoms).flatten(0, 1), -torch.inf)
        worth = (gains - self.min_gain).cumsum(-1)
        kept = torch.arange(n_atoms, device=index.device) <= worth.argmax(-1, keepdim=True)
        active = kept.view(atoms.shape[:3])

        def objective(atoms: Tensor, active: Tensor) -> Tensor:
            """What each cluster adds to Eq. 2 by leaving the reference, less its atoms' cost."""
            mean, covariance = self._on_atoms(self.filters(atoms, active), means, covariances)
            energy = mean.square().sum(-1) + covariance.diagonal(0, -2, -1).sum(-1)
            twice_divergence = energy - covariance.logdet() - n_atoms
            gain = self._by_cluster(0.5 * counts * twice_divergence).sum(2)
            return gain - self.min_gain * active.sum(-1)

        if self.atoms.shape == atoms.shape:
            better = (objective(atoms, active) > objective(self.atoms, self.active))[..., None]
            atoms = torch.where(better[..., None], atoms, self.atoms)
            active = torch.where(better, active, self.active)
        self.atoms, self.active = atoms, active
        filters = self.filters(atoms, active)
        self.means, self.covariances = self._on_atoms(filters, moments.means, covariances)
