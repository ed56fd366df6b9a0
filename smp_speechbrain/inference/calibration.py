"""From sums over frames to posteriors that can be believed, and thresholds."""

import torch
from torch import Tensor

from smp_speechbrain.mixture.module import Configured

EXPONENTS = (0.0, 0.25, 0.5, 0.75, 1.0)
LOG_SCALES = (-8.0, 8.0)
# The least thresholds, as shares of the median target score. Enrolled speakers make too easy
# strangers, since the universal model is made of their voices.
IDENTIFY_SHARE = 0.55
VERIFY_SHARE = 0.3
FAMILIARITY = 0.07
UNFAMILIAR = 6.0  # nats a frame; another sentence or a codec usually costs less
FEW_SPEAKERS = (5, 16)  # familiarity counts in full up to the first, and not from the second on


class Calibration(Configured):
    """Posteriors are softmax(`scale` × scores / frames ** `exponent`).

    Neighbouring frames repeat each other, so raw sums give posteriors near 1 even when wrong. The
    thresholds apply to a score per frame: `identify` to the best of all the speakers, `verify` to
    one claimed speaker, `pair` to two recordings, and `disorder` to a frame's disorder score.

    A universal model of a few voices fits a stranger badly, which a ratio to it hides. A speaker's
    score then loses `familiarity` times however far the universal log-likelihood falls more than
    `UNFAMILIAR` under its `typical` value.

    >>> labels, scores = torch.arange(1000) % 2, torch.tensor([[90.0, 0], [0, 90]]).repeat(500, 1)
    >>> scores[:200] = scores[:200].flip(1)  # right four times in five, and always sure
    >>> frames, calibration = torch.full((1000,), 100.0), Calibration()
    >>> calibration.fit(scores, frames, labels)
    >>> round(calibration.log_posteriors(scores, frames).exp().max().item(), 2)
    0.8
    """

    scale: Tensor
    exponent: Tensor
    identify: Tensor
    verify: Tensor
    pair: Tensor
    disorder: Tensor
    familiarity: Tensor
    typical: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(1.0))
        self.register_buffer("exponent", torch.tensor(0.75))
        for name in ("identify", "verify", "pair", "disorder", "familiarity", "typical"):
            self.register_buffer(name, torch.tensor(0.0))

    def log_posteriors(self, scores: Tensor, frames: Tensor) -> Tensor:
        """[B, classes], from summed scores [B, classes] over `frames` [B]."""
        return (scores * (self.scale / frames**self.exponent)[:, None]).log_softmax(1).float()

    def fit(self, scores: Tensor, frames: Tensor, labels: Tensor) -> None:
        """Choose the scale and exponent by cross-entropy on held-out scores."""
        # As in Platt scaling, one imagined error keeps a faultless set from giving certainty.
        doubt = 1 / (len(labels) + 2)
        rivals = (
            scores.scatter(1, labels[:, None], -torch.inf).topk(min(30, scores.shape[1] - 1)).values
        )
        margins = (rivals - scores.gather(1, labels[:, None])).double()
        logits = torch.nn.functional.pad(margins, (1, 0))
        exponents = logits.new_tensor(EXPONENTS)
        logits = logits / (frames ** exponents[:, None])[..., None]
        wanted = doubt * logits[..., min(1, logits.shape[2] - 1)]
        low, high = (torch.full_like(exponents, bound) for bound in LOG_SCALES)
        for _ in range(16):  # the loss is convex in the scale, so bisect its slope
            middle = (low + high) / 2
            scaled = logits * middle.exp()[:, None, None]
            rising = ((scaled.softmax(2) * logits).sum(2) - wanted).sum(1) > 0
            low, high = low.where(rising, middle), middle.where(rising, high)
        loss = (scaled.logsumexp(2) - middle.exp()[:, None] * wanted).sum(1)
        best = (loss + (exponents - 0.75).abs()).argmin()  # the data must show a reason to differ
        self.scale.copy_(middle[best].exp())
        self.exponent.copy_(exponents[best])

    def fit_thresholds(self, scores: Tensor, labels: Tensor) -> None:
        """Set `identify` and `verify` from held-out scores per frame, [B, speakers].

        A stranger is imitated by hiding the true speaker's score.
        """
        targets, others = split_trials(scores, labels)
        typical = float(targets.median())
        best_other = equal_error_threshold(targets, others.amax(1))
        any_other = equal_error_threshold(targets, others.flatten())
        self.identify.fill_(max(best_other, IDENTIFY_SHARE * typical))
        self.verify.fill_(max(any_other, VERIFY_SHARE * typical))


def familiarity_weight(n_speakers: int) -> float:
    """`Calibration.familiarity` for a universal model of this many speakers."""
    full, none = FEW_SPEAKERS
    return FAMILIARITY * min(1.0, max(0.0, (none - n_speakers) / (none - full)))


def split_trials(scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The true speakers' scores [B], and the others' [B, speakers − 1]."""
    is_target = torch.arange(scores.shape[1], device=scores.device) == labels[:, None]
    return scores[is_target], scores[~is_target].view(len(scores), -1)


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
