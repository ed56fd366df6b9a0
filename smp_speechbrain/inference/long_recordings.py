"""Recordings that are too long to hold whole, with their features, in a laptop's memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import numpy as np

from smp_speechbrain.dataio.audio import conform, joined
from smp_speechbrain.dataio.given import Audio, opened
from smp_speechbrain.dataio.spool import Spool, spooled
from smp_speechbrain.lobes.vad import steps_of_each

LONG_SECONDS = 600.0  # up to this length, a recording is analysed whole
PIECE_SECONDS, PIECES_AT_ONCE = 6.0, 16  # of a sample of speech
SECTION_SECONDS, MARGIN_SECONDS = 120.0, 4.0


class Section(NamedTuple):
    """Some of a recording's `samples`, and the `frames` of theirs that are its own to score."""

    samples: np.ndarray
    frames: slice


def speech_sample(
    audio: Audio, given_rate: int | None, sample_rate: int, lowest_rate: int
) -> np.ndarray:
    """A recording; or of a long one, `LONG_SECONDS` of pieces spread evenly over its speech."""
    with _whole_or_spooled(audio, given_rate, sample_rate, lowest_rate) as sound:
        if isinstance(sound, np.ndarray):
            return sound
        size = round(PIECE_SECONDS * sample_rate)
        starts = np.arange(0, sound.n_samples, size)
        speech = []
        for first in range(0, len(starts), PIECES_AT_ONCE):
            pieces = [sound.read(at, at + size) for at in starts[first : first + PIECES_AT_ONCE]]
            speech += [np.count_nonzero(own) for own in steps_of_each(pieces, sample_rate)]
        # Each piece's chance follows its speech. Without any, the first piece shows that.
        reached, n_pieces = np.cumsum(speech), round(LONG_SECONDS / PIECE_SECONDS)
        chosen = np.unique(
            reached.searchsorted(reached[-1] * (np.arange(n_pieces) + 0.5) / n_pieces)
        )
        return np.concatenate([sound.read(at, at + size) for at in starts[chosen]])


def sections(
    audio: Audio, given_rate: int | None, sample_rate: int, lowest_rate: int, frame_seconds: float
) -> Iterator[Section]:
    """A recording; or of a long one, sections that overlap so that every frame has its context."""
    with _whole_or_spooled(audio, given_rate, sample_rate, lowest_rate) as sound:
        if isinstance(sound, np.ndarray):
            yield Section(sound, slice(None))
            return
        hop = frame_seconds * sample_rate
        size, margin = (round(own / frame_seconds) for own in (SECTION_SECONDS, MARGIN_SECONDS))
        n_sections = max(1, round(sound.n_samples / hop / size))  # the last takes what is left
        for first in range(0, n_sections * size, size):
            lead, is_last = min(first, margin), first == (n_sections - 1) * size
            last = sound.n_samples if is_last else round((first + size + margin) * hop)
            samples = sound.read(round((first - lead) * hop), last)
            yield Section(samples, slice(lead, None if is_last else lead + size))


@contextmanager
def _whole_or_spooled(
    audio: Audio, given_rate: int | None, sample_rate: int, lowest_rate: int
) -> Iterator[np.ndarray | Spool]:
    """A file's header may not say how long it is, so its start is read to find out."""
    with opened(audio, given_rate) as sound:
        start, n_frames = [], 0
        for block in sound.blocks:
            start.append(block)
            if (n_frames := n_frames + len(block)) > LONG_SECONDS * sound.rate:
                break
        blocks = chain((start.pop(0) for _ in range(len(start))), sound.blocks)  # freed as they go
        if n_frames <= LONG_SECONDS * sound.rate:
            yield conform(joined(blocks), sound.rate, sample_rate, sound.name, True, lowest_rate)
        else:
            with spooled(sound._replace(blocks=blocks), sample_rate, lowest_rate) as spool:
                yield spool
