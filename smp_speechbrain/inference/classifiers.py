"""Systems that name a class: a vowel, a word or, in a subclass, a speaker."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.dataio.names import UNKNOWN
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.calibration import Calibration
from smp_speechbrain.inference.decisions import NO_MATCH, log_odds
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.frames import Excerpt, FrontEnd
from smp_speechbrain.lobes.one_vowel import require_one_vowel
from smp_speechbrain.mixture.batch import Batch

WARP_ODDS = 0.5  # of each of a token's other warps, against the one that its pitch suggests


class Decision(NamedTuple):
    """The `label`, which is "unknown" unless the `best` class is `known` well enough.

    `score` is the best class's log-likelihood a frame, and `posterior` its calibrated probability.
    For a speaker, `score` is the whole log-likelihood ratio against somebody else, and `posterior`
    allows for a stranger. `reason` says why nobody was named.
    """

    label: str
    score: float
    posterior: float
    best: str
    known: bool
    reason: str | None = None


class Classifying(System):
    """A system whose subclass gives `class_scores`, from which this makes decisions."""

    def __init__(
        self, task: str, front_end: FrontEnd, transform: Any = None, model: Any = None
    ) -> None:
        super().__init__(task, front_end, transform, model)
        self.calibration = Calibration()

    def class_scores(self, batch: Batch) -> Tensor:
        """Log scores [B, classes], summed over the frames."""
        raise NotImplementedError

    def log_posteriors(self, batch: Batch) -> Tensor:
        """Calibrated log posteriors [B, classes]: Eq. 12 of the MALCOM X paper."""
        return self.calibration.log_posteriors(self.class_scores(batch), batch.frame_counts())

    def closest_labels(self, batch: Batch, indices: Tensor) -> list[str]:
        """The labels of the classes [B] that the sequences are closest to."""
        return [self.labels[index] for index in indices.tolist()]

    def identify(self, batch: Batch, threshold: float | None = None) -> list[Decision]:
        """Each sequence's class, unless its posterior is under `threshold`."""
        least = -math.inf if threshold is None else log_odds(threshold)
        scores, frames = self.class_scores(batch), batch.frame_counts()
        posteriors, indices = self.calibration.log_posteriors(scores, frames).exp().max(1)
        columns = (indices, scores.amax(1) / frames, posteriors, posteriors.logit() >= least)
        decisions = []
        for index, score, posterior, known in zip(*(c.tolist() for c in columns), strict=True):
            best = self.labels[index]
            label, reason = (best, None) if known else (UNKNOWN, NO_MATCH)
            decisions.append(Decision(label, score, posterior, best, known, reason))
        return decisions

    def compare(self, first: Batch, second: Batch) -> tuple[Tensor, Tensor]:
        """The probability [B] that each pair of sequences has one class, and whether it has."""
        require_pairs(first, second)
        same = (self.log_posteriors(first) + self.log_posteriors(second)).exp().sum(1)
        return same, same > 0.5


class ClassifierSystem(Classifying):
    """Vowels or words: the model's log-likelihoods, plus the classes' `log_priors`.

    Where the front end gives a token at several frequency warps, their likelihoods are averaged.
    """

    log_priors: Tensor

    def __init__(
        self, task: str, front_end: FrontEnd, transform: Any = None, model: Any = None
    ) -> None:
        super().__init__(task, front_end, transform, model)
        if not hasattr(model, "class_scores"):
            raise InputError(f"{type(model).__name__} is no classifier, as it lacks class_scores.")
        self.declare("log_priors")

    def features(self, excerpts: Sequence[Excerpt]) -> Batch:
        """What the model sees of audio. A vowel model refuses running speech."""
        if self.task == "vowels" and self.front_end.sample_rate:
            for excerpt in excerpts:
                require_one_vowel(excerpt, self.sample_rate)
        return super().features(excerpts)

    def annotated_features(self, tokens: Sequence[Excerpt]) -> Batch:
        """`features` for stretches that an annotation says are tokens, however long they are."""
        return super().features(tokens)

    def transformed(self, batch: Batch) -> Batch:
        result = super().transformed(batch)
        if self.transform is None or "warps" not in batch.extras:
            return result
        warps = [self.transform.transform(other).frames for other in _other_warps(batch)]
        return replace(result, extras={**result.extras, "warps": torch.stack(warps, 1)})

    @torch.no_grad()
    def class_scores(self, batch: Batch) -> Tensor:
        scores = self.model.class_scores(batch)
        if others := _other_warps(batch):
            warped = [self.model.class_scores(other) + math.log(WARP_ODDS) for other in others]
            scores = torch.stack([scores, *warped]).logsumexp(0)
            scores = scores - math.log1p(len(warped) * WARP_ODDS)
        return scores + self.log_priors


def require_pairs(first: Batch, second: Batch) -> None:
    if len(first) != len(second):
        raise InputError(f"Pairs need as many on each side, not {len(first)} and {len(second)}.")


def _other_warps(batch: Batch) -> list[Batch]:
    warps = batch.extras["warps"].unbind(1) if "warps" in batch.extras else ()
    return [replace(batch.without("warps"), frames=frames) for frames in warps]
