"""The report stage: several systems' results, compared, drawn and written."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from smp_speechbrain.dataio.atomic import encoded
from smp_speechbrain.experiments import metrics, plots
from smp_speechbrain.experiments.destinations import varying_files
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.settings import REFINED, Settings
from smp_speechbrain.experiments.vowel_report import VowelReport, vowel_report
from smp_speechbrain.phonetics.measurements import Measurements
from smp_speechbrain.report.figures import FigureFiles
from smp_speechbrain.report.page import render_report
from smp_speechbrain.report.tables import csv_text, format_results, snr_db

MEASUREMENTS = "work/vowels.npz"
SYNTHETIC = (
    "The speech is synthetic. These figures show that the code runs, and say nothing about "
    "accuracy."
)


def write_report(settings: Settings, systems: Mapping[str, Results], folder: Path) -> str:
    """Write the report, figures and tables, with results.json last. Returns a summary to print."""
    task, outputs = settings.task, settings.outputs
    about = next(iter(systems.values())).about
    rows = [
        {"system": name} | row | {"synthetic": about["synthetic"]}
        for name, results in systems.items()
        for row in results.rows
    ]
    comparisons, warning = compare(systems), [SYNTHETIC] * about["synthetic"]
    notes = [*warning, *about["notes"], *(note for own in systems.values() for note in own.notes)]
    advice = list(dict.fromkeys(line for own in systems.values() for line in own.advice))
    notes += advice
    tables: dict[str, list[dict]] = {}
    for results in systems.values():
        for title, records in results.tables.items():
            tables.setdefault(title, []).extend(records)
    figure_files, vowels = FigureFiles(), VowelReport()
    if task == "vowels" and (folder / MEASUREMENTS).exists():
        measured = Measurements.read(folder / MEASUREMENTS)
        vowels = vowel_report(measured, systems, settings, figure_files)
    title, figures = f"{task.capitalize()}: {about['corpus']}", drawn(systems, rows, vowels.order)
    notes = list(dict.fromkeys(notes + vowels.notes))
    page = render_report(
        title, rows, comparisons, figures, notes, tables, vowels.sections, figure_files
    )
    paragraphs = [f"# {task}: {about['corpus']}", format_results(rows), *advice, *warning]
    summary = "\n\n".join(filter(None, [*paragraphs, f"Report: {folder / 'report.html'}"]))
    texts = {"report.html": page, "results.md": summary + "\n"}
    if any(results.decisions for results in systems.values()):
        texts["decisions.csv"] = _decisions_csv(systems)
    texts["comparisons.json"] = json.dumps(comparisons, indent=1) + "\n"
    texts["results.json"] = json.dumps(rows, indent=1) + "\n"
    files = (
        figure_files.contents | vowels.files | {name: encoded(own) for name, own in texts.items()}
    )
    # Those of an earlier run would pass for this one's, and old audio would be shared unawares.
    for path in varying_files(folder, task):
        if path.relative_to(folder).as_posix() not in files and outputs.owns(path):
            outputs.remove(path)
    for name, content in files.items():
        outputs.write_bytes(folder / name, content)
    return summary


def compare(systems: Mapping[str, Results]) -> list[dict[str, Any]]:
    """Paired tests of each system against the `baselines` in its YAML that also ran."""
    found = []
    for name, results in systems.items():
        baselines = list(results.about["baselines"])
        if name.endswith(REFINED):
            baselines = [name.removesuffix(REFINED), *(own + REFINED for own in baselines)]
        for baseline in filter(systems.__contains__, baselines):
            for condition, ours in results.decisions.items():
                theirs = systems[baseline].decisions.get(condition, {})
                if baseline != name and theirs.keys() == ours.keys():
                    names = {"system": name, "baseline": baseline, "condition": condition}
                    found.append(names | _paired_test(results.clips, ours, theirs))
    return found


def drawn(
    systems: Mapping[str, Results], rows: list[dict[str, Any]], order: Sequence[str] = ()
) -> dict[str, plots.Figure]:
    """The report's figures by caption. Those of a kind, whose captions start alike, adjoin.

    Confusions list the labels in this `order`, and then any others alphabetically.
    """
    figures = {}
    for name, results in systems.items():
        for caption, (function, arguments) in results.figures.items():
            figures[caption] = getattr(plots, f"plot_{function}")(*arguments)
        if "clean" in results.decisions and (results.about["featured"] or len(systems) <= 2):
            figures[f"Confusions of {name}"] = _plot_confusions(results, order)
    conditions = {row["condition"] for row in rows}
    if sum(own == "clean" or snr_db(own) is not None for own in conditions) > 1:
        figures["Accuracy against SNR, retrained at each level"] = plots.plot_accuracy_against_snr(
            rows
        )
    if det := {name: tuple(results.det) for name, results in systems.items() if results.det}:
        figures["Verification: DET curves"] = plots.plot_det(det)
    figures = dict(sorted(figures.items()))
    if curves := {name: results.curve for name, results in systems.items() if results.curve}:
        figures["Training objective, in nats a frame"] = plots.plot_training_curves(curves)
    return figures


def _plot_confusions(results: Results, order: Sequence[str]) -> plots.Figure:
    chosen = results.decisions["clean"]
    truth = [results.clips[id][1] for id in chosen]
    found = {*truth, *chosen.values()}
    labels = [label for label in order if label in found] + sorted(found.difference(order))
    place = {label: i for i, label in enumerate(labels)}
    rows, columns = ([place[label] for label in own] for own in (truth, chosen.values()))
    return plots.plot_confusion(metrics.confusion(rows, columns, len(labels)), labels)


def _decisions_csv(systems: Mapping[str, Results]) -> str:
    clips = {id: clip for results in systems.values() for id, clip in results.clips.items()}
    columns = {
        f"{name} {condition}": chosen
        for name, results in systems.items()
        for condition, chosen in results.decisions.items()
    }
    lines = (
        [id, *clip, *(own.get(id, "") for own in columns.values())] for id, clip in clips.items()
    )
    return csv_text(["id", "speaker", "label", *columns], lines)


def _paired_test(
    clips: Mapping[str, tuple[str, str]], ours: Mapping[str, str], theirs: Mapping[str, str]
) -> dict[str, Any]:
    first, second = ([clips[id][1] == chosen[id] for id in ours] for chosen in (ours, theirs))
    test = metrics.paired_difference(first, second, [clips[id][0] for id in ours])
    return {"difference": test.value, "ci95": test.ci95, "p_value": test.p_value}
