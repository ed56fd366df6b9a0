"""A speaker system: a back end, the gallery of enrolled speakers, and the decisions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio.given import Audio
from smp_speechbrain.dataio.names import UNKNOWN, speaker_name, tidy_name
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import decisions
from smp_speechbrain.inference.classifiers import Classifying, Decision, require_pairs
from smp_speechbrain.inference.decisions import OperatingPoint, Verdict, speech_seconds
from smp_speechbrain.inference.long_recordings import speech_sample
from smp_speechbrain.inference.thresholds import Thresholds
from smp_speechbrain.lobes.frames import FrontEnd
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.speaker.backend import (
    Evidence,
    Gallery,
    SpeakerBackEnd,
    fills_band,
    log_odds_to_stranger,
)


class SpeakerSystem(Classifying):
    """`model` is a `SpeakerBackEnd`. Row i of `gallery` is the speaker `labels[i]`.

    Decisions rest on log-likelihood ratios of a speaker against somebody else. A back end that
    `gives_ratios` has its own. Any other gives scores a frame, which held-out speech turns into

        ratio = `calibration.slopes`(frames) × (score − one of the `thresholds`)

    A model from release 0.2.0 or earlier `reports_frame_scores`, and decides by those alone.
    """

    model: SpeakerBackEnd
    reports_frame_scores: Tensor

    def __init__(
        self, task: str, front_end: FrontEnd, transform: Any = None, model: Any = None
    ) -> None:
        super().__init__(task, front_end, transform, model)
        self.gallery, self.thresholds = Gallery(), Thresholds()
        self.operating_point = OperatingPoint()
        self.register_buffer("reports_frame_scores", torch.tensor(False))

    def listen(self, audio: Audio, sample_rate: int | None = None) -> np.ndarray:
        """Ten minutes tell as much of a voice as four hours do."""
        return speech_sample(audio, sample_rate, self.sample_rate, self.front_end.lowest_rate)

    def modelled(self, batch: Batch) -> Batch:
        return self.model.features(batch)

    @torch.no_grad()
    def identification_scores(self, batch: Batch, gallery: Gallery | None = None) -> Tensor:
        """The back end's scores [B, speakers] for finding the best. They depend on each other."""
        gallery = self._speakers(gallery)
        return self.model.identification_scores(batch, gallery) - self._misfit(batch)

    @torch.no_grad()
    def pair_scores(
        self, batch: Batch, candidates: Tensor, gallery: Gallery | None = None
    ) -> Tensor:
        """The back end's scores for candidates [B, K], each of one speaker and recording alone."""
        gallery = self._speakers(gallery)
        return self.model.score_pairs(batch, gallery, candidates) - self._misfit(batch)

    def trial_scores(
        self, batch: Batch, candidates: Tensor, gallery: Gallery | None = None
    ) -> Tensor:
        """The scores [B, K] that `verify` reports."""
        scores = self.pair_scores(batch, candidates, gallery)
        return self.reported(self._ratios(scores, batch, self.thresholds.verify), batch)

    @torch.no_grad()
    def evidence(self, batch: Batch, gallery: Gallery | None = None) -> Evidence:
        """The log-likelihood ratios of every recording for every speaker."""
        gallery = self._speakers(gallery)
        if self.model.gives_ratios:
            return self.model.evidence(batch, gallery)
        scores = self.identification_scores(batch, gallery)
        ratios = self._ratios(scores, batch, self.thresholds.verify)
        # The threshold for identification allows for the number of speakers already.
        in_gallery = self._ratios(scores, batch, self.thresholds.identify) + math.log(len(gallery))
        return Evidence(ratios, in_gallery, self.familiarity(batch))

    def familiarity(self, batch: Batch) -> Tensor:
        """From 1 for audio of a kind that the model knows, to 0 where it cannot tell: [B]."""
        if self.model.gives_ratios:
            return self.model.familiarity(batch)
        return fills_band(batch, self.thresholds.bandwidth).float()

    def log_posteriors(self, batch: Batch) -> Tensor:
        """[B, speakers], if one of them speaks. Without speech, they are all as likely."""
        has_speech = speech_seconds(batch) > 0
        return (self.evidence(batch).in_gallery * has_speech[:, None]).log_softmax(1)

    def closest_labels(self, batch: Batch, indices: Tensor) -> list[str]:
        has_speech = (speech_seconds(batch) >= decisions.MIN_DECISION_SECONDS).tolist()
        labels = super().closest_labels(batch, indices)
        return [
            label if heard else UNKNOWN for label, heard in zip(labels, has_speech, strict=True)
        ]

    def identify(self, batch: Batch, threshold: float | None = None) -> list[Decision]:
        """Who speaks in each sequence. `threshold` is the least `posterior` that gives a name."""
        return self.decide(batch, self.evidence(batch), threshold)

    def decide(
        self, batch: Batch, evidence: Evidence, threshold: float | None = None
    ) -> list[Decision]:
        """`identify`, from the batch's `evidence`."""
        best, odds = self.best_odds(evidence)
        scores = self.reported(evidence.ratios, batch).gather(1, best[:, None])[:, 0]
        closed_set = evidence.in_gallery.softmax(1).amax(1)
        posteriors = torch.where(self.reports_frame_scores, closed_set, odds.sigmoid())
        least = (
            self.operating_point.identify if threshold is None else decisions.log_odds(threshold)
        )
        obstacles = decisions.obstacles(batch, evidence.familiarity)
        columns = (column.tolist() for column in (best, scores, posteriors, odds >= least))
        found = []
        for obstacle, index, score, posterior, passes in zip(obstacles, *columns, strict=True):
            closest = UNKNOWN if obstacle == decisions.NO_SPEECH else self.labels[index]
            if obstacle:
                found.append(Decision(UNKNOWN, 0.0, 0.0, closest, False, obstacle))
            elif passes:
                found.append(Decision(closest, score, posterior, closest, True))
            else:
                found.append(
                    Decision(UNKNOWN, score, posterior, closest, False, decisions.NO_MATCH)
                )
        return found

    def best_odds(self, evidence: Evidence) -> tuple[Tensor, Tensor]:
        """Each recording's likeliest speaker [B], and the log odds [B] that it is them."""
        logits = log_odds_to_stranger(evidence.in_gallery)
        best_logits, best = logits.max(1)
        anybody_else = logits.scatter(1, best[:, None], 0.0).logsumexp(1)  # a stranger has 0
        return best, best_logits - anybody_else * ~self.reports_frame_scores

    def verify(self, batch: Batch, name: str, threshold: float | None = None) -> list[Verdict]:
        """Whether each sequence is this speaker's. `threshold` is the least probability of that."""
        claims = torch.full_like(batch.n_frames, self.index_of(name))[:, None]
        ratios = self._ratios(self.pair_scores(batch, claims), batch, self.thresholds.verify)
        least = self.operating_point.verify if threshold is None else decisions.log_odds(threshold)
        scores, limits = self.reported(torch.cat([ratios, ratios * 0 + least], 1), batch).T.tolist()
        passing = (ratios[:, 0] >= least).tolist()
        obstacles = decisions.obstacles(batch, self.familiarity(batch))
        return [
            Verdict(False, 0.0, limit, obstacle)
            if obstacle
            else Verdict(passes, score, limit, None if passes else decisions.NO_MATCH)
            for obstacle, passes, score, limit in zip(
                obstacles, passing, scores, limits, strict=True
            )
        ]

    @torch.no_grad()
    def compare(self, first: Batch, second: Batch) -> tuple[Tensor, Tensor]:
        """Enrol each side of a pair and score the other: the mean [B], and whether it passes.

        A pair of which nothing can be said has the score 0, and does not pass.
        """
        require_pairs(first, second)
        can_tell = torch.ones_like(first.n_frames, dtype=torch.bool)
        for side in (first, second):
            obstacles = decisions.obstacles(side, self.familiarity(side))
            can_tell &= can_tell.new_tensor([obstacle is None for obstacle in obstacles])
        if not self.model.can_enrol:
            scores, is_same = self._compare_by_labels(first, second)
            return scores * can_tell, is_same & can_tell
        own = torch.arange(len(first), device=first.frames.device)
        one_way, other_way = (
            self.model.score_pairs(
                tested, self.model.enrol([replace(enrolled, labels=own)]), own[:, None]
            )
            for enrolled, tested in ((first, second), (second, first))
        )
        scores = (one_way + other_way) / 2
        by_side = [self._ratios(scores, side, self.thresholds.pair) for side in (first, second)]
        ratios = (by_side[0] + by_side[1]) / 2
        scores = torch.where(self.reports_frame_scores, scores, ratios)[:, 0]
        return scores * can_tell, (ratios[:, 0] >= self.operating_point.verify) & can_tell

    def reported(self, ratios: Tensor, batch: Batch) -> Tensor:
        """Ratios [B, K] in the units of this model's `score`."""
        if not self.reports_frame_scores:
            return ratios
        return (
            ratios / self.calibration.slopes(batch.frame_counts())[:, None] + self.thresholds.verify
        )

    @torch.no_grad()
    def embed(self, batch: Batch) -> Tensor:
        """Vectors that users stored from a model of 0.2.0 must stay comparable with new ones."""
        return self.supervectors(batch) if self.reports_frame_scores else self.model.embed(batch)

    @torch.no_grad()
    def supervectors(self, batch: Batch) -> Tensor:
        back_end, _ = self.model.core(self.gallery)
        return back_end.supervectors(self.model.features(batch))

    def require_open_set(self) -> None:
        """Refuse a back end whose speakers are fixed by training."""
        if not self.model.can_enrol:
            raise InputError(
                "This model has no universal background model to adapt, so its speakers are fixed. "
                "Use a *_ubm or *_malcomx system."
            )

    @torch.no_grad()
    def enroll(
        self, name: str, batch: Batch, replace_existing: bool = False, sources: Sequence[Any] = ()
    ) -> None:
        """Add a speaker from their sequences, which `sources` name. Nothing is retrained."""
        self.require_open_set()
        name = speaker_name(name)
        decisions.require_enrollable(name, batch, self.familiarity(batch), sources)
        batch = batch.only(speech_seconds(batch) > 0)
        new = self.model.enrol([replace(batch, labels=torch.zeros_like(batch.n_frames))])
        if name in map(tidy_name, self.labels):
            if not replace_existing:
                raise InputError(
                    f"{name!r} is enrolled already. Use --replace (replace=True), or another name."
                )
            self.remove(name)
        self.gallery = Gallery.cat([self.gallery, new])
        self.labels, self.edited = [*self.labels, name], True

    def remove(self, name: str) -> None:
        """Forget a speaker. The background model keeps whatever it learned from their audio."""
        self.require_open_set()
        index = self.index_of(name)
        others = [i for i in range(len(self.labels)) if i != index]
        self.gallery = self.gallery.select(torch.tensor(others, dtype=torch.long))
        self.labels, self.edited = [self.labels[i] for i in others], True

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

    def _compare_by_labels(self, first: Batch, second: Batch) -> tuple[Tensor, Tensor]:
        """The probability that both sides are one of the trained speakers, who must be named."""
        scores, is_same = super().compare(first, second)
        for side in () if self.reports_frame_scores else (first, second):
            is_same &= is_same.new_tensor([decision.known for decision in self.identify(side)])
        return scores, is_same

    def _speakers(self, gallery: Gallery | None) -> Gallery:
        if gallery is None and not self.labels:
            raise InputError("This model has no speakers. Enrol at least one.")
        return self.gallery if gallery is None else gallery

    def _ratios(self, scores: Tensor, batch: Batch, zero: Tensor) -> Tensor:
        """The back end's scores [B, K] as log-likelihood ratios."""
        if self.model.gives_ratios:
            return scores
        return self.calibration.slopes(batch.frame_counts())[:, None] * (scores - zero)

    def _misfit(self, batch: Batch) -> Tensor | float:
        """What every speaker's score loses [B, 1] where the background fits the audio badly."""
        fits = self.model.background_fit(batch) if self.thresholds.familiarity else None
        return 0.0 if fits is None else self.thresholds.misfit(fits)[:, None].float()
