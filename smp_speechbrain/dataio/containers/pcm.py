"""AIFF, AU, CAF and NIST SPHERE: a header that states a size, then the sound in one piece."""

import re
import struct
from typing import BinaryIO

from smp_speechbrain.dataio.containers.part import (
    Coding,
    Damaged,
    NotAudio,
    Part,
    Unreadable,
    read_at,
    read_exactly,
)
from smp_speechbrain.dataio.containers.wave import PLACEHOLDER_BYTES

_SPHERE_HEADER_BYTES = 1024
_FLOAT80_BIAS = 16383  # AIFF stores its rate as an 80-bit float
_SHORTEN_MAGIC = b"ajkg"


def aiff_part(file: BinaryIO, start: int, size: int) -> Part:
    position, description = start + 12, b""
    while True:
        name, declared = struct.unpack(">4sI", read_exactly(file, position, 8))
        position += 8
        if name == b"SSND":
            break
        if not any(name):
            raise NotAudio
        if name == b"COMM":
            description = read_exactly(file, position, 18)
        position += declared + declared % 2
    end = _data_end(position, declared, size)
    if not description:  # it follows the sound, so the demuxer needs all the file
        return Part(start, size, "aiff")
    offset = int.from_bytes(read_exactly(file, position, 4), "big")
    # The demuxer refuses a streamed AIFF, whose sizes are 0. Only AIFC can name another codec.
    channels, bits, exponent, mantissa = struct.unpack(">H4xHHQ", description)
    coding = None
    if not declared and channels and bits == 16 and read_at(file, start + 8, 4) == b"AIFF":
        rate = mantissa >> max(0, _FLOAT80_BIAS + 63 - exponent)
        coding = Coding("pcm_s16be", rate, channels)
    return Part(start, end, "aiff", position + 8 + offset, coding)


def au_part(file: BinaryIO, start: int, size: int) -> Part:
    offset, declared = struct.unpack(">II", read_exactly(file, start + 4, 8))
    return Part(start, _data_end(start + offset, declared, size), "au", start + offset)


def caf_part(file: BinaryIO, start: int, size: int) -> Part:
    codec = read_exactly(file, start + 28, 4)
    position, data = start + 8, None
    while position + 12 <= size:
        name, declared = struct.unpack(">4sq", read_exactly(file, position, 12))
        position += 12
        end = size if declared < 0 else position + declared
        if end > size:
            raise Damaged
        if not any(name):
            break
        if name == b"data":
            data = range(position + 4, end)  # after a count of edits
            if codec in (b"lpcm", b"ulaw", b"alaw"):
                return Part(start, data.stop, "caf", data.start)
        position = end
    if data is None:
        raise Damaged
    return Part(start, size, "caf")


def sphere_part(file: BinaryIO, start: int, size: int) -> Part:
    header = read_at(file, start, _SPHERE_HEADER_BYTES)
    header_bytes = re.match(rb"NIST_1A\s+(\d{1,9})\s", header)
    if header_bytes is None:
        raise NotAudio
    data_start = start + int(header_bytes[1])
    if b"embedded-shorten" in header:
        is_pcm = b"pcm,embedded-shorten" in header  # FFmpeg cannot expand shortened mu-law
        if not is_pcm or read_at(file, data_start, 4) != _SHORTEN_MAGIC:
            raise Unreadable(
                "is shorten-compressed SPHERE, which cannot be read. "
                "Convert it first: sph2pipe -f wav in.sph out.wav"
            )
    if data_start > size:
        raise Damaged
    count = re.search(rb"sample_count -i (\d+)", header)
    return Part(
        start, size, "nistsphere", data_start, promised_frames=int(count[1]) if count else 0
    )


def _data_end(position: int, declared: int, size: int) -> int:
    """Where a stretch of `declared` bytes ends, which is the file's end if it was streamed."""
    if declared == 0:
        return size
    if position + declared > size + 1 and declared < PLACEHOLDER_BYTES:  # 1: a missing pad byte
        raise Damaged
    return min(position + declared, size)
