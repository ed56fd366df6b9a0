"""The equations of the SMP/EM paper (Wang, Lee and Juang), written to be read.

Each function is one equation for the tokens of one class, and makes no attempt at speed. The tests
hold the fast versions to these. Probabilities that could underflow are passed as logs.

    x      a token: one spectrum of D bands       tokens         [K, D]
    w      an atom: a spectrum of unit norm       atoms          [J, D]
    a      a token's coefficient on an atom       coefficients   [K, J]
    cᵢ     the weight of cluster i                weights        [M]
    pᵢ(x)  the density of cluster i               log_densities  [K, M]
    rₖᵢ    the posterior of cluster i, given xₖ   posteriors     [K, M]
"""

import torch
from torch import Tensor


def class_log_likelihoods(weights: Tensor, log_densities: Tensor) -> Tensor:
    """Eq. 1. A class is a mixture of clusters, each with its own atoms. Returns [K].

    log p(x) = log Σᵢ cᵢ pᵢ(x)
    """
    return torch.logsumexp(weights.log() + log_densities, dim=1)


def expected_log_likelihood(posteriors: Tensor, weights: Tensor, log_densities: Tensor) -> Tensor:
    """Eq. 2. EM's auxiliary function, with the `posteriors` of the previous model.

        Q = Σᵢ log cᵢ Σₖ rₖᵢ  +  Σᵢ Σₖ rₖᵢ log pᵢ(xₖ)

    The weights appear only in the first term, and the atoms and Gaussians only in the second, so
    the M-step can treat them apart.
    """
    weight_term = (weights.log() * posteriors.sum(dim=0)).sum()
    density_term = (posteriors * log_densities).sum()
    return weight_term + density_term


def cluster_posteriors(weights: Tensor, log_densities: Tensor) -> Tensor:
    """Eq. 3. The E-step: how probable each cluster is, given each token. Returns [K, M].

    rₖᵢ = cᵢ pᵢ(xₖ) / p(xₖ)
    """
    log_joints = weights.log() + log_densities
    return torch.exp(log_joints - class_log_likelihoods(weights, log_densities)[:, None])


def updated_cluster_weights(posteriors: Tensor) -> Tensor:
    """Section 3, after Eq. 3. The weights [M] that maximise Eq. 2.

    cᵢ = Σₖ rₖᵢ / Σᵢ Σₖ rₖᵢ
    """
    return posteriors.sum(dim=0) / posteriors.sum()


def matching_pursuit(
    tokens: Tensor, token_weights: Tensor, dictionary: Tensor, threshold: float, max_atoms: int
) -> Tensor:
    """Section 2, steps 1 to 4. The rows [J] of `dictionary` [atoms, D] that describe the tokens.

    Expectations are means under `token_weights` [K], which in SMP/EM are one cluster's posteriors.

        1. The residual starts as the token:            e = x
        2. Take the atom that holds the most energy:    w = argmax E[<e, w>²]
        3. Remove it from every residual:               a = <e, w>,  e ← e − a w
        4. Go back to 2, unless E[a²] ≤ threshold
    """
    shares = token_weights / token_weights.sum()
    residuals, chosen = tokens, []
    for _ in range(max_atoms):
        products = residuals @ dictionary.T
        energies = shares @ products.square()
        best = energies.argmax()
        chosen.append(best)
        residuals = residuals - products[:, best, None] * dictionary[best]
        if energies[best] <= threshold:
            break
    return torch.stack(chosen)


def pursuit_coefficients(tokens: Tensor, atoms: Tensor) -> Tensor:
    """Section 2, step 3, for atoms that are already chosen. Returns the features [K, J].

    aⱼ = <eⱼ₋₁, wⱼ>,   eⱼ = eⱼ₋₁ − aⱼ wⱼ,   e₀ = x
    """
    residuals, coefficients = tokens, []
    for atom in atoms:
        coefficient = residuals @ atom
        residuals = residuals - coefficient[:, None] * atom
        coefficients.append(coefficient)
    return torch.stack(coefficients, dim=1)


def gabor_atom(n_bands: int, centre: float, width: float, ripple: float, phase: float) -> Tensor:
    """Section 4. A cosine under a Gaussian envelope on the mel axis f, scaled to unit norm: [D].

    w(f) ∝ exp(−(f − centre)² / (2 width²)) · cos(ripple · (f − centre) + phase)
    """
    offsets = torch.arange(n_bands, dtype=torch.float64) - centre
    envelope = torch.exp(-offsets.square() / (2 * width**2))
    atom = envelope * torch.cos(ripple * offsets + phase)
    return atom / atom.norm()
