"""Vowel tokens from label files beside recordings: their speakers and their division."""

import os
import re
from dataclasses import replace

from smp_speechbrain.dataio import timit
from smp_speechbrain.dataio.checks import all_clips, untrained_labels
from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.layouts import Layout
from smp_speechbrain.dataio.splits import speaker_folds
from smp_speechbrain.dataio.textgrid import read_tier
from smp_speechbrain.dataio.tokens import cut_tokens, normalise
from smp_speechbrain.dataio.tree import Tree
from smp_speechbrain.errors import InputError


def labelled_tokens(
    tree: Tree,
    layout: Layout,
    suffix: str,
    tier: str | None,
    speaker_pattern: str | None,
    findings: Findings,
) -> list[Clip]:
    """Every labelled interval in the tree's .phn files or TextGrids."""
    label_files = {entry.path: path for entry, path in tree.pairs(suffix, findings)}
    clips = [clip for clip in all_clips(layout.sides) if clip.source in label_files]
    is_timit = layout.kind == "timit"
    if is_timit and layout.sides.test:
        shared = [clip.id for clip in clips if timit.sentence_kind(clip) == "sa"]
        findings.left_out("SA sentences, which every speaker reads", shared)
        clips = [clip for clip in clips if timit.sentence_kind(clip) != "sa"]
    if speaker_pattern is not None:
        clips = _name_by_pattern(clips, speaker_pattern, tree, findings)
    elif not all(clip.speaker for clip in clips):
        clips = [replace(clip, speaker=clip.speaker or _name_prefix(clip)) for clip in clips]
        findings.notes.append(
            "Speakers are named by file names up to the first _ or -: "
            f"{listing(sorted({clip.speaker for clip in clips}), 10)}. "
            "Set speaker_pattern if that is wrong."
        )
    tokens = []
    for clip in clips:
        with findings.collect("label files"):
            if suffix == "phn":
                tokens += timit.phn_tokens(clip, label_files[clip.source], is_timit, findings)
            else:
                tokens += cut_tokens(clip, read_tier(label_files[clip.source], tier))
    return tokens


def own_division(layout: Layout, tokens: list[Clip]) -> Split:
    """Put each token on the side of its utterance (Kaldi) or of its recording."""

    def key(clip: Clip) -> tuple[str, str]:
        return clip.source, clip.id if layout.kind == "kaldi" else ""

    sides = [set(map(key, s)) for s in (layout.sides.train, layout.sides.test, layout.sides.valid)]
    return Split(*([token for token in tokens if key(token) in side] for side in sides))


def folds(tokens: list[Clip], drop_rare: bool, findings: Findings) -> list[Split]:
    """Speaker-disjoint folds. With `drop_rare`, labels that one fold monopolises are left out."""
    splits = speaker_folds(tokens)
    if len(splits) == 1:
        findings.problem(
            "labels",
            f"{findings.folder}: has only the speaker {tokens[0].speaker!r}, and testing needs "
            "another. Use a folder for each speaker, or set speaker_pattern.",
        )
        findings.raise_problems()
    rare = untrained_labels(splits)
    kept = [token for token in tokens if token.label not in rare]
    if not (drop_rare and rare and len({token.speaker for token in kept}) > 1):
        return splits
    findings.notes.append(
        f"Left out labels with too few speakers to both train and test: {listing(rare)}."
    )
    return folds(kept, drop_rare, findings)


def _name_prefix(clip: Clip) -> str:
    stem = clip.id.rpartition("/")[2]
    return re.split(r"[_-]", stem)[0] or stem


def _name_by_pattern(clips: list[Clip], pattern: str, tree: Tree, findings: Findings) -> list[Clip]:
    advice = "Give a regular expression whose first group is the speaker, such as '^([^_]+)_'."
    try:
        regex = re.compile(normalise(pattern))
    except re.error as error:
        raise InputError(f"speaker_pattern {pattern!r}: {error}. {advice}") from None
    if not regex.groups:
        raise InputError(f"speaker_pattern {pattern!r}: has no group. {advice}")
    named = []
    for clip in clips:
        path = normalise(os.path.relpath(clip.source, tree.root).replace(os.sep, "/"))
        match = regex.search(path)
        if match and match[1]:
            named.append(replace(clip, speaker=match[1]))
        else:
            findings.problem("speakers", f"{path}: does not match {pattern!r}. {advice}")
    return named
