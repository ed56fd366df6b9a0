"""LibriSpeech's tree: SPEAKER/CHAPTER/SPEAKER-CHAPTER-NUMBER.flac, and a transcript a chapter."""

import re
from pathlib import Path
from typing import NamedTuple

from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.errors import InputError

IDENTITY = Identity(
    name="librispeech",
    credit="LibriSpeech: Panayotov, Chen, Povey and Khudanpur 2015 (OpenSLR 12), CC BY 4.0.",
    phn_credit="Its phone boundaries are model-labelled, by forced alignment.",
)

_NAME = re.compile(r"(\d+)-(\d+)-\d+")


class Recording(NamedTuple):
    """One utterance. `text` is empty until the transcripts are read."""

    path: Path
    speaker: str
    chapter: str
    text: str = ""


def identity(clips: list[Clip]) -> Identity | None:
    """It is known by its file names, in a folder that is named after the speaker or the chapter."""

    def is_own(path: Path) -> bool:
        match = _NAME.fullmatch(path.stem)
        return bool(match and path.suffix == ".flac" and path.parent.name in match.groups())

    return IDENTITY if all(is_own(Path(source)) for source in {c.source for c in clips}) else None


def librispeech_recordings(folder: Path) -> list[Recording]:
    """Every SPEAKER-CHAPTER-NUMBER.flac below a folder, sorted as text."""
    matches = ((path, _NAME.fullmatch(path.stem)) for path in folder.absolute().rglob("*.flac"))
    recordings = [Recording(path, match[1], match[2]) for path, match in matches if match]
    if not recordings:
        raise InputError(f"{folder}: has no LibriSpeech recordings. Check the path.")
    return sorted(recordings, key=lambda own: (own.speaker, own.chapter, own.path.name))


def transcribed_recordings(folder: Path) -> list[Recording]:
    """The recordings that a SPEAKER-CHAPTER.trans.txt lists, with their words."""
    texts = {}
    for transcript in folder.rglob("*.trans.txt"):
        for line in transcript.read_text(encoding="utf-8-sig").splitlines():
            name, _, text = line.partition(" ")
            texts[name] = text
    recordings = librispeech_recordings(folder)
    if not any(own.path.stem in texts for own in recordings):
        raise InputError(f"{folder}: has no transcripts (*.trans.txt) of its recordings.")
    return [own._replace(text=texts[own.path.stem]) for own in recordings if own.path.stem in texts]
