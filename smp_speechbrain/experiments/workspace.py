"""An output folder: its lock, its cache of features and checkpoints, and the Brains that fill it."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from filelock import FileLock, Timeout
from speechbrain.utils.distributed import ddp_init_group, get_local_rank
from speechbrain.utils.epoch_loop import EpochCounter
from speechbrain.utils.train_logger import FileTrainLogger
from tqdm import tqdm

from smp_speechbrain.brains.checkpoints import STAGING_PREFIX, AtomicCheckpointer
from smp_speechbrain.brains.distributed import Share, from_first, gather_in_order, rank_and_size
from smp_speechbrain.brains.em import EMBrain, ScoringBrain
from smp_speechbrain.dataio import saved
from smp_speechbrain.dataio.audio import read_clip, read_recording
from smp_speechbrain.dataio.cache import Dataset, digest, fingerprint, read_shard, shard_ranges
from smp_speechbrain.dataio.clips import Clip, Corpus, Split
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.kaldi import read_features
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.settings import Recipe, Settings
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.frames import Excerpt, FrontEnd
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel
from smp_speechbrain.mixture.module import require_at_least, require_choice, usable_device

SHARD_SECONDS = 200.0
CONTEXT_SHARD_SECONDS = 1000.0  # tokens are a small part of their recordings
HELD_AUDIO_BYTES = 2**29  # recordings that are read again for each noise level


class Degradation(NamedTuple):
    """`apply(samples, sample_rate, name)` changes audio, in a way that `key` identifies."""

    key: Any
    apply: Callable[[np.ndarray, int, str], np.ndarray]


class Workspace:
    """Whatever it computes is named by all that it depends on, so a rerun reuses exactly that."""

    def __init__(
        self, folder: Path, corpus: Corpus, settings: Settings, run_opts: dict[str, Any]
    ) -> None:
        self.folder, self.corpus, self.settings, self.run_opts = folder, corpus, settings, run_opts
        self.device, self.is_first = run_opts["device"], rank_and_size()[0] == 0
        self.quiet = run_opts["noprogressbar"] or not self.is_first
        self.logger = FileTrainLogger(folder / "train_log.txt", precision=4)
        self._fingerprints: dict[str, Any] = {}
        self._audio: dict[tuple[str, int], np.ndarray] = {}
        self._audio_bytes = 0

    def progress(self, items: Sequence[Any], title: str, leave: bool = True) -> Any:
        """A progress bar over `items`."""
        return tqdm(items, title, leave=leave, disable=self.quiet, dynamic_ncols=True)

    def seconds(self, clip: Clip) -> float:
        """A clip's duration."""
        return (clip.end or self.corpus.seconds[clip.source]) - clip.start

    def identity(self, clips: Sequence[Clip]) -> list[Any]:
        """Values that change when these clips' audio does."""
        for clip in clips:
            if clip.source not in self._fingerprints:
                self._fingerprints[clip.source] = fingerprint(clip)
        return [(c.id, self._fingerprints[c.source], c.start, c.end) for c in clips]

    def recording(self, clip: Clip, sample_rate: int) -> np.ndarray:
        """The whole recording that a clip comes from."""
        samples = self._audio.get((clip.source, sample_rate))
        if samples is None:
            samples = read_recording(clip, sample_rate)
            if self._audio_bytes + samples.nbytes <= HELD_AUDIO_BYTES:
                self._audio[clip.source, sample_rate] = samples
                self._audio_bytes += samples.nbytes
        return samples

    def training_speech(self, split: Split, sample_rate: int) -> Iterator[np.ndarray]:
        """The training recordings; of one that also holds test clips, only the training clips."""
        shared = {clip.source for clip in split.test + split.valid}
        for clip in {c.id if c.source in shared else c.source: c for c in split.train}.values():
            try:
                samples = self.recording(clip, sample_rate)
            except InputError:
                continue  # extracting the features reports it, together with the others
            end = None if clip.end is None else round(clip.end * sample_rate)
            yield (
                samples[round(clip.start * sample_rate) : end] if clip.source in shared else samples
            )

    def features(
        self, front_end: FrontEnd, clips: Sequence[Clip], *changes: Degradation
    ) -> Dataset:
        """The front end's output for the clips, after any changes to their audio."""
        front_end.to(self.device)

        def extract(part: Sequence[Clip]) -> Batch:
            return front_end(self.excerpts(front_end, part, changes))

        key = storage.describe(front_end), [change.key for change in changes]
        return self.cached(clips, key, extract, front_end.in_context)

    def excerpts(
        self, front_end: FrontEnd, clips: Sequence[Clip], changes: Sequence[Degradation] = ()
    ) -> list[Excerpt]:
        """Read clips as the front end wants them. One error lists all that cannot be read."""
        rate, whole, findings = front_end.sample_rate, front_end.in_context, Findings("")

        def read(clip: Clip) -> np.ndarray | None:
            with findings.collect("audio"):
                if clip.kind == "features":
                    return read_features(clip)
                samples = self.recording(clip, rate) if whole else read_clip(clip, rate)
                for change in changes:
                    samples = change.apply(
                        samples, rate, "/".join(Path(clip.source).parts[-2:]) if whole else clip.id
                    )
                return samples
            return None

        distinct = {clip.source if whole else clip.id: clip for clip in clips}
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            audio: dict[str, Any] = dict(
                zip(distinct, pool.map(read, distinct.values()), strict=True)
            )
        if findings.problems:
            raise UnreadableClips(sorted(findings.problems["audio"]))
        return [
            Excerpt(audio[c.source], c.start, c.end) if whole else Excerpt(audio[c.id])
            for c in clips
        ]

    def cached(
        self,
        clips: Sequence[Clip],
        key: Any,
        extract: Callable[[Sequence[Clip]], Batch],
        in_context: bool = False,
    ) -> Dataset:
        """`extract(some clips)` for all the clips, from disk where an earlier run left it."""
        seconds = [self.corpus.seconds[clip.source] for clip in clips]
        if in_context:
            again = [False] + [a.source == b.source for a, b in zip(clips, clips[1:], strict=False)]
            seconds = [0 if same else length for same, length in zip(again, seconds, strict=True)]
        else:
            seconds = [self.seconds(clip) for clip in clips]
        spans = list(shard_ranges(seconds, CONTEXT_SHARD_SECONDS if in_context else SHARD_SECONDS))
        parts = [clips[span.start : span.stop] for span in spans]
        paths = [
            self.folder / "work" / "features" / f"{digest(key, self.identity(part))}.pt"
            for part in parts
        ]
        missing = from_first(lambda: [i for i, path in enumerate(paths) if not path.exists()])
        complaints = []
        for i in self.progress(list(Share(missing)), "features", leave=False) if missing else ():
            try:
                saved.write_tensors(paths[i], extract(parts[i]).to("cpu").tensors())
                complaints.append([])
            except UnreadableClips as error:
                complaints.append(error.args[0])
        problems = [problem for own in gather_in_order(complaints) for problem in own]
        Findings("The corpus", {"audio": list(dict.fromkeys(problems))}).raise_problems()
        readers: list[Callable[[], Batch]] = [
            partial(read_shard, path, self.device) for path in paths
        ]
        indices = [torch.arange(span.start, span.stop) for span in spans]
        return Dataset(digest([path.stem for path in paths]), readers, indices)

    def train(
        self,
        model: EMModel,
        data: Dataset,
        recipe: Recipe,
        after: Any = None,
        epochs: str = "number_of_epochs",
    ) -> "Trained":
        """Train a model with a Brain, or recover it. `after` names the fitted parts inside it."""
        limit, tolerance = recipe.hparams.get(epochs, 1), recipe.hparams.get("tolerance", 1e-3)
        require_at_least(1, **{epochs: limit})
        require_at_least(0.0, tolerance=tolerance)
        key = digest(storage.describe(model), data.key, limit, tolerance, after)
        hparams = {
            "tolerance": tolerance,
            "checkpoint_seconds": self.settings["checkpoint_seconds"],
            "train_logger": self.logger,
            "log_meta": {"system": recipe.name, "model": type(model).__name__, "checkpoint": key},
        }
        checkpointer = AtomicCheckpointer(self.folder / "work" / "checkpoints" / key)
        brain = EMBrain({"model": model}, None, hparams, self.run_opts, checkpointer)
        brain.fit(EpochCounter(limit), data, progressbar=False)
        return Trained(key, brain.seconds)

    def train_transform(self, system: System, data: Dataset, recipe: Recipe) -> "Trained":
        """Fit the system's atoms or codebook, if it has any."""
        return (
            Trained("", 0.0)
            if system.transform is None
            else self.train(system.transform, data, recipe)
        )

    @staticmethod
    def transformed(system: System, data: Dataset, trained: "Trained") -> Dataset:
        """The data as the system's model sees it."""
        if system.transform is None:
            return data
        return data.mapped(lambda batch, _: system.transformed(batch), trained.key)

    def score(
        self, function: Callable[[Batch], dict[str, torch.Tensor]], data: Dataset
    ) -> "Scored":
        """Each named result of `function`, joined over the batches."""
        start = time.perf_counter()
        parts = ScoringBrain(run_opts=self.run_opts).collect(
            lambda batch: {name: value.cpu() for name, value in function(batch).items()}, data
        )
        values = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        return Scored(values, time.perf_counter() - start)

    def model_folder(self, name: str) -> Path:
        """Where a system is saved. It must not hold speakers that a retraining would lose."""
        folder = self.folder / "models" / name
        try:
            edited = saved.read_tensors(folder / storage.MODEL_FILE).get("edited")
        except InputError:  # nothing there, or nothing left to lose
            edited = False
        if edited:
            raise InputError(
                f"{folder}: speakers were enrolled or removed there after training, and a new run "
                "would undo that. Move it away, or choose another --output_folder."
            )
        return folder

    def save(self, system: System, name: str) -> None:
        """Write OUT/models/<name>."""

        def write() -> None:
            self.model_folder(name).mkdir(parents=True, exist_ok=True)
            with storage.lock(self.model_folder(name)):
                storage.save_system(system, self.model_folder(name))

        from_first(write)


class Trained(NamedTuple):
    """The `key` that names a trained model, and the `seconds` that training took."""

    key: str
    seconds: float


class Scored(NamedTuple):
    """Named results with a row for each sequence, and the `seconds` that they took."""

    values: dict[str, torch.Tensor]
    seconds: float


class UnreadableClips(Exception):
    """The complaints about one shard, to be reported with those of the others."""


@contextmanager
def open_workspace(
    folder: Path, corpus: Corpus, settings: Settings, run_opts: dict[str, Any]
) -> Iterator[Workspace]:
    """Hold the folder for this run alone."""
    with ExitStack() as stack:
        from_first(lambda: _claim(folder, stack))
        workspace = Workspace(folder, corpus, settings, run_opts)
        for name in settings.texts:
            workspace.model_folder(name)
        yield workspace


def join_processes(settings: Settings) -> dict[str, Any]:
    """Join the other processes of `torchrun`, if there are any. Returns the checked run options."""
    options = dict(settings.run_opts)
    device = usable_device(options["device"])
    if device == "cuda":
        device = f"cuda:{get_local_rank() or 0}"
    on_gpu = device.startswith("cuda")
    for name in ("precision", "eval_precision"):
        require_choice(f"--{name}", options[name], ("fp32", "bf16", "fp16")[: 2 + on_gpu])
    backend = options["distributed_backend"] or ("nccl" if on_gpu else "gloo")
    require_choice("--distributed_backend", backend, ("gloo", "nccl", "mpi"))
    options |= {"device": device, "distributed_backend": backend}
    if "RANK" in os.environ and not torch.distributed.is_initialized():
        ddp_init_group(options)
    return options


def _claim(folder: Path, stack: ExitStack) -> None:
    """Lock the folder, and clear what a killed run left half written."""
    work = folder / "work"
    work.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(work / ".lock", timeout=0))
    except Timeout:
        raise InputError(
            f"{folder}: another run is using it. Wait for that, or choose another --output_folder."
        ) from None
    for path in work.glob(f"checkpoints/*/{STAGING_PREFIX}*"):
        shutil.rmtree(path)
    for path in work.glob("features/.*.partial"):
        path.unlink()
