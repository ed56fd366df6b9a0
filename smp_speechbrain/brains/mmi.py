"""Discriminative refinement of a classifier that EM trained."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import speechbrain as sb
import torch
from torch import Tensor, nn

from smp_speechbrain.brains.base import BatchBrain
from smp_speechbrain.brains.distributed import add_across, rank_and_size
from smp_speechbrain.brains.em import as_epoch_counter
from smp_speechbrain.brains.minibatches import Minibatches
from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import full_precision

WARM_UP_STEPS = 10


class Refinement(nn.Module):
    """Trainable steps away from a fitted classifier's atoms and Gaussians.

    Any steps leave a proper density, and weight decay pulls towards the EM solution.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        if not (hasattr(model, "class_scores") and hasattr(model, "perturbed")):
            raise InputError(f"{type(model).__name__} has no discriminative refinement.")
        model.require_fitted()
        self.scorer = _Scorer(model)
        self.steps = nn.ParameterDict(model.zero_steps())

    def moved(self) -> dict[str, Tensor]:
        """The classifier's buffers after the steps."""
        return self.scorer.model.perturbed(dict(self.steps))

    @full_precision()
    def forward(self, batch: Batch) -> Tensor:
        """log p(sequence | class), [B, classes]."""
        moved = {f"model.{name}": value for name, value in self.moved().items()}
        return torch.func.functional_call(self.scorer, moved, (batch.without("noise"),))


class _Scorer(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Tensor:
        return self.model.class_scores(batch)


class MMIBrain(BatchBrain):
    """Maximises the posterior of the right class by gradient steps: maximum mutual information.

    `modules["model"]` is a fitted `GaussianClassifier`, `SMPClassifier`, `HMMClassifier` or
    `WordModels`. It takes the data that `EMBrain` does, with one step for each epoch. Given
    `Minibatches`, it takes a step for each of those, at a rate that falls to 0 by the last epoch.
    Under `torchrun`, the processes share each minibatch, and add up their gradients.

    With a validation set, training stops after `patience` epochs without a better loss, and the
    model gets the parameters of `best_epoch`: 0 if no step helped.

    >>> from smp_speechbrain import GaussianClassifier
    >>> frames = torch.randn(400, 1, generator=torch.Generator().manual_seed(0)).exp()
    >>> batch = Batch.from_rows(frames, (frames[:, 0] > 1).long())
    >>> model = GaussianClassifier().fit_batches([batch])
    >>> brain = MMIBrain({"model": model}, run_opts={"device": "cpu"})
    >>> brain.fit(range(1, 11), [batch], [batch], progressbar=False)
    >>> brain.best_epoch
    10
    """

    shares_data = False

    def __init__(
        self,
        modules: dict[str, Any],
        opt_class: Any = None,
        hparams: dict[str, Any] | None = None,
        run_opts: Any = None,
    ) -> None:
        self.model = modules["model"]
        opt_class = opt_class or partial(torch.optim.Adam, lr=0.02)
        others = {name: module for name, module in modules.items() if name != "model"}
        super().__init__(
            others | {"refinement": Refinement(self.model)}, opt_class, hparams, run_opts
        )

    @full_precision()
    def fit(
        self,
        epoch_counter: Any,
        train_set: Any,
        valid_set: Any = None,
        progressbar: bool | None = None,
        train_loader_kwargs: dict[str, Any] | None = None,
        valid_loader_kwargs: dict[str, Any] | None = None,
    ) -> None:
        """Refine the model in place."""
        self.n_steps = 0  # that the learning rate is scheduled over
        self.shares_minibatches = isinstance(train_set, Minibatches) and rank_and_size()[1] > 1
        if isinstance(train_set, Minibatches):
            labels = train_set.pool.classes
            self.n_steps = len(train_set) * as_epoch_counter(epoch_counter).limit
            self.grad_accumulation_factor, self.items_a_step = 1, len(labels) / train_set.n_parts
        else:
            train_set = self.make_dataloader(train_set, sb.Stage.TRAIN, **train_loader_kwargs or {})
            labels = torch.cat([self.features(own, sb.Stage.TRAIN).classes for own in train_set])
            self.grad_accumulation_factor, self.items_a_step = len(train_set), len(labels)
        if valid_set is not None:
            valid_set = self.make_dataloader(valid_set, sb.Stage.VALID, **valid_loader_kwargs or {})
        # A class that only the validation set holds must not make its loss infinite.
        counts = torch.bincount(labels, minlength=self.model.n_classes).clamp(min=1)
        self.log_priors = counts.double().log()
        self.best_epoch, self.best_loss = 0, torch.inf
        self.best: dict[str, Tensor] = {}
        self.validates = valid_set is not None
        if valid_set is not None:  # EM's own result is epoch 0
            self.on_stage_start(sb.Stage.VALID, 0)
            losses = [self.evaluate_batch(batch, sb.Stage.VALID) for batch in valid_set]
            self.on_stage_end(sb.Stage.VALID, float(torch.stack(losses).mean()), 0)
        super().fit(self._epochs(epoch_counter), train_set, valid_set, progressbar)
        self.model.load_state_dict(self.model.state_dict() | self.best)

    def on_fit_start(self) -> None:
        """Only the steps are trained. `optimizers_step` does what DDP would."""
        self.optimizer = self.opt_class(self.modules.refinement.parameters())
        self.optimizers_dict = {"opt_class": self.optimizer}
        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizer, self._rate)

    def make_dataloader(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        is_ready = isinstance(dataset, Minibatches)
        return dataset if is_ready else super().make_dataloader(dataset, *args, **kwargs)

    def optimizers_step(self) -> None:
        if self.shares_minibatches:
            steps = self.modules.refinement.steps
            gradients = {name: own.grad for name, own in steps.items() if own.grad is not None}
            for name, total in add_across(gradients, self.device).items():
                gradients[name].copy_(total)
        super().optimizers_step()

    def on_fit_batch_end(self, batch: Any, outputs: Any, loss: Any, should_step: bool) -> None:
        if should_step:
            self.schedule.step()

    def compute_objectives(self, predictions: Any, batch: Any, stage: sb.Stage) -> Tensor:
        """The cross-entropy of the classes' posteriors, given a batch's features."""
        batch = self.packed(predictions, batch)
        batch.require_classes(self.model.n_classes)
        share = 1.0
        if self.shares_minibatches and stage == sb.Stage.TRAIN:
            batch, share = _own_part(batch)
        log_joints = self.modules.refinement(batch) + self.log_priors
        # Frames are not independent, so a long sequence's raw posterior would be saturated.
        logits = log_joints * batch.n_frames[:, None] ** -0.75
        loss = nn.functional.cross_entropy(logits, batch.classes, reduction="sum")
        self.total += loss.detach()
        self.count += len(batch)
        return share * loss * self.grad_accumulation_factor / self.items_a_step

    def on_stage_start(self, stage: sb.Stage, epoch: int | None = None) -> None:
        self.total, self.count = self.log_priors.new_zeros(()), 0

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        totals = {"loss": self.total, "count": self.total.new_tensor(self.count)}
        if self.shares_minibatches:
            totals = add_across(totals, self.device)
        loss = float(totals["loss"] / totals["count"])
        improved = stage == sb.Stage.VALID and loss < self.best_loss
        if improved or not self.validates:
            self.best_epoch, self.best_loss = epoch or 0, loss
            self.best = {
                name: value.detach() for name, value in self.modules.refinement.moved().items()
            }
        self.log(stage, epoch, {"loss": loss})

    def _rate(self, step: int) -> float:
        """The share of the optimizer's learning rate. A short run never reaches all of it."""
        return min((step + 1) / WARM_UP_STEPS, 1 - step / self.n_steps) if self.n_steps else 1.0

    def _epochs(self, epoch_counter: Any) -> Iterator[int]:
        for epoch in epoch_counter:
            yield epoch
            if epoch - self.best_epoch >= getattr(self.hparams, "patience", 5):
                return


def _own_part(batch: Batch) -> tuple[Batch, float]:
    """This process's sequences and their weight. Too few to divide, they are everybody's."""
    rank, size = rank_and_size()
    if len(batch) < size:
        return batch, 1 / size
    return batch.select(torch.arange(rank, len(batch), size, device=batch.frames.device)), 1.0
