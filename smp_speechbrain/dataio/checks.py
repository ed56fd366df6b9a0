"""The check before training. It reads headers and sizes, and decodes no audio."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from smp_speechbrain.dataio.audio import (
    AudioInfo,
    check_duration,
    clip_end,
    describe,
    recording_info,
)
from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.kaldi import read_features

FEATURE_FRAME_SECONDS = 0.01  # Kaldi's default shift; an archive does not record it
_MIN_OVERLAP_SECONDS = 0.001  # less is rounding


def header(clip: Clip, findings: Findings) -> AudioInfo | None:
    """The rate and duration of a clip's source, read once. None, and a problem, if unreadable."""
    if clip.source not in findings.headers:
        findings.headers[clip.source] = None
        with findings.collect("unreadable files"):
            findings.headers[clip.source] = (
                AudioInfo(0, len(read_features(clip)) * FEATURE_FRAME_SECONDS)
                if clip.kind == "features"
                else recording_info(clip)
            )
    return findings.headers[clip.source]


def check_clips(clips: Iterable[Clip], findings: Findings, tokens: bool = False) -> list[Clip]:
    """Check sources, times and ids. Returns the clips sorted, with ends inside their recordings.

    Tokens are analysed within their recording, so they may be short, and each gets an `end`.
    """
    checked: list[Clip] = []
    for clip in sorted(clips, key=lambda clip: clip.id):
        if checked and checked[-1].id == clip.id:
            findings.problem(
                "ids",
                f"{clip.source}: duplicate id {clip.id}, also given to {checked[-1].source}. "
                "Remove or rename one.",
            )
        info = header(clip, findings)
        if info and (tokens or clip.start or clip.end is not None):
            with findings.collect("times"):
                end = clip_end(clip, info.seconds)
                if not tokens:
                    check_duration(end - clip.start, describe(clip))
                if end != clip.end and (tokens or clip.end is not None):
                    clip = replace(clip, end=end)
        checked.append(clip)
    return checked


def check_labels(splits: list[Split], findings: Findings, strangers: bool = False) -> None:
    """Every clip needs a label, and without `strangers` every tested label needs training."""
    labels = Counter(clip.label for clip in all_clips(splits[0]))
    if "" in labels:
        findings.problem(
            "labels",
            f"{findings.folder}: {labels['']:,} utterances have no label. A Kaldi data directory "
            "needs utt2spk for speakers, and text for words or vowels.",
        )
        return
    if len(labels) < 2 or not all(split.train and split.test for split in splits):
        findings.problem(
            "labels",
            f"{findings.folder}: needs at least two labels, and clips both to train and to test. "
            f"Labels found: {listing(sorted(labels))}. Add recordings.",
        )
        return
    cause = (
        "Add training recordings of it"
        if len(splits) == 1
        else "All its speakers fall in one fold. Add it for more speakers"
    )
    for label in () if strangers else untrained_labels(splits):
        findings.problem(
            "labels",
            f"{findings.folder}: the label {label!r} is tested but never trained on. "
            f"{cause}, or leave it out.",
        )


def untrained_labels(splits: list[Split]) -> list[str]:
    missing: set[str] = set()
    for split in splits:
        missing |= {c.label for c in split.test + split.valid} - {c.label for c in split.train}
    return sorted(missing)


def check_leaks(splits: list[Split], findings: Findings) -> None:
    """No stretch of audio may be both trained on and held out, under any file name."""
    if not any(split.test for split in splits):
        return
    readable = [clip for clip in all_clips(splits[0]) if findings.headers[clip.source]]
    original = _originals({clip.source for clip in readable if clip.kind == "audio"})
    leaks: set[tuple[str, ...]] = set()
    for split in splits:
        by_audio = defaultdict(list)
        for held_out, clips in enumerate((split.train, split.test + split.valid)):
            for clip in clips:
                by_audio[original.get(clip.source, clip.source)].append((held_out, clip))
        for group in by_audio.values():
            leaks.update(_overlaps(group))
    for first, second in sorted(leaks):
        findings.problem(
            "leaks",
            f"{first} and {second}: the same audio is in both training and test. Remove one.",
        )


def all_clips(split: Split) -> list[Clip]:
    return split.train + split.valid + split.test


def _overlaps(group: list[tuple[int, Clip]]) -> Iterable[tuple[str, ...]]:
    """Sweep one recording's clips by start, keeping each side's clip that reaches furthest."""
    furthest: dict[int, tuple[float, Clip]] = {}
    for side, clip in sorted(group, key=lambda item: item[1].start):
        other = furthest.get(1 - side)
        if other and other[0] - clip.start > _MIN_OVERLAP_SECONDS:
            yield tuple(sorted((describe(other[1]), describe(clip))))
        end = float("inf") if clip.end is None else clip.end
        if side not in furthest or end > furthest[side][0]:
            furthest[side] = end, clip


def _originals(paths: set[str]) -> dict[str, str]:
    """Map each link or byte-identical copy to one path. Each test is dearer than the last."""
    groups = [sorted(paths)]
    tests: list[Callable[[str], Hashable]] = [os.path.getsize, _middle_digest, _digest]
    for test in tests:
        alike = defaultdict(list)
        for index, group in enumerate(groups):
            for path in group:
                alike[index, test(path)].append(path)
        groups = [group for group in alike.values() if len(group) > 1]
    return {path: group[0] for group in groups for path in group}


def _middle_digest(path: str) -> int:
    with open(path, "rb", buffering=0) as file:
        file.seek(file.seek(0, os.SEEK_END) // 2)
        return hash(file.read(1024))


def _digest(path: str) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
