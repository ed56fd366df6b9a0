"""Hillenbrand et al. (1995): twelve /hVd/ vowels, with nucleus times and formant tracks."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.dataio.files import PathLike, bad_line, read_lines
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.tree import Entry, Tree, scan
from smp_speechbrain.errors import InputError

VOWELS = ("ae", "ah", "aw", "eh", "ei", "er", "ih", "iy", "oa", "oo", "uh", "uw")
NAME = re.compile(rf"[mwbg]\d\d(?:{'|'.join(VOWELS)})", re.IGNORECASE)


def identify(entry: Entry) -> tuple[Clip, str] | None:
    if not NAME.fullmatch(entry.stem):
        return None
    name = entry.stem.lower()
    return Clip(name, entry.path, name[:3], name[:3]), ""


def speaker_split(clips: list[Clip]) -> Split:
    """Enrol on the first eight vowels, and test on the other four."""
    return Split(
        [clip for clip in clips if clip.id[3:] in VOWELS[:8]],
        [clip for clip in clips if clip.id[3:] in VOWELS[8:]],
    )


def nuclei(tree: Tree, clips: list[Clip], findings: Findings) -> list[Clip]:
    """Each recording's vowel nucleus."""
    times = read_measurements(_table(tree, "timedata.dat"), 4)
    findings.left_out(
        "recordings with no row in timedata.dat", [c.id for c in clips if c.id not in times]
    )
    findings.left_out(
        "rows of timedata.dat with no recording", sorted(times.keys() - {c.id for c in clips})
    )
    return [
        replace(clip, label=clip.id[3:], start=row[0] / 1000, end=row[1] / 1000)
        for clip in clips
        if (row := times.get(clip.id))
    ]


def hillenbrand_formants(folder: PathLike) -> dict[str, np.ndarray]:
    """F1 to F3 in Hz at 10%, 20% ... 80% of each vowel: [8, 3], NaN where unmeasurable."""
    rows = read_measurements(_table(scan(folder, Findings(str(folder))), "bigdata.dat"), 29)
    tracks = {name: np.reshape(rows[name][5:], (8, 3)) for name in sorted(rows)}
    return {name: np.where(track > 0, track, np.nan) for name, track in tracks.items()}


def read_measurements(path: PathLike, columns: int) -> dict[str, list[float]]:
    """The rows that follow a table's prose header, by token name."""
    rows: dict[str, list[float]] = {}
    for number, line in read_lines(path):
        name, *fields = line.lower().split()
        if not NAME.fullmatch(name):
            continue
        try:
            values = [float(field) for field in fields]
            if len(values) != columns or not all(map(math.isfinite, values)) or name in rows:
                raise ValueError
        except ValueError:
            raise bad_line(path, number, line, f"a new name and {columns} numbers") from None
        rows[name] = values
    if not rows:
        raise InputError(f"{path}: has no rows such as 'm01ae 177.3 ...'. Copy it again.")
    return rows


def _table(tree: Tree, filename: str) -> Path:
    found = tree.find(filename)
    if not found:
        raise InputError(
            f"{tree.root}: has no {filename}. Give the folder that holds both Hillenbrand's "
            "recordings and his .dat files."
        )
    return found[0]
