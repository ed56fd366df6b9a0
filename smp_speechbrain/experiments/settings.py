"""An experiment's options and systems, from the YAML files and the command line."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.composition import SHIPPED, Entry, compose, is_yaml_path, reachable
from smp_speechbrain.inference import shipped
from smp_speechbrain.inference.storage import PARTS

RUN_OPTIONS: dict[str, Any] = {
    "device": "cpu",
    "distributed_backend": "",
    "noprogressbar": False,
    "precision": "fp32",
    "eval_precision": "fp32",
    "debug": False,
    "debug_batches": 2,
    "debug_epochs": 2,
}
"""The SpeechBrain run options that apply, with their defaults here."""

REFINED = "_mmi"
NO_BACKGROUND = "none"
BACKGROUND_RATE = 16000
BACKGROUND_OF = {name: name for name in shipped.SYSTEMS} | {"mfcc_gmm": "mfcc_ubm"}
"""The shipped background that each speaker system starts from."""

SYSTEM_KEYS = (
    *("front_end", "transform", "model", "modules", "brain", "train_logger", "epoch_counter"),
    *("number_of_epochs", "tolerance", "baselines", "featured"),
)
MMI_KEYS = (
    *("mmi_epochs", "mmi_steps", "mmi_batch_size", "mmi_noise"),
    *("mmi_speakers", "mmi_patience", "mmi_optimizer"),
)
TASK_KEYS = {
    "speakers": ("map_epochs", "drift_epochs", "embedding"),
    "vowels": MMI_KEYS,
    "words": MMI_KEYS,
}
ATOM_KEYS = ("compute_features", "number_of_epochs", "tolerance", "train_logger")
"""With the options, these are the keys that are read. Any other must be referred to by one."""

PER_SYSTEM_OPTIONS = ("seed", "sample_rate", "augment", "universal_hours", "impostors")
"""The options that each of several systems may set for itself."""

# hparams["key"], hparams.key, hparams.get("key"), getattr(hparams, "key") and option("key")
_HPARAM_LOOKUP = re.compile(r"""(?:hparams(?:\.get)?|\.option)(?:\.|[\[(,]\s*["'])(\w+)""")


class Settings:
    """`options` are those of the task's experiment.yaml; the other arguments go to its systems.

    `--key` sets a key in every system that has it, and `--system.key` in one. Values are text or
    plain scalars, and never pass through a YAML loader that could run them.

    `own_keys` are each system's keys that only the user's Python reads: the files beside its YAML,
    or beside the `script` that is running.
    """

    def __init__(self, task: str, arguments: Mapping[str, Any], script: Path | None = None) -> None:
        self.task, self.arguments, self.script = task, dict(arguments), script
        self.own_keys: dict[str, list[str]] = {}
        texts = (compose(SHIPPED / folder / "experiment.yaml") for folder in ("common", task))
        self.defaults = yaml.safe_load("\n".join(e.text for own in texts for e in own.values()))
        self.options, self.run_opts = (
            {key: _typed(key, arguments.get(key, value), value) for key, value in table.items()}
            for table in (self.defaults, RUN_OPTIONS)
        )
        self.systems: dict[str, dict[str, Entry]] = {}
        for entry in self.listed("systems"):
            name, entries = self._read(entry)
            if name in self.systems:
                raise InputError(f"Two of --systems are called {name}. Rename your YAML file.")
            self.systems[name] = entries
        if not self.systems:
            raise InputError(
                f"--systems is empty. Choose among: {', '.join(self.shipped_systems())}."
            )
        self.overrides = self._system_overrides()
        self._take_options_from_yaml()
        self.outputs = Outputs(task, self["overwrite"])
        background = self.options.get("background", NO_BACKGROUND)
        self.given_model: str = "" if background == NO_BACKGROUND else background

    def __getitem__(self, key: str) -> Any:
        return self.options[key]

    def listed(self, key: str) -> list[str]:
        """An option that is a list with commas, without repeats."""
        return listed(self.options[key])

    @property
    def names(self) -> list[str]:
        """The systems that run. A `given_model` takes their place, under its folder's name."""
        return [Path(self.given_model).resolve().name] if self.given_model else list(self.systems)

    @property
    def read_keys(self) -> list[str]:
        """The keys of a system's YAML that this task reads."""
        own = ATOM_KEYS if self.task == "atoms" else (*SYSTEM_KEYS, *TASK_KEYS.get(self.task, ()))
        return [*own, *self.defaults]

    def options_of(self, name: str) -> dict[str, Any]:
        """The options for one system: from the command line, or its YAML, or else the defaults."""
        entries = self.systems.get(name, {})
        own = {
            key: _typed(key, self.overrides[name].get(key, entries[key].value), self.defaults[key])
            for key in PER_SYSTEM_OPTIONS
            if key in entries and (key not in self.arguments or key in self.overrides[name])
        }
        return self.options | own

    @property
    def embedding_sources(self) -> list[str]:
        """The pretrained embeddings that the command line or the systems' YAML names."""
        key = "embedding_source"
        return [
            str(self.overrides[name].get(key, entries[key].value))
            for name, entries in self.systems.items()
            if key in entries
        ]

    @property
    def wants_shipped_background(self) -> bool:
        """Whether --background was left at its default."""
        return self.options.get("background") == ""

    def shipped_background_of(self, name: str) -> str:
        """The background for a system, or "" unless its parts are exactly a shipped system's."""
        if not self.wants_shipped_background:
            return ""
        if self.options_of(name)["sample_rate"] not in (0, BACKGROUND_RATE):
            return ""
        own = _parts_text(self.systems[name], self.overrides[name])
        for system, background in BACKGROUND_OF.items():
            if own == _parts_text(compose(SHIPPED / self.task / f"{system}.yaml"), {}):
                return background
        return ""

    def shipped_systems(self) -> list[str]:
        """The names of the task's own YAML files."""
        names = (path.stem for path in (SHIPPED / self.task).glob("*.yaml"))
        return sorted(name for name in names if name != "experiment")

    def _read(self, entry: str) -> tuple[str, dict[str, Entry]]:
        """A system's name and the keys of it that are read, from its name or a file's path."""
        if is_yaml_path(entry):
            name, path = Path(entry).stem, Path(entry)
            entries = compose(path)
        else:
            name, base, known = entry, entry.removesuffix(REFINED), self.shipped_systems()
            if base not in known or (base != entry and self.task not in ("vowels", "words")):
                raise InputError(
                    f"Unknown system {entry!r}. Choose among {', '.join(known)}, "
                    "or give a YAML file."
                )
            path = SHIPPED / self.task / f"{base}.yaml"
            entries = compose(path)
            if base != entry:  # it keeps any settings of its own, but is refined on any corpus
                refinement = compose(SHIPPED / "parts/mmi.yaml")
                entries = refinement | entries | {"mmi_speakers": refinement["mmi_speakers"]}
        parts = {"compute_features"} if self.task == "atoms" else {"front_end", "model"}
        if not parts <= entries.keys() and "modules" not in entries:
            needs = " and ".join(f"a {part}" for part in sorted(parts))
            raise InputError(f"System {name}: it needs {needs}. Start from a shipped YAML file.")
        used = reachable(entries, self.read_keys)
        self.own_keys[name] = self._read_by_user(
            {k: e for k, e in entries.items() if k not in used}
        )
        used = reachable(entries, self.own_keys[name] + self.read_keys)
        # An included key may have lost its reader to one of the file's own.
        for key in [key for key, own in entries.items() if key not in used and own.path == path]:
            raise InputError(
                f"{path}: nothing reads the key {key}. Remove it, use it as !ref <{key}>, or read "
                f'it as hparams["{key}"] in a Python file beside it. '
                f"{_suggest(key, used + self.read_keys, '', listing=False)}".strip()
            )
        return name, {key: entries[key] for key in used}

    def _read_by_user(self, entries: dict[str, Entry]) -> list[str]:
        """The keys that the user's code takes from the hparams, or that start with `__`.

        By SpeechBrain's custom the latter, such as `__set_seed`, are there for their side effect.
        """
        own = {key: e for key, e in entries.items() if not e.path.is_relative_to(SHIPPED)}
        folders = {entry.path.parent for entry in own.values()}
        folders |= {self.script.parent} if self.script and own else set()
        files = [path for folder in folders for path in folder.glob("*.py") if path.is_file()]
        code = "\n".join(path.read_text("utf-8", "replace") for path in files)
        looked_up = set(_HPARAM_LOOKUP.findall(code))
        return [key for key in own if key in looked_up or key.startswith("__")]

    def _system_overrides(self) -> dict[str, dict[str, Any]]:
        """Give each argument that is no option to the systems that have such a key."""
        keys = {
            name: [key for key, entry in entries.items() if entry.value is not None]
            for name, entries in self.systems.items()
        }
        overrides: dict[str, dict[str, Any]] = {name: {} for name in keys}
        others = self.arguments.keys() - self.defaults.keys() - RUN_OPTIONS.keys()
        for argument in sorted(others, key=len):
            system, _, key = argument.rpartition(".")
            takers = [name for name in keys if key in keys[name] and system in ("", name)]
            if not takers:
                qualified = [f"{name}.{key}" for name in keys for key in keys[name] if system]
                plain = [key for own in keys.values() for key in own]
                known = [*self.defaults, *RUN_OPTIONS, *qualified, *plain]
                raise InputError(f"Unknown option --{argument}. {_suggest(argument, known, '--')}")
            for name in takers:
                overrides[name][key] = _scalar(argument, self.arguments[argument])
        return overrides

    def _take_options_from_yaml(self) -> None:
        """A lone system's YAML may set any option, as a SpeechBrain recipe's does."""
        for name, entries in self.systems.items():
            for key in sorted(entries.keys() & self.defaults.keys() - self.arguments.keys()):
                if entries[key].value is None:
                    raise InputError(f"System {name}: give --{key}, or a plain value for {key}.")
                if key in PER_SYSTEM_OPTIONS and (len(self.systems) > 1 or key == "sample_rate"):
                    continue
                if len(self.systems) > 1 or key == "systems":
                    raise InputError(
                        f"System {name}: {key} applies to the whole run. Give it as --{key}."
                    )
                self.options[key] = _typed(key, entries[key].value, self.defaults[key])


def _parts_text(entries: dict[str, Entry], overrides: dict[str, Any]) -> dict[str, Any]:
    """What shapes a system's parts or their training, but for the seed, comments and spacing."""
    text = {}
    for key in reachable(entries, [*PARTS, "modules", "brain", "epoch_counter"]):
        value = entries[key].value
        if value is None:
            text[key] = re.sub(r"\s#.*|^#.*", "", entries[key].text).split()
        elif key != "seed":
            text[key] = _scalar(key, overrides.get(key, value or "null"))
    return text


def listed(text: Any) -> list[str]:
    """The items of a list with commas, without repeats."""
    items = (item.strip() for item in str(text).split(","))
    return list(dict.fromkeys(filter(None, items)))


def _typed(key: str, value: Any, default: Any) -> Any:
    """A command-line value as the type of its default."""
    if isinstance(default, str):
        return str(value)
    value = _scalar(key, value)
    kinds = (int, float) if isinstance(default, float) else (type(default),)
    if type(value) not in kinds or not 0 <= value < 2**32:
        kind = {bool: "true or false", int: "a whole number from 0 to 2^32 - 1"}.get(
            type(default), "a number from 0 up"
        )
        raise InputError(f"--{key} must be {kind}, not {value!r}.")
    return value


def _scalar(key: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(r"[\w./~][^\x00-\x1f<>]*|[+-][\w.+-]+", value):
        raise InputError(
            f"--{key} takes a number or a plain word, not {value!r}. Edit the YAML for more."
        )
    for kind in (int, float):
        try:
            return kind(value)
        except ValueError:
            pass
    return {"true": True, "false": False, "null": None, "none": None}.get(value.lower(), value)


def _suggest(word: str, known: Iterable[str], prefix: str, listing: bool = True) -> str:
    names = sorted(set(known))
    if close := difflib.get_close_matches(word, names, 1):
        return f"Did you mean {prefix}{close[0]}?"
    return f"Choose among: {', '.join(names)}." if listing else ""
