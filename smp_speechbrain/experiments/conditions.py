"""The noises in which vowels and words are trained and tested."""

import math
from typing import NamedTuple

import numpy as np

from smp_speechbrain.dataio import noise
from smp_speechbrain.dataio.cache import digest
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.features import Degradation
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.experiments.task_brain import TaskBrain
from smp_speechbrain.report.tables import snr_db


class Condition(NamedTuple):
    """Noise of a `kind` at `snr` dB, or none. Unless `matched`, training stays clean."""

    name: str
    kind: str = ""
    snr: float = math.inf
    matched: bool = True


def conditions(settings: Settings, has_audio: bool) -> list[Condition]:
    """The matched conditions of `snrs`, then two unseen noises at each of `unseen_snrs`."""

    def level(text: str, option: str) -> float:
        snr = snr_db(text)
        if snr is None or abs(snr) > 100:
            raise InputError(f"--{option} takes decibels such as 20,10, but has {text!r}.")
        return snr

    found = [
        Condition(text) if text == "clean" else Condition(text, "speech", level(text, "snrs"))
        for text in settings.listed("snrs")
    ]
    for text in settings.listed("unseen_snrs"):
        snr = level(text, "unseen_snrs")
        found += [
            Condition(f"unseen_{kind}_{text}", kind, snr, False) for kind in ("speech", "narrow")
        ]
    if not found or (not has_audio and any(condition.kind for condition in found)):
        raise InputError("Give --snrs at least one level, and only `clean` for a feats.scp.")
    return found


def added_noise(condition: Condition, brain: TaskBrain) -> Degradation:
    """A condition's noise. Speech-shaped noise is made from the Brain's training speech."""
    store, seed, rate = brain.store, brain.option("seed", 0), brain.system.sample_rate
    speech = store.identity(brain.train_clips) if condition.kind == "speech" else None
    key = digest(condition.kind, seed, rate, speech)
    if key not in store.noises and speech is None:
        store.noises[key] = noise.narrow_band_noise(rate, seed)
    elif key not in store.noises:
        held_out = brain.test_clips + brain.valid_clips
        recordings = store.training_speech(brain.train_clips, held_out, rate)
        store.noises[key] = noise.speech_shaped_noise(recordings, rate, seed)
    loop = store.noises[key]

    def apply(samples: np.ndarray, _: int, name: str) -> np.ndarray:
        offset = int(noise.generator_for(name, seed).integers(len(loop)))
        return noise.add_noise(samples, loop, condition.snr, offset)

    return Degradation((key, condition.snr), apply)
