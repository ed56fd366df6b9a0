"""How data directories and manifests are named: train, test and valid, perhaps in fold<n>/."""

import re
from collections.abc import Mapping
from pathlib import Path

from smp_speechbrain.dataio.clips import SIDE_NAMES

_FOLD_NAME = re.compile(r"fold\d+")


def fold_folders(out: str | Path, n_folds: int) -> list[Path]:
    """Where each fold is written: OUT/fold<n>, or OUT itself for a single split."""
    return [Path(out, f"fold{fold}") for fold in range(n_folds)] if n_folds > 1 else [Path(out)]


def is_fold(folder: Path) -> bool:
    return bool(_FOLD_NAME.fullmatch(folder.name))


def above_folds(folder: Path) -> Path:
    """The folder of the whole corpus, given the one that holds a train set."""
    return folder.parent if is_fold(folder) else folder


def find_divisions(names: Mapping[Path, str]) -> list[dict[str, Path]]:
    """Each fold's sides, around the least deeply nested train set. Empty if there is none.

    `names` has the lower-case name of each data directory or manifest. Of two with one name in one
    folder, the later is used.
    """
    parents = list(dict.fromkeys(path.parent for path, name in names.items() if name == "train"))
    if not parents:
        return []
    top = min(parents, key=lambda folder: len(folder.parts))
    folds = [folder for folder in parents if folder.parent == top.parent and is_fold(folder)]
    folds.sort(key=lambda folder: (len(folder.name), folder.name))
    return [_sides_in(folder, names) for folder in (folds if top in folds else [top])]


def _sides_in(folder: Path, names: Mapping[Path, str]) -> dict[str, Path]:
    inside = {name: path for path, name in names.items() if path.parent == folder}
    return {side: inside[name] for name, side in SIDE_NAMES.items() if name in inside}
