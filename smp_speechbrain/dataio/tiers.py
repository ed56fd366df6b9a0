"""The tokens of one TextGrid: which tiers hold the phones, and whose they are."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from smp_speechbrain.dataio.channels import talker_channels
from smp_speechbrain.dataio.checks import header
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.names import tidy_name
from smp_speechbrain.dataio.praat import TextGrid, read_textgrid
from smp_speechbrain.dataio.tokens import Interval, cut_tokens, is_pause, normalise
from smp_speechbrain.errors import InputError

DEFAULT_TIERS = ("vowel", "phone", "phoneme", "segment", "mau")  # or plural, in any case
MAX_DURATION_GAP_SECONDS = 0.5  # between the end of a grid and that of its recording
MIN_OVERLAP_SECONDS = 0.001  # less is rounding

_TALKER_AND_CONTENT = re.compile(r"(.*\S)(?:\s-\s?|-\s)(\S.*)", re.DOTALL)  # "anna - phones"


class TalkerTier(NamedTuple):
    """The labelled intervals of a tier called `name`, which is "`talker` - `content`".

    `place` counts the grid's interval tiers from 0.
    """

    name: str
    talker: str
    content: str
    intervals: list[Interval]
    place: int

    @property
    def kind(self) -> str:
        """The content, in lower case and in the singular."""
        return self.content.lower().removesuffix("s")


def grid_tokens(recording: Clip, path: str, tier: str | None, findings: Findings) -> list[Clip]:
    """Every labelled interval of the chosen tiers. The speaker is the tier's talker, or ""."""
    grid = read_textgrid(path)
    tiers = talker_tiers(grid)
    chosen = choose_tiers(tiers, tier, path)
    info = header(recording, findings)
    if info is None:
        return []
    if abs(grid.end - info.seconds) > MAX_DURATION_GAP_SECONDS:
        raise InputError(
            f"{path}: ends at {grid.end:.2f} s, but {recording.source} lasts {info.seconds:.2f} s, "
            "so its times may not fit this audio. Use the recording that was annotated, or, if "
            "the times are right, make the grid as long as the recording in Praat."
        )
    # The talkers who were not chosen still overlap those who were, and take up a channel.
    peers = [own for own in tiers if own.kind == chosen[0].kind]
    channels = talker_channels(recording, info, [own.intervals for own in peers])
    tokens = []
    for number, (own, own_channels) in enumerate(zip(peers, channels, strict=True), 1):
        if not any(own is other for other in chosen):
            continue
        name = recording.id if len(peers) == 1 else f"{recording.id}-{number}"
        talker = replace(recording, id=name, speaker=own.talker, label_file=path, tier=own.place)
        own_tokens = [
            token if channel is None else replace(token, channel=channel)
            for token, channel in zip(cut_tokens(talker, own.intervals), own_channels, strict=True)
        ]
        if len(peers) > 1:
            others = [interval for peer in peers if peer is not own for interval in peer.intervals]
            own_tokens = _mark_overlap(own_tokens, others)
        tokens += own_tokens
    return tokens


def talker_tiers(grid: TextGrid) -> list[TalkerTier]:
    """The grid's tiers, with their names taken apart."""
    tiers = []
    for place, (name, intervals) in enumerate(grid.tiers):
        parts = _TALKER_AND_CONTENT.fullmatch(tidy_name(name))
        talker, content = parts.groups() if parts else ("", name)
        labelled = sorted(interval for interval in intervals if interval[2])
        tiers.append(TalkerTier(name, talker, content, labelled, place))
    return tiers


def choose_tiers(tiers: list[TalkerTier], tier: str | None, path: str) -> list[TalkerTier]:
    """All the tiers of the given name or content; by default, those that look like phones."""
    if tier is not None:
        chosen = [own for own in tiers if normalise(tier) in (own.name, own.content)]
    elif len({own.name for own in tiers}) == 1:
        chosen = tiers
    else:
        by_kind = ([own for own in tiers if own.kind == kind] for kind in DEFAULT_TIERS)
        chosen = next(filter(None, by_kind), [])
    if not chosen:
        wanted = "that is clearly the phones" if tier is None else f"named {tier!r}"
        names = list(dict.fromkeys(own.name for own in tiers))
        raise InputError(
            f"{path}: has no interval tier {wanted}. Set the tier to one of: {listing(names)}."
        )
    return chosen


def _mark_overlap(tokens: list[Clip], others: Sequence[Interval]) -> list[Clip]:
    """Set `overlap` on each token, from the intervals of the other talkers."""
    speech = sorted((start, end) for start, end, label in others if not is_pause(label))
    starts = [start for start, _ in speech]
    latest_ends = [float("-inf"), *accumulate((end for _, end in speech), max)]
    marked = []
    for token in tokens:
        assert token.end is not None
        n_begun = bisect_left(starts, token.end - MIN_OVERLAP_SECONDS)
        overlap = latest_ends[n_begun] > token.start + MIN_OVERLAP_SECONDS
        marked.append(replace(token, overlap=overlap))
    return marked
