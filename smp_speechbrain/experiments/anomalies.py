"""The Brain of a detector. Its test is whether it tells an edited recording from the original."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.experiments import metrics
from smp_speechbrain.experiments.edits import CONDITIONS, edited
from smp_speechbrain.experiments.maps import add_map
from smp_speechbrain.experiments.task_brain import TaskBrain
from smp_speechbrain.inference.description import fingerprint
from smp_speechbrain.malcom.disorder import (
    CUT,
    FADED,
    ORDERLY,
    SHUFFLED,
    DisorderDetector,
    Surprise,
)
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.stages import Stage, stages_of

JOIN_SECONDS = 0.05  # a join is located if the worst frame is this close
TAUGHT = {"local_shuffle": SHUFFLED, "splice": CUT, "swap": FADED}
TEACHING_SECONDS = 20_000  # of edited copies, over all the rounds
MAX_ROUNDS = 4
HELD_OUT_EVERY = 5
CONTEXT_FRAMES = 30
NOTE = (
    "These detect edits in a recording, not lies. MALCOM's log-likelihoods are lower bounds, and "
    "that of mfcc_malcom is of codes, so it does not compare with the others."
)
ADVICE = (
    "False alarms: the threshold comes from a fifth of the training speakers. "
    "Other speech may get several times the rate that was asked for, above all if those are few, "
    "so go by the measured rate in the table."
)


class AnomalyBrain(TaskBrain):
    """Trains on unedited speech, and sets the threshold. `evaluate` tries four kinds of edit.

    >>> from smp_speechbrain import FrameDistance, LogMel, SpeechFrames
    >>> from smp_speechbrain.corpora import recordings
    >>> [split] = recordings(getfixture("synthetic_corpus")).splits
    >>> front_end = SpeechFrames(LogMel, speech_range_db=None)
    >>> modules = {"front_end": front_end, "model": FrameDistance(9)}
    >>> brain = AnomalyBrain(modules, hparams={"save_folder": getfixture("tmp_path")})
    >>> brain.fit(1, split.train)
    >>> brain.evaluate(split.test) > 0.9  # the area under the ROC curve, for shuffled frames
    True
    """

    task = "anomalies"
    label_key = "spk_id"

    def train_system(self) -> None:
        clips, held = self.train_clips, self.valid_clips
        if not held:  # what a detector was trained on gives fewer alarms than other speech
            clips, held = _with_some_held_out(clips)
        scorer, data = self.system.model, self.extracted(clips)
        self.train_transform(data)
        data = self.transformed(data)
        if isinstance(scorer, DisorderDetector):
            inputs = data.mapped(lambda batch, _: scorer.model_input(batch), scorer.n_features)
            self.train_part(Stage("model", scorer.model), inputs)
            self.train_part(Stage("classifier", scorer.classifier), self._examples(clips, data))
        else:
            for stage in stages_of(scorer.model if isinstance(scorer, Surprise) else scorer):
                self.train_part(stage, data)

        def peaks(batch: Batch) -> dict[str, Tensor]:
            found = self.system.peaks(batch, scorer.frame_scores(batch))
            return {"peaks": found, "minutes": self._minutes(batch)}

        data = self.transformed(self.extracted(held))
        values, a_minute = self.collect(peaks, data).values, self.option("false_alarms", 1.0)
        self.system.set_false_alarms(values["peaks"], float(values["minutes"].sum()), a_minute)

    def test(self) -> None:
        clips, results, scorer = self.test_clips, self.results, self.system.model
        data, speakers = self.extracted(clips), [clip.speaker for clip in clips]
        clean = self.score(self._scores, data).values
        # Weighted so that the mean over the clips is their spans over their minutes.
        alarms = clean["spans"] / clean["minutes"].mean()
        for condition in CONDITIONS:
            changed = edited(self, clips, condition)
            values, seconds = self.score(partial(self._scores, condition=condition), changed)
            times = {"train_seconds": self.seconds, "score_seconds": seconds}
            estimate = metrics.auc(clean["score"].numpy(), values["score"].numpy(), speakers)
            results.add(condition, "auc", estimate, **times)
            if condition != "shuffle":
                results.add_rate(condition, "located", values["located"], clips, **times)
                results.add_rate(condition, "flagged", values["flagged"], clips, **times)
        results.add_rate(
            "clean", "false_alarms_a_minute", alarms, clips, train_seconds=self.seconds
        )
        if "log_likelihood" in clean:
            fits = clean["log_likelihood"]
            results.add_rate("clean", "log_likelihood", fits, clips, train_seconds=self.seconds)
            results.add_curve(scorer.model)
            add_map(results, self.name, scorer.model, self.system.transformed(data[0]))
        results.notes, results.advice = [NOTE], [ADVICE]

    def _examples(self, clips: list[Clip], clean: Dataset) -> Dataset:
        """The cues of unedited frames, and of touched frames in edited copies of the clips."""
        detector = self.system.model

        def cues(data: Dataset, kind: int) -> Dataset:
            def pick(batch: Batch, _: Tensor) -> Batch:
                wanted = batch.time % (1 if kind in (CUT, FADED) else 4) == 0
                wanted &= batch.frame_weights > 0
                # Cues are local, so only the frames near those wanted need a path.
                near = batch.window_sums(wanted[:, None].float(), CONTEXT_FRAMES)[:, 0] > 0.5
                short = replace(batch, weights=near.float()).observed()
                context = Batch(short.frames, short.n_frames[short.n_frames > 0])
                rows = detector.cues(context)[wanted[near]]
                return Batch.from_rows(rows, torch.full((len(rows),), kind, device=rows.device))

            return data.mapped(pick, (fingerprint(detector.model), kind, detector.reach))

        examples = cues(clean, ORDERLY)
        seconds = sum(map(self.store.duration, clips))
        for draw in range(max(1, min(MAX_ROUNDS, int(TEACHING_SECONDS / len(TAUGHT) / seconds)))):
            for condition, kind in TAUGHT.items():
                if not draw or kind != SHUFFLED:
                    copies = self.transformed(edited(self, clips, condition, draw))
                    examples = examples + cues(copies, kind)
        return examples

    def _scores(self, batch: Batch, condition: str = "") -> dict[str, Tensor]:
        """Each recording's score, and how its suspect frames lie to those that the edit touched.

        The edit is `located` if the worst frame is near it, and `flagged` if a suspect one is.
        """
        system, scorer = self.system, self.system.model
        features = system.transformed(replace(batch, weights=None))
        frame_scores = scorer.frame_scores(features)
        values = {"score": scorer.recording_scores(features, frame_scores)}
        if condition:
            slack = 0.0 if condition.endswith("shuffle") else JOIN_SECONDS
            reach = round(slack / system.front_end.frame_seconds)
            near = batch.window_sums(batch.frame_weights[:, None], reach)[:, 0] > 0.5
            values["located"] = near[batch.starts + batch.pad(frame_scores, -torch.inf).argmax(1)]
            values["flagged"] = batch.sum((near & (frame_scores > system.threshold)).float()) > 0
            return values
        by_clip = frame_scores.cpu().split(batch.n_frames.tolist())
        values["spans"] = torch.tensor([float(len(system.spans(own))) for own in by_clip])
        values["minutes"] = self._minutes(batch)
        if isinstance(scorer, Surprise):
            values["log_likelihood"] = scorer.model.sequence_scores(features) / batch.n_frames
        return values

    def _minutes(self, batch: Batch) -> Tensor:
        return batch.n_frames * self.system.front_end.frame_seconds / 60


def _with_some_held_out(clips: list[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Every fifth speaker, or else every fifth clip. Fewer clips than that serve on both sides."""
    for groups in (list(by_speaker(clips)), [[clip] for clip in clips]):
        if len(groups) >= HELD_OUT_EVERY:
            held = {clip for own in groups[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY] for clip in own}
            return [c for c in clips if c not in held], [c for c in clips if c in held]
    return clips, clips
