"""SMP/EM exactly as the paper gives it."""

import torch
from torch import Tensor

from smp_speechbrain.mixture.gaussians import natural_parameters
from smp_speechbrain.mixture.kernels import LOG_2PI, Moments, outer
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.smp.classifier import AtomMixtures
from smp_speechbrain.smp.pursuit import pursue_energy, pursuit_filters

VARIANCE_FLOOR = 0.01  # of the pooled variance


class PaperSMPClassifier(AtomMixtures):
    """Eq. 1 with a diagonal mixture on each cluster's own coefficients.

    Pursuit ends with the first atom whose energy is at most `stop_fraction` of the cluster's
    variance. Clusters then score different numbers of different coefficients, so their densities
    are not comparable and the objective may fall. `SMPClassifier` mends that.

    >>> generator = torch.Generator().manual_seed(0)
    >>> peak = torch.exp(-((torch.arange(24) - 6.0) ** 2) / 8)
    >>> spectra = 9 * peak + 0.1 * torch.randn(100, 24, generator=generator)
    >>> model = PaperSMPClassifier(1, 1).fit(spectra, torch.zeros(100, dtype=torch.long))
    >>> round(model.atoms[0, 0, 0, 0].item())  # the first atom's centre
    6
    """

    def __init__(
        self,
        n_clusters: int = 4,
        n_components: int = 4,
        stop_fraction: float = 0.05,
        n_atoms: int = 24,
        min_width: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(n_clusters, n_components, n_atoms, 1, min_width, 0.0, 0.0, 0, seed)
        require_at_least(0.0, stop_fraction=stop_fraction)
        self.stop_fraction = stop_fraction

    def filters(self) -> Tensor:
        """[classes, clusters, J, bands], giving the coefficients of step 3."""
        return pursuit_filters(self.atom_shapes()) * self.active[..., None]

    def natural_parameters(self) -> tuple[Tensor, Tensor, Tensor]:
        filters = self.filters()
        means = self.means - (filters @ self.centre).repeat_interleave(self.cluster_size, 1)
        constant, linear, precision = natural_parameters(means, self.covariances)
        unused = (~self.active).sum(-1).repeat_interleave(self.cluster_size, 1)
        linear, precision = self._in_bands(filters, linear, precision.diag_embed())
        return constant + 0.5 * LOG_2PI * unused.to(constant), linear, precision

    def _fit_components(self, moments: Moments) -> None:
        """The M-step for Eq. 2's second term: pursuit under Eq. 3's posteriors, then Gaussians."""
        mean, second = self._cluster_moments(moments)
        variance = second.diagonal(0, -2, -1).sum(-1) - mean.square().sum(-1)

        index, energies = pursue_energy(self.dictionary, second, self.n_atoms)
        small = (energies <= self.stop_fraction * variance[..., None]).long()
        self.atoms, self.active = self.dictionary.parameters[index], small.cumsum(-1) == small
        filters = self.filters()
        self.means, covariances = self._on_atoms(
            filters, moments.means + self.centre, moments.covariances
        )
        floor = VARIANCE_FLOOR * ((filters @ self.reference) * filters).sum(-1)
        floor = floor.repeat_interleave(self.cluster_size, 1)
        self.covariances = torch.maximum(covariances.diagonal(0, -2, -1), floor)

    def _cluster_moments(self, moments: Moments) -> tuple[Tensor, Tensor]:
        """Each cluster's E[x] and E[x xᵀ], from the moments of its components."""
        means = moments.means + self.centre
        share = self._by_cluster(self.weights) / self.cluster_weights()[..., None]
        second = self._by_cluster(moments.covariances + outer(means))
        mean = (share[..., None] * self._by_cluster(means)).sum(2)
        return mean, (share[..., None, None] * second).sum(2)


class ResidualSMPClassifier(PaperSMPClassifier):
    """The paper's SMP/EM, in which a cluster also scores what its atoms leave of a token.

    The paper says that the distribution of the coefficients a approximates that of the token x, and
    is silent on the residual e = x − Σⱼ aⱼ wⱼ. Left out, it lets a cluster gain by describing less.
    Here it is white noise in the D − J directions that the J atoms leave, with the cluster's own
    variance v:

        log p(x | cluster) = log GMM(a) − ½ |e|² / v − ½ (D − J) log 2πv

    >>> generator = torch.Generator().manual_seed(0)
    >>> peak = torch.exp(-((torch.arange(24) - 6.0) ** 2) / 8)
    >>> spectra = 9 * peak + 0.5 * torch.randn(500, 24, generator=generator)
    >>> model = ResidualSMPClassifier(1, 1).fit(spectra, torch.zeros(500, dtype=torch.long))
    >>> round(model.residual_variances.sqrt().item(), 1)
    0.5
    """

    residual_variances: Tensor

    def __init__(
        self,
        n_clusters: int = 4,
        n_components: int = 4,
        stop_fraction: float = 0.0,
        n_atoms: int = 9,
        min_width: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(n_clusters, n_components, stop_fraction, n_atoms, min_width, seed)
        self.declare("residual_variances")  # [classes, clusters]

    def natural_parameters(self) -> tuple[Tensor, Tensor, Tensor]:
        to_residual, variances = self._to_residual(), self.residual_variances
        precision = to_residual.mT @ to_residual / variances[..., None, None]
        # The terms are those of x less the `centre`, whereas the residual is that of x itself.
        linear = -precision @ self.centre
        normaliser = self._n_residual_directions() * (LOG_2PI + variances.log())
        constant = 0.5 * (linear @ self.centre - normaliser)
        of_atoms = super().natural_parameters()
        constant, linear, precision = (
            term + own.repeat_interleave(self.cluster_size, 1)
            for term, own in zip(of_atoms, (constant, linear, precision), strict=True)
        )
        return constant, linear, precision

    def _fit_components(self, moments: Moments) -> None:
        super()._fit_components(moments)
        to_residual, (_, second) = self._to_residual(), self._cluster_moments(moments)
        energies = ((to_residual @ second) * to_residual).sum((-2, -1))  # E[|e|²]
        floor = VARIANCE_FLOOR * self.reference.diagonal().mean()
        self.residual_variances = (energies / self._n_residual_directions()).maximum(floor)

    def _to_residual(self) -> Tensor:
        """The matrices [classes, clusters, D, D] that turn a token into its residual."""
        identity = torch.eye(len(self.centre)).to(self.centre)
        return identity - self.atom_shapes().mT @ self.filters()

    def _n_residual_directions(self) -> Tensor:
        return (len(self.centre) - self.active.sum(-1)).clamp(min=1)
