"""What an experiment found, and the files that say so."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.experiments import metrics, plots
from smp_speechbrain.experiments.report import render_report
from smp_speechbrain.experiments.settings import REFINED, Recipe
from smp_speechbrain.experiments.tables import csv_text, format_results
from smp_speechbrain.experiments.workspace import Workspace

SYNTHETIC = (
    "The speech is synthetic. These figures show that the code runs, and say nothing about "
    "accuracy."
)


@dataclass
class Results:
    """The `rows` of results.json, each test clip's `decisions`, and the report's other content."""

    workspace: Workspace
    rows: list[dict[str, Any]] = field(default_factory=list)
    decisions: dict[tuple[str, str], dict[Clip, str]] = field(default_factory=dict)
    figures: dict[str, Callable[[], Any]] = field(default_factory=dict)
    tables: dict[str, list[dict]] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(
        self,
        system: str,
        condition: str,
        metric: str,
        estimate: Any,
        **more: Any,
    ) -> None:
        """A row, from an `Estimate`. `more` adds keys, or replaces those such as `split`."""
        row = {"system": system, "condition": condition, "split": "test", "metric": metric}
        times = {"train_seconds": 0.0, "score_seconds": 0.0}
        ci95 = None if estimate.ci95 is None else [float(end) for end in estimate.ci95]
        measured = {"value": float(estimate.value), "ci95": ci95, "n": int(estimate.n)}
        self.rows.append(
            row | measured | times | more | {"synthetic": self.workspace.corpus.synthetic}
        )

    def add_rate(
        self,
        system: str,
        condition: str,
        metric: str,
        values: Any,
        clips: Sequence[Clip],
        **more: Any,
    ) -> None:
        """A row for the mean of one value for each clip."""
        estimate = metrics.mean_estimate(
            np.asarray(values, float), [clip.speaker for clip in clips]
        )
        self.add(system, condition, metric, estimate, **more)

    def add_decisions(
        self,
        system: str,
        condition: str,
        clips: Sequence[Clip],
        chosen: Sequence[str],
        **more: Any,
    ) -> None:
        """The accuracy rows for the label chosen for each clip."""
        correct = [clip.label == label for clip, label in zip(clips, chosen, strict=True)]
        self.add_rate(system, condition, "accuracy", correct, clips, **more)
        if more.get("split", "test") == "test":
            self.decisions[system, condition] = dict(zip(clips, chosen, strict=True))
            labels, speakers = [c.label for c in clips], [c.speaker for c in clips]
            balanced = metrics.balanced_accuracy(correct, labels, speakers)
            self.add(system, condition, "balanced_accuracy", balanced, **more)

    def add_confusion(self, system: str, labels: list[str]) -> None:
        """The figure of a system's clean decisions."""
        if decisions := self.decisions.get((system, "clean")):
            place = {label: i for i, label in enumerate(labels)}
            truth = [place[clip.label] for clip in decisions]
            chosen = [place[label] for label in decisions.values()]
            matrix = metrics.confusion(truth, chosen, len(labels))
            self.figures[f"Confusions of {system}"] = lambda: plots.plot_confusion(matrix, labels)

    def add_record(self, title: str, record: dict[str, Any]) -> None:
        """A line in one of the report's tables of measurements."""
        self.tables.setdefault(title, []).append(record)

    def add_curve(self, system: str, model: Any) -> None:
        """A model's objective by epoch, if it took more than one."""
        if len(model.history) > 1:
            self.curves[system] = model.history.tolist()

    def comparisons(self, recipes: Sequence[Recipe]) -> list[dict[str, Any]]:
        """Paired tests of each system against the `baselines` in its YAML that also ran."""
        found = []
        for recipe in recipes:
            baselines = list(recipe.hparams.get("baselines", []))
            if recipe.name.endswith(REFINED):
                baselines = [
                    recipe.name.removesuffix(REFINED),
                    *(name + REFINED for name in baselines),
                ]
            for baseline in baselines:
                for (system, condition), own in self.decisions.items():
                    other = self.decisions.get((baseline, condition))
                    if system == recipe.name and other:
                        names = {"system": system, "baseline": baseline, "condition": condition}
                        found.append(names | _paired_test(own, other))
        return found

    def drawn(self) -> dict[str, plots.Figure]:
        """The report's figures by caption. Those of a kind, whose captions start alike, adjoin."""
        figures = {caption: self.figures[caption]() for caption in sorted(self.figures)}
        if self.curves:
            figures["Training objective, in nats a frame"] = plots.plot_training_curves(self.curves)
        return figures

    def write(self, recipes: Sequence[Recipe]) -> str:
        """Write the report and tables, with results.json last. Returns the summary to print."""
        workspace, corpus = self.workspace, self.workspace.corpus
        if not workspace.is_first:
            return ""
        task, comparisons = workspace.settings.task, self.comparisons(recipes)
        notes = [SYNTHETIC] * corpus.synthetic + [corpus.credit, *corpus.notes, *self.notes]
        texts = {
            "report.html": render_report(
                f"{task.capitalize()}: {corpus.name}",
                self.rows,
                comparisons,
                self.drawn(),
                list(filter(None, notes)),
                self.tables,
            )
        }
        if self.decisions:
            clips = dict.fromkeys(clip for own in self.decisions.values() for clip in own)
            header = ["id", "speaker", "label", *map(" ".join, self.decisions)]
            lines = (
                [c.id, c.speaker, c.label, *(own.get(c, "") for own in self.decisions.values())]
                for c in clips
            )
            texts["decisions.csv"] = csv_text(header, lines)
        paragraphs = [f"# {task}: {corpus.name}", format_results(self.rows)]
        paragraphs += [SYNTHETIC] * corpus.synthetic
        summary = "\n\n".join([*paragraphs, f"Report: {workspace.folder / 'report.html'}"])
        texts["results.md"] = summary + "\n"
        texts["comparisons.json"] = json.dumps(comparisons, indent=1) + "\n"
        texts["results.json"] = json.dumps(self.rows, indent=1) + "\n"
        for name, text in texts.items():
            workspace.outputs.write_text(workspace.folder / name, text)
        return summary


def _paired_test(own: dict[Clip, str], other: dict[Clip, str]) -> dict[str, Any]:
    ours, theirs = ([clip.label == side[clip] for clip in own] for side in (own, other))
    test = metrics.paired_difference(ours, theirs, [clip.speaker for clip in own])
    return {"difference": test.value, "ci95": test.ci95, "p_value": test.p_value}
