"""TextGrids in Praat's long text format, which every program that reads TextGrids takes."""

from smp_speechbrain.dataio.praat import TextGrid, Tier
from smp_speechbrain.dataio.tokens import Interval
from smp_speechbrain.dataio.trigraphs import escape_trigraphs

ROUNDING_SECONDS = 1e-6  # boundaries this close are one boundary


def textgrid_text(grid: TextGrid) -> str:
    """The content of a TextGrid file, to be saved as UTF-8.

    A tier need list only its labelled intervals, in any order. They must not overlap. The grid
    grows to hold any that lie outside it.

    >>> from smp_speechbrain.dataio.praat import parse_textgrid
    >>> text = textgrid_text(TextGrid(0, 2, [Tier("anna", [(0.5, 1.0, 'say "æ"')])]))
    >>> parse_textgrid(text.encode()).tiers[0].intervals
    [(0.0, 0.5, ''), (0.5, 1.0, 'say "æ"'), (1.0, 2.0, '')]
    """
    times = [time for tier in grid.tiers for interval in tier.intervals for time in interval[:2]]
    start, end = min([grid.start, *times]), max([grid.end, *times])
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += [f"xmin = {_time(start)}", f"xmax = {_time(end)}", "tiers? <exists>"]
    # Praat cannot work with a grid that has no tier.
    tiers = grid.tiers or [Tier("", [])]
    lines += [f"size = {len(tiers)}", "item []:"]
    for number, tier in enumerate(tiers, 1):
        intervals = _without_gaps(tier, start, end)
        lines += [
            f"    item [{number}]:",
            '        class = "IntervalTier"',
            f"        name = {_quoted(tier.name)}",
            f"        xmin = {_time(start)}",
            f"        xmax = {_time(end)}",
            f"        intervals: size = {len(intervals)}",
        ]
        for place, (first, last, label) in enumerate(intervals, 1):
            lines += [
                f"        intervals [{place}]:",
                f"            xmin = {_time(first)}",
                f"            xmax = {_time(last)}",
                f"            text = {_quoted(label)}",
            ]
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


def _time(seconds: float) -> str:
    """Every digit, so that a boundary which two tiers share stays shared."""
    return repr(float(seconds))


def _quoted(text: str) -> str:
    return '"' + escape_trigraphs(text).replace('"', '""') + '"'
