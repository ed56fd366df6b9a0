"""Seeded ways to degrade a recording."""

import zlib
from collections.abc import Iterable

import numpy as np
import scipy.fft

NOISE_SECONDS = 10
NARROW_BAND_HZ = (900.0, 1130.0)  # a third of an octave
TELEPHONE_HZ = (300.0, 3400.0)


def generator_for(name: str, seed: int) -> np.random.Generator:
    """A generator for one clip, whatever its place among the others."""
    return np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])


def speech_shaped_noise(
    recordings: Iterable[np.ndarray], sample_rate: int, seed: int
) -> np.ndarray:
    """The SMP paper's noise: the sum of the recordings with random gains, wrapped round a loop."""
    generator, size = np.random.default_rng(seed), NOISE_SECONDS * sample_rate
    noise = np.zeros(size, np.float32)
    for samples in recordings:
        looped = np.resize(samples, (-(-len(samples) // size), size)).sum(0)
        noise += np.roll(looped, generator.integers(size)) * np.float32(generator.uniform())
    return noise


def narrow_band_noise(sample_rate: int, seed: int) -> np.ndarray:
    """Gaussian noise in a third of an octave around 1 kHz."""
    white = np.random.default_rng(seed).standard_normal(NOISE_SECONDS * sample_rate, np.float32)
    return band_pass(white, sample_rate, NARROW_BAND_HZ)


def add_noise(samples: np.ndarray, noise: np.ndarray, snr_db: float, offset: int = 0) -> np.ndarray:
    """Add the noise loop from `offset` on, at this ratio of the whole recording's powers.

    >>> speech, noise = np.random.default_rng(0).standard_normal((2, 1000))
    >>> round(float(np.mean((add_noise(speech, noise, 10) - speech) ** 2) / np.mean(speech**2)), 6)
    0.1
    """
    head = noise[offset % len(noise) :][: len(samples)]
    part = np.concatenate([head, np.resize(noise, len(samples) - len(head))])
    ratio = np.square(samples).sum() / max(float(np.square(part).sum()), 1e-30)
    return samples + part * samples.dtype.type(np.sqrt(ratio) * 10 ** (-snr_db / 20))


def filtered(
    samples: np.ndarray, sample_rate: int, hertz: np.ndarray, decibels: np.ndarray
) -> np.ndarray:
    """Apply a zero-phase gain curve, which is straight between its points on a log axis."""
    size = scipy.fft.next_fast_len(len(samples) + sample_rate // 20, real=True)
    octaves = np.log2(scipy.fft.rfftfreq(size, 1 / sample_rate).astype(np.float32) + 1)
    gains = np.exp(
        np.interp(octaves, np.log2(hertz), decibels * np.log(10) / 20).astype(np.float32)
    )
    return scipy.fft.irfft(scipy.fft.rfft(samples, size) * gains, size)[: len(samples)]


def band_pass(samples: np.ndarray, sample_rate: int, band_hz: tuple[float, float]) -> np.ndarray:
    """Keep a band, and lower by 60 dB what lies a tenth outside it."""
    low, high = band_hz
    hertz = np.array([0.9 * low, low, high, 1.1 * high])
    return filtered(samples, sample_rate, hertz, np.array([-60.0, 0, 0, -60]))


def mismatched(samples: np.ndarray, sample_rate: int, generator: np.random.Generator) -> np.ndarray:
    """The `mismatch` test: a tilt of up to ±3 dB an octave, then white noise at 20 dB."""
    hertz = np.array([100.0, sample_rate / 2])
    tilted = filtered(samples, sample_rate, hertz, generator.uniform(-3, 3) * np.log2(hertz / 1000))
    return add_noise(tilted, generator.standard_normal(len(samples), np.float32), 20)


def other_room(samples: np.ndarray, sample_rate: int, generator: np.random.Generator) -> np.ndarray:
    """A copy for training: a random smooth channel, then coloured noise at 15 to 30 dB."""
    hertz = np.geomspace(100, sample_rate / 2, 5)
    channel, colour = generator.normal(0, 3, (2, len(hertz))).cumsum(1)
    white = generator.standard_normal(min(len(samples), sample_rate), np.float32)
    noise = filtered(white, sample_rate, hertz, 2 * colour)
    return add_noise(
        filtered(samples, sample_rate, hertz, channel), noise, generator.uniform(15, 30)
    )
