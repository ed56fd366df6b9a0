"""An experiment's options and systems, from the YAML files and the command line."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from hyperpyyaml import load_hyperpyyaml

from smp_speechbrain.dataio.audio import MIN_SAMPLE_RATE
from smp_speechbrain.dataio.clips import Corpus
from smp_speechbrain.dataio.files import check_text_size
from smp_speechbrain.dataio.findings import listing
from smp_speechbrain.dataio.kaldi import read_features
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.storage import describe
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.frames import StoredFeatures
from smp_speechbrain.mixture.module import require_at_least

RUN_OPTIONS: dict[str, Any] = {
    "device": "cpu",
    "distributed_backend": "",
    "noprogressbar": False,
    "precision": "fp32",
    "eval_precision": "fp32",
}
"""The SpeechBrain run options that apply, with their defaults here."""

REFINED = "_mmi"
DEFAULT_SAMPLE_RATE = 16000
DEFAULT_HOP_MS = 10
FRAME_COUNTS = ("reach", "drift_spacing")  # keys in frames, which stand for a time


@dataclass(frozen=True)
class Recipe:
    """A system's name and its loaded YAML."""

    name: str
    task: str
    hparams: dict[str, Any]

    def new_system(self) -> System:
        """An untrained copy."""
        parts: list[Any] = [self.hparams.get(key) for key in ("front_end", "transform", "model")]
        return System(self.task, *deepcopy(parts))


class Settings:
    """`options` are those of the task's experiment.yaml; the other arguments go to its systems.

    `--key` sets a key in every system that has it, and `--system.key` in one. Values are text or
    plain scalars, and never pass through a YAML loader that could run them.
    """

    def __init__(self, task: str, arguments: Mapping[str, Any]) -> None:
        self.task = task
        paths = _shipped("common", "experiment"), _shipped(task, "experiment")
        defaults = yaml.safe_load("\n".join(path.read_text(encoding="utf-8") for path in paths))
        self.options, self.run_opts = (
            {
                key: _typed(key, arguments[key], value) if key in arguments else value
                for key, value in table.items()
            }
            for table in (defaults, RUN_OPTIONS)
        )
        self.outputs = Outputs(task, self["overwrite"])
        self.texts: dict[str, str] = {}
        for name, text in map(self._read, self.listed("systems")):
            if name in self.texts:
                raise InputError(f"Two of --systems are called {name}. Rename your YAML file.")
            self.texts[name] = text
        if not self.texts:
            raise InputError(
                f"--systems is empty. Choose among: {', '.join(self.shipped_systems())}."
            )
        keys = {name: _top_level_keys(name, text) for name, text in self.texts.items()}
        self.overrides: dict[str, dict[str, Any]] = {name: {} for name in keys}
        for argument in sorted(arguments.keys() - defaults.keys() - RUN_OPTIONS.keys(), key=len):
            system, _, key = argument.rpartition(".")
            takers = [name for name in keys if key in keys[name] and system in ("", name)]
            if not takers:
                own = [f"{name}.{key}" for name in keys for key in keys[name]] if system else []
                known = [
                    *defaults,
                    *RUN_OPTIONS,
                    *own,
                    *(key for name in keys for key in keys[name]),
                ]
                raise InputError(f"Unknown option --{argument}. {_suggest(argument, known, '--')}")
            for name in takers:
                self.overrides[name][key] = _scalar(argument, arguments[argument])
        for name in keys:
            if "seed" in keys[name]:
                self.overrides[name].setdefault("seed", self["seed"])

    def __getitem__(self, key: str) -> Any:
        return self.options[key]

    def listed(self, key: str) -> list[str]:
        """An option that is a list with commas, without repeats."""
        items = (item.strip() for item in str(self.options[key]).split(","))
        return list(dict.fromkeys(filter(None, items)))

    def shipped_systems(self) -> list[str]:
        """The names of the task's own YAML files."""
        names = (path.stem for path in _shipped(self.task, "experiment").parent.glob("*.yaml"))
        return sorted(name for name in names if name != "experiment")

    def recipes(self, corpus: Corpus) -> list[Recipe]:
        """Load each system for this corpus: by default at its rate, up to 16 kHz."""
        if not self["sample_rate"] and not self.options.get("background"):
            _require_one_rate(corpus)
        rate = self["sample_rate"] or min(corpus.sample_rate, DEFAULT_SAMPLE_RATE)
        if 0 < rate < MIN_SAMPLE_RATE:
            raise InputError(f"--sample_rate is in Hz, and must be at least {MIN_SAMPLE_RATE}.")
        if rate > corpus.sample_rate > 0:
            raise InputError(
                f"--sample_rate is {rate} Hz, but some recordings have {corpus.sample_rate} Hz. "
                "Lower it, or leave it out."
            )
        return [self._load(name, corpus, rate or DEFAULT_SAMPLE_RATE) for name in self.texts]

    def _load(self, name: str, corpus: Corpus, rate: int) -> Recipe:
        overrides = self.overrides[name] | {"sample_rate": rate}
        try:
            if corpus.sample_rate == 0:
                overrides = _stored_timing(self.texts[name], corpus.frame_seconds) | overrides
            hparams = load_hyperpyyaml(self.texts[name], overrides, overrides_must_match=False)
            if corpus.sample_rate == 0 and self.task != "atoms":
                hparams |= _for_stored_features(hparams, corpus)
            recipe = Recipe(name, self.task, hparams)
            if self.task == "atoms":
                return recipe
            if not {"front_end", "model"} <= hparams.keys():
                raise InputError(
                    "it needs a front_end and a model. Start from a shipped YAML file."
                )
            if "mmi_epochs" in hparams:
                require_at_least(1, **{k: hparams[k] for k in ("mmi_epochs", "mmi_patience")})
                rates = ("mmi_learning_rate", "mmi_weight_decay")
                require_at_least(0.0, **{k: hparams[k] for k in rates if k in hparams})
            describe(recipe.new_system())  # so that nothing trains that cannot be saved
        except Exception as error:  # the YAML is the user's, and may construct anything
            raise InputError(f"System {name}: {error}") from None
        return recipe

    def _read(self, entry: str) -> tuple[str, str]:
        """A system's name and YAML text, from its name or the path of a file."""
        if entry.lower().endswith((".yaml", ".yml")):
            check_text_size(entry)
            return Path(entry).stem, Path(entry).read_text(encoding="utf-8-sig", errors="replace")
        base, known = entry.removesuffix(REFINED), self.shipped_systems()
        if base not in known or (base != entry and self.task not in ("vowels", "words")):
            raise InputError(
                f"Unknown system {entry!r}. Choose among {', '.join(known)}, or give a YAML file."
            )
        paths = [_shipped(self.task, base), *([_shipped("common", "mmi")] * (base != entry))]
        return entry, "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _shipped(folder: str, name: str) -> Path:
    return Path(str(files("smp_speechbrain.hparams")), folder, f"{name}.yaml")


def _require_one_rate(corpus: Corpus) -> None:
    """Refuse to let some recordings lower the whole model's bandwidth unasked."""
    rates = {source: min(info.rate, DEFAULT_SAMPLE_RATE) for source, info in corpus.headers.items()}
    highest, lowest = max(rates.values()), min(rates.values())
    if low := sorted(source for source, rate in rates.items() if rate < highest):
        raise InputError(
            f"{len(low):,} of {len(rates):,} recordings are sampled below {highest} Hz: "
            f"{listing(low, 3)}. Leave them out, or give --sample_rate {lowest} to train the "
            "whole model at the lowest rate."
        )


def _stored_timing(text: str, frame_seconds: float) -> dict[str, Any]:
    """The keys that bring a system's frame rate and counts of frames to those of a feats.scp."""
    own = {
        key.value: float(value.value)
        for key, value in yaml.compose(text, yaml.SafeLoader).value
        if key.value in ("hop_length", *FRAME_COUNTS) and value.tag.endswith((":int", ":float"))
    }
    hop_length = round(1000 * frame_seconds, 6)
    stretch = own.pop("hop_length", DEFAULT_HOP_MS) / hop_length
    counts = {key: math.ceil(count * stretch) for key, count in own.items()}
    return counts | {"hop_length": hop_length}


def _for_stored_features(hparams: dict[str, Any], corpus: Corpus) -> dict[str, Any]:
    """The parts to replace when features come from a feats.scp."""
    if hparams["front_end"].in_context:
        raise InputError("it needs audio, but the corpus has only a feats.scp. Give a wav.scp.")
    if not math.isclose(hparams.get("hop_length", 0), 1000 * corpus.frame_seconds):
        raise InputError(
            "hop_length does not apply to a feats.scp. Put the seconds between its frames in a "
            "file called frame_shift, in each data directory."
        )
    parts: dict[str, Any] = {"front_end": StoredFeatures(corpus.frame_seconds)}
    transform: Any = hparams.get("transform")
    if hasattr(transform, "n_bands"):
        settings, n_bands = transform.settings(), read_features(corpus.splits[0].train[0]).shape[1]
        sizes = {"n_bands": n_bands, "n_atoms": min(settings["n_atoms"], max(1, 3 * n_bands // 4))}
        # Ripple energies need decibels, and the units of stored features are unknown.
        parts["transform"] = type(transform)(**settings | sizes | {"n_ripples": 0})
    return parts


def _top_level_keys(name: str, text: str) -> list[str]:
    try:
        node = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"System {name}: its YAML cannot be read{where}: {cause}.") from None
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"System {name}: its YAML has no keys. Start from a shipped file.")
    return [key.value for key, value in node.value if value.tag.startswith("tag:yaml.org")]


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
    if not re.fullmatch(r"[\w.+-]+", value):
        raise InputError(
            f"--{key} takes a number or a plain word, not {value!r}. Edit the YAML for more."
        )
    for kind in (int, float):
        try:
            return kind(value)
        except ValueError:
            pass
    return {"true": True, "false": False, "null": None, "none": None}.get(value.lower(), value)


def _suggest(word: str, known: Iterable[str], prefix: str) -> str:
    names = sorted(set(known))
    close = difflib.get_close_matches(word, names, 1)
    return f"Did you mean {prefix}{close[0]}?" if close else f"Choose among: {', '.join(names)}."
