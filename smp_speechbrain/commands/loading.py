"""What the commands that use a saved model share: opening it, and its input."""

from collections.abc import Sequence
from typing import Any

from smp_speechbrain.dataio.audio import clip_end, read_clip, read_recording
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.kaldi import read_features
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


def file_features(system: System, path: str) -> Batch:
    """What the model sees of a whole file."""
    return system.features([Excerpt(system.read(path))])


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
