"""The Brain of a speaker system: background model, calibration, enrolment and test."""

import math
import time
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
import speechbrain as sb
import torch
from torch import Tensor

from smp_speechbrain.brains.distributed import Share, gather_in_order, rank_and_size
from smp_speechbrain.dataio import noise
from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.findings import listing
from smp_speechbrain.dataio.names import speaker_name
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import (
    adaptation,
    from_scratch,
    fusion,
    left_out,
    speaker_scores,
)
from smp_speechbrain.experiments.features import Degradation
from smp_speechbrain.experiments.maps import add_map
from smp_speechbrain.experiments.task_brain import TaskBrain
from smp_speechbrain.inference.decisions import MIN_ENROLMENT_SECONDS, speech_seconds
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.lobes.adapters import as_classifier
from smp_speechbrain.mixture.batch import Batch, Converted
from smp_speechbrain.speaker.backend import Gallery, as_back_end

SPEAKERS_AT_ONCE = 256  # whose statistics are held in memory
MAX_TRIALS = 5_000_000  # beyond it, each clip meets an even sample of the other speakers
AGREEMENT_CLIPS = 500  # about as many are scored in the back end's other ways too
COSTLY_IMPOSTORS = 10  # for each clip, where each trial has to be scored by itself


class SpeakerBrain(TaskBrain):
    """`fit` is `fit_background`, then `enrol`. `evaluate` identifies and verifies.

    Beyond `TaskBrain`'s, its optional hparams are `augment`, `universal_hours` and `impostors`, as
    in hparams/speakers/experiment.yaml, and the name of a `shipped_background` to start from.

    >>> from speechbrain.lobes.features import Fbank
    >>> from smp_speechbrain import GaussianClassifier
    >>> from smp_speechbrain.corpora import speaker_corpus
    >>> [split] = speaker_corpus(getfixture("synthetic_corpus")).splits
    >>> modules = {"front_end": Fbank(), "model": GaussianClassifier(covariance="full")}
    >>> brain = SpeakerBrain(modules, hparams={"save_folder": getfixture("tmp_path")})
    >>> brain.fit(1, split.train)
    >>> brain.evaluate(split.test) > 0.9  # the accuracy
    True
    """

    task = "speakers"
    label_key = "spk_id"
    columns: tuple[int, int] | None = None  # of the front end's features, if it takes only some

    def as_model(self, module: Any) -> Any:
        return as_back_end(as_classifier(module, self.epochs, self.option("seed", 0)))

    def train_system(self) -> None:
        self.fit_background()
        self.enrol(self.train_clips)

    def fit_background(self) -> None:
        """Train the transform and the back end on `train_clips`, and calibrate. Nobody is enrolled.

        Without `valid_clips`, some speech is held out of all training here, to calibrate on. With
        a `background_system` in the hparams, that is taken as it is. A `shipped_background` is
        adapted if the corpus is large, or if it confuses these speakers. A pretrained `embedding`
        is joined with the result.
        """
        if (given := self.option("background_system", None)) is not None:
            self.use(deepcopy(given))
        else:
            labels = speakers_of(self.train_clips)
            if self.option("shipped_background", ""):
                adaptation.adapt(self, self.train_clips, labels)
            elif not fusion.is_embedding_alone(self):
                from_scratch.train_and_calibrate(self, self.train_clips, labels)
            if (embedding := self.option("embedding", None)) is not None:
                fusion.add_embedding(self, embedding, self.train_clips, labels)
        self.system.labels, self.system.edited = [], False
        self.system.gallery = Gallery().to(self.device)

    def enrol(self, data: Any) -> None:
        """Make the speakers of a dataset the enrolled ones. The background stays as it is."""
        clips = self.clips(data)
        self.system.labels = speakers_of(clips)
        self.require_speech(clips)
        data = self.augmented(clips) if self.system.model.enrols_copies else self.speech(clips)
        self.system.gallery = self.gallery_of(self.transformed(data), self.classes_of(clips))

    def test(self, condition: str = "clean", *degradations: Degradation) -> None:
        """Identify each of `test_clips`, and verify it against its speaker and impostors."""
        clips, system = self.test_clips, self.system
        if not clips:  # a variant that chooses trained speakers, where all those tested are new
            return
        n_speakers, classes = len(system.labels), self.classes_of(clips)
        data = self.extracted(clips, *degradations).labelled(
            classes.where(classes >= 0, n_speakers)
        )
        data = self.transformed(data)
        n_impostors = self.n_impostors(len(clips), self.option("impostors", 0))

        def score(batch: Batch) -> dict[str, Tensor]:
            evidence = system.evidence(batch)
            decisions = system.decide(batch, evidence)
            closed_set_posterior, best = evidence.in_gallery.softmax(1).max(1)
            candidates = speaker_scores.candidates(batch, n_speakers, n_impostors)
            if system.model.identifies_by_pairs:
                trials = system.reported(evidence.ratios, batch).gather(1, candidates)
            else:
                trials = system.trial_scores(batch, candidates)
            return {
                "best": best,
                "closed_set_posterior": closed_set_posterior,
                "trials": trials.float(),
                "wrong": best != batch.classes,
            } | {
                name: torch.tensor([getattr(decision, name) for decision in decisions])
                for name in ("score", "posterior", "known")
            }

        values, seconds = self.score(score, data)
        times = {"train_seconds": self.seconds, "score_seconds": seconds}
        tested = speaker_scores.Tested(clips, classes.numpy(), system.labels, values)
        speaker_scores.add_rows(self.results, condition, tested, times)
        if condition == "clean":
            self.results.files[f"scores/{self.name}.csv"] = speaker_scores.csv(tested)
            self._describe(data, tested)
            left_out.add_strangers(self, data, tested, times)

    def on_columns(self, front_end: Any, columns: tuple[int, int] | None = None) -> Self:
        """An untrained Brain like this one, on some or all of another front end's features."""
        brain = self.sibling(
            *self.degradations, background_system=None, shipped_background="", embedding=None
        )
        brain.system.front_end, brain.columns = front_end, columns
        return brain

    def extracted(self, clips: Sequence[Clip], *degradations: Degradation) -> Dataset:
        data, columns = super().extracted(clips, *degradations), self.columns
        if columns is None:
            return data
        return data.mapped(lambda batch, _: batch.columns(*columns), columns)

    def measures(self, clips: Sequence[Clip]) -> dict[str, Tensor]:
        """What the front end's detector found in each clip. It is empty if there is none."""
        return self.collect(lambda batch: dict(batch.extras), self.extracted(clips)).values

    def speech(self, clips: Sequence[Clip], *degradations: Degradation) -> Dataset:
        """The clips' features, with no weight on any clip that has no speech."""
        data = self.extracted(clips, *degradations)
        return data.mapped(lambda batch, _: batch.only(speech_seconds(batch) > 0), "speech")

    def classes_of(self, clips: Sequence[Clip]) -> Tensor:
        """Each clip's row in the gallery, or −1 for an out-of-set speaker."""
        place = {label: i for i, label in enumerate(self.system.labels)}
        return torch.tensor([place.get(clip.label, -1) for clip in clips])

    def gallery_of(self, data: Dataset, classes: Tensor) -> Gallery:
        """The speakers that the clips' `classes` give, from the data as the model sees it."""
        back_end, n_speakers = self.system.model, int(classes.max()) + 1
        for stage in back_end.enrolment_stages():
            modelled = data.mapped(lambda batch, _: back_end.features(batch), "modelled")
            self.train_part(stage, modelled.labelled(classes))
        start, size = time.perf_counter(), n_speakers
        if back_end.can_enrol:
            size = min(SPEAKERS_AT_ONCE, math.ceil(n_speakers / rank_and_size()[1]))
        blocks = []
        for first in Share(range(0, n_speakers, size)):
            inside = (classes >= first) & (classes < first + size)
            batches = data.labelled((classes - first).where(inside, -1))
            with torch.no_grad():
                block = back_end.enrol(
                    Converted(batches, partial(self.features, stage=sb.Stage.TRAIN))
                )
            blocks.append(block.cpu())
        self.seconds += time.perf_counter() - start
        return Gallery.cat(gather_in_order(blocks)).to(self.device)

    def n_impostors(self, n_clips: int, wanted: int = 0) -> int:
        """The other speakers that each of so many clips meets: `wanted`, or what is affordable."""
        affordable = (
            MAX_TRIALS // n_clips if self.system.model.identifies_by_pairs else COSTLY_IMPOSTORS
        )
        return min(len(self.system.labels) - 1, wanted or max(1, affordable))

    def own_system(self) -> Any:
        """The untrained system of the `modules`, without any background."""
        return super()._new_system(deepcopy(dict(self._arguments[0])))

    def _new_system(self, modules: dict[str, Any]) -> Any:
        name = self.option("shipped_background", "")
        return shipped_background(name) if name else super()._new_system(modules)

    def require_speech(self, clips: Sequence[Clip]) -> None:
        """Refuse the clips unless each of the system's `labels` has enough speech to enrol."""
        seconds = self.measures(clips).get("speech_seconds")
        if seconds is None:
            return
        totals = self.classes_of(clips).bincount(seconds)
        if lacking := [self.system.labels[i] for i in (totals < MIN_ENROLMENT_SECONDS).nonzero()]:
            raise InputError(
                f"There is no speech, or too little, in the recordings of {listing(lacking, 5)}. "
                "Give each person at least three seconds of talk, or leave them out."
            )

    def augmented(self, clips: Sequence[Clip]) -> Dataset:
        """The clips' features and, with `augment`, those of a copy in another channel and noise."""
        clean, seed = self.speech(clips), self.option("seed", 0)
        if not self.option("augment", True) or not self.system.front_end.sample_rate:
            return clean

        def degrade(samples: np.ndarray, rate: int, name: str) -> np.ndarray:
            return noise.other_room(samples, rate, noise.generator_for(name, seed))

        def marked(data: Dataset, is_copy: bool) -> Dataset:
            def mark(batch: Batch, index: Tensor) -> Batch:
                return batch.with_extras(is_copy=torch.full_like(index, is_copy, dtype=torch.bool))

            return data.mapped(mark, is_copy)

        copies = fusion.without_embedding(self).speech(
            clips, Degradation(("other_room", seed), degrade)
        )
        return marked(clean, False) + marked(copies, True)

    def _describe(self, data: Dataset, tested: speaker_scores.Tested) -> None:
        """Add the back end's training curve and map, and how its other ways to score agree."""
        model = self.system.model
        back_end, gallery = model.core(self.system.gallery)
        data = data.mapped(lambda batch, _: model.features(batch), "modelled")

        def agreement(batch: Batch) -> dict[str, Tensor]:
            if not (others := back_end.alternative_scores(batch, gallery)):
                return {}
            best = back_end.identification_scores(batch, gallery).argmax(1)
            return {metric: scores.argmax(1) == best for metric, scores in others.items()}

        sample = data.every(max(1, len(tested.clips) // AGREEMENT_CLIPS))
        values, seconds = self.collect(agreement, sample)
        is_enrolled = tested.classes[sample.order] >= 0
        clips = [tested.clips[i] for i in sample.order if tested.classes[i] >= 0]
        for metric, agrees in values.items() if clips else ():
            times = {"train_seconds": self.seconds, "score_seconds": seconds}
            self.results.add_rate("clean", metric, agrees.numpy()[is_enrolled], clips, **times)
        for stage in (*back_end.training_stages(), *back_end.enrolment_stages()):
            if stage.max_classes is None:
                self.results.add_curve(stage.model)
                add_map(self.results, self.name, stage.model, data[0])


def speakers_of(clips: Sequence[Clip]) -> list[str]:
    """The sorted names of the clips' speakers, all of whom must be known."""
    if nameless := [clip.id for clip in clips if not clip.label]:
        raise InputError(f"{nameless[0]}: has no speaker. Give utt2spk, or spk_id in a manifest.")
    return sorted(map(speaker_name, {clip.label for clip in clips}))
