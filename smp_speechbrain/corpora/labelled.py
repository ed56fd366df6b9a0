"""Recordings with a TextGrid or .phn file each, beside them or in a parallel tree."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Self

from smp_speechbrain.corpora import speaker_names
from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.corpora.layout import Layout, Survey, VowelChoice
from smp_speechbrain.dataio.annotations import is_phn
from smp_speechbrain.dataio.clips import Clip, all_clips
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.pairing import pair
from smp_speechbrain.dataio.phn import phn_tokens
from smp_speechbrain.dataio.tiers import grid_tokens
from smp_speechbrain.dataio.tokens import Labels, choose, default_labels
from smp_speechbrain.dataio.tree import Tree
from smp_speechbrain.errors import InputError


class LabelledRecordings(Layout):
    """Vowel tokens from label files. The speakers and the division are those of the `audio`.

    `label_files` maps the path of each recording to that of its label file.
    """

    def __init__(self, audio: Layout, label_files: dict[str, str]) -> None:
        super().__init__(audio.survey, audio.divisions)
        self.audio, self.label_files = audio, label_files

    @classmethod
    def around(
        cls, audio_layout: Callable[[Survey], Layout], survey: Survey, tier: str | None
    ) -> Self | None:
        """The layout if the tree has label files. `audio_layout` recognises their recordings."""
        tree = survey.tree
        suffix = "phn" if "phn" in tree.others and tier is None else "TextGrid"
        if suffix.lower() not in tree.others:
            return None
        label_files = _label_files(tree, suffix, survey.findings)
        labelled = replace(tree, audio=[entry for entry in tree.audio if entry.path in label_files])
        return cls(audio_layout(replace(survey, tree=labelled)), label_files)

    def identity(self, clips: list[Clip]) -> Identity:
        identity = self.audio.identity(clips)
        if identity.phn_credit and all(map(is_phn, self.label_files.values())):
            return replace(identity, credit=f"{identity.credit} {identity.phn_credit}")
        return identity

    def keep_core_test_set(self) -> None:
        self.audio.keep_core_test_set()
        self.divisions = self.audio.divisions

    def vowel_tokens(self, choice: VowelChoice) -> list[Clip]:
        """Every labelled interval, with its speaker."""
        findings = self.findings
        tokens: dict[Clip, list[Clip]] = {}  # their speakers are those that tiers name, or ""
        for recording in self.audio.vowel_recordings(all_clips(self.sides)):
            path, unnamed = self.label_files[recording.source], replace(recording, speaker="")
            with findings.collect("label files"):
                if is_phn(path):
                    is_timit = self.audio.has_timit_labels
                    tokens[recording] = phn_tokens(unnamed, path, is_timit, findings)
                else:
                    tokens[recording] = grid_tokens(unnamed, path, choice.tier, findings)
        if choice.speaker_pattern is not None:
            return _named_by_pattern(tokens, choice.speaker_pattern, self.tree, findings)
        nameless = [clip for clip, own in tokens.items() if not all(t.speaker for t in own)]
        speakers = self._speakers_from_paths(nameless)
        return [
            token if token.speaker else replace(token, speaker=speakers[recording])
            for recording, own in tokens.items()
            for token in own
        ]

    def chosen_vowels(self, tokens: list[Clip], labels: Labels) -> list[Clip]:
        """A transcription holds consonants and pauses too, so a choice is always made."""
        wanted = default_labels(tokens, self.findings) if labels is None else labels
        return choose(tokens, wanted, self.findings)

    def side_key(self, clip: Clip) -> Hashable:
        """A token goes to the side of its recording."""
        return clip.source

    def _speakers_from_paths(self, recordings: list[Clip]) -> dict[Clip, str]:
        """The speaker that the layout gives each recording, or else the start of its name."""
        self.audio.check_speakers([clip for clip in recordings if clip.speaker])
        speakers = {
            clip: clip.speaker or speaker_names.prefix_or_reader(clip) for clip in recordings
        }
        if not all(clip.speaker for clip in recordings):
            names = listing(sorted(set(speakers.values())), 10)
            self.findings.notes.append(
                f"Speakers are named by file names up to the first _ or -: {names}. "
                "Set speaker_pattern if that is wrong: to all:NAME, if they are all one person."
            )
        return speakers


def _label_files(tree: Tree, suffix: str, findings: Findings) -> dict[str, str]:
    """The path of each labelled recording, and that of its .phn file or TextGrid."""
    labels = tree.others[suffix.lower()]
    pairs = pair(tree.audio, labels, findings)
    paths = {recording.path: label.path for label, recording in pairs.items()}
    if not paths:
        findings.raise_problems()
        raise InputError(
            f"{findings.folder}: has no recordings named as its .{suffix} files are. Give a folder "
            "that holds both, side by side or in parallel trees."
        )
    unlabelled = [recording.name for recording in tree.audio if recording.path not in paths]
    findings.left_out(f"recordings with no .{suffix} file", unlabelled)
    findings.left_out(
        f".{suffix} files with no recording", [label.name for label in labels if label not in pairs]
    )
    return paths


def _named_by_pattern(
    tokens: dict[Clip, list[Clip]], pattern: str, tree: Tree, findings: Findings
) -> list[Clip]:
    """The pattern names a recording's only talker. Of several, it qualifies each one's name."""
    matched = speaker_names.by_pattern(tokens, pattern, tree.root, findings)
    names = {recording.source: recording.speaker for recording in matched}
    named = []
    for recording, own in tokens.items():
        if name := names.get(recording.source):
            named += speaker_names.qualified(own, name)
    return named
