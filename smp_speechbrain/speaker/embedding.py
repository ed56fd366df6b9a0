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
    anchors: Tensor

    def __init__(self, max_slope: float = 15.0, even_likeness: float = 0.62) -> None:
        super().__init__()
        self.max_slope, self.even_likeness = max_slope, even_likeness
        self.declare("centre", "anchors", dtype=torch.float32)

    @property
    def identifies_by_pairs(self) -> bool:
        return True

    @full_precision()
    def fit_batches(self, batches: Sequence[Batch]) -> Self:
        """Measure the centre and the anchors on a few hundred labelled pieces of two seconds."""
        pairs = [(_embeddings(batch), batch.classes) for batch in batches]
        vectors, labels = map(torch.cat, zip(*pairs, strict=True))
        counts = labels.unique(return_counts=True)[1]
        if len(counts) < 2 or counts.max() < 2:
            raise InputError(
                "An embedding is calibrated on at least two speakers, with a few seconds of talk "
                "each. Give more, or a --background model."
            )
        self.centre = vectors.mean(0) * len(counts) / (len(counts) + CENTRE_SPEAKERS)
        vectors = normalize(vectors - self.centre)
        cosines, is_same = vectors @ vectors.T, labels[:, None] == labels
        same = cosines[is_same.clone().fill_diagonal_(False)].mean()
        spread, other = torch.std_mean(cosines[~is_same])
        if not same > other:
            raise InputError(
                "The embedding does not tell these speakers apart. Check the speakers' names, and "
                "that its source is a model of speakers."
            )
        self.anchors = torch.stack([other, same, spread])
        return self

    def embed(self, batch: Batch) -> Tensor:
        if not len(self.anchors):
            raise InputError("EmbeddingBackEnd is not fitted. Call fit_batches, or load a model.")
        return normalize(_embeddings(batch) - self.centre)

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        """Each recording counts by its amount of speech."""
        pairs = [
            (self.embed(batch) * batch.sum(batch.frame_weights)[:, None], batch.classes)
            for batch in map(originals, batches)
            if len(batch)
        ]
        if not pairs:
            return Gallery()
        vectors, labels = map(torch.cat, zip(*pairs, strict=True))
        sums = vectors.new_zeros(int(labels.max()) + 1, vectors.shape[1])
        return Gallery.of({"vector": normalize(sums.index_add_(0, labels, vectors))})

    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        require_candidates(batch, gallery, candidates)
        return self._ratios(batch, gallery).gather(1, candidates)

    def evidence(self, batch: Batch, gallery: Gallery) -> Evidence:
        ratios = self._ratios(batch, gallery)
        return Evidence(ratios, ratios, self.familiarity(batch))

    def familiarity(self, batch: Batch) -> Tensor:
        return fills_band(batch, NARROWEST_HZ).float()

    @full_precision()
    def _ratios(self, batch: Batch, gallery: Gallery) -> Tensor:
        cosines = self.embed(batch) @ gallery["vector"].T
        other, same, spread = self.anchors
        slope = ((same - other) / spread).square().clamp(max=self.max_slope)
        seconds = batch.extras.get("speech_seconds", cosines.new_tensor([PIECE_SECONDS]))
        seconds = seconds.clamp(min=1.0)  # briefer speech must not lower the bar any further
        voice_shares = seconds / (seconds + NOISE_SECONDS)
        clarity = (voice_shares * (1 + NOISE_SECONDS / PIECE_SECONDS)).sqrt()[:, None]
        return slope * ((cosines - other) / (same - other) - self.even_likeness * clarity)


def _embeddings(batch: Batch) -> Tensor:
    if "embedding" not in batch.extras:
        raise InputError(
            "This back end needs a pretrained embedding. Give the YAML an `embedding`."
        )
    return batch.extras["embedding"].float()
