"""The word that a token is in, and the phones on either side of it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.praat import TextGrid
from smp_speechbrain.dataio.tiers import DEFAULT_TIERS, TalkerTier, talker_tiers
from smp_speechbrain.dataio.tokens import Interval

PHONE_TIERS = tuple(kind for kind in DEFAULT_TIERS if kind != "vowel")
WORD_TIERS = ("word", "ort-mau", "ort")  # the last two are MAUS's
SAME_SECONDS = 0.002  # boundaries this close are one; tables round their times


class Context(NamedTuple):
    """Labels as the annotation spells them, or "" where it has none.

    `place_in_word` counts the tokens before this one in its word.
    """

    word: str = ""
    previous_phone: str = ""
    next_phone: str = ""
    place_in_word: int = 0


def token_contexts(tokens: Sequence[Clip], grid: TextGrid) -> list[Context]:
    """The contexts of one recording's tokens, each from the tiers of its own talker.

    >>> from smp_speechbrain.dataio.praat import Tier
    >>> phones = Tier("phones", [(0.0, 0.1, "h"), (0.1, 0.3, "æ"), (0.3, 0.4, "d")])
    >>> grid = TextGrid(0, 1, [Tier("words", [(0.0, 0.4, "had")]), phones])
    >>> token_contexts([Clip("1", "a.wav", "anna", "æ", 0.1, 0.3)], grid)
    [Context(word='had', previous_phone='h', next_phone='d', place_in_word=0)]
    """
    tiers = talker_tiers(grid)
    contexts = [Context()] * len(tokens)
    tokens_so_far: Counter[tuple[int, Interval | None]] = Counter()
    for index, token in sorted(enumerate(tokens), key=lambda pair: pair[1].start):
        own = tier_of(token, tiers)
        if own is None:
            continue
        middle = _middle(token)
        phones = _companion(own, tiers, PHONE_TIERS) or own
        words = _companion(own, tiers, WORD_TIERS)
        word = _interval_at(words, middle) if words else None
        neighbours = ["", ""]
        if phone := _interval_at(phones, middle):
            times = phone[0] - SAME_SECONDS, phone[1] + SAME_SECONDS
            neighbours = [_label(_interval_at(phones, time)) for time in times]
        place = tokens_so_far[own.place, word] if word else 0
        tokens_so_far[own.place, word] += 1
        contexts[index] = Context(_label(word), neighbours[0], neighbours[1], place)
    return contexts


def tier_of(token: Clip, tiers: list[TalkerTier]) -> TalkerTier | None:
    """The tier that a token came from. A table does not say, so then its times have to."""
    if token.tier is not None:
        return tiers[token.tier]
    middle = _middle(token)

    def fit(tier: TalkerTier) -> tuple[bool, bool, bool, bool]:
        interval = _interval_at(tier, middle)
        starts_alike = interval is not None and abs(interval[0] - token.start) < SAME_SECONDS
        is_speakers = bool(tier.talker) and token.speaker.endswith(tier.talker)
        return is_speakers, starts_alike, tier.kind in DEFAULT_TIERS, interval is not None

    return max(tiers, key=fit, default=None)


def _companion(own: TalkerTier, tiers: list[TalkerTier], kinds: Sequence[str]) -> TalkerTier | None:
    """The same talker's tier of one of these kinds. Tiers that share a name pair off in order."""
    talkers = [tier for tier in tiers if tier.talker == own.talker]
    rank = sum(tier.kind == own.kind and tier.place < own.place for tier in talkers)
    for kind in kinds:
        if found := [tier for tier in talkers if tier.kind == kind]:
            return found[min(rank, len(found) - 1)]
    return None


def _interval_at(tier: TalkerTier, time: float) -> Interval | None:
    n_begun = bisect_right(tier.intervals, time, key=lambda interval: interval[0])
    latest = tier.intervals[n_begun - 1] if n_begun else None
    return latest if latest and time < latest[1] else None


def _middle(token: Clip) -> float:
    assert token.end is not None
    return (token.start + token.end) / 2


def _label(interval: Interval | None) -> str:
    return interval[2] if interval else ""
