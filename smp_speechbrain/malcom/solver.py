"""Finding paths, and bounding the evidence of Eq. 5.

The knots have the prior θ ~ N(mean, I), and P(c | x) = softmax(b + m·x). The best path maximises

    Σₜ log Σ_c p(aₜ | c) P(c | xₜ) − ½ |θ − mean|²                              (Eqs. 4 and 10)

For the evidence, each knot gets a Gaussian q with covariance S, which gives frame t a variance V.
Jensen's inequality, applied to the softmax's numerator and denominator, gives for any point z

    log p(A) ≥ Σₜ [ log Σ_c p(aₜ | c) exp(b_c + m_c·xₜ)
                   − log Σ_c exp(b_c + m_c·xₜ + ½ (m_c − zₜ)ᵀ Vₜ (m_c − zₜ)) ] − KL(q ‖ prior)

It is tightest near z = E[m | x]. The best path is the case V = 0, so one ascent serves both.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.malcom.basis import PathBasis
from smp_speechbrain.mixture.kernels import exp_relative_, normalize_, outer

MEMORY = 4  # pairs that the quasi-Newton step remembers
MAX_LOG_SPREAD = 30.0
# The Fisher curvature of a saturated softmax is far too low; that of a softened one is safe.
START_TEMPERATURE = 1.5


class Gaussian(NamedTuple):
    """A belief about the knots: `means` [K, d], `precisions` and `covariances` [K, d, d]."""

    means: Tensor
    precisions: Tensor
    covariances: Tensor


class Bound(NamedTuple):
    """The bound's terms for n frames and K knots, and what its gradients need.

    frame_scores [n]; knot_scores [K], the negative KL; path [n, d]; variances [n, d, d];
    pivots [n, d], the points z; posteriors and priors [n, C], P(c | a, x) and the denominator's
    shares, both times the frames' weights.
    """

    frame_scores: Tensor
    knot_scores: Tensor
    path: Tensor
    variances: Tensor
    pivots: Tensor
    posteriors: Tensor
    priors: Tensor


class PathProblem:
    """The paths of a batch. Every sequence takes the same steps, each with its own step size.

    `log_evidence` [n, C] is log p(a | c), `weights` [n] scale the frames' terms, `biases` [C] or
    [n, C] and `slopes` [C, d] are the map, and `prior_means` [K, d] is the knots' prior mean.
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
        self.basis, self.log_evidence, self.weights = basis, log_evidence, weights
        self.biases, self.slopes, self.prior_means = biases, slopes, prior_means
        self.squares = outer(slopes).flatten(1)
        # One product with [1, m] gives a softmax's total and its mean slope. BLAS is several times
        # as fast when the columns fill its registers.
        totals = torch.cat([torch.ones_like(slopes[:, :1]), slopes], 1)
        self.totals = torch.nn.functional.pad(totals, (0, -totals.shape[1] % 16))
        self.evidence = log_evidence.clone()
        exp_relative_(self.evidence)

    def with_evidence(self, log_evidence: Tensor, biases: Tensor) -> "PathProblem":
        """The same frames under another speaker's model."""
        return PathProblem(
            self.basis, log_evidence, self.weights, biases, self.slopes, self.prior_means
        )

    def best_path(self, steps: int) -> Tensor:
        """The knots [K, d] of Eq. 10."""
        knots = self.prior_means
        for share in (steps // 2, steps - steps // 2):
            belief = self._belief(knots, self._precisions(self._knot_logits(knots)))
            knots = ascend(self.objective, belief, self.basis, share)
        return knots

    def posterior(self, steps: int, rounds: int) -> Gaussian:
        """A belief that makes the bound high: by turns its means and its covariances are moved."""
        start = self._belief(
            self.prior_means, self._precisions(self._knot_logits(self.prior_means))
        )
        knots = ascend(self.objective, start, self.basis, steps)
        belief = self._belief(knots, self._precisions(self._knot_logits(knots) / START_TEMPERATURE))
        for done in range(rounds):
            inflation = self._log_spread(belief)[0].clamp_(max=MAX_LOG_SPREAD).exp_()
            knots = ascend(partial(self.objective, inflation=inflation), belief, self.basis, steps)
            spread = self._log_spread(belief._replace(means=knots))[0]
            target = self._precisions(spread.add_(self._knot_logits(knots)))
            belief = self._belief(knots, belief.precisions.lerp(target, 0.3 if done else 0.5))
        return belief

    def objective(self, knots: Tensor, inflation: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each sequence's objective [B], less a constant, and its gradient [K, d] (Eq. 15)."""
        shares = self._knot_logits(knots)
        exp_relative_(shares)
        prior = (shares if inflation is None else shares * inflation) @ self.totals
        posterior = shares.mul_(self.evidence) @ self.totals
        scores = (posterior[:, 0] / prior[:, 0]).clamp_(min=1e-37).log_().mul_(self.weights)
        posterior.mul_((self.weights / posterior[:, 0])[:, None])
        pull = posterior.addcmul_(prior, (self.weights / prior[:, 0])[:, None], value=-1)
        offsets = knots - self.prior_means
        value = self.basis.sum_frames(scores.double())
        value -= 0.5 * self.basis.sum_knots(offsets.square().sum(1).double())
        return value, self.basis.to_knots(pull[:, 1 : 1 + knots.shape[1]]) - offsets

    def path_scores(self, knots: Tensor) -> Tensor:
        """Eq. 11 for each sequence [B], without the prior's normalising constant."""
        logits = self._knot_logits(knots)
        scores = normalize_(logits + self.log_evidence) - normalize_(logits)
        penalty = self.basis.sum_knots((knots - self.prior_means).square().sum(1).double())
        return self.basis.sum_frames(scores.double() * self.weights) - 0.5 * penalty

    def bound(self, belief: Gaussian) -> Bound:
        """The lower bound on the log evidence that this belief gives."""
        path = self.basis.to_frames(belief.means)
        priors, variances, pivots = self._log_spread(belief)
        posteriors = self._logits(path)
        priors += posteriors
        posteriors += self.log_evidence
        scores = normalize_(posteriors, self.weights) - normalize_(priors, self.weights)
        log_precision = torch.linalg.cholesky_ex(belief.precisions).L.diagonal(0, -2, -1).log()
        spread = (belief.means - self.prior_means).square() + belief.covariances.diagonal(0, -2, -1)
        knot_scores = (0.5 * (1 - spread) - log_precision).sum(1)
        return Bound(scores, knot_scores, path, variances, pivots, posteriors, priors)

    def total(self, bound: Bound) -> Tensor:
        """The bound for each sequence, [B]."""
        frames = self.basis.sum_frames(bound.frame_scores.double() * self.weights)
        return frames + self.basis.sum_knots(bound.knot_scores.double())

    def _logits(self, path: Tensor) -> Tensor:
        return torch.addmm(self.biases, path, self.slopes.T)

    def _knot_logits(self, knots: Tensor) -> Tensor:
        return self._logits(self.basis.to_frames(knots))

    def _mean_slopes(self, shares: Tensor) -> Tensor:
        return (shares @ self.totals)[:, 1 : 1 + self.slopes.shape[1]].contiguous()

    def _precisions(self, logits: Tensor) -> Tensor:
        """I + Σₜ B² Cov(m) for each knot, [K, d, d], under the softmax of logits [n, C]."""
        normalize_(logits)
        mean, size = self._mean_slopes(logits), self.slopes.shape[1]
        fisher = (logits @ self.squares).view(len(mean), size, size)
        fisher.addcmul_(mean[:, :, None], mean[:, None, :], value=-1)
        precisions = self.basis.to_knots(fisher.mul_(self.weights[:, None, None]), squared=True)
        precisions.diagonal(0, -2, -1).add_(1)
        return precisions

    def _belief(self, knots: Tensor, precisions: Tensor) -> Gaussian:
        return Gaussian(knots, precisions, torch.linalg.inv_ex(precisions).inverse.contiguous())

    def _log_spread(self, belief: Gaussian) -> tuple[Tensor, Tensor, Tensor]:
        """½ (m − z)ᵀ V (m − z) as [n, C], with V [n, d, d] and z [n, d]."""
        shares = self._knot_logits(belief.means)
        normalize_(shares)
        pivots = self._mean_slopes(shares)
        variances = self.basis.to_frames(belief.covariances, squared=True)
        lean = (variances * pivots[:, None]).sum(2)
        spread = torch.addmm(
            (lean * pivots).sum(1, keepdim=True), variances.flatten(1), self.squares.T
        )
        return spread.addmm_(lean, self.slopes.T, beta=0.5, alpha=-1), variances, pivots


def ascend(
    objective: Callable[[Tensor], tuple[Tensor, Tensor]],
    start: Gaussian,
    basis: PathBasis,
    steps: int,
) -> Tensor:
    """L-BFGS for all the sequences at once, preconditioned by the belief's covariances.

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
