"""A trained system: everything from audio to a decision."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.dataio.names import UNKNOWN, speaker_name, tidy_name
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.calibration import UNFAMILIAR, Calibration
from smp_speechbrain.lobes.frames import Excerpt, FrontEnd, StoredFeatures
from smp_speechbrain.mixture.adaptation import SpeakerModels
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import Configured

LABELS_KEY = "_extra_state"  # where torch puts `get_extra_state` in a state_dict
SPAN_GAP_SECONDS = 0.1  # suspect frames closer than this form one span
WARP_ODDS = 0.5  # of each of a token's other warps, against the one that its pitch suggests
CLASSIFYING = ("vowels", "words", "speakers")


class Decision(NamedTuple):
    """The `label`, which is "unknown" unless the `best` class is `known` well enough.

    `score` is the best class's log-likelihood (for speakers, its ratio) per frame, and `posterior`
    its calibrated probability among the classes.
    """

    label: str
    score: float
    posterior: float
    best: str
    known: bool


class Inspection(NamedTuple):
    """A recording's disorder `score`, its `frame_scores`, and the suspect `spans` in seconds."""

    score: float
    frame_scores: Tensor
    spans: list[tuple[float, float]]


class System(Configured):
    """`front_end`, then `transform` if there is one, then `model`.

    `labels` names the classes. `edited` says that speakers were enrolled or removed after training.
    `saved_as` has the digests of the files that this system was read from or saved to.
    """

    log_priors: Tensor
    run_state = ("saved_as",)

    def __init__(
        self, task: str, front_end: FrontEnd, transform: Any = None, model: Any = None
    ) -> None:
        super().__init__()
        self.task, self.front_end, self.transform, self.model = task, front_end, transform, model
        self.calibration = Calibration()
        self.labels: list[str] = []
        self.edited = False
        self.saved_as: set[str] = set()
        self.declare("log_priors")  # empty when the classes are equally likely

    def get_extra_state(self) -> Tensor:
        """The labels, which go into every `state_dict` with the rows that they name."""
        return encode_labels(self.labels)

    def set_extra_state(self, state: Tensor) -> None:
        self.labels = json.loads(state.cpu().numpy().tobytes())

    @property
    def sample_rate(self) -> int:
        """The rate that audio is brought to."""
        if isinstance(self.front_end, StoredFeatures):
            raise InputError(
                "This model was trained on a feats.scp, so it cannot make features from audio. "
                "Train on a data directory with wav.scp."
            )
        return self.front_end.sample_rate

    def features(self, excerpts: Sequence[Excerpt]) -> Batch:
        """What the model sees of audio at `sample_rate`."""
        return self.transformed(self.front_end(excerpts))

    def transformed(self, batch: Batch) -> Batch:
        """What the model sees of the front end's output."""
        if self.transform is None:
            return batch
        result = self.transform.transform(batch)
        if batch.warps is None:
            return result
        warps = [self.transform.transform(other).frames for other in _warped(batch)]
        return replace(result, warps=torch.stack(warps, 1))

    def require_task(self, action: str, *tasks: str) -> None:
        """Refuse an action that this system was not trained for."""
        if self.task not in tasks:
            raise InputError(
                f"This model came from `{self.task}`, so it cannot {action}. "
                f"Use one from `{'` or `'.join(tasks)}`."
            )

    @torch.no_grad()
    def class_scores(self, batch: Batch) -> Tensor:
        """Summed log scores [B, classes], priors included."""
        self.require_task("classify", *CLASSIFYING)
        if not self.labels:
            raise InputError("This model has no speakers. Enrol at least one.")
        scores = self.model.class_scores(batch)
        if others := _warped(batch):
            warped = [self.model.class_scores(other) + math.log(WARP_ODDS) for other in others]
            scores = torch.stack([scores, *warped]).logsumexp(0)
            scores = scores - math.log1p(len(warped) * WARP_ODDS)
        if isinstance(self.model, SpeakerModels):
            scores = scores + self._familiarity(batch)[:, None]
        elif self.task == "speakers":
            # The runners-up stand in for a universal model.
            cohort = scores.topk(2 + len(self.labels) // 10).values[:, 1:]
            scores = scores - cohort.mean(1, keepdim=True)
        return scores + self.log_priors if len(self.log_priors) else scores

    def _familiarity(self, batch: Batch) -> Tensor:
        """What `Calibration.familiarity` adds to every speaker's summed score, [B]."""
        weight, frames = self.calibration.familiarity, frame_counts(batch)
        if not weight:
            return torch.zeros_like(frames)
        fits = self.model.mixture.sequence_scores(batch.observed()) / frames
        shortfalls = (self.calibration.typical - UNFAMILIAR - fits).clamp(min=0)
        return (-weight * shortfalls * frames).float()

    def log_posteriors(self, batch: Batch) -> Tensor:
        """Calibrated log posteriors [B, classes]: Eq. 12 of the MALCOM X paper."""
        return self.calibration.log_posteriors(self.class_scores(batch), frame_counts(batch))

    def identify(self, batch: Batch) -> list[Decision]:
        """Each sequence's class. A speaker who scores under the threshold is "unknown"."""
        scores, frames = self.class_scores(batch), frame_counts(batch)
        posteriors, indices = self.calibration.log_posteriors(scores, frames).exp().max(1)
        best = scores.amax(1) / frames
        known = (best >= self.calibration.identify) | (self.task != "speakers")
        columns = (column.tolist() for column in (indices, best, posteriors, known))
        return [
            Decision(
                self.labels[index] if sure else UNKNOWN, score, posterior, self.labels[index], sure
            )
            for index, score, posterior, sure in zip(*columns, strict=True)
        ]

    def verify(self, batch: Batch, name: str) -> tuple[Tensor, Tensor]:
        """Each sequence's score per frame for an enrolled speaker, and whether it is accepted."""
        self.require_task("verify speakers", "speakers")
        index = self.index_of(name)
        if isinstance(self.model, SpeakerModels):
            scores = self.model.claim_scores(batch, torch.full_like(batch.n_frames, index))
            scores = scores + self._familiarity(batch)
        else:
            scores = self.class_scores(batch)[:, index]
        scores = scores / frame_counts(batch)
        return scores, scores >= self.calibration.verify

    def compare(self, first: Batch, second: Batch) -> tuple[Tensor, Tensor]:
        """Scores [B] for pairs of sequences, and whether each pair has one speaker or class."""
        if len(first) != len(second):
            raise InputError(
                f"Pairs need as many on each side, not {len(first)} and {len(second)}."
            )
        if not isinstance(self.model, SpeakerModels):
            same = (self.log_posteriors(first) + self.log_posteriors(second)).exp().sum(1)
            return same, same > 0.5
        own = torch.arange(len(first), device=first.frames.device)
        scores = sum(
            self.adapted(replace(a, labels=own)).claim_scores(b, own) / frame_counts(b) / 2
            for a, b in ((first, second), (second, first))
        )
        return scores, scores >= self.calibration.pair  # type: ignore[return-value]

    def embed(self, batch: Batch) -> Tensor:
        """A vector for each sequence: a speaker's supervector, or else the mean of the features."""
        if isinstance(self.model, SpeakerModels):
            return self.model.embed(batch)
        frames = batch.frames
        if frames.dim() == 1:
            frames = torch.nn.functional.one_hot(frames, self.transform.n_components).float()
        return batch.sum(frames * batch.frame_weights[:, None]) / frame_counts(batch)[:, None]

    def adapted(self, batch: Batch) -> SpeakerModels:
        """New speaker models from labelled sequences, on this system's universal model."""
        return self.speaker_models().blank().fit_batches([batch])

    def speaker_models(self) -> SpeakerModels:
        """The model, if it adapts speakers from a universal one."""
        self.require_task("enrol speakers", "speakers")
        if not isinstance(self.model, SpeakerModels):
            raise InputError(
                "This model has no universal model to adapt. Use a *_ubm or *_malcomx system."
            )
        return self.model

    def enroll(self, name: str, batch: Batch, replace_existing: bool = False) -> None:
        """Add a speaker from their sequences. Nothing is retrained."""
        speakers, name = self.speaker_models(), speaker_name(name)
        new = self.adapted(replace(batch, labels=torch.zeros_like(batch.n_frames)))
        if name in map(tidy_name, self.labels):
            if not replace_existing:
                raise InputError(f"{name!r} is enrolled already. Use --replace, or another name.")
            self.remove(name)
        speakers.extend(new)
        self.labels, self.edited = [*self.labels, name], True

    def remove(self, name: str) -> None:
        """Forget a speaker. The universal model keeps whatever it learned from their audio."""
        speakers, index = self.speaker_models(), self.index_of(name)
        speakers.keep(torch.arange(len(self.labels), device=speakers.biases.device) != index)
        self.labels, self.edited = self.labels[:index] + self.labels[index + 1 :], True

    def index_of(self, name: str) -> int:
        """A label's place. Without an exact match, names that look alike match."""
        if name in self.labels:
            return self.labels.index(name)
        names = [tidy_name(label) for label in self.labels]
        if tidy_name(name) not in names:
            raise InputError(
                f"{name!r} is not enrolled. `smp-speechbrain list MODEL` shows who is."
            )
        return names.index(tidy_name(name))

    def inspect(self, batch: Batch) -> list[Inspection]:
        """Where each sequence is out of order."""
        self.require_task("inspect recordings", "anomalies")
        frame_scores = self.model.frame_scores(batch)
        scores = self.model.recording_scores(batch, frame_scores).tolist()
        by_sequence = frame_scores.cpu().split(batch.n_frames.tolist())
        return [
            Inspection(s, own, self._spans(own)) for s, own in zip(scores, by_sequence, strict=True)
        ]

    def tokenize(self, batch: Batch) -> list[list[int]]:
        """Each sequence's pieces."""
        self.require_task("tokenize", "units")
        return self.model.pieces.encode(self.model.batch_units(batch))

    def _spans(self, frame_scores: Tensor) -> list[tuple[float, float]]:
        step = self.front_end.frame_seconds
        times = (frame_scores > float(self.calibration.disorder)).nonzero()[:, 0].double() * step
        runs = times.tensor_split((times.diff() > SPAN_GAP_SECONDS).nonzero()[:, 0] + 1)
        edges = [(float(run[0]) - step / 2, float(run[-1]) + step / 2) for run in runs if len(run)]
        return [(round(max(start, 0.0), 3), round(end, 3)) for start, end in edges]


def frame_counts(batch: Batch) -> Tensor:
    """The frames that count in each sequence, [B]."""
    return batch.sum(batch.frame_weights).clamp(min=1e-12)


def _warped(batch: Batch) -> list[Batch]:
    """The batch at each of its other warps."""
    warps = () if batch.warps is None else batch.warps.unbind(1)
    return [replace(batch, frames=frames, warps=None) for frames in warps]


def encode_labels(labels: list[str]) -> Tensor:
    """Labels as the bytes of a JSON list, since checkpoints expect tensors."""
    return torch.frombuffer(bytearray(json.dumps(labels).encode()), dtype=torch.uint8)
