"""Harder versions of the speaker test: less speech, other channels, and speakers not enrolled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from smp_speechbrain.dataio import noise
from smp_speechbrain.dataio.clips import Clip, Split, by_speaker
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.features import Degradation
from smp_speechbrain.experiments.settings import listed
from smp_speechbrain.experiments.speaker_brain import SpeakerBrain
from smp_speechbrain.mixture.module import require_choice

VARIANTS = ("little", "few", "telephone", "mismatch", "strangers", "latecomers")
TELEPHONE = Degradation(
    "telephone", lambda samples, rate, _: noise.band_pass(samples, rate, noise.TELEPHONE_HZ)
)


def chosen(option: str, has_audio: bool) -> list[str]:
    """The checked names in --variants."""
    for name in listed(option):
        require_choice("Each of --variants", name, VARIANTS)
        if name in ("telephone", "mismatch") and not has_audio:
            raise InputError(f"The {name} variant needs audio, but the corpus is a feats.scp.")
    return listed(option)


def split_of(brain: SpeakerBrain) -> Split:
    """The clips that a Brain has been given."""
    return Split(brain.train_clips, brain.test_clips, brain.valid_clips)


def run(name: str, brain: SpeakerBrain, background: Any = None) -> None:
    """Add a variant's rows to a tested Brain's results. Most train a model, or on `background`."""
    train, test, speakers = brain.train_clips, brain.test_clips, brain.system.labels
    if not train and name != "mismatch":
        raise InputError(f"The {name} variant trains a model, so it needs train and test data.")

    def trained(clips: Sequence[Clip], *channel: Degradation) -> SpeakerBrain:
        other = brain.sibling(*channel, system=background, background_system=background)
        other.fit(None, clips, brain.valid_clips)
        return other

    def add(tested: SpeakerBrain, condition: str, clips: list[Clip], *change: Degradation) -> None:
        own_clips, tested.test_clips, tested.results = tested.test_clips, clips, brain.results
        tested.test(condition, *change)
        tested.test_clips = own_clips

    if name == "little":
        add(trained([clip for own in by_speaker(train) for clip in own[:2]]), name, test)
    elif name == "few":
        train, test = ([c for c in side if c.label in speakers[:5]] for side in (train, test))
        add(trained(train), name, test)
    elif name == "telephone":
        add(trained(train, TELEPHONE), name, test)
    elif name == "mismatch":
        add(brain, name, test, _mismatch(brain.option("seed", 0)))
    elif name == "strangers" or brain.system.model.can_enrol:
        absent = set(speakers[::5])
        without = trained([clip for clip in train if clip.label not in absent])
        if name == "strangers":
            add(without, name, test)
        else:
            late = [clip for clip in test if clip.label in absent]
            without.enrol(train)
            add(without, name, late)
            add(brain, "latecomers_if_present", late)


def _mismatch(seed: int) -> Degradation:
    def degrade(samples: np.ndarray, rate: int, clip: str) -> np.ndarray:
        return noise.mismatched(samples, rate, noise.generator_for(clip, seed))

    return Degradation(("mismatch", seed), degrade)
