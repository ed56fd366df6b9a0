"""Scoring a model of clean spectra in noise that it was not trained on.

Powers add, so a noisy log band is y = log(eˣ + eⁿ). Around each Gaussian's mean this is nearly
linear: a band well above the noise keeps its distribution, and one under it takes the noise's.
Atoms are local, so those outside the noise go on deciding.
"""

import math

import torch
from torch import Tensor

from smp_speechbrain.mixture.kernels import LOG_2PI, chunk_size

TRAINING_MARGIN = 4.0  # noise within this factor of the training set's usual noise is not new
MIN_SPEECH_SHARE = 0.1  # of a band's power, however high the noise estimate


def excess_noise(noise: Tensor, training_noise: Tensor) -> Tensor:
    """The power [N, D] by which log noise spectra exceed those of training."""
    return (noise.exp() - TRAINING_MARGIN * training_noise.exp().to(noise)).clamp(min=0)


def compensated_scores(
    spectra: Tensor, noise: Tensor, means: Tensor, covariances: Tensor, noise_variance: float
) -> Tensor:
    """Log densities [N, ...] of noisy tokens under clean Gaussians [..., D] and [..., D, D].

    `spectra` [N, D] are natural logs of powers that sum to a constant, and `noise` [N, D] is power
    on the same scale. Its log varies by `noise_variance` about that.
    """
    shape = means.shape[:-1]
    means, covariances = means.flatten(0, -2).to(spectra), covariances.flatten(0, -3).to(spectra)
    power = spectra.exp()
    speech = (power - noise).maximum(MIN_SPEECH_SHARE * power)
    level = (speech.sum(1, keepdim=True) / power.sum(1, keepdim=True)).log()
    spectra, noise = spectra - level, noise.clamp(min=1e-20).log() - level
    # Averaging a sigmoid over a Gaussian flattens it by this factor.
    softness = (1 + math.pi / 8 * covariances.diagonal(0, -2, -1)).sqrt()
    step = chunk_size(2 * covariances.numel(), spectra.device)
    scores = []
    for y, n in zip(spectra[:, None].split(step), noise[:, None].split(step), strict=True):
        margin = (means - n) / softness
        error = y - n - softness * torch.nn.functional.softplus(margin)
        slope = margin.clamp(min=-15).sigmoid()
        noisy_covariances = (slope[..., :, None] * covariances).mul_(slope[..., None, :])
        noisy_covariances.diagonal(0, -2, -1).add_(noise_variance * (1 - slope.square()))
        root = torch.linalg.cholesky_ex(noisy_covariances).L
        whitened = torch.linalg.solve_triangular(root, error[..., None], upper=False)[..., 0]
        scores.append(
            -(0.5 * (whitened.square() + LOG_2PI) + root.diagonal(0, -2, -1).log()).sum(-1)
        )
    return torch.cat(scores).view(len(spectra), *shape).double()
