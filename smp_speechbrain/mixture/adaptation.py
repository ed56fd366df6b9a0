"""Speakers as MAP adaptations of a universal mixture, scored all at once."""

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture import kernels, variation
from smp_speechbrain.mixture.alignment import Alignment, align, by_component
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel, Statistics
from smp_speechbrain.mixture.gaussians import natural_parameters
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.module import full_precision, require_at_least
from smp_speechbrain.mixture.rebuilding import require_same_attributes

WEIGHT_RELEVANCE = 25.0  # frames of the universal model in each speaker's weights
PIECE_FRAMES = 100  # of the pieces that stand for sessions


class SpeakerModels(EMModel):
    """Each speaker's means, MAP-adapted from a fitted `universal` mixture with `relevance`.

    Scores are log-likelihood ratios to the universal model. With `top_k` they are exact on each
    frame's best components. With `top_k=0` frames keep their universal posteriors, which gives a
    lower bound at the cost of one product a sequence.

    The other settings depart from the textbook GMM-UBM, and are off by default:

    - `acoustic_scale` below 1 softens the posteriors;
    - `weight_scale` adds that share of the log ratio of MAP-adapted weights;
    - `persistence` discounts a frame by 1 + persistence × its component's count within `reach`
      frames, since a held sound repeats one piece of evidence;
    - `offset_scale` below 1 expects only that share of a speaker's offsets to recur;
    - `session_share` of each covariance takes the shape of the change between sessions;
    - `spread_scale` adds that share of the log ratio under the speaker's own covariance.

    The last two also learn something from all the speakers, which `blank` hands on.

    >>> generator = torch.Generator().manual_seed(0)
    >>> feats = torch.randn(3, 200, 2, generator=generator) + torch.arange(3.0)[:, None, None]
    >>> universal = GaussianMixture(4).fit(feats.flatten(0, 1))
    >>> speakers = SpeakerModels(universal).fit(feats[:, :150], torch.arange(3))
    >>> speakers(feats[:, 150:]).argmax(1).tolist()
    [0, 1, 2]
    """

    coefficients: Tensor
    biases: Tensor
    spreads: Tensor
    usual_spread: Tensor
    session_covariances: Tensor
    supervised = True
    enrols_only = False
    run_state = ("enrols_only",)

    def __init__(
        self,
        universal: GaussianMixture,
        relevance: float = 16.0,
        top_k: int = 5,
        acoustic_scale: float = 1.0,
        weight_scale: float = 0.0,
        persistence: float = 0.0,
        reach: int = 50,
        offset_scale: float = 1.0,
        session_share: float = 0.0,
        spread_scale: float = 0.0,
    ) -> None:
        super().__init__()
        require_at_least(1e-3, relevance=relevance, acoustic_scale=acoustic_scale)
        require_at_least(0.0, weight_scale=weight_scale, persistence=persistence)
        require_at_least(0, top_k=top_k, reach=reach)
        require_at_least(1e-3, offset_scale=offset_scale)
        require_at_least(0.0, session_share=session_share, spread_scale=spread_scale)
        if session_share > 1:
            raise InputError(f"session_share must be from 0 to 1, not {session_share}.")
        self.universal, self.offset_scale = universal, offset_scale
        self.session_share, self.spread_scale = session_share, spread_scale
        self.relevance, self.top_k, self.acoustic_scale = relevance, top_k, acoustic_scale
        self.weight_scale, self.persistence, self.reach = weight_scale, persistence, reach
        self.own_buffers: list[str] = []
        self.shared_buffers: list[str] = []
        # [speakers, C, 1 + D], with log p(x | c, speaker) − log p(x | c) = coefficients · [1, x];
        # and [speakers, C], the log ratios of the weights.
        self.declare_own("coefficients", "biases")
        if session_share:
            self.declare_shared("session_covariances")
        if spread_scale:
            self.declare_own("spreads")
            self.declare_shared("usual_spread")

    def declare_own(self, *names: str, dtype: torch.dtype = torch.float32) -> None:
        """Declare buffers that have a row for each speaker."""
        self.declare(*names, dtype=dtype)
        self.own_buffers += names

    def declare_shared(self, *names: str) -> None:
        """Declare buffers that are learned from all the speakers."""
        self.declare(*names)
        self.shared_buffers += names

    @property
    def mixture(self) -> GaussianMixture:
        """The universal Gaussians."""
        return self.universal

    @property
    def covariances(self) -> Tensor:
        """The covariances under which speakers' means are compared."""
        return self.session_covariances if self.session_share else self.mixture.covariances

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
        slopes = self.coefficients[..., 1:].double()
        return self.mixture.means + by_component(self.covariances, slopes)

    def blank(self) -> Self:
        """A model with no speakers, which enrols new ones and leaves all else as it is here."""
        blank = type(self)(**self.settings()).to(self.biases.device)
        require_same_attributes(self, blank)
        blank.enrols_only = self.initialized
        for name in self.shared_buffers:
            setattr(blank, name, getattr(self, name))
        return blank

    def keep(self, index: Tensor) -> None:
        """Keep only these speakers."""
        for name in self.own_buffers:
            setattr(self, name, getattr(self, name)[index])

    def extend(self, *others: Self) -> None:
        """Append the speakers of models that came from `blank`."""
        for name in self.own_buffers:
            setattr(self, name, torch.cat([getattr(model, name) for model in (self, *others)]))

    @torch.no_grad()
    @full_precision()
    def class_scores(self, batch: Batch) -> Tensor:
        """Log-likelihood ratios [B, speakers], over discounted frames and scaled to all of them."""
        self.require_fitted()
        alignment = self.align(batch)
        ratios = self._ratios(batch, alignment) + self._spread_ratios(batch, alignment)
        return self._rescaled(batch, alignment, ratios)

    def claim_scores(self, batch: Batch, speakers: Tensor) -> Tensor:
        """Each sequence's score [B] for the speaker [B] that it claims to be."""
        return self.class_scores(batch).gather(1, speakers[:, None])[:, 0]

    @torch.no_grad()
    @full_precision()
    def embed(self, batch: Batch) -> Tensor:
        """Each sequence's own mean offsets in standard deviations, [B, C × D]: a supervector."""
        alignment = self.align(batch)
        sums = alignment.sums(batch.sequence, len(batch)).double()
        offsets, covariances = self._offsets(sums), self.mixture.covariances
        if self.mixture.full:
            whiten = torch.linalg.inv(torch.linalg.cholesky(covariances))
        else:
            whiten = covariances.rsqrt()
        offsets = by_component(whiten, offsets)
        return (offsets * self.mixture.weights.sqrt()[:, None]).flatten(1).float()

    def align(self, batch: Batch) -> Alignment:
        """Place the frames in the universal mixture."""
        return align(self.mixture, batch, self.acoustic_scale, self.persistence, self.reach)

    def _rescaled(self, batch: Batch, alignment: Alignment, ratios: Tensor) -> Tensor:
        scale = batch.sum(batch.frame_weights) / batch.sum(alignment.weights).clamp(min=1e-12)
        return ratios * scale[:, None]

    def _ratios(self, batch: Batch, alignment: Alignment) -> Tensor:
        """Weighted sums of the frames' log-likelihood ratios, [B, speakers]."""
        if not self.top_k:
            means, weights = self._linear_ratios(batch, alignment)
            return means.add_(weights, alpha=self.weight_scale)
        table = self.coefficients.permute(1, 2, 0).clone(memory_format=torch.contiguous_format)
        table[:, 0] += self.weight_scale * self.biases.T
        table *= self.acoustic_scale
        return alignment.top_k_ratios(batch, table, self.top_k) / self.acoustic_scale

    def _linear_ratios(self, batch: Batch, alignment: Alignment) -> tuple[Tensor, Tensor]:
        """The ratios of the means, and of the weights, under the universal posteriors."""
        sums = alignment.sums(batch.sequence, len(batch))
        return sums.flatten(1) @ self.coefficients.flatten(1).T, sums[..., 0] @ self.biases.T

    def _spread_ratios(self, batch: Batch, alignment: Alignment) -> Tensor:
        """What the speakers' own covariances add to the ratios, [B, speakers]."""
        if not self.spread_scale:
            return alignment.weights.new_zeros(len(batch), len(self.biases))
        products = alignment.residual_products(
            batch.sequence, len(batch), variation.SPREAD_FEATURES
        )
        return self.spread_scale * variation.spread_design(products) @ self.spreads.T

    def _about_means(self, sums: Tensor) -> tuple[Tensor, Tensor]:
        """Sums of `[1, x]` [..., C, 1 + D] as counts, and as sums about the universal means."""
        means = (self.mixture.means - self.mixture.centre).to(sums)
        return sums[..., 0], sums[..., 1:] - sums[..., :1] * means

    def _offsets(self, sums: Tensor) -> Tensor:
        counts, sums = self._about_means(sums)
        return sums / (counts[..., None] + self.relevance)

    def _initialize(self, sample: Batch) -> None:
        self.mixture.require_fitted()
        shape = (int(sample.classes.max()) + 1, len(self.mixture.weights))
        self.coefficients = self.biases.new_zeros(*shape, 1 + len(self.mixture.centre))
        self.biases = self.biases.new_zeros(shape)
        if self.session_share and not self.enrols_only:
            self.session_covariances = self.mixture.covariances.clone()

    def _accumulate(self, batch: Batch) -> Statistics:
        batch.require_classes(len(self.biases))
        present, speakers = batch.classes.unique(return_inverse=True)
        own, shared = self._statistics(replace(batch, labels=speakers), self.align(batch), present)
        for name, values in own.items():
            shape = (len(self.biases), *values.shape[1:])
            own[name] = torch.sparse_coo_tensor(
                present[None], values, shape, check_invariants=False
            )
        return {name: values.double() for name, values in (own | shared).items()}

    def _statistics(
        self, batch: Batch, alignment: Alignment, present: Tensor
    ) -> tuple[Statistics, Statistics]:
        """Sums for each speaker `present`, and over all. The batch's labels index `present`."""
        weights, n_speakers = batch.frame_weights, len(present)
        speakers = batch.classes[batch.sequence]
        counts = weights.new_zeros(n_speakers, len(self.mixture.weights))
        own = {
            "sums": alignment.sums(speakers, n_speakers),
            "counts": counts.index_add_(0, speakers, alignment.posteriors * weights[:, None]),
        }
        scores = kernels.log_sum_exp_(alignment.log_joints).double()
        shared = {"log_likelihood": scores @ weights.double(), "weight": weights.double().sum()}
        if self.spread_scale:
            own["products"] = alignment.residual_products(
                speakers, n_speakers, variation.SPREAD_FEATURES
            )
        if self._learns_sessions:
            pieces = (batch.time % PIECE_FRAMES == 0).cumsum(0) - 1
            sums = alignment.sums(pieces, int(pieces[-1]) + 1).double()
            shared["scatter"] = variation.scatter_of_means(*self._about_means(sums))
        return own, shared

    @property
    def _learns_sessions(self) -> bool:
        return bool(self.session_share) and not self.enrols_only and not len(self.history)

    def _update(self, statistics: Statistics) -> Tensor:
        mixture, counts = self.mixture, statistics["counts"]
        if self._learns_sessions:
            between = variation.scatter_of_means(*self._about_means(statistics["sums"]))
            self.session_covariances = variation.session_covariances(
                statistics["scatter"] - between, mixture.covariances, self.session_share
            )
        offsets = self.offset_scale * self._offsets(statistics["sums"])
        _, linear, precision = natural_parameters(mixture.means - mixture.centre, self.covariances)
        slopes = by_component(precision, offsets)
        constants = -(offsets * (linear + 0.5 * slopes)).sum(-1, keepdim=True)
        self.coefficients = torch.cat([constants.float(), slopes.float()], -1)
        weights = counts + WEIGHT_RELEVANCE * mixture.weights
        self.biases = (weights / weights.sum(1, keepdim=True) / mixture.weights).log().float()
        if self.spread_scale:
            if not self.enrols_only:
                self.usual_spread = variation.usual_spread(
                    statistics["products"], mixture.reference
                )
            spreads = variation.spread_coefficients(statistics["products"], self.usual_spread)
            self.spreads = spreads.float()
        return statistics["log_likelihood"]
