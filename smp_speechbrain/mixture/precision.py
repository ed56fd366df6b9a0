"""Torch's global switches for TF32 and bfloat16 in float32 products, turned off and put back.

From torch 2.9 there are two kinds. `set_float32_matmul_precision` and `allow_tf32` share one old
switch. The new `fp32_precision` switches form a tree, in which "none" follows the level above.
Torch's getters raise an error whenever the two kinds disagree, so both are always set together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

Switch = tuple[str, str]
"""A backend and an operation."""

PARENTS: tuple[Switch, ...] = (("generic", "all"), ("cuda", "all"), ("mkldnn", "all"))
PRODUCTS: tuple[Switch, ...] = (("cuda", "matmul"), ("mkldnn", "matmul"))
EXACT = ("none", "ieee")

# `torch.backends` wraps these two, but does not offer a setter for every switch.
_read: Any = getattr(torch._C, "_get_fp32_precision_getter", None)
_write: Any = getattr(torch._C, "_set_fp32_precision_setter", None)
HAS_NEW_SWITCHES = _read is not None


def products_are_exact() -> bool:
    """Whether float32 products keep all their bits, on both the CPU and the GPU."""
    if not HAS_NEW_SWITCHES:
        return torch.get_float32_matmul_precision() == "highest"
    return all(_read(*switch) in EXACT for switch in PRODUCTS)


@contextmanager
def exact_products() -> Iterator[None]:
    """Make float32 products exact, and afterwards leave every switch as it was."""
    new_switches = _own_values() if HAS_NEW_SWITCHES else {}
    for switch in new_switches:
        _write(*switch, "ieee")  # with these off, the old switch can always be read
    old_switch = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(old_switch)  # first, as it also sets the new ones
        for switch, value in new_switches.items():
            _write(*switch, value)


def _own_values() -> dict[Switch, str]:
    """The products' switches as they were set. Reading one at "none" would give its parent's."""
    parents = {}
    for switch in PARENTS:
        parents[switch] = _read(*switch)
        _write(*switch, "none")
    products = {switch: _read(*switch) for switch in PRODUCTS}
    for switch, value in parents.items():
        _write(*switch, value)
    return products
