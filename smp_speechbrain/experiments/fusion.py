"""Giving a speaker system a pretrained embedding, alone or beside its own back end."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from smp_speechbrain.dataio import damage
from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.adaptation import as_ratios
from smp_speechbrain.experiments.features import Degradation
from smp_speechbrain.inference.shipped import VERIFY_THRESHOLD
from smp_speechbrain.lobes.embedding import EmbeddingFrames
from smp_speechbrain.speaker.embedding import PIECE_SECONDS, EmbeddingBackEnd
from smp_speechbrain.speaker.fusion import FusedBackEnd

if TYPE_CHECKING:
    from smp_speechbrain.experiments.speaker_brain import SpeakerBrain

PIECES_A_SPEAKER = 8
MOST_SPEAKERS = 40  # whose pieces are encoded to find the anchors
LEAST_SPEECH_SECONDS = 0.5  # in a piece
IDENTIFY_THRESHOLD = 0.92
TELEPHONE = Degradation("telephone line", lambda samples, rate, _: damage.telephone(samples, rate))


def is_embedding_alone(brain: "SpeakerBrain") -> bool:
    """Whether the system has no back end of its own to train."""
    is_alone = not brain.system.model.takes_frames
    if is_alone and brain.option("embedding", None) is None:
        raise InputError("An EmbeddingBackEnd needs the key `embedding`, as in embedding.yaml.")
    return is_alone


def add_embedding(
    brain: "SpeakerBrain", encoder: Any, clips: Sequence[Clip], labels: list[str]
) -> None:
    """Make the Brain's trained system use the `encoder`, whose cosines these clips calibrate."""
    start, system, is_alone = time.perf_counter(), brain.system, is_embedding_alone(brain)
    system.labels = labels
    brain.require_speech(clips)
    system.front_end = EmbeddingFrames(system.front_end, encoder)
    pieces = _pieces(brain, clips)
    seconds = brain.measures(pieces).get("speech_seconds", torch.tensor(torch.inf))
    speakers = brain.classes_of(pieces).where(seconds >= LEAST_SPEECH_SECONDS, -1)
    if not (speakers >= 0).any():
        raise InputError("The recordings are too brief to calibrate an embedding. Give sentences.")
    back_end = system.model if is_alone else EmbeddingBackEnd()
    back_end.to(brain.device).fit_batches(brain.extracted(pieces).labelled(speakers))
    back_end.fit_telephone(brain.extracted(pieces, TELEPHONE).labelled(speakers))
    if not is_alone:
        spectral = system.model if system.model.gives_ratios else as_ratios(system)
        system.model, system.transform = FusedBackEnd(back_end, spectral), None
    system.operating_point.set_probabilities(IDENTIFY_THRESHOLD, VERIFY_THRESHOLD)
    brain.use(system)
    brain.seconds += time.perf_counter() - start


def without_embedding(brain: "SpeakerBrain") -> "SpeakerBrain":
    """A Brain that extracts only the frames. No embedding is enrolled from a degraded copy."""
    front_end = brain.system.front_end
    return brain.on_columns(front_end.frames) if isinstance(front_end, EmbeddingFrames) else brain


def _pieces(brain: "SpeakerBrain", clips: Sequence[Clip]) -> list[Clip]:
    """Short stretches, spread evenly over the speakers and over each one's recordings."""
    pieces = []
    for own in _evenly(list(by_speaker(clips)), MOST_SPEAKERS):
        stretches = []
        for clip in own:
            duration = brain.store.duration(clip)
            n_pieces = max(int(duration / PIECE_SECONDS), 2 if len(own) == 1 else 1)
            seconds = min(PIECE_SECONDS, duration / n_pieces)
            first = clip.start + (duration - n_pieces * seconds) / 2
            starts = (first + number * seconds for number in range(n_pieces))
            stretches += [
                replace(clip, id=f"{clip.id} {at:.2f}", start=at, end=at + seconds) for at in starts
            ]
        pieces += _evenly(stretches, PIECES_A_SPEAKER)
    return pieces


def _evenly(items: list[Any], most: int) -> list[Any]:
    places = torch.linspace(0, len(items) - 1, min(most, len(items))).round().long()
    return [items[place] for place in places.tolist()]
