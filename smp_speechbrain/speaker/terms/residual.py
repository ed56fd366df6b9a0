"""Each speaker's own covariance of the frames about the UBM's means.

A frame's residual is eₜ = xₜ − Σ_c γₜc μ_c, in its first `MAX_FEATURES` features. With U the
residual covariance of all the training speakers, a speaker has

    S = (Σₜ wₜ eₜ eₜᵀ + RELEVANCE × U) / (Σₜ wₜ + RELEVANCE)

and the term is spread_scale × Σₜ wₜ [log N(eₜ; 0, S) − log N(eₜ; 0, U)].
"""

import torch
from torch import Tensor

from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.gaussians import natural_parameters
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.speaker.alignment import Alignment
from smp_speechbrain.speaker.gallery import Gallery
from smp_speechbrain.speaker.terms.base import Context, ScoreTerm

MAX_FEATURES = 40
RELEVANCE = 100.0  # frames of the pooled covariance in each speaker's


class ResidualCovariance(ScoreTerm):
    """How widely, and in which directions, each speaker's frames scatter. It has to be trained.

    Its gallery rows are `residual_coefficients`, whose product with a recording's count and
    residual products is the log ratio.

    Arguments
    ---------
    spread_scale : float, default 0.1
        The term's weight in the score. 0 switches it off.

    >>> from smp_speechbrain import Batch, GMMBackEnd
    >>> noise = torch.randn(2, 200, 1, generator=torch.Generator().manual_seed(0))
    >>> feats = noise * torch.tensor([1.0, 3.0])[:, None, None]
    >>> batch = Batch.from_padded(feats, labels=torch.arange(2))
    >>> back_end = GMMBackEnd(GaussianMixture(), [ResidualCovariance()]).fit_batches([batch])
    >>> back_end.identification_scores(batch, back_end.enrol([batch])).argmax(1).tolist()
    [0, 1]
    """

    pooled_covariance: Tensor

    def __init__(self, spread_scale: float = 0.1) -> None:
        super().__init__()
        require_at_least(0.0, spread_scale=spread_scale)
        self.spread_scale = spread_scale
        self.declare("pooled_covariance")

    @property
    def is_on(self) -> bool:
        return self.spread_scale > 0

    @property
    def learns_shared(self) -> bool:
        return True

    def speaker_statistics(
        self, context: Context, alignment: Alignment, n_speakers: int
    ) -> Statistics:
        speakers = alignment.frame_speakers
        return {"residual_products": _products(context.mixture, alignment, speakers, n_speakers)}

    def gallery_rows(self, context: Context, statistics: Statistics) -> dict[str, Tensor]:
        products, pooled = statistics["residual_products"], self.pooled_covariance
        adapted = (products[:, 1:, 1:] + RELEVANCE * pooled) / (products[:, :1, :1] + RELEVANCE)
        coefficients = _log_density(adapted) - _log_density(pooled[None])
        return {"residual_coefficients": coefficients.float()}

    def score_all(self, context: Context, alignment: Alignment, gallery: Gallery) -> Tensor:
        batch = alignment.batch
        products = _products(context.mixture, alignment, batch.sequence, len(batch))
        return self.spread_scale * _each_once(products) @ gallery["residual_coefficients"].T

    def start(self, context: Context) -> None:
        self.pooled_covariance = _reference(context.mixture).clone()

    def update_shared(self, context: Context, statistics: Statistics) -> None:
        """Pool the speakers' residuals, with one imagined frame that keeps the result regular."""
        total = statistics["residual_products"].sum(0)
        self.pooled_covariance = (total[1:, 1:] + _reference(context.mixture)) / (total[0, 0] + 1)


def _reference(mixture: GaussianMixture) -> Tensor:
    """The covariance that the UBM shrinks its components towards, as a matrix."""
    reference = mixture.reference if mixture.full else mixture.reference.diag()
    return reference[:MAX_FEATURES, :MAX_FEATURES]


def _products(
    mixture: GaussianMixture, alignment: Alignment, groups: Tensor, n_groups: int
) -> Tensor:
    """Σ w `[1, e] [1, e]ᵀ` over the frames of each group."""
    means = (mixture.means - mixture.centre)[:, :MAX_FEATURES].float()
    means = torch.nn.functional.pad(means, (1, 0))
    residuals = alignment.frames[:, : means.shape[1]].addmm(alignment.posteriors, means, alpha=-1)
    return kernels.grouped_sums(residuals, residuals, alignment.weights, groups, n_groups)


def _each_once(products: Tensor) -> Tensor:
    """Matrices laid out as `[1, e] [1, e]ᵀ`, as vectors: the count, then each eᵢ eⱼ with i ≤ j."""
    size = products.shape[-1] - 1
    i, j = torch.triu_indices(size, size, device=products.device) + 1
    return torch.cat([products[..., 0, :1], products[..., i, j]], -1)


def _log_density(covariances: Tensor) -> Tensor:
    """The coefficients of log N(e; 0, covariance), in the layout of `_each_once`."""
    zero_means = torch.zeros_like(covariances[..., 0])
    constants, _, precisions = natural_parameters(zero_means, covariances)
    # In −½ eᵀ precision e, a product off the diagonal occurs twice.
    quadratic = precisions.diagonal(0, 1, 2).diag_embed() / 2 - precisions
    coefficients = torch.nn.functional.pad(quadratic, (1, 0, 1, 0))
    coefficients[:, 0, 0] = constants
    return _each_once(coefficients)
