"""WAV and its variants: big-endian RIFX, and RF64 and Wave64 for files past 4 GB."""

import re
import struct
from typing import BinaryIO, Literal, NamedTuple

from smp_speechbrain.dataio.containers import tags
from smp_speechbrain.dataio.containers.part import (
    Coding,
    Damaged,
    NotAudio,
    Part,
    read_at,
    read_exactly,
)

PLACEHOLDER_BYTES = 0x7F000000  # programs that write to a pipe declare 0, or at least this much
_PCM, _MS_ADPCM, _FLOAT, _IMA_ADPCM, _GSM, _EXTENSIBLE = 0x1, 0x2, 0x3, 0x11, 0x31, 0xFFFE
_MAX_JUNK_BYTES = 4096  # more than this after the sound, in no chunk, is sound as well


class _Format(NamedTuple):
    """The `fmt ` chunk."""

    tag: int
    channels: int
    rate: int
    bytes_per_second: int
    block_bytes: int
    bits: int
    block_frames: int  # 0 unless the codec compresses blocks of a stated length
    is_big_endian: bool


def riff_parts(file: BinaryIO, start: int, size: int) -> list[Part]:
    """A WAV file, or each of several that were joined."""
    parts: list[Part] = []
    while True:
        header = read_at(file, start, 12)
        if parts and (header[:4], header[8:]) != (b"RIFF", b"WAVE"):
            return parts
        part, start = _riff_part(file, start, size)
        parts.append(part)


def wave64_part(file: BinaryIO, start: int, size: int) -> Part:
    """Wave64 names its chunks by 16 bytes, counts their headers, and aligns them to 8 bytes."""
    position, format_chunk = start + 40, b""
    while True:
        name, chunk_bytes = struct.unpack("<4s12xQ", read_exactly(file, position, 24))
        if name == b"data":
            break
        if not 24 <= chunk_bytes <= size:
            raise NotAudio
        if name == b"fmt ":
            format_chunk = read_at(file, position + 24, min(chunk_bytes - 24, 40))
        position += chunk_bytes + -chunk_bytes % 8
    streamed = chunk_bytes <= 24 or chunk_bytes >= 2**62
    end = size if streamed else position + chunk_bytes
    if end > size:
        raise Damaged
    return _part(start, position + 24, end, "w64", _read_format(format_chunk, "<"), False)


def _riff_part(file: BinaryIO, start: int, size: int) -> tuple[Part, int]:
    """The WAV file at `start`, and where it ends."""
    header = read_exactly(file, start, 8)
    magic = header[:4]
    order: Literal["<", ">"] = ">" if magic == b"RIFX" else "<"
    riff_end = start + 8 + struct.unpack(order + "I", header[4:])[0]
    position, format_chunk, long_size = start + 12, b"", None
    while True:
        name, declared = struct.unpack(order + "4sI", read_exactly(file, position, 8))
        position += 8
        if name == b"data":
            break
        if name == b"fmt ":
            format_chunk = read_at(file, position, min(declared, 40))
        elif name == b"ds64":
            long_size = int.from_bytes(read_exactly(file, position + 8, 8), "little")
        elif not any(name):
            raise NotAudio
        position += declared + declared % 2
    form = _read_format(format_chunk, order)

    if long_size is None:
        declared_end = position + declared
        is_placeholder = declared >= PLACEHOLDER_BYTES and not declared_end <= riff_end == size
    else:
        declared, declared_end, is_placeholder = long_size, position + long_size, False
    if declared_end > size + 1 and not is_placeholder:  # 1: a missing pad byte
        raise Damaged
    streamed = declared == 0 or declared_end > size or _sound_follows(file, declared_end, size)
    end = size if streamed else declared_end

    sizes_are_right = not streamed and end <= riff_end == size and declared % form.block_bytes == 0
    plain = magic == b"RIFF" and start == 0 and sizes_are_right
    return _part(start, position, end, "wav", form, plain), max(end, min(riff_end, size))


def _sound_follows(file: BinaryIO, position: int, size: int) -> bool:
    """Whether the data's size is out of date, as when a recorder stops before it can mend it."""
    if size - position <= _MAX_JUNK_BYTES:
        return False
    following = read_at(file, position, _MAX_JUNK_BYTES)
    if not any(following):
        return any(read_at(file, size - _MAX_JUNK_BYTES, _MAX_JUNK_BYTES))
    for padding in (0, 1):
        header = following[padding : padding + 12]
        is_named = re.match(rb"[\w ]{4}", header) is not None
        chunk_bytes = min(int.from_bytes(header[4:8], order) for order in ("little", "big"))
        if header.startswith(tags.MAGICS) or (is_named and position + chunk_bytes <= size):
            return False
    return True


def _read_format(chunk: bytes, order: str) -> _Format:
    if len(chunk) < 16:
        raise NotAudio
    tag, channels, rate, bytes_per_second, block_bytes, bits, extra, subformat = struct.unpack(
        order + "HHIIHH2xH4xH", chunk.ljust(26, b"\0")[:26]
    )
    if not channels:
        raise NotAudio
    if tag == _EXTENSIBLE:
        tag, extra = subformat, 0
    block_frames = extra if tag in (_MS_ADPCM, _IMA_ADPCM, _GSM) else 0
    return _Format(
        tag, channels, rate, bytes_per_second, block_bytes or 1, bits, block_frames, order == ">"
    )


def _plain_coding(form: _Format) -> Coding | None:
    """The codec of uncompressed samples, which spares FFmpeg's demuxer.

    That searches 16-bit samples for a hidden codec, for ten times as long as a short file takes
    to decode. It also misreads 24 bits stored in 32, and wide big-endian samples.
    """
    is_padded = form.bits == 24 and form.block_bytes == 4 * form.channels
    stored_bits = 32 if is_padded else form.bits + -form.bits % 8
    order = "be" if form.is_big_endian else "le"
    if form.tag == _PCM and stored_bits in (8, 16, 24, 32):
        codec = "pcm_u8" if stored_bits == 8 else f"pcm_s{stored_bits}{order}"
    elif form.tag == _FLOAT and form.bits in (32, 64):
        codec = f"pcm_f{form.bits}{order}"
    else:
        return None
    return Coding(codec, form.rate, form.channels)


def _part(start: int, data_start: int, end: int, demuxer: str, form: _Format, plain: bool) -> Part:
    frames = None
    if form.block_frames:
        blocks, spare_bytes = divmod(end - data_start, form.block_bytes)
        if spare_bytes <= 1 or form.tag == _GSM:  # other codecs may end in a short block
            end, frames = end - spare_bytes, blocks * form.block_frames
    is_16_bit = (
        (form.tag, form.bits) == (_PCM, 16)
        and form.block_bytes == 2 * form.channels
        and form.bytes_per_second == form.block_bytes * form.rate
    )
    return Part(
        start,
        end,
        demuxer,
        data_start,
        _plain_coding(form),
        frames,
        plain_wav=plain and is_16_bit,
    )
