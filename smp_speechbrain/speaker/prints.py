"""Voice prints: what a recording or a speaker is reduced to, for comparing by cosines.

With n_c frames in component c, whose residuals from the UBM's mean add up to f_c:

    supervector  v_c = Σ_c^(−½) f_c / √(n_c + RELEVANCE)
    offset       g = the one shift of all the means that best explains the f_c
    remainder    the supervector of f_c − n_c g

A microphone shifts every sound alike, so it shows mostly in the offset. A room leaves fine ripples
in the long-term spectrum, which are the `detail`. With these apart, a calibration can tell a shared
voice from a shared place.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.speaker.alignment import about_means, by_component
from smp_speechbrain.speaker.gmm import GMMBackEnd
from smp_speechbrain.speaker.terms.means import MapMeans

RELEVANCE = 3.0
OFFSET_RELEVANCE = 10.0
DETAIL_FROM = 0.35  # of the front end's features; lower bands hold the harmonics of the voice
DETAIL_WIDTH = 9  # features, over which the smooth part is averaged
OFFSETS_AT_ONCE = 256


class Prints(NamedTuple):
    """The parts of n voice prints, each [n, its size]."""

    supervector: Tensor
    offset: Tensor
    remainder: Tensor
    detail: Tensor


def voice_prints(back_end: GMMBackEnd, baum_welch: Tensor, mean_inputs: Tensor) -> Prints:
    """From Baum-Welch statistics [n, C, 1 + D] and the front end's mean frames."""
    mixture = back_end.mixture
    counts, sums = about_means(mixture, baum_welch.float())
    whitening = back_end.context().term(MapMeans).whitening(mixture).inverse.float()

    def supervectors(sums: Tensor) -> Tensor:
        shrinkage = (counts[..., None] + RELEVANCE).rsqrt()
        return (by_component(whitening, sums) * shrinkage).flatten(1)

    # g = (Σ_c n_c Σ_c⁻¹ + prior)⁻¹ Σ_c Σ_c⁻¹ f_c
    precisions, ubm_weights = whitening.mT @ whitening, mixture.weights.float()
    gradients = torch.einsum("cde,nce->nd", precisions, sums)
    shares = counts + OFFSET_RELEVANCE * ubm_weights
    offsets = torch.cat(
        [
            torch.linalg.solve(torch.tensordot(own_shares, precisions, 1), own_gradients)
            for own_shares, own_gradients in zip(
                shares.split(OFFSETS_AT_ONCE), gradients.split(OFFSETS_AT_ONCE), strict=True
            )
        ]
    )
    white_offsets = offsets @ torch.linalg.cholesky(torch.tensordot(ubm_weights, precisions, 1))
    remainders = supervectors(sums - counts[..., None] * offsets[:, None])
    return Prints(supervectors(sums), white_offsets, remainders, _detail(mean_inputs))


def input_sums(batch: Batch) -> Tensor:
    """Σ w `[1, x]` of each sequence of the front end's frames, [B, 1 + features]."""
    weights = batch.frame_weights[:, None]
    return torch.cat([batch.sum(weights), batch.sum(weights * batch.frames)], 1).float()


def _detail(mean_inputs: Tensor) -> Tensor:
    smooth = avg_pool1d(mean_inputs[:, None], DETAIL_WIDTH, 1, DETAIL_WIDTH // 2, False, False)
    return (mean_inputs - smooth[:, 0])[:, round(DETAIL_FROM * mean_inputs.shape[1]) :]
