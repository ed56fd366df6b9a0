"""A model's predictions as tiers, below those of the user's own TextGrid."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.praat import StoredGrid, Tier
from smp_speechbrain.dataio.praat_writing import ROUNDING_SECONDS, with_tiers
from smp_speechbrain.dataio.tiers import talker_tiers
from smp_speechbrain.phonetics.context import tier_of


class Prediction(NamedTuple):
    """The `label` that a model finds likeliest for a token, and its `posterior`."""

    token: Clip
    label: str
    posterior: float


def with_predictions(grid: StoredGrid, predictions: Sequence[Prediction]) -> StoredGrid:
    """The grid, and the tiers `predicted` and `posterior` for each tier that has tokens.

    They are named for their talker, as in `anna - predicted`, and numbered if the name is taken.
    """
    tiers = talker_tiers(grid.interval_tiers())
    several = len({own.token.speaker for own in predictions}) > 1
    groups = defaultdict(list)
    for own in predictions:
        if tier := tier_of(own.token, tiers):
            groups[tier.place, tier.talker].append(own)
        else:
            groups[0, own.token.speaker if several else ""].append(own)
    taken, added = {tier.name for tier in grid.tiers}, []
    for (_, talker), group in sorted(groups.items()) or [((0, ""), [])]:
        for lane in _lanes(group):
            names = _free_names(talker, taken)
            taken.update(names)
            texts = [own.label for own in lane], [f"{own.posterior:.3f}" for own in lane]
            for name, own_texts in zip(names, texts, strict=True):
                pairs = zip(lane, own_texts, strict=True)
                added.append(Tier(name, [(*_span(own), text) for own, text in pairs]))
    return with_tiers(grid, added)


def _lanes(predictions: Sequence[Prediction]) -> list[list[Prediction]]:
    """One list, or more if a table lists tokens that overlap, which one tier cannot hold."""
    lanes: list[list[Prediction]] = [[]]
    for own in sorted(predictions, key=_span):
        start = own.token.start + ROUNDING_SECONDS
        free = [lane for lane in lanes if not lane or _span(lane[-1])[1] <= start]
        if free:
            free[0].append(own)
        else:
            lanes.append([own])
    return lanes


def _free_names(talker: str, taken: set[str]) -> tuple[str, str]:
    prefix = f"{talker} - " if talker else ""
    suffixes = ("" if number == 1 else f" {number}" for number in count(1))
    pairs = ((f"{prefix}predicted{suffix}", f"{prefix}posterior{suffix}") for suffix in suffixes)
    return next(filter(taken.isdisjoint, pairs))


def _span(prediction: Prediction) -> tuple[float, float]:
    token = prediction.token
    assert token.end is not None
    return token.start, token.end
