"""A speaker background: one calibrated back end for wide-band audio, and one for the telephone."""

from collections.abc import Sequence

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch, Converted
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.speaker.backend import (
    Evidence,
    RatioBackEnd,
    SpeakerBackEnd,
    require_candidates,
)
from smp_speechbrain.speaker.calibrated import CalibratedBackEnd, enrolled_frames
from smp_speechbrain.speaker.gallery import Gallery, joined, part_of

WIDE_HZ = 6500.0  # the least bandwidth of wide-band audio
NARROWEST_HZ = 3500.0  # under this, even the telephone's model lacks some of its input
WIDE_SHARE = 0.25  # of a speaker's enrolment that must be wide-band, for the wide model to be used


class Background(RatioBackEnd):
    """Compares two voices in the widest band that both of them have.

    Every speaker is enrolled in the telephone band, from all their recordings, and in the wide band
    from those that fill it. Batches come from `BandFeatures` and a `SpeechDetector`.

    Arguments
    ---------
    wide, narrow : CalibratedBackEnd
        The model of each band. Their ratios are on one scale.
    n_features : int
        The front end's features for one band.

    >>> from smp_speechbrain.inference.shipped import shipped_background
    >>> background = shipped_background("mfcc_ubm").model
    >>> call = Batch.from_padded(torch.zeros(1, 50, 192), labels=torch.tensor([0]))
    >>> gallery = background.enrol([call.with_extras(bandwidth=torch.tensor([3500.0]))])
    >>> background.has_wide_band(gallery).tolist()
    [False]
    """

    def __init__(self, wide: CalibratedBackEnd, narrow: CalibratedBackEnd, n_features: int) -> None:
        super().__init__()
        require_at_least(1, n_features=n_features)
        self.wide, self.narrow, self.n_features = wide, narrow, n_features

    @property
    def identifies_by_pairs(self) -> bool:
        return self.wide.identifies_by_pairs

    def wide_input(self, batch: Batch) -> Batch:
        """The front end's features of the wide band."""
        return batch.columns(0, self.n_features)

    def narrow_input(self, batch: Batch) -> Batch:
        """Those of the telephone band."""
        return batch.columns(self.n_features, 2 * self.n_features)

    def features(self, batch: Batch) -> Batch:
        return self.wide.features(self.wide_input(batch))

    def core(self, gallery: Gallery) -> tuple[SpeakerBackEnd, Gallery]:
        return self.wide.core(part_of(gallery, "wide"))

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        wide = self.wide.enrol(
            Converted(batches, lambda own: self.wide_input(own).only(is_wide(own)))
        )
        return joined(wide=wide, narrow=self.narrow.enrol(Converted(batches, self.narrow_input)))

    def has_wide_band(self, gallery: Gallery) -> Tensor:
        """Whether each speaker [S] was enrolled from enough wide-band audio."""
        wide, narrow = (enrolled_frames(part_of(gallery, band)) for band in ("wide", "narrow"))
        return wide >= WIDE_SHARE * narrow

    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        require_candidates(batch, gallery, candidates)
        in_wide = is_wide(batch)[:, None] & self.has_wide_band(gallery)[candidates]
        ratios = batch.frame_weights.new_zeros(candidates.shape)
        for name, model, view, is_used in (
            ("wide", self.wide, self.wide_input, in_wide),
            ("narrow", self.narrow, self.narrow_input, ~in_wide),
        ):
            if len(rows := is_used.any(1).nonzero()[:, 0]):
                own = model.score_pairs(
                    view(_selected(batch, rows)), part_of(gallery, name), candidates[rows]
                )
                ratios[rows] = own.where(is_used[rows], ratios[rows])
        return _doubted(ratios, batch)

    def evidence(self, batch: Batch, gallery: Gallery) -> Evidence:
        wide_recordings, wide_speakers = is_wide(batch), self.has_wide_band(gallery)
        ratios, in_gallery = batch.frame_weights.new_zeros(2, len(batch), len(gallery))
        familiarity = batch.frame_weights.new_zeros(len(batch))
        needs_narrow = ~(wide_recordings & wide_speakers.all())
        if len(rows := needs_narrow.nonzero()[:, 0]):
            narrow = self.narrow_input(_selected(batch, rows))
            found = self.narrow.evidence(narrow, part_of(gallery, "narrow"))
            ratios[rows], in_gallery[rows], familiarity[rows] = found
        rows, columns = wide_recordings.nonzero()[:, 0], wide_speakers.nonzero()[:, 0]
        if len(rows) and len(columns):
            speakers = part_of(gallery, "wide")
            speakers = speakers if wide_speakers.all() else speakers.select(columns)
            found = self.wide.evidence(self.wide_input(_selected(batch, rows)), speakers)
            ratios[rows[:, None], columns], in_gallery[rows[:, None], columns] = found[:2]
            familiarity[rows] = found.familiarity
        familiarity = familiarity * _has_enough_band(batch)
        return Evidence(_doubted(ratios, batch), _doubted(in_gallery, batch), familiarity)

    def familiarity(self, batch: Batch) -> Tensor:
        familiarity = batch.frame_weights.new_zeros(len(batch))
        for model, view, is_used in (
            (self.wide, self.wide_input, is_wide(batch)),
            (self.narrow, self.narrow_input, ~is_wide(batch)),
        ):
            if len(rows := is_used.nonzero()[:, 0]):
                familiarity[rows] = model.familiarity(view(_selected(batch, rows)))
        return familiarity * _has_enough_band(batch)

    def embed(self, batch: Batch) -> Tensor:
        return self.wide.embed(self.wide_input(batch))

    def embed_bands(self, batch: Batch) -> Tensor:
        """The embeddings of the wide band and of the telephone band, side by side."""
        return torch.cat([self.embed(batch), self.narrow.embed(self.narrow_input(batch))], 1)


def is_wide(batch: Batch) -> Tensor:
    """Whether each recording [B] fills the wide band."""
    return batch.extras["bandwidth"] >= WIDE_HZ


def _selected(batch: Batch, rows: Tensor) -> Batch:
    """Some sequences in their order. Usually that is all of them, which needs no copy."""
    return batch if len(rows) == len(batch) else batch.select(rows)


def _has_enough_band(batch: Batch) -> Tensor:
    return batch.extras["bandwidth"] >= NARROWEST_HZ


def _doubted(ratios: Tensor, batch: Batch) -> Tensor:
    """Ratios [B, K], lowered so that a recording with too narrow a band favours nobody."""
    return torch.where(_has_enough_band(batch)[:, None], ratios, ratios.clamp(max=0))
