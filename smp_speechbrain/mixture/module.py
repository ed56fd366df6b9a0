"""What all the package's modules share: settings, and state of any size that keeps its dtype."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.precision import exact_products, products_are_exact


class Configured(nn.Module):
    """A module that can be built again from its `settings` and filled from a `state_dict`.

    An attribute with the name of a constructor's argument is taken to hold that argument. Where it
    does not, `stored_as` names the attribute that does, or gives None if there is none.
    `run_state` names attributes that change in use, and are not settings.

    Casts such as `.half()` leave all state in its own dtype, since rounding would ruin it. They
    only set the dtype in which a lobe hands features on to a network.
    """

    stored_as: ClassVar[dict[str, str | None]] = {}
    run_state: ClassVar[tuple[str, ...]] = ()
    _cast_dtype: torch.dtype | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module.__dict__["_arguments"] = args, kwargs
        return module

    def settings(self) -> dict[str, Any]:
        """Every argument of the constructor, at its current value if the module stores it."""
        settings, stored = self._given_settings(), vars(self) | self._modules
        for name in settings:
            attribute = self.stored_as.get(name, name)
            if attribute is not None and attribute in stored:
                settings[name] = stored[attribute]
        return settings

    def changed_settings(self) -> list[str]:
        """The arguments whose current value is not the one that the constructor was given."""
        given = self._given_settings()
        return [name for name, value in self.settings().items() if value != given[name]]

    def _given_settings(self) -> dict[str, Any]:
        args, kwargs = self.__dict__["_arguments"]
        bound = inspect.signature(type(self).__init__).bind(self, *args, **kwargs)
        bound.apply_defaults()
        return dict(list(bound.arguments.items())[1:])

    def for_network(self, feats: Tensor) -> Tensor:
        """Features in the dtype that this module was last cast to, if it ever was."""
        return feats if self._cast_dtype is None else feats.to(self._cast_dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Torch moves and casts modules through this. Moves are followed, and casts only noted."""

        def without_cast(tensor: Tensor) -> Tensor:
            trial = fn(torch.empty(0, dtype=tensor.dtype, device=tensor.device))
            return fn(tensor) if trial.dtype == tensor.dtype else tensor.to(trial.device)

        from_half, from_single = (
            fn(torch.empty(0, dtype=dtype, device="cpu")).dtype
            for dtype in (torch.float16, torch.float32)
        )
        if from_half == from_single:
            self._cast_dtype = from_single
        return super()._apply(without_cast, recurse)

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
    """Turn off autocast, TF32 and bfloat16, which ruin quadratic forms. Also a decorator."""
    with ExitStack() as stack:
        if not products_are_exact():
            stack.enter_context(exact_products())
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
