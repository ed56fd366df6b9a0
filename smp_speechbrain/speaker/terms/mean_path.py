"""The path of the means: a time-varying factor-analysis offset, which relaxes Eq. 3 of MALCOM X.

Near a knot, a speaker's frames of component c have the mean

    μ_c + δ_c + W_c z + V_c y,    z, y ~ N(0, I), drawn anew at each knot

where δ is their MAP offset, W the global loading matrix and V their own. The UBM has μ_c + W_c z.
A frame's weight is divided between the knots on either side of it, by nearness. The term is what
the factors gain for the speaker, less what they gain for the UBM, summed over the knots.
`factor_analysis.py` gives that gain in closed form.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.kernels import chunk_size, grouped_sums, outer, take
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.speaker.alignment import Alignment, about_means, by_component
from smp_speechbrain.speaker.gallery import Gallery
from smp_speechbrain.speaker.terms import factor_analysis
from smp_speechbrain.speaker.terms.base import Context, ScoreTerm, TrainingStatistics
from smp_speechbrain.speaker.terms.means import MapMeans, Whitening

START_SIZE = 0.03  # of the random loadings that training starts from
MIN_KNOT_FRAMES = 0.05  # a knot with less weight is dropped
KNOT_RELEVANCE = 2.0  # frames that a knot's mean residual is shrunk by
SPEAKER_COMPONENTS = 8  # a speaker's own loadings are kept for those that they use most


class Knots(NamedTuple):
    """`counts` [K, C] of frames, their `residuals` [K, C, D] summed, and each `recording` [K]."""

    counts: Tensor
    residuals: Tensor
    recording: Tensor


class MeanPath(ScoreTerm):
    """Lets the means move slowly within a recording, each speaker's in their own directions.

    The global loadings take a few epochs to train. Enrolling takes one pass, and gives the gallery
    rows `speaker_loadings` [speakers, M, D, n_drift] on `speaker_components` [speakers, M].

    Arguments
    ---------
    n_drift : int, default 24
        The number of global factors, and also of each speaker's own. 0 switches the term off.
    drift_spacing : int, default 50
        The frames from one knot to the next. Fewer let the means move faster, and cost more.

    >>> from smp_speechbrain import Batch, GMMBackEnd
    >>> noise = torch.randn(2, 200, 3, generator=torch.Generator().manual_seed(0))
    >>> batch = Batch.from_padded(noise + torch.tensor([[[0.0]], [[1.0]]]), labels=torch.arange(2))
    >>> terms = [MapMeans(), MeanPath(n_drift=2)]
    >>> back_end = GMMBackEnd(GaussianMixture(4), terms).fit_batches([batch], 3)
    >>> list(back_end.enrol([batch])["speaker_loadings"].shape)
    [2, 4, 3, 2]
    """

    global_loadings: Tensor
    needs = (MapMeans,)
    is_costly = iterates = True

    def __init__(self, n_drift: int = 24, drift_spacing: int = 50) -> None:
        super().__init__()
        require_at_least(0, n_drift=n_drift)
        require_at_least(1, drift_spacing=drift_spacing)
        self.n_drift = n_drift
        self.drift_spacing = drift_spacing
        self.declare("global_loadings")

    @property
    def is_on(self) -> bool:
        return self.n_drift > 0

    @property
    def learns_shared(self) -> bool:
        return True

    def score_candidates(
        self, context: Context, alignment: Alignment, gallery: Gallery, candidates: Tensor
    ) -> Tensor:
        knots = knot_statistics(context.mixture, alignment, self.drift_spacing)
        whitening, loadings = self._whitening(context), self.global_loadings.float()
        inverse_root = whitening.inverse.float()
        offsets = _white_offsets(whitening, gallery["mean_coefficients"])
        ratios = loadings.new_zeros(candidates.shape)
        if not len(knots.counts):
            return ratios
        # Knots and candidates are both taken a few at a time, which bounds the memory.
        n_components, n_features, n_factors = loadings.shape
        knots_at_once = chunk_size(6 * n_components * n_features, loadings.device)
        values_per_pair = SPEAKER_COMPONENTS * n_features + 2 * n_factors**2
        pairs_at_once = chunk_size(values_per_pair, loadings.device)
        chunks = zip(*(values.split(knots_at_once) for values in knots), strict=True)
        for counts, residuals, recording in chunks:
            white_residuals = by_component(inverse_root, residuals).contiguous()
            factors = factor_analysis.global_factors(counts, white_residuals, loadings)
            gains = []
            for ranks in candidates[recording].split(max(1, pairs_at_once // len(counts)), 1):
                distinct, places = ranks.unique(return_inverse=True)
                speakers = factor_analysis.SpeakerFactors(
                    take(offsets, distinct),
                    take(gallery["speaker_loadings"], distinct).float(),
                    take(gallery["speaker_components"], distinct),
                )
                gains.append(factor_analysis.speaker_gains(factors, places, loadings, speakers))
            ubm_gains = factor_analysis.gains(factors.gradient, factors.root)
            ratios.index_add_(0, recording, torch.cat(gains, 1) - ubm_gains[:, None])
        return ratios

    def speaker_statistics(
        self, context: Context, alignment: Alignment, n_speakers: int
    ) -> Statistics:
        knots = knot_statistics(context.mixture, alignment, self.drift_spacing)
        speakers = alignment.batch.classes[knots.recording]
        _, path = self._infer_path(context, knots, speakers, Gallery())
        return _speaker_moments(knots, path, speakers, n_speakers)

    def gallery_rows(self, context: Context, statistics: Statistics) -> dict[str, Tensor]:
        baum_welch, n_components = statistics["baum_welch"], len(context.mixture.weights)
        used = baum_welch[..., 0].topk(min(SPEAKER_COMPONENTS, n_components)).indices
        offsets = context.term(MapMeans).map_offsets(context.mixture, baum_welch)
        loadings = factor_analysis.estimate_speaker_loadings(
            statistics["residual_moments"].take_along_dim(used[:, None, :, None], 2),
            statistics["factor_moments"],
            offsets.take_along_dim(used[..., None], 1),
            n_components,
        )
        whitened = take(self._whitening(context).inverse, used) @ loadings
        return {"speaker_loadings": whitened.half(), "speaker_components": used}

    def start(self, context: Context) -> None:
        means = context.mixture.means
        generator = torch.Generator().manual_seed(context.mixture.seed)
        noise = torch.randn(*means.shape, self.n_drift, generator=generator)
        self.global_loadings = START_SIZE * noise.to(means)

    def training_statistics(
        self, context: Context, alignment: Alignment, n_speakers: int, previous: Gallery
    ) -> TrainingStatistics:
        knots = knot_statistics(context.mixture, alignment, self.drift_spacing)
        speakers = alignment.batch.classes[knots.recording]
        factors, path = self._infer_path(context, knots, speakers, previous)
        squares = torch.cholesky_inverse(factors.root) + outer(path)
        # The sums are neither whitened nor centred, as the update changes covariances and means.
        per_speaker = _speaker_moments(knots, path, speakers, n_speakers)
        ones = torch.ones_like(path[:, 0])
        per_speaker["count_moments"] = grouped_sums(path, knots.counts, ones, speakers, n_speakers)
        pooled = {
            "cross_moments": torch.tensordot(knots.residuals, path, ([0], [0])),
            "second_moments": torch.tensordot(knots.counts, squares, ([0], [0])),
            "factor_squares": squares.sum(0),
            "log_likelihood": factor_analysis.gains(factors.gradient, factors.root).double().sum(),
        }
        return TrainingStatistics(per_speaker, pooled)

    def update_shared(self, context: Context, statistics: Statistics) -> None:
        offsets = context.term(MapMeans).map_offsets(context.mixture, statistics["baum_welch"])
        offset_moments = torch.einsum("scd,sqc->cdq", offsets, statistics["count_moments"])
        n_knots = statistics["factor_moments"][:, 0, 0].sum().clamp(min=1)
        loadings = factor_analysis.estimate_global_loadings(
            statistics["cross_moments"] - offset_moments,
            statistics["second_moments"],
            statistics["factor_squares"] / n_knots,
        )
        self.global_loadings = (self._whitening(context).inverse @ loadings).contiguous()

    def _infer_path(
        self, context: Context, knots: Knots, speakers: Tensor, previous: Gallery
    ) -> tuple[factor_analysis.GlobalFactors, Tensor]:
        """E[z] [K, q], about the whole MAP means of the `previous` speakers, or else the UBM's."""
        whitening = self._whitening(context)
        residuals = by_component(whitening.inverse.float(), knots.residuals)
        if len(previous):
            offset_scale = context.term(MapMeans).offset_scale
            offsets = _white_offsets(whitening, previous["mean_coefficients"] / offset_scale)
            residuals = residuals - knots.counts[..., None] * take(offsets, speakers)
        loadings = self.global_loadings.float()
        factors = factor_analysis.global_factors(knots.counts, residuals, loadings)
        return factors, torch.cholesky_solve(factors.gradient[..., None], factors.root)[..., 0]

    def _whitening(self, context: Context) -> Whitening:
        return context.term(MapMeans).whitening(context.mixture)


def knot_statistics(mixture: GaussianMixture, alignment: Alignment, spacing: int) -> Knots:
    """The Baum-Welch statistics, about the UBM's means, of each knot that has frames."""
    batch = alignment.batch
    n_knots = (batch.n_frames - 1) // spacing + 2
    recording = torch.repeat_interleave(n_knots)
    knot_before = (n_knots.cumsum(0) - n_knots)[batch.sequence] + batch.time // spacing
    share_after = (batch.time % spacing + 0.5) / spacing
    statistics = alignment.baum_welch(knot_before, len(recording), 1 - share_after)
    statistics += alignment.baum_welch(knot_before + 1, len(recording), share_after)
    kept = (statistics[..., 0].sum(1) > MIN_KNOT_FRAMES).nonzero()[:, 0]
    return Knots(*about_means(mixture, take(statistics, kept)), recording[kept])


def _white_offsets(whitening: Whitening, mean_coefficients: Tensor) -> Tensor:
    """The speakers' offsets δ, whitened, [S, C, D], from the slopes Σ⁻¹ δ of their coefficients."""
    return by_component(whitening.root.mT.float(), mean_coefficients[..., 1:]).contiguous()


def _speaker_moments(knots: Knots, path: Tensor, speakers: Tensor, n_speakers: int) -> Statistics:
    """What `estimate_speaker_loadings` needs, from the `path` [K, q] and each knot's speaker."""
    ones, counts = torch.ones_like(path[:, 0]), knots.counts[..., None]
    shrunk = torch.cat([counts, knots.residuals], 2) / (counts + KNOT_RELEVANCE)
    with_ones = torch.cat([ones[:, None], path], 1)
    residual_moments = grouped_sums(path, shrunk.flatten(1), ones, speakers, n_speakers)
    return {
        "residual_moments": residual_moments.unflatten(2, shrunk.shape[1:]),
        "factor_moments": grouped_sums(with_ones, with_ones, ones, speakers, n_speakers),
    }
