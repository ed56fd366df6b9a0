"""Pictures of the speakers' vowels. As in `plots`, a figure's label says how to read it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from scipy.signal import spectrogram

from smp_speechbrain.phonetics.overlap import MERGED_BELOW, MIN_TOKENS, Clouds
from smp_speechbrain.phonetics.space import VowelSpace
from smp_speechbrain.report.drawing import (
    COLOURS,
    GREY,
    SCALE_INCHES,
    add_scale,
    draw_frames,
    name_inches,
    new_panels,
    short_name,
)
from smp_speechbrain.report.style import STYLE

VOWEL_COLOURS = [*COLOURS, "#882255", "#999933", "#332288", "#117733", "#777777"]
MAX_DOTS = 1500  # in a figure
ELLIPSE_RADIUS = 1.51  # in standard deviations: 1 − exp(−r² / 2) = 68% of a Gaussian lies inside
SHEET_COLUMNS = 4
PANEL_INCHES = (2.5, 1.9)
PANEL_PITCH = np.array([1.06, 1.2])  # from one panel of a sheet to the next, in panels
F2_TICKS_HZ = (700, 1000, 1500, 2000, 3000)
F1_TICKS_HZ = (200, 300, 400, 600, 800, 1200)
MAX_NAMED_SPEAKERS = 60
SPECTROGRAM_TOP_HZ = 5000
SPECTROGRAM_RANGE_DB = 50


class Frame(NamedTuple):
    """The part of the vowel plane that a panel shows, from its `low` [2] to its `high` corner."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray) -> "Frame":
        low, high = np.quantile(points[:, :2], [0.005, 0.995], axis=0)
        margin = 0.08 * (high - low) + 1e-3
        return cls(low - margin, high + margin)

    def place(self, points: np.ndarray) -> np.ndarray:
        """Points [..., 2] from 0 to 1 across and down a panel: front is left, and open is low."""
        shares = (points - self.low) / (self.high - self.low)
        return np.stack([1 - shares[..., 0], shares[..., 1]], -1)


@rc_context(STYLE)
def plot_vowel_space(space: VowelSpace) -> Figure:
    """Every speaker's tokens in one plane, with each speaker's offset taken out."""
    figure, [axes] = new_panels(1, (6.0, 4.6))
    frame, origins = Frame.around(space.normalised), np.zeros((1, 2))
    panels = np.zeros(len(space.vowels), int)
    _draw_dots(axes, frame.place(space.normalised[:, :2]), origins[panels], space.vowels)
    _draw_clouds(axes, frame, origins, space.pooled_clouds, space.labels, text_size=13)
    _draw_axes(axes, frame, origins, space.is_formants)
    several = len(space.speaker_names) > 1
    figure.set_label(
        _plane_reading(space, len(space.vowels))
        + " Each speaker's vowels are first moved, all together, onto the average speaker's."
        * several
    )
    return figure


@rc_context(STYLE)
def plot_speaker_spaces(space: VowelSpace, speakers: range) -> Figure:
    """A panel for each of a run of speakers, all on one scale.

    They are drawn into one Axes, since hundreds of Axes would take a minute.
    """
    n_vowels, places = len(space.labels), np.arange(len(speakers))
    cells = np.stack([places % SHEET_COLUMNS, places // SHEET_COLUMNS], 1)
    origins = cells * PANEL_PITCH
    width, height = (origins.max(0) + 1) * PANEL_INCHES
    figure, [axes] = new_panels(1, (width, height))
    frame = Frame.around(space.points)
    shown = (space.speakers >= speakers.start) & (space.speakers < speakers.stop)
    dot_origins = origins[space.speakers[shown] - speakers.start]
    _draw_dots(axes, frame.place(space.points[shown, :2]), dot_origins, space.vowels[shown])
    groups = np.arange(speakers.start * n_vowels, speakers.stop * n_vowels)
    _draw_clouds(axes, frame, origins, space.speaker_clouds.take(groups), space.labels, text_size=9)
    _draw_axes(axes, frame, origins, space.is_formants)
    for speaker, (x, y) in zip(speakers, origins, strict=True):
        axes.text(x + 0.5, y - 0.04, short_name(space.speaker_names[speaker]), size=10, ha="center")
    figure.set_label(
        _plane_reading(space, int(shown.sum()))
        + " The panels share one scale, and nothing is normalised."
    )
    return figure


@rc_context(STYLE)
def plot_overlap(
    scores: np.ndarray, is_merged: np.ndarray, speakers: Sequence[str], pairs: Sequence[str]
) -> Figure:
    """Balanced Pillai scores [speakers, pairs], NaN where there is none, with mergers marked."""
    step = -(-len(speakers) // MAX_NAMED_SPEAKERS)
    size = max(0.24 * len(pairs), 3.0), max(0.17 * len(speakers) / step, 1.2)
    left, bottom = 0.4 + name_inches(speakers), 0.5 + name_inches(pairs)
    figure, [axes] = new_panels(1, size, left=left, right=SCALE_INCHES, bottom=bottom)
    axes.set_facecolor("#BBBBBB")
    image = axes.imshow(scores, "YlOrBr_r", vmin=0, vmax=1, aspect="auto", interpolation="none")
    rows, columns = np.nonzero(is_merged)
    axes.plot(columns, rows, "o", color="white", markersize=max(4 / step, 1), markeredgewidth=0)
    axes.set_xticks(range(len(pairs)), map(short_name, pairs), rotation=90)
    axes.set_yticks(range(0, len(speakers), step), map(short_name, speakers[::step]))
    axes.set_xlabel("Pair of vowels")
    add_scale(axes, image, "Pillai score", {0: "0", MERGED_BELOW: f"{MERGED_BELOW}", 1: "1"})
    figure.set_label(
        "Each cell is one speaker's pair of vowels: dark where their tokens overlap, and light "
        "where they are apart. A white dot marks a merged pair, and grey means too few tokens. A "
        "dark column is a pair that everyone has close; a lone dark cell is one speaker's merger."
    )
    return figure


@rc_context(STYLE)
def plot_token(samples: np.ndarray, rate: int, offset: float, start: float, end: float) -> Figure:
    """A wide-band spectrogram of audio that begins at `offset` s, with a token's boundaries."""
    window, hop = round(0.008 * rate), max(round(0.003 * rate), len(samples) // 250)
    emphasised = np.diff(np.pad(samples, window // 2), prepend=0)
    overlap = max(window - hop, 0)
    hertz, _, power = spectrogram(emphasised, rate, "hann", window, overlap, 2 * window)
    decibels = 10 * np.log10(power[hertz <= SPECTROGRAM_TOP_HZ] + 1e-20)
    levels = np.round((decibels - decibels.max()) / 2) * 2  # fewer greys make a smaller file
    figure, [axes] = new_panels(1, (2.6, 1.4), left=0.45, right=0.75, bottom=0.45, top=0.1)
    extent = (offset, offset + len(samples) / rate, 0, hertz[len(decibels) - 1] / 1000)
    image = draw_frames(axes, levels.T, extent, cmap="Greys", vmin=-SPECTROGRAM_RANGE_DB, vmax=0)
    axes.vlines([start, end], *extent[2:], color=COLOURS[1], linewidth=1.5)
    axes.locator_params(nbins=3)
    axes.ticklabel_format(useOffset=False)
    axes.set(xlabel="Time (s)", ylabel="kHz")
    axes.xaxis.set_label_coords(0.5, -0.19)  # fixed places spare measuring every tick
    axes.yaxis.set_label_coords(-0.1, 0.5)
    add_scale(axes, image, "dB", {-SPECTROGRAM_RANGE_DB: f"−{SPECTROGRAM_RANGE_DB}", 0: "0"})
    figure.set_label("Darker is louder, and the token lies between the orange lines.")
    return figure


def _draw_dots(axes: Axes, places: np.ndarray, origins: np.ndarray, vowels: np.ndarray) -> None:
    """Tokens at their `places` [tokens, 2] within the panels at `origins` [tokens, 2]."""
    inside = np.flatnonzero(((places > 0) & (places < 1)).all(1))
    drawn = np.random.default_rng(0).permutation(inside)[:MAX_DOTS]
    for vowel in np.unique(vowels[drawn]):
        x, y = (places + origins)[drawn[vowels[drawn] == vowel]].T
        colour = _colour(vowel)
        # As an image, they add a tenth as much to the page.
        axes.plot(x, y, "o", color=colour, ms=2.5, mew=0, alpha=0.45, rasterized=True)


def _draw_clouds(
    axes: Axes,
    frame: Frame,
    origins: np.ndarray,
    clouds: Clouds,
    labels: Sequence[str],
    text_size: float,
) -> None:
    """A label and an ellipse for each vowel of the first panel, then of the second, and so on."""
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    circle = ELLIPSE_RADIUS * np.stack([np.cos(angles), np.sin(angles)], 1)
    outlines, colours = [], []
    for group in np.flatnonzero(clouds.counts):
        panel, vowel = divmod(int(group), len(labels))
        mean, colour = clouds.means[group, :2], _colour(vowel)
        x, y = origins[panel] + frame.place(mean).clip(0, 1)
        font = {"size": text_size, "weight": "bold", "color": colour}
        axes.text(x, y, short_name(labels[vowel]), font, ha="center", va="center")
        if clouds.counts[group] >= MIN_TOKENS:
            variances, directions = np.linalg.eigh(clouds.covariances[group, :2, :2])
            outline = mean + circle * np.sqrt(variances.clip(0)) @ directions.T
            outlines.append(origins[panel] + frame.place(outline).clip(0, 1))
            colours.append(colour)
    axes.add_collection(PolyCollection(outlines, facecolors="none", edgecolors=colours, lw=0.8))


def _draw_axes(axes: Axes, frame: Frame, origins: np.ndarray, is_formants: bool) -> None:
    """A box round each panel, and ticks along the left and the bottom of them all."""
    box = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    axes.add_collection(LineCollection(list(origins[:, None] + box), colors=GREY, zorder=0))
    axes.spines[:].set_visible(False)
    for index, (axis, hertz) in enumerate(((axes.xaxis, F2_TICKS_HZ), (axes.yaxis, F1_TICKS_HZ))):
        values = np.array(hertz) if is_formants else np.arange(-4, 5)
        coordinates = np.log(values) if is_formants else values
        places = frame.place(np.stack([coordinates, coordinates], 1))[:, index]
        inside, starts = (places > 0.02) & (places < 0.98), np.unique(origins[:, index])
        names = [str(value) for value in values[inside]]
        axis.set_ticks((starts[:, None] + places[inside]).ravel(), names * len(starts))
    right, bottom = origins.max(0) + 1
    axes.set(xlim=(-0.005, right + 0.005), ylim=(bottom + 0.005, -0.005))
    axes.set_xlabel("F2 (Hz)" if is_formants else "Spectral axis 1")
    axes.set_ylabel("F1 (Hz)" if is_formants else "Spectral axis 2")


def _colour(vowel: int) -> str:
    return VOWEL_COLOURS[vowel % len(VOWEL_COLOURS)]


def _plane_reading(space: VowelSpace, n_tokens: int) -> str:
    return (
        "As on a vowel chart, front vowels lie to the left and close ones at the top. "
        * space.is_formants
        + "Each label stands at its vowel's mean, and the ellipse holds about two thirds of its "
        + f"tokens, if it has {MIN_TOKENS} or more. "
        + ("Dots are tokens." if n_tokens <= MAX_DOTS else "Dots are a sample of the tokens.")
    )
