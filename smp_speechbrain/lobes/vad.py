"""Where somebody speaks in a recording, by the Silero voice activity detector (VAD)."""

import warnings
from functools import cache
from typing import Any

import numpy as np
import soxr
import torch
from scipy.ndimage import maximum_filter1d
from torch import nn

from smp_speechbrain.lobes.speech import AUDIBLE, cut, frame_energies

VAD_RATE = 16000
STEP = 512  # samples from one of the detector's decisions to the next
CONTEXT = 64  # samples of the step before, which it also hears
MEMORY_STEPS, WARM_UP_STEPS = 96, 16  # three seconds, and half a second
STEPS_AT_ONCE = 10 * MEMORY_STEPS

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
    if sample_rate != VAD_RATE:
        samples = soxr.resample(samples, sample_rate, VAD_RATE)
    probabilities = speech_probabilities(samples, _gains(samples))
    return probabilities * runs_of_speech(probabilities)


@torch.no_grad()
def speech_probabilities(samples: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Silero's probability for each step of 16 kHz audio, which it hears times that step's gain.

    Its own loop takes one step at a time. Only its LSTM needs that, so the layers on either side
    take many steps at once here. The LSTM starts afresh for each `MEMORY_STEPS`, a little before
    them: left to run, it gets used to a voice that repeats itself, and takes it for noise.
    """
    network, lstm = _detector()
    probabilities = []
    for first in range(0, len(gains), STEPS_AT_ONCE):
        lead = min(first, WARM_UP_STEPS)
        own_gains = torch.from_numpy(gains[first - lead : first + STEPS_AT_ONCE]).float()
        stretch = cut(samples, (first - lead) * STEP - CONTEXT, CONTEXT + len(own_gains) * STEP)
        windows = torch.tensor(stretch, dtype=torch.float32).unfold(0, CONTEXT + STEP, STEP)
        with torch.autocast("cpu", enabled=False), torch.jit.optimized_execution(False):
            encoded = network.encoder(network.stft(windows * own_gains[:, None]))[..., 0]
            for start in range(lead, len(encoded), MEMORY_STEPS):
                warm_up = min(start, WARM_UP_STEPS)
                hidden, _ = lstm(encoded[start - warm_up : start + MEMORY_STEPS])
                probabilities.append(network.decoder.decoder(hidden[warm_up:, :, None]).flatten())
    return torch.cat(probabilities).numpy()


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
    usual = np.quantile(energies[energies >= AUDIBLE * energies.max()], USUAL_QUANTILE)
    loudest_nearby = maximum_filter1d(energies, LIMITER_STEPS)
    return HEARD_LEVEL / np.sqrt(np.maximum(usual, loudest_nearby / HEADROOM**2))


@cache
def _detector() -> tuple[Any, nn.LSTM]:
    """Silero's network for 16 kHz, and its LSTM cell as a layer that takes a whole sequence."""
    n_threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(n_threads)  # importing it leaves torch with one thread
    with warnings.catch_warnings(action="ignore"):  # of the deprecated calls that load it
        network = silero_vad.load_silero_vad()._model
    cell = network.decoder.rnn.state_dict()
    lstm = nn.LSTM(cell["weight_ih"].shape[1], cell["weight_hh"].shape[1], device="meta")
    lstm.load_state_dict({f"{name}_l0": value for name, value in cell.items()}, assign=True)
    return network, lstm
