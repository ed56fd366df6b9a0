"""What all the package's modules share: recorded settings, and state that loads at any size."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from smp_speechbrain.errors import InputError


class Configured(nn.Module):
    """A module that can be built again from its `settings` and filled from a `state_dict`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module.__dict__["_arguments"] = args, kwargs
        return module

    def settings(self) -> dict[str, Any]:
        """Every argument of the constructor, defaults included."""
        args, kwargs = self.__dict__["_arguments"]
        bound = inspect.signature(type(self).__init__).bind(self, *args, **kwargs)
        bound.apply_defaults()
        return dict(list(bound.arguments.items())[1:])

    def declare(self, *names: str, dtype: torch.dtype = torch.float64) -> None:
        """Register buffers that stay empty until fitting or loading gives them a size."""
        for name in names:
            self.register_buffer(name, torch.empty(0, dtype=dtype))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        for name, buffer in self._buffers.items():
            if buffer is not None and prefix + name in state_dict:
                self._buffers[name] = buffer.new_empty(state_dict[prefix + name].shape)
        super()._load_from_state_dict(state_dict, prefix, *args)


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off autocast and TF32, which ruin expanded quadratic forms. Also a decorator."""
    matmul = torch.backends.cuda.matmul
    with ExitStack() as stack:
        try:
            switch, was, off = "allow_tf32", matmul.allow_tf32, cast(Any, False)
        except RuntimeError:  # torch refuses the old switch once the new one has been used
            switch, was, off = "fp32_precision", matmul.fp32_precision, "ieee"
        if was:
            stack.callback(setattr, matmul, switch, was)
            setattr(matmul, switch, off)
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield


def require_at_least(minimum: int | float, **values: Any) -> None:
    """Refuse settings below `minimum`. An integer minimum also asks for integers."""
    kinds = int if isinstance(minimum, int) else (int, float)
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, kinds) or not value >= minimum:
            kind = "a whole number" if kinds is int else "a number"
            raise InputError(f"{name} must be {kind} of at least {minimum:g}, not {value!r}.")


def require_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    """Refuse a setting that is not one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def usable_device(name: str) -> str:
    """The name of a device, if models can run on it here."""
    gpus = [f"cuda:{i}" for i in range(torch.cuda.device_count() if name != "cpu" else 0)]
    require_choice("On this machine, --device", name, ("cpu", *["cuda"][: len(gpus)], *gpus))
    return name
