"""Features computed once, kept on disk in shards, and read a shard at a time."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.kaldi import read_features
from smp_speechbrain.dataio.sources import open_source
from smp_speechbrain.mixture.batch import Batch

HELD_BYTES = 2**28  # each dataset keeps this much in memory between epochs

_STRING_OR_COMMENT = re.compile(
    r"""(?P<string>(?P<quote>"{3}|'{3}|"|')(?:\\.|.)*?(?P=quote))|#[^\n]*""", re.DOTALL
)


def digest(*parts: Any) -> str:
    """A name for a result that changes with these JSON values, and with the package's code."""
    text = json.dumps([_code_digest(), parts], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@cache
def _code_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = "".join(without_comments(path.read_text("utf-8")) for path in sources)
    return hashlib.sha256(code.encode()).hexdigest()


def without_comments(source: str) -> str:
    r"""Python without its comments and blank lines. `tokenize` would take a second for them all.

    >>> without_comments('a = "#"  # a sign\n\n# more\nb = 1\n')
    'a = "#"\nb = 1'
    """
    code = _STRING_OR_COMMENT.sub(lambda found: found["string"] or "", source)
    return "\n".join(filter(None, map(str.rstrip, code.splitlines())))


def fingerprint(clip: Clip) -> Any:
    """A value that changes when the clip's source does."""
    if clip.kind == "audio":
        status = os.stat(clip.source)
        return clip.source, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if clip.kind == "features":
        return hashlib.sha256(read_features(clip).tobytes()).hexdigest()
    with open_source(clip) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def shard_ranges(seconds: Sequence[float], limit: float) -> Iterator[range]:
    """Runs of clips with about `limit` seconds in each. A clip of 0 seconds joins the last one."""
    start, total = 0, 0.0
    for index, duration in enumerate(seconds):
        if duration and total and total + duration > limit:
            yield range(start, index)
            start, total = index, 0.0
        total += duration
    if start < len(seconds):
        yield range(start, len(seconds))


def read_shard(path: Path, device: str) -> Batch:
    """The batch in a shard's file."""
    return Batch.from_tensors(torch.load(path, map_location=device, weights_only=True))


@dataclass
class Dataset(Sequence[Batch]):
    """Batches that are read when asked for. `key` names their content.

    `indices[i]` says which clips the sequences of batch i are.
    """

    key: str
    readers: list[Callable[[], Batch]]
    indices: list[Tensor]
    _held: dict[int, Batch] = field(default_factory=dict, repr=False)
    _held_bytes: int = 0

    def __len__(self) -> int:
        return len(self.readers)

    def __getitem__(self, i: int) -> Batch:  # type: ignore[override]
        if i in self._held:
            return self._held[i]
        batch = self.readers[i]()
        size = sum(tensor.nbytes for tensor in batch.tensors().values())
        if self._held_bytes + size <= HELD_BYTES:
            self._held[i], self._held_bytes = batch, self._held_bytes + size
        return batch

    def __add__(self, other: "Dataset") -> "Dataset":
        key = digest(self.key, other.key)
        return Dataset(key, self.readers + other.readers, self.indices + other.indices)

    def every(self, step: int) -> "Dataset":
        """Every `step`-th batch."""
        if step == 1:
            return self
        return Dataset(digest(self.key, step), self.readers[::step], self.indices[::step])

    def mapped(self, change: Callable[[Batch, Tensor], Batch], name: Any) -> "Dataset":
        """Each batch after `change(batch, its clips' indices)`. `name` must identify the change."""

        def read(i: int) -> Batch:
            batch = self._held[i] if i in self._held else self.readers[i]()
            return change(batch, self.indices[i].to(batch.frames.device))

        readers: list[Callable[[], Batch]] = [partial(read, i) for i in range(len(self))]
        return Dataset(digest(self.key, name), readers, self.indices)

    def subset(self, places: Tensor) -> "Dataset":
        """Only the clips that have a place [clips] other than −1, numbered by that place."""
        chosen = self.labelled(places)
        unlabelled = chosen.mapped(lambda batch, _: replace(batch, labels=None), "subset")
        return Dataset(unlabelled.key, unlabelled.readers, [places[own] for own in chosen.indices])

    @property
    def order(self) -> list[int]:
        """The clip of each sequence, batch after batch."""
        return torch.cat(self.indices).tolist()

    def labelled(self, labels: Tensor) -> "Dataset":
        """With a class for each clip. Clips of class −1 are left out."""

        def label(batch: Batch, index: Tensor) -> Batch:
            batch = replace(batch, labels=labels.to(index.device)[index])
            kept = (batch.classes >= 0).nonzero()[:, 0]
            return batch if len(kept) == len(batch) else batch.select(kept)

        whole = self.mapped(label, hashlib.sha256(labels.numpy().tobytes()).hexdigest())
        indices = [index[labels[index] >= 0] for index in self.indices]
        used = [i for i, index in enumerate(indices) if len(index)]
        return Dataset(whole.key, [whole.readers[i] for i in used], [indices[i] for i in used])
