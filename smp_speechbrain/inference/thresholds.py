"""The scores above which a speaker is accepted, and how they are chosen."""

import torch
from torch import Tensor

from smp_speechbrain.mixture.module import Configured

# The least thresholds, as shares of the median target score. Enrolled speakers make too easy
# impostors, since the background model is made of their voices.
IDENTIFY_SHARE = 0.55
VERIFY_SHARE = 0.3
FAMILIARITY = 0.07
UNFAMILIAR = 6.0  # nats a frame; another sentence or a codec usually costs less
BANDWIDTH_SHARE = 0.7  # of the training audio's median
FEW_SPEAKERS = (5, 16)  # familiarity counts in full up to the first, and not from the second on


class Thresholds(Configured):
    """Thresholds on a score a frame.

    identify  for the best of all the enrolled speakers
    verify    for one claimed speaker
    pair      for two recordings

    Audio whose bandwidth is under `bandwidth`, in Hz, lacks much of what the model was trained on.

    A background model of a few voices fits an out-of-set speaker badly, which a ratio to it hides.
    A score then loses `familiarity` times however far the background's log-likelihood falls more
    than `UNFAMILIAR` under its `typical` value.
    """

    identify: Tensor
    verify: Tensor
    pair: Tensor
    familiarity: Tensor
    typical: Tensor
    bandwidth: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("identify", "verify", "pair", "familiarity", "typical", "bandwidth"):
            self.register_buffer(name, torch.tensor(0.0))

    def misfit(self, fits: Tensor) -> Tensor:
        """What scores lose, given the background's log-likelihoods a frame."""
        return self.familiarity * (self.typical - UNFAMILIAR - fits).clamp(min=0)

    def fit_identify(self, scores: Tensor, labels: Tensor) -> None:
        """From held-out scores [B, speakers]. Hiding the true speaker imitates an impostor."""
        targets = scores.gather(1, labels[:, None])[:, 0]
        best_others = scores.scatter(1, labels[:, None], -torch.inf).amax(1)
        least = IDENTIFY_SHARE * float(targets.median())
        self.identify.fill_(max(equal_error_threshold(targets, best_others), least))

    def fit_verify(self, trials: Tensor) -> None:
        """From held-out trials [B, 1 + impostors], whose first column is the true speaker."""
        least = VERIFY_SHARE * float(trials[:, 0].median())
        self.verify.fill_(max(equal_error_threshold(trials[:, 0], trials[:, 1:].flatten()), least))

    def fit_pair(self, trials: Tensor) -> None:
        """From such trials against speakers who were each enrolled from one recording."""
        self.pair.fill_(equal_error_threshold(trials[:, 0], trials[:, 1:].flatten()))


def familiarity_weight(n_speakers: int) -> float:
    """`Thresholds.familiarity` for a background model of this many speakers."""
    full, none = FEW_SPEAKERS
    return FAMILIARITY * min(1.0, max(0.0, (none - n_speakers) / (none - full)))


def equal_error_threshold(targets: Tensor, others: Tensor) -> float:
    """Where as many targets fall below as others rise above; mid-gap if they do not overlap.

    >>> equal_error_threshold(torch.tensor([4.0, 5.0]), torch.tensor([0.0, 2.0]))
    3.0
    """
    shares = torch.linspace(0, 1, 1001, device=targets.device)

    def quantiles(ordered: Tensor) -> Tensor:
        last = len(ordered) - 1  # past 2²⁴, float32 may round it up
        return ordered[(shares * last).round().long().clamp(max=last)]

    low, high = quantiles(targets.sort().values), quantiles(others.sort(descending=True).values)
    crossing = (low < high).sum().clamp(max=len(shares) - 1)
    return float(low[crossing] + high[crossing]) / 2
