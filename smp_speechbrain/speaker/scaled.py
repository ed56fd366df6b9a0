"""Any back end's scores a frame, as log-likelihood ratios."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from smp_speechbrain.mixture.batch import Batch, Converted
from smp_speechbrain.mixture.stages import Stage
from smp_speechbrain.speaker.backend import Evidence, RatioBackEnd, SpeakerBackEnd, fills_band
from smp_speechbrain.speaker.gallery import Gallery


class ScaledBackEnd(RatioBackEnd):
    """Lets a back end that was trained from scratch be joined with others:

        ratio = scale × frames^(1 − exponent) × (score − zero)

    Arguments
    ---------
    back_end : SpeakerBackEnd
    transform : module or None
        Turns the front end's features into the back end's frames.
    columns : a start and a stop, or None
        The features that it takes, or None for all of them.
    scale, exponent, zero : float
        From the calibration on held-out speech.
    least_bandwidth : float, default 0
        Audio with a narrower band, in Hz, is unfamiliar.

    >>> import torch
    >>> from smp_speechbrain import ClassifierBackEnd, GaussianClassifier
    >>> batch = Batch.from_rows(torch.tensor([[0.0], [1], [10], [11]]), torch.tensor([0, 0, 1, 1]))
    >>> scaled = ScaledBackEnd(ClassifierBackEnd(GaussianClassifier().fit_batches([batch])), zero=1)
    >>> (scaled.evidence(batch, scaled.enrol([batch])).ratios[0] > 0).tolist()
    [True, False]
    """

    enrols_copies = True

    def __init__(
        self,
        back_end: SpeakerBackEnd,
        transform: Any = None,
        columns: Sequence[int] | None = None,
        scale: float = 1.0,
        exponent: float = 1.0,
        zero: float = 0.0,
        least_bandwidth: float = 0.0,
    ) -> None:
        super().__init__()
        self.back_end, self.transform = back_end, transform
        self.columns = None if columns is None else list(columns)
        self.scale, self.exponent, self.zero = scale, exponent, zero
        self.least_bandwidth = least_bandwidth

    @property
    def identifies_by_pairs(self) -> bool:
        return self.back_end.identifies_by_pairs

    def enrolment_stages(self) -> list[Stage]:
        return self.back_end.enrolment_stages()

    def features(self, batch: Batch) -> Batch:
        batch = batch if self.columns is None else batch.columns(*self.columns)
        return batch if self.transform is None else self.transform.transform(batch)

    def core(self, gallery: Gallery) -> tuple[SpeakerBackEnd, Gallery]:
        return self.back_end, gallery

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        return self.back_end.enrol(Converted(batches, self.features))

    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        scores = self.back_end.score_pairs(self.features(batch), gallery, candidates)
        return self._ratios(scores, batch)

    def evidence(self, batch: Batch, gallery: Gallery) -> Evidence:
        scores = self.back_end.identification_scores(self.features(batch), gallery)
        ratios = self._ratios(scores, batch)
        return Evidence(ratios, ratios, self.familiarity(batch))

    def familiarity(self, batch: Batch) -> Tensor:
        return fills_band(batch, self.least_bandwidth).float()

    def embed(self, batch: Batch) -> Tensor:
        return self.back_end.embed(self.features(batch))

    def _ratios(self, scores: Tensor, batch: Batch) -> Tensor:
        slopes = self.scale * batch.frame_counts() ** (1 - self.exponent)
        return slopes[:, None] * (scores - self.zero)
