"""Training a speaker system: atoms, universal model, speakers and calibration."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio import noise
from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.settings import Recipe
from smp_speechbrain.experiments.workspace import Degradation, Trained, Workspace
from smp_speechbrain.inference.calibration import (
    equal_error_threshold,
    familiarity_weight,
    split_trials,
)
from smp_speechbrain.inference.system import System, frame_counts
from smp_speechbrain.malcom.speakers import MalcomSpeakers
from smp_speechbrain.mixture.adaptation import SpeakerModels
from smp_speechbrain.mixture.batch import Batch

HELD_OUT_EVERY = 6  # recordings of each speaker
HELD_OUT_FROM = 0.8  # of the last recording, for a speaker with fewer than three
CALIBRATION_CLIPS = 600
PIECE_SECONDS = 1.0
SPEAKERS_AT_ONCE = 256  # whose statistics are held in memory


class Enrolled(NamedTuple):
    """A system, with the keys of its transform and universal model, and its training time."""

    system: System
    transform: Trained
    universal: str
    seconds: float


def enrol_speakers(
    workspace: Workspace, recipe: Recipe, enrolled: Enrolled, data: Dataset, classes: Tensor
) -> tuple[SpeakerModels, float]:
    """New speakers on a system's universal model, from the clips' classes, and the time taken."""
    blocks, seconds = [], 0.0
    for first in range(0, int(classes.max()) + 1, SPEAKERS_AT_ONCE):
        inside = (classes >= first) & (classes < first + SPEAKERS_AT_ONCE)
        blocks.append(enrolled.system.speaker_models().blank())
        own = data.labelled((classes - first).where(inside, -1))
        seconds += workspace.train(blocks[-1], own, recipe, enrolled.universal).seconds
    blocks[0].extend(*blocks[1:])
    return blocks[0], seconds


class Enrolment:
    """Trains on `clips`, heard through `channel`. Without `valid` clips, some are held out.

    The held-out speech sets the calibration and thresholds. It stays out of the atoms and the
    universal model, and joins the speakers' models afterwards.
    """

    def __init__(
        self,
        workspace: Workspace,
        recipe: Recipe,
        clips: Sequence[Clip],
        valid: Sequence[Clip] = (),
        channel: Sequence[Degradation] = (),
    ) -> None:
        self.workspace, self.recipe, self.clips, self.channel = workspace, recipe, clips, channel
        self.labels = sorted({clip.label for clip in clips})
        self.valid = [clip for clip in valid if clip.label in self.labels]
        self.classes = self.classes_of(clips)

    def classes_of(self, clips: Sequence[Clip]) -> Tensor:
        """Each clip's speaker, or −1 for a stranger."""
        place = {label: i for i, label in enumerate(self.labels)}
        return torch.tensor([place.get(clip.label, -1) for clip in clips])

    def from_scratch(self) -> Enrolled:
        """Train everything."""
        if len(self.labels) < 2:
            raise InputError("Training needs at least two speakers, or a --background model.")
        workspace, recipe, system = self.workspace, self.recipe, self.recipe.new_system()
        system.to(workspace.device).labels = self.labels
        clean, data = self._features(system)
        held_from = torch.ones(len(self.clips)) if self.valid else _held_from(self.clips)
        seen = _portion(data, held_from, held=False)
        step = self._universal_step(seen)
        transform = workspace.train_transform(system, seen.every(step), recipe)
        seen, model = workspace.transformed(system, seen, transform), system.model
        if isinstance(model, SpeakerModels):
            stages = self._train_universal(model, seen.every(step))
        else:
            stages = [workspace.train(model, seen, recipe)]
        seconds = sum(stage.seconds for stage in (transform, *stages))
        enrolled = Enrolled(system, transform, stages[-1].key, seconds)
        # Calibration needs every speaker, enrolled as they will be in the end.
        if isinstance(model, SpeakerModels) and (
            step > 1 or len(self.labels) > SPEAKERS_AT_ONCE or not model.single_pass
        ):
            enrolled = self._enrol(enrolled, seen)
        if self.valid:
            held = workspace.features(system.front_end, self.valid, *self.channel)
            held = held.labelled(_thinned(self.classes_of(self.valid)))
        else:
            classes = _thinned(self.classes.where(held_from < 1, -1))
            held = _portion(clean.labelled(classes), held_from, held=True)
        self._calibrate(
            enrolled, workspace.transformed(system, held, transform), seen, held_from > 0
        )
        if self.valid:
            return enrolled
        return self._enrol(enrolled, workspace.transformed(system, data, transform))

    def on(self, background: Enrolled) -> Enrolled:
        """Enrol the speakers on another system's atoms, universal model and thresholds."""
        system = deepcopy(background.system).to(self.workspace.device)
        system.speaker_models()
        system.labels, system.edited = self.labels, False
        data = self.workspace.transformed(system, self._features(system)[1], background.transform)
        return self._enrol(background._replace(system=system), data)

    def _train_universal(self, model: SpeakerModels, sample: Dataset) -> list[Trained]:
        """The Gaussians, the map if there is one, and what the sample's speakers have in common."""
        workspace, recipe, stages = self.workspace, self.recipe, [Trained("", 0.0)]
        if not isinstance(model, MalcomSpeakers) or not model.malcom.trains_mixture:
            stages.append(workspace.train(model.mixture, sample, recipe))
        if isinstance(model, MalcomSpeakers):
            stages.append(
                workspace.train(model.malcom, sample, recipe, stages[-1].key, "map_epochs")
            )
        present = self.classes[torch.cat(sample.indices)].unique()
        present = present[:: -(-len(present) // SPEAKERS_AT_ONCE)]
        places = torch.full((len(self.labels),), -1)
        places[present] = torch.arange(len(present))
        sample = sample.labelled(places[self.classes])
        return [*stages, workspace.train(model, sample, recipe, stages[-1].key, "drift_epochs")]

    def _enrol(self, enrolled: Enrolled, data: Dataset) -> Enrolled:
        workspace, system = self.workspace, enrolled.system
        if isinstance(system.model, SpeakerModels):
            system.model, seconds = enrol_speakers(
                workspace, self.recipe, enrolled, data, self.classes
            )
        else:
            seconds = workspace.train(system.model, data, self.recipe).seconds
        return enrolled._replace(seconds=enrolled.seconds + seconds)

    def _universal_step(self, data: Dataset) -> int:
        """How far apart the batches lie that train the atoms and the universal model."""
        hours = (
            sum(self.workspace.corpus.duration(self.clips[i]) for i in torch.cat(data.indices))
            / 3600
        )
        limit = self.workspace.settings["universal_hours"]
        return max(1, math.ceil(hours / limit)) if limit else 1

    def _features(self, system: System) -> tuple[Dataset, Dataset]:
        """The clean features, and all that training uses."""
        workspace, seed = self.workspace, self.workspace.settings["seed"]
        clean = data = workspace.features(system.front_end, self.clips, *self.channel)
        if workspace.settings["augment"] and workspace.corpus.sample_rate:

            def degrade(samples: np.ndarray, rate: int, name: str) -> np.ndarray:
                return noise.other_room(samples, rate, noise.generator_for(name, seed))

            room = Degradation(("other_room", seed), degrade)
            data = clean + workspace.features(system.front_end, self.clips, *self.channel, room)
        return clean, data.labelled(self.classes)

    def _calibrate(self, enrolled: Enrolled, held: Dataset, seen: Dataset, heard: Tensor) -> None:
        """`heard` marks the clips that have weight in `seen`."""
        system = enrolled.system
        size = round(PIECE_SECONDS / system.front_end.frame_seconds)
        held = held.mapped(lambda batch, _: _with_pieces(batch, size), size)

        def score(scorer: System | SpeakerModels) -> tuple[Tensor, Tensor, Tensor]:
            values, _ = self.workspace.score(
                lambda batch: {
                    "scores": scorer.class_scores(batch),
                    "frames": frame_counts(batch),
                    "labels": batch.classes,
                },
                held,
            )
            scores, frames, labels = (value.to(self.workspace.device) for value in values.values())
            return scores, frames, labels

        weight = familiarity_weight(len(self.labels))
        if weight and isinstance(model := system.model, SpeakerModels):
            fits, _ = self.workspace.score(
                lambda batch: {"fit": model.mixture.sequence_scores(batch) / frame_counts(batch)},
                held,
            )
            system.calibration.typical.fill_(float(fits["fit"].median()))
            system.calibration.familiarity.fill_(weight)
        scores, frames, labels = score(system)
        system.calibration.fit(scores, frames, labels)
        system.calibration.fit_thresholds(scores / frames[:, None], labels)
        if isinstance(system.model, SpeakerModels):  # pairs compare with a single recording
            first = torch.full_like(self.classes, -1)
            places = heard.nonzero()[:, 0]
            places = places[np.unique(self.classes[places].numpy(), return_index=True)[1]]
            first[places] = self.classes[places]
            single, _ = enrol_speakers(self.workspace, self.recipe, enrolled, seen, first)
            scores, frames, labels = score(single)
            targets, others = split_trials(scores / frames[:, None], labels)
            system.calibration.pair.fill_(equal_error_threshold(targets, others.flatten()))


def _held_from(clips: Sequence[Clip]) -> Tensor:
    """The share of each clip's speech that comes before its held-out part."""
    shares = {
        clip: 0.0 if len(own) >= 3 else HELD_OUT_FROM
        for own in by_speaker(clips)
        for clip in own[::-HELD_OUT_EVERY]
    }
    return torch.tensor([shares.get(clip, 1.0) for clip in clips])


def _thinned(classes: Tensor) -> Tensor:
    """At most `CALIBRATION_CLIPS` of the clips that have a class, evenly spread."""
    used = (classes >= 0).nonzero()[:, 0]
    kept = used[:: -(-len(used) // CALIBRATION_CLIPS)]
    return torch.full_like(classes, -1).index_copy(0, kept, classes[kept])


def _portion(data: Dataset, held_from: Tensor, held: bool) -> Dataset:
    """The data with weight only on its held-out frames, or only on the others."""

    def weigh(batch: Batch, index: Tensor) -> Batch:
        weights = batch.frame_weights
        running = weights.cumsum(0) - weights
        before = running - running[batch.starts][batch.sequence]
        start = (held_from.to(index.device)[index] * batch.sum(weights)).ceil()
        return replace(batch, weights=weights * ((before >= start[batch.sequence]) == held))

    return data.mapped(weigh, (held, held_from.tolist()))


def _with_pieces(batch: Batch, size: int) -> Batch:
    """The sequences that hold speech, and their pieces of `size` frames that are mostly speech."""
    starts = (batch.time % size == 0).nonzero()[:, 0]
    n_frames = starts.diff(append=starts.new_tensor([len(batch.frames)]))
    pieces = replace(batch, n_frames=n_frames, labels=batch.classes[batch.sequence[starts]])
    enough = ((batch, 1), (pieces, size / 2))
    return Batch.cat(
        [
            part.select((part.sum(part.frame_weights) >= least).nonzero()[:, 0])
            for part, least in enough
        ]
    )
