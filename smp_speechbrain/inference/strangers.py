"""Setting a model's thresholds on recordings of people who are not enrolled."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import decisions
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.lobes.frames import Excerpt

PIECE_SECONDS = 5.0  # about a sentence; longer recordings are tried in pieces
PIECES_AT_ONCE = 32
MOST_NAMED = 0.9  # beyond this share, the recordings are taken to be of enrolled people


class StrangerTest(NamedTuple):
    """Of `n_pieces` of strangers' speech, those that were named `before` and `after` calibrating.

    The thresholds are the least probabilities that `identify` and `verify` ask for.
    """

    n_pieces: int
    before: int
    after: int
    old_thresholds: tuple[float, float]
    thresholds: tuple[float, float]


def calibrate_on_strangers(
    system: SpeakerSystem, recordings: Iterable[np.ndarray], rate: float
) -> StrangerTest:
    """Move the thresholds so that at most a share `rate` of such strangers' sentences pass."""
    needed, piece_size = decisions.fewest_strangers(rate), PIECE_SECONDS * system.sample_rate
    identified, verified = [torch.empty(0)], []
    for samples in recordings:
        pieces = np.array_split(samples, max(1, round(len(samples) / piece_size)))
        for first in range(0, len(pieces), PIECES_AT_ONCE):
            batch = system.features([Excerpt(own) for own in pieces[first:][:PIECES_AT_ONCE]])
            evidence = system.evidence(batch)
            obstacles = decisions.obstacles(batch, evidence.familiarity)
            is_speech = torch.tensor([obstacle is None for obstacle in obstacles])
            identified.append(system.best_odds(evidence)[1].cpu()[is_speech])
            verified.append(evidence.ratios.amax(1).cpu()[is_speech])
    odds, point = torch.cat(identified), system.operating_point
    if len(odds) < needed:
        raise InputError(
            f"A rate of {rate:g} needs {needed} sentences, or pieces of {PIECE_SECONDS:g} s, with "
            f"speech. These recordings have {len(odds)}. Give more, or a higher rate."
        )
    before = int((odds >= point.identify.item()).sum())
    if before > MOST_NAMED * len(odds):
        raise InputError(
            f"{before} of these {len(odds)} sentences get a name, so they seem to be by enrolled "
            "people. Keeping them out would leave nobody named. Give recordings of other people."
        )
    old_thresholds = point.probabilities()
    point.fit_strangers(odds, torch.cat(verified), rate)
    system.edited = True
    after = int((odds >= point.identify.item()).sum())
    return StrangerTest(len(odds), before, after, old_thresholds, point.probabilities())
