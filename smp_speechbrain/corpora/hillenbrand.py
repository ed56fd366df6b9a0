"""Hillenbrand et al. (1995): twelve /hVd/ vowels, with nucleus times and formant tracks."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.corpora.layout import VowelChoice
from smp_speechbrain.corpora.named import NamedCorpus
from smp_speechbrain.corpora.splits import partition
from smp_speechbrain.dataio.clips import Clip, Corpus, Split
from smp_speechbrain.dataio.files import PathLike, bad_line, read_lines
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.tree import Entry, Tree, scan
from smp_speechbrain.errors import InputError

CREDIT = "Hillenbrand, Getty, Clark and Wheeler 1995."
VOWELS = ("ae", "ah", "aw", "eh", "ei", "er", "ih", "iy", "oa", "oo", "uh", "uw")
NAME = re.compile(rf"[mwbg]\d\d(?:{'|'.join(VOWELS)})", re.IGNORECASE)


class Hillenbrand(NamedCorpus):
    """Files such as m01ae.wav, and the table timedata.dat."""

    name = "hillenbrand"

    @staticmethod
    def identify(entry: Entry) -> tuple[Clip, str] | None:
        if not NAME.fullmatch(entry.stem):
            return None
        name = entry.stem.lower()
        return Clip(name, entry.path, name[:3], name[:3]), ""

    def own_identity(self, clips: list[Clip]) -> Identity | None:
        """Other studies name their files alike, but have no timedata.dat."""
        return Identity(self.name, CREDIT) if self.tree.find("timedata.dat") else None

    def protocol_split(self, sides: Split, protocol: str, findings: Findings) -> Split:
        """Enrol on the first eight vowels, and test on the other four."""
        return partition(sides.train, lambda id: id[3:] in VOWELS[8:])

    def vowel_tokens(self, choice: VowelChoice) -> list[Clip]:
        """Each recording's vowel nucleus."""
        clips = self.sides.train
        times = read_measurements(_table(self.tree, "timedata.dat"), 4)
        self.findings.left_out(
            "recordings with no row in timedata.dat", [c.id for c in clips if c.id not in times]
        )
        self.findings.left_out(
            "rows of timedata.dat with no recording", sorted(times.keys() - {c.id for c in clips})
        )
        return [
            replace(clip, label=clip.id[3:], start=row[0] / 1000, end=row[1] / 1000)
            for clip in clips
            if (row := times.get(clip.id))
        ]


def formants(corpus: Corpus) -> dict[str, np.ndarray]:
    """F1 to F3 at the middle of each vowel, [1, 3]. Empty for any other corpus."""
    if corpus.name != Hillenbrand.name or not any(Path(corpus.origin).rglob("bigdata.dat")):
        return {}
    return {id: track[4:5] for id, track in hillenbrand_formants(corpus.origin).items()}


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
