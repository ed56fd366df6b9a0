"""A recording's whole annotation as a grid, whether it is a TextGrid or TIMIT's .phn and .wrd."""

import os
from collections.abc import Sequence
from pathlib import Path

from smp_speechbrain.dataio.audio import AudioInfo
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.phn import TIMIT_SAMPLE_RATE, read_phn
from smp_speechbrain.dataio.praat import StoredGrid, Tier, read_stored_grid
from smp_speechbrain.dataio.praat_writing import with_tiers
from smp_speechbrain.dataio.tree import recording_stem

LABEL_SUFFIXES = (".TextGrid", ".textgrid", ".Textgrid", ".TEXTGRID", ".phn", ".PHN")


def label_file_of(clip: Clip) -> str:
    """The file that a token came from, or else the one beside its recording, or else ""."""
    if clip.label_file or clip.kind != "audio":
        return clip.label_file
    folder, name = os.path.split(clip.source)
    return _existing(os.path.join(folder, recording_stem(name)), LABEL_SUFFIXES)


def is_phn(path: str) -> bool:
    return path.lower().endswith(".phn")


def read_annotation(path: str, info: AudioInfo, tokens: Sequence[Clip]) -> StoredGrid:
    """A label file as a grid; for the path "", a grid with no tiers.

    A .phn file does not state its sample rate, so the times of its `tokens` decide.
    """
    if path and not is_phn(path):
        return read_stored_grid(path)
    tiers = []
    if path:
        rows = {"phones": read_phn(path)}
        words = _existing(path[: -len(".phn")], (".wrd", ".WRD"))
        if words and Path(words).read_bytes().strip():
            rows["words"] = read_phn(words)
        starts = {start for start, _, _ in rows["phones"]}
        rate = max(
            (info.rate, TIMIT_SAMPLE_RATE),
            key=lambda rate: sum(round(token.start * rate) in starts for token in tokens),
        )
        tiers = [_tier(name, own, rate, info.seconds) for name, own in rows.items()]
    return with_tiers(StoredGrid(0.0, info.seconds, []), tiers)


def _tier(name: str, rows: list[tuple[int, int, str]], rate: int, seconds: float) -> Tier:
    """Two of TIMIT's words may share a phone. A tier cannot show that, so the first word has it."""
    intervals, reached = [], 0.0
    for first, last, label in rows:
        start, end = max(first / rate, reached), seconds if last == -1 else last / rate
        if end > start:
            intervals.append((start, end, label))
            reached = end
    return Tier(name, intervals)


def _existing(stem: str, suffixes: Sequence[str]) -> str:
    return next((stem + suffix for suffix in suffixes if os.path.isfile(stem + suffix)), "")
