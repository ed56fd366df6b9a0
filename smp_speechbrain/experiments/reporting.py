"""The report stage: several systems' results, compared, drawn and written."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.experiments import metrics, plots
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.settings import REFINED
from smp_speechbrain.report.page import render_report
from smp_speechbrain.report.tables import csv_text, format_results, snr_db

SYNTHETIC = (
    "The speech is synthetic. These figures show that the code runs, and say nothing about "
    "accuracy."
)


def write_report(task: str, systems: Mapping[str, Results], folder: Path, outputs: Outputs) -> str:
    """Write the report and tables, with results.json last. Returns the summary to print."""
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
    title, figures = f"{task.capitalize()}: {about['corpus']}", drawn(systems, rows)
    page = render_report(title, rows, comparisons, figures, list(dict.fromkeys(notes)), tables)
    paragraphs = [f"# {task}: {about['corpus']}", format_results(rows), *advice, *warning]
    summary = "\n\n".join(filter(None, [*paragraphs, f"Report: {folder / 'report.html'}"]))
    texts = {"report.html": page, "results.md": summary + "\n"}
    if any(results.decisions for results in systems.values()):
        texts["decisions.csv"] = _decisions_csv(systems)
    texts["comparisons.json"] = json.dumps(comparisons, indent=1) + "\n"
    texts["results.json"] = json.dumps(rows, indent=1) + "\n"
    for name, text in texts.items():
        outputs.write_text(folder / name, text)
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


def drawn(systems: Mapping[str, Results], rows: list[dict[str, Any]]) -> dict[str, plots.Figure]:
    """The report's figures by caption. Those of a kind, whose captions start alike, adjoin."""
    figures = {}
    for name, results in systems.items():
        for caption, (function, arguments) in results.figures.items():
            figures[caption] = getattr(plots, f"plot_{function}")(*arguments)
        if "clean" in results.decisions and (results.about["featured"] or len(systems) <= 2):
            figures[f"Confusions of {name}"] = _plot_confusions(results)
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


def _plot_confusions(results: Results) -> plots.Figure:
    chosen = results.decisions["clean"]
    truth = [results.clips[id][1] for id in chosen]
    labels = sorted({*truth, *chosen.values()})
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
