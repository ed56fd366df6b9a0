"""The energies of Gabor pairs: how deep a spectrum's ripples are, wherever their crests fall."""

import math

import torch
from torch import Tensor, nn

from smp_speechbrain.mixture.kernels import chunk_size

PLACES = 16  # steps along the axis; a window spans two of them
MIN_WINDOW = 4
FLOOR = 0.02  # in squared decibels
GAIN = 20 / math.log(10)  # puts the log energies on the scale of the spectra, for a ridge's sake


class RippleEnergies(nn.Module):
    """Log energies [..., places × rates] of spectra in decibels [..., bands].

    An atom's coefficient changes sign as harmonics move with the pitch. The summed squares of an
    even and an odd atom do not, and so tell how strong the harmonics are in each part of the
    spectrum. Neighbouring rates are pooled into `n_ripples` groups.

    >>> bands, energies = torch.arange(256.0), RippleEnergies(256, 4)
    >>> first, moved = (energies(5 * torch.cos(bands + phase)).view(-1, 4)[8] for phase in (0, 1))
    >>> int(first.argmax()), bool((first - moved).abs()[1] < 0.1)
    (1, True)
    """

    pairs: Tensor
    pools: Tensor
    rows: Tensor

    def __init__(self, n_bands: int, n_ripples: int) -> None:
        super().__init__()
        self.step = max(MIN_WINDOW // 2, n_bands // PLACES)
        offsets = torch.arange(2 * self.step) - self.step + 0.5
        window = torch.exp(-0.5 * (2.5 * offsets / self.step) ** 2)[:, None]
        cycles = torch.arange(1, self.step + 1)
        pairs = window * torch.exp(1j * math.pi * offsets[:, None] * cycles / self.step)
        pairs = pairs - window * pairs.sum(0) / window.sum()  # blind to the level
        pairs = pairs / pairs.abs().norm(dim=0)
        n_ripples = min(n_ripples, (self.step + 1) // 2)
        groups = (cycles.sqrt() - 1) / (math.sqrt(self.step) - 1) * (n_ripples - 1)
        pools = (1 - (groups[:, None] - torch.arange(n_ripples)).abs()).clamp(min=0)
        # The spectrum is mirrored at its ends.
        rows = torch.arange(-self.step, n_bands + self.step).abs()
        rows = (n_bands - 1 - (rows - n_bands + 1).abs()).clamp(min=0)
        self.n_energies = (n_bands // self.step + 1) * n_ripples
        self.register_buffer("pairs", torch.cat([pairs.real, pairs.imag], 1), persistent=False)
        self.register_buffer("pools", (pools / pools.sum(0)).repeat(2, 1), persistent=False)
        self.register_buffer("rows", rows, persistent=False)

    def forward(self, spectra: Tensor) -> Tensor:
        """The log energies."""
        flat = spectra.reshape(-1, spectra.shape[-1])
        parts = flat.split(chunk_size(8 * len(self.rows), flat.device))
        energies = torch.cat([self._energies(part) for part in parts])
        return (GAIN * (energies + FLOOR).log()).view(*spectra.shape[:-1], self.n_energies)

    def _energies(self, spectra: Tensor) -> Tensor:
        windows = spectra.index_select(1, self.rows).unfold(1, 2 * self.step, self.step)
        return (windows.reshape(-1, 2 * self.step) @ self.pairs).square() @ self.pools
