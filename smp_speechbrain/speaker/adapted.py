"""A background, joined by a back end that was trained on the enrolled corpus itself."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch, Converted
from smp_speechbrain.mixture.stages import Stage
from smp_speechbrain.speaker.backend import TELEPHONE_TOP_HZ, Evidence, RatioBackEnd, SpeakerBackEnd
from smp_speechbrain.speaker.background import Background, is_wide
from smp_speechbrain.speaker.gallery import Gallery, joined, part_of

MOST_GAIN = 3.0  # nats by which the corpus's own model may raise the background's ratio
RANKING_SHARE = 0.7  # of a back end of few speakers in the choice, which the background shares
BRIEF_SECONDS = 1.5  # of speech, which may hold no hissing sound to show the upper band


class AdaptedBackground(RatioBackEnd):
    """Takes the log-likelihood ratio of the corpus's `own` back end, within a limit:

        ratio = min(own, background + MOST_GAIN)

    The own back end tells the corpus's speakers apart better. It knows no other channels, though,
    so the limit leaves it to the background to keep out strangers and damaged audio.

    Arguments
    ---------
    background : Background
    own : SpeakerBackEnd
    transform : module or None
        Turns the front end's `columns`, a start and a stop, into the own back end's frames.
    scale, exponent, zero : float
        The own ratio is scale × frames^(1 − exponent) × (score − zero).
    needs_wide_band : bool
        Whether the own back end is left out for narrow-band recordings and speakers.
    ranks_only : bool, default False
        True lets it help to choose among the enrolled speakers, and change no ratio. That suits a
        back end of a few speakers, which knows nothing of strangers.

    >>> from smp_speechbrain import GaussianMixture, GMMBackEnd, MapMeans
    >>> from smp_speechbrain.inference.shipped import shipped_background
    >>> background = shipped_background("smp_ubm").model
    >>> own = GMMBackEnd(GaussianMixture(), [MapMeans()])
    >>> AdaptedBackground(background, own, None, (0, 256), 1.0, 0.75, 0.0, True).can_enrol
    True
    """

    enrols_copies = True

    def __init__(
        self,
        background: Background,
        own: SpeakerBackEnd,
        transform: Any,
        columns: Sequence[int],
        scale: float,
        exponent: float,
        zero: float,
        needs_wide_band: bool,
        ranks_only: bool = False,
    ) -> None:
        super().__init__()
        self.background, self.own, self.transform = background, own, transform
        self.columns = list(columns)
        self.scale, self.exponent, self.zero = scale, exponent, zero
        self.needs_wide_band, self.ranks_only = needs_wide_band, ranks_only

    @property
    def identifies_by_pairs(self) -> bool:
        return self.background.identifies_by_pairs and self.own.identifies_by_pairs

    def enrolment_stages(self) -> list[Stage]:
        return self.own.enrolment_stages()

    def features(self, batch: Batch) -> Batch:
        batch = batch.columns(*self.columns)
        return batch if self.transform is None else self.transform.transform(batch)

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        """The extra `is_copy` marks degraded copies, which only the own back end enrols."""

        def originals(batch: Batch) -> Batch:
            is_copy = batch.extras.get("is_copy")
            return batch if is_copy is None else batch.select((~is_copy).nonzero()[:, 0])

        background = self.background.enrol(Converted(batches, originals))
        return joined(background=background, own=self.own.enrol(Converted(batches, self.features)))

    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        speakers = part_of(gallery, "background")
        ratios = self.background.score_pairs(batch, speakers, candidates)
        scores = self.own.score_pairs(self.features(batch), part_of(gallery, "own"), candidates)
        applies = self._applies(batch, speakers).gather(1, candidates)
        return ratios + self._allowed(self._gains(scores, batch, ratios, applies))

    def evidence(self, batch: Batch, gallery: Gallery) -> Evidence:
        speakers = part_of(gallery, "background")
        ratios, in_gallery, familiarity = self.background.evidence(batch, speakers)
        scores = self.own.identification_scores(self.features(batch), part_of(gallery, "own"))
        applies = self._applies(batch, speakers)
        ratios = ratios + self._allowed(self._gains(scores, batch, ratios, applies))

        # All the speakers lose what the best one may not gain, which keeps their order.
        gains = self._gains(scores, batch, in_gallery, applies)
        if self.ranks_only and self.can_enrol:  # a baseline, which cannot, ranks by itself alone
            gains = RANKING_SHARE * gains
        best_gain = gains.gather(1, (in_gallery + gains).argmax(1, keepdim=True))
        gains = gains - (best_gain - self._allowed(best_gain))
        if self.ranks_only:  # rivals may only fall, so that a sure choice stays sure
            gains = gains.clamp(max=0)
        return Evidence(ratios, in_gallery + gains, familiarity)

    def core(self, gallery: Gallery) -> tuple[SpeakerBackEnd, Gallery]:
        return self.own, part_of(gallery, "own")

    def familiarity(self, batch: Batch) -> Tensor:
        return self.background.familiarity(batch)

    def embed(self, batch: Batch) -> Tensor:
        return self.own.embed(self.features(batch))

    def _gains(self, scores: Tensor, batch: Batch, ratios: Tensor, applies: Tensor) -> Tensor:
        """How far the ratios of the own back end's `scores` lie above the background's `ratios`."""
        slopes = self.scale * batch.frame_counts() ** (1 - self.exponent)
        return (slopes[:, None] * (scores - self.zero) - ratios).where(applies, 0.0)

    def _allowed(self, gains: Tensor) -> Tensor:
        return torch.zeros_like(gains) if self.ranks_only else gains.clamp(max=MOST_GAIN)

    def _applies(self, batch: Batch, speakers: Gallery) -> Tensor:
        """Whether the own back end applies to each pair, [B, S]."""
        is_brief = batch.extras.get("speech_seconds", torch.inf) < BRIEF_SECONDS
        may_be_wide = is_wide(batch) | (is_brief & (batch.extras["bandwidth"] > TELEPHONE_TOP_HZ))
        both_wide = may_be_wide[:, None] & self.background.has_wide_band(speakers)
        return both_wide if self.needs_wide_band else torch.ones_like(both_wide)
