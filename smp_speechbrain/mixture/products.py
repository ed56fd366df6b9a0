"""The fastest float32 matrix product that torch has on this processor.

Torch's `@` uses MKL, which leaves AVX-512 unused on AMD's processors. oneDNN, which torch also
holds, uses it everywhere. It spends a millisecond or so on each new shape, though, so it serves
only the full chunks of a loop. The choice follows the shapes alone, so results are repeatable.
"""

import torch
from torch import Tensor

LEAST_MULTIPLICATIONS = 2**22  # under this, calling oneDNN costs more than it saves

# The name is private, so a release of torch may lack it.
_linear = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
HAS_FASTER_PRODUCT = _linear is not None and torch.backends.cpu.get_cpu_capability() == "AVX512"


def product(left: Tensor, right: Tensor, shape_recurs: bool) -> Tensor:
    """left [M, K] @ right [K, N]. It is fastest where `left` has contiguous rows.

    >>> product(torch.ones(256, 128), torch.ones(128, 256), shape_recurs=True).unique()
    tensor([128.])
    """
    is_worthwhile = shape_recurs and left.numel() * right.shape[1] >= LEAST_MULTIPLICATIONS
    is_plain = left.is_cpu and left.dtype == torch.float32 and torch.backends.mkldnn.enabled
    is_traced = left.requires_grad or right.requires_grad or torch.compiler.is_compiling()
    if _linear and HAS_FASTER_PRODUCT and is_worthwhile and is_plain and not is_traced:
        return _linear(left, right.T, None, "none", [], "")
    return left @ right
