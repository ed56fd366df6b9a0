"""EM through SpeechBrain's `fit` and `evaluate`."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import speechbrain as sb
import torch
from speechbrain.utils.epoch_loop import EpochCounter
from torch import Tensor
from torch.utils.data import DataLoader

from smp_speechbrain.brains import loading
from smp_speechbrain.brains.base import BatchBrain
from smp_speechbrain.brains.checkpoints import AtomicCheckpointer
from smp_speechbrain.brains.distributed import add_across, from_first, rank_and_size
from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch, Converted
from smp_speechbrain.mixture.em import EMModel, Statistics, add_into, draw_sample
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.mixture.stages import Stage, stages_of


class EMBrain(BatchBrain):
    """Trains `modules["model"]` by EM: an epoch is one E-step and one M-step.

    The data may be a `DynamicItemDataset`, a DataLoader, or a sequence of `PaddedBatch` or `Batch`
    objects. SpeechBrain's hooks can be overridden:

    compute_forward     a batch's features; see `BatchBrain`
    compute_objectives  the E-step, which adds the batch's statistics to the epoch's
    on_stage_end        the M-step, the checkpoint and the log; call it from your own

    A model with `training_stages` is trained one part after another, and `trainee` is the part in
    training. The hparams are all optional: `tolerance` stops training, `train_logger` gets each
    epoch's objective, and `checkpoint_seconds` is the least time between checkpoints.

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

    _trainee: Any = None

    @property
    def model(self) -> Any:
        """The whole model."""
        return self.modules["model"]

    @property
    def trainee(self) -> Any:
        """The part of the model that is being trained, or else the whole."""
        return self.model if self._trainee is None else self._trainee

    def fit(
        self, epoch_counter: Any, train_set: Any, valid_set: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """Train, or resume, until the objective settles or the epochs run out."""
        stages = stages_of(self.model)
        if not stages:
            raise InputError(f"{type(self.model).__name__} has nothing that EM can train.")
        counter = as_epoch_counter(epoch_counter)
        for stage in stages:
            own_counter, checkpointer = counter, self.checkpointer
            if stage.model is not self.model:
                own_counter = EpochCounter(self.epoch_limit(stage, counter.limit))
                if checkpointer is not None:
                    checkpointer = AtomicCheckpointer(checkpointer.checkpoints_dir / stage.name)
            self.fit_stage(stage, own_counter, checkpointer, train_set, valid_set, *args, **kwargs)

    def epoch_limit(self, stage: Stage, default: int) -> int:
        """The most epochs for a stage: its own hyperparameter, or else `default`."""
        has_own = stage.epochs_key != "number_of_epochs"
        limit = getattr(self.hparams, stage.epochs_key, default) if has_own else default
        require_at_least(1, **{stage.epochs_key: limit})
        return limit

    def fit_stage(
        self,
        stage: Stage,
        epoch_counter: EpochCounter,
        checkpointer: Any,
        train_set: Any,
        valid_set: Any = None,
        progressbar: bool | None = None,
        train_loader_kwargs: dict[str, Any] | None = None,
        valid_loader_kwargs: dict[str, Any] | None = None,
    ) -> None:
        """Train one part through SpeechBrain's loop, with its own epochs and checkpoints."""
        self.train_set, self.train_loader_kwargs = train_set, train_loader_kwargs or {}
        self._trainee, self.epoch_counter = stage.model.to(self.device), epoch_counter
        self._earlier_seconds, self._clock = self.seconds, time.perf_counter()
        outer_checkpointer, self.checkpointer = self.checkpointer, checkpointer
        try:
            if not isinstance(stage.model, EMModel):  # every process does the same work
                stage.model.fit_batches(self._whole_train_set(thinned=False))
                self.seconds += time.perf_counter() - self._clock
                return
            if checkpointer is not None:
                checkpointer.add_recoverables({"model": stage.model, "counter": epoch_counter})
            super().fit(
                self._epochs(),
                self.shared_loader(train_set),
                self.shared_loader(valid_set),
                progressbar,
                self.train_loader_kwargs,
                valid_loader_kwargs or {},
            )
        finally:
            self._trainee, self.checkpointer, self.train_set = None, outer_checkpointer, None

    def evaluate(self, test_set: Any, *args: Any, **kwargs: Any) -> float:
        """Minus the mean log-likelihood of a frame; SpeechBrain's own mean would be of batches."""
        super().evaluate(self.shared_loader(test_set), *args, **kwargs)
        return self.loss

    def on_fit_start(self) -> None:
        """Recover a checkpoint, or else start the model from a sample of the data."""
        self._saved_at = time.perf_counter()
        checkpoint = self.checkpointer and self.checkpointer.recover_if_possible()
        if checkpoint:
            self.seconds += checkpoint.meta.get("seconds", 0.0)
        elif rank_and_size()[1] == 1:
            self._initialize()
        else:
            self.trainee.load_state_dict(from_first(self._initialize))

    def fit_batch(self, batch: Any) -> Tensor:
        """The E-step. There is no gradient to follow."""
        with torch.no_grad():
            features = self.compute_forward(batch, sb.Stage.TRAIN)
            return self.compute_objectives(features, batch, sb.Stage.TRAIN).detach()

    def compute_objectives(self, predictions: Any, batch: Any, stage: sb.Stage) -> Tensor:
        """Add the batch's statistics to the epoch's, and return minus its mean log-likelihood."""
        if not isinstance(self.trainee, EMModel):
            raise InputError(f"{type(self.trainee).__name__} has no likelihood to evaluate.")
        statistics = self.trainee.accumulate(self.packed(predictions, batch))
        add_into(self._statistics, statistics)
        loss = -statistics["log_likelihood"] / statistics["weight"]
        # Reading a GPU's value would stall it after every batch; the log has the epoch's.
        return loss if loss.is_cpu else torch.zeros(())

    def on_stage_start(self, stage: sb.Stage, epoch: int | None = None) -> None:
        self._statistics.clear()

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        """Add up the processes' statistics and, in training, take the M-step."""
        statistics = add_across(dict(self._statistics), self.device)
        self._statistics.clear()
        self.loss = -float(statistics["log_likelihood"] / statistics["weight"])
        stats = {"loss": self.loss}
        if stage == sb.Stage.TRAIN:
            self.trainee.update(statistics)
            stats = {"objective": float(self.trainee.history[-1])}
            self._checkpoint()
        self.log(stage, epoch, stats)

    @property
    def _statistics(self) -> Statistics:
        return self.__dict__.setdefault("statistics", {})

    def _whole_train_set(self, thinned: bool) -> Sequence[Batch]:
        """All the training batches, and not only this process's share."""
        convert = partial(self.features, stage=sb.Stage.TRAIN)
        if rank_and_size()[1] > 1 or isinstance(self.train_set, DataLoader):
            batches = loading.batches_of(self.train_set, False, **self.train_loader_kwargs)
        else:
            batches = self.make_dataloader(
                self.train_set, sb.Stage.TRAIN, **self.train_loader_kwargs
            )
        if isinstance(batches, Sequence):
            return Converted(batches, convert)
        converted = map(convert, batches)
        return loading.evenly_thinned(converted) if thinned else list(converted)

    def _initialize(self) -> dict[str, Tensor]:
        model = self.trainee
        model.initialize(draw_sample(self._whole_train_set(thinned=True), model.supervised))
        return {name: value.cpu() for name, value in model.state_dict().items()}

    def _converged(self) -> bool:
        return self.trainee.converged(getattr(self.hparams, "tolerance", 1e-3))

    def _epochs(self) -> Iterator[int]:
        while not self._converged() and (epoch := next(self.epoch_counter, None)) is not None:
            n_updates = len(self.trainee.history)
            yield epoch
            if len(self.trainee.history) == n_updates:
                raise InputError(
                    "An epoch ended without an M-step. Call super().on_stage_end(stage, "
                    "stage_loss, epoch) in your own on_stage_end."
                )

    def _checkpoint(self) -> None:
        now = time.perf_counter()
        self.seconds, self._clock = self.seconds + now - self._clock, now
        if self.checkpointer is None:
            return
        last = self._converged() or self.epoch_counter.current >= self.epoch_counter.limit
        interval = getattr(self.hparams, "checkpoint_seconds", 10.0)
        if last or from_first(lambda: now - self._saved_at >= interval):
            self.checkpointer.save_checkpoint({"seconds": self.seconds - self._earlier_seconds})
            self.checkpointer.delete_checkpoints()
            self._saved_at = now


def as_epoch_counter(epochs: Any) -> EpochCounter:
    """SpeechBrain's `EpochCounter`, from one, from a number of epochs, or from a range."""
    if isinstance(epochs, EpochCounter):
        return epochs
    return EpochCounter(epochs if isinstance(epochs, int) else len(epochs))
