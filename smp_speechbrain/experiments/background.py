"""Building a speaker background: each band's models, its cohort, and its calibration."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio import damage
from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.findings import listing
from smp_speechbrain.dataio.noise import generator_for
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.features import Degradation
from smp_speechbrain.experiments.scenes import Scene, scenes
from smp_speechbrain.experiments.speaker_brain import SpeakerBrain
from smp_speechbrain.inference.decisions import MIN_DECISION_SECONDS
from smp_speechbrain.inference.shipped import THRESHOLDS, VERIFY_THRESHOLD
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.lobes.bands import with_bands
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.speaker.background import NARROWEST_HZ, WIDE_HZ, Background
from smp_speechbrain.speaker.calibrated import CalibratedBackEnd
from smp_speechbrain.speaker.ratios import Trials

TRAINING_SPEEDS = (1.0, 0.95, 1.1, 1.22)  # each makes new voices, and the last stands for children
CHANNELS = (None, damage.any_microphone, damage.any_channel)
MIXTURE_HOURS = 3.5  # the most of the copies that train the back end
N_SCENES = 160
DOUBLE_WEIGHT = 10.0  # of a trial between a person and their double, against any other stranger's
GALLERY_SIZES = (2, 3, 5, 8)


class SceneTrials(NamedTuple):
    """A scene's `trials` [B, S], each recording's speaker [B], and the speakers' `supervectors`.

    A recording of somebody who is not among the S has the answer −1. `same_reader` [B, S] marks
    the pairs that are made of one real speaker's audio.
    """

    trials: Trials
    answers: Tensor
    same_reader: Tensor
    supervectors: Tensor


def build_background(
    brain: SpeakerBrain,
    train: Sequence[Clip],
    calibration: Sequence[Clip],
    n_scenes: int = N_SCENES,
) -> SpeakerSystem:
    """A system with nobody enrolled, from an untrained Brain and two sets of speakers.

    `train` gives the atoms, the UBM, the map and the cohort. The speakers of `calibration` need
    about a minute each, and only fit the calibration.
    """
    if shared := sorted({c.speaker for c in train} & {c.speaker for c in calibration}):
        raise InputError(f"Calibration needs other speakers than training, not {listing(shared)}.")
    front_end: Any = with_bands(brain.system.front_end)
    n_features = front_end.features.widths()[0]
    drawn = list(scenes(calibration, brain.store.duration, n_scenes, brain.option("seed", 0)))
    bands = []
    # Within the telephone band, learning to ignore channels costs more of the voice than it saves.
    for first, least_hz, channels in ((0, WIDE_HZ, CHANNELS), (n_features, NARROWEST_HZ, [None])):
        band_brain = brain.on_columns(front_end, (first, first + n_features))
        model = train_band(band_brain, train, channels)
        found = (scene_trials(band_brain, model, scene, least_hz) for scene in drawn)
        calibrate(model, [own for own in found if own is not None])
        bands.append(model)
    system = SpeakerSystem("speakers", front_end, None, Background(bands[0], bands[1], n_features))
    system.operating_point.set_probabilities(max(THRESHOLDS.values()), VERIFY_THRESHOLD)
    return system


def train_band(
    brain: SpeakerBrain, clips: Sequence[Clip], channels: Sequence[damage.Damage | None]
) -> CalibratedBackEnd:
    """Train on copies of the clips in these channels. The cohort has them in all the `CHANNELS`."""
    speakers = torch.from_numpy(np.unique([clip.speaker for clip in clips], return_inverse=True)[1])
    n_speakers, seed = int(speakers.max()) + 1, brain.option("seed", 0)

    def copies(channels: Sequence[damage.Damage | None], every: int = 1) -> Dataset:
        """A speaker is another voice at each speed. Only one voice in `every` is kept."""
        parts = []
        for number, speed in enumerate(TRAINING_SPEEDS):
            voices = speakers + number * n_speakers
            voices = (voices // every).where(voices % every == 0, -1)
            for channel in channels:
                parts.append(brain.extracted(clips, _copy(speed, channel, seed)).labelled(voices))
        return reduce(operator.add, parts)

    data, back_end = copies(channels), brain.system.model
    brain.train_transform(data)
    hours = len(channels) * len(TRAINING_SPEEDS) * sum(map(brain.store.duration, clips)) / 3600
    sample = brain.transformed(copies(channels, math.ceil(hours / MIXTURE_HOURS)))
    for stage in back_end.training_stages():
        brain.train_part(stage, sample)
    model = CalibratedBackEnd(back_end, brain.system.transform)

    def supervectors(batch: Batch) -> dict[str, Tensor]:
        vectors = torch.nn.functional.normalize(model.prints(batch).supervector)
        return {"vectors": vectors, "speakers": batch.classes}

    model.cohort.fit(**brain.collect(supervectors, copies(CHANNELS)).values)
    return model


def scene_trials(
    brain: SpeakerBrain, model: CalibratedBackEnd, scene: Scene, least_hz: float
) -> SceneTrials | None:
    """The trials among those of a scene's clips that this band would be used for, if any."""

    def usable(clips: list[Clip]) -> Batch:
        people = torch.tensor([int(clip.label) for clip in clips])
        batch = Batch.cat(list(brain.extracted(clips, scene.damage).labelled(people)))
        has_speech = batch.extras["speech_seconds"] >= MIN_DECISION_SECONDS
        return batch.select((has_speech & (batch.extras["bandwidth"] >= least_hz)).nonzero()[:, 0])

    enrol, test = usable(scene.enrol), usable(scene.test)
    enrolled, rows = enrol.classes.unique(return_inverse=True)
    if len(enrolled) < 2 or not len(test):
        return None
    gallery = model.enrol([replace(enrol, labels=rows)])
    is_target = test.classes[:, None] == enrolled
    answers = is_target.long().argmax(1).where(is_target.any(1), -1)
    readers = torch.from_numpy(np.unique(scene.readers, return_inverse=True)[1])
    same_reader = readers[test.classes, None] == readers[enrolled]
    return SceneTrials(model.trials(test, gallery), answers, same_reader, gallery["supervector"])


def calibrate(model: CalibratedBackEnd, found: Sequence[SceneTrials]) -> None:
    """Fit the calibration of pairs, and then that of galleries drawn from the scenes."""
    is_target = _flat(torch.arange(len(own.supervectors)) == own.answers[:, None] for own in found)
    pairs = Trials(
        *(
            _flat(own.trials[field].expand(*own.same_reader.shape, -1) for own in found)
            for field in range(len(Trials._fields))
        )
    )
    is_double = _flat(own.same_reader for own in found) & ~is_target
    model.pair_calibration.fit(pairs, is_target, torch.where(is_double, DOUBLE_WEIGHT, 1.0))

    generator, lineups, answers = torch.Generator().manual_seed(0), [], []
    for own in found:
        for size in GALLERY_SIZES * 3:
            members = torch.randperm(len(own.supervectors), generator=generator)[:size]
            scores, tested, enrolled = own.trials
            trials = Trials(scores[:, members], tested, enrolled[:, members])
            lineups.append(model.lineup(trials, own.supervectors[members]))
            is_answer = own.answers[:, None] == members
            answers.append(is_answer.long().argmax(1).where(is_answer.any(1), -1))
    model.gallery_calibration.fit(lineups, answers)


def _flat(tables: Iterable[Tensor]) -> Tensor:
    """Tables [B, S, ...] as one list of pairs."""
    return torch.cat([table.flatten(0, 1) for table in tables])


def _copy(speed: float, channel: damage.Damage | None, seed: int) -> Degradation:
    key = (speed, channel and channel.__name__, seed)

    def apply(samples: np.ndarray, rate: int, name: str) -> np.ndarray:
        samples = damage.sped_up(samples, rate, speed)
        return channel(samples, rate, generator_for(f"{name} {key}", seed)) if channel else samples

    return Degradation(key, apply)
