"""The Brain of a tokenizer. Its test is how few tokens it needs, and how phonetic they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from smp_speechbrain.corpora import phone_labels
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import metrics
from smp_speechbrain.experiments.task_brain import TaskBrain
from smp_speechbrain.lobes.malcom import SpeechTokenizer, collapse_runs
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.stages import stages_of


class UnitBrain(TaskBrain):
    """Trains a `SpeechTokenizer`'s model, and then its pieces.

    >>> from smp_speechbrain import KMeans, LogMel
    >>> from smp_speechbrain.corpora import recordings
    >>> [split] = recordings(getfixture("synthetic_corpus")).splits
    >>> modules = {"front_end": LogMel(), "model": SpeechTokenizer(KMeans(8), vocab_size=16)}
    >>> brain = UnitBrain(modules, hparams={"save_folder": getfixture("tmp_path")})
    >>> brain.fit(2, split.train)
    >>> 5 < brain.evaluate(split.test) < 100  # units a second
    True
    """

    task = "units"
    label_key = "spk_id"

    def as_model(self, module: Any) -> Any:
        if not isinstance(module, SpeechTokenizer):
            raise InputError("The model must be a SpeechTokenizer, around a model of your own.")
        return module

    def train_system(self) -> None:
        tokenizer, data = self.system.model, self.extracted(self.train_clips)
        self.train_transform(data)
        data = self.transformed(data)
        for stage in stages_of(tokenizer.model):
            self.train_part(stage, data)
        values = self.collect(self._frame_units, data).values
        tokenizer.pieces.fit(collapse_runs(values["units"], values["n_frames"]))

    def test(self) -> None:
        clips, tokenizer = self.test_clips, self.system.model
        values, seconds = self.score(self._frame_units, self.transformed(self.extracted(clips)))
        times = {"train_seconds": self.seconds, "score_seconds": seconds}
        durations = np.array([self.store.duration(clip) for clip in clips])
        units = collapse_runs(values["units"], values["n_frames"])
        for condition, tokens in (("units", units), ("pieces", tokenizer.pieces.encode(units))):
            rates = np.array([len(own) for own in tokens]) / durations
            self.results.add_rate(condition, "tokens_per_second", rates, clips, **times)
        phones = self._frame_phones(clips, values["n_frames"].tolist())
        if len(set(phones) - {""}) > 1:
            labelled = phones != ""
            frame_units = values["units"].numpy()[labelled]
            value = metrics.phone_normalised_mutual_information(frame_units, phones[labelled])
            estimate = metrics.Estimate(value, None, int(labelled.sum()))
            self.results.add("units", "pnmi", estimate, **times)
        self.results.add_curve(tokenizer.model)

    def _frame_units(self, batch: Batch) -> dict[str, Tensor]:
        return {"units": self.system.model.model.frame_units(batch), "n_frames": batch.n_frames}

    def _frame_phones(self, clips: Sequence[Clip], n_frames: Sequence[int]) -> np.ndarray:
        """Each frame's phone from the .phn file beside its recording, or "" without one."""
        corpus, phones = self.option("corpus", None), []
        for clip, count in zip(clips, n_frames, strict=True):
            own = np.full(count, "", object)
            times = clip.start + self.system.front_end.frame_seconds * np.arange(count)
            is_known = corpus is not None and clip.source in corpus.headers
            for start, end, phone in phone_labels(clip, corpus) if is_known else ():
                own[(times >= start) & (times < end)] = phone
            phones.append(own)
        return np.concatenate(phones).astype(str)
