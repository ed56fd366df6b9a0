"""Speakers as MAP adaptations of a universal mixture, scored all at once."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel, Statistics
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.module import full_precision, require_at_least

WEIGHT_RELEVANCE = 25.0  # frames of the universal model in each speaker's weights
TOP_K_CHUNKS = 8  # cachefuls at a time: enough frames for each component to fill its blocks


class Alignment(NamedTuple):
    """Frames [N, 1 + D] as `[1, centred x]`, their log joints and posteriors [N, C] under the
    universal model, and their weights [N]."""

    design: Tensor
    log_joints: Tensor
    posteriors: Tensor
    weights: Tensor


class SpeakerModels(EMModel):
    """Each speaker's means, MAP-adapted from a fitted `universal` mixture with `relevance`.

    Scores are log-likelihood ratios to the universal model. With `top_k` they are exact on each
    frame's best components. With `top_k=0` frames keep their universal posteriors, which gives a
    lower bound at the cost of one product a sequence.

    The other settings depart from the textbook GMM-UBM, and are off by default:

    - `acoustic_scale` below 1 softens the posteriors;
    - `weight_scale` adds that share of the log ratio of MAP-adapted weights;
    - `persistence` discounts a frame by 1 + persistence × its component's count within `reach`
      frames, since a held sound repeats one piece of evidence.

    >>> generator = torch.Generator().manual_seed(0)
    >>> feats = torch.randn(3, 200, 2, generator=generator) + torch.arange(3.0)[:, None, None]
    >>> universal = GaussianMixture(4).fit(feats.flatten(0, 1))
    >>> speakers = SpeakerModels(universal).fit(feats[:, :150], torch.arange(3))
    >>> speakers(feats[:, 150:]).argmax(1).tolist()
    [0, 1, 2]
    """

    coefficients: Tensor
    biases: Tensor
    supervised = True

    def __init__(
        self,
        universal: GaussianMixture,
        relevance: float = 16.0,
        top_k: int = 5,
        acoustic_scale: float = 1.0,
        weight_scale: float = 0.0,
        persistence: float = 0.0,
        reach: int = 50,
    ) -> None:
        super().__init__()
        require_at_least(1e-3, relevance=relevance, acoustic_scale=acoustic_scale)
        require_at_least(0.0, weight_scale=weight_scale, persistence=persistence)
        require_at_least(0, top_k=top_k, reach=reach)
        self.universal = universal
        self.relevance, self.top_k, self.acoustic_scale = relevance, top_k, acoustic_scale
        self.weight_scale, self.persistence, self.reach = weight_scale, persistence, reach
        # [speakers, C, 1 + D], with log p(x | c, speaker) − log p(x | c) = coefficients · [1, x];
        # and [speakers, C], the log ratios of the weights.
        self.declare("coefficients", "biases", dtype=torch.float32)

    @property
    def mixture(self) -> GaussianMixture:
        """The universal Gaussians."""
        return self.universal

    @property
    def initialized(self) -> bool:
        return self.coefficients.dim() == 3

    @property
    def single_pass(self) -> bool:
        return True

    def fit(self, feats: Tensor, speakers: Tensor, lengths: Tensor | None = None) -> Self:
        """Enrol speakers from padded sequences and each sequence's speaker index."""
        return self.fit_batches([Batch.from_padded(feats, lengths, labels=speakers)])

    def forward(self, feats: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Log-likelihood ratios [batch, speakers]. Their softmax is the posterior of Eq. 12."""
        return self.class_scores(Batch.from_padded(feats, lengths))

    def means(self) -> Tensor:
        """The adapted means, [speakers, C, D]."""
        self.require_fitted()
        linear, covariances = self.coefficients[..., 1:].double(), self.mixture.covariances
        if self.mixture.full:
            return self.mixture.means + torch.einsum("cde,sce->scd", covariances, linear)
        return self.mixture.means + covariances * linear

    def blank(self) -> Self:
        """A model with the same universal model and settings, and no speakers."""
        return type(self)(**self.settings()).to(self.biases.device)

    def keep(self, index: Tensor) -> None:
        """Keep only these speakers."""
        self.coefficients, self.biases = self.coefficients[index], self.biases[index]

    def extend(self, other: Self) -> None:
        """Append the speakers of a model that came from `blank`."""
        self.coefficients = torch.cat([self.coefficients, other.coefficients])
        self.biases = torch.cat([self.biases, other.biases])

    @torch.no_grad()
    @full_precision()
    def class_scores(self, batch: Batch) -> Tensor:
        """Log-likelihood ratios [B, speakers], over discounted frames and scaled to all of them."""
        self.require_fitted()
        alignment = self.align(batch)
        return self._rescaled(batch, alignment, self._ratios(batch, alignment))

    def claim_scores(self, batch: Batch, speakers: Tensor) -> Tensor:
        """Each sequence's score [B] for the speaker [B] that it claims to be."""
        return self.class_scores(batch).gather(1, speakers[:, None])[:, 0]

    @torch.no_grad()
    @full_precision()
    def embed(self, batch: Batch) -> Tensor:
        """Each sequence's own mean offsets in standard deviations, [B, C × D]: a supervector."""
        alignment = self.align(batch)
        sums = self._sequence_sums(batch, alignment, alignment.weights).double()
        offsets, covariances = self._offsets(sums), self.mixture.covariances
        if self.mixture.full:
            whiten = torch.linalg.inv(torch.linalg.cholesky(covariances))
            offsets = torch.einsum("cde,bce->bcd", whiten, offsets)
        else:
            offsets = offsets * covariances.rsqrt()
        return (offsets * self.mixture.weights.sqrt()[:, None]).flatten(1).float()

    def align(self, batch: Batch) -> Alignment:
        """Place the frames in the universal mixture. Frames of weight 0 are not evaluated."""
        mixture, weights = self.mixture, batch.frame_weights
        mixture.require_fitted()
        frames, rows = batch.frames.float(), weights.nonzero()[:, 0]
        design = torch.nn.functional.pad(mixture.centred(frames), (1, 0), value=1)
        log_joints = frames.new_zeros(len(frames), len(mixture.weights))
        if len(rows):
            log_joints.index_copy_(0, rows, mixture.log_densities(frames.index_select(0, rows)))
        log_joints.mul_(self.acoustic_scale).add_(mixture.weights.log().float())
        posteriors = log_joints.clone()
        kernels.normalize_(posteriors)
        if self.persistence:
            nearby = batch.window_sums(posteriors * weights[:, None], self.reach)
            weights = weights * (posteriors / nearby.mul_(self.persistence).add_(1)).sum(1)
        return Alignment(design, log_joints, posteriors, weights)

    def _rescaled(self, batch: Batch, alignment: Alignment, ratios: Tensor) -> Tensor:
        scale = batch.sum(batch.frame_weights) / batch.sum(alignment.weights).clamp(min=1e-12)
        return ratios * scale[:, None]

    def _ratios(self, batch: Batch, alignment: Alignment) -> Tensor:
        """Weighted sums of the frames' log-likelihood ratios, [B, speakers]."""
        if self.top_k:
            return self._top_k_ratios(batch, alignment)
        sums = self._sequence_sums(batch, alignment, alignment.weights)
        ratios = sums.flatten(1) @ self.coefficients.flatten(1).T
        return ratios.addmm_(sums[..., 0], self.biases.T, alpha=self.weight_scale)

    def _top_k_ratios(self, batch: Batch, alignment: Alignment) -> Tensor:
        n_speakers, n_components = self.biases.shape
        k = min(self.top_k, n_components)
        table = self.coefficients.permute(1, 2, 0).clone(memory_format=torch.contiguous_format)
        table[:, 0] += self.weight_scale * self.biases.T
        table *= self.acoustic_scale
        ratios = table.new_zeros(len(batch), n_speakers)
        step = TOP_K_CHUNKS * kernels.chunk_size(k * (n_speakers + table.shape[1]), table.device)
        for frames in alignment.weights.nonzero()[:, 0].split(step):
            log_joints, best = alignment.log_joints[frames].topk(k)
            design = alignment.design[frames].repeat(k, 1)
            terms = kernels.grouped_products(design, best.T.flatten(), table)
            terms = terms.view(k, len(frames), n_speakers)
            terms += log_joints.log_softmax(1).T[..., None]
            peak = terms.amax(0)
            shares = terms.sub_(peak).clamp_(min=kernels.LOG_NEGLIGIBLE).exp_()
            scores = shares.sum(0).log_().add_(peak).mul_(alignment.weights[frames, None])
            ratios.index_add_(0, batch.sequence[frames], scores)
        return ratios / self.acoustic_scale

    def _sequence_sums(self, batch: Batch, alignment: Alignment, weights: Tensor) -> Tensor:
        """Posterior-weighted sums of `[1, x]`, [B, C, 1 + D]."""
        design, posteriors = alignment.design, alignment.posteriors
        sums = design.new_zeros(len(batch), posteriors.shape[1], design.shape[1])
        frames = weights.nonzero()[:, 0]
        width = posteriors.shape[1] + design.shape[1]
        for rows, real, group in kernels.blocks_by_group(batch.sequence[frames], len(batch), width):
            rows = frames[rows]
            shares = kernels.take(posteriors, rows).mul_((weights[rows] * real)[..., None])
            sums.index_add_(0, group, shares.mT @ kernels.take(design, rows))
        return sums

    def _offsets(self, sums: Tensor) -> Tensor:
        counts, means = sums[..., :1], self.mixture.means - self.mixture.centre
        return (sums[..., 1:] - counts * means) / (counts + self.relevance)

    def _initialize(self, sample: Batch) -> None:
        self.mixture.require_fitted()
        shape = (int(sample.classes.max()) + 1, len(self.mixture.weights))
        self.coefficients = self.biases.new_zeros(*shape, 1 + len(self.mixture.centre))
        self.biases = self.biases.new_zeros(shape)

    def _accumulate(self, batch: Batch) -> Statistics:
        batch.require_classes(len(self.biases))
        alignment, weights = self.align(batch), batch.frame_weights
        scores = kernels.log_sum_exp_(alignment.log_joints)

        def by_speaker(values: Tensor) -> Tensor:
            shape = (len(self.biases), *values.shape[1:])
            index = batch.classes[None]
            return torch.sparse_coo_tensor(index, values.double(), shape, check_invariants=False)

        return {
            "sums": by_speaker(self._sequence_sums(batch, alignment, alignment.weights)),
            "counts": by_speaker(batch.sum(alignment.posteriors * weights[:, None])),
            "log_likelihood": scores.double() @ weights.double(),
            "weight": weights.double().sum(),
        }

    def _update(self, statistics: Statistics) -> Tensor:
        mixture, counts = self.mixture, statistics["counts"]
        offsets = self._offsets(statistics["sums"])
        _, linear, precision = mixture.natural_parameters()
        if mixture.full:
            slopes = torch.einsum("cde,sce->scd", precision, offsets)
        else:
            slopes = precision * offsets
        constants = -(offsets * (linear + 0.5 * slopes)).sum(-1, keepdim=True)
        self.coefficients = torch.cat([constants.float(), slopes.float()], -1)
        weights = counts + WEIGHT_RELEVANCE * mixture.weights
        self.biases = (weights / weights.sum(1, keepdim=True) / mixture.weights).log().float()
        return statistics["log_likelihood"]
