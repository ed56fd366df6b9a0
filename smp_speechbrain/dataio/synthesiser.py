"""A source-filter synthesiser of nonsense sentences whose formants are known."""

from typing import NamedTuple

import numpy as np
from scipy import fft

FRAME_SECONDS = 0.01

# F1 to F3 of an adult male tract, then their bandwidths, in Hz.
VOWELS = {
    "iy": (280, 2250, 2950, 50, 150, 260),
    "ih": (400, 1950, 2560, 60, 110, 160),
    "eh": (540, 1800, 2490, 70, 95, 200),
    "ae": (670, 1700, 2420, 110, 160, 280),
    "aa": (730, 1130, 2460, 130, 75, 150),
    "ah": (620, 1240, 2420, 85, 60, 140),
    "ao": (580, 880, 2440, 95, 105, 90),
    "uh": (450, 1080, 2280, 80, 125, 100),
    "uw": (320, 920, 2230, 60, 85, 130),
}
_SPREAD = np.array([0.07, 0.05, 0.03, 0.1, 0.1, 0.1])  # of each log value, from token to token
_NOISE_WIDTH_HZ = 1100
_NOISE_FLOOR = 0.004  # relative to a vowel


class Phone(NamedTuple):
    """Formants and bandwidths in Hz, the levels of the two sources, and the noise's peak."""

    tract: tuple[float, ...]
    voicing: float = 0.0
    noise: float = 0.0
    noise_hz: float = 0.0


_CONSONANTS = {
    "m": Phone((260, 1000, 2200, 70, 300, 350), voicing=0.4),
    "n": Phone((270, 1500, 2550, 70, 320, 350), voicing=0.4),
    "l": Phone((350, 1100, 2800, 70, 130, 250), voicing=0.6),
    "r": Phone((350, 1150, 1500, 70, 100, 130), voicing=0.6),
    "s": Phone((320, 1500, 2600, 150, 150, 200), noise=0.25, noise_hz=5500),
    "sh": Phone((320, 1850, 2650, 150, 150, 250), noise=0.3, noise_hz=3000),
    "z": Phone((260, 1450, 2550, 80, 150, 200), voicing=0.25, noise=0.12, noise_hz=5200),
}
_PAUSE = Phone((500, 1500, 2500, 100, 120, 180))


class Voice(NamedTuple):
    """A speaker. `scale` multiplies each vowel's six values, and is 1 / length for the tract."""

    pitch_hz: float
    tilt_hz: float
    scale: dict[str, np.ndarray]
    upper_formants_hz: np.ndarray


class Segment(NamedTuple):
    """A spoken phone, from frame `start` up to `end`. `phone.tract` holds at its centre."""

    name: str
    start: int
    end: int
    phone: Phone


def draw_voice(rng: np.random.Generator, female: bool, sample_rate: int) -> Voice:
    tract = (1.12 if female else 0.98) * np.exp(rng.uniform(-0.06, 0.06))
    offsets = tract * np.exp(0.4 * _SPREAD * rng.normal(size=6))
    scale = {
        name: offsets * np.exp(0.4 * _SPREAD * rng.normal(size=6))
        for name in (*VOWELS, *_CONSONANTS, "h#", "pau")
    }
    upper = tract * np.arange(3500, sample_rate / 2 + 1000, 1000.0)
    upper += rng.normal(0, 70, len(upper))
    pitch = (195 if female else 115) * np.exp(rng.normal(0, 0.12))
    return Voice(pitch, np.exp(rng.uniform(5.3, 6.7)), scale, upper[upper < sample_rate / 2])


def draw_sentence(rng: np.random.Generator, voice: Voice, n_frames: int) -> list[Segment]:
    """Consonant-vowel syllables and pauses. The vowels come in shuffled rounds of all nine."""
    segments: list[Segment] = []

    def say(name: str, frames: int | np.integer, phone: Phone) -> None:
        start = segments[-1].end if segments else 0
        tract = phone.tract * voice.scale[name] * np.exp(_SPREAD * rng.normal(size=6).clip(-2, 2))
        tract[1] = max(tract[1], tract[0] + 150)
        tract[2] = max(tract[2], tract[1] + 200)
        spoken = phone._replace(tract=tuple(tract), voicing=phone.voicing * rng.uniform(0.7, 1))
        segments.append(Segment(name, start, start + int(frames), spoken))

    say("h#", rng.integers(6, 12), _PAUSE)
    vowels: list[str] = []
    while n_frames - segments[-1].end >= 30:  # the longest syllable, and a last pause
        vowels = vowels or rng.permutation(list(VOWELS)).tolist()
        consonant, vowel = list(_CONSONANTS)[rng.integers(len(_CONSONANTS))], vowels.pop()
        say(consonant, rng.integers(5, 9), _CONSONANTS[consonant])
        say(vowel, rng.integers(9, 17), Phone(VOWELS[vowel], voicing=1.0))
        if rng.random() < 0.1 and n_frames - segments[-1].end >= 45:
            say("pau", rng.integers(6, 14), _PAUSE)
    say("h#", n_frames - segments[-1].end, _PAUSE)
    return segments


def render(
    rng: np.random.Generator, voice: Voice, segments: list[Segment], sample_rate: int
) -> np.ndarray:
    """Filter each frame of the sources with that frame's tract, and overlap the tails."""
    hop, n_frames = frame_samples(sample_rate), segments[-1].end
    hz = fft.rfftfreq(4 * hop, 1 / sample_rate)
    tract = _glide(segments, [s.phone.tract for s in segments], steady=0.4)
    levels = _glide(segments, [(s.phone.voicing, s.phone.noise) for s in segments], steady=0.75)

    # A voice differs a little from sentence to sentence, or one frame would identify it.
    upper = voice.upper_formants_hz[None]
    upper = upper * np.exp(rng.normal(0, 0.015, upper.shape))
    tilt = 1 + 1j * hz / (voice.tilt_hz * np.exp(rng.normal(0, 0.25)))
    fixed = _inverse_filter(upper, 0.1 * upper, hz, sample_rate) * tilt
    inverse = _inverse_filter(tract[:, :3], tract[:, 3:], hz, sample_rate)
    response = (1 / fixed).astype(np.complex64) / inverse
    gain = levels[:, 0] / np.linalg.norm(response.view(np.float32), axis=1) * np.sqrt(len(hz))
    source = _pulses(rng, voice, n_frames * hop, sample_rate).reshape(n_frames, hop)
    spectra = fft.rfft((source * gain[:, None]).astype(np.float32), 4 * hop) * response

    for _, start, end, phone in segments:
        if phone.noise:
            peak = min(phone.noise_hz, 0.45 * sample_rate)
            band = np.exp(-0.5 * ((hz - peak) / _NOISE_WIDTH_HZ) ** 2)
            band = band / np.sqrt(np.mean(band**2)) * np.exp(-2j * np.pi * hz * 0.002)  # causal
            noise = rng.normal(size=(end - start, hop)) * levels[start:end, 1:]
            spectra[start:end] += fft.rfft(noise, 4 * hop) * band

    pieces = fft.irfft(spectra).reshape(n_frames, 4, hop)
    speech = _NOISE_FLOOR * rng.standard_normal((n_frames, hop), dtype=np.float32)
    for delay in range(4):
        speech[delay:] += pieces[: n_frames - delay, delay]
    return (speech * (rng.uniform(0.3, 0.7) / np.abs(speech).max())).ravel()


def frame_samples(sample_rate: int) -> int:
    return round(FRAME_SECONDS * sample_rate)


def _glide(segments: list[Segment], targets: list[tuple[float, ...]], steady: float) -> np.ndarray:
    """[frames, values]: held over the middle of each phone, with raised-cosine transitions."""
    spans = np.array([(s.start, s.end) for s in segments])
    knots = spans.mean(axis=1, keepdims=True) + np.diff(spans) * [-steady / 2, steady / 2]
    frames = np.arange(segments[-1].end) + 0.5
    position = np.interp(frames, knots.ravel(), np.repeat(np.arange(len(segments)), 2))
    left, right = np.floor(position).astype(int), np.ceil(position).astype(int)
    mix = 0.5 - 0.5 * np.cos(np.pi * (position - left))[:, None]
    values = np.array(targets)
    return (1 - mix) * values[left] + mix * values[right]


def _inverse_filter(
    formants: np.ndarray, bandwidths: np.ndarray, hz: np.ndarray, sample_rate: int
) -> np.ndarray:
    """[frames, hz]: the product over resonators of 1 - 2 r cos(θ) / z + r² / z²."""
    radius = np.exp(-np.pi * bandwidths / sample_rate)
    cosine = np.cos(2 * np.pi * formants / sample_rate)
    sections = np.stack([np.ones_like(radius), -2 * radius * cosine, radius**2]).T
    delays = np.exp(-2j * np.pi * np.outer(np.arange(3), hz) / sample_rate).astype(np.complex64)
    return (sections.astype(np.float32) @ delays.view(np.float32)).view(np.complex64).prod(axis=0)


def _pulses(rng: np.random.Generator, voice: Voice, n_samples: int, sample_rate: int) -> np.ndarray:
    """Glottal pulses of unit power on a falling, wandering pitch, with a little breath."""
    period = sample_rate / (voice.pitch_hz * np.exp(rng.normal(0, 0.05)))
    progress = np.linspace(0, 1, int(1.3 * n_samples / period) + 2)
    turns = np.linspace(0, 1, 4 + 4 * n_samples // sample_rate)
    contour = np.interp(progress, turns, rng.normal(0, 0.05, len(turns))) + 0.15 * progress - 0.06
    times = np.cumsum(period * np.exp(contour + rng.normal(0, 0.005, len(progress))))
    source = 0.05 * rng.standard_normal(n_samples, dtype=np.float32)
    source[times[times < n_samples].astype(int)] += np.sqrt(period)
    return source - source.mean()
