"""From a speaker system's scores to its metrics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.experiments import metrics
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.report.tables import csv_text

SESSION_NOTE = (
    "If each speaker was recorded in one session, the room and microphone help to identify them, "
    "and these figures flatter every system."
)


class Tested(NamedTuple):
    """Test `clips`, their `classes` (−1 for out-of-set speakers), and the enrolled `labels`.

    `values` has each clip's `best` speaker, its `score` and `posterior`, whether it is `known`, and
    the clip's `trials`. `closed_set_posterior` is that of `best` if there are no strangers.
    """

    clips: Sequence[Clip]
    classes: np.ndarray
    labels: list[str]
    values: dict[str, Tensor]

    @property
    def enrolled(self) -> list[Clip]:
        """The clips of enrolled speakers."""
        return [clip for clip, own in zip(self.clips, self.classes, strict=True) if own >= 0]


def candidates(batch: Batch, n_speakers: int, n_impostors: int) -> Tensor:
    """Each sequence's own speaker, then impostors spread evenly over the others: [B, 1 + n].

    Where they are only a sample, it starts elsewhere for each recording. The start follows the
    recording's own frames, so that it does not depend on the batch.
    """
    n_others = max(1, n_speakers - 1)
    steps = torch.arange(n_impostors, device=batch.frames.device) * n_others // max(n_impostors, 1)
    starts = batch.sum((batch.frame_weights > 0) * (1 + batch.time))
    distances = 1 + (starts[:, None] + steps) % n_others
    return (batch.classes[:, None] + torch.nn.functional.pad(distances, (1, 0))) % n_speakers


def add_rows(results: Results, condition: str, tested: Tested, times: dict[str, float]) -> None:
    """Identification, rejection and verification. Clips with no speaker count for none of them."""
    is_enrolled, own = tested.classes >= 0, tested.enrolled
    values = {name: value.numpy() for name, value in tested.values.items()}
    best, truth = values["best"][is_enrolled], tested.classes[is_enrolled]
    if own:
        results.notes = [SESSION_NOTE]
        results.add_decisions(condition, own, [tested.labels[i] for i in best], **times)
        error = metrics.expected_calibration_error(
            values["closed_set_posterior"][is_enrolled], best == truth
        )
        results.add(
            condition, "calibration_error", metrics.Estimate(error, None, len(own)), **times
        )
        results.add_rate(condition, "false_reject", ~values["known"][is_enrolled], own, **times)
    is_outsider = ~is_enrolled & np.array([bool(clip.label) for clip in tested.clips])
    if outsiders := [clip for clip, out in zip(tested.clips, is_outsider, strict=True) if out]:
        results.add_rate(
            condition, "false_accept", values["known"][is_outsider], outsiders, **times
        )
    trials = values["trials"][is_enrolled]
    if own and trials.shape[1] > 1:
        is_target = np.broadcast_to(np.arange(trials.shape[1]) == 0, trials.shape).ravel()
        speakers = truth.repeat(trials.shape[1])
        for metric, estimate in metrics.detection_estimates(
            trials.ravel(), is_target, speakers
        ).items():
            results.add(condition, metric, estimate, **times)
        if condition == "clean":
            results.det = list(metrics.thin_det(trials.ravel(), is_target))


def csv(tested: Tested) -> str:
    """A line for each clip, with what `identify` would say of it."""
    columns = (tested.values[name].tolist() for name in ("best", "score", "posterior", "known"))
    lines = (
        [clip.id, clip.speaker, tested.labels[best], round(score, 5), round(posterior, 5), known]
        for clip, best, score, posterior, known in zip(tested.clips, *columns, strict=True)
    )
    return csv_text(["id", "speaker", "best", "score", "posterior", "known"], lines)
