"""SMP/EM exactly as the paper gives it."""

import torch
from torch import Tensor

from smp_speechbrain.mixture.gaussians import natural_parameters
from smp_speechbrain.mixture.kernels import LOG_2PI, Moments, outer
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.smp.classifier import AtomMixtures
from smp_speechbrain.smp.pursuit import pursue_energy, pursuit_filters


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
        means = moments.means + self.centre
        share = self._by_cluster(self.weights) / self.cluster_weights()[..., None]
        second = self._by_cluster(moments.covariances + outer(means))
        second = (share[..., None, None] * second).sum(2)
        mean = (share[..., None] * self._by_cluster(means)).sum(2)
        variance = second.diagonal(0, -2, -1).sum(-1) - mean.square().sum(-1)

        index, energies = pursue_energy(self.dictionary, second, self.n_atoms)
        small = (energies <= self.stop_fraction * variance[..., None]).long()
        self.atoms, self.active = self.dictionary.parameters[index], small.cumsum(-1) == small
        filters = self.filters()
        self.means, covariances = self._on_atoms(filters, means, moments.covariances)
        floor = 0.01 * ((filters @ self.reference) * filters).sum(-1)
        floor = floor.repeat_interleave(self.cluster_size, 1)
        self.covariances = torch.maximum(covariances.diagonal(0, -2, -1), floor)
