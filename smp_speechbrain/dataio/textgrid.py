"""Tokens from Praat TextGrids."""

from pathlib import Path

from praatio import textgrid
from praatio.utilities.errors import PraatioException

from smp_speechbrain.dataio.checks import check_clips
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import PathLike, check_text_size
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.tokens import Interval, Labels, choose, cut_tokens, normalise
from smp_speechbrain.dataio.tree import scan
from smp_speechbrain.errors import InputError

DEFAULT_TIERS = ("vowel", "phone", "phoneme", "segment", "mau")  # or plural, in any case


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
    check_text_size(path)
    try:
        grid = textgrid.openTextgrid(str(path), True, "silence", "rename")
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 or UTF-16 text. Save it so in Praat.") from None
    # praatio's parser lets Python's own errors through on a malformed file.
    except (PraatioException, OSError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(
            f"{path}: is not a readable TextGrid ({str(error)[:100]}). "
            "Open it in Praat and save it as a text file."
        ) from None
    tiers = {normalise(t.name): t for t in grid.tiers if isinstance(t, textgrid.IntervalTier)}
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
    chosen = tiers[names[0]]
    return [(a, b, normalise(label)) for a, b, label in chosen.entries if label.strip()]
