"""MAP-adapted mixture weights, scored under the UBM's posteriors.

A speaker with n_c frames in component c, counted before burstiness weighting, has the weights

    P_s(c) ∝ n_c + WEIGHT_RELEVANCE × P(c)

and the term is weight_scale × Σₜ wₜ Σ_c γₜc log [P_s(c) / P(c)].
"""

from torch import Tensor

from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.speaker.alignment import Alignment
from smp_speechbrain.speaker.gallery import Gallery
from smp_speechbrain.speaker.terms.base import Context, ScoreTerm

WEIGHT_RELEVANCE = 25.0  # frames of the UBM in each speaker's weights


class MapWeights(ScoreTerm):
    """How often each speaker uses each component.

    Its gallery rows are `log_weight_ratios` [speakers, C]. Other terms read them, so they are
    enrolled even when `weight_scale` is 0.

    Arguments
    ---------
    weight_scale : float, default 1
        The term's weight in the score. With 0, as in the textbook GMM-UBM, it adds nothing.

    >>> import torch
    >>> from smp_speechbrain import Batch, GaussianMixture, GMMBackEnd
    >>> batch = Batch.from_rows(torch.tensor([[0.0], [1], [10], [11]]), torch.tensor([0, 0, 1, 1]))
    >>> back_end = GMMBackEnd(GaussianMixture(2).fit(batch.frames), [MapWeights()])
    >>> back_end.identification_scores(batch, back_end.enrol([batch])).argmax(1).tolist()
    [0, 0, 1, 1]
    """

    def __init__(self, weight_scale: float = 1.0) -> None:
        super().__init__()
        require_at_least(0.0, weight_scale=weight_scale)
        self.weight_scale = weight_scale

    def speaker_statistics(
        self, context: Context, alignment: Alignment, n_speakers: int
    ) -> Statistics:
        occupancy = alignment.posteriors * alignment.batch.frame_weights[:, None]
        counts = occupancy.new_zeros(n_speakers, occupancy.shape[1])
        return {"component_counts": counts.index_add_(0, alignment.frame_speakers, occupancy)}

    def gallery_rows(self, context: Context, statistics: Statistics) -> dict[str, Tensor]:
        ubm_weights = context.mixture.weights
        counts = statistics["component_counts"] + WEIGHT_RELEVANCE * ubm_weights
        speaker_weights = counts / counts.sum(1, keepdim=True)
        return {"log_weight_ratios": (speaker_weights / ubm_weights).log().float()}

    def score_all(self, context: Context, alignment: Alignment, gallery: Gallery) -> Tensor:
        counts = alignment.recording_statistics[..., 0]
        return self.weight_scale * (counts @ gallery["log_weight_ratios"].T)
