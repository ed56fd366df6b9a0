"""The shape of every model: addable statistics from a batch, and an update from their sum."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Self

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import Configured, full_precision, require_at_least

Statistics = dict[str, Tensor]
"""Float64 sums over the data. `log_likelihood` and `weight` are always among them."""

SAMPLE_FRAMES = 32_768
GOLDEN_RATIO = (5**0.5 - 1) / 2


class EMModel(Configured):
    """A model trained by EM. `history` holds the objective, in nats a frame, at each epoch.

    A subclass gives `_initialize`, `_accumulate` and `_update`. `fit_batches` and the Brain both
    train it through `initialize`, `accumulate` and `update`.
    """

    history: Tensor
    supervised = False

    def __init__(self) -> None:
        super().__init__()
        self.declare("history")

    @property
    def initialized(self) -> bool:
        """Whether the model has parameters: a start for EM, or its result."""
        raise NotImplementedError

    @property
    def single_pass(self) -> bool:
        """Whether nothing is hidden, so that one update is final."""
        return False

    def _initialize(self, sample: Batch) -> None:
        raise NotImplementedError

    def _accumulate(self, batch: Batch) -> Statistics:
        raise NotImplementedError

    def _update(self, statistics: Statistics) -> Tensor:
        """Take the M-step, and return the objective of the parameters before it."""
        raise NotImplementedError

    @torch.no_grad()
    @full_precision()
    def initialize(self, sample: Batch) -> None:
        """Start afresh from a sample of the data, on the sample's device."""
        if not sample.frame_weights.any():
            raise InputError("Every frame has weight 0, so there is nothing to train on.")
        self.to(sample.frames.device)
        self.history = self.history[:0]
        self._initialize(sample)

    @torch.no_grad()
    @full_precision()
    def accumulate(self, batch: Batch) -> Statistics:
        """The E-step on one batch."""
        self.require_fitted()
        return self._accumulate(batch)

    @torch.no_grad()
    @full_precision()
    def update(self, statistics: Statistics) -> None:
        """The M-step, from the statistics of all the batches."""
        objective = self._update(statistics) / statistics["weight"].clamp(min=1e-30)
        self.history = torch.cat([self.history, objective.view(1)])

    def converged(self, tol: float) -> bool:
        """Whether the last epoch changed the objective by less than `tol`."""
        if self.single_pass:
            return len(self.history) > 0
        return len(self.history) > 1 and abs(float(self.history[-1] - self.history[-2])) < tol

    def fit_batches(self, batches: Sequence[Batch], max_iter: int = 20, tol: float = 1e-3) -> Self:
        """Train from the start. `batches` may read each item from disk when asked for it."""
        require_at_least(1, max_iter=max_iter)
        self.initialize(draw_sample(batches, self.supervised))
        for _ in range(max_iter):
            self.update(add_up(map(self.accumulate, batches)))
            if self.converged(tol):
                break
        return self

    def require_fitted(self) -> None:
        """Refuse to work without parameters."""
        if not self.initialized:
            raise InputError(f"{type(self).__name__} is not fitted. Call fit, or load a model.")


def add_into(total: Statistics, part: Statistics) -> Statistics:
    """Add a batch's statistics, which may be sparse, to a running total."""
    for name, value in part.items():
        total[name] = total[name].add_(value) if name in total else value.to_dense().clone()
    return total


def add_up(parts: Iterable[Statistics]) -> Statistics:
    """The sum of the statistics of several batches."""
    return reduce(add_into, parts, {})


def prefixed(prefix: str, statistics: Statistics) -> Statistics:
    """A part's statistics, named so that they can travel with those of the whole."""
    return {f"{prefix}.{name}": value for name, value in statistics.items()}


def part_of(prefix: str, statistics: Statistics) -> Statistics:
    """The inverse of `prefixed`."""
    named = ((*name.partition("."), value) for name, value in statistics.items())
    return {name: value for head, _, name, value in named if head == prefix}


def draw_sample(batches: Sequence[Batch], every_class: bool) -> Batch:
    """Whole sequences from all over the data, however it is cut into batches.

    Where that is not all of the data, the sample's `data_scale` says how much more there is.
    """
    if not len(batches):
        raise InputError("There are no batches to train on.")
    outlines = [
        (batch.sum((batch.frame_weights > 0).long()), batch.classes if every_class else None)
        for batch in batches
    ]
    sizes = torch.cat([size for size, _ in outlines])
    order = torch.arange(len(sizes), device=sizes.device)
    # Multiples of the golden ratio cover the data evenly, and never fall in step with its order.
    rank = (order.double() * GOLDEN_RATIO).frac().argsort()
    chosen = torch.zeros_like(sizes, dtype=torch.bool)
    chosen[rank] = sizes[rank].cumsum(0) - sizes[rank] < SAMPLE_FRAMES
    if every_class:
        labels = torch.cat([labels for _, labels in outlines if labels is not None])
        first = order.new_zeros(int(labels.max()) + 1)
        order = order + len(order) * (sizes == 0)  # sequences without weight come last
        first = first.scatter_reduce(0, labels, order, "amin", include_self=False)
        chosen[first % len(order)] = True
    wanted = chosen.split([len(size) for size, _ in outlines])
    sample = Batch.cat(
        [batches[i].select(part.nonzero()[:, 0]) for i, part in enumerate(wanted) if part.any()]
    )
    if not chosen.all():
        scale = data_scale(sample) * float(sizes.sum() / sizes[chosen].sum().clamp(min=1))
        sample = with_data_scale(sample, scale)
    return replace(sample, frames=sample.frames.detach())


def data_scale(sample: Batch) -> float:
    """The frames of training data that each frame of a sample stands for."""
    return float(sample.extras["data_scale"][0]) if "data_scale" in sample.extras else 1.0


def with_data_scale(sample: Batch, scale: float) -> Batch:
    """The sample, marked as one that stands for `scale` times as much data."""
    return sample.with_extras(data_scale=torch.full_like(sample.n_frames, scale, dtype=torch.float))
