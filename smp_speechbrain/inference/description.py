"""A module as plain values from which it can be built again.

This package's modules are described by their names and settings, so building them runs no code
from a model's folder. Anything else is `foreign`: it is kept aside, pickled, and loaded only with
the user's consent.
"""

import hashlib
import inspect
import io
import json
import pickle
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import smp_speechbrain
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.user_code import is_own, source_digest
from smp_speechbrain.mixture.module import Configured

SPEECHBRAIN_FEATURES = ("Fbank", "MFCC")
FILE_SETTINGS = ("atoms_file",)  # read by a constructor into the state, which is saved anyway


def describe(value: Any, foreign: list[Any]) -> Any:
    """A module, or one of its settings, as plain values. Foreign objects join `foreign`."""
    if isinstance(value, bool | int | float | str | None):
        kinds = (bool, int, float, str)
        return next((kind(value) for kind in kinds if isinstance(value, kind)), None)
    if type(value) in (list, tuple, nn.ModuleList):
        return [describe(item, foreign) for item in value]
    if isinstance(value, Configured) and _is_ours(type(value)):
        return {"new": type(value).__name__, "settings": _described(value.settings(), foreign)}
    if isinstance(value, partial) and not value.args and _is_ours(value.func):
        return {"name": value.func.__name__, "settings": _described(value.keywords, foreign)}
    if _is_ours(value):
        return {"name": value.__name__, "settings": {}}
    foreign.append(value)
    return {"foreign": len(foreign) - 1}


def build(description: Any, foreign: list[Any]) -> Any:
    """An unfitted module from its description, around the `foreign` objects as they are."""
    if isinstance(description, list):
        return [build(item, foreign) for item in description]
    if not isinstance(description, dict):
        return description
    if "foreign" in description:
        return foreign[description["foreign"]]
    settings = {name: build(own, foreign) for name, own in description["settings"].items()}
    if any(settings.get(name) for name in FILE_SETTINGS):
        raise KeyError("a model may not name other files")
    if "new" in description:
        return _class_named(description["new"])(**settings)
    return partial(_class_named(description["name"]), **settings)


def pickled(foreign: list[Any]) -> dict[str, Any]:
    """Foreign objects as tensors and plain values, with the names of the code that they need."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(foreign)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"A part of the system cannot be saved ({error}). Define its classes and functions at "
            "the top level of a module, without lambdas."
        ) from None
    modules = sorted({code.__module__ for code in pickler.code})
    return {
        "pickle": torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8),
        "parts": pickler.parts,
        "names": sorted({f"{code.__module__}.{code.__qualname__}" for code in pickler.code}),
        "modules": modules,
        "folders": sorted(filter(None, {_import_root(module) for module in modules})),
    }


def unpickled(content: dict[str, Any], folder: Path) -> list[Any]:
    """The inverse of `pickled`. **It runs whatever code the content names.**

    That code is looked for where Python usually looks, then in the model's `folder`, in the
    working directory, and where it lay when the model was saved.
    """
    for place in (str(folder), str(Path.cwd()), *content["folders"]):
        if place not in sys.path:
            sys.path.append(place)
    return _Unpickler(content).load()


def fingerprint(module: nn.Module) -> str:
    """A name that changes with a module's settings, its state and its foreign code."""
    foreign: list[Any] = []
    digest = hashlib.sha256(json.dumps(describe(module, foreign)).encode())
    tensors = list(module.state_dict().values())
    if foreign:
        content = pickled(foreign)
        digest.update("".join(map(source_digest, content["modules"])).encode())
        digest.update(json.dumps(content["parts"], default=lambda _: None).encode())
        tensors += [content["pickle"], *content["parts"]]
    for tensor in tensors:
        if isinstance(tensor, Tensor) and not nn.parameter.is_lazy(tensor):
            digest.update(
                tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data
            )
    return digest.hexdigest()[:24]


def _described(settings: dict[str, Any], foreign: list[Any]) -> dict[str, Any]:
    return {
        name: None if name in FILE_SETTINGS else describe(value, foreign)
        for name, value in settings.items()
    }


def _class_named(name: str) -> type:
    if name in SPEECHBRAIN_FEATURES:
        return getattr(import_module("speechbrain.lobes.features"), name)
    found = getattr(smp_speechbrain, name, None) if name in smp_speechbrain.__all__ else None
    if not (isinstance(found, type) and issubclass(found, Configured)):
        raise KeyError(name)
    return found


def _is_ours(kind: Any) -> bool:
    try:
        return isinstance(kind, type) and _class_named(kind.__name__) is kind
    except KeyError:
        return False


def _import_root(module_name: str) -> str:
    """The folder from which a user's own module was imported; "" for an installed one."""
    path = getattr(sys.modules.get(module_name), "__file__", None)
    if not path or not is_own(Path(path)):
        return ""
    depth = module_name.count(".") + (Path(path).stem == "__init__")
    return str(Path(path).absolute().parents[depth])


class _Pickler(pickle.Pickler):
    """Keeps tensors and our own modules out of the pickle, in `parts`.

    Tensors then share their place in the file with the state, and our modules are built by
    whichever release opens it.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.parts: list[Any] = []
        self.code: set[Any] = set()
        self._places: dict[int, int] = {}
        self._alive: list[Any] = []  # so that no id is used again

    def persistent_id(self, value: Any) -> int | None:
        if inspect.isclass(value) or inspect.isfunction(value):
            self.code.add(value)
        if id(value) not in self._places:
            if (part := self._part(value)) is None:
                return None
            self._places[id(value)] = len(self.parts)
            self.parts.append(part)
            self._alive.append(value)
        return self._places[id(value)]

    @staticmethod
    def _part(value: Any) -> Any:
        if type(value) is nn.Parameter:
            return nn.Parameter(value.detach().cpu(), value.requires_grad)
        if type(value) is Tensor:
            return value.detach().cpu()
        if isinstance(value, Configured):
            foreign: list[Any] = []
            description = describe(value, foreign)
            state = {name: tensor.cpu() for name, tensor in value.state_dict().items()}
            return None if foreign else {"description": description, "state": state}
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(content["pickle"].numpy().tobytes()))
        self.parts = list(content["parts"])

    def persistent_load(self, place: int) -> Any:
        if isinstance(part := self.parts[place], dict):
            self.parts[place] = build(part["description"], [])
            self.parts[place].load_state_dict(part["state"])
        return self.parts[place]
