"""Tokens from the TextGrids that a user names, as files or as folders."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from smp_speechbrain.dataio.checks import check_clips
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.pairing import pair
from smp_speechbrain.dataio.tiers import grid_tokens
from smp_speechbrain.dataio.tokens import Labels, choose, normalise
from smp_speechbrain.dataio.tree import Entry, scan
from smp_speechbrain.errors import InputError


def textgrid_tokens(path: PathLike, labels: Labels = None, tier: str | None = None) -> list[Clip]:
    """The tokens of one TextGrid or a folder of them. Any bad file is an error.

    With `labels=None`, every interval that has a label. The speaker is empty unless the tier's
    name gives one.
    """
    findings = Findings(str(path))
    tokens = collect_tokens([path], labels, tier, findings)
    findings.raise_problems()
    return tokens


def collect_tokens(
    paths: Sequence[PathLike],
    labels: Labels,
    tier: str | None,
    findings: Findings,
    audio_folder: PathLike | None = None,
) -> list[Clip]:
    """The tokens of the good files, in their order. Each bad file becomes a problem in `findings`.

    Recordings are looked for among the TextGrids, or else in `audio_folder`.
    """
    by_grid = []
    for grid, recording in _with_recordings(paths, audio_folder, findings).items():
        with findings.collect("label files"):
            if recording is None:
                raise InputError(
                    f"{grid}: has no recording of the same name. Put it beside it, give a folder "
                    "that holds both, or give the recordings' folder as --audio_folder."
                )
            by_grid.append(
                grid_tokens(Clip(recording.name, recording.path, "", ""), grid, tier, findings)
            )
    tokens = [token for own in by_grid for token in own]
    if not tokens and not findings.problems:
        raise InputError(
            f"{findings.folder}: the tier has no labelled interval. Choose another tier."
        )
    if tokens and labels is not None:
        tokens = choose(tokens, labels, findings)
    by_source: dict[str, list[Clip]] = {}
    for token in tokens:
        by_source.setdefault(token.source, []).append(token)
    good = []
    for own in by_source.values():
        n_problems = findings.count
        checked = check_clips(own, findings, tokens=True)
        good += checked if findings.count == n_problems else []
    return good


def _with_recordings(
    paths: Sequence[PathLike], audio_folder: PathLike | None, findings: Findings
) -> dict[str, Entry | None]:
    """The path of each TextGrid, once, and its recording."""
    elsewhere = None if audio_folder is None else scan(audio_folder, findings).audio

    @cache
    def grids_in(folder: Path, recursive: bool) -> dict[str, Entry | None]:
        tree = scan(folder, findings, recursive)
        grids, recordings = tree.others.get("textgrid", []), tree.audio
        if elsewhere is not None:
            grids, recordings = list(map(_from_root, grids)), elsewhere
        pairs = pair(recordings, grids, findings)
        return {grid.path: pairs.get(grid) for grid in grids}

    found: dict[str, Entry | None] = {}
    for given in paths:
        path = Path(os.path.abspath(given))
        with findings.collect("label files"):
            if not path.exists():
                raise InputError(f"{given}: no such file or folder. Check the path.")
            if path.is_dir() and (own := grids_in(path, True)):
                found |= own
            elif not path.is_dir() and str(path) in (own := grids_in(path.parent, False)):
                found[str(path)] = own[str(path)]
            else:
                raise InputError(
                    f"{given}: no TextGrid here. Give a .TextGrid file, or a folder of them."
                )
    return found


def _from_root(grid: Entry) -> Entry:
    """With all its folders, since those above the given one may mirror the recordings' too."""
    return grid._replace(folders=tuple(map(normalise, Path(grid.path).parent.parts)))
