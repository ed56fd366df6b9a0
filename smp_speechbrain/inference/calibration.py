"""From sums over frames to posteriors that can be believed."""

import torch
from torch import Tensor

from smp_speechbrain.mixture.module import Configured

EXPONENTS = (0.0, 0.25, 0.5, 0.75, 1.0)
LOG_SCALES = (-8.0, 8.0)


class Calibration(Configured):
    """Posteriors are softmax(`scale` × scores / frames ** `exponent`).

    Neighbouring frames repeat each other, so raw sums give posteriors near 1 even when wrong.

    >>> labels, scores = torch.arange(1000) % 2, torch.tensor([[90.0, 0], [0, 90]]).repeat(500, 1)
    >>> scores[:200] = scores[:200].flip(1)  # right four times in five, and always sure
    >>> frames, calibration = torch.full((1000,), 100.0), Calibration()
    >>> calibration.fit(scores, frames, labels)
    >>> round(calibration.log_posteriors(scores, frames).exp().max().item(), 2)
    0.8
    """

    scale: Tensor
    exponent: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(1.0))
        self.register_buffer("exponent", torch.tensor(0.75))

    def log_posteriors(self, scores: Tensor, frames: Tensor) -> Tensor:
        """[B, classes], from summed scores [B, classes] over `frames` [B]."""
        return (scores * (self.scale / frames**self.exponent)[:, None]).log_softmax(1).float()

    def slopes(self, frames: Tensor) -> Tensor:
        """What a unit of a score a frame is worth in log odds, over so many `frames` [B]."""
        return self.scale * frames ** (1 - self.exponent)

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
