"""What testing one system found, as plain values that the report stage reads from a file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import metrics


@dataclass
class Results:
    """One system's results.

    rows       those of results.json, without the system's name
    clips      each test clip's speaker and label, by id
    decisions  for each condition, the label chosen for each id
    held_out   for vowels: the `labels`, and a row of `log_posteriors` for each of the `ids`
    figures    by caption, the name of a function in `plots` and its arguments
    tables     by title, records for the report's tables of measurements
    curve      the training objective by epoch
    det        the false-accept and false-reject rates of the DET curve
    advice     what users should expect of the model, which is printed as well
    about      what the report says of the run: the corpus, the baselines to compare with
    files      the text of files that go with these results, by their path in the output folder
    """

    rows: list[dict[str, Any]] = field(default_factory=list)
    clips: dict[str, tuple[str, str]] = field(default_factory=dict)
    decisions: dict[str, dict[str, str]] = field(default_factory=dict)
    held_out: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, tuple[str, list[Any]]] = field(default_factory=dict)
    tables: dict[str, list[dict]] = field(default_factory=dict)
    curve: list[float] = field(default_factory=list)
    det: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    def add(self, condition: str, metric: str, estimate: Any, **more: Any) -> None:
        """A row, from an `Estimate`. `more` adds keys, or replaces those such as `split`."""
        row = {"condition": condition, "split": "test", "metric": metric}
        times = {"train_seconds": 0.0, "score_seconds": 0.0}
        ci95 = None if estimate.ci95 is None else [float(end) for end in estimate.ci95]
        measured = {"value": float(estimate.value), "ci95": ci95, "n": int(estimate.n)}
        self.rows.append(row | measured | times | more)

    def add_rate(
        self, condition: str, metric: str, values: Any, clips: Sequence[Clip], **more: Any
    ) -> None:
        """A row for the mean of one value for each clip."""
        speakers = [clip.speaker for clip in clips]
        self.add(
            condition, metric, metrics.mean_estimate(np.asarray(values, float), speakers), **more
        )

    def add_decisions(
        self, condition: str, clips: Sequence[Clip], chosen: Sequence[str], **more: Any
    ) -> None:
        """The accuracy rows for the label chosen for each clip."""
        correct = [clip.label == label for clip, label in zip(clips, chosen, strict=True)]
        self.add_rate(condition, "accuracy", correct, clips, **more)
        if more.get("split", "test") == "test":
            self.clips |= {clip.id: (clip.speaker, clip.label) for clip in clips}
            self.decisions[condition] = {
                c.id: label for c, label in zip(clips, chosen, strict=True)
            }
            labels, speakers = [c.label for c in clips], [c.speaker for c in clips]
            balanced = metrics.balanced_accuracy(correct, labels, speakers)
            self.add(condition, "balanced_accuracy", balanced, **more)

    def add_record(self, title: str, record: dict[str, Any]) -> None:
        """A line in one of the report's tables of measurements."""
        self.tables.setdefault(title, []).append(record)

    def add_curve(self, model: Any) -> None:
        """A model's objective by epoch, if it took more than one."""
        if len(getattr(model, "history", ())) > 1:
            self.curve = model.history.tolist()

    def to_json(self) -> str:
        """All but the `files`."""
        content = {name: value for name, value in vars(self).items() if name != "files"}
        return json.dumps(content, default=lambda array: array.tolist()) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        """The results that `to_json` gave."""
        try:
            return cls(**json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"{path}: is damaged. Run the score stage again.") from None
