"""A folder in any supported layout, as a checked corpus for one task."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from smp_speechbrain.dataio import checks, hillenbrand, timit, vowels
from smp_speechbrain.dataio.checks import all_clips
from smp_speechbrain.dataio.clips import Clip, Corpus, Split
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.hillenbrand import hillenbrand_formants
from smp_speechbrain.dataio.layouts import CREDITS, Layout, audio_layout, kaldi_layout, recognise
from smp_speechbrain.dataio.splits import hold_out, partition, speaker_folds, split_lone_clips
from smp_speechbrain.dataio.textgrid import textgrid_tokens
from smp_speechbrain.dataio.tokens import TIMIT_VOWELS, Labels, choose, default_labels
from smp_speechbrain.dataio.tree import Tree, scan
from smp_speechbrain.errors import InputError

__all__ = [
    "TIMIT_VOWELS",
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
    pipes = options["allow_pipes"]
    if task == "vowels":
        labels, tier, pattern = (options[k] or None for k in ("labels", "tier", "speaker_pattern"))
        return vowel_corpus(folder, labels, tier, pattern, pipes)
    if task == "speakers":
        return speaker_corpus(folder, options["protocol"], pipes, bool(options.get("trials")))
    return word_corpus(folder, pipes) if task == "words" else recordings(folder, pipes)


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
    layout = layout or audio_layout(tree, findings)
    clips = all_clips(layout.sides)
    if labelled:
        tokens = vowels.labelled_tokens(tree, layout, suffix, tier, speaker_pattern, findings)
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
        splits = [vowels.own_division(layout, tokens)]
    else:
        splits = vowels.folds(tokens, labels is None, findings)
    corpus = _checked(tree, layout, splits, findings, tokens=True)
    if suffix == "phn" and corpus.credit == CREDITS["speechocean"]:
        aligned = " Its phone boundaries are model-labelled, by forced alignment."
        return replace(corpus, credit=corpus.credit + aligned)
    return corpus


def speaker_corpus(
    folder: PathLike, protocol: str = "reynolds", allow_pipes: bool = False, strangers: bool = False
) -> Corpus:
    """One split for speaker identification. `protocol` applies to TIMIT.

    With `strangers`, the test speakers need not be among those of training.
    """
    if protocol not in timit.PROTOCOLS:
        raise InputError(f"Unknown protocol {protocol!r}. Choose {' or '.join(timit.PROTOCOLS)}.")
    tree, layout, findings = _survey(folder, allow_pipes)
    split = _in_label_folders(layout, "person", findings)
    if layout.kind == "timit":
        clips, split = all_clips(split), timit.speaker_split(split, protocol, findings)
        if not split.train or not split.test:
            findings.notes.append("The protocol's sentences are missing, so files are held out.")
            split = hold_out(clips)
    elif layout.kind == "hillenbrand":
        split = hillenbrand.speaker_split(split.train)
    elif layout.kind == "fsdd":
        split = partition(split.train, lambda id: int(id.split("_")[2]) < FSDD_TEST_TAKES)
        if not split.train or not split.test:  # a subset, or other audio that is named alike
            split = hold_out(all_clips(split))
    elif not split.test:
        split = replace(split_lone_clips(hold_out(split.train), findings), valid=split.valid)
    return _checked(tree, layout, [split], findings, strangers=strangers)


def word_corpus(folder: PathLike, allow_pipes: bool = False) -> Corpus:
    """Isolated words: in the corpus's own division, or in folds that hold speakers out."""
    tree, layout, findings = _survey(folder, allow_pipes, "text")
    if layout.kind in ("timit", "hillenbrand"):
        raise InputError(
            f"{folder}: is {layout.kind}, which has no word task. Give FSDD, a folder for each "
            "word, or Kaldi data directories with a text table."
        )
    sides = _in_label_folders(layout, "word", findings)
    if layout.kind == "fsdd":
        digits = [replace(clip, label=clip.id[0]) for clip in sides.train]
        sides = Split(digits, [])
    elif layout.kind == "folders":
        sides = _map(sides, lambda clip: replace(clip, speaker=_word_speaker(clip)))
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
    """Check the splits, which all divide the same clips, and sort them."""
    clips = checks.check_clips(all_clips(splits[0]) if splits else [], findings, tokens)
    if not clips:
        findings.raise_problems()
        raise InputError(f"{findings.folder}: has nothing to use. {' '.join(findings.notes)}")
    if labelled:
        checks.check_labels(splits, findings, strangers)
    checks.check_leaks(splits, findings)
    if len({clip.kind == "features" for clip in clips}) > 1:
        findings.problem("tables", f"{tree.root}: mixes audio and features. Give all a wav.scp.")
    findings.raise_problems()
    by_id = {clip.id: clip for clip in clips}
    headers = {clip.source: info for clip in clips if (info := findings.headers[clip.source])}
    known = recognise(tree, layout.kind, clips)
    name = tree.root.name if known is None else known
    return Corpus(
        name="timit_sample" if known == "timit" and not layout.sides.test else name,
        splits=[_map(split, lambda clip: by_id[clip.id]) for split in splits],
        sample_rate=min(info.rate for info in headers.values()),
        seconds={source: info.seconds for source, info in headers.items()},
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
    below = clip.id.partition(f"{clip.label}/")[2]
    match = re.match(r"([^/]+)/", below) or re.match(r"([^_]+)_", below)
    return match[1] if match else ""
