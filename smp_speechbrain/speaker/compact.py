"""A supervector of C × D values, pooled over the components into about 200.

A speaker moves all of the UBM's means in much the same way, and next to that moves the vowels
otherwise than the hisses. So K patterns a_k over the components hold most of a supervector:

    v_k = Σ_c a_kc Σ_c^(−½) f_c / √(n_c + RELEVANCE)

Component c has n_c frames, whose residuals from its mean add up to f_c. The first pattern is √P(c),
and the others follow the principal axes of the UBM's means. Nothing has to be trained.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.speaker.alignment import about_means, by_component

SIZE = 192  # as many values as an ECAPA-TDNN gives
RELEVANCE = 3.0


class CompactProjection(NamedTuple):
    """The orthonormal `patterns` [C, K], and each component's Σ^(−½), [C, D, D]."""

    patterns: Tensor
    whitening: Tensor

    @classmethod
    def of(cls, mixture: GaussianMixture, covariances: Tensor) -> Self:
        """For a UBM whose means are compared under `covariances`, full or diagonal."""
        covariances = covariances if covariances.dim() == 3 else covariances.diag_embed()
        # The symmetric root keeps the components' axes alike, so that their offsets can be added.
        variances, axes = torch.linalg.eigh(covariances)
        whitening = (axes * variances.rsqrt()[:, None]) @ axes.mT

        weights, (n_components, n_features) = mixture.weights, mixture.means.shape
        precision = torch.tensordot(weights, whitening @ whitening, 1)
        white_means = (mixture.means - weights @ mixture.means) @ torch.linalg.cholesky(precision)
        principal = torch.linalg.svd(white_means * weights.sqrt()[:, None], full_matrices=False).U
        # Stored vectors must stay comparable, and the sign of an axis differs between libraries.
        principal = principal * principal.gather(0, principal.abs().argmax(0, keepdim=True)).sign()
        n_patterns = min(n_components, max(1, round(SIZE / n_features)))
        patterns = torch.cat([weights.sqrt()[:, None], principal], 1)[:, :n_patterns]
        return cls(patterns.float(), whitening.float())

    def vectors(self, mixture: GaussianMixture, baum_welch: Tensor) -> Tensor:
        """[n, K × D], from Baum-Welch statistics [n, C, 1 + D]."""
        counts, sums = about_means(mixture, baum_welch.float())
        offsets = by_component(self.whitening, sums) * (counts[..., None] + RELEVANCE).rsqrt()
        return torch.einsum("ck,ncd->nkd", self.patterns, offsets).flatten(1)
