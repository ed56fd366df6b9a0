"""Collects a corpus's problems, so that the user hears of them all at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from smp_speechbrain.dataio.audio import AudioInfo
from smp_speechbrain.errors import InputError

MAX_LISTED = 25  # for each topic; the rest are counted


@dataclass
class Findings:
    """Problems by topic, notes for the user, and what has been read so far.

    That is each source's header (None if it is unreadable), and the frame shift of precomputed
    features.
    """

    folder: str
    problems: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    headers: dict[str, AudioInfo | None] = field(default_factory=dict)
    frame_seconds: float | None = None

    @property
    def count(self) -> int:
        return sum(map(len, self.problems.values()))

    def problem(self, topic: str, message: str) -> None:
        self.problems.setdefault(topic, []).append(message)

    @contextmanager
    def collect(self, topic: str) -> Iterator[None]:
        """Record an InputError from the block, and carry on."""
        try:
            yield
        except InputError as error:
            self.problem(topic, str(error))

    def left_out(self, what: str, names: Sequence[str]) -> None:
        if names:
            self.notes.append(f"Left out {what}: {listing(names, 3)}.")

    def raise_problems(self) -> None:
        """Raise one InputError that lists the problems, if there are any."""
        if summary := self.summary():
            raise InputError(summary)

    def summary(self) -> str:
        """The problems, one a line."""
        lines = []
        for topic, messages in self.problems.items():
            lines += messages[:MAX_LISTED]
            if len(messages) > MAX_LISTED:
                lines.append(f"... and {len(messages) - MAX_LISTED:,} more with {topic}.")
        if self.count > 1:
            lines.insert(0, f"{self.folder} has {self.count:,} problems:")
        return "\n  ".join(lines)


def listing(names: Sequence[str], most: int = 80) -> str:
    """Names for a message.

    >>> listing(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(names[:most]) or "none") + rest
