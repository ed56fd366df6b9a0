"""A system as a folder: `model.ckpt` holds all of it, and `hyperparams.yaml` serves SpeechBrain.

`model.ckpt` describes this package's modules by plain values, so loading it runs no code from the
folder. A system with other people's modules loads only with `allow_code`.
"""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from torch import Tensor

from smp_speechbrain.dataio import saved
from smp_speechbrain.dataio.findings import listing
from smp_speechbrain.dataio.outputs import Outputs, file_digest, holds
from smp_speechbrain.errors import CannotLoad, InputError
from smp_speechbrain.inference.anomalies import AnomalySystem
from smp_speechbrain.inference.classifiers import ClassifierSystem
from smp_speechbrain.inference.description import build, describe, pickled, unpickled
from smp_speechbrain.inference.migration import earlier_parts
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.inference.system import LABELS_KEY, System, encode_labels
from smp_speechbrain.inference.units import UnitSystem
from smp_speechbrain.lobes.consent import consenting
from smp_speechbrain.mixture.em import EMModel
from smp_speechbrain.mixture.rebuilding import require_same_settings
from smp_speechbrain.mixture.stages import stages_of

SYSTEMS: dict[str, type[System]] = {
    "vowels": ClassifierSystem,
    "words": ClassifierSystem,
    "speakers": SpeakerSystem,
    "anomalies": AnomalySystem,
    "units": UnitSystem,
    "atoms": System,
}
PLUMBING = ("builtins", "collections", "copyreg", "functools", "numpy", "smp_speechbrain")
PARTS = ("front_end", "transform", "model")
MODEL_FILE = "model.ckpt"
YAML_FILE = "hyperparams.yaml"
HYPERPARAMS = """\
# For smp_speechbrain.Recognizer.from_hparams. The system's settings are in model.ckpt.
model: !new:smp_speechbrain.inference.recognizer.SavedSystem

modules:
    model: !ref <model>

pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        model: !ref <model>
"""


def save_system(system: System, folder: str | Path, overwrite: bool = False) -> None:
    """Save from Python. It replaces only a model that this very system was read from or saved as.

    Any other may hold speakers that this one lacks, even if an earlier `save` wrote it.
    """
    path, outputs = Path(folder, MODEL_FILE), Outputs("save", overwrite, "overwrite=True")
    data = serialised(system)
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
    data = serialised(system)
    Path(folder).mkdir(parents=True, exist_ok=True)
    with lock(folder):
        outputs.write_text(Path(folder, YAML_FILE), HYPERPARAMS)
        outputs.write_bytes(Path(folder, MODEL_FILE), data)


def require_free_folder(folder: str | Path, outputs: Outputs) -> None:
    """Refuse, before any training, a folder in which `write_system` would destroy something."""
    outputs.require_free([Path(folder, MODEL_FILE)])
    if not holds(Path(folder, YAML_FILE), HYPERPARAMS):
        outputs.require_free([Path(folder, YAML_FILE)])


def serialised(system: System, checked: bool = True) -> memoryview:
    """The bytes of `model.ckpt`; if `checked`, after making sure that they give it back."""
    return saved.serialised(content_of(system, checked))


def content_of(system: System, checked: bool = True) -> dict[str, Any]:
    """A system as tensors and plain values."""
    foreign: list[Any] = []
    parts = {name: describe(getattr(system, name), foreign) for name in PARTS}
    if checked:
        rebuilt = {name: build(description, foreign) for name, description in parts.items()}
        require_same_settings(system, SYSTEMS[system.task](system.task, **rebuilt))
    state = system.state_dict()
    del state[LABELS_KEY]
    return {
        "format_version": saved.FORMAT_VERSION,
        "task": system.task,
        "parts": parts,
        "foreign": pickled(foreign) if foreign else None,
        "labels": list(system.labels),
        "edited": system.edited,
        "state": {k: v.cpu() if isinstance(v, Tensor) else v for k, v in state.items()},
    }


def load_system(
    folder: str | Path, device: str = "cpu", allow_code: bool = False, named: Collection[str] = ()
) -> Any:
    """Read a system. Without `allow_code`, no code that only its folder names is run.

    `named` are the sources of pretrained embeddings that the user has given too.
    """
    return read_system(model_file(folder), allow_code, named).to(device)


def read_system(path: str | Path, allow_code: bool = False, named: Collection[str] = ()) -> System:
    """The system in a `model.ckpt`."""
    data = saved.read_bytes(path)  # once, as another process may replace the file
    system = system_of(saved.parse_tensors(data, path), path, allow_code, named)
    system.saved_as = {hashlib.sha256(data).hexdigest()}
    return system


def system_of(
    content: dict[str, Any], path: str | Path, allow_code: bool = False, named: Collection[str] = ()
) -> System:
    """The inverse of `content_of`, for what was read from `path`."""
    saved.check_version(content.get("format_version"), str(path))
    try:
        if content["format_version"] < 3:
            parts, state = earlier_parts(content)
        else:
            foreign = _foreign_objects(content["foreign"], Path(path), allow_code)
            with consenting(None if allow_code else named):
                parts = {name: build(content["parts"][name], foreign) for name in PARTS}
            parts, state = parts | {"task": content["task"]}, content["state"]
        system = SYSTEMS[parts["task"]](**parts)
        labels = encode_labels([str(label) for label in content["labels"]])
        system.load_state_dict(state | {LABELS_KEY: labels})
        system.edited = content["edited"]
    except CannotLoad:
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"{path}: is damaged ({cause}). Copy it again, or retrain.") from None
    trained = [stage.model for part in system.children() for stage in stages_of(part)[:1]]
    if any(isinstance(part, EMModel) and not part.initialized for part in trained):
        raise InputError(f"{path}: is not fitted. Train it with an experiment, such as `speakers`.")
    return system.eval()


def _foreign_objects(content: dict[str, Any] | None, path: Path, allow_code: bool) -> list[Any]:
    if content is None:
        return []
    if not allow_code:
        names = [
            ascii(name)[1:-1] for name in content["names"] if name.partition(".")[0] not in PLUMBING
        ]
        raise CannotLoad(
            f"{path}: holds code from outside smp_speechbrain ({listing(names, 4)}), which could "
            "do anything here. If you trust it, give --allow_code, or allow_code=True."
        )
    try:
        return unpickled(content, path.resolve().parent)
    except (ImportError, AttributeError) as error:
        raise CannotLoad(
            f"{path}: needs code that cannot be found ({error}). Copy its Python file into the "
            "model's folder, or put it on PYTHONPATH."
        ) from None


def lock(folder: str | Path) -> FileLock:
    """The lock that whoever rewrites a saved system holds."""
    return FileLock(Path(folder, ".lock"))


@contextmanager
def editing(
    folder: str | Path, task: str, device: str = "cpu", allow_code: bool = False
) -> Iterator[Any]:
    """Yield a saved system, and save it again afterwards. Other editors wait their turn."""
    model_file(folder)
    with lock(folder):
        system = load_system(folder, device, allow_code)
        yield system
        Outputs(task, overwrite=True).write_bytes(model_file(folder), serialised(system))


def model_file(folder: str | Path) -> Path:
    """The path of a model folder's `model.ckpt`, which must exist."""
    path = Path(folder, MODEL_FILE)
    if not path.is_file():
        inside = sorted(found.parent for found in Path(folder).glob(f"models/*/{MODEL_FILE}"))
        remedy = (
            f"Give {inside[-1]}."
            if inside
            else "Give OUT/models/<system> from an experiment, or a folder from `init`."
        )
        raise InputError(f"{folder}: is not a model, as it holds no {MODEL_FILE}. {remedy}")
    return path
