"""The best path through a chain in which any state may follow any other, as speakers do."""

import torch
from torch import Tensor

from smp_speechbrain.hmm.chain import Alignment


@torch.no_grad()
def viterbi(log_emissions: Tensor, switch_costs: Tensor) -> Alignment:
    """The path [time] through log emissions [time, states] that scores best, and its score.

    Staying is free, and a change of state on entering frame t costs `switch_costs`[t] ≥ 0. All
    changes cost the same, so only the best state need be tried as a predecessor:

        alpha[t, s] = log_emissions[t, s] + max(alpha[t-1, s], max alpha[t-1] − switch_costs[t])

    >>> emissions = torch.tensor([[3.0, 0], [0, 1], [3, 0], [0, 3], [0, 3]])
    >>> viterbi(emissions, torch.full((5,), 2.0)).states.tolist()
    [0, 0, 0, 1, 1]
    """
    alpha = log_emissions.to("cpu", torch.float64, copy=True)
    costs, rows = switch_costs.to(alpha), alpha.unbind()
    for previous, row, cost in zip(rows, rows[1:], costs[1:].tolist(), strict=False):
        row.add_(previous.clamp(min=previous.max().item() - cost))

    best_scores, best_states = (own.tolist() for own in alpha.max(1))
    has_switched = (alpha[:-1] < alpha[:-1].amax(1, keepdim=True) - costs[1:, None]).numpy()
    path = [best_states[-1]]
    for t in reversed(range(len(alpha) - 1)):
        path.append(best_states[t] if has_switched[t, path[-1]] else path[-1])
    device = log_emissions.device
    return Alignment(alpha.new_tensor(best_scores[-1]), torch.tensor(path[::-1], device=device))
