"""Cosine scoring of a pretrained speaker embedding."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import full_precision
from smp_speechbrain.speaker.backend import (
    TELEPHONE_TOP_HZ,
    Evidence,
    RatioBackEnd,
    fills_band,
    originals,
    require_candidates,
)
from smp_speechbrain.speaker.background import NARROWEST_HZ
from smp_speechbrain.speaker.gallery import Gallery

CENTRE_SPEAKERS = 13.0  # at so many training speakers, half of their mean embedding is removed
PIECE_SECONDS = 2.0  # the length at which the anchors are measured
NOISE_SECONDS = 1.5  # of speech, at which half of an embedding is taken to be the voice


class EmbeddingBackEnd(RatioBackEnd):
    """Compares the extra `embedding` of a recording with each speaker's mean embedding.

    Networks differ in the range of their cosines, so `fit_batches` measures two anchors on short
    pieces of speech: the usual cosine between pieces of `same` speaker, and of `other` speakers.

        likeness = (cosine − other) / (same − other)
        ratio    = slope × (likeness − even_likeness × clarity)
        slope    = ((same − other) / spread)²

    The `spread` is the standard deviation of the cosines between speakers, so a weak network has
    little say. More speech gives a clearer embedding, which raises the cosines of similar strangers
    too. With t seconds, the `clarity` is √(t / (t + NOISE_SECONDS)), relative to that of a piece.

    Two voices on the telephone are far more alike to a network than the same two in the wide band.
    Such pairs have anchors of their own, from `fit_telephone`.

    Arguments
    ---------
    max_slope : float, default 15
        The most nats of log-likelihood ratio between the two anchors. A few speakers, each in one
        session, make a network look better than it is.
    even_likeness : float, default 0.62
        The likeness that says nothing either way. More keeps out more strangers.

    >>> vectors = normalize(torch.tensor([[9.0, 1], [9, 2], [1, 9], [2, 9]]))
    >>> batch = Batch.from_rows(vectors, torch.tensor([0, 0, 1, 1])).with_extras(embedding=vectors)
    >>> back_end = EmbeddingBackEnd().fit_batches([batch])
    >>> (back_end.evidence(batch, back_end.enrol([batch])).ratios[0] > 0).tolist()
    [True, False]
    """

    takes_frames = False
    centre: Tensor
    anchors: Tensor  # other, same and spread
    telephone_anchors: Tensor

    def __init__(self, max_slope: float = 15.0, even_likeness: float = 0.62) -> None:
        super().__init__()
        self.max_slope, self.even_likeness = max_slope, even_likeness
        self.declare("centre", "anchors", "telephone_anchors", dtype=torch.float32)

    @property
    def identifies_by_pairs(self) -> bool:
        return True

    @full_precision()
    def fit_batches(self, batches: Sequence[Batch]) -> Self:
        """Measure the centre and the anchors on a few hundred labelled pieces of two seconds."""
        vectors, labels = _labelled_embeddings(batches)
        counts = labels.unique(return_counts=True)[1]
        if len(counts) < 2 or counts.max() < 2:
            raise InputError(
                "An embedding is calibrated on at least two speakers, with a few seconds of talk "
                "each. Give more, or a --background model."
            )
        self.centre = vectors.mean(0) * len(counts) / (len(counts) + CENTRE_SPEAKERS)
        self.anchors = self.telephone_anchors = self._anchors(vectors, labels)
        other, same, _ = self.anchors
        if not same > other:
            raise InputError(
                "The embedding does not tell these speakers apart. Check the speakers' names, and "
                "that its source is a model of speakers."
            )
        return self

    @full_precision()
    def fit_telephone(self, batches: Sequence[Batch]) -> Self:
        """After `fit_batches`, measure the anchors on the same pieces in the telephone band."""
        self.telephone_anchors = self._anchors(*_labelled_embeddings(batches))
        return self

    def embed(self, batch: Batch) -> Tensor:
        if not len(self.anchors):
            raise InputError("EmbeddingBackEnd is not fitted. Call fit_batches, or load a model.")
        return normalize(_embeddings(batch) - self.centre)

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        """Each recording counts by its amount of speech."""
        recordings = [
            (batch.classes, batch.sum(batch.frame_weights), self.embed(batch), _is_telephone(batch))
            for batch in filter(len, map(originals, batches))
        ]
        if not recordings:
            return Gallery()
        speakers, frames, vectors, is_telephone = map(torch.cat, zip(*recordings, strict=True))

        def by_speaker(values: Tensor) -> Tensor:
            totals = values.new_zeros(int(speakers.max()) + 1, *values.shape[1:])
            return totals.index_add_(0, speakers, values)

        means = normalize(by_speaker(frames[:, None] * vectors))
        shares = by_speaker(frames * is_telephone) / by_speaker(frames).clamp(min=1e-12)
        return Gallery.of({"vector": means, "telephone_share": shares})

    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        require_candidates(batch, gallery, candidates)
        return self._ratios(batch, gallery).gather(1, candidates)

    def evidence(self, batch: Batch, gallery: Gallery) -> Evidence:
        ratios = self._ratios(batch, gallery)
        return Evidence(ratios, ratios, self.familiarity(batch))

    def familiarity(self, batch: Batch) -> Tensor:
        return fills_band(batch, NARROWEST_HZ).float()

    def _anchors(self, vectors: Tensor, labels: Tensor) -> Tensor:
        vectors = normalize(vectors - self.centre)
        cosines, is_same = vectors @ vectors.T, labels[:, None] == labels
        spread, other = torch.std_mean(cosines[~is_same])
        same = cosines[is_same.fill_diagonal_(False)].mean()
        return torch.stack([other, same, spread])

    @full_precision()
    def _ratios(self, batch: Batch, gallery: Gallery) -> Tensor:
        cosines = self.embed(batch) @ gallery["vector"].T
        # The telephone dominates a mean embedding well before it is all of the enrolment.
        on_telephone = _is_telephone(batch)[:, None] * gallery["telephone_share"].sqrt()
        anchors = self.anchors.lerp(self.telephone_anchors, on_telephone[..., None])
        other, same, spread = anchors.unbind(2)
        distance = (same - other).clamp(min=1e-6)
        slope = (distance / spread).square().clamp(max=self.max_slope)
        seconds = batch.extras.get("speech_seconds", cosines.new_tensor([PIECE_SECONDS]))
        seconds = seconds.clamp(min=1.0)  # briefer speech must not lower the bar any further
        voice_shares = seconds / (seconds + NOISE_SECONDS)
        clarity = (voice_shares * (1 + NOISE_SECONDS / PIECE_SECONDS)).sqrt()[:, None]
        return slope * ((cosines - other) / distance - self.even_likeness * clarity)


def _is_telephone(batch: Batch) -> Tensor:
    """1 for each recording [B] that has nothing above the telephone band, and otherwise 0."""
    return 1 - fills_band(batch, TELEPHONE_TOP_HZ + 1).float()


def _labelled_embeddings(batches: Sequence[Batch]) -> tuple[Tensor, Tensor]:
    vectors, labels = zip(*((_embeddings(own), own.classes) for own in batches), strict=True)
    return torch.cat(vectors), torch.cat(labels)


def _embeddings(batch: Batch) -> Tensor:
    if "embedding" not in batch.extras:
        raise InputError(
            "This back end needs a pretrained embedding. Give the YAML an `embedding`."
        )
    return batch.extras["embedding"].float()
