"""One walk over a corpus folder. Every layout is recognised from paths below that folder."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.errors import InputError

# Of one recording under several suffixes, a lossless copy is read.
LOSSLESS_SUFFIXES = frozenset(
    {"wav", "wave", "rf64", "w64", "flac", "sph", "nist", "aif", "aiff", "aifc", "au", "caf"}
)
AUDIO_SUFFIXES = LOSSLESS_SUFFIXES | {
    *("mp3", "mp2", "ogg", "oga", "opus", "m4a", "m4b", "aac", "wma", "amr", "mka", "weba"),
    *("mp4", "m4v", "mov", "3gp", "webm", "mkv", "avi", "wmv"),  # videos
    *("wv1", "wv2"),  # SPHERE, usually shorten-compressed
}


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
        both = [audio[entry.name], entry] if entry.name in audio else [entry]
        *unused, audio[entry.name] = sorted(both, key=_is_lossless)  # or else the later name
        copies += [os.path.relpath(copy.path, tree.root) for copy in unused]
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
    shared = len(_common_folders(entries))
    return [entry._replace(folders=entry.folders[shared:]) for entry in entries]


def folders_without_audio(tree: Tree, depth: int) -> list[str]:
    """The folders, `depth` below the one that all recordings share, that hold only other files."""
    depth += len(_common_folders(tree.audio))
    heard = {entry.folders[:depth] for entry in tree.audio}
    parents = {folders[: depth - 1] for folders in heard}
    others = {entry.folders[:depth] for entries in tree.others.values() for entry in entries}
    silent = [own for own in others - heard if len(own) == depth and own[:-1] in parents]
    return sorted("/".join(folders) for folders in silent)


def _common_folders(entries: list[Entry]) -> Sequence[str]:
    return os.path.commonprefix([entry.folders for entry in entries])  # noqa: RUF071


def _is_lossless(entry: Entry) -> bool:
    return entry.path.rpartition(".")[2].lower() in LOSSLESS_SUFFIXES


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
    names = {name for name, _, _ in children}
    for name, child, is_folder in sorted(children):
        if name.startswith(".") or name == "__MACOSX":
            continue
        composed = unicodedata.normalize("NFC", name)  # macOS decomposes accents
        name = name if composed in names else composed  # two files must not become one
        if not is_folder:
            yield child, folders, name
        elif recursive:
            yield from _walk(child, (*folders, name), ancestors | {real}, recursive)
