"""MAP-adapted means, scored under the UBM's posteriors.

A speaker with n_c frames in component c, whose residuals from its mean μ_c add up to f_c, has

    μ_c + δ_c,    δ_c = offset_scale × f_c / (n_c + relevance)

as their mean. The term is Σₜ wₜ Σ_c γₜc [log N(xₜ; μ_c + δ_c, Σ_c) − log N(xₜ; μ_c, Σ_c)]. The
bracket is linear in `[1, x]`, so one product with the Baum-Welch statistics scores all speakers.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.gaussians import natural_parameters
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.mixture.remembered import remembered
from smp_speechbrain.speaker.alignment import Alignment, about_means, by_component
from smp_speechbrain.speaker.gallery import Gallery
from smp_speechbrain.speaker.terms.base import Context, ScoreTerm, TrainingStatistics

PIECE_FRAMES = 100  # the length of the pieces of speech that stand in for sessions
SESSION_PRIOR = 60.0  # imagined pieces that vary as single frames do


class Whitening(NamedTuple):
    """The Cholesky `root` [C, D, D] of the covariances of `MapMeans`, and its `inverse`."""

    root: Tensor
    inverse: Tensor


class MapMeans(ScoreTerm):
    """Each speaker's MAP-adapted means. The defaults are the textbook's.

    Its gallery rows are `mean_coefficients` [speakers, C, 1 + D], whose product with `[1, x]` is
    the log ratio of a frame within a component.

    Arguments
    ---------
    relevance : float, default 16
        The frames that a component needs to move half of the way to a speaker's own mean. Higher
        values keep speakers nearer the UBM.
    offset_scale : float, default 1
        The share of a speaker's offsets that is expected to recur in another recording.
    session_share : float, default 0
        Within-speaker covariance interpolation, from 0 to 1. This share of each covariance takes
        the shape of the change between pieces of one speaker's speech, so that those directions
        count for less. Above 0 it has to be trained.

    >>> from smp_speechbrain import Batch, GMMBackEnd
    >>> batch = Batch.from_rows(torch.tensor([[-2.0], [2.0]]), torch.tensor([0, 1]))
    >>> ubm, means = GaussianMixture().fit(batch.frames), MapMeans(relevance=1)
    >>> gallery = GMMBackEnd(ubm, [means]).enrol([batch])
    >>> means.adapted_means(ubm, gallery).flatten().round().tolist()
    [-1.0, 1.0]
    """

    session_covariances: Tensor

    def __init__(
        self, relevance: float = 16.0, offset_scale: float = 1.0, session_share: float = 0.0
    ) -> None:
        super().__init__()
        require_at_least(1e-3, relevance=relevance, offset_scale=offset_scale)
        require_at_least(0.0, session_share=session_share)
        if session_share > 1:
            raise InputError(f"session_share must be from 0 to 1, not {session_share}.")
        self.relevance = relevance
        self.offset_scale = offset_scale
        self.session_share = session_share
        self.declare("session_covariances")

    @property
    def learns_shared(self) -> bool:
        return self.session_share > 0

    def covariances(self, mixture: GaussianMixture) -> Tensor:
        """The covariances Σ under which means are compared, full [C, D, D] or diagonal [C, D]."""
        return self.session_covariances if self.session_share else mixture.covariances

    def whitening(self, mixture: GaussianMixture) -> Whitening:
        """The roots of `covariances`."""
        return _whitening(self.covariances(mixture))

    def map_offsets(self, mixture: GaussianMixture, baum_welch: Tensor) -> Tensor:
        """f / (n + relevance), [..., C, D], from Baum-Welch statistics [..., C, 1 + D]."""
        counts, sums = about_means(mixture, baum_welch)
        return sums / (counts[..., None] + self.relevance)

    def adapted_means(self, mixture: GaussianMixture, gallery: Gallery) -> Tensor:
        """The speakers' means μ + δ, [speakers, C, D]."""
        slopes = gallery["mean_coefficients"][..., 1:].double()
        return mixture.means + by_component(self.covariances(mixture), slopes)

    def supervectors(self, mixture: GaussianMixture, alignment: Alignment) -> Tensor:
        """Each recording's MAP offsets, whitened and times √P(c): [B, C × D]."""
        offsets = self.map_offsets(mixture, alignment.recording_statistics.double())
        if mixture.full:
            whitening = torch.linalg.inv(torch.linalg.cholesky(mixture.covariances))
        else:
            whitening = mixture.covariances.rsqrt()
        weighted = by_component(whitening, offsets) * mixture.weights.sqrt()[:, None]
        return weighted.flatten(1).float()

    def speaker_statistics(
        self, context: Context, alignment: Alignment, n_speakers: int
    ) -> Statistics:
        return {"baum_welch": alignment.baum_welch(alignment.frame_speakers, n_speakers)}

    def gallery_rows(self, context: Context, statistics: Statistics) -> dict[str, Tensor]:
        mixture = context.mixture
        offsets = self.offset_scale * self.map_offsets(mixture, statistics["baum_welch"])
        centred_means = mixture.means - mixture.centre
        _, ubm_slopes, precisions = natural_parameters(centred_means, self.covariances(mixture))
        slopes = by_component(precisions, offsets)
        constants = -(offsets * (ubm_slopes + 0.5 * slopes)).sum(-1, keepdim=True)
        return {"mean_coefficients": torch.cat([constants.float(), slopes.float()], -1)}

    def score_all(self, context: Context, alignment: Alignment, gallery: Gallery) -> Tensor:
        return alignment.recording_statistics.flatten(1) @ gallery["mean_coefficients"].flatten(1).T

    def start(self, context: Context) -> None:
        self.session_covariances = context.mixture.covariances.clone()

    def training_statistics(
        self, context: Context, alignment: Alignment, n_speakers: int, previous: Gallery
    ) -> TrainingStatistics:
        per_speaker = self.speaker_statistics(context, alignment, n_speakers)
        if len(previous) or not self.session_share:  # the first epoch's covariances are final
            return TrainingStatistics(per_speaker, {})
        pieces = (alignment.batch.time % PIECE_FRAMES == 0).cumsum(0) - 1
        piece_statistics = alignment.baum_welch(pieces, int(pieces[-1]) + 1).double()
        scatter = scatter_of_means(*about_means(context.mixture, piece_statistics))
        return TrainingStatistics(per_speaker, {"piece_scatter": scatter})

    def update_shared(self, context: Context, statistics: Statistics) -> None:
        if "piece_scatter" not in statistics:
            return
        between_speakers = scatter_of_means(*about_means(context.mixture, statistics["baum_welch"]))
        within_speakers = statistics["piece_scatter"] - between_speakers
        self.session_covariances = interpolated_covariances(
            context.mixture.covariances, within_speakers, self.session_share
        )


@remembered
def _whitening(covariances: Tensor) -> Whitening:
    matrices = covariances if covariances.dim() == 3 else covariances.diag_embed()
    root = torch.linalg.cholesky(matrices)
    identity = torch.eye(root.shape[-1]).to(root)
    return Whitening(root, torch.linalg.solve_triangular(root, identity, upper=False))


def scatter_of_means(counts: Tensor, sums: Tensor) -> Tensor:
    """Σ count × mean meanᵀ over groups, [C, D, D], from counts [G, C] and sums [G, C, D]."""
    scaled = (sums * (counts[..., None] + 1e-6).rsqrt()).transpose(0, 1)
    return scaled.mT @ scaled


def interpolated_covariances(covariances: Tensor, scatter: Tensor, share: float) -> Tensor:
    """Covariances, full or diagonal, with a `share` reshaped like `scatter` [C, D, D].

    That is the scatter of short pieces of speech about their speakers' means. Its directions do
    not average out over a recording, so they say less about the speaker than frames suggest. It is
    first brought to the covariance's size, so that only its shape matters.
    """
    if covariances.dim() == 2:
        scatter = scatter.diagonal(0, 1, 2) + SESSION_PRIOR * covariances
        size = (scatter / covariances).mean(1)[:, None]
    else:
        scatter = scatter + SESSION_PRIOR * covariances
        size = torch.linalg.solve(covariances, scatter).diagonal(0, 1, 2).mean(1)[:, None, None]
    return covariances.lerp(scatter / size, share)
