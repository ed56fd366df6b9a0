"""One walk over a corpus folder. Every layout is recognised from paths below that folder."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.errors import InputError

# The second line cannot be decoded. It is listed so that such files are reported, not ignored.
AUDIO_SUFFIXES = frozenset(
    {"wav", "flac", "sph", "nist", "ogg", "oga", "opus", "mp3", "aif", "aiff", "aifc", "au", "caf"}
    | {"m4a", "aac", "wma", "amr", "webm", "wv1", "wv2"}
)


class Entry(NamedTuple):
    """A file: its absolute path, its folders below the root, and its name without suffixes."""

    path: str
    folders: tuple[str, ...]
    stem: str

    @property
    def name(self) -> str:
        return "/".join((*self.folders, self.stem))


@dataclass
class Tree:
    """The recordings under `root`, and the other files by lower-case suffix."""

    root: Path
    audio: list[Entry] = field(default_factory=list)
    others: dict[str, list[Entry]] = field(default_factory=dict)

    def find(self, filename: str) -> list[Path]:
        """The files of this lower-case name, in any case and at any depth."""
        stem, _, suffix = filename.rpartition(".")
        return [Path(e.path) for e in self.others.get(suffix, []) if e.stem.lower() == stem]

    def pairs(self, suffix: str, findings: Findings) -> list[tuple[Entry, str]]:
        """Each recording with the path of the label file beside it."""
        labels = {entry.name.lower(): entry for entry in self.others.get(suffix.lower(), [])}
        found = [(entry, labels.get(entry.name.lower())) for entry in self.audio]
        findings.left_out(
            f"recordings with no .{suffix} file",
            [entry.name for entry, label in found if not label],
        )
        lone = labels.keys() - {entry.name.lower() for entry in self.audio}
        findings.left_out(
            f".{suffix} files with no recording", sorted(labels[key].name for key in lone)
        )
        return [(entry, label.path) for entry, label in found if label]


def scan(folder: PathLike, findings: Findings, recursive: bool = True) -> Tree:
    """List a folder in sorted order, following links and skipping hidden files."""
    tree = Tree(Path(os.path.abspath(folder)))
    if not tree.root.is_dir():
        raise InputError(f"{folder}: is not a folder. Give the folder that holds the corpus.")
    audio: dict[str, Entry] = {}
    copies = []
    for path, folders, filename in _walk(str(tree.root), (), frozenset(), recursive):
        stem, _, suffix = filename.rpartition(".")
        if not stem or suffix.lower() not in AUDIO_SUFFIXES:
            tree.others.setdefault(suffix.lower(), []).append(Entry(path, folders, stem))
            continue
        entry = Entry(path, folders, recording_stem(filename))
        if entry.name in audio:  # the later name wins: a converted copy, or .wav over .mp3
            copies.append(os.path.relpath(audio[entry.name].path, tree.root))
        audio[entry.name] = entry
    findings.left_out("recordings that are also there under another suffix", copies)
    tree.audio = list(audio.values())
    return tree


def recording_stem(filename: str) -> str:
    """The name that a recording shares with its label files.

    >>> recording_stem("SA1.WAV"), recording_stem("SA1.WAV.wav"), recording_stem("take.2.flac")
    ('SA1', 'SA1', 'take.2')
    """
    stem = filename.rpartition(".")[0]
    inner, _, inner_suffix = stem.rpartition(".")
    return inner if inner and inner_suffix.lower() in AUDIO_SUFFIXES else stem


def below_common_folder(entries: list[Entry]) -> list[Entry]:
    """Drop the leading folders that all entries share, so that nesting changes nothing."""
    shared = len(os.path.commonprefix([entry.folders for entry in entries]))  # noqa: RUF071
    return [entry._replace(folders=entry.folders[shared:]) for entry in entries]


def _walk(
    path: str, folders: tuple[str, ...], ancestors: frozenset[str], recursive: bool
) -> Iterator[tuple[str, tuple[str, ...], str]]:
    real = os.path.realpath(path)
    if real in ancestors:  # a link back up
        return
    try:
        children = [(c.name, c.path, c.is_dir()) for c in os.scandir(path)]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Mend or remove it.") from None
    for name, child, is_folder in sorted(children):
        if name.startswith(".") or name == "__MACOSX":
            continue
        name = unicodedata.normalize("NFC", name)  # macOS decomposes accents
        if not is_folder:
            yield child, folders, name
        elif recursive:
            yield from _walk(child, (*folders, name), ancestors | {real}, recursive)
