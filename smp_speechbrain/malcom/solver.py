"""Finding paths, and bounding the evidence of Eq. 5.

The knots have the prior θ ~ N(mean, I), and P(c | x) = softmax(b + m·x). The best path maximises

    Σₜ log Σ_c p(aₜ | c) P(c | xₜ) − ½ |θ − mean|²                              (Eqs. 4 and 10)

For the evidence, each knot gets a Gaussian variational posterior, which gives frame t a covariance
V. `equations.evidence_lower_bound` derives the bound. It differs from the formula above by a KL
term, and by half of each logit's variance, ½ (m − z)ᵀ V (m − z), in the softmax's denominator. Here
z is the frame's mean slope. The best path is the case V = 0, so one ascent serves both.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.malcom.basis import PathBasis
from smp_speechbrain.mixture.kernels import exp_relative_, normalize_, outer

MEMORY = 4  # pairs that the quasi-Newton step remembers
MAX_LOG_INFLATION = 30.0
# The Fisher curvature of a saturated softmax is far too low; that of a softened one is safe.
START_TEMPERATURE = 1.5


class Gaussian(NamedTuple):
    """The knots' variational posterior: `means` [K, d], `precisions`, `covariances` [K, d, d]."""

    means: Tensor
    precisions: Tensor
    covariances: Tensor


class Uncertainty(NamedTuple):
    """What the posterior's covariances mean for n frames.

    log_inflation  [n, C]     ½ (m − z)ᵀ V (m − z), which the softmax's denominator gains
    variances      [n, d, d]  V, the path's covariance
    mean_slopes    [n, d]     z, the mean of m under P(c | x)
    """

    log_inflation: Tensor
    variances: Tensor
    mean_slopes: Tensor


class Bound(NamedTuple):
    """The bound's terms for n frames and K knots, and what its gradients need.

    frame_scores  [n]        each frame's term, before its weight
    knot_scores   [K]        minus each knot's KL divergence from its prior
    path          [n, d]     the path's mean
    variances     [n, d, d]  and `mean_slopes` [n, d], as in `Uncertainty`
    posteriors    [n, C]     P(c | a, x), times the frame's weight
    priors        [n, C]     each component's share of the softmax's denominator, times that weight
    """

    frame_scores: Tensor
    knot_scores: Tensor
    path: Tensor
    variances: Tensor
    mean_slopes: Tensor
    posteriors: Tensor
    priors: Tensor


class PathProblem:
    """The paths of a batch. Every sequence takes the same steps, each with its own step size.

    `log_evidence` [n, C] holds the emission log-likelihoods, log p(a | c). `weights` [n] scale the
    frames' terms, `biases` [C] or [n, C] and `slopes` [C, d] are the map, and `prior_means` [K, d]
    is the knots' prior mean.
    """

    def __init__(
        self,
        basis: PathBasis,
        log_evidence: Tensor,
        weights: Tensor,
        biases: Tensor,
        slopes: Tensor,
        prior_means: Tensor,
    ) -> None:
        self.basis, self.log_emissions, self.weights = basis, log_evidence, weights
        self.biases, self.slopes, self.prior_means = biases, slopes, prior_means
        self.slope_products = outer(slopes).flatten(1)
        # One product with [1, m] gives a softmax's total and its mean slope. BLAS is several times
        # as fast when the columns fill its registers.
        columns = torch.cat([torch.ones_like(slopes[:, :1]), slopes], 1)
        self.ones_and_slopes = torch.nn.functional.pad(columns, (0, -columns.shape[1] % 16))
        self.relative_emissions = log_evidence.clone()
        exp_relative_(self.relative_emissions)

    def best_path(self, steps: int) -> Tensor:
        """The knots [K, d] of Eq. 10."""
        knots = self.prior_means
        for share in (steps // 2, steps - steps // 2):
            start = _gaussian(knots, self._precisions(self._knot_logits(knots)))
            knots = ascend(self.objective, start, self.basis, share)
        return knots

    def posterior(self, steps: int, rounds: int) -> Gaussian:
        """The variational posterior. Its means and its covariances raise the bound by turns."""
        start = _gaussian(self.prior_means, self._precisions(self._knot_logits(self.prior_means)))
        knots = ascend(self.objective, start, self.basis, steps)
        posterior = _gaussian(knots, self._precisions(self._knot_logits(knots) / START_TEMPERATURE))
        for done in range(rounds):
            log_inflation = self._uncertainty(posterior).log_inflation
            inflation = log_inflation.clamp_(max=MAX_LOG_INFLATION).exp_()
            objective = partial(self.objective, inflation=inflation)
            knots = ascend(objective, posterior, self.basis, steps)
            log_inflation = self._uncertainty(posterior._replace(means=knots)).log_inflation
            target = self._precisions(log_inflation.add_(self._knot_logits(knots)))
            posterior = _gaussian(knots, posterior.precisions.lerp(target, 0.3 if done else 0.5))
        return posterior

    def objective(self, knots: Tensor, inflation: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each sequence's log p(A, X) [B], less a constant, and its gradient [K, d].

        These are Eqs. 4 and 15, with the prior's terms. For a softmax, Eq. 15 is the mean slope
        under P(c | a, x) less that under P(c | x). With `inflation` [n, C] on the terms of the
        softmax's denominator, the objective is the bound as a function of the posterior's means.
        """
        shares = self._knot_logits(knots)
        exp_relative_(shares)  # now proportional to P(c | x)
        # In both products, column 0 is a sum over components, and the next d are sums of slopes.
        prior_sums = (shares if inflation is None else shares * inflation) @ self.ones_and_slopes
        posterior_sums = shares.mul_(self.relative_emissions) @ self.ones_and_slopes
        prior_total, posterior_total = prior_sums[:, 0], posterior_sums[:, 0]

        likelihoods = (posterior_total / prior_total).clamp_(min=1e-37)
        frame_scores = likelihoods.log_().mul_(self.weights)
        offsets = knots - self.prior_means
        value = self.basis.sum_frames(frame_scores.double())
        value -= 0.5 * self.basis.sum_knots(offsets.square().sum(1).double())

        posterior_means = posterior_sums.mul_((self.weights / posterior_total)[:, None])
        prior_scale = (self.weights / prior_total)[:, None]
        differences = posterior_means.addcmul_(prior_sums, prior_scale, value=-1)
        path_gradient = differences[:, 1 : 1 + knots.shape[1]]
        return value, self.basis.to_knots(path_gradient) - offsets

    def path_scores(self, knots: Tensor) -> Tensor:
        """Eq. 11 for each sequence [B], without the prior's normalising constant."""
        logits = self._knot_logits(knots)
        frame_scores = normalize_(logits + self.log_emissions) - normalize_(logits)  # Eq. 2
        penalty = self.basis.sum_knots((knots - self.prior_means).square().sum(1).double())
        return self.basis.sum_frames(frame_scores.double() * self.weights) - 0.5 * penalty

    def bound(self, posterior: Gaussian) -> Bound:
        """The terms of `equations.evidence_lower_bound`, the bound on Eq. 5."""
        path = self.basis.to_frames(posterior.means)
        log_inflation, variances, mean_slopes = self._uncertainty(posterior)
        logits = self._logits(path)
        # Both start as logs, and `normalize_` turns them into weighted probabilities.
        priors = log_inflation.add_(logits)
        posteriors = logits.add_(self.log_emissions)
        frame_scores = normalize_(posteriors, self.weights) - normalize_(priors, self.weights)

        log_roots = torch.linalg.cholesky_ex(posterior.precisions).L.diagonal(0, -2, -1).log()
        offsets = posterior.means - self.prior_means
        second_moments = offsets.square() + posterior.covariances.diagonal(0, -2, -1)
        knot_scores = (0.5 * (1 - second_moments) - log_roots).sum(1)
        return Bound(frame_scores, knot_scores, path, variances, mean_slopes, posteriors, priors)

    def total(self, bound: Bound) -> Tensor:
        """The bound for each sequence, [B]."""
        frames = self.basis.sum_frames(bound.frame_scores.double() * self.weights)
        return frames + self.basis.sum_knots(bound.knot_scores.double())

    def _logits(self, path: Tensor) -> Tensor:
        return torch.addmm(self.biases, path, self.slopes.T)

    def _knot_logits(self, knots: Tensor) -> Tensor:
        return self._logits(self.basis.to_frames(knots))

    def _mean_slopes(self, shares: Tensor) -> Tensor:
        return (shares @ self.ones_and_slopes)[:, 1 : 1 + self.slopes.shape[1]].contiguous()

    def _precisions(self, logits: Tensor) -> Tensor:
        """I + Σₜ B² Cov(m) for each knot, [K, d, d], under the softmax of logits [n, C]."""
        normalize_(logits)
        shares = logits  # normalised in place
        mean, size = self._mean_slopes(shares), self.slopes.shape[1]
        fisher = (shares @ self.slope_products).view(len(mean), size, size)
        fisher.addcmul_(mean[:, :, None], mean[:, None, :], value=-1)
        precisions = self.basis.to_knots(fisher.mul_(self.weights[:, None, None]), squared=True)
        precisions.diagonal(0, -2, -1).add_(1)
        return precisions

    def _uncertainty(self, posterior: Gaussian) -> Uncertainty:
        shares = self._knot_logits(posterior.means)
        normalize_(shares)
        mean_slopes = self._mean_slopes(shares)
        variances = self.basis.to_frames(posterior.covariances, squared=True)
        # ½ (m − z)ᵀ V (m − z) = ½ (zᵀ V z + mᵀ V m) − mᵀ V z, which is two matrix products.
        cross_moments = (variances * mean_slopes[:, None]).sum(2)  # V z
        of_mean_slope = (cross_moments * mean_slopes).sum(1, keepdim=True)
        squares = torch.addmm(of_mean_slope, variances.flatten(1), self.slope_products.T)
        log_inflation = squares.addmm_(cross_moments, self.slopes.T, beta=0.5, alpha=-1)
        return Uncertainty(log_inflation, variances, mean_slopes)


def _gaussian(means: Tensor, precisions: Tensor) -> Gaussian:
    return Gaussian(means, precisions, torch.linalg.inv_ex(precisions).inverse.contiguous())


def ascend(
    objective: Callable[[Tensor], tuple[Tensor, Tensor]],
    start: Gaussian,
    basis: PathBasis,
    steps: int,
) -> Tensor:
    """L-BFGS for all the sequences at once, preconditioned by the covariances of `start`.

    A step costs one evaluation. A sequence that it does not improve stays where it is, learns the
    curvature from the attempt, and halves its step.
    """

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return basis.sum_knots(torch.linalg.vecdot(a, b))

    def each(values: Tensor) -> Tensor:
        return values.index_select(0, basis.knot_sequence)[:, None]

    knots = start.means
    value, gradient = objective(knots)
    size = torch.ones_like(value, dtype=knots.dtype)
    memory: list[tuple[Tensor, Tensor, Tensor]] = []
    for _ in range(steps):
        direction, amounts = gradient.clone(), []
        for move, change, scale in reversed(memory):
            amounts.append(scale * dot(move, direction))
            direction.addcmul_(each(amounts[-1]), change, value=-1)
        direction = (start.covariances * direction[:, None]).sum(2)
        for move, change, scale in memory:
            direction.addcmul_(each(amounts.pop() - scale * dot(change, direction)), move)
        move = direction.mul_(each(size))
        new_value, new_gradient = objective(knots + move)
        change = gradient - new_gradient
        curvature = dot(move, change)
        memory = [*memory[1 - MEMORY :], (move, change, (1 / curvature).where(curvature > 1e-6, 0))]
        better = new_value >= value
        knots = knots + each(better) * move
        gradient = torch.where(each(better), new_gradient, gradient)
        value = torch.where(better, new_value, value)
        size = torch.where(better, 2 * size, 0.5 * size).clamp_(max=1)
    return knots
