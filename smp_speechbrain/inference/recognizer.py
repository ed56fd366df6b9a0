"""Trained systems behind SpeechBrain's `from_hparams`: a small `Pretrained` class for each task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from speechbrain.inference.interfaces import Pretrained
from speechbrain.utils import checkpoints
from torch import Tensor, nn

from smp_speechbrain.dataio.audio import conform
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.anomalies import Inspection
from smp_speechbrain.inference.classifiers import Decision
from smp_speechbrain.inference.strangers import StrangerTest, calibrate_on_strangers
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.mixture.batch import Batch, frames_from_lengths

AudioPath = str | Path


@checkpoints.register_checkpoint_hooks
class SavedSystem(nn.Module):
    """The place in `hyperparams.yaml` that `Pretrainer` fills from `model.ckpt`."""

    system: System

    @checkpoints.mark_as_transfer
    def _transfer(self, path: str) -> None:
        self.system = storage.read_system(path, allow_code=True)  # the YAML has been run already


class Recognizer(Pretrained):
    """Opens any model, as the subclass for its task.

    Batches are [batch, samples] at `sample_rate`, with relative lengths. Files are resampled and
    mixed to mono. `from_hparams` runs the folder's YAML, so give it only folders that you trust.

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

    def load_audio(self, path: AudioPath, savedir: Any = None) -> Tensor:
        """A file as mono samples at `sample_rate`."""
        return torch.from_numpy(self.system.read(path))

    def encode_batch(
        self, wavs: Tensor, wav_lens: Tensor | None = None, normalize: bool = False
    ) -> Tensor:
        """Embeddings [batch, 1, size], of unit length if `normalize`."""
        embeddings = self.system.embed(self._features(wavs, wav_lens))[:, None]
        return nn.functional.normalize(embeddings, dim=-1) if normalize else embeddings

    def forward(self, wavs: Tensor, wav_lens: Tensor | None = None) -> Any:
        """The same as `classify_batch`."""
        return self.classify_batch(wavs, wav_lens)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the system as a model folder.

        A model that is there already is replaced only if this one was loaded from it or saved as
        it, and nobody has changed it since; or with `overwrite`.
        """
        storage.save_system(self.system, folder, overwrite)

    def _features(self, wavs: Tensor, wav_lens: Tensor | None = None) -> Batch:
        wavs = wavs.detach().float().cpu()
        if wavs.dim() not in (1, 2) or not wavs.numel():
            raise InputError(f"Waveforms must be [batch, samples], not {list(wavs.shape)}.")
        wavs = torch.atleast_2d(wavs)
        counts = frames_from_lengths(wav_lens, len(wavs), wavs.shape[1], wavs.device).tolist()
        rate = self.sample_rate
        rows = (
            conform(row[:count].numpy(), rate, rate, f"Row {i} of the batch")
            for i, (row, count) in enumerate(zip(wavs, counts, strict=True))
        )
        return self.system.features([Excerpt(row) for row in rows])


class ClassRecognizer(Recognizer):
    """Vowels or words, with the methods of `EncoderClassifier` and `SpeakerRecognition`."""

    def classify_batch(
        self, wavs: Tensor, wav_lens: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor, list[str]]:
        """Calibrated log posteriors [batch, classes], the best of each row, its index and label."""
        batch = self._features(wavs, wav_lens)
        log_posteriors = self.system.log_posteriors(batch)
        score, index = log_posteriors.max(1)
        return log_posteriors, score, index, self.system.closest_labels(batch, index)

    def classify_file(
        self, path: AudioPath, **kwargs: Any
    ) -> tuple[Tensor, Tensor, Tensor, list[str]]:
        """`classify_batch` for one file."""
        return self.classify_batch(self.load_audio(path, **kwargs))

    def verify_batch(
        self,
        wavs1: Tensor,
        wavs2: Tensor,
        wav1_lens: Tensor | None = None,
        wav2_lens: Tensor | None = None,
        threshold: float | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Scores [batch, 1], and whether each pair is one speaker (or word, or vowel)."""
        pair = self._features(wavs1, wav1_lens), self._features(wavs2, wav2_lens)
        score, same = self.system.compare(*pair)
        return score[:, None], (same if threshold is None else score > threshold)[:, None]

    def verify_files(
        self, path_x: AudioPath, path_y: AudioPath, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        """`verify_batch` for one pair of files."""
        first, second = (self.load_audio(path, **kwargs) for path in (path_x, path_y))
        score, same = self.verify_batch(first, second)
        return score[0], same[0]

    def identify_file(self, path: AudioPath, threshold: float | None = None) -> Decision:
        """Like `classify_file`, but a stranger is "unknown". `threshold` is the least posterior."""
        return self.system.identify(self._features(self.load_audio(path)), threshold)[0]


class SpeakerRecognizer(ClassRecognizer):
    """Speakers, who can also be enrolled."""

    def enroll_files(self, name: str, paths: Sequence[AudioPath], replace: bool = False) -> None:
        """Add a speaker in memory. `save` keeps the result."""
        batch = Batch.cat([self._features(self.load_audio(path)) for path in _listed(paths)])
        self.system.enroll(name, batch, replace, paths)

    def calibrate_files(self, paths: Sequence[AudioPath], rate: float = 0.02) -> StrangerTest:
        """Set the thresholds in memory, so that at most `rate` of such strangers are named."""
        return calibrate_on_strangers(self.system, map(self.system.read, _listed(paths)), rate)


class AnomalyRecognizer(Recognizer):
    """A model from `anomalies`."""

    def inspect_file(self, path: AudioPath) -> Inspection:
        """Where a recording is out of order."""
        return self.system.inspect(self._features(self.load_audio(path)))[0]


class UnitRecognizer(Recognizer):
    """A model from `units`."""

    def tokenize_batch(self, wavs: Tensor, wav_lens: Tensor | None = None) -> list[list[int]]:
        """Each row's pieces."""
        return self.system.tokenize(self._features(wavs, wav_lens))


def _listed(paths: Sequence[AudioPath]) -> Sequence[AudioPath]:
    if isinstance(paths, str | Path) or not paths:
        raise InputError("Give a list of one or more recordings, such as [path].")
    return paths


class _WrongTask(InputError, AttributeError):
    """So that `hasattr` still works."""


RECOGNIZERS: dict[str, type[Recognizer]] = {
    "vowels": ClassRecognizer,
    "words": ClassRecognizer,
    "speakers": SpeakerRecognizer,
    "anomalies": AnomalyRecognizer,
    "units": UnitRecognizer,
}
