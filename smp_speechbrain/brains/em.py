"""EM through SpeechBrain's `fit` and `evaluate`."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import speechbrain as sb
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from smp_speechbrain.brains.distributed import (
    Share,
    add_across,
    from_first,
    gather_in_order,
    rank_and_size,
)
from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel, Statistics, add_into, draw_sample


class BatchBrain(sb.Brain):
    """A Brain whose datasets are sequences of `Batch`es, shared out among the processes."""

    def __init__(
        self,
        modules: dict[str, Any] | None = None,
        opt_class: Any = None,
        hparams: dict[str, Any] | None = None,
        run_opts: Any = None,
        checkpointer: Any = None,
    ) -> None:
        super().__init__(modules, opt_class, hparams or {}, run_opts, checkpointer)

    def make_dataloader(self, dataset: Sequence[Batch], stage: sb.Stage, *_: Any, **__: Any) -> Any:
        return Share(dataset)

    def print_trainable_parameters(self) -> None:
        """EM's parameters are buffers, so SpeechBrain would warn that there are none."""

    def _log(self, stage: sb.Stage, epoch: int | None, stats: dict[str, float]) -> None:
        if hasattr(self.hparams, "train_logger"):
            when = {} if epoch is None else {"epoch": epoch}
            meta = getattr(self.hparams, "log_meta", {}) | when
            self.hparams.train_logger.log_stats(meta, **{f"{stage.name.lower()}_stats": stats})

    def _wrap_distributed(self) -> None:
        """Shares are uneven, so nothing may be exchanged after each batch."""

    def _should_save_intra_epoch_ckpt(self, *_: Any) -> bool:
        """Resuming inside an epoch would lose its statistics."""
        return False


class EMBrain(BatchBrain):
    """Trains `modules["model"]`, an `EMModel`: an epoch is one E-step and one M-step.

    Its hparams are all optional: `tolerance` stops training, `train_logger` gets each epoch's
    objective, and `checkpoint_seconds` is the least time between checkpoints. `evaluate` returns
    minus the log-likelihood of a frame.

    >>> from speechbrain.utils.epoch_loop import EpochCounter
    >>> from smp_speechbrain import GaussianMixture
    >>> frames = torch.randn(4000, 1, generator=torch.Generator().manual_seed(0))
    >>> batches = [Batch.from_rows(part) for part in frames.split(1000)]
    >>> brain = EMBrain({"model": GaussianMixture(2)}, run_opts={"device": "cpu"})
    >>> brain.fit(EpochCounter(10), batches, progressbar=False)
    >>> round(brain.evaluate(batches, progressbar=False), 1)  # the entropy of N(0, 1)
    1.4
    """

    seconds = 0.0
    """The time spent training, in earlier runs too."""

    @property
    def model(self) -> EMModel:
        """The model being trained."""
        return self.modules["model"]

    def fit(
        self, epoch_counter: Any, train_set: Sequence[Batch], *args: Any, **kwargs: Any
    ) -> None:
        """Train, or resume, until the objective settles or the epochs run out."""
        if isinstance(train_set, DataLoader):
            raise InputError("EMBrain takes a list of Batch objects, not a DataLoader.")
        self.train_set, self.epoch_counter = train_set, epoch_counter
        if self.checkpointer is not None:
            self.checkpointer.add_recoverables({"model": self.model, "counter": epoch_counter})
        super().fit(self._epochs(), train_set, *args, **kwargs)

    def on_fit_start(self) -> None:
        self.clock = self.saved_at = time.perf_counter()
        checkpoint = self.checkpointer and self.checkpointer.recover_if_possible()
        if checkpoint:
            self.seconds = checkpoint.meta.get("seconds", 0.0)
        elif rank_and_size()[1] == 1:
            self._initialize()
        else:
            self.model.load_state_dict(from_first(self._initialize))

    def on_stage_start(self, stage: sb.Stage, epoch: int | None = None) -> None:
        self.statistics: Statistics = {}

    def fit_batch(self, batch: Batch) -> Tensor:
        """Add the batch's statistics to the epoch's."""
        statistics = self.model.accumulate(batch.to(self.device))
        add_into(self.statistics, statistics)
        loss = -statistics["log_likelihood"] / statistics["weight"]
        # Reading a GPU's value would stall it after every batch; the log has the epoch's.
        return loss if loss.is_cpu else torch.zeros(())

    def evaluate_batch(self, batch: Batch, stage: sb.Stage) -> Tensor:
        return self.fit_batch(batch)

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        statistics = add_across(self.statistics, self.device)
        self.statistics = {}
        self.loss = -float(statistics["log_likelihood"] / statistics["weight"])
        stats = {"loss": self.loss}
        if stage == sb.Stage.TRAIN:
            self.model.update(statistics)
            stats = {"objective": float(self.model.history[-1])}
            self._checkpoint()
        self._log(stage, epoch, stats)

    def evaluate(self, test_set: Sequence[Batch], *args: Any, **kwargs: Any) -> float:
        """Minus the mean log-likelihood of a frame; SpeechBrain's own mean would be of batches."""
        super().evaluate(test_set, *args, **kwargs)
        return self.loss

    def _initialize(self) -> dict[str, Tensor]:
        self.model.initialize(draw_sample(self.train_set, self.model.supervised).to(self.device))
        return {name: value.cpu() for name, value in self.model.state_dict().items()}

    def _converged(self) -> bool:
        return self.model.converged(getattr(self.hparams, "tolerance", 1e-3))

    def _epochs(self) -> Iterator[int]:
        while not self._converged() and (epoch := next(self.epoch_counter, None)) is not None:
            yield epoch

    def _checkpoint(self) -> None:
        now = time.perf_counter()
        self.seconds, self.clock = self.seconds + now - self.clock, now
        if self.checkpointer is None:
            return
        last = self._converged() or self.epoch_counter.current >= self.epoch_counter.limit
        interval = getattr(self.hparams, "checkpoint_seconds", 10.0)
        if last or from_first(lambda: now - self.saved_at >= interval):
            self.checkpointer.save_checkpoint({"seconds": self.seconds})
            self.checkpointer.delete_checkpoints()
            self.saved_at = now


class ScoringBrain(BatchBrain):
    """Runs a function over a dataset through `evaluate`, each process on its own share.

    >>> batches = [Batch.from_rows(torch.ones(size, 1)) for size in (2, 3)]
    >>> ScoringBrain(run_opts={"device": "cpu"}).collect(len, batches)
    [2, 3]
    """

    def collect(self, score: Callable[[Batch], Any], dataset: Iterable[Batch]) -> list[Any]:
        """`score(batch)` for every batch, in order, in every process."""
        self.score, self.results = score, list[Any]()
        self.evaluate(dataset, progressbar=False)
        return gather_in_order(self.results)

    def evaluate_batch(self, batch: Batch, stage: sb.Stage) -> Tensor:
        self.results.append(self.score(batch.to(self.device)))
        return torch.zeros(())
