"""Which channel of a recording each annotated talker speaks on.

Vowels are the loud parts of speech, so the level of a talker's own channel rises and falls with
that talker's vowels. In ordinary stereo all the channels do so alike, and they are mixed.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from smp_speechbrain.dataio.audio import AudioInfo, sample_blocks
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.tokens import Interval, is_pause

FRAMES_A_SECOND = 100
LEVEL_RANGE_DB = 40.0  # under a channel's loudest frame; anything quieter counts as silence
CLEAR_LEAD = 0.1  # in correlation, of a talker's own channel over the next
SAME_SOUND = 0.9  # channels whose levels correlate this well hold the same talkers
FAR_QUIETER_DB = 10.0  # than the talker's usual vowel, and than another channel

_VOWEL = re.compile(r"[aeiouyæøœɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏ@{&]", re.IGNORECASE)


def talker_channels(
    recording: Clip, info: AudioInfo, talkers: Sequence[Sequence[Interval]]
) -> list[list[int | None]]:
    """The channel of each interval of each talker. None means the mix of all channels."""
    if info.channels == 1:
        return [[None] * len(intervals) for intervals in talkers]
    levels = _levels(recording, info)
    channels = _usual_channels(levels, talkers)
    if len(talkers) >= info.channels:
        return [[own] * len(intervals) for own, intervals in zip(channels, talkers, strict=True)]
    # With fewer tiers than channels, one tier may hold the talkers of several.
    return [_where_heard(levels, *pair) for pair in zip(channels, talkers, strict=True)]


def _where_heard(
    levels: np.ndarray, channel: int | None, intervals: Sequence[Interval]
) -> list[int | None]:
    """The channel for each interval, or None for one that sounds on another channel instead."""
    if channel is None:
        return [None] * len(intervals)
    below_peak = levels - levels.max(0)
    usual = np.percentile(below_peak[_vowel_frames(intervals, len(levels)) > 0, channel], 75)
    found = []
    for start, end, _ in intervals:
        first = min(max(0, round(start * FRAMES_A_SECOND)), len(levels) - 1)
        level = below_peak[first : max(first + 1, round(end * FRAMES_A_SECOND))].mean(0)
        is_elsewhere = level[channel] < min(usual, level.max()) - FAR_QUIETER_DB
        found.append(None if is_elsewhere else channel)
    return found


def _usual_channels(levels: np.ndarray, talkers: Sequence[Sequence[Interval]]) -> list[int | None]:
    n_channels = levels.shape[1]
    standard_levels = _standardised(levels)
    vowels = np.stack([_vowel_frames(intervals, len(levels)) for intervals in talkers], 1)
    correlations = _standardised(vowels).T @ standard_levels  # [talkers, channels]
    ranked = np.sort(correlations, 1)
    is_clear = (ranked[:, -1] - ranked[:, -2] >= CLEAR_LEAD) & (ranked[:, -1] > 0)
    best = correlations.argmax(1).tolist()
    channels = [own if clear else None for own, clear in zip(best, is_clear, strict=True)]

    likeness = (standard_levels.T @ standard_levels)[np.triu_indices(n_channels, 1)]
    one_each = len(talkers) == n_channels and (likeness < SAME_SOUND).all()
    all_live = np.ptp(levels, axis=0).all()
    taken = [channel for channel in channels if channel is not None]
    if one_each and all_live and len(set(taken)) == len(taken):
        # Talkers who speak together throughout leave no evidence. Aligners go by the tiers' order.
        free = (channel for channel in range(n_channels) if channel not in taken)
        return [next(free) if channel is None else channel for channel in channels]
    return channels


def _levels(recording: Clip, info: AudioInfo) -> np.ndarray:
    """Decibels [frames, channels] of each 10 ms."""
    n_frames = int(info.seconds * FRAMES_A_SECOND) + 1
    counts, sums, squares = np.zeros((n_frames, 1)), *np.zeros((2, n_frames, info.channels))
    done = 0
    for block in sample_blocks(recording.whole()):
        frame = (done + np.arange(len(block))) * FRAMES_A_SECOND // info.rate
        frames, starts, sizes = np.unique(frame.clip(max=n_frames - 1), True, return_counts=True)
        samples = np.nan_to_num(block, posinf=0, neginf=0).astype(float)
        counts[frames, 0] += sizes
        sums[frames] += np.add.reduceat(samples, starts)
        squares[frames] += np.add.reduceat(samples**2, starts)
        done += len(block)
    variances = squares / counts.clip(1) - (sums / counts.clip(1)) ** 2
    floor = variances.max(0) * 10 ** (-LEVEL_RANGE_DB / 10)
    return 10 * np.log10(np.maximum(variances, floor.clip(1e-20)))


def _vowel_frames(intervals: Sequence[Interval], n_frames: int) -> np.ndarray:
    """1 in each frame of a vowel; or, if no label looks like one, of anything but a pause."""
    speech = [interval for interval in intervals if not is_pause(interval[2])]
    vowels = [own for own in speech if _VOWEL.match(unicodedata.normalize("NFD", own[2]))]
    frames = np.zeros(n_frames)
    for start, end, _ in vowels or speech:
        first, last = (max(0, round(time * FRAMES_A_SECOND)) for time in (start, end))
        frames[first:last] = 1
    return frames


def _standardised(columns: np.ndarray) -> np.ndarray:
    """Columns of zero mean and unit length, whose dot products are correlations."""
    centred = columns - columns.mean(0)
    return centred / np.linalg.norm(centred, axis=0).clip(1e-6)
