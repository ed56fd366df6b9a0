"""Recognises a folder's layout, and lists its whole recordings labelled by speaker."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from smp_speechbrain.dataio import hillenbrand, timit
from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.kaldi import collect_data_dir, is_data_dir
from smp_speechbrain.dataio.tree import Entry, Tree, below_common_folder
from smp_speechbrain.errors import InputError

SYNTHETIC_MARKER = "smp_synthetic.json"
SIDES = ("train", "test", "valid")
CREDITS = {
    "timit": "TIMIT: Garofolo et al. 1993, © Linguistic Data Consortium.",
    "hillenbrand": "Hillenbrand, Getty, Clark and Wheeler 1995.",
    "fsdd": "Free Spoken Digit Dataset: Zohar Jackson and contributors, CC BY-SA 4.0.",
    "speechocean": "speechocean762: Zhang et al. 2021 (OpenSLR 101), CC BY 4.0.",
    "synthetic": "Synthetic speech from a source-filter model.",
}

_FSDD_NAME = re.compile(r"\d_([^\W\d_]+)_\d{1,6}")
_FSDD_SPEAKERS = {"george", "jackson", "lucas", "nicolas", "theo", "yweweler"}
_SPEECHOCEAN_PATH = re.compile(r"[/\\](?:s|SPEAKER)\d{4}[/\\]\d{9}\.\w+$")


@dataclass(frozen=True)
class Layout:
    """`kind` is timit, hillenbrand, fsdd, kaldi or folders.

    `sides` is the corpus's own division. If it has none, everything is in `sides.train`.
    """

    kind: str
    sides: Split


def kaldi_layout(
    tree: Tree, allow_pipes: bool, findings: Findings, label_table: str = "utt2spk"
) -> Layout | None:
    """One data directory, or train/ and test/ (and valid/) side by side at any depth."""
    found = sorted({path.parent for path in tree.find("wav.scp") + tree.find("feats.scp")})
    trains = [folder for folder in found if folder.name.lower() == "train"]
    if is_data_dir(tree.root):
        used = {"train": tree.root}
    elif trains:
        parent = min(trains, key=lambda folder: len(folder.parts)).parent
        used = {f.name.lower(): f for f in found if f.parent == parent and f.name.lower() in SIDES}
    elif found:
        raise InputError(
            f"{tree.root}: has Kaldi data directories, such as {found[0]}, but none named train. "
            "Give one of them, or name them train and test."
        )
    else:
        return None
    findings.left_out("other data directories", [str(f) for f in found if f not in used.values()])
    sides = {s: collect_data_dir(f, allow_pipes, findings, label_table) for s, f in used.items()}
    return Layout("kaldi", Split(*(sides.get(side, []) for side in SIDES)))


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
    if not {"train", "test"} <= {entry.folders[0].lower() for entry in entries if entry.folders}:
        return Layout("folders", Split([_in_folder(entry, 0) for entry in entries], []))
    sided = [(e, e.folders[0].lower() if e.folders else "") for e in entries]
    findings.left_out(
        "recordings outside train, test and valid", [e.name for e, s in sided if s not in SIDES]
    )
    return Layout("folders", _by_side([(_in_folder(e, 1), s) for e, s in sided if s in SIDES]))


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
    label = entry.folders[depth] if len(entry.folders) > depth else ""
    return Clip(entry.name, entry.path, label, label)


def _by_side(items: list[tuple[Clip, str]]) -> Split:
    """A corpus is divided only if it has both sides: a parent named `test` divides nothing."""
    sides = [[clip for clip, side in items if side == name] for name in SIDES]
    if sides[0] and sides[1] and sum(map(len, sides)) == len(items):
        return Split(*sides)
    return Split([clip for clip, _ in items], [])
