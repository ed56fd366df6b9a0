"""Checking that a module built again from its settings is the module that it came from.

A constructor derives things from its arguments, such as filters from a sample rate. If either side
is changed afterwards, no arguments describe the module any more, and saving it would lose that.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.module import Configured

RUN_STATE = ("training", "labels", "edited")
"""Attributes of any module that are not settings. A class adds its own in `run_state`."""
SPEECHBRAIN_CACHES = {"ContextWindow": ("first_call", "kernel"), "Filterbank": ("device_inp",)}
ABSENT = object()


def require_same_settings(module: nn.Module, rebuilt: nn.Module) -> None:
    """Refuse a `module` that differs from `rebuilt`, which was made from its settings.

    `rebuilt` is given the module's state here, so that state that no longer fits is refused too.

    >>> from smp_speechbrain import KMeans, LogMel
    >>> kmeans, mel = KMeans(8), LogMel()
    >>> kmeans.seed, mel.hop = 3, 80
    >>> require_same_settings(kmeans, KMeans(**kmeans.settings()))
    >>> require_same_settings(mel, LogMel(**mel.settings()))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    smp_speechbrain.errors.InputError: LogMel.hop does not follow from ...
    """
    name = type(module).__name__
    try:
        rebuilt.load_state_dict(module.state_dict(), strict=False)
    except RuntimeError as error:
        raise _refusal(f"The state of {name}", module) from error
    _compare_trees(name, module, rebuilt, module)


def _compare_trees(path: str, module: nn.Module, rebuilt: nn.Module, root: nn.Module) -> None:
    if (attribute := _differing_attribute(module, rebuilt)) is not None:
        raise _refusal(f"{path}.{attribute}", root)
    for name in module._modules | rebuilt._modules:
        part, rebuilt_part = module._modules.get(name), rebuilt._modules.get(name)
        if type(part) is not type(rebuilt_part):
            raise _refusal(f"{path}.{name}", root)
        # A foreign module is saved as it is, and so is not built again.
        if part is not None and rebuilt_part is not None and part is not rebuilt_part:
            _compare_trees(f"{path}.{name}", part, rebuilt_part, root)


def _differing_attribute(module: nn.Module, rebuilt: nn.Module) -> str | None:
    """The first of a module's own attributes that `rebuilt` does not have alike."""
    arguments = module.settings() if isinstance(module, Configured) else {}
    ignored = {
        *RUN_STATE,
        *getattr(module, "run_state", ()),
        *SPEECHBRAIN_CACHES.get(type(module).__name__, ()),
    }
    # Buffers outside the state, such as filters, are made by the constructor.
    derived_buffers = sorted(module._non_persistent_buffers_set)
    for name in (*vars(module), *vars(rebuilt), *derived_buffers):
        if name.startswith("_") or name in ignored:
            continue
        value, rebuilt_value = getattr(module, name, ABSENT), getattr(rebuilt, name, ABSENT)
        is_users_note = rebuilt_value is ABSENT and name not in arguments
        if not is_users_note and not _same(value, rebuilt_value):
            return name
    state, rebuilt_state = ({*own._buffers, *own._parameters} for own in (module, rebuilt))
    return min(state ^ rebuilt_state, default=None)


def _same(first: Any, second: Any) -> bool:
    if not isinstance(first, Tensor | np.ndarray) and not isinstance(second, Tensor | np.ndarray):
        return bool(first == second)
    if type(first) is not type(second):
        return False
    first, second = (torch.as_tensor(values).detach().cpu() for values in (first, second))
    return first.dtype == second.dtype and torch.equal(first, second)


def _refusal(what: str, root: nn.Module) -> InputError:
    changed = [
        f"{path}.{name}".lstrip(".")
        for path, part in root.named_modules()
        if isinstance(part, Configured)
        for name in part.changed_settings()
    ]
    cause = f" after the change to {', '.join(changed)}" if changed else ""
    return InputError(
        f"{what} does not follow from the constructor's arguments{cause}, so a saved or rebuilt "
        "model would behave differently. Undo the change, or build the module with the new value."
    )
