"""A background, joined by a back end that was trained on the enrolled corpus itself."""

from collections.abc import Sequence

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch, Converted
from smp_speechbrain.mixture.stages import Stage
from smp_speechbrain.speaker.backend import (
    TELEPHONE_TOP_HZ,
    Evidence,
    RatioBackEnd,
    SpeakerBackEnd,
    originals,
    reranked,
)
from smp_speechbrain.speaker.background import Background, is_wide
from smp_speechbrain.speaker.gallery import Gallery, joined, part_of
from smp_speechbrain.speaker.scaled import ScaledBackEnd

MOST_GAIN = 3.0  # nats by which the corpus's own model may raise the background's ratio
RANKING_SHARE = 0.6  # of the own back end in the choice of a speaker; the background has the rest
BRIEF_SECONDS = 1.5  # of speech, which may hold no hissing sound to show the upper band


class AdaptedBackground(RatioBackEnd):
    """Takes the log-likelihood ratio of the corpus's `own` back end, within a limit:

        ratio = min(own, background + MOST_GAIN)

    The own back end tells the corpus's speakers apart better. It knows no other channels, though,
    so the limit leaves it to the background to keep out strangers and damaged audio.

    Arguments
    ---------
    background : Background
    own : ScaledBackEnd
    needs_wide_band : bool
        Whether the own back end is left out for narrow-band recordings and speakers.
    ranks_only : bool, default False
        True lets it help to choose among the enrolled speakers, and change no ratio. That suits a
        back end of a few speakers, which knows nothing of strangers.

    >>> from smp_speechbrain import GaussianMixture, GMMBackEnd, MapMeans, ScaledBackEnd
    >>> from smp_speechbrain.inference.shipped import shipped_background
    >>> background = shipped_background("smp_ubm").model
    >>> own = ScaledBackEnd(GMMBackEnd(GaussianMixture(), [MapMeans()]), columns=(0, 256))
    >>> AdaptedBackground(background, own, True).can_enrol
    True
    """

    enrols_copies = True

    def __init__(
        self,
        background: Background,
        own: ScaledBackEnd,
        needs_wide_band: bool,
        ranks_only: bool = False,
    ) -> None:
        super().__init__()
        self.background, self.own = background, own
        self.needs_wide_band, self.ranks_only = needs_wide_band, ranks_only

    @property
    def identifies_by_pairs(self) -> bool:
        return self.background.identifies_by_pairs and self.own.identifies_by_pairs

    def enrolment_stages(self) -> list[Stage]:
        return self.own.enrolment_stages()

    def features(self, batch: Batch) -> Batch:
        return self.own.features(batch)

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        """Only the own back end enrols degraded copies."""
        background = self.background.enrol(Converted(batches, originals))
        return joined(background=background, own=self.own.enrol(batches))

    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        speakers = part_of(gallery, "background")
        ratios = self.background.score_pairs(batch, speakers, candidates)
        own = self.own.score_pairs(batch, part_of(gallery, "own"), candidates)
        applies = self._applies(batch, speakers).gather(1, candidates)
        return self._limited(own.where(applies, ratios), ratios)

    def evidence(self, batch: Batch, gallery: Gallery) -> Evidence:
        speakers = part_of(gallery, "background")
        ratios, in_gallery, familiarity = self.background.evidence(batch, speakers)
        own = self.own.identification_scores(batch, part_of(gallery, "own"))
        applies = self._applies(batch, speakers)
        ratios = self._limited(own.where(applies, ratios), ratios)

        own = own.where(applies, in_gallery)
        share = RANKING_SHARE if self.can_enrol else 1.0  # a baseline ranks by itself alone
        ranked = reranked(self._limited(own, in_gallery), in_gallery.lerp(own, share))
        if self.ranks_only:  # rivals may only fall, so that a sure choice stays sure
            ranked = ranked.minimum(in_gallery)
        return Evidence(ratios, ranked, familiarity)

    def core(self, gallery: Gallery) -> tuple[SpeakerBackEnd, Gallery]:
        return self.own.core(part_of(gallery, "own"))

    def familiarity(self, batch: Batch) -> Tensor:
        return self.background.familiarity(batch)

    def embed(self, batch: Batch) -> Tensor:
        return self.own.embed(batch)

    def _limited(self, own: Tensor, of_background: Tensor) -> Tensor:
        return of_background if self.ranks_only else own.minimum(of_background + MOST_GAIN)

    def _applies(self, batch: Batch, speakers: Gallery) -> Tensor:
        """Whether the own back end applies to each pair, [B, S]."""
        is_brief = batch.extras.get("speech_seconds", torch.inf) < BRIEF_SECONDS
        may_be_wide = is_wide(batch) | (is_brief & (batch.extras["bandwidth"] > TELEPHONE_TOP_HZ))
        both_wide = may_be_wide[:, None] & self.background.has_wide_band(speakers)
        return both_wide if self.needs_wide_band else torch.ones_like(both_wide)
