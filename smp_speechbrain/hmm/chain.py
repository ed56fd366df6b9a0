"""Batched inference in left-to-right chains.

A path starts in the first state, stays or steps to the next at each frame, and leaves the last
state after the last frame. A sequence with fewer frames than states cannot get that far, so it
leaves from any state that it reaches. Every function takes

    log_emissions  [batch, time, states]  anything, NaN included, on padding
    log_stay       [batch, states]        log self-loop probability; leaving has 1 - stay
    n_frames       [batch]                from 1 to time

A path that spends d frames in a state pays stay**d * (leave / stay) there. The first factor joins
the emissions and the second waits until the end, which leaves two operations a frame:

    alpha[t, s] = log_emissions[t, s] + log_stay[s] + merge(alpha[t-1, s], alpha[t-1, s-1])

with merge = logaddexp to sum over paths, or max for the best one. The way back is linear: each
state hands its posterior to its two predecessors in proportion to their alpha.

The loops run over frames because a loop over states with `logcumsumexp` takes three to four times
as long on a CPU for batches of hundreds.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

# Stay probabilities of exactly 0 and 1 would make leave / stay infinite or zero.
LOG_STAY_RANGE = (-1e4, -1e-30)
# Smaller posteriors become zero: subnormal floats slow down every product that they enter.
NEGLIGIBLE = 1e-18


class Posterior(NamedTuple):
    """`log_likelihood` [batch], and `occupancy` [batch, time, states], zero on padding."""

    log_likelihood: Tensor
    occupancy: Tensor


class Alignment(NamedTuple):
    """The best path's `score` [batch], and its `states` [batch, time], -1 on padding."""

    score: Tensor
    states: Tensor


def forward_score(log_emissions: Tensor, log_stay: Tensor, n_frames: Tensor) -> Tensor:
    """The log-likelihood [batch], differentiable once in the emissions and in `log_stay`.

    >>> half = torch.tensor([[0.5, 0.5]]).log()  # two paths, of three transitions each
    >>> forward_score(torch.zeros(1, 3, 2), half, torch.tensor([3])).exp()
    tensor([0.2500])
    """
    return _ForwardScore.apply(log_emissions, log_stay, n_frames)


@torch.no_grad()
def forward_backward(log_emissions: Tensor, log_stay: Tensor, n_frames: Tensor) -> Posterior:
    """The log-likelihood, and each state's posterior at each frame.

    >>> half = torch.tensor([[0.5, 0.5]]).log()
    >>> forward_backward(torch.zeros(1, 3, 2), half, torch.tensor([3])).occupancy[0].tolist()
    [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]
    """
    dtype = _result_type(log_emissions)
    alpha, endings = _forward(log_emissions, log_stay, n_frames, torch.logaddexp)
    occupancy = _smooth(alpha, endings, n_frames, dtype)
    return Posterior(endings.logsumexp(0).to(dtype), occupancy)


@torch.no_grad()
def viterbi(log_emissions: Tensor, log_stay: Tensor, n_frames: Tensor) -> Alignment:
    """The most probable path, and its joint log-probability with the frames.

    >>> emissions = torch.tensor([[[0.9, 0.1], [0.8, 0.2], [0.3, 0.7], [0.0, 0.0]]]).log()
    >>> viterbi(emissions, torch.full((1, 2), -0.7), torch.tensor([3])).states.tolist()
    [[0, 0, 1, -1]]
    """
    alpha, endings = _forward(log_emissions, log_stay, n_frames, torch.maximum)
    score, last_state = endings.max(0)
    padding = torch.arange(len(alpha), device=alpha.device)[:, None] >= n_frames.to(alpha.device)
    stepped = (alpha[:-1, :-1] > alpha[:-1, 1:]).logical_and_(~padding[1:, None])
    path = [last_state[None]]
    for frame in reversed(stepped.view(torch.uint8).unbind()):
        path.append(path[-1] - frame.gather(0, path[-1]))
    states = torch.cat(path[::-1]).masked_fill_(padding, -1)
    return Alignment(score.to(_result_type(log_emissions)), states.T.contiguous())


class _ForwardScore(torch.autograd.Function):
    """The gradient of a log-likelihood is an expected count, so no frame enters the graph."""

    @staticmethod
    def forward(ctx: Any, log_emissions: Tensor, log_stay: Tensor, n_frames: Tensor) -> Tensor:
        alpha, endings = _forward(log_emissions, log_stay, n_frames, torch.logaddexp)
        ctx.save_for_backward(alpha, endings, log_stay, n_frames)
        return endings.logsumexp(0).to(_result_type(log_emissions))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        alpha, endings, log_stay, n_frames = ctx.saved_tensors
        occupancy = _smooth(alpha, endings, n_frames, gradient.dtype)
        visited = _end_posterior(endings).flip(0).cumsum(0).flip(0).T
        leave = -log_stay.to(alpha.dtype).clamp(*LOG_STAY_RANGE).expm1()
        # d log(leave / stay) / d log(stay) = -1 / leave
        by_stay = occupancy.sum(1) - visited / leave
        return occupancy.mul_(gradient[:, None, None]), by_stay * gradient[:, None], None


def _forward(
    log_emissions: Tensor, log_stay: Tensor, n_frames: Tensor, merge: Callable[..., Tensor]
) -> tuple[Tensor, Tensor]:
    """Alpha [time, 1 + states, batch], and the score of ending in each state [states, batch].

    Alpha's extra first row stands for the missing predecessor of the first state. It is float64
    where the device allows: rescaling each frame would not save float32, since the only paths
    that can finish may lie thousands of nats under the frame's best.
    """
    batch, time, n_states = log_emissions.shape
    dtype = torch.float32 if log_emissions.is_mps else torch.float64
    log_stay = log_stay.T.to(dtype).clamp(*LOG_STAY_RANGE).contiguous()
    alpha = log_stay.new_empty(time, 1 + n_states, batch)
    alpha[:, 1:].copy_(log_emissions.permute(1, 2, 0)).add_(log_stay)
    alpha[:, 0] = alpha[0, 2:] = -torch.inf
    same, previous = alpha[:, 1:].unbind(), alpha[:, :-1].unbind()
    for t in range(1, time):
        same[t].add_(merge(same[t - 1], previous[t - 1]))

    n_frames = n_frames.to(alpha.device)
    endings = alpha[n_frames - 1, 1:, torch.arange(batch, device=alpha.device)].T
    endings = endings + (log_stay.expm1().neg().log() - log_stay).cumsum(0)
    endings[:-1].masked_fill_(n_frames >= n_states, -torch.inf)
    return alpha, endings


def _smooth(alpha: Tensor, endings: Tensor, n_frames: Tensor, dtype: torch.dtype) -> Tensor:
    """Occupancy [batch, time, states], handed back from each sequence's last frame."""
    time, (n_states, batch) = len(alpha), endings.shape
    gamma = alpha.new_zeros(time, n_states, batch, dtype=dtype)
    sequences = torch.arange(batch, device=alpha.device)
    gamma[n_frames.to(alpha.device) - 1, :, sequences] = _end_posterior(endings).T.to(dtype)
    # The log odds of having just stepped into each later state are NaN where gamma is zero.
    odds = gamma.new_empty(time, n_states - 1, batch)
    for frames, out in zip(alpha.split(16), odds.split(16), strict=True):  # blocks stay in cache
        out.copy_(frames[:, 1:-1] - frames[:, 2:]).nan_to_num_().clamp_(-43, 43).sigmoid_()
    stepped = odds.unbind()
    states, earlier, later = gamma.unbind(), gamma[:, :-1].unbind(), gamma[:, 1:].unbind()
    for t in range(time - 1, 0, -1):
        moved = later[t] * stepped[t - 1]
        states[t - 1].add_(states[t])
        later[t - 1].sub_(moved)
        earlier[t - 1].add_(moved)
        torch.threshold_(states[t - 1], NEGLIGIBLE, 0)
    return gamma.permute(2, 0, 1).contiguous()


def _end_posterior(endings: Tensor) -> Tensor:
    """Zero throughout for an impossible sequence, which then adds nothing to any statistic."""
    return endings.softmax(0).nan_to_num_()


def _result_type(log_emissions: Tensor) -> torch.dtype:
    return torch.promote_types(log_emissions.dtype, torch.float32)
