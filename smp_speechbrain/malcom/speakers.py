"""Speakers as adaptations of a universal MALCOM X."""

from dataclasses import replace

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.malcom.drifting import DriftingSpeakers
from smp_speechbrain.malcom.models import MalcomX
from smp_speechbrain.mixture.alignment import Alignment
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.kernels import grouped_products
from smp_speechbrain.mixture.module import full_precision, require_at_least


class MalcomSpeakers(DriftingSpeakers):
    """Gives each speaker their own means, and biases in the map, and solves a path for each.

    The mixture alone picks a `shortlist`. Speakers outside it keep the mixture's score, but never
    rank above it. `bias_scale` is the share of a speaker's log weight ratios that joins the map's
    biases. `path_weight` multiplies the discounted frames' weights, so that they count for about
    as much against the path's prior as the frames that the map was trained on.

    Without `realign`, the means are scored under the universal posteriors, as with `top_k=0`. The
    path then scores only the biases, and `weight_scale` of that counts.

    With `n_drift`, the means move too, along a slower path with a knot every `drift_spacing`
    frames. It has that many dimensions that all speakers share, which take a few epochs to learn,
    and as many that are each speaker's own.

    >>> generator = torch.Generator().manual_seed(0)
    >>> feats = torch.randn(3, 200, 2, generator=generator) + torch.arange(3.0)[:, None, None]
    >>> universal = MalcomX(4, n_dimensions=2).fit(feats, max_iter=3)
    >>> speakers = MalcomSpeakers(universal).fit(feats[:, :150], torch.arange(3))
    >>> speakers(feats[:, 150:]).argmax(1).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        universal: MalcomX,
        relevance: float = 16.0,
        top_k: int = 5,
        weight_scale: float = 0.0,
        persistence: float = 0.0,
        reach: int = 50,
        shortlist: int = 5,
        bias_scale: float = 0.0,
        path_weight: float = 1.0,
        offset_scale: float = 1.0,
        session_share: float = 0.0,
        spread_scale: float = 0.0,
        n_drift: int = 0,
        drift_spacing: int = 50,
        realign: bool = True,
    ) -> None:
        super().__init__(
            universal,  # type: ignore[arg-type]
            relevance,
            top_k,
            universal.acoustic_scale,
            weight_scale,
            persistence,
            reach,
            offset_scale,
            session_share,
            spread_scale,
        )
        require_at_least(1, shortlist=shortlist)
        require_at_least(0.0, bias_scale=bias_scale)
        require_at_least(1e-3, path_weight=path_weight)
        self.shortlist, self.bias_scale, self.path_weight = shortlist, bias_scale, path_weight
        if not isinstance(realign, bool):
            raise InputError(f"realign must be true or false, not {realign!r}.")
        self.realign = realign
        self.declare_drift(n_drift, drift_spacing)

    @property
    def malcom(self) -> MalcomX:
        """The universal model."""
        return self.universal  # type: ignore[return-value]

    @property
    def mixture(self) -> GaussianMixture:
        return self.malcom.mixture

    @torch.no_grad()
    @full_precision()
    def class_scores(self, batch: Batch, best_path: bool = False) -> Tensor:
        """Ratios [B, speakers] of the evidence, or of the best-path scores, to the universal's."""
        self.require_fitted()
        alignment = self.align(batch)
        spread = self._spread_ratios(batch, alignment)
        ratios = self._ratios(batch, alignment) + spread
        if ratios.shape[1]:
            best = ratios.topk(min(self.shortlist, ratios.shape[1])).indices
            solved = self._solved(batch, alignment, best, best_path) + spread.gather(1, best)
            ratios = ratios.minimum(solved.amin(1, keepdim=True) - 1e-3).scatter_(1, best, solved)
        return self._rescaled(batch, alignment, ratios)

    @torch.no_grad()
    @full_precision()
    def claim_scores(self, batch: Batch, speakers: Tensor) -> Tensor:
        self.require_fitted()
        alignment = self.align(batch)
        ratios = self._solved(batch, alignment, speakers[:, None], False)
        ratios += self._spread_ratios(batch, alignment).gather(1, speakers[:, None])
        return self._rescaled(batch, alignment, ratios)[:, 0]

    def _solved(
        self, batch: Batch, alignment: Alignment, speakers: Tensor, best_path: bool
    ) -> Tensor:
        """The ratios of candidates [B, K], with their paths."""
        ratios = self._path_ratios(batch, alignment, speakers, best_path)
        if not self.realign:
            means = self._linear_ratios(batch, alignment)[0].gather(1, speakers)
            ratios = means.add_(ratios, alpha=self.weight_scale)
        return ratios + self._drift_ratios(batch, alignment, speakers) if self.n_drift else ratios

    def _path_ratios(
        self, batch: Batch, alignment: Alignment, speakers: Tensor, best_path: bool
    ) -> Tensor:
        """Solve the paths of candidates [B, K], and of the universal model."""
        malcom, log_weights = self.malcom, self.mixture.weights.log().float()
        rows = torch.arange(len(batch.frames), device=speakers.device)
        # The parts carry row numbers as their frames, and candidates as their labels.
        weights = self.path_weight * alignment.weights
        scores = []
        for part in malcom.parts(replace(batch, frames=rows, weights=weights, labels=speakers)):
            observed = part.frame_weights.nonzero()[:, 0]
            rows, candidates = part.frames[observed], part.classes[part.sequence[observed]]
            evidence, design = alignment.log_joints[rows] - log_weights, alignment.design[rows]
            universal = malcom.problem(part, observed, evidence, malcom.biases)
            columns = []
            for speaker in candidates.T:  # one rank of the shortlist at a time
                adapted = evidence
                if self.realign:
                    ratios = grouped_products(design, speaker, self.coefficients.mT)
                    adapted = evidence.add(ratios, alpha=self.acoustic_scale)
                biases = self.biases[speaker].mul_(self.bias_scale).add_(universal.biases)
                columns.append(malcom.score(universal.with_evidence(adapted, biases), best_path))
            scores.append(torch.stack(columns, 1) - malcom.score(universal, best_path)[:, None])
        return (torch.cat(scores) / (self.acoustic_scale * self.path_weight)).float()
