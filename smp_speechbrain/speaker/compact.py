"""A supervector of C × D values, pooled over the components into about 200.

A speaker moves all of the UBM's means in much the same way, and next to that moves the vowels
otherwise than the hisses. So K patterns a_k over the components hold most of a supervector:

    v_k = Σ_c a_kc Σ_c^(−½) f_c / √(n_c + RELEVANCE)

Component c has n_c frames, whose residuals from its mean add up to f_c. The first pattern is √P(c),
and the others follow the principal axes of the UBM's means. Nothing has to be trained.
"""

import torch
from torch import Tensor

from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.remembered import remembered
from smp_speechbrain.speaker.alignment import about_means, by_component

SIZE = 192  # as many values as an ECAPA-TDNN gives
RELEVANCE = 3.0


def compact_vectors(mixture: GaussianMixture, covariances: Tensor, baum_welch: Tensor) -> Tensor:
    """[n, K × D], from Baum-Welch statistics [n, C, 1 + D] and the components' covariances Σ."""
    patterns, whitening = _projection(mixture.weights, mixture.means, covariances)
    counts, sums = about_means(mixture, baum_welch.float())
    offsets = by_component(whitening, sums) * (counts[..., None] + RELEVANCE).rsqrt()
    return torch.einsum("ck,ncd->nkd", patterns, offsets).flatten(1)


@remembered
def _projection(weights: Tensor, means: Tensor, covariances: Tensor) -> tuple[Tensor, Tensor]:
    """The orthonormal patterns [C, K], and each component's Σ^(−½), [C, D, D]."""
    covariances = covariances if covariances.dim() == 3 else covariances.diag_embed()
    # The symmetric root keeps the components' axes alike, so that their offsets can be added.
    variances, axes = torch.linalg.eigh(covariances)
    whitening = (axes * variances.rsqrt()[:, None]) @ axes.mT

    precision = torch.tensordot(weights, whitening @ whitening, 1)
    white_means = (means - weights @ means) @ torch.linalg.cholesky(precision)
    principal = torch.linalg.svd(white_means * weights.sqrt()[:, None], full_matrices=False).U
    # Stored vectors must stay comparable, and the sign of an axis differs between libraries.
    principal = principal * principal.gather(0, principal.abs().argmax(0, keepdim=True)).sign()
    n_patterns = min(len(weights), max(1, round(SIZE / means.shape[1])))
    patterns = torch.cat([weights.sqrt()[:, None], principal], 1)[:, :n_patterns]
    return patterns.float(), whitening.float()
