"""Band-limited paths X = Bθ: a low-pass kernel on regular knots.

Each frame depends on the four knots around it, so work is linear in length, and a path does not
depend on what lies beyond its sequence's end.
"""

import math

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch

TAPS = 4


def low_pass_kernel(spacing: int) -> Tensor:
    """Weights [spacing, TAPS] of the knots around each frame. Every row has unit norm.

    It is a windowed sinc, cut off at half the knots' rate. Shifted copies are nearly orthogonal,
    so the knots are nearly independent given the data.
    """
    offset = (torch.arange(spacing)[:, None] + 0.5) / spacing + TAPS / 2 - 1 - torch.arange(TAPS)
    kernel = offset.sinc() * torch.cos(math.pi * offset / TAPS)
    return kernel / kernel.norm(dim=1, keepdim=True)


class PathBasis:
    """The matrix B for a batch: from knots [K, ...] to the frames `rows` [n, ...], and back.

    The sequences' knots lie end to end. Knot k belongs to sequence `knot_sequence[k]`, and lies
    `knot_phase[k]` of the way through it.
    """

    def __init__(self, batch: Batch, spacing: int, rows: Tensor, dtype: torch.dtype) -> None:
        n_knots = (batch.n_frames + spacing - 1) // spacing + TAPS - 1
        first_knot = n_knots.cumsum(0) - n_knots
        self.n_sequences = len(batch)
        self.knot_sequence = torch.repeat_interleave(n_knots)
        self.frame_sequence = batch.sequence[rows]
        # Each frame's row in a grid [spacing, blocks], where a block lies between two knots.
        time, blocks = batch.time[rows], len(self) - TAPS + 1
        self.places = time % spacing * blocks + first_knot[self.frame_sequence] + time // spacing
        self.kernel = low_pass_kernel(spacing).to(rows.device, dtype)
        knot = torch.arange(len(self.knot_sequence), device=rows.device)
        knot = knot - first_knot[self.knot_sequence] - (TAPS / 2 - 1)
        self.knot_phase = (knot * spacing / batch.n_frames[self.knot_sequence]).clamp(0, 1)

    def __len__(self) -> int:
        return len(self.knot_sequence)

    def to_frames(self, knots: Tensor, squared: bool = False) -> Tensor:
        """B θ, or with `squared` the variance that independent knots give each frame."""
        kernel = self.kernel.square() if squared else self.kernel
        flat = knots.flatten(1)
        blocks = len(flat) - TAPS + 1
        taps = torch.stack([flat[tap : tap + blocks] for tap in range(TAPS)])
        frames = (kernel @ taps.flatten(1)).view(-1, flat.shape[1])
        return frames.index_select(0, self.places).view(-1, *knots.shape[1:])

    def to_knots(self, frames: Tensor, squared: bool = False) -> Tensor:
        """The transpose of `to_frames`."""
        kernel = self.kernel.square() if squared else self.kernel
        flat, blocks = frames.flatten(1), len(self) - TAPS + 1
        grid = flat.new_zeros(len(kernel) * blocks, flat.shape[1])
        taps = kernel.T @ grid.index_copy_(0, self.places, flat).view(len(kernel), -1)
        knots = flat.new_zeros(len(self), flat.shape[1])
        for tap, values in enumerate(taps):
            knots[tap : tap + blocks] += values.view(blocks, -1)
        return knots.view(-1, *frames.shape[1:])

    def sum_knots(self, values: Tensor) -> Tensor:
        """Add up values [K] within each sequence."""
        return values.new_zeros(self.n_sequences).index_add_(0, self.knot_sequence, values)

    def sum_frames(self, values: Tensor) -> Tensor:
        """Add up values [n] within each sequence."""
        return values.new_zeros(self.n_sequences).index_add_(0, self.frame_sequence, values)
