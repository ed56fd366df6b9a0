import re

from matplotlib.figure import Figure

from smp_speechbrain.experiments.plots import plot_confusion
from smp_speechbrain.report.figures import FigureFiles
from smp_speechbrain.report.page import render_report

NAME = "<script>王</script>"


def contents():
    named = {"system": NAME, "condition": NAME, "ci95": [0.01, 0.09]}
    rows = [dict(named, split="test", metric="accuracy", value=0.05)]
    comparisons = [dict(named, baseline=NAME, difference=0.042, p_value=0.0002)]
    figures = {NAME: plot_confusion([[1, 0], [1, 2]], [NAME, "b"], NAME)}
    return NAME, rows, comparisons, figures, [NAME], {NAME: [{NAME: NAME}]}


def test_report_is_escaped_self_contained_and_repeatable():
    html = render_report(*contents())
    assert html.startswith("<!DOCTYPE html>") and html.count("<svg") == 1
    assert "<script" not in html and "<li>&lt;script&gt;王" in html
    assert "5.0 <small>[1.0, 9.0]" in html and "+4.2 <small>" in html and "&lt; 0.001" in html
    assert set(re.findall(r'(?:href="|src="|url\()(#|\w*)', html)) == {"#", "data"}
    assert html == render_report(*contents())


def test_empty_sections_are_left_out():
    html = render_report("Vowels", [], [], {}, [], {"Atoms": []})
    assert "<h2" not in html and "<table" not in html


def test_figures_files_are_named_safely_and_never_alike():
    files, figure = FigureFiles(), Figure(figsize=(1, 1))
    paths = [files.add(caption, figure).path for caption in ("../A b", "a/B", "?", "王" * 200)]
    assert paths == ["figures/a_b", "figures/a_b_2", "figures/figure", "figures/" + "王" * 26]
    assert files.contents["figures/a_b.pdf"] == files.contents["figures/a_b_2.pdf"]
