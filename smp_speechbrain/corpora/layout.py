"""The interface of a corpus's layout, and how a corpus without rules of its own is divided."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from smp_speechbrain.corpora import (
    librispeech,
    speaker_names,
    speech_commands,
    speechocean,
    synthetic,
)
from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.corpora.splits import (
    hold_out,
    map_clips,
    speaker_folds,
    split_lone_clips,
    vowel_folds,
)
from smp_speechbrain.dataio.clips import OWN_SPLIT, Clip, Split, all_clips
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.tokens import Labels, choose
from smp_speechbrain.dataio.tree import Tree
from smp_speechbrain.errors import InputError


@dataclass(frozen=True)
class Survey:
    """The files that the user gave, how to read them, and the problems found so far.

    `manifest` is set if the user gave one manifest instead of a folder. `label_table` is `utt2spk`
    to label clips by speaker, and `text` to label them by class. `data_root` is what a manifest's
    `{data_root}` stands for.
    """

    tree: Tree
    findings: Findings
    label_table: str = "utt2spk"
    allow_pipes: bool = False
    data_root: PathLike | None = None
    manifest: Path | None = None


@dataclass(frozen=True)
class VowelChoice:
    """The user's choice of vowels: see `vowel_corpus`."""

    labels: Labels
    tier: str | None
    speaker_pattern: str | None


class Layout:
    """A recognised corpus, which gives its splits for each task.

    A subclass implements `recognise`, and overrides the steps in which its corpus is special.
    `divisions` holds the corpus's own split, or its own folds. If it is undivided, everything is in
    the `train` of one split.
    """

    has_timit_labels = False
    """Whether .phn files count samples at 16 kHz even beside resampled audio."""

    label_advice = (
        "A Kaldi data directory needs utt2spk for speakers, and text for words or vowels."
    )

    def __init__(self, survey: Survey, divisions: list[Split]) -> None:
        self.survey, self.divisions = survey, divisions
        self.tree, self.findings = survey.tree, survey.findings
        self.choices: dict[str, str] = {}  # those that were made when the data was prepared

    @classmethod
    def recognise(cls, survey: Survey) -> Self | None:
        """The layout with its whole recordings, or None if the tree has another layout."""
        raise NotImplementedError

    @property
    def sides(self) -> Split:
        """The corpus's own split, or its first fold."""
        return self.divisions[0]

    def identity(self, clips: list[Clip]) -> Identity:
        """The corpus's name and credit. Some corpora are known by their files in any layout."""
        by_files = (synthetic, speechocean, librispeech, speech_commands)
        known = next(filter(None, (corpus.identity(clips) for corpus in by_files)), None)
        known = known or self.own_identity(clips)
        return known or Identity((self.survey.manifest or self.tree.root).name)

    def own_identity(self, clips: list[Clip]) -> Identity | None:
        """The published corpus that has this layout, if these clips are from it."""
        return None

    # Speakers

    def speaker_split(self, protocol: str, speaker_pattern: str | None) -> Split:
        """The published protocol's split, or the corpus's own, or else some files held out."""
        if speaker_pattern is None:
            sides = self.labelled_sides("person")
            self.check_speakers(all_clips(sides))
        else:
            named = self.named_by_pattern(self.sides, speaker_pattern)
            sides = map_clips(named, lambda clip: replace(clip, label=clip.speaker))
        return self.fixed_split(sides, protocol, self.findings) or self.fallback_split(sides)

    def fixed_split(self, sides: Split, protocol: str, findings: Findings) -> Split | None:
        """A published split for speakers, if the corpus has one."""
        return None

    def fallback_split(self, sides: Split) -> Split:
        """The split for speakers where no published one applies."""
        return sides if sides.test else self.held_out_files(sides)

    def held_out_files(self, sides: Split) -> Split:
        """Test on a quarter of each speaker's files."""
        self.choices = self.choices | OWN_SPLIT
        split = split_lone_clips(hold_out(sides.train + sides.test), self.findings)
        return replace(split, valid=sides.valid)

    def labelled_sides(self, what: str) -> Split:
        """The sides, without recordings that belong to no `what` (person or word)."""
        return self.sides

    def check_speakers(self, clips: list[Clip]) -> None:
        """Stop if the speakers that the layout gave these clips are in doubt."""

    def named_by_pattern(self, sides: Split, pattern: str) -> Split:
        """Name each speaker from the path of the recording."""
        root, findings = self.tree.root, self.findings
        named = [
            speaker_names.by_pattern(own, pattern, root, findings) for own in vars(sides).values()
        ]
        findings.raise_problems()
        return Split(*named)

    # Words

    def word_splits(self, speaker_pattern: str | None) -> list[Split]:
        """The corpus's own division, or else folds that hold speakers out."""
        if len(self.divisions) > 1 and speaker_pattern is None:
            return self.divisions
        sides = self.labelled_sides("word")
        sides = Split(*(list(map(self.as_word, own)) for own in vars(sides).values()))
        if speaker_pattern is not None:
            sides = self.named_by_pattern(map_clips(sides, lambda clip: clip), speaker_pattern)
        speakers = defaultdict(set)
        for clip in all_clips(sides):
            speakers[clip.label].add(clip.speaker)
        if all(len(names) > 1 and "" not in names for names in speakers.values()):
            return [sides] if sides.test else self.word_folds(all_clips(sides))
        self.findings.notes.append(
            "Not every word has two known speakers, so each recording counts as its own speaker, "
            "and the same voices may be in training and test."
        )
        sides = map_clips(sides, lambda clip: replace(clip, speaker=clip.id))
        return [sides if sides.test else hold_out(all_clips(sides))]

    def as_word(self, clip: Clip) -> Clip:
        """A recording with its word as the label."""
        return clip

    def word_folds(self, clips: list[Clip]) -> list[Split]:
        return speaker_folds(clips)

    # Vowels

    def vowel_splits(self, choice: VowelChoice) -> list[Split]:
        """The corpus's own division of its vowel tokens, or else speaker-disjoint folds."""
        tokens = self.vowel_tokens(choice)
        tokens = self.chosen_vowels(tokens, choice.labels) if tokens else []
        if self.sides.test:
            splits = [self._divide(tokens, division) for division in self.divisions]
        else:
            splits = vowel_folds(tokens, choice.labels is None, self.findings)
        if n_overlapping := sum(bool(token.overlap) for token in tokens):
            self.findings.notes.append(
                f"{n_overlapping:,} tokens overlap the speech of another tier. They are kept, and "
                "marked in the tables of scores."
            )
        return splits

    def vowel_tokens(self, choice: VowelChoice) -> list[Clip]:
        """Every labelled token of the corpus."""
        self.findings.raise_problems()
        raise InputError(
            f"{self.findings.folder}: has no vowel labels. Put a .TextGrid or .phn file beside "
            "each recording (a tier needs TextGrids), or a text table in each Kaldi data directory."
        )

    def chosen_vowels(self, tokens: list[Clip], labels: Labels) -> list[Clip]:
        """The tokens with these labels; by default, all."""
        return tokens if labels is None else choose(tokens, labels, self.findings)

    def vowel_recordings(self, recordings: list[Clip]) -> list[Clip]:
        """The recordings whose label files are to be read."""
        return recordings

    def keep_core_test_set(self) -> None:
        """Narrow the test side to TIMIT's core test set."""
        raise InputError(
            f"{self.findings.folder}: is not the full TIMIT corpus with its TRAIN and TEST "
            "folders, so it has no core test set. Leave out test_set."
        )

    def side_key(self, clip: Clip) -> Hashable:
        """What a token shares with the clip whose side it goes to."""
        return clip.source, clip.id

    def _divide(self, tokens: list[Clip], division: Split) -> Split:
        sides = [set(map(self.side_key, side)) for side in vars(division).values()]
        return Split(*([t for t in tokens if self.side_key(t) in side] for side in sides))
