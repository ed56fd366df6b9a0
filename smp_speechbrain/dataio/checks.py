"""The check before training: sources, times, ids and labels."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from smp_speechbrain.dataio.audio import (
    AudioInfo,
    check_duration,
    clip_end,
    describe,
    recording_info,
)
from smp_speechbrain.dataio.clips import Clip, Split, corpus_clips
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.kaldi import DEFAULT_FRAME_SECONDS, read_features


def header(clip: Clip, findings: Findings) -> AudioInfo | None:
    """The rate and duration of a clip's source, read once. None, and a problem, if unreadable."""
    if clip.source not in findings.headers:
        findings.headers[clip.source] = None
        frame_seconds = findings.frame_seconds or DEFAULT_FRAME_SECONDS
        with findings.collect("unreadable files"):
            findings.headers[clip.source] = (
                AudioInfo(0, len(read_features(clip)) * frame_seconds)
                if clip.kind == "features"
                else recording_info(replace(clip, channel=None))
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
                "Remove or rename one. If it is in several folds, make its lines agree.",
            )
        info = header(clip, findings)
        if info and clip.channel is not None and clip.channel >= info.channels:
            findings.problem(
                "tables",
                f"{describe(clip)}: the recording has {info.channels} channel(s), counted from 0. "
                "Correct the channel.",
            )
        if info and (tokens or clip.start or clip.end is not None):
            with findings.collect("times"):
                end = clip_end(clip, info.seconds)
                if not tokens:
                    check_duration(end - clip.start, describe(clip))
                if end != clip.end and (tokens or clip.end is not None):
                    clip = replace(clip, end=end)
        checked.append(clip)
    return checked


def check_labels(splits: list[Split], findings: Findings, strangers: bool, advice: str) -> None:
    """Every clip needs a label, and without `strangers` every tested label needs training.

    `advice` tells the user where labels belong.
    """
    labels = Counter(clip.label for clip in corpus_clips(splits))
    if "" in labels:
        findings.problem(
            "labels",
            f"{findings.folder}: {labels['']:,} utterances have no label. {advice}",
        )
        return
    if len(labels) < 2 or not all(split.train and split.test for split in splits):
        findings.problem(
            "labels",
            f"{findings.folder}: needs at least two labels, and clips both to train and to test. "
            f"Labels found: {listing(sorted(labels))}. Add recordings.",
        )
        return
    if len(splits) == 1:
        cause = "Add training recordings of it"
    elif len({clip.speaker for clip in corpus_clips(splits)}) == 1:
        cause = "All its tokens fall in one fold. Add more of them"
    else:
        cause = "All its speakers fall in one fold. Add it for more speakers"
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
