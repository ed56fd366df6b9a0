"""A GMM back end with its cohort and calibration: one band of a speaker background."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from smp_speechbrain.mixture.batch import Batch, Converted
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.module import full_precision
from smp_speechbrain.speaker.alignment import Alignment
from smp_speechbrain.speaker.backend import (
    Evidence,
    RatioBackEnd,
    SpeakerBackEnd,
    require_candidates,
    reranked,
)
from smp_speechbrain.speaker.cohort import Cohort
from smp_speechbrain.speaker.gallery import Gallery
from smp_speechbrain.speaker.gmm import GMMBackEnd
from smp_speechbrain.speaker.prints import Prints, input_sums, voice_prints
from smp_speechbrain.speaker.ratios import (
    GalleryCalibration,
    Lineup,
    PairCalibration,
    Trials,
    mean_likeness,
)

# The calibration discounts whatever a shared room could explain, which keeps out strangers but
# blurs the choice among the enrolled. That choice adds two raw scores, with these weights.
RATIO_WEIGHT, GMM_WEIGHT, REMAINDER_WEIGHT = 0.5, 1.0, 20.0
# The calibration has met nothing longer than about 30 s, and its ratios fall again beyond that.
PIECE_FRAMES, MOST_PIECES = 100, 12


class CalibratedBackEnd(RatioBackEnd):
    """Gives log-likelihood ratios from a `GMMBackEnd`'s score and the cosines of voice prints.

    Its gallery has the back end's rows, and each speaker's `Prints` and `conditions`.

    Arguments
    ---------
    back_end : GMMBackEnd
        It must have the term `MapMeans`.
    transform : module or None
        Turns the front end's frames into the back end's.
    cohort, pair_calibration, gallery_calibration
        The parts that `experiments.background` fits. By default, new ones.

    >>> from smp_speechbrain.inference.shipped import shipped_background
    >>> model = shipped_background("mfcc_ubm").model.wide
    >>> batch = Batch.from_padded(torch.randn(2, 50, 96), labels=torch.arange(2))
    >>> list(model.evidence(batch, model.enrol([batch])).ratios.shape)
    [2, 2]
    """

    def __init__(
        self,
        back_end: GMMBackEnd,
        transform: Any = None,
        cohort: Cohort | None = None,
        pair_calibration: PairCalibration | None = None,
        gallery_calibration: GalleryCalibration | None = None,
    ) -> None:
        super().__init__()
        self.back_end, self.transform = back_end, transform
        self.cohort = cohort or Cohort()
        self.pair_calibration = pair_calibration or PairCalibration()
        self.gallery_calibration = gallery_calibration or GalleryCalibration()

    @property
    def identifies_by_pairs(self) -> bool:
        return self.back_end.identifies_by_pairs

    def features(self, batch: Batch) -> Batch:
        """What the GMM back end sees."""
        return batch if self.transform is None else self.transform.transform(batch)

    def core(self, gallery: Gallery) -> tuple[SpeakerBackEnd, Gallery]:
        return self.back_end, gallery

    @torch.no_grad()
    @full_precision()
    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        labels, sums = [], []

        def features(batch: Batch) -> Batch:
            if not len(batch):
                return batch
            labels.append(batch.classes)
            sums.append(input_sums(batch))
            return self.features(batch)

        totals = self.back_end.speaker_totals(Converted(batches, features))
        if not totals:
            return Gallery()
        inputs = sums[0].new_zeros(len(totals["ubm_fit"]), sums[0].shape[1])
        inputs.index_add_(0, torch.cat(labels), torch.cat(sums))
        prints, conditions = self._described(totals | {"inputs": inputs})
        own_rows = {name: part.half() for name, part in prints._asdict().items()}
        own_rows["conditions"] = conditions
        return Gallery.of(self.back_end.gallery_from(totals).tensors() | own_rows)

    @torch.no_grad()
    @full_precision()
    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        require_candidates(batch, gallery, candidates)
        alignment, prints, conditions = self._analysed(batch)
        distinct, places = candidates.unique(return_inverse=True)
        cosines = self._cosines(
            prints, Prints(*(gallery[part][distinct] for part in Prints._fields))
        )
        scores = self.back_end.aligned_pair_scores(alignment, gallery, candidates)
        scores = torch.cat([cosines.take_along_dim(places[..., None], 1), scores[..., None]], 2)
        trials = Trials(scores, conditions[:, None], gallery["conditions"][candidates])
        return self.pair_calibration.ratios(trials)

    @torch.no_grad()
    @full_precision()
    def trials(self, batch: Batch, gallery: Gallery) -> Trials:
        """Every recording against every speaker, before calibration. The axes are [B, S]."""
        alignment, prints, conditions = self._analysed(batch)
        cosines = self._cosines(prints, Prints(*(gallery[part] for part in Prints._fields)))
        scores = self.back_end.aligned_identification_scores(alignment, gallery)
        scores = torch.cat([cosines, scores[..., None]], 2)
        return Trials(scores, conditions[:, None], gallery["conditions"][None])

    def lineup(self, trials: Trials, supervectors: Tensor) -> Lineup:
        """What the gallery calibration needs of `trials` against speakers with these vectors."""
        ratios = self.pair_calibration.ratios(trials)
        return Lineup(ratios, trials.scores[..., 0], mean_likeness(supervectors.float()))

    @torch.no_grad()
    @full_precision()
    def evidence(self, batch: Batch, gallery: Gallery) -> Evidence:
        trials = self.trials(batch, gallery)
        lineup = self.lineup(trials, gallery["supervector"])
        familiarity = self.pair_calibration.familiarity(trials.tested)
        in_gallery = self.gallery_calibration.ratios(lineup)
        in_gallery = in_gallery.minimum(lineup.ratios.lerp(in_gallery, familiarity))
        remainders = trials.scores[..., Prints._fields.index("remainder")]
        ranking = (
            RATIO_WEIGHT * in_gallery
            + GMM_WEIGHT * trials.scores[..., -1]
            + REMAINDER_WEIGHT * remainders
        )
        # Rivals may only fall, so that a sure choice stays sure.
        in_gallery = reranked(in_gallery, ranking).minimum(in_gallery)
        return Evidence(lineup.ratios, in_gallery, familiarity[:, 0])

    @torch.no_grad()
    @full_precision()
    def familiarity(self, batch: Batch) -> Tensor:
        return self.pair_calibration.familiarity(self._analysed(batch)[2])

    @torch.no_grad()
    @full_precision()
    def prints(self, batch: Batch) -> Prints:
        """Each recording's voice print. This needs no cohort."""
        return self._prints(self._statistics(batch)[1])

    def embed(self, batch: Batch) -> Tensor:
        return self.back_end.embed(self.features(batch))

    def _analysed(self, batch: Batch) -> tuple[Alignment, Prints, Tensor]:
        alignment, statistics = self._statistics(thinned(batch))
        return alignment, *self._described(statistics)

    def _statistics(self, batch: Batch) -> tuple[Alignment, Statistics]:
        alignment = self.back_end.align(self.features(batch))
        return alignment, {
            "baum_welch": alignment.recording_statistics,
            "ubm_fit": batch.sum(alignment.weighted_fits),
            "inputs": input_sums(batch),
        }

    def _prints(self, statistics: Statistics) -> Prints:
        weights, sums = statistics["inputs"].tensor_split([1], 1)
        return voice_prints(self.back_end, statistics["baum_welch"], sums / weights.clamp(min=1e-6))

    def _described(self, statistics: Statistics) -> tuple[Prints, Tensor]:
        """Voice prints whose parts have length 1, and their conditions [n, Q].

        Those are the log frames, the parts' log lengths, the cohort's measures, and the UBM's fit.
        """
        prints = self._prints(statistics)
        lengths = [part.norm(dim=1, keepdim=True).clamp(min=1e-6) for part in prints]
        prints = Prints(*(part / length for part, length in zip(prints, lengths, strict=True)))
        frames = statistics["baum_welch"][..., :1].sum(1).float().clamp(min=1e-3)
        fits = statistics["ubm_fit"].float()[:, None] / frames
        sizes = torch.cat([frames, *lengths], 1).log()
        return prints, torch.cat([sizes, self.cohort.measures(prints.supervector), fits], 1)

    def _cosines(self, tested: Prints, enrolled: Prints) -> Tensor:
        """[B, S, K]: of each part of the prints, and then of the supervectors in the subspaces."""
        enrolled = Prints(*(part.float() for part in enrolled))
        of_parts = [first @ second.T for first, second in zip(tested, enrolled, strict=True)]
        in_subspaces = self.cohort.similarities(tested.supervector, enrolled.supervector)
        return torch.cat([torch.stack(of_parts, 2), in_subspaces], 2)


def thinned(batch: Batch) -> Batch:
    """With weight on at most `MOST_PIECES` pieces of each recording's speech, evenly spread.

    >>> batch = Batch(torch.zeros(5000, 1), torch.tensor([1200, 3800]))
    >>> batch.sum(thinned(batch).frame_weights).tolist()
    [1200.0, 1200.0]
    """
    is_speech = (batch.frame_weights > 0).long()
    n_speech = batch.sum(is_speech)
    earlier = is_speech.cumsum(0) - is_speech - (n_speech.cumsum(0) - n_speech)[batch.sequence]
    n_pieces = (-(-n_speech // PIECE_FRAMES)).clamp(min=MOST_PIECES)[batch.sequence]
    is_kept = earlier // PIECE_FRAMES * MOST_PIECES % n_pieces < MOST_PIECES
    return replace(batch, weights=batch.frame_weights * is_kept)


def enrolled_frames(gallery: Gallery) -> Tensor:
    """The weighted number of frames [S] that a `CalibratedBackEnd` enrolled each speaker from."""
    return gallery["conditions"][:, 0].exp()
