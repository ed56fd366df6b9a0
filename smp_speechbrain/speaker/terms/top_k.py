"""The textbook GMM-UBM score: each speaker's own mixture, on each frame's best components.

With a = acoustic_scale, the term is

    (1 / a) Σₜ wₜ log Σ_c γ̃ₜc exp(a [rₜc + weight_scale × log P_s(c) / P(c)])

where c runs over the frame's `top_k` components in the UBM, γ̃ is the UBM's posterior among those,
and rₜc is the frame's log ratio within the component, from `MapMeans`.
"""

import torch
from torch import Tensor

from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.speaker.alignment import Alignment
from smp_speechbrain.speaker.gallery import Gallery
from smp_speechbrain.speaker.terms.base import Context, ScoreTerm
from smp_speechbrain.speaker.terms.means import MapMeans
from smp_speechbrain.speaker.terms.weights import MapWeights

CACHEFULS = 8  # scored at a time: enough frames for each component to fill its blocks


class TopKMixture(ScoreTerm):
    """Scores the speakers of `MapMeans` and `MapWeights` as mixtures, in place of those two terms.

    They keep each frame's posteriors from the UBM, which gives a lower bound at the cost of one
    product a recording. This term lets each speaker align the frames anew, at a cost for each
    frame. The weights count as much as `MapWeights` says.

    Arguments
    ---------
    top_k : int, default 5
        The components that are scored for each frame. 0 switches the term off.

    >>> from smp_speechbrain import Batch, GaussianMixture, GMMBackEnd
    >>> batch = Batch.from_rows(torch.tensor([[0.0], [1], [10], [11]]), torch.tensor([0, 1, 0, 1]))
    >>> terms = [MapMeans(), MapWeights(0), TopKMixture(2)]
    >>> back_end = GMMBackEnd(GaussianMixture(2).fit(batch.frames), terms)
    >>> back_end.identification_scores(batch, back_end.enrol([batch])).argmax(1).tolist()
    [0, 1, 0, 1]
    """

    needs = replaces = (MapMeans, MapWeights)

    def __init__(self, top_k: int = 5) -> None:
        super().__init__()
        require_at_least(0, top_k=top_k)
        self.top_k = top_k

    @property
    def is_on(self) -> bool:
        return self.top_k > 0

    def score_all(self, context: Context, alignment: Alignment, gallery: Gallery) -> Tensor:
        # `[1, x] @ table[c]` is the exponent above, for every speaker.
        table = gallery["mean_coefficients"].permute(1, 2, 0)
        table = table.clone(memory_format=torch.contiguous_format)
        table[:, 0] += context.term(MapWeights).weight_scale * gallery["log_weight_ratios"].T
        table *= context.acoustic_scale
        n_components, width, n_speakers = table.shape
        k = min(self.top_k, n_components)
        ratios = table.new_zeros(len(alignment.batch), n_speakers)
        step = CACHEFULS * kernels.chunk_size(k * (n_speakers + width), table.device)
        for rows in alignment.weights.nonzero()[:, 0].split(step):
            log_joints, best = alignment.log_joints[rows].topk(k)
            frames = alignment.frames[rows].repeat(k, 1)
            exponents = kernels.grouped_products(frames, best.T.flatten(), table)
            exponents = exponents.view(k, len(rows), n_speakers)
            exponents += log_joints.log_softmax(1).T[..., None]
            peak = exponents.amax(0)
            shares = exponents.sub_(peak).clamp_(min=kernels.LOG_NEGLIGIBLE).exp_()
            frame_ratios = shares.sum(0).log_().add_(peak).mul_(alignment.weights[rows, None])
            ratios.index_add_(0, alignment.batch.sequence[rows], frame_ratios)
        return ratios / context.acoustic_scale
