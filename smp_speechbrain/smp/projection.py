"""One set of atoms for all the data: SMP as a front end."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch, require_features, window_offsets
from smp_speechbrain.mixture.classifier import discriminants, with_ridge
from smp_speechbrain.mixture.em import EMModel, Statistics
from smp_speechbrain.mixture.module import full_precision, require_at_least
from smp_speechbrain.mixture.scatter import class_scatter, class_statistics
from smp_speechbrain.smp.dictionary import PARAMETERS, gabor_atoms, moved_atoms, shared_dictionary
from smp_speechbrain.smp.pursuit import pursue_ratio
from smp_speechbrain.smp.ripples import RippleEnergies


class SharedAtoms(EMModel):
    """Maps spectra to the coefficients of Gabor atoms. Until it is fitted, they are a fixed bank.

    With several classes, pursuit maximises between-class over within-class variance; with one,
    the energy that each atom explains. The between-class covariance of a few classes is mostly
    chance, so `generic` times the within-class covariance is added to it, which with the `ridge`
    moves the choice towards the unlabelled one. The coefficients come out decorrelated, with unit
    variance.

    With `n_ripples`, that many `RippleEnergies` at each place on the axis join the coefficients,
    and the `n_atoms` features are the most discriminant mixtures of both.

    >>> labels = torch.arange(400) % 2
    >>> peak = torch.exp(-((torch.arange(24) - 15.0) ** 2) / 8)
    >>> noise = torch.randn(400, 24, generator=torch.Generator().manual_seed(0))
    >>> batch = Batch.from_rows(3 * peak * labels[:, None] + noise, labels)
    >>> round(SharedAtoms(n_bands=24, n_atoms=2).fit_batches([batch]).atoms[0, 0].item())
    15
    """

    grid: Tensor
    mixing: Tensor
    centre: Tensor
    filters: Tensor
    bias: Tensor
    n_classes: Tensor
    supervised = True
    run_state = ("learns", "filters", "bias")

    def __init__(
        self,
        n_bands: int,
        n_atoms: int,
        n_frames: int = 1,
        frame_step: int = 2,
        generic: float = 0.1,
        ridge: float = 0.1,
        requires_grad: bool = False,
        n_ripples: int = 0,
    ) -> None:
        super().__init__()
        require_at_least(1, n_bands=n_bands, n_atoms=n_atoms)
        require_at_least(1, n_frames=n_frames, frame_step=frame_step)
        require_at_least(0.0, generic=generic, ridge=ridge)
        if n_atoms > n_bands * n_frames:
            raise InputError(
                f"{n_atoms} atoms need as many values, but there are {n_bands} bands in "
                f"{n_frames} frames. Lower n_atoms, or raise the number of bands."
            )
        self.n_bands, self.n_atoms, self.n_frames = n_bands, n_atoms, n_frames
        self.frame_step, self.generic, self.ridge = frame_step, generic, ridge
        self.offsets = window_offsets(n_frames, frame_step)
        self.register_buffer("grid", fixed_bank(n_bands, n_atoms, n_frames))
        require_at_least(0, n_ripples=n_ripples)
        self.ripples = RippleEnergies(n_bands, n_ripples) if n_ripples else None
        n_energies = n_frames * self.ripples.n_energies if self.ripples else 0
        self.register_buffer("mixing", torch.eye(n_atoms, n_atoms + n_energies))
        self.register_buffer("centre", torch.zeros(n_frames * n_bands + n_energies))
        self.declare("n_classes", dtype=torch.long)
        # Steps from the grid share one scale, so that one learning rate suits every parameter.
        self.steps = nn.Parameter(torch.zeros(n_atoms, len(PARAMETERS)), requires_grad)
        self.learns = requires_grad
        self._keep_filters()

    @property
    def atoms(self) -> Tensor:
        """The parameters [atoms, 7] of `dictionary.PARAMETERS`."""
        return moved_atoms(self.grid, self.steps)

    @property
    def initialized(self) -> bool:
        return self.n_classes.numel() > 0

    @property
    def single_pass(self) -> bool:
        return True

    def set_bank(self, atoms: Tensor) -> None:
        """Use these parameters [atoms, 7] in place of `fixed_bank`'s, until the model is fitted."""
        self.grid.copy_(atoms)
        self._keep_filters()

    def forward(self, patches: Tensor) -> Tensor:
        """Features [..., atoms] of spectra or windows of them, [..., frames × bands]."""
        return self.for_network(self._coefficients(patches.float()))

    def _coefficients(self, patches: Tensor) -> Tensor:
        if self.steps.requires_grad and not self.learns:
            self.learns = True
        filters, bias = self._filters() if self.learns else (self.filters, self.bias)
        return nn.functional.linear(self._with_energies(patches), filters, bias)

    def _with_energies(self, patches: Tensor) -> Tensor:
        if self.ripples is None:
            return patches
        energies = self.ripples(patches.unflatten(-1, (-1, self.n_bands)))
        return torch.cat([patches, energies.flatten(-2)], -1)

    def _filters(self) -> tuple[Tensor, Tensor]:
        shapes = gabor_atoms(self.atoms, self.n_bands, self.n_frames)
        on_atoms, on_energies = self.mixing.tensor_split([self.n_atoms], 1)
        filters = torch.cat([on_atoms @ shapes, on_energies], 1)
        return filters, -(filters @ self.centre)

    @torch.no_grad()
    @full_precision()
    def _keep_filters(self) -> None:
        """Atoms that do not learn are drawn once, which halves the time for one short input."""
        for name, value in zip(("filters", "bias"), self._filters(), strict=True):
            self.register_buffer(name, value, persistent=False)

    def _load_from_state_dict(self, *args: Any) -> None:
        super()._load_from_state_dict(*args)
        self._keep_filters()

    @torch.no_grad()
    @full_precision()
    def transform(self, batch: Batch) -> Batch:
        """The batch with features in place of spectra."""
        return replace(batch, frames=self._coefficients(self._patches(batch).frames))

    def _patches(self, batch: Batch) -> Batch:
        require_features(batch.frames, self.n_bands)
        frames = batch.frames.float()
        if self.n_frames > 1:
            frames = frames[batch.neighbours(torch.tensor(self.offsets))].flatten(1)
        return replace(batch, frames=frames)

    def _initialize(self, sample: Batch) -> None:
        self.centre = self._with_energies(self._patches(sample).observed().frames).mean(0)
        self.n_classes = self.n_classes.new_tensor(int(sample.classes.max()) + 1)

    def _accumulate(self, batch: Batch) -> Statistics:
        batch.require_classes(int(self.n_classes))
        batch = self._patches(batch).observed()
        centred = replace(batch, frames=self._with_energies(batch.frames) - self.centre)
        return class_statistics(centred, int(self.n_classes))

    def _update(self, statistics: Statistics) -> Tensor:
        scatter = class_scatter(statistics)
        within = (scatter.within + scatter.within.T) / 2  # pursuit would amplify the rounding
        # With one frame in each class, `within` is only rounding error, and may be negative.
        within.diagonal().add_(1e-6 * (scatter.between.trace() + scatter.mean.square().sum()))
        if scatter.n_classes > 1:
            signal = scatter.between + self.generic * within
            metric = with_ridge(within, self.ridge)
        else:
            signal, metric = within, torch.eye(len(within)).to(within)
        dictionary = shared_dictionary(self.n_bands, self.n_frames, 1.0, within.device)
        size = self.n_frames * self.n_bands
        index, ratios = pursue_ratio(
            dictionary, signal[:size, :size], metric[:size, :size], self.n_atoms
        )
        if not ratios.isfinite().all():
            raise InputError(
                f"The data support only {int(ratios.isfinite().sum())} independent atoms, "
                f"not {self.n_atoms}. Lower n_atoms."
            )
        shapes = torch.block_diag(dictionary.atoms(index), torch.eye(len(within) - size).to(within))
        pair = (shapes @ part @ shapes.T for part in (signal, metric))
        mixing = discriminants(*pair).T[: self.n_atoms]
        variances = (mixing @ shapes @ with_ridge(within, 1e-3) @ shapes.T @ mixing.T).diagonal()
        self.grid = dictionary.parameters[index].float()
        self.mixing = (mixing * variances.rsqrt()[:, None]).float()
        self.steps.zero_()
        self._keep_filters()
        return ratios.double().sum() * statistics["weight"]


def fixed_bank(n_bands: int, n_atoms: int, n_frames: int) -> Tensor:
    """Parameters [atoms, 7] that tile the mel axis with a peak and rising ripples in each place.

    A tile is as wide as its share of the atoms, which keeps them independent. Over several frames,
    tiles divide the window too, and by turns tilt down, stay level and tilt up.
    """
    n_slots = min(n_frames, n_atoms, max(3, math.ceil(n_atoms / n_bands)))
    duration, atoms = n_frames / n_slots, []
    for slot in range(n_slots):
        count = len(range(slot, n_atoms, n_slots))
        rate = (1 - slot % 3) * math.pi / n_frames if n_slots > 1 else 0.0
        time = ((slot + 0.5) * duration - 0.5, duration / 2 if n_frames > 1 else 1.0, rate)
        tiles = torch.arange(count).tensor_split(math.ceil(count / 4))
        for order in range(4):
            for tile in (tile for tile in tiles if order < len(tile)):
                first, span = int(tile[0]) * n_bands / count, len(tile) * n_bands / count
                ripple, phase = order * math.pi / span, order % 2 * math.pi / 2
                atoms.append((first + span / 2 - 0.5, span / 2, ripple, phase, *time))
    return torch.tensor(atoms)


def cepstral_bank(n_bands: int, n_atoms: int) -> Tensor:
    """Parameters [atoms, 7] of the DCT's first cosines, under one envelope as wide as the axis.

    Every atom of `fixed_bank` is local, so neighbours rise and fall together with the spectrum's
    level and tilt. These coefficients are about as uncorrelated as cepstra, which models with
    diagonal covariances need.
    """
    centre, width, one_frame = (n_bands - 1) / 2, n_bands / 2, (0.0, 1.0, 0.0)
    return torch.tensor(
        [
            (centre, width, order * math.pi / n_bands, order % 4 * math.pi / 2, *one_frame)
            for order in range(n_atoms)
        ]
    )
