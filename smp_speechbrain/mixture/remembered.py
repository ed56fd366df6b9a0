"""Keeping what a function made of a model's parameters, since every batch asks for the same."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import torch
from torch import Tensor

MOST_KEPT_VALUES = 2**20  # in the arguments; larger ones are not worth the memory
N_KEPT = 6  # a speaker background alone uses four sets of covariances by turns

Result = TypeVar("Result")


def remembered(function: Callable[..., Result]) -> Callable[..., Result]:
    """For a function of tensors. Callers share its results, and must not change them.

    Arguments are compared by value, so no way of changing a model can leave a result stale.
    """
    kept: list[tuple[list[Tensor], Result]] = []  # the last used comes first

    @wraps(function)
    def remembering(*tensors: Tensor) -> Result:
        is_large = sum(own.numel() for own in tensors) > MOST_KEPT_VALUES
        if is_large or any(own.requires_grad for own in tensors):
            return function(*tensors)
        found = next((own for own in kept[:] if all(map(_are_equal, own[0], tensors))), None)
        if found is None:
            # A result of inference mode could not be used in training later.
            with torch.inference_mode(False):
                copies = [own.clone() for own in tensors]
                found = copies, function(*copies)
        kept[:] = [found, *(own for own in kept if own is not found)][:N_KEPT]
        return found[1]

    return remembering


def _are_equal(one: Tensor, other: Tensor) -> bool:
    return (one.device, one.dtype) == (other.device, other.dtype) and one.equal(other)
