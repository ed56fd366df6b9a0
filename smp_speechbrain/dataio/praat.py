"""Praat's TextGrid files: long, short, chronological and binary.

All four hold the same numbers and texts, so one reader serves them through `_Values`.
"""

import math
import re
import struct
from pathlib import Path
from typing import NamedTuple, Protocol

from bs4 import UnicodeDammit

from smp_speechbrain.dataio.files import PathLike, check_text_size
from smp_speechbrain.dataio.tokens import Interval, normalise
from smp_speechbrain.errors import InputError

INTERVAL_TIER, POINT_TIER = "IntervalTier", "TextTier"
BINARY_MARK = b"ooBinaryFile"
CHRONOLOGICAL_MARK = "Praat chronological TextGrid text file"
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # Praat's order, after a byte-order mark

# Praat's rule: the data are the free-standing numbers, "texts" and <flags>. A text doubles its
# quotation marks. Any other word is a comment, and so is the rest of a line after `!`.
_TOKEN = re.compile(
    r'"(?P<text>(?:[^"]++|"")*+)"|(?P<flag><\w+>)|(?P<number>[-+.\d][^\s"!]*)|![^\r\n]*|[^\s="]+'
)


class Tier(NamedTuple):
    """An interval tier, with its unlabelled intervals too."""

    name: str
    intervals: list[Interval]


class TextGrid(NamedTuple):
    """The time domain in seconds, and the interval tiers in order. Point tiers are left out."""

    start: float
    end: float
    tiers: list[Tier]


class StoredTier(NamedTuple):
    """A tier as its file has it. An entry is (start, end, text), or (time, text) for a point."""

    kind: str
    name: str
    start: float
    end: float
    entries: list[tuple]


class StoredGrid(NamedTuple):
    """All that a file holds, with its point tiers and trigraphs, so that it can be copied."""

    start: float
    end: float
    tiers: list[StoredTier]

    def interval_tiers(self) -> TextGrid:
        """The grid as the rest of this package reads it."""
        tiers = [
            Tier(normalise(tier.name), [(a, b, normalise(text)) for a, b, text in tier.entries])
            for tier in self.tiers
            if tier.kind == INTERVAL_TIER
        ]
        return TextGrid(self.start, self.end, tiers)


def read_textgrid(path: PathLike) -> TextGrid:
    """Read any TextGrid that Praat writes. Trigraphs in names and labels become Unicode."""
    return read_stored_grid(path).interval_tiers()


def read_stored_grid(path: PathLike) -> StoredGrid:
    """Read any TextGrid that Praat writes, and change nothing in it."""
    check_text_size(path)
    try:
        return _parse(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check its permissions.") from None
    except ValueError as error:
        raise InputError(
            f"{path}: is not a readable TextGrid ({str(error)[:100]}). "
            "Copy it again, or open it in Praat and save it again."
        ) from None


def parse_textgrid(data: bytes) -> TextGrid:
    """A file's content as a TextGrid, or a ValueError that says what is wrong.

    >>> short = '"ooTextFile" "TextGrid" -1 1 <exists> 1 "IntervalTier" "v" -1 1 1 -1e-1 1 "a"'
    >>> parse_textgrid(short.encode()).tiers
    [Tier(name='v', intervals=[(-0.1, 1.0, 'a')])]
    """
    return _parse(data).interval_tiers()


def _parse(data: bytes) -> StoredGrid:
    if data.startswith(BINARY_MARK):
        return _read_by_tier(_BinaryValues(data[len(BINARY_MARK) :]))
    if not data:
        raise ValueError("it is empty")
    text = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""
    if "ooTextFile" not in text[:1000] and CHRONOLOGICAL_MARK not in text[:1000]:
        raise ValueError('it does not start with File type = "ooTextFile"')
    values = _TextValues(text)
    grid = _read_by_time(values) if values.text() == CHRONOLOGICAL_MARK else _read_by_tier(values)
    if not values.finished:
        raise ValueError("it has more tiers or intervals than its `size` lines say")
    return grid


class _Values(Protocol):
    """A file's values, one after another."""

    def time(self) -> float: ...
    def count(self) -> int: ...
    def text(self) -> str: ...
    def class_name(self) -> str: ...
    def exists(self) -> bool: ...


def _read_by_tier(values: _Values) -> StoredGrid:
    if (kind := values.class_name()) != "TextGrid":
        raise ValueError(f"it holds a {kind}")
    grid = StoredGrid(values.time(), values.time(), [])
    for _ in range(values.count() if values.exists() else 0):
        tier = _read_tier_head(values)
        for _ in range(values.count()):
            _read_entry(values, tier)
        grid.tiers.append(tier)
    return grid


def _read_by_time(values: "_TextValues") -> StoredGrid:
    """The tiers' heads, then the entries of all tiers mixed, each behind its tier's number."""
    start, end = values.time(), values.time()
    tiers = [_read_tier_head(values) for _ in range(values.count())]
    while not values.finished:
        number = values.count()
        if not 1 <= number <= len(tiers):
            raise ValueError(f"an entry is of tier {number}, and there are {len(tiers)}")
        _read_entry(values, tiers[number - 1])
    for tier in tiers:
        # Nothing counts the entries. But a file that lists pauses, as Praat's do, fills each tier.
        intervals = tier.entries if tier.kind == INTERVAL_TIER else []
        lists_pauses = any(not text.strip() for _, _, text in intervals)
        if lists_pauses and max(stop for _, stop, _ in intervals) < tier.end:
            raise ValueError(f"cut short, in the tier {normalise(tier.name)!r}")
    return StoredGrid(start, end, tiers)


def _read_tier_head(values: _Values) -> StoredTier:
    """A tier with no entries yet."""
    tier = StoredTier(values.class_name(), values.text(), values.time(), values.time(), [])
    if tier.kind not in (INTERVAL_TIER, POINT_TIER):
        raise ValueError(f"{tier.kind!r} is no kind of tier")
    return tier


def _read_entry(values: _Values, tier: StoredTier) -> None:
    if tier.kind == INTERVAL_TIER:
        tier.entries.append((values.time(), values.time(), values.text()))
    else:
        tier.entries.append((values.time(), values.text()))


class _TextValues:
    def __init__(self, text: str) -> None:
        self.source = text
        self.tokens = (token for token in _TOKEN.finditer(text) if token.lastgroup)
        self.next = next(self.tokens, None)

    @property
    def finished(self) -> bool:
        return self.next is None

    def time(self) -> float:
        token = self._take("number")
        try:
            return _finite(float(token[0]))
        except ValueError:
            raise self._misplaced(token, "a time such as 0.25") from None

    def count(self) -> int:
        token = self._take("number")
        if not token[0].isdecimal():
            raise self._misplaced(token, "a count")
        return int(token[0])

    def text(self) -> str:
        return self._take("text")["text"].replace('""', '"')

    def class_name(self) -> str:
        return self.text().partition(" ")[0]  # a version number may follow

    def exists(self) -> bool:
        return self._take("flag")[0] == "<exists>"

    def _take(self, kind: str) -> re.Match[str]:
        token, self.next = self.next, next(self.tokens, None)
        if token is None:
            raise ValueError("cut short")
        if token.lastgroup != kind:
            raise self._misplaced(token, f"a {kind}")
        return token

    def _misplaced(self, token: re.Match[str], expected: str) -> ValueError:
        line = 1 + self.source.count("\n", 0, token.start())
        return ValueError(f"line {line} has {token[0][:30]!r} in place of {expected}")


class _BinaryValues:
    """Big-endian numbers, and texts behind their length."""

    WIDE = 0xFFFF  # in place of a length: the real length and UTF-16 follow

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def time(self) -> float:
        return _finite(struct.unpack(">d", self._take(8))[0])

    def count(self) -> int:
        return self._integer(4)

    def text(self) -> str:
        length = self._integer(2)
        if length != self.WIDE:
            return self._take(length).decode("latin-1")
        units = []
        for _ in range(self._integer(2)):
            units.append(self._take(2))
            if 0xD8 <= units[-1][0] <= 0xDB:  # the length counts a surrogate pair as one
                units.append(self._take(2))
        return b"".join(units).decode("utf-16-be")

    def class_name(self) -> str:
        return self._take(self._integer(1)).decode("latin-1").partition(" ")[0]

    def exists(self) -> bool:
        return bool(self._integer(1))

    def _integer(self, size: int) -> int:
        return int.from_bytes(self._take(size), "big")

    def _take(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.data):
            raise ValueError("cut short")
        return self.data[self.position - size : self.position]


def _finite(seconds: float) -> float:
    if not math.isfinite(seconds) or abs(seconds) > 1e9:
        raise ValueError("a time is not in seconds")
    return seconds
