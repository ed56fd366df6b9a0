"""Finding audio that is both trained on and held out, under any name and in any container."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

from smp_speechbrain.dataio.audio import describe, sample_blocks
from smp_speechbrain.dataio.clips import Clip, Split, corpus_clips
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.kaldi import read_features
from smp_speechbrain.errors import InputError

MIN_OVERLAP_SECONDS = 0.001  # less is rounding
PROBE_SECONDS = 0.05  # from the middle of a recording; enough to tell most of them apart


def check_leaks(splits: list[Split], findings: Findings, tokens: bool = False) -> None:
    """Report each stretch of audio that a split both trains on and holds out.

    The `tokens` of two people who talk at once in one recording are not a leak.
    """
    if not any(split.test for split in splits):
        return
    original = _originals(splits, findings)
    leaks: set[tuple[str, ...]] = set()
    for split in splits:
        by_audio = defaultdict(list)
        for held_out, clips in enumerate((split.train, split.test + split.valid)):
            for clip in clips:
                by_audio[original.get(clip.source, clip.source)].append((bool(held_out), clip))
        for group in by_audio.values():
            for first, second in _overlaps(group):
                talking_at_once = first.source == second.source and first.speaker != second.speaker
                if not (tokens and talking_at_once):
                    leaks.add(tuple(sorted((describe(first), describe(second)))))
    for one, other in sorted(leaks):
        findings.problem(
            "leaks",
            f"{one} and {other}: the same audio is in both training and test. Remove one.",
        )


def _overlaps(group: list[tuple[bool, Clip]]) -> Iterator[tuple[Clip, Clip]]:
    """Sweep one recording's clips by start, keeping each track's clip that reaches furthest."""
    if len({held_out for held_out, _ in group}) == 1:
        return
    furthest: dict[tuple[bool, str, int | None], tuple[float, Clip]] = {}
    for held_out, clip in sorted(group, key=lambda item: item[1].start):
        for (other_held_out, _, channel), (other_end, other) in furthest.items():
            same_signal = channel == clip.channel or None in (channel, clip.channel)
            overlapping = other_end - clip.start > MIN_OVERLAP_SECONDS
            if other_held_out != held_out and same_signal and overlapping:
                yield other, clip
        track, end = (held_out, *clip.recording), float("inf") if clip.end is None else clip.end
        if track not in furthest or end > furthest[track][0]:
            furthest[track] = end, clip


def _originals(splits: list[Split], findings: Findings) -> dict[str, str]:
    """Map sources with the same samples to one of them. Each test is dearer than the last."""
    sides: dict[str, set[tuple[int, bool]]] = defaultdict(set)
    for fold, split in enumerate(splits):
        for held_out, clips in enumerate((split.train, split.test + split.valid)):
            for clip in clips:
                sides[clip.source].add((fold, bool(held_out)))

    def could_leak(group: list[Clip]) -> bool:
        found = set().union(*(sides[clip.source] for clip in group))
        return len(group) > 1 and any((fold, not held_out) in found for fold, held_out in found)

    def size(clip: Clip) -> Hashable:
        info = findings.headers[clip.source]
        return info and (info.rate, info.seconds)

    readable = {c.source: c for c in corpus_clips(splits) if findings.headers[c.source]}
    groups = [[readable[source] for source in sorted(readable)]]
    tests: list[Callable[[Clip], Hashable]] = [size, partial(_middle_digest, findings), _digest]
    for test in tests:
        alike = defaultdict(list)
        for index, group in enumerate(groups):
            for clip in group:
                alike[index, test(clip.whole())].append(clip)
        groups = list(filter(could_leak, alike.values()))
    return {clip.source: group[0].source for group in groups for clip in group}


def _middle_digest(findings: Findings, recording: Clip) -> Hashable:
    info = findings.headers[recording.source]
    if not info or not info.rate:
        return None
    start = max(0.0, info.seconds - PROBE_SECONDS) / 2
    return _digest(replace(recording, start=start, end=start + PROBE_SECONDS))


def _digest(clip: Clip) -> Hashable:
    """Of the samples, mixed to mono. Damaged audio, which is reported when read, has its own."""
    digest = hashlib.sha256()
    try:
        if clip.kind == "features":
            return hashlib.sha256(read_features(clip).tobytes()).digest()
        for block in sample_blocks(clip):
            digest.update(block.mean(axis=1).tobytes())
    except InputError:
        return clip.source
    return digest.digest()
