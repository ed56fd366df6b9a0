"""F0 and formants, from Praat through parselmouth. That is GPL, so it is an optional import.

Praat would analyse a whole recording. To be quick, it gets only the windows that are wanted, laid
end to end, with a time step that puts one frame on each.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import soxr

HOW_TO_INSTALL = "pip install 'smp_speechbrain[phonetics]'"
SAMPLE_RATE = 16000  # enough for the highest ceiling
WINDOW_SECONDS = 0.05  # Praat's "window length" of 25 ms is a Gaussian twice that long
N_FORMANTS = 5  # below the ceiling
PITCH_RANGE_HZ = (65.0, 500.0)
PITCH_STEP_SECONDS = 0.01
PITCH_MARGIN_SECONDS = 0.04  # around a token, so that its edges get frames too

# ceiling = 5200 Hz × (F0 / 120 Hz) ** 0.2, since higher voices mostly have shorter vocal tracts
REFERENCE_CEILING_HZ, REFERENCE_PITCH_HZ, CEILING_EXPONENT = 5200.0, 120.0, 0.2
UNVOICED_CEILING_HZ = 5500.0  # Praat's default
CEILING_TOKENS = 9  # at most these many, spread over the recording, give its F0
CEILING_STEP_HZ = 50  # which makes a window a whole number of samples


class Formants(NamedTuple):
    """F1 to F3 in `hertz` [tokens, points, 3], NaN where Praat finds none, and its ceiling."""

    hertz: np.ndarray
    ceiling_hz: float


def has_praat() -> bool:
    """Whether the `phonetics` extra is installed."""
    try:
        _parselmouth()
    except ImportError:
        return False
    return True


def measure_formants(
    samples: np.ndarray, rate: int, spans: np.ndarray, points: Sequence[float]
) -> Formants:
    """Burg's formants of one voice's tokens [tokens, (start, end)], at shares of their durations.

    The ceiling follows the median F0 of these tokens.
    """
    praat = _parselmouth()
    wanted_hz = _ceiling_hz(samples, rate, spans)
    # Narrow-band audio ends below the ceiling, and so holds fewer formants.
    ceiling_hz = CEILING_STEP_HZ * min(
        round(wanted_hz / CEILING_STEP_HZ), rate // 2 // CEILING_STEP_HZ
    )
    n_formants = round(2 * N_FORMANTS * ceiling_hz / wanted_hz) / 2
    times = _times(spans, points)
    sound = _windows_in_a_row(samples, rate, times.ravel(), 2 * ceiling_hz)
    analysis = sound.to_formant_burg(WINDOW_SECONDS, n_formants, ceiling_hz, WINDOW_SECONDS / 2)
    tracks = [praat.praat.call(analysis, "To Matrix", number).values[0] for number in (1, 2, 3)]
    hertz = np.stack(tracks, 1).reshape(*times.shape, 3)
    return Formants(np.where(hertz > 0, hertz, np.nan), float(ceiling_hz))


def measure_pitch(
    samples: np.ndarray, rate: int, spans: np.ndarray, points: Sequence[float]
) -> np.ndarray:
    """F0 in Hz [tokens, points] from an autocorrelation track of each token. NaN is unvoiced."""
    praat, rows = _parselmouth(), []
    for (start, end), times in zip(spans, _times(spans, points), strict=True):
        first = round((start - PITCH_MARGIN_SECONDS) * rate)
        places = np.arange(first, round((end + PITCH_MARGIN_SECONDS) * rate))
        sound = praat.Sound(_samples_at(samples, places), rate, start_time=first / rate)
        pitch = sound.to_pitch(PITCH_STEP_SECONDS, *PITCH_RANGE_HZ)
        rows.append([pitch.get_value_at_time(time) for time in times])
    return np.array(rows)


def _ceiling_hz(samples: np.ndarray, rate: int, spans: np.ndarray) -> float:
    """The frequency below which this voice has five formants."""
    step = -(-len(spans) // CEILING_TOKENS)
    sound = _windows_in_a_row(samples, rate, spans[::step].mean(1), min(rate, 8000))
    pitch = sound.to_pitch_ac(
        WINDOW_SECONDS,
        pitch_floor=PITCH_RANGE_HZ[0],
        pitch_ceiling=PITCH_RANGE_HZ[1],
        octave_jump_cost=0,  # neighbouring frames are from different tokens
        voiced_unvoiced_cost=0,
    )
    hertz = pitch.selected_array["frequency"]
    if not hertz.any():
        return UNVOICED_CEILING_HZ
    relative_pitch = np.median(hertz[hertz > 0]) / REFERENCE_PITCH_HZ
    return float(REFERENCE_CEILING_HZ * relative_pitch**CEILING_EXPONENT)


def _times(spans: np.ndarray, points: Sequence[float]) -> np.ndarray:
    """Seconds [tokens, points]."""
    return spans[:, :1] + np.diff(spans) * np.asarray(points)


def _windows_in_a_row(samples: np.ndarray, rate: int, times: np.ndarray, new_rate: int) -> Any:
    """A Praat Sound at `new_rate`, in which the nth window is the audio around the nth time."""
    # A window is no whole number of samples at every rate, so each begins at the nearest sample.
    edges = np.round(np.arange(len(times) + 1) * WINDOW_SECONDS * rate).astype(int)
    firsts = np.round((times - WINDOW_SECONDS / 2) * rate).astype(int)
    places = np.arange(edges[-1]) + np.repeat(firsts - edges[:-1], np.diff(edges))
    row = _samples_at(samples, places)
    # Praat centres its frames in a sound. The padding keeps rounding from costing it the last.
    return _parselmouth().Sound(np.pad(soxr.resample(row, rate, new_rate), 4), new_rate)


def _samples_at(samples: np.ndarray, places: np.ndarray) -> np.ndarray:
    """In float64, with silence outside the recording."""
    is_inside = (places >= 0) & (places < len(samples))
    return np.where(is_inside, samples.take(places, mode="clip"), 0).astype(np.float64)


def _parselmouth() -> Any:
    return import_module("parselmouth")
