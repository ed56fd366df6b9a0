"""How one speaker's frames vary about their means: from session to session, and frame to frame."""

import torch
from torch import Tensor

from smp_speechbrain.mixture.gaussians import natural_parameters

SESSION_PRIOR = 60.0  # imagined pieces of speech that vary as frames do
SPREAD_FEATURES = 40
SPREAD_RELEVANCE = 100.0  # frames of the usual spread in each speaker's


def scatter_of_means(counts: Tensor, sums: Tensor) -> Tensor:
    """Σ count × mean meanᵀ over groups, [C, D, D], from counts [G, C] and sums [G, C, D]."""
    scaled = (sums * (counts[..., None] + 1e-6).rsqrt()).transpose(0, 1)
    return scaled.mT @ scaled


def session_covariances(scatter: Tensor, covariances: Tensor, share: float) -> Tensor:
    """Covariances, full or diagonal, with a `share` reshaped like `scatter` [C, D, D].

    That is the scatter of short pieces of speech about their speakers' means. Its directions do
    not average out over a recording, so they say less about the speaker than frames suggest.
    """
    if covariances.dim() == 2:
        scatter = scatter.diagonal(0, 1, 2) + SESSION_PRIOR * covariances
        size = (scatter / covariances).mean(1)[:, None]
    else:
        scatter = scatter + SESSION_PRIOR * covariances
        size = torch.linalg.solve(covariances, scatter).diagonal(0, 1, 2).mean(1)[:, None, None]
    return covariances.lerp(scatter / size, share)


def spread_design(products: Tensor) -> Tensor:
    """Sums of `[1, e] [1, e]ᵀ` over residuals e, as `[count, each product once]`: [..., E]."""
    i, j = torch.triu_indices(*[products.shape[-1] - 1] * 2, device=products.device) + 1
    return torch.cat([products[..., 0, :1], products[..., i, j]], -1)


def usual_spread(products: Tensor, reference: Tensor) -> Tensor:
    """The covariance of all the speakers' residuals, with one frame of a mixture's `reference`."""
    total, size = products.sum(0), products.shape[-1] - 1
    reference = reference if reference.dim() == 2 else reference.diag()
    return (total[1:, 1:] + reference[:size, :size]) / (total[0, 0] + 1)


def spread_coefficients(products: Tensor, usual: Tensor) -> Tensor:
    """[speakers, E], whose product with `spread_design` is a log ratio of zero-mean Gaussians.

    One has the `usual` covariance, and the other that adapted to the speaker's `products`.
    """
    own = products[:, 1:, 1:] + SPREAD_RELEVANCE * usual
    own = own / (products[:, :1, :1] + SPREAD_RELEVANCE)
    both = torch.cat([usual[None], own])
    constant, _, precision = natural_parameters(0 * both[..., 0], both)
    form = torch.nn.functional.pad(
        precision.diagonal(0, 1, 2).diag_embed() / 2 - precision, (1, 0) * 2
    )
    form[:, 0, 0] = constant
    return spread_design(form[1:] - form[:1])
