"""Clips' audio and features, extracted once and shared out among the processes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from smp_speechbrain.brains.distributed import Share, from_first, gather_in_order
from smp_speechbrain.dataio import saved
from smp_speechbrain.dataio.audio import clip_cutter, read_clip, read_recording
from smp_speechbrain.dataio.cache import Dataset, digest, fingerprint, read_shard, shard_ranges
from smp_speechbrain.dataio.clips import Clip, Corpus
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.held import HeldAudio
from smp_speechbrain.dataio.kaldi import read_features
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.progress import progress
from smp_speechbrain.inference.description import fingerprint as module_fingerprint
from smp_speechbrain.lobes.frames import Excerpt, FrontEnd
from smp_speechbrain.mixture.batch import Batch

SHARD_SECONDS = 200.0
CONTEXT_SHARD_SECONDS = 1000.0  # tokens are a small part of their recordings
SHORT_SECONDS = 20.0  # a recording up to this length is decoded once for all its segments


class Degradation(NamedTuple):
    """`apply(samples, sample_rate, name)` changes audio, in a way that `key` identifies."""

    key: Any
    apply: Callable[[np.ndarray, int, str], np.ndarray]


class UnreadableClips(InputError):
    """Complaints about audio, which may be joined with others before they are reported."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(Findings("The corpus", {"audio": self.problems}).summary())


class FeatureStore:
    """Reads clips, and keeps their features in `folder` under names that follow their content."""

    def __init__(self, folder: Path, device: str = "cpu", quiet: bool = True) -> None:
        self.folder, self.device, self.quiet = folder, device, quiet
        self.seconds: dict[str, float] = {}
        self.noises: dict[Any, np.ndarray] = {}
        self._fingerprints: dict[str, Any] = {}
        self._audio = HeldAudio(folder)
        self._pool: dict[Clip, int] = {}
        self._pooled_features: dict[str, Dataset] = {}

    def add(self, corpus: Corpus) -> None:
        """Take the durations of a corpus's recordings, which its check has read."""
        self.seconds |= corpus.seconds

    def pool(self, clips: Sequence[Clip]) -> None:
        """Extract these clips' features together, so that all the folds share one copy."""
        self._pool = {clip: place for place, clip in enumerate(in_recording_order(clips))}
        self._pooled_features = {}

    def duration(self, clip: Clip) -> float:
        """A clip's length in seconds."""
        return (clip.end or self.seconds[clip.source]) - clip.start

    def identity(self, clips: Sequence[Clip]) -> list[Any]:
        """Values that change when these clips' audio does."""
        for clip in clips:
            if clip.source not in self._fingerprints:
                self._fingerprints[clip.source] = fingerprint(clip)
        return [(c.id, self._fingerprints[c.source], c.channel, c.start, c.end) for c in clips]

    def recording(self, clip: Clip, sample_rate: int) -> np.ndarray:
        """The whole recording that a clip comes from."""
        samples = self._audio.get((*clip.recording, sample_rate))
        if samples is None:
            samples = read_recording(clip, sample_rate)
            self._audio.put((*clip.recording, sample_rate), samples)
        return samples

    def training_speech(
        self, train: Sequence[Clip], held_out: Sequence[Clip], sample_rate: int
    ) -> Iterator[np.ndarray]:
        """The training recordings; of one that also holds test clips, only the training clips."""
        shared = {clip.source for clip in held_out}
        for clip in {c.id if c.source in shared else c.recording: c for c in train}.values():
            try:
                samples = self.recording(clip, sample_rate)
            except InputError:
                continue  # extracting the features reports it, together with the others
            if clip.source in shared:
                end = None if clip.end is None else round(clip.end * sample_rate)
                samples = samples[round(clip.start * sample_rate) : end]
            yield samples

    def features(
        self, front_end: FrontEnd, clips: Sequence[Clip], *changes: Degradation
    ) -> Dataset:
        """The front end's output for the clips, after any changes to their audio."""
        front_end.to(self.device)

        def extract(part: Sequence[Clip]) -> Batch:
            return front_end(self.excerpts(front_end, part, changes))

        key = digest(module_fingerprint(front_end), [change.key for change in changes])
        pool_places = [self._pool.get(clip, -1) for clip in clips] if self._pool else [-1]
        if -1 in pool_places:
            return self.cached(clips, key, extract, front_end.in_context)
        if key not in self._pooled_features:
            self._pooled_features[key] = self.cached(
                [*self._pool], key, extract, front_end.in_context
            )
        places = torch.full((len(self._pool),), -1)
        places[pool_places] = torch.arange(len(clips))
        return self._pooled_features[key].subset(places)

    def check_audio(self, front_end: FrontEnd, *sides: Sequence[Clip]) -> None:
        """Extract each side's features before training, so that one error lists all bad audio."""
        problems = []
        for clips in sides:
            try:
                self.features(front_end, clips)
            except UnreadableClips as error:
                problems += error.problems
        if problems:
            raise UnreadableClips(problems)

    def excerpts(
        self, front_end: FrontEnd, clips: Sequence[Clip], changes: Sequence[Degradation] = ()
    ) -> list[Excerpt]:
        """Read clips as the front end wants them. One error lists all that cannot be read."""
        rate, whole, findings = front_end.sample_rate, front_end.in_context, Findings("")

        def read(group: list[Clip]) -> dict[Any, np.ndarray]:
            """Clips of one recording, by id; or with `whole`, the recording."""
            found: dict[Any, np.ndarray] = {}
            cut = None
            for clip in group[:1] if whole else group:
                with findings.collect("audio"):
                    if clip.kind == "features":
                        samples = read_features(clip)
                    elif whole:
                        samples = self.recording(clip, rate)
                    elif len(group) > 1:
                        cut = cut or clip_cutter(clip, rate, front_end.lowest_rate)
                        samples = cut(clip)
                    else:
                        samples = read_clip(clip, rate, front_end.lowest_rate)
                    name = "/".join(Path(clip.source).parts[-2:]) if whole else clip.id
                    for change in changes if clip.kind != "features" else ():
                        samples = change.apply(samples, rate, name)
                    found[clip.recording if whole else clip.id] = samples
            return found

        groups = defaultdict(list)
        for clip in clips:
            is_short = self.seconds.get(clip.source, math.inf) <= SHORT_SECONDS
            groups[clip.recording if whole or is_short else clip.id].append(clip)
        audio: dict[Any, np.ndarray] = {}
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for found in pool.map(read, groups.values()):
                audio |= found
        if findings.problems:
            raise UnreadableClips(sorted(findings.problems["audio"]))
        return [
            Excerpt(audio[c.recording], c.start, c.end) if whole else Excerpt(audio[c.id])
            for c in clips
        ]

    def cached(
        self,
        clips: Sequence[Clip],
        key: Any,
        extract: Callable[[Sequence[Clip]], Batch],
        in_context: bool = False,
    ) -> Dataset:
        """`extract(some clips)` for all the clips, from disk where an earlier run left it."""
        if in_context:  # a recording counts once, so that its tokens share a shard
            again = [False] + [a.recording == b.recording for a, b in pairwise(clips)]
            whole = (self.seconds[clip.source] for clip in clips)
            seconds = [0 if same else length for same, length in zip(again, whole, strict=True)]
        else:
            seconds = [self.duration(clip) for clip in clips]
        spans = list(shard_ranges(seconds, CONTEXT_SHARD_SECONDS if in_context else SHARD_SECONDS))
        parts = [clips[span.start : span.stop] for span in spans]
        paths = [self.folder / f"{digest(key, self.identity(part))}.pt" for part in parts]
        missing = from_first(lambda: [i for i, path in enumerate(paths) if not path.exists()])
        complaints: list[list[str]] = []
        for i in progress(list(Share(missing)), "features", self.quiet or not missing, leave=False):
            try:
                saved.write_tensors(paths[i], extract(parts[i]).to("cpu").tensors())
                complaints.append([])
            except UnreadableClips as error:
                complaints.append(error.problems)
        if problems := [problem for own in gather_in_order(complaints) for problem in own]:
            raise UnreadableClips(problems)
        readers: list[Callable[[], Batch]] = [
            partial(read_shard, path, self.device) for path in paths
        ]
        indices = [torch.arange(span.start, span.stop) for span in spans]
        return Dataset(digest([path.stem for path in paths]), readers, indices)


def in_recording_order(clips: Iterable[Clip]) -> list[Clip]:
    """Sorted so that the tokens of a recording adjoin, and it is read once."""
    return sorted(clips, key=lambda clip: (clip.source, clip.channel or 0, clip.start, clip.id))
