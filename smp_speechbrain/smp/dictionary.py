"""Gabor atoms on the mel axis, or on time and the mel axis.

    w(t, f) ∝ exp(−(f − f₀)² / 2σ² − (t − t₀)² / 2τ²) · cos(k (f − f₀) + ω (t − t₀) + ψ)

With one frame this is the paper's atom. With k and ω both non-zero the atom is tilted: its
crests move by −ω / k bands a frame, and so can follow a moving formant.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

PARAMETERS = ("centre", "width", "ripple", "phase", "time_centre", "time_width", "rate")
"""f₀, σ, k, ψ, t₀, τ and ω, in bands, frames and radians."""

N_PHASES = 4
MAX_RIPPLE = 0.8 * math.pi  # radians a band; nearer to π, the phases become one and the same


def gabor_atoms(parameters: Tensor, n_bands: int, n_frames: int = 1) -> Tensor:
    """Unit-norm atoms [..., frames × bands] from parameters [..., 7]. Differentiable.

    With one frame, each is an `equations.gabor_atom`.

    >>> atom = gabor_atoms(torch.tensor([2.0, 1, 0, 0, 0, 1, 0]), n_bands=5)
    >>> int(atom.argmax()), round(float(atom.norm()), 3)
    (2, 1.0)
    """
    columns = parameters[..., None, None].unbind(-3)
    centre, width, ripple, phase, time_centre, time_width, rate = columns
    f = torch.arange(n_bands, device=parameters.device) - centre
    t = torch.arange(n_frames, device=parameters.device)[:, None] - time_centre
    exponent = -0.5 * ((f / width).square() + (t / time_width).square())
    # Far tails would be subnormal, which slows every product that they enter.
    atoms = exponent.clamp(min=-30).exp() * torch.cos(ripple * f + rate * t + phase)
    return torch.nn.functional.normalize(atoms.flatten(-2), dim=-1)


def parameter_scales(parameters: Tensor) -> Tensor:
    """The change in each parameter [..., 7] that changes its atom about equally."""
    width, time_width = parameters[..., 1], parameters[..., 5]
    one = torch.ones_like(width)
    return torch.stack([width, width, 1 / width, one, time_width, time_width, 1 / time_width], -1)


def moved_atoms(parameters: Tensor, steps: Tensor) -> Tensor:
    """Parameters after free steps, in units of `parameter_scales`. Widths stay positive."""
    is_width = torch.arange(len(PARAMETERS), device=steps.device) % 4 == 1
    return parameters + parameter_scales(parameters) * torch.where(is_width, steps.expm1(), steps)


class GaborDictionary:
    """A grid of atoms, searched through its structure and never as one dense matrix.

    By the cosine's addition rule, each atom is `u₁(t) v₁(f) + u₂(t) v₂(f)`. The u come from a
    short list of time functions and the v from a list of band functions.

    >>> dictionary = GaborDictionary(n_bands=16, n_frames=5)
    >>> int(dictionary.project(dictionary.atoms(torch.tensor(300))).argmax())
    300
    """

    def __init__(
        self,
        n_bands: int,
        n_frames: int = 1,
        min_width: float = 1.0,
        device: torch.device | str = "cpu",
    ) -> None:
        self.n_bands, self.n_frames = n_bands, n_frames
        bands = torch.tensor(_band_grid(n_bands, min_width), dtype=torch.float64, device=device)
        times = torch.tensor(_time_grid(n_frames), dtype=torch.float64, device=device)
        pairs = bands.expand(len(times), -1, -1), times[:, None].expand(-1, len(bands), -1)
        self.parameters = torch.cat(pairs, -1).flatten(0, 1)
        terms = 1 if n_frames == 1 else 2
        self.band_terms = _quadrature_pair(n_bands, *bands.T[..., None])[:, :terms]
        self.time_terms = _quadrature_pair(n_frames, *times.T[..., None])[:, :terms]
        self.time_terms[:, 1:] *= -1
        grams = (part @ part.mT for part in (self.time_terms, self.band_terms))
        norms = torch.einsum("gab,hab->gh", *grams).flatten()
        self.scale = torch.where(norms > 1e-4, norms.rsqrt(), 0)  # some pairs cancel out

    def __len__(self) -> int:
        return len(self.parameters)

    def atoms(self, index: Tensor) -> Tensor:
        """The atoms [..., frames × bands] at `index` [...]."""
        return gabor_atoms(self.parameters[index], self.n_bands, self.n_frames)

    def project(self, vectors: Tensor) -> Tensor:
        """Every atom's inner product with vectors [..., frames × bands]: [..., atoms]."""
        patches = vectors.float().unflatten(-1, (self.n_frames, self.n_bands))
        by_time = self.time_terms.flatten(0, 1) @ patches if self.n_frames > 1 else patches
        by_time = by_time.view(*vectors.shape[:-1], len(self.time_terms), -1)
        return (by_time @ self.band_terms.flatten(1).T).flatten(-2).mul_(self.scale)

    def energies(self, moments: Tensor) -> Tensor:
        """wᵀ R w for every atom w and each R [..., D, D]: [..., atoms]."""
        shape = (self.n_frames, self.n_bands)
        tiles = moments.float().reshape(-1, *shape, *shape)
        bands = self.band_terms.flatten(1).T
        energies = []
        for terms in self.time_terms:  # a dozen or so
            reduced = torch.einsum("at,ntfug,bu->nafbg", terms, tiles, terms)
            energies.append(
                (reduced.reshape(-1, len(bands), len(bands)) @ bands).mul_(bands).sum(1)
            )
        return torch.cat(energies, -1).mul_(self.scale.square()).view(*moments.shape[:-2], -1)


shared_dictionary = lru_cache(maxsize=8)(GaborDictionary)


def _quadrature_pair(
    size: int, centre: Tensor, width: Tensor, ripple: Tensor, phase: Tensor | float = 0.0
) -> Tensor:
    """Cosine and sine Gabor functions, [functions, 2, size]."""
    offset = torch.arange(size, device=centre.device) - centre
    envelope = (-0.5 * (offset / width).square()).exp()
    angle = ripple * offset + phase
    pair = torch.stack([envelope * angle.cos(), envelope * angle.sin()], 1)
    return pair.float().masked_fill_(pair.abs() < 1e-9, 0)


def _centres(size: int, spacing: float) -> list[float]:
    return torch.linspace(0, size - 1, 1 + math.ceil((size - 1) / spacing)).tolist()


def _band_grid(n_bands: int, min_width: float) -> list[tuple[float, ...]]:
    """Widths in half octaves, centres half a width apart, σk from 0 to 3, and four phases."""
    n_widths = 1 + max(0, int(2 * math.log2(0.75 * n_bands / min_width)))
    return [
        (centre, width, cycles / width, math.pi * phase / N_PHASES)
        for width in (min_width * 2 ** (step / 2) for step in range(n_widths))
        for centre in _centres(n_bands, max(width / 2, 1))
        for cycles in (0, 1, 2, 3)
        if cycles / width <= MAX_RIPPLE
        for phase in (range(N_PHASES) if cycles else (0, N_PHASES // 2))
    ]


def _time_grid(n_frames: int) -> list[tuple[float, ...]]:
    """The whole span with ripples that rise or fall, and its start, middle and end."""
    if n_frames == 1:
        return [(0.0, 1.0, 0.0)]
    middle, span = (n_frames - 1) / 2, float(n_frames)
    whole = [(middle, span / 2, half_cycles * math.pi / span) for half_cycles in (0, 1, -1, 2, -2)]
    return [*whole, *((middle * place, span / 5, 0.0) for place in (0.2, 1.0, 1.8))]
