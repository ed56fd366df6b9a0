"""What a look at a file's structure gives, and the errors that it can end in."""

from dataclasses import dataclass
from typing import BinaryIO, NamedTuple


class Unreadable(Exception):
    """A cause and a remedy. The caller adds the recording's name."""


class Damaged(Unreadable):
    def __init__(self) -> None:
        super().__init__(
            "is truncated or damaged, with less audio than its header promises. "
            "Copy or download it again."
        )


class NotAudio(Unreadable):
    def __init__(self) -> None:
        super().__init__(
            "is not audio in a known format, or its header is damaged. "
            "Convert it to WAV or FLAC: ffmpeg -i FILE out.wav"
        )


class Coding(NamedTuple):
    """How a sound is stored. `codec` is FFmpeg's name for the decoder."""

    codec: str
    rate: int
    channels: int


@dataclass(frozen=True)
class Part:
    """The bytes from `start` to `end`, which are a complete audio file.

    Most files are one part, and files joined by `cat` are several. A frame is one sample of
    every channel.
    """

    start: int
    end: int
    demuxer: str | None = None  # FFmpeg's name for the format; None lets it find out
    data_start: int | None = None  # from here to `end` there is nothing but sound
    coding: Coding | None = None  # given only where no demuxer is needed to learn it
    frames: int | None = None  # the exact length
    delay: int = 0  # decoded frames that precede the sound
    promised_frames: int = 0  # a shorter sound is truncated
    duration_is_exact: bool = False  # the demuxer's duration can be believed
    duration_is_promised: bool = False  # packets that end before that duration are truncated
    plain_wav: bool = False


def read_at(file: BinaryIO, position: int, count: int) -> bytes:
    """Up to `count` bytes from `position` on."""
    file.seek(position)
    return file.read(count)


def read_exactly(file: BinaryIO, position: int, count: int) -> bytes:
    """`count` bytes that a complete file has."""
    data = read_at(file, position, count)
    if len(data) < count:
        raise Damaged
    return data
