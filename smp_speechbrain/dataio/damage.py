"""What rooms, lines and codecs do to speech: seeded simulations, to train on and to test with."""

import io
import zlib
from collections.abc import Callable
from typing import Any

import av
import numpy as np
import scipy.ndimage
import scipy.signal
import soxr

from smp_speechbrain.dataio.noise import TELEPHONE_HZ, add_noise, band_pass, filtered

Damage = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]
"""Takes samples, their rate and a generator. Equal generators give equal rooms and lines."""

TELEPHONE_RATE = 8000
NOISE_SECONDS = 4
MU = 255  # of the telephone's μ-law


def reverberated(
    samples: np.ndarray,
    rate: int,
    generator: np.random.Generator,
    rt60: float = 0.6,
    direct_db: float = 0.0,
) -> np.ndarray:
    """A room whose echo falls 60 dB in `rt60` seconds. `direct_db` is direct sound over echo."""
    times = np.arange(round(rt60 * rate)) / rate
    response = generator.standard_normal(len(times)) * 10 ** (-3 * times / rt60)
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return scipy.signal.fftconvolve(samples, response.astype(np.float32))[: len(samples)]


def coloured_noise(size: int, rate: int, generator: np.random.Generator) -> np.ndarray:
    """Steady noise with a random smooth spectrum, from about white to about brown."""
    hertz = np.geomspace(60, rate / 2, 8)
    decibels = generator.uniform(-6, 0) * np.log2(hertz / 1000) + generator.normal(0, 3, len(hertz))
    return filtered(generator.standard_normal(size, np.float32), rate, hertz, decibels)


def noisy(
    samples: np.ndarray, rate: int, generator: np.random.Generator, snr_db: float = 10.0
) -> np.ndarray:
    """Add `coloured_noise`."""
    offset = zlib.crc32(samples[:64].tobytes())  # recordings in one place share only the colour
    return add_noise(samples, coloured_noise(NOISE_SECONDS * rate, rate, generator), snr_db, offset)


def microphone(
    samples: np.ndarray, rate: int, generator: np.random.Generator, size_db: float = 4.0
) -> np.ndarray:
    """A random frequency response: a tilt, bumps of about `size_db`, and less bass and treble."""
    hertz = np.geomspace(40, rate / 2, 14)
    tilt = generator.normal(0, size_db / 2) * np.log2(hertz / 1000)
    bumps = generator.normal(0, size_db, len(hertz))
    bass = -10 * np.log10(1 + (generator.uniform(0, 60 * size_db) / hertz) ** 4)
    treble_from, treble_db = generator.uniform(0.75, 0.95) * rate / 2, generator.uniform(-30, 0)
    samples = filtered(samples, rate, np.array([treble_from, rate / 2]), np.array([0, treble_db]))
    return filtered(samples, rate, hertz, tilt + bumps + bass)


def denoised(samples: np.ndarray, strength: float) -> np.ndarray:
    """Spectral subtraction of steady noise and of echo, as telephones and editors apply it."""
    framing = {"nperseg": 512, "noverlap": 384}
    spectra = scipy.signal.stft(samples, **framing)[2]
    powers = np.abs(spectra) ** 2
    steady = 6 * np.quantile(powers, 0.15, axis=1, keepdims=True)
    echo = scipy.signal.lfilter([0] * 6 + [0.03], [1, -0.75], powers, axis=1)
    kept = 1 - strength * (steady + echo) / (scipy.ndimage.uniform_filter(powers, 3) + 1e-20)
    cleaned = scipy.signal.istft(spectra * np.sqrt(kept.clip(0.01, 1)), **framing)[1]
    return cleaned[: len(samples)].astype(np.float32)


def low_passed(samples: np.ndarray, rate: int, hertz: float, order: int = 8) -> np.ndarray:
    """A Butterworth filter, which falls by 6 dB an octave for each `order`."""
    sections = scipy.signal.butter(order, min(hertz, 0.49 * rate), fs=rate, output="sos")
    return scipy.signal.sosfilt(sections, samples).astype(np.float32)


def telephone(samples: np.ndarray, rate: int) -> np.ndarray:
    """A landline: 300 to 3400 Hz, in 8-bit μ-law at 8 kHz. The result is at `rate` again."""
    line = soxr.resample(band_pass(samples, rate, TELEPHONE_HZ), rate, TELEPHONE_RATE)
    peak = np.abs(line).max()
    codes = np.round(127 * np.log1p(MU * np.abs(line) / peak) / np.log1p(MU))
    line = np.sign(line) * peak * np.expm1(codes / 127 * np.log1p(MU)) / MU
    return soxr.resample(line.astype(np.float32), TELEPHONE_RATE, rate)


def compressed(samples: np.ndarray, rate: int, codec: str, kilobits: int) -> np.ndarray:
    """The samples after `mp3` or `opus` at so many kilobits a second."""
    container, encoder = {"mp3": ("mp3", "libmp3lame"), "opus": ("ogg", "libopus")}[codec]
    gain, file = 0.5 / np.abs(samples).max(), io.BytesIO()
    frame = av.AudioFrame.from_ndarray((gain * samples)[None].astype(np.float32), "fltp", "mono")
    frame.sample_rate = rate
    with av.open(file, "w", container) as output:
        stream: Any = output.add_stream(encoder, rate, layout="mono", bit_rate=1000 * kilobits)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(io.BytesIO(file.getvalue()), "r") as source:
        frames = list(source.decode(audio=0))
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return soxr.resample(decoded / gain, frames[0].sample_rate, rate)


def sped_up(samples: np.ndarray, rate: int, speed: float) -> np.ndarray:
    """Played `speed` times as fast, which moves pitch and formants as another speaker's would."""
    return samples if speed == 1 else soxr.resample(samples, rate * speed, rate)


def any_microphone(samples: np.ndarray, rate: int, generator: np.random.Generator) -> np.ndarray:
    """A random microphone in a quiet place, sometimes with noise suppression."""
    is_denoised, strength = generator.uniform() < 0.3, generator.uniform(0.5, 1.5)
    samples = denoised(samples, strength) if is_denoised else samples
    return microphone(samples, rate, generator, generator.uniform(2, 6))


def any_channel(samples: np.ndarray, rate: int, generator: np.random.Generator) -> np.ndarray:
    """A random room, microphone, noise and codec. Each but the microphone may be absent."""
    has_room, has_noise, has_codec = generator.uniform(size=3) < (0.45, 0.6, 0.1)
    if has_room:
        rt60, direct_db = generator.uniform(0.15, 1.0), generator.uniform(-8, 12)
        samples = reverberated(samples, rate, generator, rt60, direct_db)
    samples = microphone(samples, rate, generator, generator.uniform(0, 4))
    if has_noise:
        samples = noisy(samples, rate, generator, generator.uniform(5, 30))
    if has_codec:
        codec, kilobits = generator.choice(["mp3", "opus"]), generator.choice([16, 24, 32, 48])
        samples = compressed(samples, rate, str(codec), int(kilobits))
    return samples


def any_narrow_line(samples: np.ndarray, rate: int, generator: np.random.Generator) -> np.ndarray:
    """A telephone, or a random low-pass filter."""
    if generator.uniform() < 0.5:
        return telephone(samples, rate)
    return low_passed(samples, rate, generator.uniform(1500, 4500), int(generator.choice([4, 8])))
