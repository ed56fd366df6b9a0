"""A speaker system's first step: where the speech is, how loud, and how wide its band."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import scipy.fft
import scipy.signal
import torch
from scipy.ndimage import find_objects, label, maximum_filter1d

from smp_speechbrain.lobes.speech import LEVEL_RANGE_DB, Speech, Stretch, cut, quantile
from smp_speechbrain.lobes.vad import STEP, VAD_RATE, steps_of_each
from smp_speechbrain.mixture.module import Configured

WINDOW_SECONDS = 0.032
FRAMES_AT_ONCE = 512
BAND_HZ = 500  # the resolution of the measured bandwidth
VOICE_HZ = (300, 3400)  # every channel passes these, so the level is measured here

PEAK_QUANTILE = 0.9
TOO_LOUD_DB = 15.0  # above the peak of the speech, a frame is a slam or a beep
ABOVE_NOISE_DB = 4.0
FEWEST_FRAMES = 8  # with fewer frames of speech, the loudest of all the frames are used

# A band is present if its loudest frames pass FAINTEST_DB, measured from the speech level. A band
# under LOUD_DB must also rise and fall by LEAST_SWING_DB, or it holds only hiss.
FAINTEST_DB = (-35.0, -45.0)  # up to the top of VOICE_HZ, and above it
LOUD_DB, LEAST_SWING_DB = -20.0, 8.0


class SpeechDetector(Configured):
    """Finds the speech with a neural voice activity detector, and measures only that.

    Give it to `SpeechFrames` or `ModuleFrames` as their `detector`. Their batches get the extras:

    speech_seconds  how much speech there is
    certainty       the detector's mean probability within that speech
    bandwidth       the highest frequency in Hz that the speech reaches. It comes from the sound,
                    so telephone audio shows as such at any sample rate

    Where there is next to no speech, the loudest frames are marked instead, so that every model
    still has some input. `speech_seconds` then tells a system not to trust the result.

    >>> tone = np.sin(np.arange(16000, dtype=np.float32))
    >>> SpeechDetector().find(tone, 0, 50, 320, 16000, 25).measures["speech_seconds"]
    0.0
    """

    def __init__(self) -> None:
        """Without this, `settings` would find the `*args` and `**kwargs` of torch's module."""
        super().__init__()

    def find(
        self,
        samples: np.ndarray,
        first: int,
        n_frames: int,
        hop: int,
        rate: int,
        range_db: float | None,
    ) -> Speech:
        """Of frames centred `hop` apart from sample `first`, those with speech near its peak."""
        return self.find_all([(samples, first, n_frames)], hop, rate, range_db)[0]

    def find_all(
        self, stretches: Sequence[Stretch], hop: int, rate: int, range_db: float | None
    ) -> list[Speech]:
        """`find` for several recordings, which the network hears together."""
        heard = [samples[first : first + n_frames * hop] for samples, first, n_frames in stretches]
        return [
            self._measured(steps, stretch, hop, rate, range_db)
            for steps, stretch in zip(steps_of_each(heard, rate), stretches, strict=True)
        ]

    def _measured(
        self, steps: np.ndarray, stretch: Stretch, hop: int, rate: int, range_db: float | None
    ) -> Speech:
        samples, first, n_frames = stretch
        step_of_frame = np.arange(n_frames) * hop * VAD_RATE // (rate * STEP)
        probabilities = steps[step_of_frame.clip(max=len(steps) - 1)]
        detected = probabilities > 0
        measures = {
            "speech_seconds": float(detected.sum() * hop / rate),
            "certainty": float(probabilities.sum() / max(1, detected.sum())),
        }
        is_heard = detected.sum() >= FEWEST_FRAMES
        if not is_heard:
            detected = np.ones(n_frames, bool)

        voice_powers, band_powers = _powers(samples, first, n_frames, hop, rate)
        decibels = 10 * np.log10(voice_powers)
        if len(pauses := decibels[~detected]) >= FEWEST_FRAMES:
            trimmed = without_faint_edges(
                detected, decibels > quantile(pauses, 0.5) + ABOVE_NOISE_DB
            )
            detected = trimmed if trimmed.sum() >= detected.sum() / 2 else detected
        peak = np.sort(decibels[detected])[int(PEAK_QUANTILE * (detected.sum() - 1))]
        is_bang = maximum_filter1d(decibels > peak + TOO_LOUD_DB, 3)
        clear = detected & ~maximum_filter1d(is_bang, 5)
        if (decibels[clear] >= peak).any():
            detected = clear
        else:  # there is nothing but the bang
            is_bang[:] = False
        level_db = decibels[detected & (decibels >= peak - LEVEL_RANGE_DB)].mean()
        range_db = LEVEL_RANGE_DB if range_db is None else range_db
        measures["bandwidth"] = bandwidth(band_powers, detected) if is_heard else rate / 2
        is_speech = detected & (decibels >= peak - range_db)
        return Speech(float(10 ** (-level_db / 20)), is_speech, measures, is_bang)


def without_faint_edges(is_speech: np.ndarray, is_loud: np.ndarray) -> np.ndarray:
    """Each run of speech from its first loud frame to its last. The detector runs on into pauses.

    >>> is_speech, is_loud = np.array([[1, 1, 1, 1, 1, 0, 1], [0, 1, 0, 1, 0, 1, 0]], bool)
    >>> without_faint_edges(is_speech, is_loud).astype(int).tolist()
    [0, 1, 1, 1, 0, 0, 0]
    """
    trimmed = np.zeros_like(is_speech)
    for [run] in find_objects(label(is_speech)[0]):
        if len(loud := np.flatnonzero(is_loud[run])):
            trimmed[run][loud[0] : loud[-1] + 1] = True
    return trimmed


def bandwidth(band_powers: np.ndarray, is_speech: np.ndarray) -> float:
    """The top of the highest band that is present, from mean powers [frames, bands].

    >>> powers = np.ones((20, 16))
    >>> powers[:, 7:] = 1e-6
    >>> bandwidth(powers, np.ones(20, bool))
    3500.0
    """
    speech = band_powers[is_speech]
    level = speech[:, 1 : 1 + VOICE_HZ[1] // BAND_HZ].mean()
    loudest = quantile(speech, 0.95)
    loudest_db = 10 * np.log10(loudest / level)
    swing_db = 10 * np.log10(loudest / quantile(band_powers, 0.1))
    faintest_db = np.where(BAND_HZ * np.arange(len(loudest)) < VOICE_HZ[1], *FAINTEST_DB)
    is_present = (loudest_db > LOUD_DB) | ((loudest_db > faintest_db) & (swing_db > LEAST_SWING_DB))
    return float(BAND_HZ * (1 + np.flatnonzero(is_present).max(initial=0)))


def _powers(
    samples: np.ndarray, first: int, n_frames: int, hop: int, rate: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's power within `VOICE_HZ` [frames], and its mean power in each band."""
    window, pooling = _analysis(rate)
    size = len(window)
    parts = []
    for done in range(0, n_frames, FRAMES_AT_ONCE):
        count = min(FRAMES_AT_ONCE, n_frames - done)
        stretch = cut(samples, first + done * hop - size // 2, (count - 1) * hop + size)
        frames = np.lib.stride_tricks.sliding_window_view(stretch, size)[::hop]
        magnitudes = np.abs(scipy.fft.rfft(frames * window)).astype(float)
        # In torch, since NumPy's own threads would fight those of the detector for the cores.
        parts.append((torch.from_numpy(magnitudes).square() @ pooling).numpy())
    powers = np.concatenate(parts)
    powers = powers.clip(min=max(1e-14 * powers.max(), 1e-60))
    return powers[:, 0], powers[:, 1:]


@cache
def _analysis(rate: int) -> tuple[np.ndarray, torch.Tensor]:
    """The window, and the matrix that pools a spectrum into the powers of `_powers`."""
    size = round(WINDOW_SECONDS * rate)
    window = scipy.signal.get_window("blackmanharris", size)  # its leakage is 92 dB down
    window = (window * np.sqrt(2 / (size * np.square(window).sum()))).astype(np.float32)
    hertz = scipy.fft.rfftfreq(size, 1 / rate)[:, None]
    in_band = hertz // BAND_HZ == np.arange(rate // 2 // BAND_HZ)
    in_voice = (hertz >= VOICE_HZ[0]) & (hertz <= VOICE_HZ[1])
    pooling = torch.from_numpy(np.hstack([in_voice, in_band / in_band.sum(0)]))
    return window, pooling
