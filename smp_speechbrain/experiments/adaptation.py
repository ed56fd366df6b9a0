"""Adapting a shipped background to a corpus, where that is worth it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.lobes.bands import with_others
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.speaker.adapted import AdaptedBackground
from smp_speechbrain.speaker.backend import Gallery
from smp_speechbrain.speaker.background import WIDE_HZ
from smp_speechbrain.speaker.scaled import ScaledBackEnd

if TYPE_CHECKING:
    from smp_speechbrain.experiments.speaker_brain import SpeakerBrain

MANY_SPEAKERS = 40  # from which a corpus's own system knows enough of strangers to count
TOLERATED_ERROR = 0.1  # of the background among fewer speakers, before their own system helps out
NARROW, OWN_FEATURES = 1, 2  # their places in `BandFeatures`


def start(brain: "SpeakerBrain", n_speakers: int) -> bool:
    """Give a Brain its shipped background. Returns whether the corpus's own system is to join it.

    It always does for many speakers, and for a baseline that cannot enrol on a background.
    """
    own, system = brain.own_system(), shipped_background(brain.option("shipped_background", ""))
    if is_joined := n_speakers >= MANY_SPEAKERS or not own.model.can_enrol:
        system.front_end = with_others(system.front_end, own.front_end)
    brain.use(system)
    return is_joined


def adapt(brain: "SpeakerBrain", clips: Sequence[Clip], labels: list[str]) -> None:
    """Start from the background, and join it with the YAML's system, trained on these clips."""
    is_joined, system, untrained = start(brain, len(labels)), brain.system, brain.own_system()
    system.labels = labels
    brain.require_speech(clips)
    if not is_joined:
        if background_error(brain, clips) <= TOLERATED_ERROR:
            return
        system.front_end = with_others(system.front_end, untrained.front_end)
    is_baseline = not untrained.model.can_enrol
    is_wide_corpus = bool(brain.measures(clips)["bandwidth"].median() >= WIDE_HZ)
    band = OWN_FEATURES if is_baseline or is_wide_corpus else NARROW
    widths = system.front_end.features.widths()
    columns = sum(widths[:band]), sum(widths[: band + 1])
    trainer = brain.on_columns(system.front_end, columns)
    trainer.train_clips, trainer.valid_clips = list(clips), brain.valid_clips
    trainer.fit_background()
    brain.seconds += trainer.seconds
    system.model = AdaptedBackground(
        system.model,
        as_ratios(trainer.system, columns),
        needs_wide_band=is_wide_corpus,
        ranks_only=len(labels) < MANY_SPEAKERS,
    )
    brain.use(system)


def as_ratios(system: SpeakerSystem, columns: tuple[int, int] | None = None) -> ScaledBackEnd:
    """The transform and the back end of a system from scratch, on the scale of its calibration."""
    return ScaledBackEnd(
        system.model,
        system.transform,
        columns,
        scale=system.calibration.scale.item(),
        exponent=system.calibration.exponent.item(),
        zero=system.thresholds.verify.item(),
        least_bandwidth=system.thresholds.bandwidth.item(),
    )


def background_error(brain: "SpeakerBrain", clips: Sequence[Clip]) -> float:
    """How often the closest speaker is the wrong one, with each half of the clips enrolled in turn.

    A speaker with a single clip is enrolled both times, and not tested.
    """
    halves = {
        clip: i % 2 for own in by_speaker(clips) if len(own) > 1 for i, clip in enumerate(own)
    }
    if not halves or len(brain.system.labels) < 2:
        return 0.0
    data, classes, errors = brain.speech(clips), brain.classes_of(clips), []
    for half in (0, 1):
        is_tested = torch.tensor([halves.get(clip) == half for clip in clips])
        gallery = brain.gallery_of(data, classes.where(~is_tested, -1))
        tested = data.labelled(classes.where(is_tested, -1))
        errors.append(
            brain.collect(partial(_is_wrong, brain.system, gallery), tested).values["wrong"]
        )
    return torch.cat(errors).float().mean().item()


def _is_wrong(system: SpeakerSystem, gallery: Gallery, batch: Batch) -> dict[str, Tensor]:
    best = system.identification_scores(batch, gallery).argmax(1)
    return {"wrong": (best != batch.classes) & (batch.extras["speech_seconds"] > 0)}
