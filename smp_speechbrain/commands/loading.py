"""What the commands that use a saved model share: opening it, and its input."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from smp_speechbrain.commands.inputs import Recording
from smp_speechbrain.dataio.audio import clip_end, read_clip, read_recording
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.kaldi import read_features
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import usable_device


def load(model: str, device: str, allow_code: bool, action: str, *tasks: str) -> Any:
    """A saved system, which must come from one of the tasks that can do `action`."""
    system = storage.load_system(model, usable_device(device), allow_code)
    require_task(system, action, *tasks)
    return system


def require_task(system: System, action: str, *tasks: str) -> None:
    if system.task not in tasks:
        raise system.wrong_task(action, *tasks)


class Reader:
    """Reads a command's recordings for a system, one after another."""

    def __init__(self, system: System, recordings: Sequence[Recording]) -> None:
        if any(own.has_audio for own in recordings):
            system.require_audio()  # once, and not for each file
        self.system = system
        # Tokens are analysed within their recording, which the next token usually shares.
        self._whole = lru_cache(1)(lambda clip: read_recording(clip, system.sample_rate))

    def excerpt(self, recording: Recording) -> Excerpt:
        """The audio at the system's rate, or the stored features."""
        clip, front_end = recording.clip, self.system.front_end
        if clip and not recording.has_audio:
            if front_end.sample_rate:
                raise InputError(f"{clip.id}: is in a feats.scp, and the model needs a wav.scp.")
            return Excerpt(read_features(clip))
        if clip and front_end.in_context and clip != clip.whole():
            samples = self._whole(replace(clip.whole(), id="", speaker="", label="", overlap=None))
            return Excerpt(
                samples, clip.start, clip_end(clip, len(samples) / front_end.sample_rate)
            )
        return Excerpt(self.system.listen(recording.audio))

    def features(self, recording: Recording) -> Batch:
        """What the model sees of it."""
        return self.system.features([self.excerpt(recording)])


def clip_features(system: System, clips: Sequence[Clip]) -> Batch:
    """What the model sees of clips from one recording."""
    if clips[0].kind == "features":
        return system.features([Excerpt(read_features(clip)) for clip in clips])
    rate = system.sample_rate
    if not system.front_end.in_context:
        lowest = system.front_end.lowest_rate
        return system.features([Excerpt(read_clip(clip, rate, lowest)) for clip in clips])
    samples = read_recording(clips[0], rate)
    return system.features(
        [Excerpt(samples, clip.start, clip_end(clip, len(samples) / rate)) for clip in clips]
    )
