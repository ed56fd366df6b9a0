"""Step 5: from each block's speaker to turns, which start and end where the speech does."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from smp_speechbrain.inference.diarization.blocks import FRAME, FRAMES_A_BLOCK, RATE

FRAME_SECONDS = FRAME / RATE
LONGEST_PAUSE_SECONDS = 1.5  # within a turn
SNAP_FRAMES = 8  # a change of speaker this close to a pause is moved into it


class Turn(NamedTuple):
    """The `label`'s speech from `start` to `end`, in seconds."""

    start: float
    end: float
    label: str


def turns_of(
    is_speech: np.ndarray, places: np.ndarray, labels: Sequence[str], seconds: float
) -> list[Turn]:
    """From every frame's speech decision, and the `labels` of the blocks at `places`.

    >>> is_speech = np.arange(200) // 50 != 2  # a pause from 2 s to 3 s
    >>> places = np.flatnonzero(is_speech[::10])
    >>> [tuple(turn) for turn in turns_of(is_speech, places, list("aaaaaaaaaabbbbb"), 4.0)]
    [(0.0, 2.0, 'a'), (3.0, 4.0, 'b')]
    """
    # Each frame goes to the nearest block, so the speaker changes half way between two blocks.
    before_change = np.flatnonzero(np.not_equal(labels[1:], labels[:-1]))
    changes = (places[before_change] + places[before_change + 1] + 1) * FRAMES_A_BLOCK // 2
    speakers = [labels[block] for block in (0, *(before_change + 1))]

    turns: list[Turn] = []
    runs = np.flatnonzero(np.diff(is_speech, prepend=False, append=False)).reshape(-1, 2)
    for first, last in runs.tolist():
        inside = changes[
            slice(*np.searchsorted(changes, [first + SNAP_FRAMES, last - SNAP_FRAMES]))
        ]
        edges = [first, *inside.tolist(), last]
        for start, end in pairwise(edges):
            label = speakers[np.searchsorted(changes, (start + end) / 2)]
            turn = Turn(start * FRAME_SECONDS, end * FRAME_SECONDS, label)
            goes_on = turns and turns[-1].label == label
            if goes_on and turn.start - turns[-1].end <= LONGEST_PAUSE_SECONDS:
                turn = turn._replace(start=turns.pop().start)
            turns.append(turn)
    return [Turn(round(start, 3), round(min(end, seconds), 3), who) for start, end, who in turns]
