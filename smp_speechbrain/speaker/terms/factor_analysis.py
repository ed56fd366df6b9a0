"""The linear-Gaussian algebra of `MeanPath`: what a hidden factor gains, and how it is learned.

At a knot, a frame of component c has the mean μ_c + W_c z, with z ~ N(0, I). If component c has
n_c frames there, whose residuals add up to r_c, then integrating z out gains exactly

    ½ hᵀ (I + J)⁻¹ h − ½ log |I + J|,    h = Σ_c W_cᵀ r_c,    J = Σ_c n_c W_cᵀ W_c

over z = 0. h is the gradient of the log-likelihood in z, and J its curvature. Residuals and
loading matrices W are whitened by each component's covariance. Shapes count K knots, C components,
D features, q factors and S speakers.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.mixture.kernels import grouped_products, take

LOADING_RIDGE = 2.0  # frames that a component's global loadings are shrunk by
SPEAKER_VARIANCE = 2.0  # makes up for shrunk residuals, and for what a few directions leave out
ENOUGH_COMPONENTS = 32


class GlobalFactors(NamedTuple):
    """Knots under the global loadings.

    counts     [K, C] n
    residuals  [K, C, D] r, about the UBM's means
    gradient   [K, q] h
    root       [K, q, q] the Cholesky root of I + J, which is the same for every speaker
    """

    counts: Tensor
    residuals: Tensor
    gradient: Tensor
    root: Tensor


class SpeakerFactors(NamedTuple):
    """Speakers' mean `offsets` [S, C, D], and `loadings` [S, M, D, q] on `components` [S, M]."""

    offsets: Tensor
    loadings: Tensor
    components: Tensor


def global_factors(counts: Tensor, residuals: Tensor, loadings: Tensor) -> GlobalFactors:
    """h and I + J under the `loadings` [C, D, q] that all speakers share."""
    gradient = residuals.flatten(1) @ loadings.flatten(0, 1)
    curvature = torch.tensordot(counts, loadings.mT @ loadings, 1)
    return GlobalFactors(counts, residuals, gradient, _root_of_precision(curvature))


def gains(gradient: Tensor, root: Tensor) -> Tensor:
    """The formula above [K], from h [K, q] and the root of I + J."""
    whitened = torch.linalg.solve_triangular(root, gradient[..., None], upper=False)[..., 0]
    return (0.5 * whitened.square() - root.diagonal(0, 1, 2).log()).sum(1)


def speaker_gains(
    knots: GlobalFactors, candidates: Tensor, loadings: Tensor, speakers: SpeakerFactors
) -> Tensor:
    """The gains [K, R] of each knot's `candidates` [K, R], with global and their own factors.

    W is then the global `loadings` beside the speaker's, so I + J has four blocks. The global block
    is already factored, and eliminating it leaves a problem in the speaker's q factors alone.
    """
    n_knots, n_ranks = candidates.shape
    n_factors, n_speakers = loadings.shape[2], len(speakers.offsets)
    pair_speakers = candidates.flatten()

    def per_pair(values: Tensor, table: Tensor) -> Tensor:
        """Each pair's values [K, R, E] times its speaker's matrix in table [S, E, F]."""
        products = grouped_products(values.flatten(0, 1), pair_speakers, table)
        return products.unflatten(0, candidates.shape)

    # Moving the means by δ takes n_c δ_c from each r_c.
    offset_gradients = torch.einsum("scd,cdq->scq", speakers.offsets, loadings)
    all_counts = knots.counts[:, None].expand(-1, n_ranks, -1)
    global_gradient = knots.gradient[:, None] - per_pair(all_counts, offset_gradients)

    used = speakers.components[candidates]
    knot = torch.arange(n_knots, device=used.device)[:, None, None]
    places = knot * len(loadings) + used
    counts, residuals = knots.counts.flatten()[places], take(knots.residuals.flatten(0, 1), places)
    speaker = torch.arange(n_speakers, device=used.device)[:, None]
    used_offsets = speakers.offsets[speaker, speakers.components]
    residuals.addcmul_(counts[..., None], take(used_offsets, candidates), value=-1)
    own_gradient = per_pair(residuals.flatten(2), speakers.loadings.flatten(1, 2))

    cross_products = take(loadings, speakers.components).mT @ speakers.loadings
    own_products = speakers.loadings.mT @ speakers.loadings
    cross_curvature = per_pair(counts, cross_products.flatten(2)).unflatten(2, (n_factors, -1))
    own_curvature = per_pair(counts, own_products.flatten(2)).unflatten(2, (n_factors, -1))

    identity = torch.eye(n_factors).to(knots.root)
    inverse_root = torch.linalg.solve_triangular(knots.root, identity, upper=False)
    white_gradient = global_gradient @ inverse_root.mT
    white_cross = inverse_root[:, None] @ cross_curvature
    log_root = knots.root.diagonal(0, 1, 2).log().sum(1, keepdim=True)
    global_gains = 0.5 * white_gradient.square().sum(2) - log_root

    remaining_gradient = own_gradient - (white_gradient[..., None] * white_cross).sum(2)
    remaining_curvature = own_curvature - white_cross.mT @ white_cross
    own_root = _root_of_precision(remaining_curvature.flatten(0, 1))
    return global_gains + gains(remaining_gradient.flatten(0, 1), own_root).view(n_knots, n_ranks)


def estimate_global_loadings(
    cross_moments: Tensor, second_moments: Tensor, factor_covariance: Tensor
) -> Tensor:
    """The M-step of factor analysis, from Σ r_c E[z]ᵀ [C, D, q] and Σ n_c E[z zᵀ] [C, q, q].

    The result [C, D, q] is rescaled by the mean of E[z zᵀ], so that z keeps a unit covariance.
    """
    identity = torch.eye(len(factor_covariance)).to(factor_covariance)
    ridged = second_moments + LOADING_RIDGE * identity
    loadings = torch.linalg.solve(ridged, cross_moments, left=False)
    return loadings @ torch.linalg.cholesky(factor_covariance + 1e-12 * identity)


def estimate_speaker_loadings(
    residual_moments: Tensor, factor_moments: Tensor, offsets: Tensor, n_components: int
) -> Tensor:
    """How each speaker's mean residuals move with the global factors, [S, M, D, q].

    `residual_moments` [S, q, M, 1 + D] sums z times the knots' shrunk `[count, residual]`, and
    `factor_moments` [S, 1 + q, 1 + q] sums `[1, z] [1, z]ᵀ`. The residuals are taken about
    `offsets` [S, M, D], and regressed on z made white. In a UBM of few components most of that
    movement is from sound to sound, and would fit anybody, so the loadings are scaled down.
    """
    variance = SPEAKER_VARIANCE * min(1, n_components / ENOUGH_COMPONENTS) ** 2
    n_knots, squares = factor_moments[:, :1, :1].clamp(min=1), factor_moments[:, 1:, 1:]
    ridge = 1e-3 * squares.diagonal(0, 1, 2).mean(1)[:, None, None] + 1e-9
    root = torch.linalg.cholesky(squares + ridge * torch.eye(squares.shape[1]).to(squares))
    counts, sums = residual_moments[..., :1], residual_moments[..., 1:]
    about_offsets = sums.addcmul(counts, offsets[:, None], value=-1)
    loadings = (torch.linalg.inv(root) * (variance / n_knots).sqrt()) @ about_offsets.flatten(2)
    return loadings.mT.unflatten(1, offsets.shape[1:])


def _root_of_precision(curvature: Tensor) -> Tensor:
    identity = torch.eye(curvature.shape[1]).to(curvature)
    return torch.linalg.cholesky_ex(curvature + identity).L
