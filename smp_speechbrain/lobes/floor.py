"""A fixed noise under the speech, which makes faint sounds look alike in every recording."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from smp_speechbrain.dataio.noise import filtered
from smp_speechbrain.mixture.module import Configured, require_at_least

NOISE_SAMPLES = 2**15


class NoiseFloor(Configured):
    """The `features` of `SpeechFrames`, computed after a fixed noise is added.

    A log spectrum magnifies whatever is faint: a room's hiss, digital silence, a codec's holes.
    Those tell recordings apart, not words, and the noise covers them.

    Arguments
    ---------
    features : callable
        Makes a module such as `LogMel` or `MFCC`.
    noise_floor_db : float, default 35
        How far the noise lies under the speech level. Less hides more, and weak consonants too.

    The other arguments are those that `SpeechFrames` gives to its `features`.

    >>> from smp_speechbrain import LogMel
    >>> silence, hiss = torch.zeros(1, 1600), 1e-5 * torch.randn(1, 1600)
    >>> torch.allclose(NoiseFloor(LogMel)(silence), NoiseFloor(LogMel)(hiss), atol=0.5)
    True
    """

    noise: Tensor
    stored_as: ClassVar = {"features": None}  # the attribute is what the argument built

    def __init__(
        self,
        features: Callable[..., nn.Module],
        noise_floor_db: float = 35.0,
        sample_rate: int = 16000,
        n_fft: int = 400,
        n_mels: int = 40,
        f_min: float = 50.0,
        f_max: float = 7200.0,
        win_length: float = 25,
        hop_length: float = 10,
    ) -> None:
        super().__init__()
        require_at_least(0.0, noise_floor_db=noise_floor_db)
        bands: dict[str, Any] = {"n_mels": n_mels, "f_min": f_min, "f_max": f_max}
        self.features = features(
            sample_rate=sample_rate,
            n_fft=n_fft,
            win_length=win_length,
            hop_length=hop_length,
            **bands,
        )
        self.deltas = getattr(self.features, "deltas", False)
        self.register_buffer("noise", floor_noise(noise_floor_db, sample_rate), persistent=False)

    def forward(self, wavs: Tensor) -> Tensor:
        """The features of waveforms [batch, samples], whose speech has unit power."""
        return self.features(with_noise(wavs, self.noise))


def floor_noise(decibels: float, sample_rate: int) -> Tensor:
    """So far under unit power: level up to 500 Hz, and then falling by 5 dB an octave."""
    # Saved models depend on these samples, and NumPy keeps only RandomState's stream fixed.
    white = np.random.RandomState(0).standard_normal(NOISE_SAMPLES).astype(np.float32)
    noise = filtered(white, sample_rate, np.array([500.0, 8000.0]), np.array([0.0, -20.0]))
    return torch.from_numpy(10 ** (-decibels / 20) * (noise / noise.std()))


def with_noise(wavs: Tensor, noise: Tensor) -> Tensor:
    """Waveforms [batch, samples] plus a noise, which is repeated to their length."""
    size = wavs.shape[1]
    return wavs + noise.repeat(-(-size // len(noise)))[:size]
