"""First guesses at a continuity map, from a mixture's posteriors."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.kernels import outer

MAX_SLOPE = 4.0
CURVE_SIZE = 3.0  # of a word's mean path, in standard deviations of the path around it


class Start(NamedTuple):
    """`offsets` [C] to add to the log shares, `slopes` [C, d] and `mean_path` [points, d]."""

    offsets: Tensor
    slopes: Tensor
    mean_path: Tensor


def start_by_continuity(
    sample: Batch, posteriors: Tensor, shares: Tensor, n_dimensions: int, spacing: int
) -> Start:
    """The directions in which the low-passed posteriors [N, C] vary most."""
    smooth = sample.window_sums(posteriors, 2 * spacing) - posteriors
    together = (posteriors.T @ smooth).double()
    together = 0.5 * (together + together.T) / together.sum().clamp(min=1e-12)
    values, vectors = torch.linalg.eigh((together - outer(together.sum(0))) / outer(shares.sqrt()))
    leading = (vectors * values.clamp(1e-3, 1).sqrt()).flip(1)[:, :n_dimensions]
    slopes = leading * leading.gather(0, leading.abs().argmax(0, keepdim=True)).sign()
    slopes = slopes / shares.sqrt()[:, None]
    slopes = slopes / (slopes.norm(dim=1, keepdim=True) / MAX_SLOPE).clamp(min=1)
    slopes = torch.nn.functional.pad(slopes, (0, n_dimensions - slopes.shape[1]))
    return Start(-0.25 * slopes.square().sum(1), slopes, slopes.new_zeros(1, n_dimensions))


def start_by_time(sample: Batch, posteriors: Tensor, n_dimensions: int, n_points: int) -> Start:
    """A curve that sequences run along from start to end, with each component where it is used."""
    order = torch.arange(1, n_dimensions + 1, device=posteriors.device).double()

    def curve(phase: Tensor) -> Tensor:
        return CURVE_SIZE * torch.cos(math.pi * phase[:, None] * order) / order

    posteriors = posteriors.double()
    slopes = posteriors.T @ curve(phases(sample)) / (posteriors.sum(0) + 0.1)[:, None]
    mean_path = curve(torch.linspace(0, 1, n_points, device=order.device))
    return Start(-0.5 * slopes.square().sum(1), slopes, mean_path)


def phases(batch: Batch) -> Tensor:
    """How far each frame is through its sequence, between 0 and 1: [N]."""
    return (batch.time + 0.5) / batch.n_frames[batch.sequence]
