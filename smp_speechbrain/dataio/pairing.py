"""Which label file belongs to which recording."""

import os
from collections import defaultdict
from collections.abc import Sequence

from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.tree import Entry


def pair(
    recordings: Sequence[Entry], label_files: Sequence[Entry], findings: Findings
) -> dict[Entry, Entry]:
    """Each label file's recording: the one of its name beside it, or else in a parallel tree."""
    beside = {_place(recording): recording for recording in recordings}
    pairs = {label: beside[_place(label)] for label in label_files if _place(label) in beside}
    # A folder that holds both kinds is no half of a parallel tree.
    mixed = {os.path.dirname(label.path) for label in pairs}
    lone_recordings, lone_labels = (
        [entry for entry in side if os.path.dirname(entry.path) not in mixed]
        for side in (recordings, label_files)
    )
    return pairs | _pair_across_trees(lone_recordings, lone_labels, findings)


def _place(entry: Entry) -> tuple[str, str]:
    return os.path.dirname(entry.path), entry.stem.lower()


def _pair_across_trees(
    recordings: list[Entry], label_files: list[Entry], findings: Findings
) -> dict[Entry, Entry]:
    """Match paths without the folders that only one tree has, such as audio/ and aligned/."""
    audio_folders, label_folders = (
        {folder for entry in side for folder in entry.folders} for side in (recordings, label_files)
    )
    shared = audio_folders & label_folders
    # A folder beside a shared one is of its kind, such as a speaker whom one tree lacks.
    parents_of_shared = {
        (side, entry.folders[:depth])
        for side, entries in enumerate((recordings, label_files))
        for entry in entries
        for depth, folder in enumerate(entry.folders)
        if folder in shared
    }
    alike: dict[tuple[str, ...], tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
    for side, entries in enumerate((recordings, label_files)):
        for entry in entries:
            kept = (
                folder
                for depth, folder in enumerate(entry.folders)
                if (side, entry.folders[:depth]) in parents_of_shared
            )
            alike[*kept, entry.stem.lower()][side].append(entry)
    pairs = {}
    for own_recordings, own_labels in alike.values():
        if len(own_recordings) == len(own_labels) == 1:
            pairs[own_labels[0]] = own_recordings[0]
        elif own_recordings and own_labels:
            labels, audio = ([e.path for e in side] for side in (own_labels, own_recordings))
            findings.problem(
                "label files",
                f"{listing(labels, 3)}: cannot be matched one to one with {listing(audio, 3)}. "
                "Put each beside its recording, or give both trees the same subfolders.",
            )
    return pairs
