"""A command's INPUT arguments as recordings, and going through them with a progress bar."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from smp_speechbrain.commands.printing import complain
from smp_speechbrain.corpora.undivided import is_single_set, listed_clips
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.given import Audio
from smp_speechbrain.dataio.tree import scan
from smp_speechbrain.errors import InputError

STANDARD_INPUT = ("-", "/dev/stdin")
BAR_DELAY_SECONDS = 1.0  # quicker work shows no bar


class Recording(NamedTuple):
    """Its `path` as the user knows it, and the `audio` to read: a path, a clip or an open file."""

    path: str
    audio: Audio

    @property
    def clip(self) -> Clip | None:
        """Its entry in a data directory or manifest, if it came from one."""
        return self.audio if isinstance(self.audio, Clip) else None

    @property
    def has_audio(self) -> bool:
        """False for an entry of a feats.scp."""
        return not (self.clip and self.clip.kind == "features")

    @property
    def stem(self) -> str:
        """A short name, which other recordings may share."""
        if self.clip:
            return self.clip.id
        return "stdin" if self.path in STANDARD_INPUT else Path(self.path).stem

    def fields(self) -> dict[str, Any]:
        """What tells it from the others in a line of output."""
        return {"path": self.path} | ({"id": self.clip.id} if self.clip else {})


@dataclass(frozen=True)
class Inputs:
    """Files, folders, Kaldi data directories, manifests and `-`, with the options to read them."""

    paths: Sequence[str]
    allow_pipes: bool = False
    data_root: str | None = None

    def recordings(self, whole: bool = False) -> list[Recording]:
        """Each file or listed utterance. With `whole`, the recordings that those are cut from."""
        if sum(path in STANDARD_INPUT for path in self.paths) > 1:
            raise InputError("Standard input holds one recording. Give - once.")
        return [own for path in self.paths for own in self._expanded(path, whole)]

    def _expanded(self, path: str, whole: bool) -> list[Recording]:
        if path in STANDARD_INPUT:
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped to standard input. Try: cat call.wav | ...")
            return [Recording(path, sys.stdin.buffer)]
        if not is_single_set(path):
            if not os.path.isdir(path):
                return [Recording(path, path)]
            tree = scan(path, findings := Findings(path))
            for note in findings.notes:
                print(note, file=sys.stderr)
            if tree.audio:
                names = (os.path.join(path, os.path.relpath(e.path, tree.root)) for e in tree.audio)
                return [Recording(name, name) for name in names]
        clips = listed_clips(path, self.allow_pipes, self.data_root, whole)
        return [Recording(clip.source, clip) for clip in clips]


def progress_bar(items: Iterable[Any] | None = None, unit: str = "file", **options: Any) -> tqdm:
    """A bar on standard error, if that is a terminal and the work takes a while."""
    return tqdm(items, unit=unit, disable=None, leave=False, delay=BAR_DELAY_SECONDS, **options)


def for_each(recordings: Sequence[Recording], work: Callable[[Recording], Any]) -> int:
    """Do the work for each. Bad ones are reported and the rest are done. Returns the status."""
    status = 0
    for recording in progress_bar(recordings):
        try:
            work(recording)
        except InputError as error:
            complain(error)
            status = 1
    return status


def distinct_names(recordings: Sequence[Recording]) -> list[str]:
    """A name for each that is safe in a file's name: its stem, and its folder if that is needed.

    >>> paths = ["mon/call.wav", "tue/call.wav", "tue/call.mp3", "tue/talk.wav"]
    >>> distinct_names([Recording(path, path) for path in paths])
    ['mon-call', 'tue-call', 'tue-call-2', 'talk']
    """
    uses = Counter(own.stem.casefold() for own in recordings)
    names = []
    for own in recordings:
        folder = Path(own.path).parent.name if uses[own.stem.casefold()] > 1 else ""
        name = f"{folder}-{own.stem}" if folder and not own.clip else own.stem
        names.append(file_name(name))
    return made_unique(names)


def file_name(name: str) -> str:
    """Without what would lead out of a folder, or could not be shown.

    >>> file_name("../a b")
    '.._a b'
    """
    return "".join(c if c.isprintable() and c not in "/\\" else "_" for c in name)


def made_unique(names: Iterable[str]) -> list[str]:
    """With a number after any that came before, in any case."""
    taken: dict[str, str] = {}
    last_number: Counter[str] = Counter()
    for name in names:
        unique = name
        while unique.casefold() in taken:
            last_number[name] += 1
            unique = f"{name}-{last_number[name] + 1}"
        taken[unique.casefold()] = unique
    return list(taken.values())
