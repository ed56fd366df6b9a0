"""Telling one vowel from running speech, of which a vowel model would name only the middle."""

import numpy as np
import scipy.fft
import torch

from smp_speechbrain.errors import InputError
from smp_speechbrain.lobes.frames import Excerpt, top_frequency
from smp_speechbrain.lobes.mel import LogMel

LONGEST_SPOKEN_SECONDS = 1.0  # a vowel that lasts longer is being sustained
LOUD_RANGE_DB = 25.0  # below the peak
LAG_FRAMES = 10  # 100 ms, about a phone
MIN_SUSTAINED_FRAMES = 30
MAX_STEADY_CHANGE_DB = 3.0  # read sentences change by 6 or 7 dB, and drawn-out vowels by 1.5
N_MELS = 24
N_CEPSTRA = 6  # too few to resolve harmonics, so that vibrato is no change
JUDGED_SECONDS = 30.0


class RunningSpeech(InputError):
    """Audio that is more than one vowel."""


def require_one_vowel(excerpt: Excerpt, sample_rate: int) -> None:
    """Refuse a stretch that is too long for a spoken vowel, unless it is a sustained one."""
    last = None if excerpt.end is None else round(excerpt.end * sample_rate)
    samples = excerpt.samples[round(excerpt.start * sample_rate) : last]
    seconds = len(samples) / sample_rate
    if seconds <= LONGEST_SPOKEN_SECONDS:
        return
    if not _is_sustained(samples[: round(JUDGED_SECONDS * sample_rate)], sample_rate):
        raise RunningSpeech(
            f"These {seconds:.1f} s of audio are more than one vowel, and a vowel model names one "
            "at a time. Mark the vowels in a TextGrid beside the recording, in Praat or with a "
            "forced aligner, and run `smp-speechbrain classify MODEL RECORDING --csv FILE`. Or cut "
            "out one vowel."
        )


def _is_sustained(samples: np.ndarray, sample_rate: int) -> bool:
    """Whether the spectral envelope of the loud frames mostly stays as it was 100 ms before."""
    f_max = min(3800.0, top_frequency(None, sample_rate))
    log_mel = LogMel(sample_rate, n_mels=N_MELS, f_min=100, f_max=f_max, top_db=50)
    decibels = log_mel(torch.tensor(samples)[None])[0].float().numpy()
    levels = 10 * np.log10((10 ** (decibels / 10)).sum(1))
    is_loud = levels > levels.max() - LOUD_RANGE_DB
    envelopes = scipy.fft.dct(decibels, norm="ortho")[:, 1 : 1 + N_CEPSTRA]
    steps = envelopes[LAG_FRAMES:] - envelopes[:-LAG_FRAMES]
    loud_steps = steps[is_loud[LAG_FRAMES:] & is_loud[:-LAG_FRAMES]]
    if len(loud_steps) < MIN_SUSTAINED_FRAMES:
        return False
    rms_changes_db = np.sqrt((loud_steps**2).sum(1) / N_MELS)
    return bool(np.median(rms_changes_db) < MAX_STEADY_CHANGE_DB)
