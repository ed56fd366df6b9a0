"""A system as a folder: `model.ckpt` holds all of it, and `hyperparams.yaml` serves SpeechBrain.

`model.ckpt` names its modules and gives their settings as plain values. Only this package's modules
and SpeechBrain's `MFCC` and `Fbank` can be named, so loading it runs no code from the folder.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock

import smp_speechbrain
from smp_speechbrain.dataio import saved
from smp_speechbrain.dataio.outputs import Outputs, file_digest, holds
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.system import LABELS_KEY, System, encode_labels
from smp_speechbrain.mixture.em import EMModel
from smp_speechbrain.mixture.module import Configured
from smp_speechbrain.mixture.rebuilding import require_same_settings

MODEL_FILE = "model.ckpt"
YAML_FILE = "hyperparams.yaml"
SPEECHBRAIN_FEATURES = ("Fbank", "MFCC")
HYPERPARAMS = """\
# For smp_speechbrain.Recognizer.from_hparams. The system's settings are in model.ckpt.
model: !new:smp_speechbrain.inference.recognizer.SavedSystem

modules:
    model: !ref <model>

pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        model: !ref <model>
"""


def describe(value: Any) -> Any:
    """A module, or one of its settings, as plain values that `build` accepts."""
    if isinstance(value, Configured):
        settings = {name: describe(setting) for name, setting in value.settings().items()}
        return {"new": _name_of(type(value)), "settings": settings}
    if isinstance(value, partial) and not value.args:
        settings = {name: describe(setting) for name, setting in value.keywords.items()}
        return {"name": _name_of(value.func), "settings": settings}
    if isinstance(value, bool | int | float | str | None):
        return next(
            (kind(value) for kind in (bool, int, float, str) if isinstance(value, kind)), None
        )
    return {"name": _name_of(value), "settings": {}}


def build(description: Any) -> Any:
    """An unfitted module from its description."""
    if not isinstance(description, dict):
        return description
    settings = {name: build(setting) for name, setting in description["settings"].items()}
    if "new" in description:
        return _class_named(description["new"])(**settings)
    return partial(_class_named(description["name"]), **settings)


def _class_named(name: str) -> type:
    if name in SPEECHBRAIN_FEATURES:
        return getattr(import_module("speechbrain.lobes.features"), name)
    found = System if name == "System" else getattr(smp_speechbrain, name, None)
    if not (isinstance(found, type) and issubclass(found, Configured)) or name == "SMPFeatures":
        raise KeyError(name)
    return found


def _name_of(kind: Any) -> str:
    name = getattr(kind, "__name__", type(kind).__name__)
    try:
        if _class_named(name) is kind:
            return name
    except KeyError:
        pass
    raise InputError(
        f"{name} cannot be part of a saved system. Use this package's modules, with LogMel, MFCC "
        "or Fbank as features, or give other features as a Kaldi feats.scp."
    )


def save_system(system: System, folder: str | Path, overwrite: bool = False) -> None:
    """Save from Python. It replaces only a model that this very system was read from or saved as.

    Any other may hold speakers that this one lacks, even if an earlier `save` wrote it.
    """
    path, outputs = Path(folder, MODEL_FILE), Outputs("save", overwrite, "overwrite=True")
    data = _serialised(system)
    digest = hashlib.sha256(data).hexdigest()
    Path(folder).mkdir(parents=True, exist_ok=True)
    with lock(folder):
        present = file_digest(path) if path.is_file() else None
        if present and not overwrite and present not in system.saved_as | {digest}:
            raise outputs.refusal(path, "holds another model, or was changed after this was loaded")
        is_known_folder = present is not None and Path(folder, YAML_FILE).exists()
        if overwrite or not is_known_folder:
            outputs.write_text(Path(folder, YAML_FILE), HYPERPARAMS)
        if present != digest:
            replace(outputs, overwrite=True).write_bytes(path, data)
    system.saved_as |= {digest}


def write_system(system: System, folder: str | Path, outputs: Outputs) -> None:
    """Write a task's model. A reader finds the old one or the new one, whole."""
    data = _serialised(system)
    Path(folder).mkdir(parents=True, exist_ok=True)
    with lock(folder):
        outputs.write_text(Path(folder, YAML_FILE), HYPERPARAMS)
        outputs.write_bytes(Path(folder, MODEL_FILE), data)


def require_free_folder(folder: str | Path, outputs: Outputs) -> None:
    """Refuse, before any training, a folder in which `write_system` would destroy something."""
    outputs.require_free([Path(folder, MODEL_FILE)])
    if not holds(Path(folder, YAML_FILE), HYPERPARAMS):
        outputs.require_free([Path(folder, YAML_FILE)])


def _serialised(system: System) -> memoryview:
    """The bytes of `model.ckpt`, after checking that they give this system back."""
    description, state = describe(system), system.state_dict()
    require_same_settings(system, build(description))
    content = {
        "format_version": saved.FORMAT_VERSION,
        "system": description,
        "labels": list(system.labels),
        "edited": system.edited,
        "state": {name: value.cpu() for name, value in state.items() if name != LABELS_KEY},
    }
    return saved.serialised(content)


def load_system(folder: str | Path, device: str = "cpu") -> System:
    """Read a system without running any code from its folder."""
    return read_system(model_file(folder)).to(device)


def read_system(path: str | Path) -> System:
    """The system in a `model.ckpt`."""
    data = saved.read_bytes(path)  # once, as another process may replace the file
    content = saved.parse_tensors(data, path)
    saved.check_version(content.get("format_version"), str(path))
    try:
        if content["format_version"] < 2:
            content["system"] = _with_former_constants(content["system"])
            content["state"]["calibration.typical"] -= 6  # the margin under it was 12, not 6
        system = build(content["system"])
        labels = encode_labels([str(label) for label in content["labels"]])
        system.load_state_dict(content["state"] | {LABELS_KEY: labels})
        system.edited, system.saved_as = content["edited"], {hashlib.sha256(data).hexdigest()}
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"{path}: is damaged ({cause}). Copy it again, or retrain.") from None
    if any(isinstance(part, EMModel) and not part.initialized for part in system.children()):
        raise InputError(f"{path}: is not fitted. Train it with an experiment, such as `speakers`.")
    return system.eval()


def _with_former_constants(description: Any) -> Any:
    """A description of format 1, with the settings that were then constants."""
    if not isinstance(description, dict):
        return description
    settings = {name: _with_former_constants(own) for name, own in description["settings"].items()}
    if description.get("new") == "SMPClassifier":
        settings["noise_variance"] = 0.6
    return description | {"settings": settings}


def lock(folder: str | Path) -> FileLock:
    """The lock that whoever rewrites a saved system holds."""
    return FileLock(Path(folder, ".lock"))


@contextmanager
def editing(folder: str | Path, task: str, device: str = "cpu") -> Iterator[System]:
    """Yield a saved system, and save it again afterwards. Other editors wait their turn."""
    model_file(folder)
    with lock(folder):
        system = load_system(folder, device)
        yield system
        Outputs(task, overwrite=True).write_bytes(model_file(folder), _serialised(system))


def model_file(folder: str | Path) -> Path:
    """The path of a model folder's `model.ckpt`, which must exist."""
    path = Path(folder, MODEL_FILE)
    if not path.is_file():
        inside = sorted(found.parent for found in Path(folder).glob(f"models/*/{MODEL_FILE}"))
        remedy = f"Give {inside[-1]}." if inside else "Give OUT/models/<system> from an experiment."
        raise InputError(f"{folder}: is not a model, as it holds no {MODEL_FILE}. {remedy}")
    return path
