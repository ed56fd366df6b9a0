"""Loading a system's YAML for a corpus. This constructs its modules, and so runs what it names."""

import math
import sys
from typing import Any

import torch
from hyperpyyaml import load_hyperpyyaml
from speechbrain.utils.epoch_loop import EpochCounter

from smp_speechbrain.dataio.audio import MIN_SAMPLE_RATE
from smp_speechbrain.dataio.clips import Corpus
from smp_speechbrain.dataio.findings import listing
from smp_speechbrain.dataio.kaldi import read_features
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.composition import SHIPPED, Entry, reachable, text_of
from smp_speechbrain.experiments.settings import BACKGROUND_RATE, Settings
from smp_speechbrain.inference.storage import PARTS
from smp_speechbrain.lobes.frames import StoredFeatures
from smp_speechbrain.mixture.module import require_at_least

HIGHEST_DEFAULT_RATE = 16000
DEFAULT_HOP_MS = 10
FRAME_COUNTS = ("reach", "drift_spacing")  # keys in frames, which stand for a time


def load_hparams(settings: Settings, name: str, corpus: Corpus, rate: int = 0) -> dict[str, Any]:
    """A system's options and YAML, with its parts in `modules` and an `epoch_counter`.

    `rate` is that of a model which has been trained already.
    """
    entries, options = settings.systems[name], settings.options_of(name)
    background = settings.shipped_background_of(name) if corpus.sample_rate else ""
    is_pretrained = bool(background) or ("embedding" in entries and not settings["sample_rate"])
    rate = rate or (BACKGROUND_RATE if is_pretrained else 0)
    options = options | {
        "shipped_background": background,
        "sample_rate": rate or _sample_rate(settings, options["sample_rate"], corpus),
    }
    referred = {key for entry in entries.values() for key in entry.refers} | entries.keys()
    overrides = settings.overrides[name] | {k: v for k, v in options.items() if k in referred}
    if not corpus.sample_rate:
        overrides = _stored_timing(entries, corpus.frame_seconds) | overrides
    for folder in {entry.path.absolute().parent for entry in entries.values()}:
        if not folder.resolve().is_relative_to(SHIPPED.resolve()) and str(folder) not in sys.path:
            sys.path.append(str(folder))  # so that a YAML can name the Python files beside it
    try:
        with torch.random.fork_rng([]):
            torch.manual_seed(options["seed"])
            placeholders = "".join(f"{key}: null\n" for key in overrides if key not in entries)
            text = placeholders + text_of(entries, list(entries))
            hparams = options | dict(load_hyperpyyaml(text, overrides))
        hparams["modules"] = {} if settings.task == "atoms" else _modules(hparams, corpus)
        _check_counts(hparams)
    except Exception as error:  # the YAML is the user's, and may construct anything
        raise InputError(f"System {name}: {error}") from None
    own_keys = reachable(entries, settings.own_keys[name])
    hparams["own_keys"] = [(entries[key].text, overrides.get(key)) for key in own_keys]
    hparams.setdefault("epoch_counter", EpochCounter(hparams.get("number_of_epochs", 20)))
    return hparams


def _modules(hparams: dict[str, Any], corpus: Corpus) -> dict[str, Any]:
    modules = {name: hparams[name] for name in PARTS if hparams.get(name) is not None}
    modules |= hparams.get("modules", {})
    if unread := sorted(modules.keys() - set(PARTS)):
        raise InputError(f"nothing reads the module {unread[0]}. Call them {', '.join(PARTS)}.")
    if not {"front_end", "model"} <= modules.keys():
        raise InputError("it needs a front_end and a model. Start from a shipped YAML file.")
    return (
        modules if corpus.sample_rate else modules | _for_stored_features(hparams, modules, corpus)
    )


def _check_counts(hparams: dict[str, Any]) -> None:
    if not isinstance(hparams.get("epoch_counter", EpochCounter(1)), EpochCounter):
        raise InputError("its epoch_counter must be a SpeechBrain EpochCounter.")
    for key in ("number_of_epochs", "mmi_patience", "mmi_steps", "mmi_batch_size"):
        require_at_least(1, **{key: hparams.get(key, 1)})
    for key in ("mmi_epochs", "mmi_speakers"):
        require_at_least(0, **{key: hparams.get(key, 0)})
    for key in ("tolerance", "mmi_learning_rate", "mmi_weight_decay", "mmi_noise"):
        require_at_least(0.0, **{key: hparams.get(key, 0)})


def _sample_rate(settings: Settings, own_rate: int, corpus: Corpus) -> int:
    """The --sample_rate; or else the corpus's, up to the YAML's `own_rate` or 16 kHz."""
    asked, highest = settings["sample_rate"], own_rate or HIGHEST_DEFAULT_RATE
    if 0 < asked < MIN_SAMPLE_RATE:
        raise InputError(f"--sample_rate is in Hz, and must be at least {MIN_SAMPLE_RATE}.")
    if asked > corpus.sample_rate > 0:
        raise InputError(
            f"--sample_rate is {asked} Hz, but some recordings have {corpus.sample_rate} Hz. "
            "Lower it, or leave it out."
        )
    if asked or not corpus.sample_rate:
        return highest
    rates = {source: min(info.rate, highest) for source, info in corpus.headers.items()}
    highest, lowest = max(rates.values()), min(rates.values())
    if low := sorted(source for source, rate in rates.items() if rate < highest):
        raise InputError(
            f"{len(low):,} of {len(rates):,} recordings are sampled below {highest} Hz: "
            f"{listing(low, 3)}. Leave them out, or give --sample_rate {lowest} to train the "
            "whole model at the lowest rate."
        )
    return highest


def _stored_timing(entries: dict[str, Entry], frame_seconds: float) -> dict[str, Any]:
    """The keys that bring a system's frame rate and counts of frames to those of a feats.scp."""
    own = {
        key: float(value)
        for key in ("hop_length", *FRAME_COUNTS)
        if key in entries and (value := entries[key].value or "").replace(".", "", 1).isdecimal()
    }
    hop_length = round(1000 * frame_seconds, 6)
    stretch = own.pop("hop_length", DEFAULT_HOP_MS) / hop_length
    counts = {key: math.ceil(count * stretch) for key, count in own.items()}
    return counts | {"hop_length": hop_length}


def _for_stored_features(
    hparams: dict[str, Any], modules: dict[str, Any], corpus: Corpus
) -> dict[str, Any]:
    """The parts to replace when features come from a feats.scp."""
    if getattr(modules["front_end"], "in_context", False):
        raise InputError("it needs audio, but the corpus has only a feats.scp. Give a wav.scp.")
    if not math.isclose(hparams["hop_length"], 1000 * corpus.frame_seconds):
        raise InputError(
            "hop_length does not apply to a feats.scp. Put the seconds between its frames in a "
            "file called frame_shift, in each data directory."
        )
    parts: dict[str, Any] = {"front_end": StoredFeatures(corpus.frame_seconds)}
    transform: Any = modules.get("transform")
    if hasattr(transform, "n_bands"):
        settings, n_bands = transform.settings(), read_features(corpus.splits[0].train[0]).shape[1]
        sizes = {"n_bands": n_bands, "n_atoms": min(settings["n_atoms"], max(1, 3 * n_bands // 4))}
        # Ripple energies need decibels, and the units of stored features are unknown.
        parts["transform"] = type(transform)(**settings | sizes | {"n_ripples": 0})
    return parts
