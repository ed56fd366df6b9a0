"""A corpus in any layout, checked and divided for one task.

Each function takes a folder, or the path of one manifest. `allow_pipes` lets the shell commands in
a wav.scp or a manifest run. `data_root` is what a manifest's `{data_root}` stands for; by default,
the manifest's folder. The first group of `speaker_pattern`, searched for in a recording's path
below the folder, names its speaker.
"""

from collections.abc import Mapping
from typing import Any

from smp_speechbrain.corpora.checking import checked_corpus
from smp_speechbrain.corpora.layout import Layout, VowelChoice
from smp_speechbrain.corpora.recognition import find_layout, find_vowel_layout, survey
from smp_speechbrain.corpora.splits import partition
from smp_speechbrain.corpora.timit import PROTOCOLS, TEST_SETS
from smp_speechbrain.dataio.clips import Corpus, Split, all_clips
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.names import speaker_name
from smp_speechbrain.dataio.tokens import Labels
from smp_speechbrain.errors import InputError


def task_corpus(task: str, folder: PathLike, options: Mapping[str, Any]) -> Corpus:
    """The corpus that a task reads, given the command's options. Any of them may be missing."""
    pipes, root = options.get("allow_pipes", False), options.get("data_root") or None
    pattern, protocol = options.get("speaker_pattern") or None, options.get("protocol", "reynolds")
    test_set = options.get("test_set") or "full"
    if task == "vowels":
        labels, tier = options.get("labels") or None, options.get("tier") or None
        return vowel_corpus(folder, labels, tier, pattern, pipes, test_set, root)
    if test_set != "full":
        raise InputError(f"test_set {test_set!r}: applies only to vowels on TIMIT. Leave it out.")
    if task == "speakers":
        strangers = bool(options.get("trials"))
        return speaker_corpus(folder, protocol, pipes, strangers, pattern, root)
    if task == "atoms":
        return atom_corpus(folder, protocol, pipes, root)
    if task == "words":
        return word_corpus(folder, pipes, pattern, root)
    return recordings(folder, pipes, root)


def vowel_corpus(
    folder: PathLike,
    labels: Labels = None,
    tier: str | None = None,
    speaker_pattern: str | None = None,
    allow_pipes: bool = False,
    test_set: str = "full",
    data_root: PathLike | None = None,
) -> Corpus:
    """Vowel tokens, in the corpus's own division or in four speaker-disjoint folds.

    `labels` are the vowels to keep, and `tier` names a TextGrid tier. With `test_set="core"`, only
    the 24 speakers of TIMIT's core test set are tested.
    """
    _require_among("test_set", test_set, TEST_SETS)
    layout = find_vowel_layout(survey(folder, "text", allow_pipes, data_root), tier)
    core = _unless_applied(layout, "test_set", "core" if test_set == "core" else None)
    if core:
        layout.keep_core_test_set()
    splits = layout.vowel_splits(VowelChoice(labels, tier, speaker_pattern))
    choices = {"speaker_pattern": speaker_pattern, "test_set": core}
    return checked_corpus(layout, splits, tokens=True, choices=choices)


def speaker_corpus(
    folder: PathLike,
    protocol: str = "reynolds",
    allow_pipes: bool = False,
    strangers: bool = False,
    speaker_pattern: str | None = None,
    data_root: PathLike | None = None,
) -> Corpus:
    """One split for speaker identification. `protocol` applies to TIMIT.

    With `strangers`, the test speakers need not be among those of training.
    """
    _require_among("protocol", protocol, PROTOCOLS)
    layout = find_layout(survey(folder, "utt2spk", allow_pipes, data_root))
    pattern = _unless_applied(layout, "speaker_pattern", speaker_pattern)
    split = layout.speaker_split(protocol, pattern)
    for name, clip in {clip.label: clip for clip in split.train if clip.label}.items():
        try:
            speaker_name(name)
        except InputError as error:
            layout.findings.problem("speakers", f"{clip.source}: {error}")
    choices = {"speaker_pattern": pattern}
    return checked_corpus(layout, [split], strangers=strangers, choices=choices)


def word_corpus(
    folder: PathLike,
    allow_pipes: bool = False,
    speaker_pattern: str | None = None,
    data_root: PathLike | None = None,
) -> Corpus:
    """Isolated words: in the corpus's own division, or in folds that hold speakers out."""
    layout = find_layout(survey(folder, "text", allow_pipes, data_root))
    pattern = _unless_applied(layout, "speaker_pattern", speaker_pattern)
    return checked_corpus(layout, layout.word_splits(pattern), choices={"speaker_pattern": pattern})


def recordings(
    folder: PathLike, allow_pipes: bool = False, data_root: PathLike | None = None
) -> Corpus:
    """Every utterance, labelled or not, in `train`; but a corpus's own held-out sides in `test`."""
    layout = find_layout(survey(folder, "utt2spk", allow_pipes, data_root))
    split = Split(layout.sides.train, layout.sides.test + layout.sides.valid)
    return checked_corpus(layout, [split], labelled=False)


def atom_corpus(
    folder: PathLike,
    protocol: str = "reynolds",
    allow_pipes: bool = False,
    data_root: PathLike | None = None,
) -> Corpus:
    """`recordings`, with the fixed test part of a known corpus's speaker protocol in `test` too."""
    _require_among("protocol", protocol, PROTOCOLS)
    layout = find_layout(survey(folder, "utt2spk", allow_pipes, data_root))
    sides = layout.sides
    fixed = layout.fixed_split(sides, protocol, Findings(str(folder)))  # its notes do not apply
    tested = set(sides.test + sides.valid + (fixed.test if fixed else []))
    split = partition(all_clips(sides), {clip.id for clip in tested}.__contains__)
    layout.findings.left_out("the corpus's held-out recordings", sorted(c.id for c in tested))
    return checked_corpus(layout, [split], labelled=False)


def _require_among(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"Unknown {option} {value!r}. Choose {' or '.join(choices)}.")


def _unless_applied(layout: Layout, option: str, value: str | None) -> str | None:
    """An option's value, or None if the data was already prepared with that value."""
    return None if layout.choices.get(option) == value else value
