"""Training a speaker system on a corpus alone, and calibrating it on held-out speech."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import held_out, speaker_scores
from smp_speechbrain.inference.thresholds import BANDWIDTH_SHARE, familiarity_weight
from smp_speechbrain.mixture.batch import Batch

if TYPE_CHECKING:
    from smp_speechbrain.experiments.speaker_brain import SpeakerBrain


def train_and_calibrate(brain: "SpeakerBrain", clips: Sequence[Clip], labels: list[str]) -> None:
    """Without `valid_clips`, some of the speech is held out of all training, to calibrate on."""
    system = brain.system
    system.labels = labels
    if len(system.labels) < 2:
        raise InputError("Training needs at least two speakers, or a --background model.")
    brain.require_speech(clips)
    if (bandwidths := brain.measures(clips).get("bandwidth")) is not None:
        system.thresholds.bandwidth.fill_(BANDWIDTH_SHARE * float(bandwidths.median()))
    classes = brain.classes_of(clips)
    valid = [clip for clip in brain.valid_clips if clip.label in set(system.labels)]
    held_from = torch.ones(len(clips)) if valid else held_out.starts(clips)
    seen = held_out.portion(brain.augmented(clips).labelled(classes), held_from, held=False)
    step = _sampling_step(brain, clips, seen)
    brain.train_transform(seen.every(step))
    seen = brain.transformed(seen)
    sample = seen.every(step)
    for stage in system.model.training_stages():
        brain.train_part(stage, _with_classes(sample, classes, stage.max_classes))
    system.gallery = brain.gallery_of(seen, classes)
    if valid:
        held = brain.extracted(valid).labelled(held_out.thinned(brain.classes_of(valid)))
    else:
        held = brain.extracted(clips).labelled(held_out.thinned(classes.where(held_from < 1, -1)))
        held = held_out.portion(held, held_from, held=True)
    held = held_out.with_pieces(brain.transformed(held), system.front_end.frame_seconds)
    _calibrate(brain, held)
    if system.model.can_enrol and brain.columns is None:
        _calibrate_pairs(brain, held, seen, classes.where(held_from > 0, -1))


def _sampling_step(brain: "SpeakerBrain", clips: Sequence[Clip], data: Dataset) -> int:
    """How far apart the batches lie that train the transform and the back end."""
    hours = sum(brain.store.duration(clips[i]) for i in data.order) / 3600
    limit = brain.option("universal_hours", 3.0)
    return max(1, math.ceil(hours / limit)) if limit else 1


def _calibrate(brain: "SpeakerBrain", held: Dataset) -> None:
    """Fit the posteriors and two of the thresholds on held-out speech."""
    system, n_impostors = brain.system, brain.n_impostors(len(held.order))
    weight = familiarity_weight(len(system.labels))
    if weight and system.model.background_fit(held[0]) is not None:
        fits = brain.collect(lambda batch: {"fit": system.model.background_fit(batch)}, held)
        system.thresholds.typical.fill_(float(fits.values["fit"].median()))
        system.thresholds.familiarity.fill_(weight)

    def score(batch: Batch) -> dict[str, Tensor]:
        scores = system.identification_scores(batch)
        candidates = speaker_scores.candidates(batch, len(system.labels), n_impostors)
        if system.model.identifies_by_pairs:
            trials = scores.gather(1, candidates).float()
        else:
            trials = system.pair_scores(batch, candidates).float()
        return {
            "scores": scores,
            "frames": batch.frame_counts(),
            "labels": batch.classes,
            "trials": trials,
        }

    values = {k: v.to(brain.device) for k, v in brain.collect(score, held).values.items()}
    scores, frames, labels = values["scores"], values["frames"], values["labels"]
    system.calibration.fit(scores * frames[:, None], frames, labels)
    system.thresholds.fit_identify(scores, labels)
    system.thresholds.fit_verify(values["trials"])


def _calibrate_pairs(brain: "SpeakerBrain", held: Dataset, seen: Dataset, classes: Tensor) -> None:
    """Fit the threshold for two recordings, with speakers who are enrolled from one each."""
    speakers, places = np.unique(classes.numpy(), return_index=True)
    firsts = torch.from_numpy(places[speakers >= 0])
    single = torch.full_like(classes, -1).index_copy(0, firsts, classes[firsts])
    gallery, n_impostors = brain.gallery_of(seen, single), brain.n_impostors(len(held.order))

    def score(batch: Batch) -> dict[str, Tensor]:
        candidates = speaker_scores.candidates(batch, len(gallery), n_impostors)
        return {"trials": brain.system.model.score_pairs(batch, gallery, candidates)}

    brain.system.thresholds.fit_pair(brain.collect(score, held).values["trials"])


def _with_classes(data: Dataset, classes: Tensor, most: int | None) -> Dataset:
    """The data of at most so many of its speakers, evenly spread, numbered from 0."""
    present = classes[data.order].unique()
    present = present[:: math.ceil(len(present) / (most or len(present)))]
    if len(present) == int(classes.max()) + 1:
        return data
    places = torch.full((int(classes.max()) + 1,), -1)
    places[present] = torch.arange(len(present))
    return data.labelled(places[classes])
