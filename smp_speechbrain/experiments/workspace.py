"""An output folder: its lock, its checkpoints and models, and the Brains that fill it."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock, Timeout
from speechbrain.utils.epoch_loop import EpochCounter
from speechbrain.utils.train_logger import FileTrainLogger

from smp_speechbrain.brains.checkpoints import STAGING_PREFIX, AtomicCheckpointer
from smp_speechbrain.brains.distributed import from_first, rank_and_size
from smp_speechbrain.brains.em import EMBrain, ScoringBrain
from smp_speechbrain.dataio.atomic import SCRATCH_PATTERN
from smp_speechbrain.dataio.cache import Dataset, digest
from smp_speechbrain.dataio.clips import Corpus
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.extraction import Degradation, Extractor
from smp_speechbrain.experiments.progress import progress
from smp_speechbrain.experiments.settings import Recipe, Settings
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.system import System
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel
from smp_speechbrain.mixture.module import require_at_least

__all__ = ["Degradation", "Scored", "Trained", "Workspace", "open_workspace"]


class Trained(NamedTuple):
    """The `key` that names a trained model, and the `seconds` that training took."""

    key: str
    seconds: float


class Scored(NamedTuple):
    """Named results with a row for each sequence, and the `seconds` that they took."""

    values: dict[str, torch.Tensor]
    seconds: float


class Workspace(Extractor):
    """Whatever it computes is named by all that it depends on, so a rerun reuses exactly that."""

    def __init__(
        self, folder: Path, corpus: Corpus, settings: Settings, run_opts: dict[str, Any]
    ) -> None:
        self.folder, self.settings, self.run_opts = folder, settings, run_opts
        self.outputs = settings.outputs
        self.is_first = rank_and_size()[0] == 0
        quiet = run_opts["noprogressbar"] or not self.is_first
        super().__init__(folder / "work" / "features", corpus, run_opts["device"], quiet)
        self.logger = FileTrainLogger(folder / "train_log.txt", precision=4)

    def progress(self, items: Sequence[Any], title: str) -> Any:
        """A progress bar over `items`."""
        return progress(items, title, self.quiet)

    def train(
        self,
        model: EMModel,
        data: Dataset,
        recipe: Recipe,
        after: Any = None,
        epochs: str = "number_of_epochs",
    ) -> Trained:
        """Train a model with a Brain, or recover it. `after` names the fitted parts inside it."""
        limit = recipe.hparams.get(epochs, recipe.hparams.get("number_of_epochs", 1))
        tolerance = recipe.hparams.get("tolerance", 1e-3)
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

    def train_transform(self, system: System, data: Dataset, recipe: Recipe) -> Trained:
        """Fit the system's atoms or codebook, if it has any."""
        if system.transform is None:
            return Trained("", 0.0)
        return self.train(system.transform, data, recipe)

    @staticmethod
    def transformed(system: System, data: Dataset, trained: Trained) -> Dataset:
        """The data as the system's model sees it."""
        if system.transform is None:
            return data
        return data.mapped(lambda batch, _: system.transformed(batch), trained.key)

    def score(self, function: Callable[[Batch], dict[str, torch.Tensor]], data: Dataset) -> Scored:
        """Each named result of `function`, joined over the batches."""
        start = time.perf_counter()
        parts = ScoringBrain(run_opts=self.run_opts).collect(
            lambda batch: {name: value.cpu() for name, value in function(batch).items()}, data
        )
        values = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        return Scored(values, time.perf_counter() - start)

    def model_folder(self, name: str) -> Path:
        """Where a system is saved."""
        return self.folder / "models" / name

    def save(self, system: System, name: str) -> None:
        """Write OUT/models/<name>."""
        from_first(lambda: storage.write_system(system, self.model_folder(name), self.outputs))


@contextmanager
def open_workspace(
    folder: Path, corpus: Corpus, settings: Settings, run_opts: dict[str, Any]
) -> Iterator[Workspace]:
    """Hold the folder for this run alone."""
    with ExitStack() as stack:
        from_first(lambda: _claim(folder, stack))
        yield Workspace(folder, corpus, settings, run_opts)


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
    for path in [*work.glob(f"features/{SCRATCH_PATTERN}"), *folder.glob(SCRATCH_PATTERN)]:
        path.unlink()
