"""The steps of diarization in order, with step 4: giving each voice a name."""

from collections.abc import Callable
from functools import cache
from itertools import count
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.dataio.given import Audio, opened
from smp_speechbrain.dataio.names import UNKNOWN
from smp_speechbrain.dataio.spool import Spool, spooled
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import decisions
from smp_speechbrain.inference.classifiers import Decision
from smp_speechbrain.inference.diarization.blocks import RATE, speech_blocks
from smp_speechbrain.inference.diarization.clustering import cluster
from smp_speechbrain.inference.diarization.turns import Turn, turns_of
from smp_speechbrain.inference.diarization.voices import heard_by, join_clusters
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.lobes.embedding import EmbeddingFrames

MAX_SPEAKERS = 100  # that may be asked for


class Diarization(NamedTuple):
    """The `turns` of a recording of so many `seconds`, in order, and each label's `decisions`.

    A label's decision is that of `identify` on its speech, so it tells whom an unknown voice is
    closest to. There are none if nobody is enrolled.
    """

    turns: list[Turn]
    seconds: float
    decisions: dict[str, Decision]

    @property
    def labels(self) -> list[str]:
        """Everybody who speaks, in the order in which they begin."""
        return list(dict.fromkeys(turn.label for turn in self.turns))


@torch.no_grad()
def diarize(
    system: SpeakerSystem,
    audio: Audio,
    sample_rate: int | None = None,
    n_speakers: int | None = None,
    threshold: float | None = None,
    on_progress: Callable[[float, float], Any] = lambda seconds, total: None,
) -> Diarization:
    """Who speaks when. `on_progress` is told of each so many seconds done, and of their total."""
    require_speaker_count(n_speakers)
    if threshold is not None:
        decisions.log_odds(threshold)
    system.require_audio()
    background = _background(system.front_end.anchor.device)
    judge = system if isinstance(system.front_end, EmbeddingFrames) else background
    lowest_rate = max(own.front_end.lowest_rate for own in (system, background))

    with opened(audio, sample_rate) as sound, spooled(sound, RATE, lowest_rate) as spool:
        blocks = speech_blocks(spool, background, lambda done: on_progress(done, spool.seconds))
        if not len(blocks.places):
            return Diarization([], spool.seconds, {})
        identify = _identifier(system, spool, threshold) if system.labels else None
        clusters = cluster(blocks, n_speakers or 1)
        voices = join_clusters(judge, spool, blocks, clusters, n_speakers, identify)
        in_order = list(dict.fromkeys(voices.tolist()))
        found = {own: identify(blocks.places[voices == own]) for own in in_order if identify}
    names = voice_names(in_order, found, system.labels, keep_apart=n_speakers is not None)
    labels = [names[voice] for voice in voices.tolist()]
    turns = turns_of(blocks.is_speech, blocks.places.numpy(), labels, spool.seconds)
    surest_last = sorted(found, key=lambda voice: found[voice].posterior)
    return Diarization(turns, spool.seconds, {names[voice]: found[voice] for voice in surest_last})


def require_speaker_count(n_speakers: Any) -> None:
    """Refuse anything but None, or a number of speakers that can be looked for."""
    is_count = isinstance(n_speakers, Integral) and 1 <= int(n_speakers) <= MAX_SPEAKERS
    if n_speakers is not None and not is_count:
        raise InputError(f"n_speakers is a count from 1 to {MAX_SPEAKERS}, not {n_speakers!r}.")


def voice_names(
    voices: list[int], found: dict[int, Decision], enrolled: list[str], keep_apart: bool
) -> dict[int, str]:
    """Each voice's name, or else unknown_1, unknown_2 and so on, in the order given.

    Two voices may get one name, unless they must be kept apart. Then the surer one has it.
    """
    names: dict[int, str] = {}
    for voice in sorted(found, key=lambda voice: -found[voice].score):
        if found[voice].known and not (keep_apart and found[voice].label in names.values()):
            names[voice] = found[voice].label
    unused = (name for n in count(1) if (name := f"{UNKNOWN}_{n}") not in enrolled)
    return {voice: names.get(voice) or next(unused) for voice in voices}


def _identifier(
    system: SpeakerSystem, spool: Spool, threshold: float | None
) -> Callable[[Tensor], Decision]:
    """Identifies the blocks at some places. It hears the same blocks only once."""

    @cache
    def identify(places: tuple[int, ...]) -> Decision:
        return system.identify(heard_by(system, spool, torch.tensor(places)), threshold)[0]

    return lambda places: identify(tuple(places.tolist()))


@cache
def _background(device: torch.device) -> SpeakerSystem:
    """It finds the turns for every model, since it is fast and knows many voices and channels."""
    return shipped_background("smp_ubm").to(device)
