"""A picture of who spoke when."""

from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from smp_speechbrain.report.style import STYLE

LONGEST_NAME = 30  # characters
MINUTES_FROM_SECONDS = 300  # a longer recording's axis is in minutes
CAPTION = "Each row is a speaker, and each bar a turn. In brackets: their share of the speech."


@rc_context(STYLE)
def plot_timeline(
    turns: Sequence[tuple[float, float, str]], seconds: float, title: str = ""
) -> Figure:
    """Turns (start, end, label) in a recording of so many seconds, with a row for each label.

    >>> figure = plot_timeline([(0, 3, "anna"), (3, 4, "ben")], 4)
    >>> [name.get_text() for name in figure.axes[0].get_yticklabels()]
    ['anna (75%)', 'ben (25%)']
    """
    unit, unit_seconds = ("min", 60) if seconds > MINUTES_FROM_SECONDS else ("s", 1)
    bars: dict[str, list[tuple[float, float]]] = {}
    for start, end, label in turns:
        bars.setdefault(label, []).append((start / unit_seconds, (end - start) / unit_seconds))
    talk = {label: sum(length for _, length in own) for label, own in bars.items()}

    figure = Figure((10, 1.4 + 0.35 * max(1, len(bars))), layout="constrained")
    axes = figure.add_subplot()
    for row, own in enumerate(bars.values()):
        axes.broken_barh(own, (row - 0.35, 0.7), facecolor=f"C{row}")
    names = [f"{own[:LONGEST_NAME]} ({talk[own] / sum(talk.values()):.0%})" for own in bars]
    axes.set_yticks(range(len(bars)), names)
    axes.set(xlim=(0, seconds / unit_seconds), ylim=(max(1, len(bars)) - 0.5, -0.5))
    axes.set(xlabel=f"Time ({unit})", title=title)
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
    axes.grid(axis="x")
    figure.supxlabel(CAPTION if bars else "No speech was found.", fontsize=9)
    return figure
