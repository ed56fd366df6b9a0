from xml.etree import ElementTree

import numpy as np
import pytest

from smp_speechbrain.experiments import plots
from smp_speechbrain.report.page import figure_to_svg

LABELS = ["$(x)", r"$\bad{$", "_a", "<script>", "ɔ̃ː", "José 王"]
HZ = [100, 500, 1500, 4000]
ROW = {"split": "test", "metric": "accuracy", "condition": "clean", "value": 0.5, "ci95": None}


def each(value):
    return dict.fromkeys(LABELS, value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "draw",
    [
        lambda: plots.plot_confusion(np.diag([0, 1, 2, 3, 4, 5]), LABELS),
        lambda: plots.plot_accuracy_against_snr([dict(ROW, system=name) for name in LABELS]),
        lambda: plots.plot_atoms(HZ, each([0, 0, 0, 0]), each(np.eye(4))),
        lambda: plots.plot_segment_atoms(HZ, each(np.zeros((2, 3, 4)))),
        lambda: plots.plot_det(each(([1, 0, 0], [0, 0, 1]))),
        lambda: plots.plot_training_curves(each([1.0])),
        lambda: plots.plot_inspection([0], [0], [], 1, [[0, 1]], " ".join(LABELS)),
    ],
)
def test_labels_are_shown_literally(draw):
    figure = draw()
    text = " ".join(ElementTree.fromstring(figure_to_svg(figure)).itertext())
    assert len(figure.get_label()) > 60  # how to read it
    assert [label for label in LABELS if label not in text] == []


def test_many_classes_keep_a_lone_error_and_few_labels():
    matrix = np.eye(630)
    matrix[3, 500] = 1
    [axes] = plots.plot_confusion(matrix, [f"s{i}" for i in range(630)]).axes
    assert np.count_nonzero(np.triu(axes.images[0].get_array(), 1)) == 1
    assert len(axes.get_xticks()) <= 20 and not axes.texts
    assert all(text.get_text() == f"s{text.get_position()[0]}" for text in axes.get_xticklabels())


def test_snr_plot_orders_conditions_and_ignores_other_rows():
    changes = [
        {"condition": "-5", "value": 0.25, "ci95": [0.125, 0.5]},
        {"condition": 20, "value": 0.75},
        {"condition": "strangers"},
        {"split": "train"},
        {"metric": "eer"},
    ]
    [axes] = plots.plot_accuracy_against_snr([dict(ROW, system="a", **c) for c in changes]).axes
    assert [text.get_text() for text in axes.get_xticklabels()] == ["20", "-5"]
    assert axes.lines[0].get_ydata().tolist() == [75, 25]
    assert axes.collections[0].get_segments()[-1].tolist() == [[1, 12.5], [1, 50]]


def test_atom_peaks_at_the_tick_of_its_frequency():
    [axes] = plots.plot_atoms([100, 1000, 4000], {"a": [1, 2, 3]}, {"a": [[0, 1, 0]]}).axes
    x, y = axes.lines[0].get_data()
    ticks = {text.get_text(): text.get_position()[0] for text in axes.get_xticklabels()}
    assert x[y.argmax()] == ticks["1000"]


def test_an_hour_of_frames_keeps_a_one_frame_peak():
    times, scores = np.arange(360_000) / 100, np.zeros(360_000)
    scores[123_457] = 9
    above, below = plots.plot_inspection(times, scores, [(1234, 1235)], 5, scores[:, None]).axes
    x, y = below.lines[0].get_data()
    assert len(x) == above.images[0].get_array().shape[1] == plots.MAX_COLUMNS
    assert y.max() == 9 and x[y.argmax()] == pytest.approx(1234.57, abs=2.4)
