"""Tokens from Praat TextGrids."""

import codecs
import re
from pathlib import Path

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from smp_speechbrain.dataio.audio import MAX_SECONDS
from smp_speechbrain.dataio.checks import check_clips
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import PathLike, check_text_size
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.tokens import Interval, Labels, choose, cut_tokens, normalise
from smp_speechbrain.dataio.tree import scan
from smp_speechbrain.errors import InputError

DEFAULT_TIERS = ("vowel", "phone", "phoneme", "segment", "mau")  # or plural, in any case

# A tier's class is followed by its name, start, end and number of intervals.
_DECLARED_SIZE = re.compile(r'"IntervalTier"\n(?:.*\n){3}\D*(\d+)\n')


def textgrid_tokens(path: PathLike, labels: Labels = None, tier: str | None = None) -> list[Clip]:
    """The tokens of one TextGrid or a folder of them, each with its recording beside it.

    With `labels=None`, every interval that has a label. The speaker is left empty.
    """
    path = Path(path)
    findings = Findings(str(path))
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    tree = scan(path if path.is_dir() else path.parent, findings, recursive=path.is_dir())
    recordings = {grid: entry for entry, grid in tree.pairs("TextGrid", findings)}
    grids = [entry.path for entry in tree.others.get("textgrid", [])]
    grids = [grid for grid in grids if path.is_dir() or Path(grid).name == path.name]
    if not grids:
        raise InputError(f"{path}: no TextGrid here. Give a .TextGrid file, or a folder of them.")
    tokens = []
    for grid in grids:
        with findings.collect("label files"):
            if grid not in recordings:
                raise InputError(f"{grid}: has no recording of the same name. Put it beside it.")
            entry = recordings[grid]
            tokens += cut_tokens(Clip(entry.name, entry.path, "", ""), read_tier(grid, tier))
    if tokens and labels is not None:
        tokens = choose(tokens, labels, findings)
    elif not tokens and not findings.problems:
        raise InputError(f"{path}: the tier has no labelled interval. Choose another tier.")
    tokens = check_clips(tokens, findings, tokens=True)
    findings.raise_problems()
    return tokens


def read_tier(path: PathLike, tier: str | None) -> list[Interval]:
    """The labelled intervals of the named tier, the only one, or the one named like `phones`."""
    tiers = _read_tiers(path)
    if tier is not None:
        names = [name for name in tiers if name == normalise(tier)]
    elif len(tiers) == 1:
        names = list(tiers)
    else:
        names = [n for usual in DEFAULT_TIERS for n in tiers if n.lower().rstrip("s") == usual]
    if not names:
        wanted = "that is clearly the phones" if tier is None else f"named {tier!r}"
        raise InputError(
            f"{path}: has no interval tier {wanted}. Set the tier to one of: {listing([*tiers])}."
        )
    return sorted(interval for interval in tiers[names[0]] if interval[2])


def _read_tiers(path: PathLike) -> dict[str, list[Interval]]:
    """The interval tiers by name. Of two with one name, the first."""
    check_text_size(path)
    tiers: dict[str, list[Interval]] = {}
    try:
        text = _tidy_text(Path(path).read_bytes())
        found = [t for t in parseTextgridStr(text, True)["tiers"] if t["class"] == "IntervalTier"]
        for tier, size in zip(found, _DECLARED_SIZE.findall(text), strict=True):
            intervals = [(float(a), float(b), normalise(label)) for a, b, label in tier["entries"]]
            if len(intervals) < int(size):
                raise ValueError(f"cut short, with {len(intervals)} of {size} intervals")
            if not all(abs(a) + abs(b) <= 2 * MAX_SECONDS for a, b, _ in intervals):
                raise ValueError("a time is not in seconds")
            tiers.setdefault(normalise(tier["name"]), intervals)
    # praatio lets Python's own errors through on a malformed file.
    except (PraatioException, OSError, ValueError, LookupError) as error:
        raise InputError(
            f"{path}: is not a readable TextGrid ({str(error)[:100]}). "
            "Open it in Praat and save it as a text file, in UTF-8 or UTF-16."
        ) from None
    return tiers


def _tidy_text(data: bytes) -> str:
    """The text spaced as Praat writes it. Praat reads any spacing, but praatio counts lines."""
    utf16 = data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))  # Praat's own rule
    lines = data.decode("utf-16" if utf16 else "utf-8-sig").splitlines()
    lines = [" ".join(line.split()) for line in lines if line.strip()]
    if not lines or "ooTextFile" not in lines[0]:
        raise ValueError('it does not start with File type = "ooTextFile"')
    return "\n".join([*lines[:2], "", *lines[2:], ""])
