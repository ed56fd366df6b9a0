"""The Brain of a vowel or word system: EM, perhaps discriminative refinement, and the test."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import speechbrain as sb
import torch
from torch import Tensor

from smp_speechbrain.brains.minibatches import Minibatches
from smp_speechbrain.brains.mmi import MMIBrain
from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.features import Degradation, in_recording_order
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.task_brain import TaskBrain
from smp_speechbrain.lobes.adapters import as_classifier
from smp_speechbrain.mixture.batch import Batch, Converted
from smp_speechbrain.mixture.stages import stages_of


class ClassScores(NamedTuple):
    """Clips in the order scored, their `scores` [clips, classes] and `frames`, and the times."""

    clips: list[Clip]
    scores: Tensor
    frames: Tensor
    train_seconds: float
    score_seconds: float


class ClassifierBrain(TaskBrain):
    """Trains a model for each class, and refines them by MMI if the hparams have `mmi_epochs`.

    Set `task` in the hparams to `vowels` for tokens that are analysed within their recordings.
    After `evaluate`, `held_out` has the test clips' scores.

    >>> from smp_speechbrain import GaussianClassifier, TokenSpectra
    >>> from smp_speechbrain.corpora import vowel_corpus
    >>> [split] = vowel_corpus(getfixture("synthetic_corpus"), "iy,aa").splits
    >>> hparams = {"task": "vowels", "save_folder": getfixture("tmp_path")}
    >>> modules = {"front_end": TokenSpectra(), "model": GaussianClassifier()}
    >>> brain = ClassifierBrain(modules, hparams=hparams)
    >>> brain.fit(1, split.train)
    >>> brain.evaluate(split.test) > 0.9  # the accuracy
    True
    """

    task = "words"
    held_out: ClassScores

    def as_model(self, module: Any) -> Any:
        return as_classifier(module, self.epochs, self.option("seed", 0))

    def train_system(self) -> None:
        self._train_by_em()
        n_speakers = len({clip.speaker for clip in self.train_clips})
        if self.option("mmi_epochs", 0) and n_speakers >= self.option("mmi_speakers", 0):
            start = time.perf_counter()
            self._refine()
            self.seconds += time.perf_counter() - start

    def test(self) -> None:
        self.held_out = self.class_scores(self.test_clips)
        add_accuracy(self.results, "clean", [self.held_out], self.system.labels)

    def class_scores(self, clips: Sequence[Clip], *degradations: Degradation) -> ClassScores:
        """Score clips, of any labels."""
        clips, system = in_recording_order(clips), self.system
        classes = self._classes(clips, absent=len(system.labels))
        data = self.transformed(self.extracted(clips, *degradations).labelled(classes))

        def score(batch: Batch) -> dict[str, Tensor]:
            scores = system.class_scores(batch)
            wrong = scores.argmax(1) != batch.classes
            return {"scores": scores, "frames": batch.frame_counts(), "wrong": wrong}

        values, seconds = self.score(score, data)
        ordered = [clips[i] for i in data.order]
        return ClassScores(ordered, values["scores"], values["frames"], self.seconds, seconds)

    def labelled(self, clips: Sequence[Clip]) -> Dataset:
        """The front end's output with the clips' classes. Those of other labels are left out."""
        clips = in_recording_order(clips)
        return self.extracted(clips).labelled(self._classes(clips))

    def _classes(self, clips: Sequence[Clip], absent: int = -1) -> Tensor:
        place = {label: i for i, label in enumerate(self.system.labels)}
        return torch.tensor([place.get(clip.label, absent) for clip in clips])

    def _train_by_em(self) -> None:
        system, clips = self.system, self.train_clips
        system.labels = sorted({clip.label for clip in clips})
        if len(system.labels) < 2 or "" in system.labels:
            found = ", ".join(map(repr, system.labels[:5]))
            raise InputError(f"The labels are {found}. Give at least two, and one for every clip.")
        data = self.labelled(clips)
        self.train_transform(data)
        data = self.transformed(data)
        for stage in stages_of(system.model):
            self.train_part(stage, data)
        counts = torch.bincount(self._classes(clips)).double()
        system.log_priors = (counts / counts.sum()).log().to(self.device)

    def _refine(self) -> None:
        """Take discriminative steps. With `valid_clips`, the best epoch on them is kept."""

        def batches(clips: Sequence[Clip]) -> Converted:
            data = self.transformed(self.labelled(clips))
            return Converted(data, lambda batch: self.features(batch, sb.Stage.TRAIN))

        epochs = self.option("mmi_epochs", 0)
        minibatches = Minibatches(
            batches(self.train_clips),
            self.option("mmi_batch_size", 512),
            math.ceil(self.option("mmi_steps", 240) / epochs),
            self.option("mmi_noise", 0.0),
            self.option("seed", 0),
        )
        hparams = {
            "patience": self.option("mmi_patience", 4),
            "log_meta": {"system": self.name, "part": "MMI"},
        }
        if logger := self.option("train_logger", None):
            hparams["train_logger"] = logger
        optimizer = self.option("mmi_optimizer", None)
        brain = MMIBrain({"model": self.system.model}, optimizer, hparams, {"device": self.device})
        valid = batches(self.valid_clips) if self.valid_clips else None
        brain.fit(range(1, epochs + 1), minibatches, valid, False)


def add_accuracy(
    results: Results,
    condition: str,
    folds: Sequence[ClassScores],
    labels: list[str],
    split: str = "test",
) -> None:
    """The accuracy rows of the folds, pooled. Clips with no label are not counted."""
    clips = [clip for fold in folds for clip in fold.clips]
    best = torch.cat([fold.scores for fold in folds]).argmax(1).tolist()
    times = {
        "train_seconds": sum(fold.train_seconds for fold in folds),
        "score_seconds": sum(fold.score_seconds for fold in folds),
    }
    if pairs := [(clip, labels[i]) for clip, i in zip(clips, best, strict=True) if clip.label]:
        labelled, chosen = zip(*pairs, strict=True)
        results.add_decisions(condition, labelled, chosen, split=split, **times)
