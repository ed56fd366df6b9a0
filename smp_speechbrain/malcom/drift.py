"""Means that move with a slow path, which relaxes Eq. 3.

A frame of component c has the mean μ_c + W_c z, where z ~ N(0, I) is the path at a knot. A frame's
weight is divided between the knots on either side of it, by nearness. Given the frames' posteriors
the model is linear and Gaussian, so moving the means gains exactly

    ½ hᵀ (I + J)⁻¹ h − ½ log |I + J|,    h = Σ_c W_cᵀ r_c,    J = Σ_c n_c W_cᵀ W_c

at a knot where component c has n_c frames, whose residuals add up to r_c. Residuals and loadings W
are whitened by each component's covariance.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.mixture.alignment import Alignment
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.kernels import grouped_sums, outer, take

START_SIZE = 0.03  # of the random loadings that training starts from
MIN_KNOT_FRAMES = 0.05
LOADING_RIDGE = 2.0  # frames that a component's shared loadings are shrunk by
KNOT_RELEVANCE = 2.0  # frames that a knot's mean residual is shrunk by
OWN_VARIANCE = 2.0  # makes up for that shrinkage, and for what a few directions leave out
ENOUGH_COMPONENTS = 32
OWN_COMPONENTS = 8  # a speaker's own loadings are kept for those that they use most


class Knots(NamedTuple):
    """`counts` [K, C] of frames, the `sums` [K, C, D] of residuals, and each `sequence` [K]."""

    counts: Tensor
    sums: Tensor
    sequence: Tensor


class OwnLoadings(NamedTuple):
    """Speakers' `loadings` [S, M, D, q] on their `components` [S, M]."""

    loadings: Tensor
    components: Tensor


def knot_sums(batch: Batch, alignment: Alignment, spacing: int) -> tuple[Tensor, Tensor]:
    """Sums [K, C, 1 + D] of `[1, x]` at the knots that have frames, and their sequences [K]."""
    n_knots = (batch.n_frames - 1) // spacing + 2
    before = (n_knots.cumsum(0) - n_knots)[batch.sequence] + batch.time // spacing
    onward = (batch.time % spacing + 0.5) / spacing
    sequence = torch.repeat_interleave(n_knots)
    left, right = (
        alignment.sums(before + side, len(sequence), share)
        for side, share in enumerate((1 - onward, onward))
    )
    sums = left.add_(right)
    kept = (sums[..., 0].sum(1) > MIN_KNOT_FRAMES).nonzero()[:, 0]
    return take(sums, kept), sequence[kept]


def residuals(knots: Knots, offsets: Tensor) -> Tensor:
    """The knots' sums [K, C, D] about means that are moved by `offsets` [K, C, D]."""
    return knots.sums.addcmul(knots.counts[..., None], offsets, value=-1)


def gains(pull: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
    """The gains [K] for h [K, q] and J [K, q, q], and the Cholesky roots of I + J."""
    root = torch.linalg.cholesky_ex(curvature + torch.eye(pull.shape[1]).to(pull)).L
    whitened = torch.linalg.solve_triangular(root, pull[..., None], upper=False)[..., 0]
    return (0.5 * whitened.square() - root.diagonal(0, 1, 2).log()).sum(1), root


def shared_terms(counts: Tensor, sums: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
    """h and J under the loadings [C, D, q] that all speakers share."""
    curvature = torch.tensordot(counts, shared.mT @ shared, 1)
    return sums.flatten(1) @ shared.flatten(0, 1), curvature


def speaker_gains(
    knots: Knots, speakers: Tensor, offsets: Tensor, shared: Tensor, own: OwnLoadings
) -> Tensor:
    """Gains [K] for each knot's speaker, whose path has the shared dimensions and their own."""
    sums, size = residuals(knots, take(offsets, speakers)), shared.shape[2]
    pull, curvature = shared_terms(knots.counts, sums, shared)
    distinct, speakers = speakers.unique(return_inverse=True)
    loadings, components = take(own.loadings, distinct).float(), own.components[distinct]
    products = loadings.mT @ torch.cat([take(shared, components), loadings], -1)
    used = components[speakers]
    own_sums = sums.take_along_dim(used[..., None], 1).flatten(1)
    own_pull = (own_sums[:, None] @ take(loadings, speakers).flatten(1, 2))[:, 0]
    rows = knots.counts.gather(1, used)[:, None] @ take(products, speakers).flatten(2)
    rows = rows.view(len(sums), *products.shape[2:])
    curvature = torch.cat([torch.cat([curvature, rows[..., :size].mT], 2), rows], 1)
    return gains(torch.cat([pull, own_pull], 1), curvature)[0]


def shared_statistics(knots: Knots, path: Tensor, root: Tensor) -> dict[str, Tensor]:
    """What the M-step needs of the path's means [K, q], and the roots of its precisions."""
    squares = torch.cholesky_inverse(root) + outer(path)
    return {
        "lean": torch.tensordot(knots.sums, path, ([0], [0])),
        "curvature": torch.tensordot(knots.counts, squares, ([0], [0])),
        "squares": squares.sum(0),
    }


def shared_loadings(lean: Tensor, curvature: Tensor, squares: Tensor) -> Tensor:
    """The M-step of factor analysis, rescaled so that the path keeps a unit covariance."""
    identity = torch.eye(len(squares)).to(squares)
    loadings = torch.linalg.solve(curvature + LOADING_RIDGE * identity, lean, left=False)
    return loadings @ torch.linalg.cholesky(squares + 1e-12 * identity)


def own_statistics(
    knots: Knots, path: Tensor, speakers: Tensor, n_speakers: int
) -> dict[str, Tensor]:
    """Each speaker's sums of products with the path, for knots of `speakers` [K].

    `moves` are those of the shrunk means, `places` of `[1, path]` and `leans` of the counts.
    """
    ones = torch.ones_like(path[:, 0])
    means = torch.cat([knots.counts[..., None], knots.sums], 2)
    means = means / (knots.counts[..., None] + KNOT_RELEVANCE)
    places = torch.cat([ones[:, None], path], 1)
    moves = grouped_sums(path, means.flatten(1), ones, speakers, n_speakers)
    return {
        "moves": moves.unflatten(2, means.shape[1:]),
        "places": grouped_sums(places, places, ones, speakers, n_speakers),
        "leans": grouped_sums(path, knots.counts, ones, speakers, n_speakers),
    }


def own_loadings(moves: Tensor, places: Tensor, offsets: Tensor, n_components: int) -> Tensor:
    """How each speaker's mean residuals move with the shared path, [S, C, D, q].

    The residuals are taken about `offsets` [S, C, D], and regressed on the path made white. With
    few components, most of that movement is from sound to sound, and would fit any stranger, so
    the loadings are scaled down.
    """
    variance = OWN_VARIANCE * min(1, n_components / ENOUGH_COMPONENTS) ** 2
    n_knots, squares = places[:, :1, :1].clamp(min=1), places[:, 1:, 1:]
    ridge = 1e-3 * squares.diagonal(0, 1, 2).mean(1)[:, None, None] + 1e-9
    root = torch.linalg.cholesky(squares + ridge * torch.eye(squares.shape[1]).to(squares))
    moves = moves[..., 1:].addcmul(moves[..., :1], offsets[:, None], value=-1)
    loadings = (torch.linalg.inv(root) * (variance / n_knots).sqrt()) @ moves.flatten(2)
    return loadings.mT.unflatten(1, offsets.shape[1:])
