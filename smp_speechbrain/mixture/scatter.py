"""Covariance within and between classes, from statistics that add across batches."""

from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.kernels import outer


class ClassScatter(NamedTuple):
    """The frames' `mean` [D], and their covariance split into two parts [D, D].

    `within` is that of the frames around their class's mean, and `between` that of the classes'
    means around `mean`. `n_classes` counts the classes that have frames.
    """

    mean: Tensor
    within: Tensor
    between: Tensor
    n_classes: int


def class_statistics(batch: Batch, n_classes: int) -> Statistics:
    """Each class's weighted count and sum of frames, and the sum of all frames' outer products.

    Products are taken in the frames' own dtype, so centre float32 frames first.
    """
    weights = batch.frame_weights.to(batch.frames.dtype)[:, None]
    weighted = batch.frames * weights
    rows = torch.cat([weights, weighted], 1)
    if rows.dtype == torch.float64:
        classes = batch.classes[batch.sequence]
    else:  # converting each sequence's sum is much faster than converting each frame
        rows, classes = batch.sum(rows).double(), batch.classes
    sums = rows.new_zeros(n_classes, rows.shape[1]).index_add_(0, classes, rows)
    return {
        "sums": sums,
        "products": (weighted.T @ batch.frames).double(),
        "log_likelihood": sums.new_zeros(()),
        "weight": sums[:, 0].sum(),
    }


def class_scatter(statistics: Statistics) -> ClassScatter:
    """The covariances that `class_statistics`, of one batch or added over many, describe.

    >>> frames, labels = torch.tensor([[0.0], [2.0], [6.0], [8.0]]), torch.tensor([0, 0, 1, 1])
    >>> scatter = class_scatter(class_statistics(Batch.from_rows(frames, labels), n_classes=2))
    >>> scatter.mean.item(), scatter.within.item(), scatter.between.item()
    (4.0, 1.0, 9.0)
    """
    counts, sums = statistics["sums"][:, :1].clamp(min=1e-12), statistics["sums"][:, 1:]
    weight = statistics["weight"]
    mean = sums.sum(0) / weight
    second_moment_of_means = (sums / counts).T @ sums / weight
    return ClassScatter(
        mean=mean,
        within=statistics["products"] / weight - second_moment_of_means,
        between=second_moment_of_means - outer(mean),
        n_classes=int((counts > 1e-12).sum()),
    )
