"""Plain folders of audio: one for each person or word, perhaps inside train/ and test/."""

import re
from dataclasses import replace
from typing import Self

from smp_speechbrain.corpora import speaker_names
from smp_speechbrain.corpora.layout import Layout, Survey
from smp_speechbrain.dataio.clips import SIDE_NAMES, SIDES, Clip, Split, all_clips
from smp_speechbrain.dataio.names import tidy_name
from smp_speechbrain.dataio.tree import Entry, below_common_folder, folders_without_audio
from smp_speechbrain.errors import InputError


class Folders(Layout):
    """Any tree with recordings.

    An id is the path below the folder that all recordings share. A recording outside every label's
    folder has the label "".
    """

    @classmethod
    def recognise(cls, survey: Survey) -> Self | None:
        tree, findings = survey.tree, survey.findings
        if not tree.audio:
            return None
        entries = below_common_folder(tree.audio)
        sides = {entry: _side(entry) for entry in entries}
        found = set(sides.values())
        is_divided = "train" in found and bool(found & {"test", "valid"})
        if not {"textgrid", "phn"} & tree.others.keys():  # those may have folders of their own
            silent = folders_without_audio(tree, depth=1 + is_divided)
            findings.left_out("folders with no recording in a known format", silent)
        if not is_divided:
            return cls(survey, [Split([_in_folder(entry, 0) for entry in entries], [])])
        outside = [entry.name for entry in entries if not sides[entry]]
        findings.left_out("recordings outside train, test and valid", outside)
        clips = ([_in_folder(e, 1) for e in entries if sides[e] == side] for side in SIDES)
        return cls(survey, [Split(*clips)])

    def labelled_sides(self, what: str) -> Split:
        clips = all_clips(self.sides)
        loose = [clip.id for clip in clips if not clip.label]
        if len(loose) == len(clips):
            raise InputError(
                f"{self.findings.folder}: all the recordings are in one folder. Make a folder for "
                f"each {what}, at least two, and give the folder that holds them."
            )
        self.findings.left_out(f"recordings that are in no {what}'s folder", loose)
        return Split(*([c for c in side if c.label] for side in vars(self.sides).values()))

    def check_speakers(self, clips: list[Clip]) -> None:
        speaker_names.check_folders_are_speakers(clips, self.tree.root, self.findings)

    def as_word(self, clip: Clip) -> Clip:
        """The folder is the word. The speaker is in `word/speaker/take` or `word/speaker_take`."""
        if not clip.label:
            return clip
        parts = clip.id.split("/")
        below = "/".join(parts[1 + list(map(tidy_name, parts)).index(tidy_name(clip.label)) :])
        match = re.match(r"([^/]+)/", below) or re.match(r"([^_]+)_", below)
        return replace(clip, speaker=tidy_name(match[1]) if match else "")


def _side(entry: Entry) -> str:
    return SIDE_NAMES.get(entry.folders[0].lower(), "") if entry.folders else ""


def _in_folder(entry: Entry, depth: int) -> Clip:
    folder = entry.folders[depth] if len(entry.folders) > depth else ""
    label = tidy_name(folder) or folder  # a blank name is reported later
    return Clip(entry.name, entry.path, label, label)
