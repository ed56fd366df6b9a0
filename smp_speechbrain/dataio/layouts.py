"""Recognises a folder's layout, and lists its whole recordings labelled by speaker."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from smp_speechbrain.dataio import hillenbrand, timit
from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.kaldi import collect_data_dir, is_data_dir
from smp_speechbrain.dataio.names import tidy_name
from smp_speechbrain.dataio.tree import Entry, Tree, below_common_folder, folders_without_audio
from smp_speechbrain.errors import InputError

SYNTHETIC_MARKER = "smp_synthetic.json"
SIDES = ("train", "test", "valid")
SIDE_NAMES = {"dev": "valid", "valid": "valid", "train": "train", "test": "test"}
CREDITS = {
    "timit": "TIMIT: Garofolo et al. 1993, © Linguistic Data Consortium.",
    "hillenbrand": "Hillenbrand, Getty, Clark and Wheeler 1995.",
    "fsdd": "Free Spoken Digit Dataset: Zohar Jackson and contributors, CC BY-SA 4.0.",
    "speechocean": "speechocean762: Zhang et al. 2021 (OpenSLR 101), CC BY 4.0.",
    "synthetic": "Synthetic speech from a source-filter model.",
}

_FOLD_NAME = re.compile(r"fold\d+")
_FSDD_NAME = re.compile(r"\d_([^\W\d_]+)_\d{1,6}")
_FSDD_SPEAKERS = {"george", "jackson", "lucas", "nicolas", "theo", "yweweler"}
_SPEECHOCEAN_PATH = re.compile(r"[/\\](?:s|SPEAKER)\d{4}[/\\]\d{9}\.\w+$")


@dataclass(frozen=True)
class Layout:
    """`kind` is timit, hillenbrand, fsdd, kaldi or folders.

    `sides` is the corpus's own division. If it has none, everything is in `sides.train`. Data
    directories in fold0/, fold1/ and so on give `folds`, of which `sides` is the first.
    """

    kind: str
    sides: Split
    folds: list[Split] = field(default_factory=list)


def kaldi_layout(
    tree: Tree, allow_pipes: bool, findings: Findings, label_table: str = "utt2spk"
) -> Layout | None:
    """One data directory, or train/ and test/ (and valid/ or dev/) side by side at any depth."""
    found = sorted({path.parent for path in tree.find("wav.scp") + tree.find("feats.scp")})
    parents = [folder.parent for folder in found if folder.name.lower() == "train"]
    if is_data_dir(tree.root):
        divisions = [{"train": tree.root}]
    elif parents:
        parent = min(parents, key=lambda folder: len(folder.parts))
        folds = [p for p in parents if p.parent == parent.parent and _FOLD_NAME.fullmatch(p.name)]
        folds.sort(key=lambda folder: (len(folder.name), folder.name))
        divisions = [_sides_in(own, found) for own in (folds if parent in folds else [parent])]
    elif found:
        raise InputError(
            f"{tree.root}: has Kaldi data directories, such as {found[0]}, but none named train. "
            "Give one of them, or name them train and test."
        )
    else:
        return None
    used = {folder for division in divisions for folder in division.values()}
    findings.left_out("other data directories", [str(f) for f in found if f not in used])

    def read(folder: Path | None) -> list[Clip]:
        return collect_data_dir(folder, allow_pipes, findings, label_table) if folder else []

    splits = [Split(*(read(division.get(side)) for side in SIDES)) for division in divisions]
    return Layout("kaldi", splits[0], splits if len(splits) > 1 else [])


def _sides_in(parent: Path, data_dirs: list[Path]) -> dict[str, Path]:
    """The data directory of each side. Where valid/ and dev/ both exist, valid/ is used."""
    inside = {folder.name.lower(): folder for folder in data_dirs if folder.parent == parent}
    return {side: inside[name] for name, side in SIDE_NAMES.items() if name in inside}


def audio_layout(tree: Tree, findings: Findings) -> Layout:
    """A known corpus if most file names fit it, or else a folder for each label.

    In the last case an id is the path below the folder that all recordings share, and a recording
    outside every label's folder has the label "".
    """
    if not tree.audio:
        raise InputError(f"{tree.root}: has no recordings. Give the folder that holds the audio.")
    known: dict[str, Callable[[Entry], tuple[Clip, str] | None]] = {
        "timit": timit.identify,
        "hillenbrand": hillenbrand.identify,
        "fsdd": _identify_fsdd,
    }
    for kind, identify in known.items():
        found = [identify(entry) for entry in tree.audio]
        strays = [entry.name for entry, item in zip(tree.audio, found, strict=True) if not item]
        if 2 * len(strays) < len(found):
            findings.left_out(f"recordings that are not named as in {kind}", strays)
            return Layout(kind, _by_side([item for item in found if item]))
    entries = below_common_folder(tree.audio)
    sided = [(e, SIDE_NAMES.get(e.folders[0].lower(), "") if e.folders else "") for e in entries]
    sides = {side for _, side in sided}
    is_divided = "train" in sides and bool(sides & {"test", "valid"})
    if not {"textgrid", "phn"} & tree.others.keys():  # those may have folders of their own
        silent = folders_without_audio(tree, depth=1 + is_divided)
        findings.left_out("folders with no recording in a known format", silent)
    if not is_divided:
        return Layout("folders", Split([_in_folder(entry, 0) for entry in entries], []))
    findings.left_out(
        "recordings outside train, test and valid", [e.name for e, side in sided if not side]
    )
    clips = ([_in_folder(entry, 1) for entry, own in sided if own == side] for side in SIDES)
    return Layout("folders", Split(*clips))


def recognise(tree: Tree, kind: str, clips: list[Clip]) -> str | None:
    """The key in CREDITS of the corpus that these clips come from."""
    above = [folder / SYNTHETIC_MARKER for folder in Path(clips[0].source).parents[:4]]
    for marker in filter(os.path.isfile, above):
        if not read_marker(marker).get("complete"):
            raise InputError(f"{marker.parent}: is an unfinished synthetic corpus. Write it again.")
        return "synthetic"
    if all(_SPEECHOCEAN_PATH.search(clip.source) for clip in clips):
        return "speechocean"
    # Other studies name their files as these two corpora do.
    if kind == "fsdd" and not any(clip.id.split("_")[1] in _FSDD_SPEAKERS for clip in clips):
        return None
    if kind == "hillenbrand" and not tree.find("timedata.dat"):
        return None
    return kind if kind in CREDITS else None


def read_marker(path: Path) -> dict:
    """The synthetic corpus's settings and state; empty if the marker is missing or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _identify_fsdd(entry: Entry) -> tuple[Clip, str] | None:
    match = _FSDD_NAME.fullmatch(entry.stem)
    if not match or entry.folders[-1:] not in ((), ("recordings",)):
        return None
    return Clip(entry.stem, entry.path, match[1], match[1]), ""


def _in_folder(entry: Entry, depth: int) -> Clip:
    folder = entry.folders[depth] if len(entry.folders) > depth else ""
    label = tidy_name(folder) or folder  # a blank name is reported later
    return Clip(entry.name, entry.path, label, label)


def _by_side(items: list[tuple[Clip, str]]) -> Split:
    """A corpus is divided only if it has both sides: a parent named `test` divides nothing."""
    sides = [[clip for clip, side in items if side == name] for name in SIDES]
    if sides[0] and sides[1] and sum(map(len, sides)) == len(items):
        return Split(*sides)
    return Split([clip for clip, _ in items], [])
