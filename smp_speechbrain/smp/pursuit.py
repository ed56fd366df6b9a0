"""Statistical matching pursuit on moments.

Step 2 of the paper needs E[<x, w>²] = wᵀ R w, and step 3 maps x to x − <x, w> d for a direction d.
That is a rank-two change of R, and of every atom's energy. After one pass over the data, pursuit
therefore costs the same for any number of tokens, and batches over classes and clusters.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.mixture.kernels import outer
from smp_speechbrain.smp.dictionary import GaborDictionary

# An atom with less than this share of its reference variance left lies in the span of the chosen.
MIN_NOVELTY = 1e-3


class Choice(NamedTuple):
    """Each step's `indices` [..., J] in the dictionary, and the `values` [..., J] that won."""

    indices: Tensor
    values: Tensor


class Residual:
    """The second moments [..., D, D] of what pursuit has left, and every atom's energy in it."""

    def __init__(self, dictionary: GaborDictionary, moments: Tensor, shape: torch.Size) -> None:
        self.dictionary = dictionary
        self.energies = dictionary.energies(moments).expand(*shape, -1).clone()
        self.moments = moments.expand(*shape, -1, -1).clone()

    def regression(self, atom: Tensor) -> Tensor:
        """The direction [..., D] whose removal leaves the residual uncorrelated with <x, atom>."""
        covariance = (self.moments @ atom[..., None])[..., 0]
        return covariance / (covariance * atom).sum(-1, keepdim=True).clamp(min=1e-300)

    def deflate(self, atom: Tensor, direction: Tensor) -> None:
        """Step 3: x ← x − a d, with the coefficient a = <x, atom> and the `direction` d.

        The moments R become R − d uᵀ − u dᵀ, with u = E[a x] − ½ E[a²] d.
        """
        cross_moment = (self.moments @ atom[..., None])[..., 0]
        energy = (cross_moment * atom).sum(-1, keepdim=True)
        update = cross_moment - 0.5 * energy * direction
        pair = torch.stack([direction.expand_as(update), update])
        on_direction, on_update = self.dictionary.project(pair)
        self.energies.addcmul_(on_direction, on_update, value=-2)
        self.moments.addcmul_(direction[..., :, None], update[..., None, :], value=-1)
        self.moments.addcmul_(update[..., :, None], direction[..., None, :], value=-1)


def pursue_energy(dictionary: GaborDictionary, moments: Tensor, n_atoms: int) -> Choice:
    """`equations.matching_pursuit` on second moments [..., D, D], without its stopping rule.

    Values are the energies E[a²].
    """
    residual = Residual(dictionary, moments, moments.shape[:-2])
    steps = []
    for _ in range(n_atoms):
        energy, index = residual.energies.max(-1)
        atom = dictionary.atoms(index)
        residual.deflate(atom, atom)
        steps.append((index, energy))
    return _stack(steps)


def pursuit_filters(atoms: Tensor) -> Tensor:
    """Filters [..., J, D] that give `equations.pursuit_coefficients` without any deflation.

    Step 3 makes a_j = <x, w_j> − Σ_{i<j} <w_i, w_j> a_i, a triangular system.
    """
    return torch.linalg.solve_triangular(atoms @ atoms.mT, atoms, upper=False, unitriangular=True)


def pursue_ratio(
    dictionary: GaborDictionary, signal: Tensor, metric: Tensor, n_atoms: int
) -> Choice:
    """Orthogonal pursuit of the ratio of two covariances [D, D], such as between over within."""
    wanted, reference = (Residual(dictionary, part, part.shape[:-2]) for part in (signal, metric))
    least = MIN_NOVELTY * reference.energies
    steps = []
    for _ in range(n_atoms):
        ratios = wanted.energies / reference.energies
        ratio, index = ratios.masked_fill_(reference.energies <= least, -torch.inf).max(-1)
        atom = dictionary.atoms(index)
        direction = reference.regression(atom)
        wanted.deflate(atom, direction)
        reference.deflate(atom, direction)
        steps.append((index, ratio))
    return _stack(steps)


def pursue_likelihood(
    dictionary: GaborDictionary,
    reference: Tensor,
    counts: Tensor,
    means: Tensor,
    covariances: Tensor,
    n_atoms: int,
) -> Choice:
    """Choose the atoms along which each cluster gains most by departing from N(0, reference).

    `counts` [clusters, K], `means` [clusters, K, D] and `covariances` [clusters, K, D, D] describe
    the components, which share their cluster's atoms. With the atom made orthonormal to the
    earlier ones under the reference, a component gains ½ count (E[a²] − log v − 1) nats, where v
    is the variance of a given the earlier coefficients. Values are gains, −inf if no atom is left.
    """
    metric = Residual(dictionary, reference, counts[:, :1].shape)
    second = Residual(dictionary, covariances + outer(means), counts.shape)
    conditional = Residual(dictionary, covariances, counts.shape)
    least, half_counts = MIN_NOVELTY * metric.energies[:, 0], 0.5 * counts.float()[..., None]
    steps = []
    for _ in range(n_atoms):
        scale = metric.energies.reciprocal()
        log_variances = (conditional.energies * scale).clamp_(min=1e-6).sub_(1).log1p_()
        energies = second.energies * scale
        gains = energies.sub_(log_variances).sub_(1).mul_(half_counts).sum(1)
        gains.masked_fill_(metric.energies[:, 0] <= least, -torch.inf)
        gain, index = gains.max(-1)
        atom = dictionary.atoms(index)[:, None]
        direction = metric.regression(atom)
        conditional.deflate(atom, conditional.regression(atom))
        second.deflate(atom, direction)
        metric.deflate(atom, direction)
        steps.append((index, gain))
    return _stack(steps)


def _stack(steps: list[tuple[Tensor, Tensor]]) -> Choice:
    return Choice(*(torch.stack(column, -1) for column in zip(*steps, strict=True)))
