"""SpeechBrain's JSON and CSV manifests: what a recipe needs to write, find and read them."""

import json
from pathlib import Path

from smp_speechbrain.dataio.clips import SIDES, Clip, Corpus
from smp_speechbrain.dataio.divisions import find_divisions, fold_folders
from smp_speechbrain.dataio.manifest_entries import (
    clip_of,
    entry_of,
    frame_seconds_of,
    map_text,
    read_wav,
    wav_of,
)
from smp_speechbrain.dataio.manifest_reading import has_manifest_suffix
from smp_speechbrain.dataio.outputs import Outputs, has_receipt
from smp_speechbrain.dataio.preparation import manifest_places, write_prepared

__all__ = ["clip_of", "frame_seconds_of", "manifest_paths", "read_wav", "wav_of", "write_manifests"]


def write_manifests(corpus: Corpus, out: str | Path, outputs: Outputs) -> list[dict[str, Path]]:
    """Write OUT/train.json and so on, or OUT/fold<n>/train.json. Returns each fold's paths by side.

    OUT/corpus.json is written too, and all under the rule of `write_prepared`.
    """
    paths = []
    texts: dict[Path, str] = {}
    for folder, split in zip(fold_folders(out, len(corpus.splits)), corpus.splits, strict=True):
        sides = {side: folder / f"{side}.json" for side in SIDES if getattr(split, side)}
        texts |= {path: _json_text(getattr(split, side), corpus) for side, path in sides.items()}
        paths.append(sides)
    # Any other manifest that a task wrote belongs to another division, and would be read as ours.
    write_prepared(corpus, out, texts, manifest_places(out), has_receipt, outputs)
    return paths


def manifest_paths(folder: str | Path) -> list[dict[str, Path]]:
    """Each fold's manifests by side, as `write_manifests` returns them. Empty if there are none."""
    files = sorted([*Path(folder).glob("*.*"), *Path(folder).glob("fold[0-9]*/*.*")])
    names = {path: path.stem.lower() for path in files if has_manifest_suffix(path)}
    return find_divisions(names)


def _json_text(clips: list[Clip], corpus: Corpus) -> str:
    """One entry a line, so that the usual tools can search and filter the file."""
    lines = []
    for clip in clips:
        entry = map_text(entry_of(clip, corpus), _escape_braces)
        lines.append(json.dumps({clip.id: entry}, ensure_ascii=False)[1:-1])
    return "{\n  " + ",\n  ".join(lines) + "\n}\n"


def _escape_braces(text: str) -> str:
    """SpeechBrain passes every string of a JSON manifest through `str.format_map`."""
    return text.replace("{", "{{").replace("}", "}}")
