"""Scoring a Kaldi or VoxCeleb trial list."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip, all_clips
from smp_speechbrain.dataio.findings import listing
from smp_speechbrain.dataio.kaldi import read_trials
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import metrics
from smp_speechbrain.experiments.enrolment import Enrolled, enrol_speakers
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.settings import Recipe
from smp_speechbrain.experiments.workspace import Workspace
from smp_speechbrain.inference.system import System, frame_counts
from smp_speechbrain.mixture.adaptation import SpeakerModels
from smp_speechbrain.mixture.batch import Batch

MODELS_AT_ONCE = 4096


class TrialList:
    """The trials of --trials. A name is a clip's id or the end of its file's path.

    On the enrolment side it may also be a trained speaker. Each side's names are numbered in
    `enrol_index` and `test_index`.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        path, split = workspace.settings["trials"], workspace.corpus.splits[0]
        self.trials = read_trials(path)
        self.is_target = np.array([trial.target for trial in self.trials])
        if self.is_target.all() or not self.is_target.any():
            raise InputError(f"{path}: needs both target and non-target trials.")
        named = defaultdict(set)
        for clip in all_clips(split):
            parts = Path(clip.source).parts
            for start in range(len(parts)) if clip.kind == "audio" else ():
                named["/".join(parts[start:])].add(clip)
        clips = {name: own.pop() for name, own in named.items() if len(own) == 1}
        clips |= {clip.id: clip for clip in all_clips(split)}
        enrols = dict.fromkeys(trial.enrol for trial in self.trials)
        tests = dict.fromkeys(trial.test for trial in self.trials)
        speakers = {clip.label for clip in split.train}
        unknown = [name for name in enrols if name not in speakers and name not in clips]
        unknown += [name for name in tests if name not in clips]
        if unknown:
            raise InputError(
                f"{path}: names {listing(unknown, 5)}, which match no single clip or speaker of "
                "the corpus. Use utterance ids, paths below the data folder, or trained speakers."
            )
        trained = set(split.train)
        if leaked := [name for name in tests if clips[name] in trained]:
            raise InputError(
                f"{path}: tests on {listing(leaked, 5)}, which training uses. Put the trials' "
                "recordings in test/."
            )
        self.speakers = [name for name in enrols if name in speakers]
        enrolled = [name for name in enrols if name not in speakers]
        self.enrol_clips: list[Clip] = [clips[name] for name in enrolled]
        self.test_clips: list[Clip] = [clips[name] for name in tests]
        places = (
            {name: i for i, name in enumerate(names)} for names in (self.speakers + enrolled, tests)
        )
        self.enrol_index, self.test_index = (
            torch.tensor([place[str(trial[side])] for trial in self.trials])
            for side, place in enumerate(places)
        )

    def score(self, results: Results, recipe: Recipe, enrolled: Enrolled) -> None:
        """Add the system's EER and minDCF, and write OUT/scores/<system>.txt."""
        workspace, system = self.workspace, enrolled.system
        if self.enrol_clips and not isinstance(system.model, SpeakerModels):
            results.notes.append(
                f"{recipe.name} cannot enrol single recordings, so it has no trial scores."
            )
            return

        def features(clips: list[Clip]) -> Dataset:
            data = workspace.features(system.front_end, clips).labelled(torch.arange(len(clips)))
            return workspace.transformed(system, data, enrolled.transform)

        scores, test, seconds = torch.zeros(len(self.trials)), features(self.test_clips), 0.0

        def fill(scorer: System | SpeakerModels, first: int, columns: Tensor) -> float:
            """Score the trials of enrolments from `first` on, which are these columns."""
            enrolments = self.enrol_index - first
            chosen = ((enrolments >= 0) & (enrolments < len(columns))).nonzero()[:, 0]
            rows, order = self.test_index[chosen].sort(stable=True)
            chosen = chosen[order]

            def pick(batch: Batch) -> dict[str, Tensor]:
                start = int(batch.classes[0])
                own = slice(*torch.searchsorted(rows, torch.tensor([start, start + len(batch)])))
                matrix = (scorer.class_scores(batch) / frame_counts(batch)[:, None]).float().cpu()
                return {"scores": matrix[rows[own] - start, columns[enrolments[chosen[own]]]]}

            values, taken = workspace.score(pick, test)
            scores[chosen] = values["scores"]
            return taken

        if self.speakers:
            place = {label: i for i, label in enumerate(system.labels)}
            seconds += fill(system, 0, torch.tensor([place[name] for name in self.speakers]))
        for first in range(0, len(self.enrol_clips), MODELS_AT_ONCE):
            clips = self.enrol_clips[first : first + MODELS_AT_ONCE]
            own = torch.arange(len(clips))
            models, _ = enrol_speakers(workspace, recipe, enrolled, features(clips), own)
            seconds += fill(models, len(self.speakers) + first, own)

        speakers = np.unique([clip.speaker for clip in self.test_clips], return_inverse=True)[1]
        estimates = metrics.detection_estimates(
            scores.numpy(), self.is_target, speakers[self.test_index.numpy()]
        )
        times = {"train_seconds": enrolled.seconds, "score_seconds": seconds}
        for metric, estimate in estimates.items():
            results.add(recipe.name, "trials", metric, estimate, **times)
        if workspace.is_first:
            lines = (
                f"{t.enrol} {t.test} {s:.5f}\n"
                for t, s in zip(self.trials, scores.tolist(), strict=True)
            )
            path = workspace.folder / "scores" / f"{recipe.name}.txt"
            workspace.outputs.write_text(path, "".join(lines))
