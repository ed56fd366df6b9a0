"""A user's `DynamicItemDataset` or DataLoader, as the clips that a task's Brain works on.

Whatever the dataset's pipeline makes of the audio is what gets trained on. Audio that it has
changed is written to a file, so that features are extracted once and a stopped run can resume.
"""

import hashlib
import random
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from speechbrain.dataio.batch import PaddedBatch, PaddedData
from torch.utils.data import DataLoader

from smp_speechbrain.corpora import checked_clips
from smp_speechbrain.dataio import atomic
from smp_speechbrain.dataio.audio import conform, read_clip
from smp_speechbrain.dataio.clips import Clip, all_clips
from smp_speechbrain.dataio.manifest_entries import LabelKey, clip_of, frame_seconds_of, rate_read
from smp_speechbrain.dataio.names import tidy_name
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.features import FeatureStore
from smp_speechbrain.lobes.frames import FrontEnd

LENGTH_SLACK = 2  # samples, for the rounding of a stretch's ends


class ClipMaker:
    """Items have an `id`, a `sig` at the front end's rate or a manifest's `wav`, and their labels.

    An item's own `sample_rate` says that its `sig` has another rate. `label_key` is `spk_id` or
    `label`. With `tokens`, a `sig` may be the whole recording that the manifest's stretch lies in.
    """

    def __init__(
        self,
        store: FeatureStore,
        front_end: FrontEnd,
        label_key: LabelKey,
        tokens: bool,
        allow_pipes: bool,
    ) -> None:
        self.store, self.label_key = store, label_key
        self.sample_rate, self.lowest_rate = front_end.sample_rate, front_end.lowest_rate
        self.tokens, self.allow_pipes = tokens, allow_pipes
        self.frame_seconds: float | None = None
        self.rates: dict[str, int] = {}

    def clips(self, data: Any, seed: int) -> list[Clip]:
        """The checked clips of a dataset, a DataLoader, `PaddedBatch`es or a list of clips.

        `seed` fixes whatever is random in the dataset's pipeline.
        """
        if isinstance(data, Sequence) and all(isinstance(item, Clip) for item in data):
            known = all(clip.source in self.store.seconds for clip in data)
            return list(data) if known else self._checked(data)
        dataset = getattr(data, "dataset", data)
        entries = {id: dataset.data[id] for id in getattr(dataset, "data_ids", ())}
        listed = [
            clip_of(id, entry, self.label_key, allow_pipes=self.allow_pipes)
            for id, entry in entries.items()
            if "wav" in entry
        ]
        shifts = map(frame_seconds_of, (entry for entry in entries.values() if "wav" in entry))
        self.frame_seconds = next(shifts, None)
        by_id = {clip.id: clip for clip in self._checked(listed)} if listed else {}
        with _seeded(zlib.crc32(ascii([seed, *entries]).encode())):
            clips = [self._clip(item, by_id, entries) for item in _items(data)]
        if all(by_id.get(clip.id) is clip for clip in clips):
            return sorted(clips, key=lambda clip: clip.id)
        return self._checked(clips)

    def _checked(self, clips: Sequence[Clip]) -> list[Clip]:
        corpus = checked_clips(clips, self.tokens, self.frame_seconds)
        self.store.add(corpus)
        self.rates |= {source: info.rate for source, info in corpus.headers.items()}
        return all_clips(corpus.splits[0])

    def _clip(self, item: dict[str, Any], listed: dict[str, Clip], entries: Mapping) -> Clip:
        if "id" not in item:
            raise InputError("A dataset needs the output key `id`. Add it with set_output_keys.")
        id = str(item["id"])
        clip = listed.get(id)
        if clip is None and "wav" in item and "sig" not in item:
            return clip_of(id, item, self.label_key, allow_pipes=self.allow_pipes)
        if clip is None and "sig" not in item:
            raise InputError(f"{id}: has no audio. Give the dataset a `sig` or a `wav`.")
        names = item if clip else {**entries.get(id, {}), **item}
        clip = clip or Clip(id, "", "", "")
        speaker, label = (names.get(key) for key in ("spk_id", self.label_key))
        speaker = tidy_name(str(speaker)) if isinstance(speaker, str | int) else clip.speaker
        label = tidy_name(str(label)) if isinstance(label, str | int) else clip.label
        if (speaker, label) != (clip.speaker, clip.label):
            clip = replace(clip, speaker=speaker, label=label)
        if "sig" not in item or clip.kind == "features":
            return clip
        sig = torch.as_tensor(item["sig"]).detach().float().cpu().numpy()
        return self._with_audio(clip, sig, int(item.get("sample_rate") or self._rate_of(clip, sig)))

    def _rate_of(self, clip: Clip, sig: np.ndarray) -> int:
        """The system's rate, or the recording's own, as SpeechBrain's `read_audio` leaves it."""
        if not clip.source or self.rates[clip.source] == self.sample_rate:
            return self.sample_rate
        own_rate, lengths = self.rates[clip.source], [self.store.duration(clip)]
        if self.tokens:
            lengths.append(self.store.seconds[clip.source])

        def fits(rate: int) -> bool:
            return any(abs(len(sig) - seconds * rate) <= LENGTH_SLACK for seconds in lengths)

        if fits(own_rate):
            return own_rate
        asked = rate_read(clip)
        if asked == self.sample_rate or (asked is None and fits(self.sample_rate)):
            return self.sample_rate
        raise InputError(
            f"{clip.id}: its sig may be at the recording's {own_rate} Hz or at the system's "
            f"{self.sample_rate} Hz, since the pipeline changed its length. Read it with "
            f"read_wav at {self.sample_rate} Hz, or give the dataset the output key `sample_rate`."
        )

    def _with_audio(self, clip: Clip, sig: np.ndarray, rate: int) -> Clip:
        """The clip itself if `sig` is its own audio, and otherwise a clip of `sig`."""
        is_whole = False
        if clip.source:
            whole_length = self.store.seconds[clip.source] * rate
            is_whole = self.tokens and abs(len(sig) - whole_length) <= LENGTH_SLACK
            own = (
                self.store.recording(clip, rate)
                if is_whole
                else read_clip(clip, rate, min(rate, self.lowest_rate))
            )
            if sig.shape == own.shape and np.allclose(sig - sig.mean(), own - own.mean(), 0, 1e-6):
                return clip
        samples = conform(
            sig, rate, self.sample_rate, f"The sig of {clip.id}", False, self.lowest_rate
        )
        name = hashlib.sha256(samples.tobytes() + str(self.sample_rate).encode()).hexdigest()[:24]
        path = Path(self.store.folder, "audio", f"{name}.wav").absolute()
        if not path.exists():
            with atomic.replacing(path) as scratch:
                soundfile.write(scratch, samples, self.sample_rate, "FLOAT", format="WAV")
        moved = replace(clip, source=str(path), kind="audio", channel=None, output=None)
        return moved if is_whole else moved.whole()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, and restore them afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            for set_seed in (torch.default_generator.manual_seed, np.random.seed, random.seed):
                set_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _items(data: Any) -> Iterator[dict[str, Any]]:
    if isinstance(data, PaddedBatch):
        data = [data]
    is_indexed = hasattr(data, "__getitem__") and not isinstance(data, DataLoader)
    for item in (data[i] for i in range(len(data))) if is_indexed else data:
        if isinstance(item, PaddedBatch):
            yield from _unpadded(item)
        elif isinstance(item, dict) and not isinstance(item.get("id"), list):
            yield item
        else:
            raise InputError(
                "Give a DynamicItemDataset, or a DataLoader with collate_fn=PaddedBatch."
            )


def _unpadded(batch: PaddedBatch) -> Iterator[dict[str, Any]]:
    known = ("id", "sig", "sample_rate", "wav", "spk_id", "label")
    keys = [key for key in known if hasattr(batch, key)]
    for row in range(len(batch)):
        item = {}
        for key in keys:
            value = getattr(batch, key)
            if isinstance(value, PaddedData):
                item[key] = value.data[
                    row, : round(float(value.lengths[row]) * value.data.shape[1])
                ]
            elif isinstance(value, list):
                item[key] = value[row]
            elif isinstance(value, torch.Tensor):
                item[key] = value[row].item()
        yield item
