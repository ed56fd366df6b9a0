"""What the figures share: panels, colours, legends and scales.

Margins are set in inches, since a layout engine would draw every figure twice.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

# Okabe and Ito's colour-blind-safe palette, without its yellow.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = ["-", "--", ":"]
GREY = "#DDDDDD"
SCALE_INCHES = 1.0  # the margin that `add_scale` needs


def new_panels(
    n: int,
    size: tuple[float, float],
    columns: int = 1,
    left: float = 0.7,
    right: float = 0.25,
    bottom: float = 0.6,
    top: float = 0.35,
    gap: tuple[float, float] = (0, 0),
) -> tuple[Figure, list[Axes]]:
    """`n` panels, filled in by rows. Sizes (width, height) and margins are in inches."""
    columns, rows = max(min(n, columns), 1), max(-(-n // columns), 1)
    width = left + columns * (size[0] + gap[0]) - gap[0] + right
    height = bottom + rows * (size[1] + gap[1]) - gap[1] + top
    figure = Figure(figsize=(width, height))
    for i in range(n):
        x = left + i % columns * (size[0] + gap[0])
        y = bottom + (rows - 1 - i // columns) * (size[1] + gap[1])
        figure.add_axes((x / width, y / height, size[0] / width, size[1] / height))
    return figure, figure.axes


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of the nth line."""
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[lap % len(DASHES)]}


def add_legend(axes: Axes, names: Iterable[str], *extra: Any) -> None:
    """Name the lines, to the right. Unlike `label=`, this keeps names that start with `_`."""
    axes.legend(
        [*axes.lines, *extra], map(short_name, names), loc="upper left", bbox_to_anchor=(1, 1)
    )


def draw_frames(axes: Axes, frames: np.ndarray, extent: tuple, **colours: Any) -> AxesImage:
    """Draw `frames` [time, band] with time across and the lowest band at the bottom."""
    return axes.imshow(
        frames.T, extent=extent, origin="lower", aspect="auto", interpolation="none", **colours
    )


def pool_rows(values: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` rows, each the maximum of a block, so that brief peaks survive."""
    blocks = min(limit, len(values))
    return np.maximum.reduceat(values, np.arange(blocks) * len(values) // blocks)


def short_name(name: str) -> str:
    """A name of at most 24 characters."""
    name = str(name).encode(errors="backslashreplace").decode()  # a folder's may not be UTF-8
    return name if len(name) <= 24 else f"{name[:11]}…{name[-12:]}"


def name_inches(names: Iterable[str]) -> float:
    """Roughly the width of the longest name."""
    return 0.085 * max((len(short_name(name)) for name in names), default=0)


def add_scale(axes: Axes, image: AxesImage, title: str, ticks: Mapping[float, str]) -> None:
    """Put a heat map's colour scale to the right of its panel, with a text at each value.

    It is an image and some text, because matplotlib's colour bar takes as long as the heat map.
    """
    width, height = np.divide(axes.bbox.size, axes.figure.dpi)
    left, right, bottom = 1 + 0.1 / width, 1 + 0.22 / width, max(0.0, 1 - 2.5 / height)
    placed: dict[str, Any] = {"transform": axes.transAxes, "clip_on": False}
    bar = AxesImage(axes, cmap=image.get_cmap(), extent=(left, right, bottom, 1), **placed)
    bar.set(data=np.linspace(1, 0, 128)[:, None], clim=(0, 1), interpolation="none")
    axes.add_image(bar)
    for value, text in ticks.items():
        y = np.interp(value, image.get_clim(), (bottom, 1))
        axes.figure.text(right + 0.04 / width, float(y), text, va="center", **placed)
    x = right + (0.08 + name_inches(ticks.values())) / width
    axes.figure.text(x, (bottom + 1) / 2, title, rotation=90, va="center", **placed)
