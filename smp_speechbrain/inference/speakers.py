"""A speaker system: a back end, the gallery of enrolled speakers, and the thresholds."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from smp_speechbrain.dataio.names import speaker_name, tidy_name
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.classifiers import Classifying, require_pairs
from smp_speechbrain.inference.thresholds import Thresholds
from smp_speechbrain.lobes.frames import FrontEnd
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.speaker.backend import Gallery, SpeakerBackEnd


class SpeakerSystem(Classifying):
    """`model` is a `SpeakerBackEnd`. Row i of `gallery` is the speaker `labels[i]`."""

    model: SpeakerBackEnd

    def __init__(
        self, task: str, front_end: FrontEnd, transform: Any = None, model: Any = None
    ) -> None:
        super().__init__(task, front_end, transform, model)
        self.gallery, self.thresholds = Gallery(), Thresholds()

    @torch.no_grad()
    def identification_scores(self, batch: Batch) -> Tensor:
        """Scores a frame [B, speakers], for finding the best. They may depend on each other."""
        if not self.labels:
            raise InputError("This model has no speakers. Enrol at least one.")
        return self.model.identification_scores(batch, self.gallery) - self._misfit(batch)

    @torch.no_grad()
    def trial_scores(
        self, batch: Batch, candidates: Tensor, gallery: Gallery | None = None
    ) -> Tensor:
        """Scores a frame for candidates [B, K]. Each depends on its speaker and recording alone."""
        gallery = self.gallery if gallery is None else gallery
        return self.model.score_pairs(batch, gallery, candidates) - self._misfit(batch)

    def class_scores(self, batch: Batch) -> Tensor:
        return self.identification_scores(batch) * batch.frame_counts()[:, None]

    def is_known(self, best_scores: Tensor) -> Tensor:
        return best_scores >= self.thresholds.identify

    def verify(self, batch: Batch, name: str) -> tuple[Tensor, Tensor]:
        """Each sequence's score for an enrolled speaker, and whether it is accepted."""
        claims = torch.full_like(batch.n_frames, self.index_of(name))
        scores = self.trial_scores(batch, claims[:, None])[:, 0]
        return scores, scores >= self.thresholds.verify

    @torch.no_grad()
    def compare(self, first: Batch, second: Batch) -> tuple[Tensor, Tensor]:
        """Enrol each side of a pair and score the other: the mean [B], and whether it passes."""
        if not self.model.can_enrol:
            return super().compare(first, second)
        require_pairs(first, second)
        own = torch.arange(len(first), device=first.frames.device)
        one_way, other_way = (
            self.model.score_pairs(
                tested, self.model.enrol([replace(enrolled, labels=own)]), own[:, None]
            )
            for enrolled, tested in ((first, second), (second, first))
        )
        scores = (one_way + other_way)[:, 0] / 2
        return scores, scores >= self.thresholds.pair

    @torch.no_grad()
    def embed(self, batch: Batch) -> Tensor:
        return self.model.embed(batch)

    def require_open_set(self) -> None:
        """Refuse a back end whose speakers are fixed by training."""
        if not self.model.can_enrol:
            raise InputError(
                "This model has no universal background model to adapt, so its speakers are fixed. "
                "Use a *_ubm or *_malcomx system."
            )

    @torch.no_grad()
    def enroll(self, name: str, batch: Batch, replace_existing: bool = False) -> None:
        """Add a speaker from their sequences. Nothing is retrained."""
        self.require_open_set()
        name = speaker_name(name)
        new = self.model.enrol([replace(batch, labels=torch.zeros_like(batch.n_frames))])
        if name in map(tidy_name, self.labels):
            if not replace_existing:
                raise InputError(f"{name!r} is enrolled already. Use --replace, or another name.")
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

    def _misfit(self, batch: Batch) -> Tensor | float:
        """What every speaker's score loses [B, 1] where the background fits the audio badly."""
        fits = self.model.background_fit(batch) if self.thresholds.familiarity else None
        return 0.0 if fits is None else self.thresholds.misfit(fits)[:, None].float()
