"""The GMM back end: a universal background model (UBM), and a list of score terms."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from smp_speechbrain.errors import InputError
from smp_speechbrain.malcom.models import MalcomX
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.module import full_precision, require_at_least
from smp_speechbrain.mixture.stages import Stage, fit_stages
from smp_speechbrain.speaker.alignment import Alignment, align
from smp_speechbrain.speaker.backend import SpeakerBackEnd, require_candidates
from smp_speechbrain.speaker.compact import compact_vectors
from smp_speechbrain.speaker.gallery import Gallery
from smp_speechbrain.speaker.terms.base import Context, ScoreTerm, merged
from smp_speechbrain.speaker.terms.means import MapMeans
from smp_speechbrain.speaker.training import SharedTraining

MAX_TRAINING_SPEAKERS = 256  # whose statistics are held in memory while shared parameters train
SHORTLIST_MARGIN = 1e-3  # nats by which the shortlist stays above everybody else


class GMMBackEnd(SpeakerBackEnd):
    """Speakers as adaptations of a UBM. A score is a log-likelihood ratio to it, in nats a frame.

    The score is the sum of the `terms`, less those that a later term `replaces`, divided by the sum
    of the frames' weights.

    Arguments
    ---------
    universal : GaussianMixture or MalcomX
        The UBM. The paper's path needs a `MalcomX`, whose mixture is then the UBM.
    terms : list of ScoreTerm
        What describes a speaker. In the order in which they may need each other, they are
        `MapMeans`, `MapWeights`, `TopKMixture`, `ResidualCovariance`, `WeightPath` or
        `RealignedPath`, and `MeanPath`.
    acoustic_scale : float, default 1
        The power to which densities are raised when frames are assigned to components. Below 1 it
        softens the posteriors. A `MalcomX` must have the same.
    persistence : float, default 0
        Burstiness weighting: a frame's weight is divided by 1 + persistence × its component's
        count nearby, since a held sound repeats one piece of evidence. 0 switches it off.
    reach : int, default 50
        The frames on either side that count as nearby.
    shortlist : int, default 5
        In identification, the number of speakers for whom the costly terms, the paths, are
        computed. The cheap terms pick them. It has no effect on `score_pairs`.
    beam : float or None, default None
        Leaves a speaker off the shortlist if the cheap terms put them more than so many nats a
        frame behind the best. Where one speaker is far ahead, that saves most of the time.

    >>> generator = torch.Generator().manual_seed(0)
    >>> feats = torch.randn(3, 200, 2, generator=generator) + torch.arange(3.0)[:, None, None]
    >>> train = Batch.from_padded(feats[:, :150], labels=torch.arange(3))
    >>> back_end = GMMBackEnd(GaussianMixture(4), [MapMeans()]).fit_batches([train])
    >>> gallery, test = back_end.enrol([train]), Batch.from_padded(feats[:, 150:])
    >>> back_end.identification_scores(test, gallery).argmax(1).tolist()
    [0, 1, 2]
    >>> claims = torch.tensor([[0], [0], [0]])
    >>> (back_end.score_pairs(test, gallery, claims) > 0).tolist()
    [[True], [False], [False]]
    """

    def __init__(
        self,
        universal: GaussianMixture | MalcomX,
        terms: Sequence[ScoreTerm],
        acoustic_scale: float = 1.0,
        persistence: float = 0.0,
        reach: int = 50,
        shortlist: int = 5,
        beam: float | None = None,
    ) -> None:
        super().__init__()
        require_at_least(1e-3, acoustic_scale=acoustic_scale)
        require_at_least(0.0, persistence=persistence)
        require_at_least(0, reach=reach)
        require_at_least(1, shortlist=shortlist)
        require_at_least(0.0, beam=beam or 0.0)
        _require_universal(universal, acoustic_scale)
        _require_terms(terms, has_map=isinstance(universal, MalcomX))
        self.universal = universal
        self.terms = nn.ModuleList(terms)
        self.acoustic_scale = acoustic_scale
        self.persistence = persistence
        self.reach = reach
        self.shortlist, self.beam = shortlist, beam

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"terms": list(self.terms)}

    @property
    def malcom(self) -> MalcomX | None:
        """The universal model, if it is a MALCOM X."""
        return self.universal if isinstance(self.universal, MalcomX) else None

    @property
    def mixture(self) -> GaussianMixture:
        """The UBM's Gaussians."""
        return self.universal.mixture if isinstance(self.universal, MalcomX) else self.universal

    @property
    def active_terms(self) -> list[ScoreTerm]:
        """The terms that are not switched off."""
        return [term for term in cast(Iterable[ScoreTerm], self.terms) if term.is_on]

    @property
    def identifies_by_pairs(self) -> bool:
        """It does unless a costly term makes it use a shortlist."""
        return not any(term.is_costly for term in self.active_terms)

    def context(self, best_path: bool = False) -> Context:
        """What the terms may read of the back end."""
        return Context(self.mixture, self.malcom, self.acoustic_scale, self.active_terms, best_path)

    def align(self, batch: Batch) -> Alignment:
        """Place the frames in the UBM."""
        return align(self.mixture, batch, self.acoustic_scale, self.persistence, self.reach)

    def universal_stages(self) -> list[Stage]:
        """The UBM, unless a MALCOM X trains it, and then that MALCOM X's map."""
        ubm = Stage("UBM", self.mixture)
        if self.malcom is None:
            return [ubm]
        continuity_map = Stage("map", self.malcom, "map_epochs")
        return [continuity_map] if self.malcom.trains_mixture else [ubm, continuity_map]

    def training_stages(self) -> list[Stage]:
        """The universal model, and then what the speakers share, if any term learns that."""
        stages = self.universal_stages()
        if any(term.learns_shared for term in self.active_terms):
            shared = SharedTraining(self)
            stages.append(Stage("shared terms", shared, "drift_epochs", MAX_TRAINING_SPEAKERS))
        return stages

    def fit_batches(self, batches: Sequence[Batch], max_iter: int = 20, tol: float = 1e-3) -> Self:
        """Train every stage on the same labelled batches, without a Brain. Nobody is enrolled."""
        fit_stages(self.training_stages(), batches, max_iter, tol)
        return self

    def require_fitted(self) -> None:
        """Refuse to work before the UBM and the terms' shared parameters are trained."""
        self.mixture.require_fitted()
        for term in self.active_terms:
            if term.learns_shared and not all(values.numel() for values in term.buffers()):
                raise InputError(
                    f"{type(term).__name__} is not fitted. Train the back end, or load a model."
                )

    @torch.no_grad()
    @full_precision()
    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        totals = self.speaker_totals(batches)
        return self.gallery_from(totals) if totals else Gallery()

    def speaker_totals(self, batches: Sequence[Batch]) -> Statistics:
        """The terms' statistics and the `ubm_fit`, added up for each label."""
        self.require_fitted()
        context, n_speakers = self.context(), 0
        totals: Statistics = {}
        for batch in filter(len, batches):
            present, labels = batch.classes.unique(return_inverse=True)
            n_speakers = max(n_speakers, int(present[-1]) + 1)
            alignment = self.align(replace(batch, labels=labels))
            statistics = merged(
                term.speaker_statistics(context, alignment, len(present)) for term in context.terms
            )
            fits = alignment.batch.sum(alignment.weighted_fits)
            statistics["ubm_fit"] = fits.new_zeros(len(present)).index_add_(0, labels, fits)
            for name, rows in statistics.items():
                total = _with_room(totals.get(name, rows[:0].double()), n_speakers)
                totals[name] = total.index_add_(0, present, rows.double())
        return {name: total[:n_speakers] for name, total in totals.items()}

    def gallery_from(self, statistics: Statistics) -> Gallery:
        """The speakers that the totals of the terms' statistics describe."""
        context = self.context()
        return Gallery.of(merged(term.gallery_rows(context, statistics) for term in context.terms))

    @torch.no_grad()
    @full_precision()
    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        self.require_fitted()
        require_candidates(batch, gallery, candidates)
        return self.aligned_pair_scores(self.align(batch), gallery, candidates)

    def aligned_pair_scores(
        self, alignment: Alignment, gallery: Gallery, candidates: Tensor
    ) -> Tensor:
        """`score_pairs` of a batch that is aligned already."""
        if not candidates.numel():
            return alignment.weights.new_zeros(candidates.shape)
        terms = _unreplaced(self.active_terms)
        ratios = _candidate_ratios(terms, self.context(), alignment, gallery, candidates)
        return _per_frame(ratios, alignment)

    @torch.no_grad()
    @full_precision()
    def identification_scores(
        self, batch: Batch, gallery: Gallery, best_path: bool = False
    ) -> Tensor:
        """Scores [B, speakers], which are those of `score_pairs` for each recording's shortlist.

        The other speakers keep the score of the cheap terms, but never rank above the shortlist.
        With `best_path`, the paper's path is scored by Eq. 11.
        """
        self.require_fitted()
        return self.aligned_identification_scores(self.align(batch), gallery, best_path)

    def aligned_identification_scores(
        self, alignment: Alignment, gallery: Gallery, best_path: bool = False
    ) -> Tensor:
        """`identification_scores` of a batch that is aligned already."""
        context = self.context(best_path)
        ratios = alignment.weights.new_zeros(len(alignment.batch), len(gallery))
        if not len(gallery):
            return ratios
        cheap_terms = _unreplaced([term for term in context.terms if not term.is_costly])
        cheap = {term: term.score_all(context, alignment, gallery) for term in cheap_terms}
        ratios = sum(cheap.values(), ratios)
        final_terms = _unreplaced(context.terms)
        if remaining_terms := [term for term in final_terms if term not in cheap]:
            kept = sum((cheap[term] for term in final_terms if term in cheap), 0 * ratios)
            sizes = self._shortlist_sizes(_per_frame(ratios, alignment), bool(cheap))
            for size in sizes.unique().tolist():
                rows = (sizes == size).nonzero()[:, 0]
                own = alignment if len(rows) == len(sizes) else alignment.select(rows)
                best = ratios[rows].topk(size).indices
                exact = _candidate_ratios(remaining_terms, context, own, gallery, best)
                exact += kept[rows].gather(1, best)
                ceiling = exact.amin(1, keepdim=True) - SHORTLIST_MARGIN
                ratios[rows] = ratios[rows].minimum(ceiling).scatter_(1, best, exact)
        return _per_frame(ratios, alignment)

    def _shortlist_sizes(self, cheap_scores: Tensor, has_cheap_terms: bool) -> Tensor:
        """For each recording [B]. With no cheap term to pick a shortlist, everybody is on it."""
        behind = cheap_scores.amax(1, keepdim=True) - cheap_scores
        sizes = (behind <= (torch.inf if self.beam is None else self.beam)).sum(1)
        return sizes.clamp(1, self.shortlist) if has_cheap_terms else sizes

    def alternative_scores(self, batch: Batch, gallery: Gallery) -> dict[str, Tensor]:
        """With the paper's path, the scores by Eq. 11, whose `agreement` with Eq. 5 is Eq. 14."""
        if not any(term.needs_map for term in self.active_terms):
            return {}
        return {"agreement": self.identification_scores(batch, gallery, best_path=True)}

    @torch.no_grad()
    @full_precision()
    def embed(self, batch: Batch) -> Tensor:
        """Each recording's compact vector [B, about 200], or without `MapMeans` its mean frame."""
        for term in self.active_terms:
            if isinstance(term, MapMeans):
                statistics = self.align(batch).recording_statistics
                return compact_vectors(self.mixture, term.covariances(self.mixture), statistics)
        return super().embed(batch)

    @torch.no_grad()
    @full_precision()
    def supervectors(self, batch: Batch) -> Tensor:
        """Each recording's offsets of all the means [B, C × D], if there is a `MapMeans`."""
        for term in self.active_terms:
            if isinstance(term, MapMeans):
                return term.supervectors(self.mixture, self.align(batch))
        return super().supervectors(batch)

    @torch.no_grad()
    def background_fit(self, batch: Batch) -> Tensor:
        """The UBM's log-likelihood a frame, [B]."""
        if not batch.frame_weights.any():
            return batch.frame_weights.new_zeros(len(batch), dtype=torch.float64)
        return self.mixture.sequence_scores(batch.observed()) / batch.frame_counts()


def _unreplaced(terms: Sequence[ScoreTerm]) -> list[ScoreTerm]:
    """The terms that are added up: those that no later one among them stands in for."""
    kept: list[ScoreTerm] = []
    for term in reversed(terms):
        if not any(isinstance(term, later.replaces) for later in kept):
            kept.insert(0, term)
    return kept


def _candidate_ratios(
    terms: Sequence[ScoreTerm],
    context: Context,
    alignment: Alignment,
    gallery: Gallery,
    candidates: Tensor,
) -> Tensor:
    """The sum [B, K] of the terms. They see only the speakers who are somebody's candidate."""
    distinct, places = candidates.unique(return_inverse=True)
    wanted = gallery if len(distinct) == len(gallery) else gallery.select(distinct)
    ratios = alignment.weights.new_zeros(candidates.shape)
    for term in terms:
        ratios += term.score_candidates(context, alignment, wanted, places)
    return ratios


def _per_frame(ratios: Tensor, alignment: Alignment) -> Tensor:
    return ratios / alignment.batch.sum(alignment.weights).clamp(min=1e-12)[:, None]


def _with_room(total: Tensor, n_rows: int) -> Tensor:
    """The total with at least `n_rows`. It at least doubles when it grows, so it seldom has to."""
    if len(total) >= n_rows:
        return total
    grown = total.new_zeros(max(n_rows, 2 * len(total)), *total.shape[1:])
    grown[: len(total)] = total
    return grown


def _require_universal(universal: Any, acoustic_scale: float) -> None:
    if not isinstance(universal, GaussianMixture | MalcomX):
        raise InputError(
            f"universal must be a GaussianMixture or a MalcomX, not {type(universal).__name__}."
        )
    if isinstance(universal, MalcomX) and universal.acoustic_scale != acoustic_scale:
        raise InputError(
            f"acoustic_scale is {acoustic_scale}, but the MalcomX has {universal.acoustic_scale}. "
            "Give both the same."
        )


def _require_terms(terms: Sequence[ScoreTerm], has_map: bool) -> None:
    if not isinstance(terms, Sequence | nn.ModuleList) or not all(
        isinstance(term, ScoreTerm) for term in terms
    ):
        raise InputError("terms must be a list of score terms, such as [MapMeans()].")
    active = [term for term in terms if term.is_on]
    if not active:
        raise InputError("Every term is switched off. Give at least one, such as MapMeans().")
    for place, term in enumerate(active):
        name = type(term).__name__
        if term.needs_map and not has_map:
            raise InputError(f"{name} needs a MalcomX as the universal model.")
        for kind in term.needs:
            if not any(isinstance(earlier, kind) for earlier in active[:place]):
                raise InputError(f"{name} needs {kind.__name__} before it in the list of terms.")
        for later in active[place + 1 :]:
            if isinstance(later, term.replaces):
                raise InputError(f"{name} replaces {type(later).__name__}, so list it after that.")
