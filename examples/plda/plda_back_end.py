"""A back end of one's own: SpeechBrain's PLDA, on each recording's mean frame."""

from collections.abc import Sequence

import numpy as np
import torch
from speechbrain.processing.PLDA_LDA import PLDA, Ndx, StatObject_SB, fast_PLDA_scoring
from torch import Tensor

from smp_speechbrain import Batch, Gallery, InputError, SpeakerBackEnd


class PLDABackEnd(SpeakerBackEnd):
    """vector = mean + voices @ speaker + noise, where noise has the covariance `residual`."""

    def __init__(self, n_voices: int) -> None:
        super().__init__()
        self.n_voices = n_voices
        self.declare("mean", "voices", "residual")  # buffers that get their size from training

    def fit_batches(self, batches: Sequence[Batch]) -> None:
        """Train on labelled recordings, before anybody is enrolled."""
        vectors, speakers = self._labelled_vectors(batches)
        n_speakers, size = len(speakers.unique()), vectors.shape[1]
        if len(vectors) <= size + n_speakers:
            raise InputError(
                f"PLDA needs over {size + n_speakers} training recordings, and has {len(vectors)}. "
                "Add recordings, or lower --n_cepstra."
            )
        plda = PLDA(rank_f=min(self.n_voices, n_speakers - 1))
        plda.plda(_statistics(vectors, speakers))
        self.mean, self.voices, self.residual = map(torch.tensor, (plda.mean, plda.F, plda.Sigma))

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        """Each speaker's mean vector."""
        vectors, speakers = self._labelled_vectors(batches)
        membership = torch.nn.functional.one_hot(speakers).T.to(vectors)
        return Gallery.of({"vector": membership @ vectors / membership.sum(1, keepdim=True)})

    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        """Log-likelihood ratios of one speaker to two, [recordings, candidates]."""
        enrolled, tested = _statistics(gallery["vector"]), _statistics(self.embed(batch))
        plda = [tensor.cpu().numpy() for tensor in (self.mean, self.voices, self.residual)]
        scores = fast_PLDA_scoring(enrolled, tested, Ndx(), *plda, check_missing=False).scoremat
        return torch.tensor(scores.T).to(batch.frames).gather(1, candidates)

    def _labelled_vectors(self, batches: Sequence[Batch]) -> tuple[Tensor, Tensor]:
        pairs = [(self.embed(batch), batch.classes) for batch in batches]
        vectors, speakers = zip(*pairs, strict=True)
        return torch.cat(vectors), torch.cat(speakers)


def _statistics(vectors: Tensor, speakers: Tensor | None = None) -> StatObject_SB:
    """Vectors in the form that SpeechBrain's PLDA takes. By default each is its own speaker's."""
    ids = np.arange(len(vectors))
    return StatObject_SB(
        modelset=ids if speakers is None else speakers.cpu().numpy(),
        segset=ids,
        start=np.full(len(ids), None),
        stop=np.full(len(ids), None),
        stat0=np.ones((len(ids), 1)),
        stat1=vectors.double().cpu().numpy(),
    )
