"""Pictures of results and models, as matplotlib figures made without pyplot.

Labels are shown as given, never as mathtext. A figure's `get_label()` says how to read it.
"""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from smp_speechbrain.report.drawing import (
    COLOURS,
    GREY,
    SCALE_INCHES,
    add_legend,
    add_scale,
    draw_frames,
    line_style,
    name_inches,
    new_panels,
    pool_rows,
    short_name,
)
from smp_speechbrain.report.style import STYLE
from smp_speechbrain.report.tables import snr_db

ATOMS_SHOWN = 3
MAX_NAMED_CLASSES = 40
MAX_COUNTED_CLASSES = 16
MAX_COLUMNS = 1500  # more frames than this are pooled


@rc_context(STYLE)
def plot_confusion(matrix: ArrayLike, labels: Sequence[str], title: str = "") -> Figure:
    """Counts [true, predicted], coloured by their share of the true class.

    >>> figure = plot_confusion([[9, 1], [0, 10]], ["iː", "æ"])
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['9', '1', '10']
    """
    counts, n = np.asarray(matrix), len(labels)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    ticks = range(0, n, 1 if n <= MAX_NAMED_CLASSES else -(-n // 20))
    names = [short_name(labels[i]) for i in ticks]
    side, margin = min(2.2 + 0.12 * n, 6.0), 0.55 + name_inches(names)
    upright = name_inches(names) < side / len(ticks)
    figure, [axes] = new_panels(
        1, (side, side), left=margin, right=SCALE_INCHES, bottom=0.6 if upright else margin
    )
    # Among hundreds of classes a lone error would be too small to see, so keep a block's largest.
    pooled = pool_rows(pool_rows(shares, 160).T, 160).T
    extent = (-0.5, n - 0.5, n - 0.5, -0.5)
    image = axes.imshow(
        np.sqrt(pooled), cmap="Blues", vmin=0, vmax=1, extent=extent, interpolation="none"
    )
    percents = {(percent / 100) ** 0.5: str(percent) for percent in (0, 5, 25, 50, 100)}
    add_scale(axes, image, "Share of the true class (%)", percents)
    axes.set_xticks(ticks, names, rotation=0 if upright else 90)
    axes.set_yticks(ticks, names)
    axes.set(title=title, xlabel="Predicted", ylabel="True")
    if n <= MAX_COUNTED_CLASSES:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.4 else "black"
            count = f"{counts[row, column]:.0f}"
            axes.text(column, row, count, color=colour, size=7.5, ha="center", va="center")
    figure.set_label(
        "Each row is a true class, and each column what the system called it. The colour is the "
        "share of the row, on a scale that is stretched to show rare errors, and any number is a "
        "count. Whatever lies off the diagonal is an error."
    )
    return figure


@rc_context(STYLE)
def plot_accuracy_against_snr(rows: Sequence[dict]) -> Figure:
    """Test accuracy with its interval from `results.json` rows, clean first, then ever noisier.

    >>> row = dict(system="smp", split="test", metric="accuracy", ci95=None)
    >>> rows = [dict(row, condition="10", value=0.5), dict(row, condition="clean", value=0.75)]
    >>> plot_accuracy_against_snr(rows).axes[0].lines[0].get_ydata().tolist()
    [75.0, 50.0]
    """
    systems: dict[str, dict[float, list[float]]] = {}
    for row in rows:
        snr = np.inf if row["condition"] == "clean" else snr_db(row["condition"])
        if snr is not None and (row["split"], row["metric"]) == ("test", "accuracy"):
            interval = [np.nan, np.nan] if row.get("ci95") is None else row["ci95"]
            systems.setdefault(row["system"], {})[snr] = [row["value"], *interval]
    snrs = sorted({snr for points in systems.values() for snr in points}, reverse=True)
    figure, [axes] = new_panels(1, (4.6, 3.2), right=0.8 + name_inches(systems))
    for i, points in enumerate(systems.values()):
        places = np.flatnonzero([snr in points for snr in snrs])
        value, low, high = 100 * np.array([points[snrs[place]] for place in places]).T
        x = places + 0.025 * (i - (len(systems) - 1) / 2)  # so that intervals do not overlap
        axes.plot(x, value, marker="os^Dv"[i % 5], markersize=4, **line_style(i))
        axes.vlines(x, low, high, color=line_style(i)["color"], linewidth=1, alpha=0.6)
    axes.set_xticks(range(len(snrs)), ["clean" if s == np.inf else f"{s:g}" for s in snrs])
    axes.set(xlabel="Signal-to-noise ratio (dB)", ylabel="Accuracy (%)")
    axes.grid(axis="y")
    add_legend(axes, systems)
    figure.set_label(
        "Noise grows to the right, in training and test alike. Higher is better, and a flatter "
        "line suffers less from noise. Vertical bars are 95% intervals."
    )
    return figure


@rc_context(STYLE)
def plot_atoms(
    frequencies_hz: ArrayLike, mean_spectra: Mapping[str, ArrayLike], atoms: Mapping[str, ArrayLike]
) -> Figure:
    """Each class's first atoms [n, F] over its mean spectrum [F] in dB, on a mel-spaced axis.

    The atoms have no unit: they swing about the middle of their panel.

    >>> figure = plot_atoms([300, 1000, 3000], {"æ": [0, 9, 3]}, {"æ": [[0, 1, 0]]})
    >>> figure.axes[0].get_title()
    'æ'
    """
    mels, columns = _mel(frequencies_hz), _columns(len(atoms))
    figure, panels = new_panels(len(atoms), (2.1, 1.25), columns, gap=(0.2, 0.4), right=1.0)
    for i, (axes, label) in enumerate(zip(panels, atoms, strict=True)):
        levels = np.concatenate([np.asarray(spectrum) for spectrum in mean_spectra.values()])
        floor, span = levels.min() - 1, np.ptp(levels) + 2
        axes.fill_between(mels, floor, np.asarray(mean_spectra[label]), color=GREY, linewidth=0)
        shown = np.asarray(atoms[label])[:ATOMS_SHOWN]
        for rank, atom in enumerate(shown):
            swing = 0.45 * atom / (np.abs(shown).max() or 1)
            axes.plot(mels, floor + span * (0.5 + swing), linewidth=1.2, **line_style(rank))
        axes.set(title=label, xlim=(mels[0], mels[-1]), ylim=(floor, floor + span))
        axes.set(xticks=[], yticks=[])
        if i % columns == 0:
            axes.yaxis.set_major_locator(MaxNLocator(3))
            axes.set_ylabel("Mean (dB)")
        if i + columns >= len(panels):
            hz = _frequency_ticks(frequencies_hz)
            axes.set_xticks(_mel(hz), hz.astype(str))
            axes.set_xlabel("Frequency (Hz)")
    for axes in panels[:columns][-1:]:
        add_legend(axes, [f"atom {rank + 1}" for rank in range(len(axes.lines))])
    figure.set_label(
        "Grey is the vowel's mean spectrum. Each line is an atom: a pattern across frequency "
        "whose strength the model measures, numbered in the order chosen. Where a line swings is "
        "where the model listens; its height has no unit."
    )
    return figure


@rc_context(STYLE)
def plot_segment_atoms(frequencies_hz: ArrayLike, atoms: Mapping[str, ArrayLike]) -> Figure:
    """Each class's first time-frequency atoms [n, T, F] side by side; red is positive.

    >>> figure = plot_segment_atoms([300, 1000, 3000], {"aɪ": [np.eye(3)]})
    >>> figure.axes[0].images[0].get_clim()
    (-1.0, 1.0)
    """
    columns, hz = _columns(len(atoms)), _frequency_ticks(frequencies_hz)
    figure, panels = new_panels(
        len(atoms), (2.2, 1.15), columns, left=0.8, right=SCALE_INCHES, gap=(0.25, 0.4)
    )
    for i, (axes, label) in enumerate(zip(panels, atoms, strict=True)):
        shown = np.asarray(atoms[label], float)[:ATOMS_SHOWN]
        shown = shown / np.abs(shown).max((1, 2), keepdims=True).clip(1e-30)
        n, _, n_bands = shown.shape
        extent = (0.5, n + 0.5, -0.5, n_bands - 0.5)
        image = draw_frames(
            axes, shown.reshape(-1, n_bands), extent, cmap="RdBu_r", vmin=-1, vmax=1
        )
        if i == min(columns, len(panels)) - 1:
            add_scale(axes, image, "Weight", {-1: "−1", 0: "0", 1: "1"})
        axes.vlines(np.arange(1.5, n), *extent[2:], color="white", linewidth=3)
        axes.spines[:].set_visible(False)
        axes.set(title=label, xticks=[], yticks=[])
        if i % columns == 0:
            bands = np.interp(hz, np.asarray(frequencies_hz), np.arange(n_bands))
            axes.set_yticks(bands, hz.astype(str))
            axes.set_ylabel("Frequency (Hz)")
        if i + columns >= len(panels):
            axes.set(xticks=range(1, n + 1), xlabel="Atom (time runs left to right)")
    figure.set_label(
        "Each patch is an atom: a pattern in time and frequency whose strength the model "
        "measures, numbered in the order chosen. It weighs the energy in red places against that "
        "in blue ones. Tilted stripes follow a moving formant."
    )
    return figure


@rc_context(STYLE)
def plot_continuity_map(
    positions: ArrayLike, weights: ArrayLike, paths: Sequence[ArrayLike]
) -> Figure:
    """Components at `positions` [C, 2], sized by `weights` [C], and paths [T, 2] among them.

    >>> figure = plot_continuity_map([[0, 0], [1, 1]], [0.3, 0.7], [[[0, 0], [0.5, 0.8]]])
    >>> figure.axes[0].lines[0].get_xydata().tolist()
    [[0.0, 0.0], [0.5, 0.8]]
    """
    figure, [axes] = new_panels(1, (4.2, 4.2))
    x, y = np.asarray(positions).T[:2]
    areas = np.minimum(4000 * np.asarray(weights) / np.sum(weights), 300)
    axes.scatter(x, y, areas + 2, color="#BBBBBB", alpha=0.7, linewidths=0)
    for i, path in enumerate(paths):
        x, y = np.asarray(path).T[:2]
        axes.plot(x, y, marker="o", markevery=[0], markersize=5, linewidth=1.2, **line_style(i))
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel="Map dimension 1", ylabel="Map dimension 2")
    axes.set_title("Components by weight; a dot starts each path")
    figure.set_label(
        "Each grey disc is a component of the model, sized by its use. Components that tend to "
        "follow each other in time lie close together. Each line is the smooth path that the model "
        "finds for a recording, from its dot. The axes have no unit."
    )
    return figure


@rc_context(STYLE)
def plot_det(curves: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Figure:
    """Each system's false-accept and false-reject rates, on normal-deviate axes.

    >>> figure = plot_det({"smp": ([0.5, 0.159], [0.023, 0.5])})
    >>> figure.axes[0].lines[0].get_xydata().round(1).tolist()
    [[0.0, -2.0], [-1.0, 0.0]]
    """
    figure, [axes] = new_panels(1, (3.8, 3.8), right=0.8 + name_inches(curves))
    limits = _deviates([0.0005, 0.6])
    for i, rates in enumerate(curves.values()):
        # Rates of zero lie at infinity. Drawn along the edge, a flawless system stays visible.
        x, y = (np.maximum(_deviates(rate), limits[0] + 0.02) for rate in rates)
        axes.plot(x, y, **line_style(i))
    add_legend(axes, curves)
    axes.plot(limits, limits, color=GREY, linewidth=1, zorder=1)
    percents = np.array([0.1, 0.5, 2, 5, 10, 20, 40])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_deviates(percents / 100), [f"{percent:g}" for percent in percents])
    axes.set(xlim=limits, ylim=limits, xlabel="False accepts (%)", ylabel="False rejects (%)")
    axes.grid()
    figure.set_label(
        "Each curve shows one system's two kinds of error as its threshold moves: impostors "
        "accepted, and true speakers rejected. Nearer the lower left is better. A curve crosses "
        "the grey diagonal at its equal error rate."
    )
    return figure


@rc_context(STYLE)
def plot_training_curves(curves: Mapping[str, Sequence[float]]) -> Figure:
    """The objective by epoch, in a panel for each system because their scales differ.

    >>> figure = plot_training_curves({"gmm": [-9.0, -7.0], "smp": [0.1, 0.2]})
    >>> figure.axes[0].lines[0].get_xydata().tolist()
    [[1.0, -9.0], [2.0, -7.0]]
    """
    columns = 4
    figure, panels = new_panels(len(curves), (1.8, 1.2), columns, left=0.9, gap=(0.7, 0.65))
    for i, (axes, (system, values)) in enumerate(zip(panels, curves.items(), strict=True)):
        axes.plot(range(1, len(values) + 1), values, marker=".", markersize=4, **line_style(0))
        axes.set(title=system, xticks=[1, max(len(values), 1)])
        axes.yaxis.set_major_locator(MaxNLocator(3))
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.set_ylabel("Objective" if i % columns == 0 else "")
        axes.set_xlabel("Epoch" if i + columns >= len(panels) else "")
    figure.set_label(
        "How well each model fits its training data after each epoch; higher is better. A curve "
        "that still climbs at its end may gain from more epochs. The panels have their own "
        "scales, so they do not rank the systems."
    )
    return figure


@rc_context(STYLE)
def plot_inspection(
    times_s: ArrayLike,
    frame_scores: ArrayLike,
    spans: Sequence[tuple[float, float]],
    threshold: float,
    spectrogram: ArrayLike,
    title: str = "",
) -> Figure:
    """A spectrogram [T, F] in dB above its frame scores [T], with the suspect spans marked.

    >>> figure = plot_inspection([0, 1, 2], [0, 5, 0], [(0.5, 1.5)], 3, np.eye(3))
    >>> figure.axes[1].lines[0].get_ydata().tolist()
    [0, 5, 0]
    """
    times = np.asarray(times_s)
    start, end = times[0], max(times[-1], times[0] + 0.01)
    figure, [above, below] = new_panels(2, (8.5, 1.6), gap=(0, 0.15), right=1.3)
    frames = pool_rows(np.asarray(spectrogram), MAX_COLUMNS)
    image = draw_frames(above, frames, (start, end, 0, frames.shape[1]), cmap="Greys")
    add_scale(above, image, "Level (dB)", {level: f"{level:.0f}" for level in image.get_clim()})
    above.set(title=title, ylabel="Band", xticks=[])
    scores = pool_rows(np.asarray(frame_scores), MAX_COLUMNS)
    below.plot(pool_rows(times, MAX_COLUMNS), scores, linewidth=1, **line_style(0))
    below.axhline(threshold, color="black", linestyle="--", linewidth=1)
    marks = below.broken_barh(
        [(first, last - first) for first, last in spans],
        (0, 1),
        transform=below.get_xaxis_transform(),
        color=COLOURS[1],
        alpha=0.3,
    )
    below.set(xlim=(start, end), xlabel="Time (s)", ylabel="Frame score")
    add_legend(below, ["score", "threshold", "suspect"], marks)
    figure.set_label(
        "Above is the spectrogram, darker where louder. Below is how out of order each frame "
        "looks. Shaded spans pass the dashed threshold, and are places to listen to."
    )
    return figure


def _columns(n: int) -> int:
    """Four panels a row, unless only three fill the last row."""
    return 3 if n % 4 and not n % 3 else 4


def _mel(hz: ArrayLike) -> np.ndarray:
    return 2595 * np.log10(1 + np.asarray(hz) / 700)


def _frequency_ticks(frequencies_hz: ArrayLike) -> np.ndarray:
    ticks = np.array([300, 1000, 2500, 5000, 12000])
    hertz = np.asarray(frequencies_hz)
    return ticks[(ticks >= hertz.min()) & (ticks <= hertz.max())]


def _deviates(rates: ArrayLike) -> np.ndarray:
    return np.vectorize(NormalDist().inv_cdf)(np.clip(np.asarray(rates, float), 1e-9, 1 - 1e-9))
