"""MALCOM X on real-valued frames, and MALCOM on codes."""

from typing import Any

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.malcom.continuity import ContinuityModel, Solution
from smp_speechbrain.malcom.solver import Bound
from smp_speechbrain.malcom.start import phases
from smp_speechbrain.mixture.batch import Batch, require_features
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.module import full_precision, require_at_least

WARM_UP_EPOCHS = 3


class MalcomX(ContinuityModel):
    """A Gaussian `mixture` whose weights follow a smooth hidden path.

    It scores any features [batch, time, D]; set `frame_rate_hz` to theirs. A `mixture` that
    was trained elsewhere is used as it is. An `acoustic_scale` below 1 tempers the densities, which
    gives the path more say; scores are then no longer log-likelihoods.

    >>> generator = torch.Generator().manual_seed(0)
    >>> slow = torch.sin(torch.arange(800) / 12).view(4, 200, 1)
    >>> feats = slow + 0.1 * torch.randn(4, 200, 1, generator=generator)
    >>> model = MalcomX(n_components=6, n_dimensions=2).fit(feats)
    >>> shuffled = feats[:, torch.randperm(200, generator=generator)]
    >>> bool((model.log_prob(feats) > model.log_prob(shuffled)).all())
    True
    """

    def __init__(
        self,
        n_components: int = 64,
        n_dimensions: int = 8,
        cutoff_hz: float = 8.0,
        frame_rate_hz: float = 100.0,
        n_mean_points: int = 1,
        covariance: str = "diagonal",
        shrinkage: float = 0.0,
        variance_floor: float = 1e-3,
        frames_per_component: int = 0,
        solver_steps: int = 8,
        solver_rounds: int = 1,
        acoustic_scale: float = 1.0,
        mixture: GaussianMixture | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(
            n_dimensions, cutoff_hz, frame_rate_hz, n_mean_points, solver_steps, solver_rounds
        )
        require_at_least(1e-3, acoustic_scale=acoustic_scale)
        self.acoustic_scale, self.trains_mixture = acoustic_scale, mixture is None
        self.mixture = mixture or GaussianMixture(
            n_components, covariance, shrinkage, variance_floor, frames_per_component, seed=seed
        )

    def settings(self) -> dict[str, Any]:
        """A mixture that is trained here is described by the arguments that it was built from."""
        settings = super().settings()
        if not self.trains_mixture:
            return settings
        of_mixture = self.mixture.settings()
        shared = {name: of_mixture[name] for name in settings if name in of_mixture}
        return settings | shared | {"mixture": None}

    def log_emissions(self, frames: Tensor) -> Tensor:
        require_features(frames)
        return self.mixture.log_densities(frames).mul_(self.acoustic_scale)

    @full_precision()
    def class_score(self, batch: Batch) -> Tensor:
        """At the solved paths, ∂ evidence / ∂ log p(frame | c) is the posterior of component c."""
        if not self.mixture.means.requires_grad:
            return self.sequence_scores(batch)
        rows = batch.frame_weights.nonzero()[:, 0]
        log_emissions = self.log_emissions(batch.frames.index_select(0, rows))
        with torch.no_grad():
            problem = self.problem(batch, rows, log_emissions.detach(), self.biases)
            bound = problem.bound(self.solve(problem))
        change = (bound.posteriors * (log_emissions - log_emissions.detach())).sum(1)
        return problem.total(bound) + problem.basis.sum_frames(change)

    def log_prior(self) -> Tensor:
        if not self.trains_mixture:
            return super().log_prior()
        return super().log_prior() + self.acoustic_scale * self.mixture.log_prior()

    def _initialize(self, sample: Batch) -> None:
        if self.trains_mixture and self.n_mean_points > 1:  # a component for each stretch of a word
            self.mixture.initialize(sample)
            size = len(self.mixture.weights)
            stretches = torch.nn.functional.one_hot((phases(sample) * size).long(), size)
            stretches = stretches * sample.frame_weights[:, None]
            self.mixture.start_from(self.mixture.baum_welch_statistics(sample.frames, stretches))
        elif self.trains_mixture:
            self.mixture.fit_batches([sample], WARM_UP_EPOCHS)
        self._start_map(sample)

    def _emission_statistics(self, solution: Solution, bound: Bound) -> Statistics:
        if not self.trains_mixture:
            return {}
        frames = solution.batch.frames.index_select(0, solution.rows)
        return {"sums": self.mixture.baum_welch_statistics(frames, bound.posteriors)}

    def _trained(self) -> list[Tensor]:
        mixture = [self.mixture.weights, self.mixture.means, self.mixture.covariances]
        return super()._trained() + (mixture if self.trains_mixture else [])

    def _maximize(self, statistics: Statistics) -> None:
        super()._maximize(statistics)
        if self.trains_mixture:
            self.mixture.maximize(statistics["sums"])


class Malcom(ContinuityModel):
    """MALCOM X with one-hot emissions: a model of integer codes [batch, time].

    The codes run from 0 to `n_components` − 1. For text, set `frame_rate_hz` to 1, so that
    `cutoff_hz` is in cycles a token.

    >>> codes = (torch.arange(600) // 20 % 4).view(3, 200)
    >>> model = Malcom(n_components=4, n_dimensions=2).fit(codes)
    >>> restless = (torch.arange(200) % 4)[None]
    >>> bool(model.log_prob(codes[:1]) > model.log_prob(restless))
    True
    """

    def __init__(
        self,
        n_components: int = 64,
        n_dimensions: int = 8,
        cutoff_hz: float = 8.0,
        frame_rate_hz: float = 100.0,
        n_mean_points: int = 1,
        solver_steps: int = 8,
        solver_rounds: int = 1,
    ) -> None:
        super().__init__(
            n_dimensions, cutoff_hz, frame_rate_hz, n_mean_points, solver_steps, solver_rounds
        )
        require_at_least(1, n_components=n_components)
        self.n_components = n_components

    def log_emissions(self, frames: Tensor) -> Tensor:
        if frames.dim() != 1 or ((frames < 0) | (frames >= self.n_components)).any():
            raise InputError(
                f"Malcom takes integer codes from 0 to {self.n_components - 1}. "
                "Raise n_components, or use MalcomX for features."
            )
        impossible = torch.full((len(frames), self.n_components), -1e4, device=frames.device)
        return impossible.scatter_(1, frames[:, None], 0)

    def _initialize(self, sample: Batch) -> None:
        self._start_map(sample)
