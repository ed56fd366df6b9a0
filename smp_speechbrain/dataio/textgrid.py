"""Tokens from the TextGrids that a user names, as files or as folders."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from smp_speechbrain.dataio.checks import check_clips
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.outputs import has_receipt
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
    findings, tokens = Findings(str(path)), []
    for recording in GridFinder(findings).recordings(path):
        with findings.collect("label files"):
            tokens += grid_tokens(recording, recording.label_file, tier, findings)
    tokens = checked_tokens(chosen_tokens(tokens, labels, findings), findings)
    findings.raise_problems()
    return tokens


def chosen_tokens(tokens: list[Clip], labels: Labels, findings: Findings) -> list[Clip]:
    """The tokens with these labels, or with None all of them. There must be some."""
    if not tokens and not findings.problems:
        raise InputError(
            f"{findings.folder}: the tier has no labelled interval. Choose another tier."
        )
    return choose(tokens, labels, findings) if tokens and labels is not None else tokens


def checked_tokens(tokens: list[Clip], findings: Findings) -> list[Clip]:
    """The tokens of the good recordings, in their order. The others become problems."""
    by_source: dict[str, list[Clip]] = {}
    for token in tokens:
        by_source.setdefault(token.source, []).append(token)
    good = []
    for own in by_source.values():
        n_problems = findings.count
        checked = check_clips(own, findings, tokens=True)
        good += checked if findings.count == n_problems else []
    return good


class GridFinder:
    """Pairs TextGrids with recordings, which are among them or else in `audio_folder`.

    A search of a folder passes over the grids that this package wrote into `copies_folder`.
    """

    def __init__(
        self,
        findings: Findings,
        audio_folder: PathLike | None = None,
        copies_folder: PathLike | None = None,
    ) -> None:
        self.findings = findings
        self.elsewhere = None if audio_folder is None else scan(audio_folder, findings).audio
        self.copies_folder = None if copies_folder is None else Path(copies_folder).resolve()
        self.grids_in = cache(self._grids_in)

    def recordings(self, given: PathLike) -> Iterator[Clip]:
        """The recording of a TextGrid, or of each in a folder, with that as its `label_file`."""
        path = Path(os.path.abspath(given))
        if not path.exists():
            raise InputError(f"{given}: no such file or folder. Check the path.")
        if path.is_dir():
            pairs = self.grids_in(path, True)
        else:
            beside = self.grids_in(path.parent, False)
            pairs = {str(path): beside[str(path)]} if str(path) in beside else {}
        if not pairs:
            raise InputError(
                f"{given}: no TextGrid here. Give a .TextGrid file, or a folder of them."
            )
        for grid, audio in pairs.items():
            if audio is None:
                self.findings.problem(
                    "label files",
                    f"{grid}: has no recording of the same name. Put it beside it, give a folder "
                    "that holds both, or give the recordings' folder as --audio_folder.",
                )
            else:
                yield Clip(audio.name, audio.path, "", "", label_file=grid)

    def _grids_in(self, folder: Path, recursive: bool) -> dict[str, Entry | None]:
        """The path of each TextGrid, and its recording."""
        tree = scan(folder, self.findings, recursive)
        grids, recordings = tree.others.get("textgrid", []), tree.audio
        if recursive:
            grids = [grid for grid in grids if not self._is_copy(Path(grid.path))]
        if self.elsewhere is not None:
            grids, recordings = list(map(_from_root, grids)), self.elsewhere
        pairs = pair(recordings, grids, self.findings)
        return {grid.path: pairs.get(grid) for grid in grids}

    def _is_copy(self, grid: Path) -> bool:
        return self.copies_folder in grid.resolve().parents and has_receipt(grid)


def _from_root(grid: Entry) -> Entry:
    """With all its folders, since those above the given one may mirror the recordings' too."""
    return grid._replace(folders=tuple(map(normalise, Path(grid.path).parent.parts)))
