"""A folder in any supported layout, as a checked corpus for one task."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from smp_speechbrain.dataio import checks, hillenbrand, speaker_names, timit, vowels
from smp_speechbrain.dataio.clips import Clip, Corpus, Split, all_clips, corpus_clips
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.hillenbrand import hillenbrand_formants
from smp_speechbrain.dataio.kaldi import DEFAULT_FRAME_SECONDS
from smp_speechbrain.dataio.layouts import CREDITS, Layout, audio_layout, kaldi_layout, recognise
from smp_speechbrain.dataio.leaks import check_leaks
from smp_speechbrain.dataio.names import speaker_name, tidy_name
from smp_speechbrain.dataio.splits import hold_out, partition, speaker_folds, split_lone_clips
from smp_speechbrain.dataio.textgrid import textgrid_tokens
from smp_speechbrain.dataio.tokens import TIMIT_VOWELS, Labels, choose, default_labels
from smp_speechbrain.dataio.tree import Tree, scan
from smp_speechbrain.errors import InputError

__all__ = [
    "TIMIT_VOWELS",
    "atom_corpus",
    "hillenbrand_formants",
    "recordings",
    "speaker_corpus",
    "task_corpus",
    "textgrid_tokens",
    "vowel_corpus",
    "word_corpus",
]

FSDD_TEST_TAKES = 5  # the corpus's own rule: takes 0 to 4 are its test set


def task_corpus(task: str, folder: PathLike, options: Mapping[str, Any]) -> Corpus:
    """The corpus that a task reads, given the command's options."""
    pipes, pattern = options["allow_pipes"], options.get("speaker_pattern") or None
    if task == "vowels":
        labels, tier = options["labels"] or None, options["tier"] or None
        return vowel_corpus(folder, labels, tier, pattern, pipes)
    if task == "speakers":
        strangers = bool(options.get("trials"))
        return speaker_corpus(folder, options["protocol"], pipes, strangers, pattern)
    if task == "atoms":
        return atom_corpus(folder, options["protocol"], pipes)
    return word_corpus(folder, pipes, pattern) if task == "words" else recordings(folder, pipes)


def vowel_corpus(
    folder: PathLike,
    labels: Labels = None,
    tier: str | None = None,
    speaker_pattern: str | None = None,
    allow_pipes: bool = False,
) -> Corpus:
    """Vowel tokens, in the corpus's own division or in four speaker-disjoint folds.

    `tier` names a TextGrid tier. The first group of `speaker_pattern`, searched for in a
    recording's path below `folder`, names its speaker.
    """
    findings = Findings(str(folder))
    tree = scan(folder, findings)
    suffix = "phn" if "phn" in tree.others and tier is None else "TextGrid"
    labelled = suffix.lower() in tree.others
    layout = None if labelled else kaldi_layout(tree, allow_pipes, findings, "text")
    if labelled:
        label_files = vowels.label_files(tree, suffix, findings)
        tree = replace(tree, audio=[entry for entry in tree.audio if entry.path in label_files])
    layout = layout or audio_layout(tree, findings)
    clips = corpus_clips(layout.folds or [layout.sides])
    if labelled:
        tokens = vowels.labelled_tokens(tree, layout, label_files, tier, speaker_pattern, findings)
    elif layout.kind == "hillenbrand":
        tokens = hillenbrand.nuclei(tree, clips, findings)
    elif layout.kind == "kaldi" and all(clip.label for clip in clips):
        tokens = clips
    else:
        findings.raise_problems()
        raise InputError(
            f"{folder}: has no vowel labels. Put a .TextGrid or .phn file beside each recording "
            "(a tier needs TextGrids), or a text table in each Kaldi data directory."
        )
    if tokens and (labelled or labels is not None):
        wanted = default_labels(tokens, findings) if labels is None else labels
        tokens = choose(tokens, wanted, findings)
    if layout.sides.test:
        divisions = layout.folds or [layout.sides]
        splits = [vowels.own_division(own, tokens, layout.kind == "kaldi") for own in divisions]
    else:
        splits = vowels.folds(tokens, labels is None, findings)
    if n_overlapping := sum(bool(token.overlap) for token in tokens):
        findings.notes.append(
            f"{n_overlapping:,} tokens overlap the speech of another tier. They are kept, and "
            "marked in the tables of scores."
        )
    corpus = _checked(tree, layout, splits, findings, tokens=True)
    if suffix == "phn" and corpus.credit == CREDITS["speechocean"]:
        aligned = " Its phone boundaries are model-labelled, by forced alignment."
        return replace(corpus, credit=corpus.credit + aligned)
    return corpus


def speaker_corpus(
    folder: PathLike,
    protocol: str = "reynolds",
    allow_pipes: bool = False,
    strangers: bool = False,
    speaker_pattern: str | None = None,
) -> Corpus:
    """One split for speaker identification. `protocol` applies to TIMIT.

    With `strangers`, the test speakers need not be among those of training.
    """
    tree, layout, findings = _survey(folder, allow_pipes)
    if speaker_pattern is not None:
        sides = _named_by_pattern(layout, speaker_pattern, tree, findings)
        sides = _map(sides, lambda clip: replace(clip, label=clip.speaker))
    else:
        sides = _in_label_folders(layout, "person", findings)
        if layout.kind == "folders":
            speaker_names.check_folders_are_speakers(all_clips(sides), tree.root, findings)
    split = _speaker_protocol(layout.kind, sides, protocol, findings)
    if split is None and sides.test and layout.kind != "timit":
        split = sides
    elif split is None:
        if layout.kind == "timit":
            findings.notes.append("The protocol's sentences are missing, so files are held out.")
        held = split_lone_clips(hold_out(sides.train + sides.test), findings)
        split = replace(held, valid=sides.valid)
    for name, clip in {clip.label: clip for clip in split.train if clip.label}.items():
        try:
            speaker_name(name)
        except InputError as error:
            findings.problem("speakers", f"{clip.source}: {error}")
    return _checked(tree, layout, [split], findings, strangers=strangers)


def word_corpus(
    folder: PathLike, allow_pipes: bool = False, speaker_pattern: str | None = None
) -> Corpus:
    """Isolated words: in the corpus's own division, or in folds that hold speakers out."""
    tree, layout, findings = _survey(folder, allow_pipes, "text")
    if layout.kind in ("timit", "hillenbrand"):
        raise InputError(
            f"{folder}: is {layout.kind}, which has no word task. Give FSDD, a folder for each "
            "word, or Kaldi data directories with a text table."
        )
    if layout.folds and speaker_pattern is None:
        return _checked(tree, layout, layout.folds, findings)
    sides = _in_label_folders(layout, "word", findings)
    if layout.kind == "fsdd":
        digits = [replace(clip, label=clip.id[0]) for clip in sides.train]
        sides = Split(digits, [])
    elif layout.kind == "folders":
        sides = _map(sides, lambda clip: replace(clip, speaker=_word_speaker(clip)))
    if speaker_pattern is not None:
        sides = _named_by_pattern(replace(layout, sides=sides), speaker_pattern, tree, findings)
    speakers = defaultdict(set)
    for clip in all_clips(sides):
        speakers[clip.label].add(clip.speaker)
    known = all(len(names) > 1 and "" not in names for names in speakers.values())
    if not known:
        findings.notes.append(
            "Not every word has two known speakers, so each recording counts as its own speaker, "
            "and the same voices may be in training and test."
        )
        sides = _map(sides, lambda clip: replace(clip, speaker=clip.id))
    if sides.test:
        splits = [sides]
    elif not known:
        splits = [hold_out(all_clips(sides))]
    elif layout.kind == "fsdd":
        splits = speaker_folds(sides.train, n_folds=len(sides.train))  # one for each speaker
    else:
        splits = speaker_folds(all_clips(sides))
    return _checked(tree, layout, splits, findings)


def recordings(folder: PathLike, allow_pipes: bool = False) -> Corpus:
    """Every utterance, labelled or not, in `train`; but a corpus's own held-out sides in `test`."""
    tree, layout, findings = _survey(folder, allow_pipes)
    split = Split(layout.sides.train, layout.sides.test + layout.sides.valid)
    return _checked(tree, layout, [split], findings, labelled=False)


def atom_corpus(folder: PathLike, protocol: str = "reynolds", allow_pipes: bool = False) -> Corpus:
    """`recordings`, with the fixed test part of a known corpus's speaker protocol in `test` too."""
    tree, layout, findings = _survey(folder, allow_pipes)
    sides = layout.sides
    fixed = _speaker_protocol(layout.kind, sides, protocol, Findings(str(folder)))
    tested = set(sides.test + sides.valid + (fixed.test if fixed else []))
    split = partition(all_clips(sides), {clip.id for clip in tested}.__contains__)
    findings.left_out("the corpus's held-out recordings", sorted(clip.id for clip in tested))
    return _checked(tree, layout, [split], findings, labelled=False)


def _speaker_protocol(kind: str, sides: Split, protocol: str, findings: Findings) -> Split | None:
    """A known corpus's fixed division for speakers. None for others, and for a mere subset."""
    if protocol not in timit.PROTOCOLS:
        raise InputError(f"Unknown protocol {protocol!r}. Choose {' or '.join(timit.PROTOCOLS)}.")
    if kind == "timit":
        split = timit.speaker_split(sides, protocol, findings)
    elif kind == "hillenbrand":
        split = hillenbrand.speaker_split(sides.train)
    elif kind == "fsdd":
        split = partition(sides.train, lambda id: int(id.split("_")[2]) < FSDD_TEST_TAKES)
    else:
        return None
    return split if split.train and split.test else None


def _named_by_pattern(layout: Layout, pattern: str, tree: Tree, findings: Findings) -> Split:
    if layout.kind == "kaldi":
        raise InputError(
            f"{findings.folder}: is a Kaldi corpus, whose utt2spk names the speakers. "
            "Edit that, and leave out speaker_pattern."
        )
    sides = vars(layout.sides).values()
    split = Split(*(speaker_names.by_pattern(own, pattern, tree.root, findings) for own in sides))
    findings.raise_problems()
    return split


def _survey(
    folder: PathLike, allow_pipes: bool, label_table: str = "utt2spk"
) -> tuple[Tree, Layout, Findings]:
    findings = Findings(str(folder))
    tree = scan(folder, findings)
    layout = kaldi_layout(tree, allow_pipes, findings, label_table)
    return tree, layout or audio_layout(tree, findings), findings


def _checked(
    tree: Tree,
    layout: Layout,
    splits: list[Split],
    findings: Findings,
    tokens: bool = False,
    labelled: bool = True,
    strangers: bool = False,
) -> Corpus:
    """Check the splits, and sort them."""
    clips = checks.check_clips(corpus_clips(splits), findings, tokens)
    if not clips:
        findings.raise_problems()
        raise InputError(f"{findings.folder}: has nothing to use. {' '.join(findings.notes)}")
    if labelled:
        checks.check_labels(splits, findings, strangers)
    check_leaks(splits, findings, tokens)
    if len({clip.kind == "features" for clip in clips}) > 1:
        findings.problem("tables", f"{tree.root}: mixes audio and features. Give all a wav.scp.")
    findings.raise_problems()
    by_id = {clip.id: clip for clip in clips}
    headers = {clip.source: info for clip in clips if (info := findings.headers[clip.source])}
    known = recognise(tree, layout.kind, clips)
    name = tree.root.name if known is None else known
    return Corpus(
        name="timit_sample" if known == "timit" and not layout.sides.test else name,
        folder=os.path.realpath(tree.root),
        splits=[_map(split, lambda clip: by_id[clip.id]) for split in splits],
        headers=headers,
        frame_seconds=findings.frame_seconds or DEFAULT_FRAME_SECONDS,
        synthetic=known == "synthetic",
        credit=CREDITS.get(known or "", ""),
        notes=findings.notes,
    )


def _map(split: Split, change: Callable[[Clip], Clip]) -> Split:
    sides = (split.train, split.test, split.valid)
    return Split(*(sorted(map(change, side), key=lambda clip: clip.id) for side in sides))


def _in_label_folders(layout: Layout, label: str, findings: Findings) -> Split:
    """The layout's sides, without recordings that lie outside every label's folder."""
    sides = layout.sides
    if layout.kind != "folders":
        return sides
    loose = [clip.id for clip in all_clips(sides) if not clip.label]
    if len(loose) == len(all_clips(sides)):
        raise InputError(
            f"{findings.folder}: all the recordings are in one folder. Make a folder for each "
            f"{label}, at least two, and give the folder that holds them."
        )
    findings.left_out(f"recordings that are in no {label}'s folder", loose)
    return Split(*([c for c in side if c.label] for side in (sides.train, sides.test, sides.valid)))


def _word_speaker(clip: Clip) -> str:
    """The speaker in `word/speaker/take` or `word/speaker_take`; "" if there is none."""
    parts = clip.id.split("/")
    below = "/".join(parts[1 + list(map(tidy_name, parts)).index(tidy_name(clip.label)) :])
    match = re.match(r"([^/]+)/", below) or re.match(r"([^_]+)_", below)
    return tidy_name(match[1]) if match else ""
