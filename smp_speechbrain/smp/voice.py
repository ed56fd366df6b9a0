"""Taking the speaker and the microphone out of a token."""

from dataclasses import replace

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch, require_features
from smp_speechbrain.mixture.em import EMModel, Statistics
from smp_speechbrain.mixture.kernels import outer
from smp_speechbrain.mixture.module import full_precision
from smp_speechbrain.mixture.scatter import class_scatter, class_statistics

PRIOR_SLOPE = 0.8  # a channel would give 1
PRIOR_TOKENS = 300.0
HALF_CONFIDENCE_TOKENS = 20.0
CLASS_PENALTY = 30.0


class VoiceNormalizer(EMModel):
    """Subtracts from each token what the speech around it predicts of it.

    That speech's local long-term spectrum is the batch's extra "voice" (see `TokenFrontEnd`).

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
        """The long-term spectra less the usual one, times their confidence: [B, D]."""
        require_features(batch.frames, len(self.centre))
        confidence, voices = _voices(batch)
        return confidence * (voices - self.centre)

    def _initialize(self, sample: Batch) -> None:
        require_features(sample.frames)
        confidence, voices = _voices(sample)
        self.centre = (confidence * voices).sum(0) / confidence.sum().clamp(min=1e-12)
        self.slopes = 0 * outer(self.centre)
        self.n_classes = self.n_classes.new_tensor(int(sample.classes.max()) + 1)

    def _accumulate(self, batch: Batch) -> Statistics:
        batch.require_classes(int(self.n_classes))
        batch = batch.observed()
        # Each row is the regression's input, followed by its target.
        pairs = torch.cat([self._departures(batch)[batch.sequence], batch.frames - self.centre], 1)
        confidence = _voices(batch)[0][batch.sequence, 0]
        statistics = class_statistics(replace(batch, frames=pairs), int(self.n_classes))
        return statistics | {"confidence": (batch.frame_weights * confidence).sum()}

    def _update(self, statistics: Statistics) -> Tensor:
        """Ridge regression of the token on the long-term spectrum, around `PRIOR_SLOPE`."""
        scatter, n_tokens = class_scatter(statistics), statistics["weight"]
        voice, token = slice(len(self.centre)), slice(len(self.centre), None)
        cross_covariance = scatter.within[voice, token]
        token_variance = scatter.within[token, token].diagonal().mean().clamp(min=1e-6)
        identity = torch.eye(len(self.centre)).to(cross_covariance)
        prior = PRIOR_TOKENS / n_tokens * token_variance * identity
        slopes = torch.linalg.solve(
            scatter.within[voice, voice] + CLASS_PENALTY * scatter.between[voice, voice] + prior,
            cross_covariance + PRIOR_SLOPE * prior,
        )
        # Isolated words have no surroundings, and so give no usual spectrum to compare with.
        confidence = statistics["confidence"]
        self.slopes = slopes * confidence / (confidence + HALF_CONFIDENCE_TOKENS)
        return n_tokens * (self.slopes * cross_covariance).sum() / (2 * token_variance)


def _voices(batch: Batch) -> tuple[Tensor, Tensor]:
    """Each sequence's confidence [B, 1] and local long-term spectrum [B, D]."""
    if "voice" not in batch.extras:
        voice = batch.frames.new_zeros(len(batch), 1 + batch.frames.shape[1]).double()
    else:
        voice = batch.extras["voice"].double()
    return voice[:, :1], voice[:, 1:]
