"""A report's figures, each drawn as SVG for the page and its file, and as PDF."""

import io
import re
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from smp_speechbrain.report.style import STYLE

FOLDER = "figures"
MAX_NAME_BYTES = 80
SVG_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.image_inline": True,
    "svg.hashsalt": "report",  # the same figure gives the same text
    "font.sans-serif": ["DejaVu Sans", "Arial"],  # every label repeats this list
}
PDF_STYLE: dict[Any, Any] = {"pdf.fonttype": 3}  # embedding TrueType would take 0.3 s a figure


class Picture(NamedTuple):
    """A figure on the page. Its files are `path` + ".svg" and ".pdf".

    `reading` says how to read it, and `audio` is the address of a sound that goes with it.
    """

    caption: str
    reading: str
    svg: str
    path: str
    audio: str = ""


@dataclass
class FigureFiles:
    """The content of the figures' files, by their paths from the report's folder."""

    contents: dict[str, bytes] = field(default_factory=dict)

    def add(self, caption: str, figure: Figure, name: str = "") -> Picture:
        """Draw a figure, whose label says how to read it. By default the caption names it."""
        words = "_".join(re.findall(r"\w+", (name or caption).casefold()))
        stem = words.encode()[:MAX_NAME_BYTES].decode(errors="ignore") or "figure"
        path, number = f"{FOLDER}/{stem}", 1
        while f"{path}.svg" in self.contents:
            number += 1
            path = f"{FOLDER}/{stem}_{number}"
        svg = figure_to_svg(figure)
        self.contents |= {f"{path}.svg": svg.encode(), f"{path}.pdf": figure_to_pdf(figure)}
        return Picture(caption, str(figure.get_label()), svg, path)


def figure_to_svg(figure: Figure) -> str:
    """An `<svg>` element whose text stays text, so that the viewer's fonts draw any script."""
    text = _saved(figure, "svg", SVG_STYLE, ["Creator", "Date", "Format", "Type"]).decode()
    return "<svg" + text.partition("<svg")[2]


def figure_to_pdf(figure: Figure) -> bytes:
    """A PDF with its font inside, which has IPA, Greek and Cyrillic but no Chinese."""
    return _saved(figure, "pdf", PDF_STYLE, ["CreationDate"])


def _saved(figure: Figure, format: str, style: dict[Any, Any], no_metadata: list[str]) -> bytes:
    file = io.BytesIO()
    with rc_context(STYLE | style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=format, metadata=dict.fromkeys(no_metadata))
    return file.getvalue()
