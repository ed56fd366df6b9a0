"""Trained systems behind SpeechBrain's `from_hparams`: a small `Pretrained` class for each task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from speechbrain.inference.interfaces import Pretrained
from speechbrain.utils import checkpoints
from torch import Tensor, nn

from smp_speechbrain.dataio.audio import conform
from smp_speechbrain.dataio.given import Audio, as_float32, checked_rate, name_of
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import diarization, storage
from smp_speechbrain.inference.anomalies import Inspection
from smp_speechbrain.inference.classifiers import Decision
from smp_speechbrain.inference.decisions import Verdict
from smp_speechbrain.inference.strangers import StrangerTest, calibrate_on_strangers
from smp_speechbrain.inference.stream import Stream
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.mixture.batch import Batch, frames_from_lengths

Waveforms = Tensor | np.ndarray


@checkpoints.register_checkpoint_hooks
class SavedSystem(nn.Module):
    """The place in `hyperparams.yaml` that `Pretrainer` fills from `model.ckpt`."""

    system: System

    @checkpoints.mark_as_transfer
    def _transfer(self, path: str) -> None:
        self.system = storage.read_system(path, allow_code=True)  # the YAML has been run already


class Recognizer(Pretrained):
    """Opens any model, as the subclass for its task.

    A recording is a path, an open binary file, or a numpy array or tensor with its `sample_rate`.
    It is resampled and mixed to mono. SpeechBrain's `*_batch` methods take [batch, samples] with
    relative lengths, at the model's own rate unless they are given another.

    `from_hparams` runs the folder's YAML, so give it only folders that you trust.

    >>> model = getfixture("speaker_model")  # a folder such as OUT/models/smp_malcomx
    >>> speaker, recording = getfixture("speaker_recording")
    >>> recognizer = Recognizer.from_hparams(model)
    >>> log_posteriors, score, index, labels = recognizer.classify_file(recording)
    >>> type(recognizer).__name__, labels == [speaker]
    ('SpeakerRecognizer', True)
    """

    MODULES_NEEDED = ("model",)

    def __new__(cls, modules: Any = None, *args: Any, **kwargs: Any) -> Any:
        """A user's subclass gets the task's methods too."""
        own = RECOGNIZERS.get(modules["model"].system.task, cls) if modules else cls
        if cls is not Recognizer and not issubclass(cls, own):
            own = own if issubclass(own, cls) else type(cls.__name__, (cls, own), {})
        return super().__new__(cls if issubclass(cls, own) else own)

    def __init__(
        self, modules: Any = None, hparams: Any = None, run_opts: Any = None, **kwargs: Any
    ) -> None:
        if run_opts is None and not torch.cuda.is_available():
            run_opts = {"device": "cpu"}  # SpeechBrain might choose a device without float64
        super().__init__(modules, hparams, run_opts, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """Explain a call to another task's method."""
        tasks = [task for task, kind in RECOGNIZERS.items() if hasattr(kind, name)]
        if tasks and not hasattr(type(self), name):
            raise _WrongTask(str(self.system.wrong_task(name.partition("_")[0], *tasks)))
        return super().__getattr__(name)

    @classmethod
    def from_hparams(cls, source: Any, *args: Any, **kwargs: Any) -> Any:
        """Load a model's folder, or a Hugging Face repository that holds one."""
        is_path = isinstance(source, Path) or (
            isinstance(source, str) and (Path(source).exists() or source.count("/") != 1)
        )
        if is_path:  # SpeechBrain would take a mistyped folder for a repository
            source = str(storage.model_file(source).parent.resolve())
        return super().from_hparams(source, *args, **kwargs)

    @property
    def system(self) -> Any:
        """The front end, the model, and the rest."""
        return self.mods.model.system

    @property
    def labels(self) -> list[str]:
        """The classes, in the order of the scores."""
        return self.system.labels

    @property
    def sample_rate(self) -> int:
        """The rate that batches must have."""
        return self.system.sample_rate

    def load_audio(
        self, path: Audio, savedir: Any = None, sample_rate: int | None = None
    ) -> Tensor:
        """A recording as mono samples at the model's own rate."""
        return torch.from_numpy(self.system.read(path, sample_rate))

    def encode_batch(
        self,
        wavs: Waveforms,
        wav_lens: Tensor | None = None,
        normalize: bool = False,
        sample_rate: int | None = None,
        supervectors: bool = False,
    ) -> Tensor:
        """Embeddings [batch, 1, size], of unit length if `normalize`.

        A speaker model's have about 200 values, and its `supervectors` thousands.
        """
        vectors = self.system.supervectors if supervectors else self.system.embed
        embeddings = vectors(self._features(wavs, wav_lens, sample_rate))[:, None]
        return nn.functional.normalize(embeddings, dim=-1) if normalize else embeddings

    def forward(self, wavs: Tensor, wav_lens: Tensor | None = None, **options: Any) -> Any:
        """The same as `classify_batch`."""
        return self.classify_batch(wavs, wav_lens, **options)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the system as a model folder.

        A model that is there already is replaced only if this one was loaded from it or saved as
        it, and nobody has changed it since; or with `overwrite`.
        """
        storage.save_system(self.system, folder, overwrite)

    def _heard(self, audio: Audio, sample_rate: int | None) -> Batch:
        return self.system.features([Excerpt(self.system.listen(audio, sample_rate))])

    def _features(
        self, wavs: Waveforms, wav_lens: Tensor | None = None, sample_rate: int | None = None
    ) -> Batch:
        if isinstance(wavs, np.ndarray):
            wavs = torch.from_numpy(as_float32(wavs))
        if not isinstance(wavs, Tensor):
            raise InputError(f"A batch is a tensor or a numpy array, not {type(wavs).__name__}.")
        wavs = wavs.detach().float().cpu()
        if wavs.dim() not in (1, 2) or not wavs.numel():
            raise InputError(f"Waveforms must be [batch, samples], not {list(wavs.shape)}.")
        wavs = torch.atleast_2d(wavs)
        counts = frames_from_lengths(
            wav_lens, len(wavs), wavs.shape[1], torch.device("cpu")
        ).tolist()
        own_rate, lowest = self.sample_rate, self.system.front_end.lowest_rate
        rate = own_rate if sample_rate is None else checked_rate(sample_rate)
        rows = (
            conform(row[:count].numpy(), rate, own_rate, f"Row {i} of the batch", False, lowest)
            for i, (row, count) in enumerate(zip(wavs, counts, strict=True))
        )
        return self.system.features([Excerpt(row) for row in rows])


class ClassRecognizer(Recognizer):
    """Vowels or words, with the methods of `EncoderClassifier` and `SpeakerRecognition`."""

    def classify_batch(
        self, wavs: Waveforms, wav_lens: Tensor | None = None, sample_rate: int | None = None
    ) -> tuple[Tensor, Tensor, Tensor, list[str]]:
        """Calibrated log posteriors [batch, classes], the best of each row, its index and label."""
        batch = self._features(wavs, wav_lens, sample_rate)
        log_posteriors = self.system.log_posteriors(batch)
        score, index = log_posteriors.max(1)
        return log_posteriors, score, index, self.system.closest_labels(batch, index)

    def classify_file(self, path: Audio, **kwargs: Any) -> tuple[Tensor, Tensor, Tensor, list[str]]:
        """`classify_batch` for one file."""
        return self.classify_batch(self.load_audio(path, **kwargs))

    def verify_batch(
        self,
        wavs1: Waveforms,
        wavs2: Waveforms,
        wav1_lens: Tensor | None = None,
        wav2_lens: Tensor | None = None,
        threshold: float | None = None,
        sample_rate: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Scores [batch, 1], and whether each pair is one speaker (or word, or vowel)."""
        first = self._features(wavs1, wav1_lens, sample_rate)
        score, same = self.system.compare(first, self._features(wavs2, wav2_lens, sample_rate))
        return score[:, None], (same if threshold is None else score > threshold)[:, None]

    def verify_files(self, path_x: Audio, path_y: Audio, **kwargs: Any) -> tuple[Tensor, Tensor]:
        """`verify_batch` for one pair of files."""
        first, second = (self.load_audio(path, **kwargs) for path in (path_x, path_y))
        score, same = self.verify_batch(first, second)
        return score[0], same[0]

    def identify(
        self, audio: Audio, sample_rate: int | None = None, threshold: float | None = None
    ) -> Decision:
        """The speaker or word, or "unknown". `threshold` is the least posterior for a name."""
        return self.system.identify(self._heard(audio, sample_rate), threshold)[0]

    def identify_file(
        self, path: Audio, threshold: float | None = None, sample_rate: int | None = None
    ) -> Decision:
        """`identify`, under a name like those of SpeechBrain's methods."""
        return self.identify(path, sample_rate, threshold)


class SpeakerRecognizer(ClassRecognizer):
    """Speakers, who can also be enrolled, verified, and followed through a conversation."""

    def enroll(
        self,
        name: str,
        audio: Audio | Sequence[Audio],
        sample_rate: int | None = None,
        replace: bool = False,
    ) -> None:
        """Add a speaker from a recording or a list of them, in memory. `save` keeps the result."""
        recordings = _listed(audio if isinstance(audio, list | tuple) else [audio])
        batch = Batch.cat([self._heard(own, sample_rate) for own in recordings])
        self.system.enroll(name, batch, replace, list(map(name_of, recordings)))

    def enroll_files(
        self,
        name: str,
        paths: Sequence[Audio],
        replace: bool = False,
        sample_rate: int | None = None,
    ) -> None:
        """`enroll`, under a name like those of SpeechBrain's methods."""
        self.enroll(name, _listed(paths), sample_rate, replace)

    def verify(
        self,
        name: str,
        audio: Audio,
        sample_rate: int | None = None,
        threshold: float | None = None,
    ) -> Verdict:
        """Whether this enrolled person speaks. `threshold` is the least probability of that."""
        if not isinstance(name, str):
            raise InputError("Give the speaker's name as a string, and then the recording.")
        return self.system.verify(self._heard(audio, sample_rate), name, threshold)[0]

    def diarize(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        n_speakers: int | None = None,
        threshold: float | None = None,
    ) -> diarization.Diarization:
        """Who spoke when. Without `n_speakers`, their number is worked out."""
        return diarization.diarize(self.system, audio, sample_rate, n_speakers, threshold)

    def stream(self, sample_rate: int, threshold: float | None = None) -> Stream:
        """An object that identifies the speaker of one recording while its chunks arrive."""
        return Stream(self.system, sample_rate, threshold)

    def calibrate_files(
        self, paths: Sequence[Audio], rate: float = 0.02, sample_rate: int | None = None
    ) -> StrangerTest:
        """Set the thresholds in memory, so that at most `rate` of such strangers are named."""
        recordings = (self.system.read(own, sample_rate) for own in _listed(paths))
        return calibrate_on_strangers(self.system, recordings, rate)


class AnomalyRecognizer(Recognizer):
    """A model from `anomalies`."""

    def inspect_file(self, path: Audio, sample_rate: int | None = None) -> Inspection:
        """Where a recording is out of order."""
        return self.system.inspect_sections(self.system.sections(path, sample_rate))


class UnitRecognizer(Recognizer):
    """A model from `units`."""

    def tokenize_batch(
        self, wavs: Waveforms, wav_lens: Tensor | None = None, sample_rate: int | None = None
    ) -> list[list[int]]:
        """Each row's pieces."""
        return self.system.tokenize(self._features(wavs, wav_lens, sample_rate))


def _listed(recordings: Any) -> list[Audio]:
    is_one = isinstance(recordings, str | Path | np.ndarray | Tensor) or hasattr(recordings, "read")
    if is_one or not (listed := list(recordings)):
        raise InputError("Give a list of one or more recordings, such as [path].")
    return listed


class _WrongTask(InputError, AttributeError):
    """So that `hasattr` still works."""


RECOGNIZERS: dict[str, type[Recognizer]] = {
    "vowels": ClassRecognizer,
    "words": ClassRecognizer,
    "speakers": SpeakerRecognizer,
    "anomalies": AnomalyRecognizer,
    "units": UnitRecognizer,
}
