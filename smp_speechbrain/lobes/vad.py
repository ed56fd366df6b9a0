"""Where somebody speaks in a recording, by the Silero voice activity detector (VAD)."""

from collections.abc import Sequence

import numpy as np
import soxr
import torch
from scipy.ndimage import maximum_filter1d

from smp_speechbrain.lobes.silero import CONTEXT, STEP, run_network
from smp_speechbrain.lobes.speech import AUDIBLE, cut, frame_energies, quantile

VAD_RATE = 16000
MEMORY_STEPS, WARM_UP_STEPS = 96, 16  # three seconds, and half a second
STRETCHES_AT_ONCE = 32

USUAL_QUANTILE = 0.7  # of the steps' levels; a beep or a slam is too short to move it
HEARD_LEVEL = 0.05  # the RMS at which the detector hears that usual level
HEADROOM = 4.0  # anything more than this many times louder is turned down
LIMITER_STEPS = 15

STARTS_AT, ENDS_AT = 0.5, 0.35  # the probabilities that Silero recommends
MIN_RUN_STEPS = 4
LEAD_STEPS = 1  # the detector notices an onset this much late


def speech_steps(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """For each `STEP / VAD_RATE` seconds, the probability of speech, or 0 outside its runs.

    The recording's gain does not matter.

    >>> tone = np.sin(np.arange(16000, dtype=np.float32))
    >>> float(speech_steps(tone, 16000).max())
    0.0
    """
    return steps_of_each([samples], sample_rate)[0]


def steps_of_each(recordings: Sequence[np.ndarray], sample_rate: int) -> list[np.ndarray]:
    """`speech_steps` of several recordings, which is much faster than of one at a time."""
    if sample_rate != VAD_RATE:
        recordings = [soxr.resample(own, sample_rate, VAD_RATE) for own in recordings]
    found = speech_probabilities(recordings, [_gains(own) for own in recordings])
    return [probabilities * runs_of_speech(probabilities) for probabilities in found]


def speech_probabilities(
    recordings: Sequence[np.ndarray], gains: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Silero's probability for each step of 16 kHz audio, which it hears times that step's gain.

    Its LSTM starts afresh for each `MEMORY_STEPS`, a little before them: left to run, it gets used
    to a voice that repeats itself, and takes it for noise.
    """

    def heard(number: int, start: int) -> torch.Tensor:
        first = max(0, start - WARM_UP_STEPS)
        own_gains = torch.from_numpy(gains[number][first : start + MEMORY_STEPS]).float()
        stretch = cut(recordings[number], first * STEP - CONTEXT, CONTEXT + len(own_gains) * STEP)
        windows = torch.tensor(stretch, dtype=torch.float32).unfold(0, CONTEXT + STEP, STEP)
        return windows * own_gains[:, None]

    found = [np.empty(len(own), np.float32) for own in gains]
    starts = [(i, at) for i, own in enumerate(gains) for at in range(0, len(own), MEMORY_STEPS)]
    for done in range(0, len(starts), STRETCHES_AT_ONCE):
        group = starts[done : done + STRETCHES_AT_ONCE]
        answers = run_network([heard(*own) for own in group])
        for (number, start), own in zip(group, answers, strict=True):
            found[number][start : start + MEMORY_STEPS] = own[min(start, WARM_UP_STEPS) :].numpy()
    return found


def runs_of_speech(probabilities: np.ndarray) -> np.ndarray:
    """The steps of each run that stays over `ENDS_AT`, reaches `STARTS_AT` and is long enough.

    >>> runs_of_speech(np.array([0.9, 0, 0, 0.4, 0.9, 0.9, 0.4, 0])).astype(int).tolist()
    [0, 0, 1, 1, 1, 1, 1, 0]
    """
    edges = np.flatnonzero(np.diff(probabilities >= ENDS_AT, prepend=False, append=False))
    is_speech = np.zeros(len(probabilities), bool)
    for start, end in edges.reshape(-1, 2):
        if end - start >= MIN_RUN_STEPS and probabilities[start:end].max() >= STARTS_AT:
            is_speech[max(0, start - LEAD_STEPS) : end] = True
    return is_speech


def _gains(samples: np.ndarray) -> np.ndarray:
    """A gain for each step, since the detector misses speech that is very quiet or very loud."""
    n_steps = max(1, -(-len(samples) // STEP))
    energies = frame_energies(samples, STEP // 2, n_steps, STEP, VAD_RATE)
    usual = quantile(energies[energies >= AUDIBLE * energies.max()], USUAL_QUANTILE)
    loudest_nearby = maximum_filter1d(energies, LIMITER_STEPS)
    return HEARD_LEVEL / np.sqrt(np.maximum(usual, loudest_nearby / HEADROOM**2))
