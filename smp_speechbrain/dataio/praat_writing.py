"""TextGrids in Praat's long text format, which every program that reads TextGrids takes."""

from collections.abc import Sequence

import numpy as np

from smp_speechbrain.dataio.praat import (
    INTERVAL_TIER,
    POINT_TIER,
    StoredGrid,
    StoredTier,
    TextGrid,
    Tier,
)
from smp_speechbrain.dataio.tokens import Interval
from smp_speechbrain.dataio.trigraphs import escape_trigraphs

ROUNDING_SECONDS = 1e-6  # boundaries this close are one boundary

_ENTRY_NAMES = {
    INTERVAL_TIER: ("intervals", ("xmin", "xmax", "text")),
    POINT_TIER: ("points", ("number", "mark")),
}


def textgrid_text(grid: TextGrid) -> str:
    """The content of a TextGrid file, to be saved as UTF-8.

    A tier need list only its labelled intervals, in any order. They must not overlap. The grid
    grows to hold any that lie outside it.

    >>> from smp_speechbrain.dataio.praat import parse_textgrid
    >>> text = textgrid_text(TextGrid(0, 2, [Tier("anna", [(0.5, 1.0, 'say "æ"')])]))
    >>> parse_textgrid(text.encode()).tiers[0].intervals
    [(0.0, 0.5, ''), (0.5, 1.0, 'say "æ"'), (1.0, 2.0, '')]
    """
    # Praat cannot work with a grid that has no tier.
    tiers = grid.tiers or [Tier("", [])]
    return stored_grid_text(with_tiers(StoredGrid(grid.start, grid.end, []), tiers))


def with_tiers(grid: StoredGrid, tiers: Sequence[Tier]) -> StoredGrid:
    """The grid with more tiers below its own, which are left as they are."""
    times = [time for tier in tiers for interval in tier.intervals for time in interval[:2]]
    start, end = min([grid.start, *times]), max([grid.end, *times])
    added = []
    for tier in tiers:
        entries = [(a, b, escape_trigraphs(text)) for a, b, text in _without_gaps(tier, start, end)]
        added.append(StoredTier(INTERVAL_TIER, escape_trigraphs(tier.name), start, end, entries))
    return StoredGrid(start, end, [*grid.tiers, *added])


def stored_grid_text(grid: StoredGrid) -> str:
    """The content of a TextGrid file with exactly these tiers, times and texts."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += [f"xmin = {_value(grid.start)}", f"xmax = {_value(grid.end)}", "tiers? <exists>"]
    lines += [f"size = {len(grid.tiers)}", "item []:"]
    for number, tier in enumerate(grid.tiers, 1):
        entries, fields = _ENTRY_NAMES[tier.kind]
        lines += [
            f"    item [{number}]:",
            f"        class = {_value(tier.kind)}",
            f"        name = {_value(tier.name)}",
            f"        xmin = {_value(tier.start)}",
            f"        xmax = {_value(tier.end)}",
            f"        {entries}: size = {len(tier.entries)}",
        ]
        for place, entry in enumerate(tier.entries, 1):
            lines.append(f"        {entries} [{place}]:")
            for field, value in zip(fields, entry, strict=True):
                lines.append(f"            {field} = {_value(value)}")
    return "\n".join(lines) + "\n"


def _without_gaps(tier: Tier, start: float, end: float) -> list[Interval]:
    """The tier's intervals and empty ones between them, since Praat's tiers cover all the time."""
    filled: list[Interval] = []
    reached = start
    for first, last, label in sorted(tier.intervals):
        if first < reached - ROUNDING_SECONDS:
            raise ValueError(f"intervals of the tier {tier.name!r} overlap at {first:g} s")
        if first > reached + ROUNDING_SECONDS:
            filled.append((reached, first, ""))
            reached = first
        if last > reached:  # Praat has no intervals of zero length
            filled.append((reached, last, label))
            reached = last
    if reached < end or not filled:
        filled.append((reached, end, ""))
    return filled


def _value(value: str | float) -> str:
    """A text in quotation marks, or a time with every digit, so that shared boundaries stay so."""
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    return np.format_float_positional(float(value), trim="-")  # some readers fail on 6.25e-05
