"""Taking the speaker and the microphone out of a token."""

from dataclasses import replace

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch, require_features
from smp_speechbrain.mixture.em import EMModel, Statistics
from smp_speechbrain.mixture.kernels import outer
from smp_speechbrain.mixture.module import full_precision

PRIOR_SLOPE = 0.8  # a channel would give 1
PRIOR_TOKENS = 300.0
HALF_TRUSTED_TOKENS = 20.0
CLASS_PENALTY = 30.0


class VoiceNormalizer(EMModel):
    """Subtracts from each token what the speech around it predicts of it.

    That speech comes as the batch's extra "voice" (see `TokenFrontEnd`).
    The prediction is a linear regression within the classes. Where the surroundings depend on the
    class, as when a file repeats one vowel, subtracting them would erase or leak it, so the
    regression is kept out of those directions.

    >>> generator = torch.Generator().manual_seed(0)
    >>> channel, labels = torch.randn(4000, 2, generator=generator), torch.arange(4000) % 2
    >>> batch = Batch.from_rows(channel + labels[:, None], labels)
    >>> batch = batch.with_extras(voice=torch.cat([torch.ones(4000, 1), channel], 1))
    >>> frames = VoiceNormalizer().fit_batches([batch]).transform(batch).frames
    >>> bool(frames[::2].std(0).max() < 0.1)
    True
    """

    centre: Tensor
    slopes: Tensor
    n_classes: Tensor
    supervised = True

    def __init__(self) -> None:
        super().__init__()
        self.declare("centre", "slopes")
        self.declare("n_classes", dtype=torch.long)

    @property
    def initialized(self) -> bool:
        return self.n_classes.numel() > 0

    @property
    def single_pass(self) -> bool:
        return True

    @torch.no_grad()
    @full_precision()
    def transform(self, batch: Batch) -> Batch:
        """The batch with the prediction taken off its frames and its noise."""
        self.require_fitted()
        shift = (self._departures(batch) @ self.slopes).to(batch.frames.dtype)
        if "noise" in batch.extras:
            batch = batch.with_extras(noise=batch.extras["noise"] - shift)
        return replace(batch, frames=batch.frames - shift[batch.sequence])

    def _departures(self, batch: Batch) -> Tensor:
        """The voices less the usual one, times their trust: [B, D]."""
        require_features(batch.frames, len(self.centre))
        trust, voices = _voices(batch)
        return trust * (voices - self.centre)

    def _initialize(self, sample: Batch) -> None:
        require_features(sample.frames)
        trust, voices = _voices(sample)
        self.centre = (trust * voices).sum(0) / trust.sum().clamp(min=1e-12)
        self.slopes = 0 * outer(self.centre)
        self.n_classes = self.n_classes.new_tensor(int(sample.classes.max()) + 1)

    def _accumulate(self, batch: Batch) -> Statistics:
        batch.require_classes(int(self.n_classes))
        batch = batch.observed()
        weights, owner = batch.frame_weights.double()[:, None], batch.sequence
        both = torch.cat([self._departures(batch)[owner], batch.frames - self.centre], 1)
        sums = both.new_zeros(int(self.n_classes), 1 + both.shape[1])
        sums.index_add_(0, batch.classes[owner], torch.cat([weights, weights * both], 1))
        return {
            "sums": sums,
            "products": (weights * both).T @ both,
            "trust": (weights * _voices(batch)[0][owner]).sum(),
            "log_likelihood": sums.new_zeros(()),
            "weight": weights.sum(),
        }

    def _update(self, statistics: Statistics) -> Tensor:
        counts, sums = statistics["sums"][:, :1].clamp(min=1e-12), statistics["sums"][:, 1:]
        size, weight, trust = len(self.centre), statistics["weight"], statistics["trust"]
        explained = (sums / counts).T @ sums
        within = statistics["products"] - explained
        between = (explained - outer(sums.sum(0)) / weight)[:size, :size]
        variance = (within.diagonal()[size:].mean() / weight).clamp(min=1e-6)
        prior = PRIOR_TOKENS * variance * torch.eye(size).to(within)
        slopes = torch.linalg.solve(
            within[:size, :size] + CLASS_PENALTY * between + prior,
            within[:size, size:] + PRIOR_SLOPE * prior,
        )
        # Isolated words have no surroundings, and so give no usual voice to compare with.
        self.slopes = slopes * trust / (trust + HALF_TRUSTED_TOKENS)
        return (self.slopes * within[:size, size:]).sum() / (2 * variance)


def _voices(batch: Batch) -> tuple[Tensor, Tensor]:
    """Each sequence's trust [B, 1] and voice [B, D]."""
    if "voice" not in batch.extras:
        voice = batch.frames.new_zeros(len(batch), 1 + batch.frames.shape[1]).double()
    else:
        voice = batch.extras["voice"].double()
    return voice[:, :1], voice[:, 1:]
