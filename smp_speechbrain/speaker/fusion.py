"""A pretrained embedding's score, joined with that of one of this package's back ends."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import softplus

from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.stages import Stage
from smp_speechbrain.speaker.backend import Evidence, RatioBackEnd, SpeakerBackEnd, reranked
from smp_speechbrain.speaker.embedding import EmbeddingBackEnd
from smp_speechbrain.speaker.gallery import Gallery, joined, part_of


class FusedBackEnd(RatioBackEnd):
    """Adds what a `spectral` back end, such as a `Background`, says in favour of a speaker:

        ratio = embedding + share × log(1 + exp(spectral))

    A spectral model is sharp within the session of the enrolment, and often wrong in another one.
    So its yes counts, and its no, which may only mean another room, does not. The choice among the
    enrolled speakers also adds `ranking_share` × spectral.

    Arguments
    ---------
    embedding : EmbeddingBackEnd
    spectral : RatioBackEnd
    share, ranking_share : float
        More gains more within a session, and loses more across sessions.

    >>> from smp_speechbrain.inference.shipped import shipped_background
    >>> FusedBackEnd(EmbeddingBackEnd(), shipped_background("smp_ubm").model).can_enrol
    True
    """

    def __init__(
        self,
        embedding: EmbeddingBackEnd,
        spectral: RatioBackEnd,
        share: float = 0.5,
        ranking_share: float = 0.35,
    ) -> None:
        super().__init__()
        self.embedding, self.spectral = embedding, spectral
        self.share, self.ranking_share = share, ranking_share

    @property
    def enrols_copies(self) -> bool:  # type: ignore[override]
        return self.spectral.enrols_copies

    @property
    def identifies_by_pairs(self) -> bool:
        return self.spectral.identifies_by_pairs

    def enrolment_stages(self) -> list[Stage]:
        return self.spectral.enrolment_stages()

    def features(self, batch: Batch) -> Batch:
        return self.spectral.features(batch)

    def core(self, gallery: Gallery) -> tuple[SpeakerBackEnd, Gallery]:
        return self.spectral.core(part_of(gallery, "spectral"))

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        embedding, spectral = self.embedding.enrol(batches), self.spectral.enrol(batches)
        return joined(embedding=embedding, spectral=spectral)

    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        return self._fused(
            self.embedding.score_pairs(batch, part_of(gallery, "embedding"), candidates),
            self.spectral.score_pairs(batch, part_of(gallery, "spectral"), candidates),
        )

    def evidence(self, batch: Batch, gallery: Gallery) -> Evidence:
        embedding = self.embedding.evidence(batch, part_of(gallery, "embedding"))
        spectral = self.spectral.evidence(batch, part_of(gallery, "spectral"))
        in_gallery = self._fused(embedding.in_gallery, spectral.in_gallery)
        return Evidence(
            self._fused(embedding.ratios, spectral.ratios),
            reranked(in_gallery, in_gallery + self.ranking_share * spectral.in_gallery),
            torch.minimum(embedding.familiarity, spectral.familiarity),
        )

    def familiarity(self, batch: Batch) -> Tensor:
        return torch.minimum(self.embedding.familiarity(batch), self.spectral.familiarity(batch))

    def embed(self, batch: Batch) -> Tensor:
        return self.embedding.embed(batch)

    def _fused(self, embedding: Tensor, spectral: Tensor) -> Tensor:
        return embedding + self.share * softplus(spectral)
