"""Scoring a Kaldi or VoxCeleb trial list."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip, Split, all_clips
from smp_speechbrain.dataio.findings import listing
from smp_speechbrain.dataio.kaldi import read_trials
from smp_speechbrain.dataio.kaldi_writing import kaldi_key
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import metrics
from smp_speechbrain.experiments.speaker_brain import SpeakerBrain
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.speaker.backend import Gallery

MODELS_AT_ONCE = 4096


class TrialList:
    """The trials in the file at `path`, among a split's clips.

    A name is a clip's id or the end of its file's path.

    On the enrolment side it may also be one of the enrolled `speakers`. No test may be among the
    `trained` clips. Each side's names are numbered in
    `enrol_index` and `test_index`.
    """

    def __init__(
        self, path: str, split: Split, speakers: Sequence[str], trained: Sequence[Clip]
    ) -> None:
        self.trials = read_trials(path)
        self.is_target = np.array([bool(trial.target) for trial in self.trials])
        named = defaultdict(set)
        for clip in all_clips(split):
            parts = Path(clip.source).parts
            for start in range(len(parts)) if clip.kind == "audio" else ():
                named["/".join(parts[start:])].add(clip)
        clips = {name: own.pop() for name, own in named.items() if len(own) == 1}
        # Prepared data may have its speaker in front of an id.
        clips |= {c.id.removeprefix(f"{kaldi_key(c.speaker)}-"): c for c in all_clips(split)}
        clips |= {clip.id: clip for clip in all_clips(split)}
        enrols = dict.fromkeys(trial.enrol for trial in self.trials)
        tests = dict.fromkeys(trial.test for trial in self.trials)
        known = {kaldi_key(name): name for name in speakers}
        unknown = [name for name in enrols if name not in known and name not in clips]
        unknown += [name for name in tests if name not in clips]
        if unknown:
            raise InputError(
                f"{path}: names {listing(unknown, 5)}, which match no single clip or speaker of "
                "the corpus. Use utterance ids, paths below the data folder, or trained speakers."
            )
        trained_clips = set(trained)
        if leaked := [name for name in tests if clips[name] in trained_clips]:
            raise InputError(
                f"{path}: tests on {listing(leaked, 5)}, which training uses. Put the trials' "
                "recordings in test/."
            )
        self.speakers = [name for name in enrols if name in known]
        self.labels = [known[name] for name in self.speakers]
        enrolled = [name for name in enrols if name not in known]
        self.enrol_clips: list[Clip] = [clips[name] for name in enrolled]
        self.test_clips: list[Clip] = [clips[name] for name in tests]
        places = (
            {name: i for i, name in enumerate(names)} for names in (self.speakers + enrolled, tests)
        )
        self.enrol_index, self.test_index = (
            torch.tensor([place[str(trial[side])] for trial in self.trials])
            for side, place in enumerate(places)
        )

    def score(self, brain: SpeakerBrain) -> None:
        """Add the EER and minDCF to a Brain's results, and the file scores/<system>.txt."""
        system, results = brain.system, brain.results
        if self.enrol_clips and not system.model.can_enrol:
            results.notes.append(
                f"{brain.name} cannot enrol single recordings, so it has no trial scores."
            )
            return

        def features(clips: list[Clip]) -> Dataset:
            return brain.transformed(brain.extracted(clips).labelled(torch.arange(len(clips))))

        scores, test, seconds = torch.zeros(len(self.trials)), features(self.test_clips), 0.0
        if self.speakers:
            rows = torch.tensor([system.index_of(name) for name in self.labels])
            seconds += self._fill(scores, brain, test, system.gallery.select(rows), 0)
        for first in range(0, len(self.enrol_clips), MODELS_AT_ONCE):
            clips = self.enrol_clips[first : first + MODELS_AT_ONCE]
            gallery = brain.gallery_of(features(clips), torch.arange(len(clips)))
            seconds += self._fill(scores, brain, test, gallery, len(self.speakers) + first)

        if self.is_target.all() or not self.is_target.any():
            results.notes.append("The trials have no EER, which needs targets and non-targets.")
        else:
            speakers = [clip.speaker or clip.id for clip in self.test_clips]
            trial_speakers = np.unique(speakers, return_inverse=True)[1][self.test_index.numpy()]
            estimates = metrics.detection_estimates(scores.numpy(), self.is_target, trial_speakers)
            for metric, estimate in estimates.items():
                results.add(
                    "trials", metric, estimate, train_seconds=brain.seconds, score_seconds=seconds
                )
        pairs = zip(self.trials, scores.tolist(), strict=True)
        lines = (f"{trial.enrol} {trial.test} {score:.5f}\n" for trial, score in pairs)
        results.files[f"scores/{brain.name}.txt"] = "".join(lines)

    def _fill(
        self, scores: Tensor, brain: SpeakerBrain, test: Dataset, gallery: Gallery, first: int
    ) -> float:
        """Score the trials of the gallery, whose row 0 is enrolment `first`. Returns the time."""
        rows = self.enrol_index - first
        chosen = ((rows >= 0) & (rows < len(gallery))).nonzero()[:, 0]
        tests, order = self.test_index[chosen].sort(stable=True)
        chosen = chosen[order]
        counts = torch.bincount(tests, minlength=len(self.test_clips))
        starts = counts.cumsum(0) - counts

        def score(batch: Batch) -> dict[str, Tensor]:
            """Recordings with about as many trials go together, padded with their last."""
            recordings, done, values = batch.classes.cpu(), [chosen[:0]], [scores[:0]]
            sizes = counts[recordings].float().log2().ceil()  # −inf for a recording with no trial
            for size in sizes[sizes.isfinite()].unique():
                group = (sizes == size).nonzero()[:, 0]
                own_counts = counts[recordings[group], None]
                columns = torch.arange(int(own_counts.max()))
                trials = chosen[starts[recordings[group], None] + columns.minimum(own_counts - 1)]
                part, candidates = (
                    batch.select(group.to(brain.device)),
                    rows[trials].to(brain.device),
                )
                found = brain.system.trial_scores(part, candidates, gallery).float().cpu()
                done.append(trials[columns < own_counts])
                values.append(found[columns < own_counts])
            return {"trials": torch.cat(done), "scores": torch.cat(values)}

        found, seconds = brain.score(score, test)
        scores[found["trials"]] = found["scores"]
        return seconds
