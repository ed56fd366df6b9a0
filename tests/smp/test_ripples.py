import math

import numpy as np
import pytest
import torch

from smp_speechbrain import Batch, GaussianClassifier, SharedAtoms
from smp_speechbrain.smp import ripples
from tests.mixture.zoo import randn


def test_energies_equal_a_windowed_fft():
    spectra, module = 5 * randn(3, 64), ripples.RippleEnergies(64, 2)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(spectra.numpy(), ((0, 0), (4, 4)), "reflect"), 8, 1
    )[:, ::4]
    taper = np.exp(-0.5 * ((np.arange(8) - 3.5) / 1.6) ** 2)

    def transform(x):
        return np.fft.rfft((x - (x @ taper / taper.sum())[..., None]) * taper)[..., 1:]

    power = np.abs(transform(windows)) ** 2 / (np.abs(transform(np.eye(8))) ** 2).sum(0)
    high = np.sqrt(np.arange(1, 5)) - 1
    pooled = np.stack([power @ weights / weights.sum() for weights in (1 - high, high)], -1)
    expected = 20 * np.log10(pooled + ripples.FLOOR).reshape(3, -1)
    np.testing.assert_allclose(module(spectra), expected, atol=1e-2)


@pytest.mark.parametrize("n_bands", [1, 2, 7, 23, 40, 80, 256])
def test_any_number_of_bands_gives_finite_energies_whatever_the_level(n_bands):
    module, spectra = ripples.RippleEnergies(n_bands, 8), 5 * randn(2, 3, n_bands)
    energies = module(spectra)
    assert energies.shape == (2, 3, module.n_energies) and energies.isfinite().all()
    torch.testing.assert_close(module(spectra + 40), energies, rtol=0, atol=0.01)


@pytest.mark.parametrize("n_frames", [1, 3])
def test_depth_of_ripple_needs_the_energies(n_frames):
    labels = (torch.arange(2000) >= 1000).long()
    waves = torch.cos(torch.arange(64) + 2 * math.pi * randn(2000, 1))
    batch = Batch.from_rows((1 + 2 * labels[:, None]) * waves + randn(2000, 64, seed=1), labels)
    accuracies = []
    for n_ripples in (0, 2):
        atoms = SharedAtoms(64, 1, n_frames, n_ripples=n_ripples).fit_batches([batch])
        feats = atoms.transform(batch).frames
        accuracies.append(
            (GaussianClassifier().fit(feats, labels)(feats).argmax(1) == labels).float().mean()
        )
    assert accuracies[0] < 0.8 and accuracies[1] > 0.98
