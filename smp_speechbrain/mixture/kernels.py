"""The two matrix products of an E-step.

A Gaussian's log density is linear in a frame's sufficient statistics `[1, x, products of x]`, here
called `frame_stats`. The Baum-Welch statistics, `sums`, are their posterior-weighted sums. So

    log densities = frame_stats @ coefficients.T        sums = posteriors.T @ frame_stats

serve diagonal, full-covariance and SMP models alike. Full covariances take each product once: row
k of the `[D // 2 + 1, D]` block holds `x[i] * x[(i + k) % D]`.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

# exp(-40) is lost in any float32 sum that holds 1, and is far from the slow subnormal range.
LOG_NEGLIGIBLE = -40.0
# Under this, trying every row with every group is faster than sorting, for which a GPU must wait.
FEW_MULTIPLICATIONS = 2**23
LOG2_E = math.log2(math.e)
LOG_2PI = math.log(2 * math.pi)


class Moments(NamedTuple):
    """`counts` [...], `means` [..., D], and `covariances` [..., D] or [..., D, D]."""

    counts: Tensor
    means: Tensor
    covariances: Tensor


def chunk_size(values_per_item: int, device: torch.device) -> int:
    """How many items fill a CPU's cache, or give a GPU enough work."""
    return max(1, (2**21 if device.type == "cpu" else 2**28) // values_per_item)


def expand(x: Tensor, full: bool, by_column: bool = False) -> Tensor:
    """Sufficient statistics [..., E] of centred frames [..., D].

    `by_column` stores those of frames [n, D] a column at a time, for a product over the frames.
    """
    size = x.shape[-1]
    width = 1 + size * (size // 2 + 2 if full else 2)
    frame_stats = x.new_empty(width, len(x)).T if by_column else x.new_empty(*x.shape[:-1], width)
    frame_stats[..., 0] = 1
    linear, products = frame_stats[..., 1 : 1 + size].copy_(x), frame_stats[..., 1 + size :]
    if full:
        rolled = torch.cat([x, x[..., : size // 2]], -1).unfold(-1, size, 1)
        torch.mul(x[..., None, :], rolled, out=products.unflatten(-1, (-1, size)))
    else:
        torch.mul(linear, linear, out=products)
    return frame_stats


def each_product_once(matrices: Tensor) -> Tensor:
    """Symmetric matrices [..., D, D] in the layout of the products, [..., (D // 2 + 1) D]."""
    size = matrices.shape[-1]
    i = torch.arange(size, device=matrices.device)
    places = i * size + (i + i[: size // 2 + 1, None]) % size
    return matrices.flatten(-2).index_select(-1, places.flatten())


def pack(constant: Tensor, linear: Tensor, precision: Tensor) -> Tensor:
    """Coefficients [..., E] of `constant + linear·x − ½ xᵀ precision x`."""
    if precision.dim() > linear.dim():
        size = linear.shape[-1]
        k = torch.arange(size // 2 + 1, device=linear.device)
        stands_for = torch.where((k == 0) | (2 * k == size), 1, 2)
        precision = each_product_once(precision) * stands_for.repeat_interleave(size)
    return torch.cat([constant[..., None], linear, -0.5 * precision], -1)


def unpack(sums: Tensor, size: int, full: bool) -> Moments:
    """Baum-Welch statistics [..., E] as counts, means and covariances."""
    counts = sums[..., 0]
    averages = sums[..., 1:] / counts.clamp(min=1e-12)[..., None]
    means, products = averages[..., :size], averages[..., size:]
    if not full:
        return Moments(counts, means, (products - means.square()).clamp(min=0))
    i = torch.arange(size, device=sums.device)
    k = (i - i[:, None]) % size
    place = torch.where(2 * k <= size, k * size + i[:, None], (size - k) * size + i)
    return Moments(counts, means, products[..., place] - outer(means))


def outer(vectors: Tensor) -> Tensor:
    """v vᵀ for each vector."""
    return vectors[..., :, None] * vectors[..., None, :]


def exp_relative_(logits: Tensor) -> Tensor:
    """Replace logits [..., C] by exp(logits − their maximum), and return that maximum [..., 1]."""
    peak = logits.detach().amax(-1, keepdim=True)
    # Torch's exp2 is nearly three times as fast as its exp on AMD's processors.
    logits.sub_(peak).clamp_(min=LOG_NEGLIGIBLE).mul_(LOG2_E).exp2_()
    return peak


def normalize_(logits: Tensor, weights: Tensor | None = None) -> Tensor:
    """Replace logits [..., C] by weighted posteriors, and return their log-sum-exp [...]."""
    peak = exp_relative_(logits)
    total = logits.sum(-1, keepdim=True)
    logits.mul_(total.reciprocal() if weights is None else weights[..., None] / total)
    return total.log_().add_(peak)[..., 0]


def log_sum_exp_(logits: Tensor) -> Tensor:
    """Log-sum-exp over the last axis. It overwrites `logits`, and is differentiable."""
    if logits.shape[-1] == 1:
        return logits[..., 0]
    peak = exp_relative_(logits)
    return logits.sum(-1).log() + peak[..., 0]


class Blocks(NamedTuple):
    """Equal blocks of `rows` [blocks, size] that each belong to one `group` [blocks].

    Rows that only fill up a block are 0 and not `real`.
    """

    rows: Tensor
    real: Tensor
    group: Tensor


def blocks_by_group(groups: Tensor, n_groups: int, values_per_row: int) -> Iterator[Blocks]:
    """Sort rows by their group [N], so that one batched product serves many groups."""
    capacity = chunk_size(values_per_row, groups.device)
    counts = torch.bincount(groups, minlength=n_groups)
    typical = len(groups) // max(1, int(counts.count_nonzero()))
    size = max(1, min(capacity // 4, 512, max(typical // 4, min(typical, 32))))
    n_blocks = (counts + size - 1) // size
    group = torch.repeat_interleave(n_blocks)
    place = torch.arange(len(group), device=groups.device) - (n_blocks.cumsum(0) - n_blocks)[group]
    place = place[:, None] * size + torch.arange(size, device=groups.device)
    real = place < counts[group, None]
    rows = groups.argsort(stable=True)[((counts.cumsum(0) - counts)[group, None] + place) * real]
    step = max(1, capacity // size)
    yield from map(Blocks, (rows * real).split(step), real.split(step), group.split(step))


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, at a fraction of the cost."""
    return values.index_select(0, index.flatten()).unflatten(0, index.shape)


def grouped_products(values: Tensor, groups: Tensor, table: Tensor) -> Tensor:
    """Each row of values [N, E] times its own group's matrix in table [groups, E, K]: [N, K]."""
    n_groups, width, n_columns = table.shape
    if n_groups * width * n_columns * len(values) <= FEW_MULTIPLICATIONS:
        every_group = values @ table
        return every_group[groups, torch.arange(len(values), device=values.device)]
    products = values.new_empty(len(values) + 1, n_columns)  # the last row takes the filler
    for rows, real, group in blocks_by_group(groups, n_groups, width + n_columns):
        block = (take(values, rows) @ take(table, group)).flatten(0, 1)
        products.index_copy_(0, rows.where(real, len(values)).flatten(), block)
    return products[:-1]


def grouped_sums(
    left: Tensor, right: Tensor, weights: Tensor, groups: Tensor, n_groups: int
) -> Tensor:
    """Each group's weighted sum of left [N, L] times right [N, R]: [groups, L, R]."""
    if n_groups == 1 or n_groups * left.numel() * right.shape[1] <= FEW_MULTIPLICATIONS:
        is_member = groups == torch.arange(n_groups, device=groups.device)[:, None]
        return (left * (is_member * weights)[..., None]).mT @ right
    sums = left.new_zeros(n_groups, left.shape[1], right.shape[1])
    used, width = weights.nonzero()[:, 0], left.shape[1] + right.shape[1]
    for rows, real, group in blocks_by_group(groups[used], n_groups, width):
        rows = used[rows]
        shares = take(left, rows).mul_((weights[rows] * real)[..., None])
        sums.index_add_(0, group, shares.mT @ take(right, rows))
    return sums
