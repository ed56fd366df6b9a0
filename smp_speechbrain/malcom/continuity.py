"""The continuity map: what MALCOM and MALCOM X share."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import torch
from torch import Tensor

from smp_speechbrain.malcom.basis import PathBasis
from smp_speechbrain.malcom.solver import Bound, Gaussian, PathProblem
from smp_speechbrain.malcom.start import start_by_continuity, start_by_time
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel, Statistics, add_up
from smp_speechbrain.mixture.kernels import chunk_size, normalize_, outer
from smp_speechbrain.mixture.module import full_precision, require_at_least, require_choice

MAP_PRIOR = 0.1  # the precision of a Gaussian prior on each slope; it keeps rare codes finite
MAX_STEP = 1.5
MAX_RETRIES = 3


class Solution(NamedTuple):
    """A batch's `problem` over the frames `rows` that have weight, and its `posterior`."""

    batch: Batch
    rows: Tensor
    problem: PathProblem
    posterior: Gaussian


class ContinuityModel(EMModel):
    """Mixture weights that follow a smooth hidden path: P(c | x) = softmax(biases + slopes·x).

    Paths have `n_dimensions`, and little energy above `cutoff_hz` at `frame_rate_hz`. With
    `n_mean_points` above 1 they scatter around a `mean_path`, stretched to each sequence's length,
    which lets a model tell a word from its reverse. A subclass gives `log_emissions`.
    """

    biases: Tensor
    slopes: Tensor
    mean_path: Tensor
    accepted: Tensor
    retries: Tensor

    def __init__(
        self,
        n_dimensions: int,
        cutoff_hz: float,
        frame_rate_hz: float,
        n_mean_points: int,
        solver_steps: int,
        solver_rounds: int,
    ) -> None:
        super().__init__()
        require_at_least(1, n_dimensions=n_dimensions, n_mean_points=n_mean_points)
        require_at_least(1, solver_steps=solver_steps, solver_rounds=solver_rounds)
        require_at_least(1e-3, cutoff_hz=cutoff_hz, frame_rate_hz=frame_rate_hz)
        self.n_dimensions, self.n_mean_points = n_dimensions, n_mean_points
        self.spacing = max(1, round(frame_rate_hz / (2 * cutoff_hz)))
        self.solver_steps, self.solver_rounds = solver_steps, solver_rounds
        self.declare("biases", "slopes", "mean_path", "accepted")
        self.register_buffer("retries", torch.tensor(0))

    @property
    def initialized(self) -> bool:
        return self.slopes.numel() > 0

    def log_emissions(self, frames: Tensor) -> Tensor:
        """The emission log-likelihoods of Eq. 3, log p(frame | component): [n, C]."""
        raise NotImplementedError

    def fit(
        self,
        feats: Tensor,
        lengths: Tensor | None = None,
        weights: Tensor | None = None,
        max_iter: int = 15,
        tol: float = 1e-3,
    ) -> Self:
        """Train on padded sequences with relative lengths, and optional weights [batch, time]."""
        return self.fit_batches([Batch.from_padded(feats, lengths, weights)], max_iter, tol)

    def log_prob(
        self,
        feats: Tensor,
        lengths: Tensor | None = None,
        weights: Tensor | None = None,
        score: str = "evidence",
    ) -> Tensor:
        """A lower bound [batch] on the log `evidence` of Eq. 5, or Eq. 11's `best_path` score."""
        require_choice("score", score, ("evidence", "best_path"))
        batch = Batch.from_padded(feats, lengths, weights)
        return self.sequence_scores(batch, score == "best_path").float()

    def forward(self, feats: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The same as `log_prob`."""
        return self.log_prob(feats, lengths)

    def path(
        self, feats: Tensor, lengths: Tensor | None = None, weights: Tensor | None = None
    ) -> Tensor:
        """The mean path given the frames, [batch, time, map dimensions]; zero on padding."""
        batch = Batch.from_padded(feats, lengths, weights)
        path = batch.pad(self.frame_paths(batch))
        return torch.nn.functional.pad(path, (0, 0, 0, feats.shape[1] - path.shape[1]))

    @torch.no_grad()
    @full_precision()
    def sequence_scores(self, batch: Batch, best_path: bool = False) -> Tensor:
        """The evidence or the best-path score of each sequence, [B]."""
        return torch.cat([self.score(problem, best_path) for *_, problem in self.problems(batch)])

    def class_score(self, batch: Batch) -> Tensor:
        """The evidence [B], with its gradient in any of the emissions' parameters that need one."""
        return self.sequence_scores(batch)

    def score(self, problem: PathProblem, best_path: bool = False) -> Tensor:
        """Solve a problem, and return the evidence or best-path score of its sequences."""
        if best_path:
            return problem.path_scores(problem.best_path(3 * self.solver_steps // 2))
        return problem.total(problem.bound(self.solve(problem)))

    def solve(self, problem: PathProblem) -> Gaussian:
        """The variational posterior of a problem's knots."""
        return problem.posterior(self.solver_steps, self.solver_rounds)

    @torch.no_grad()
    @full_precision()
    def frame_paths(self, batch: Batch) -> Tensor:
        """The path at every frame, weighted or not, [N, d]."""
        paths = []
        for part, _, _, posterior in self.solutions(batch):
            rows = torch.arange(len(part.frames), device=part.frames.device)
            paths.append(
                PathBasis(part, self.spacing, rows, posterior.means.dtype).to_frames(
                    posterior.means
                )
            )
        return torch.cat(paths)

    @torch.no_grad()
    @full_precision()
    def frame_posteriors(self, batch: Batch) -> Tensor:
        """P(c | frame, path) times the frame's weight, [N, C]."""
        return torch.cat(
            [
                _every_row(part, rows, problem.bound(posterior).posteriors)
                for part, rows, problem, posterior in self.solutions(batch)
            ]
        )

    def frame_units(self, batch: Batch) -> Tensor:
        """Each frame's most probable component in its context, [N]."""
        return self.frame_posteriors(batch).argmax(1)

    def solutions(self, batch: Batch) -> Iterator[Solution]:
        """Solve the batch, in parts that fit the cache."""
        for part, rows, problem in self.problems(batch):
            yield Solution(part, rows, problem, self.solve(problem))

    def problems(self, batch: Batch) -> Iterator[tuple[Batch, Tensor, PathProblem]]:
        """Each part of the batch, its rows that have weight, and its path problem."""
        self.require_fitted()
        for part in self.parts(batch):
            rows = part.frame_weights.nonzero()[:, 0]
            log_emissions = self.log_emissions(part.frames.index_select(0, rows))
            yield part, rows, self.problem(part, rows, log_emissions, self.biases)

    def parts(self, batch: Batch) -> Iterator[Batch]:
        """Runs of whole sequences."""
        width = 2 * max(len(self.biases), self.n_dimensions**2)
        part = batch.starts // chunk_size(width, batch.frames.device)
        index = torch.arange(len(batch), device=part.device)
        for run in index.split(part.unique_consecutive(return_counts=True)[1].tolist()):
            yield batch if len(run) == len(batch) else batch.select(run)

    def problem(
        self, batch: Batch, rows: Tensor, log_evidence: Tensor, biases: Tensor
    ) -> PathProblem:
        """The path problem of the frames `rows`, from their emission log-likelihoods [n, C]."""
        dtype = log_evidence.dtype
        basis = PathBasis(batch, self.spacing, rows, dtype)
        prior_means = self._interpolation(basis) @ self.mean_path
        tensors = (batch.frame_weights[rows], biases, self.slopes, prior_means)
        return PathProblem(basis, log_evidence, *(tensor.to(dtype) for tensor in tensors))

    def _interpolation(self, basis: PathBasis) -> Tensor:
        """Weights [K, points] that interpolate the mean path at each knot."""
        points = torch.arange(self.n_mean_points, device=self.slopes.device)
        place = basis.knot_phase.double()[:, None] * (self.n_mean_points - 1)
        return (1 - (place - points).abs()).clamp(min=0)

    def _start_map(self, sample: Batch) -> None:
        posteriors = self.log_emissions(sample.frames)
        normalize_(posteriors, sample.frame_weights)
        shares = posteriors.sum(0).double() + 0.1
        shares = shares / shares.sum()
        if self.n_mean_points > 1:
            start = start_by_time(sample, posteriors, self.n_dimensions, self.n_mean_points)
        else:
            start = start_by_continuity(sample, posteriors, shares, self.n_dimensions, self.spacing)
        # Contiguous, as a loaded model's are, so that both round alike.
        offsets, self.slopes, self.mean_path = (part.contiguous() for part in start)
        self.biases = shares.log() + offsets
        self.retries = torch.zeros_like(self.retries)

    def _accumulate(self, batch: Batch) -> Statistics:
        return add_up(self._statistics(solution) for solution in self.solutions(batch))

    def _statistics(self, solution: Solution) -> Statistics:
        problem, posterior = solution.problem, solution.posterior
        bound = problem.bound(posterior)
        points = torch.cat([torch.ones_like(bound.path[:, :1]), bound.path], 1)  # [1, x]
        cross_moments = (bound.variances * bound.mean_slopes[:, None]).sum(2)  # V z
        interpolation = self._interpolation(problem.basis)
        # Knots that no frame informs only repeat the prior.
        informed = 1 - posterior.covariances.diagonal(0, -2, -1).mean(1, keepdim=True).double()
        offsets = posterior.means.double() - problem.prior_means
        statistics = {
            "observed": bound.posteriors.T @ points,
            "expected": bound.priors.T @ outer(points).flatten(1),
            "variances": bound.priors.T @ bound.variances.flatten(1),
            "cross_moments": bound.priors.T @ cross_moments,
            "mean_path_curvature": interpolation.T @ (interpolation * informed),
            "mean_path_gradient": interpolation.T @ offsets,
            "log_likelihood": problem.total(bound).sum(),
            "weight": problem.weights.sum(dtype=torch.float64),
        }
        statistics |= self._emission_statistics(solution, bound)
        return {name: value.double() for name, value in statistics.items()}

    def _emission_statistics(self, solution: Solution, bound: Bound) -> Statistics:
        return {}

    def converged(self, tol: float) -> bool:
        return int(self.retries) >= MAX_RETRIES if self.retries else super().converged(tol)

    def log_prior(self) -> Tensor:
        """What the priors on the parameters add to the objective."""
        return -0.5 * MAP_PRIOR * self.slopes.square().sum()

    def _trained(self) -> list[Tensor]:
        return [self.biases, self.slopes, self.mean_path]

    def _update(self, statistics: Statistics) -> Tensor:
        """Step on, or go half the way back if the last step lowered the objective."""
        objective = statistics["log_likelihood"] + self.log_prior()
        best = self.history[-1] * statistics["weight"] if len(self.history) else objective
        if objective >= best:
            self.accepted = torch.cat([tensor.flatten() for tensor in self._trained()])
            self.retries = torch.zeros_like(self.retries)
            self._maximize(statistics)
            return objective
        self.retries = self.retries + 1
        sizes = [tensor.numel() for tensor in self._trained()]
        for tensor, old in zip(self._trained(), self.accepted.split(sizes), strict=True):
            tensor.lerp_(old.view(tensor.shape), 0.5 if self.retries < MAX_RETRIES else 1.0)
        return best

    def _maximize(self, statistics: Statistics) -> None:
        """One Newton step on the bound for each component's bias and slope, and the mean path."""
        step = self._map_step(statistics)
        self.biases, self.slopes = self.biases + step[:, 0], self.slopes + step[:, 1:]
        curvature = statistics["mean_path_curvature"] + torch.eye(self.n_mean_points).to(step)
        gradient = statistics["mean_path_gradient"]
        self.mean_path = self.mean_path + torch.linalg.solve(curvature, gradient)

    def _map_step(self, statistics: Statistics) -> Tensor:
        """The damped step [C, 1 + d] in each component's bias and slope, up to `MAX_STEP`."""
        size = self.n_dimensions
        expected = statistics["expected"].view(-1, size + 1, size + 1)
        variances = statistics["variances"].view(-1, size, size)

        gradient = statistics["observed"] - expected[:, 0]
        # The gradient of ½ (m − z)ᵀ V (m − z) is V m − V z.
        of_inflation = (variances @ self.slopes[..., None])[..., 0] - statistics["cross_moments"]
        gradient[:, 1:] -= of_inflation
        gradient[:, 1:] -= MAP_PRIOR * self.slopes

        curvature = expected.clone()
        curvature[:, 1:, 1:] += variances
        curvature.diagonal(0, -2, -1).add_(1.0)
        step = torch.linalg.solve(curvature, gradient)
        return step / (step.norm(dim=1, keepdim=True) / MAX_STEP).clamp(min=1)


def _every_row(batch: Batch, rows: Tensor, values: Tensor) -> Tensor:
    """Values of the frames `rows`, with zeros for the batch's other frames."""
    return values.new_zeros(len(batch.frames), *values.shape[1:]).index_copy_(0, rows, values)
