"""A system that finds edits and other temporal anomalies in a recording."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.dataio.given import Audio
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import long_recordings
from smp_speechbrain.inference.long_recordings import Section
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.frames import Excerpt, FrontEnd
from smp_speechbrain.mixture.batch import Batch

SPAN_GAP_SECONDS = 0.1  # suspect frames closer than this form one span


class Inspection(NamedTuple):
    """A recording's anomaly `score`, its `frame_scores`, and the suspect `spans` in seconds."""

    score: float
    frame_scores: Tensor
    spans: list[tuple[float, float]]


class AnomalySystem(System):
    """`model` scores each frame. Those above `threshold` are suspect."""

    threshold: Tensor

    def __init__(
        self, task: str, front_end: FrontEnd, transform: Any = None, model: Any = None
    ) -> None:
        super().__init__(task, front_end, transform, model)
        if not hasattr(model, "frame_scores") or not hasattr(model, "recording_scores"):
            raise InputError(
                f"{type(model).__name__} needs frame_scores and recording_scores to find "
                "anomalies. FrameDistance shows how."
            )
        self.register_buffer("threshold", torch.tensor(0.0))

    def peaks(self, batch: Batch, frame_scores: Tensor) -> Tensor:
        """The scores that are the highest of their neighbourhood. Each may become one span."""
        reach = max(1, round(SPAN_GAP_SECONDS / self.front_end.frame_seconds))
        around = frame_scores[batch.neighbours(torch.arange(-reach, reach + 1))]
        return frame_scores[frame_scores >= around.amax(1)]

    def set_false_alarms(self, peaks: Tensor, minutes: float, a_minute: float) -> None:
        """Set the threshold from the `peaks` of so many minutes of unedited speech."""
        # As much new speech is expected to have k peaks above the k-th highest of these.
        rank = min(max(1, int(a_minute * minutes)), len(peaks))
        self.threshold.fill_(float(peaks.topk(rank).values[-1]))

    @torch.no_grad()
    def inspect(self, batch: Batch) -> list[Inspection]:
        """Where each sequence is out of order."""
        frame_scores = self.model.frame_scores(batch)
        scores = self.model.recording_scores(batch, frame_scores).tolist()
        by_sequence = frame_scores.cpu().split(batch.n_frames.tolist())
        return [
            Inspection(score, own, self.spans(own))
            for score, own in zip(scores, by_sequence, strict=True)
        ]

    def sections(self, audio: Audio, sample_rate: int | None = None) -> Iterator[Section]:
        """A recording, in as many sections as its length calls for."""
        rates = sample_rate, self.sample_rate, self.front_end.lowest_rate
        return long_recordings.sections(audio, *rates, self.front_end.frame_seconds)

    def inspect_sections(self, sections: Iterable[Section]) -> Inspection:
        """`inspect` for one recording, whose score is that of its worst section."""
        scores, by_section = [], []
        for samples, frames in sections:
            [found] = self.inspect(self.features([Excerpt(samples)]))
            scores.append(found.score)
            by_section.append(found.frame_scores[frames])
        frame_scores = torch.cat(by_section)
        return Inspection(max(scores), frame_scores, self.spans(frame_scores))

    def spans(self, frame_scores: Tensor) -> list[tuple[float, float]]:
        """The suspect stretches of one sequence, in seconds."""
        step = self.front_end.frame_seconds
        times = (frame_scores > float(self.threshold)).nonzero()[:, 0].double() * step
        runs = times.tensor_split((times.diff() > SPAN_GAP_SECONDS).nonzero()[:, 0] + 1)
        edges = [(float(run[0]) - step / 2, float(run[-1]) + step / 2) for run in runs if len(run)]
        return [(round(max(start, 0.0), 3), round(end, 3)) for start, end in edges]
