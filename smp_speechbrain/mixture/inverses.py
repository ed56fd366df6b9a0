"""Inverses of covariances. The last is kept, since every batch of an epoch asks for the same."""

import torch
from torch import Tensor

MOST_KEPT_VALUES = 2**20

_last: tuple[Tensor, Tensor, Tensor] | None = None


def inverted(covariances: Tensor) -> tuple[Tensor, Tensor]:
    """The precisions [..., D, D], and terms [..., D] that add up to each log determinant."""
    global _last
    if covariances.requires_grad or covariances.numel() > MOST_KEPT_VALUES:
        return _inverted(covariances)
    last = _last
    if last is None or not _are_equal(last[0], covariances):
        last = _last = (covariances.clone(), *_inverted(covariances))
    return last[1].clone(), last[2].clone()


def _inverted(covariances: Tensor) -> tuple[Tensor, Tensor]:
    root = torch.linalg.cholesky(covariances)
    return torch.cholesky_inverse(root), 2 * root.diagonal(0, -2, -1).log()


def _are_equal(one: Tensor, other: Tensor) -> bool:
    return (one.device, one.dtype) == (other.device, other.dtype) and one.equal(other)
