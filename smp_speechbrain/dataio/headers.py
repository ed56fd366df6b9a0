"""What a recording's own bytes say of its length, where FFmpeg hides a cut or only estimates."""

import os
import re
import struct
from typing import BinaryIO, NamedTuple

DAMAGED = (
    "is truncated, damaged or joined from several files: its audio is not as long as its header "
    "says. Copy it again, or convert it with ffmpeg."
)
_PLACEHOLDER_BYTES = 0x7F000000  # programs that write to a pipe declare 0, or at least this much
_MAX_JUNK_BYTES = 4096
_SEARCH_BYTES = 2**17  # more than the longest Ogg page


class Unreadable(Exception):
    """A cause and a remedy. The caller adds the recording's name."""


class Header(NamedTuple):
    """`pcm_frames` is a WAV's length if it is uncompressed. A frame is a sample of each channel."""

    magic: bytes
    size: int
    pcm_frames: int = 0
    plain_wav: bool = False


def read_header(file: BinaryIO) -> Header:
    """Refuse a file that is empty, or that lacks the end which its format requires."""
    size, head = file.seek(0, os.SEEK_END), read_at(file, 0, 1024)
    if not size:
        raise Unreadable("is empty (0 bytes). Copy it again, or leave it out.")
    if head.startswith(b"NIST_1A") and b"embedded-shorten" in head:
        raise Unreadable(
            "is shorten-compressed SPHERE, which cannot be read. "
            "Convert it first: sph2pipe -f wav in.sph out.wav"
        )
    if head[8:12] == b"WAVE":
        return _wav_header(file, head, size)
    if head.startswith(b"riff") and size < int.from_bytes(head[16:24], "little") < 2**62:  # Wave64
        raise Unreadable(DAMAGED)
    if head.startswith(b"OggS") and not _ends_its_ogg_stream(file, size):
        raise Unreadable(DAMAGED)
    if head[4:8] == b"ftyp" and _cuts_an_mp4_box(file, size):
        raise Unreadable(DAMAGED)
    return Header(head[:4], size)


def mp3_packets(file: BinaryIO) -> int:
    """The count in an MP3's length header, which follows any ID3 tag. 0 if there is none."""
    head = read_at(file, 0, 10).ljust(10, b"\0")
    tag_bytes = sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
    start = read_at(file, tag_bytes if head.startswith(b"ID3") else 0, _MAX_JUNK_BYTES)
    count = re.search(rb"(?:(?:Xing|Info)\0\0\0[\1\3\5\7\x0f]|VBRI.{10})(.{4})", start, re.DOTALL)
    return int.from_bytes(count[1], "big") if count else 0


def read_at(file: BinaryIO, position: int, count: int) -> bytes:
    """Up to `count` bytes from `position` on."""
    file.seek(position)
    return file.read(count)


def _wav_header(file: BinaryIO, head: bytes, size: int) -> Header:
    """Compare the `data` chunk's size with the file's. RIFX is big-endian, and RF64 is long."""
    order = ">" if head.startswith(b"RIFX") else "<"
    start, name, declared, description = 12, b"", 0, bytes(16)
    try:
        while name != b"data":
            start += declared + declared % 2
            name, declared = struct.unpack(order + "4sI", read_at(file, start, 8))
            start += 8
            if name == b"fmt ":
                description = file.read(16)
            elif not any(name):
                raise Unreadable(DAMAGED)
        channels, rate, byte_rate, block_bytes, bits = struct.unpack(order + "2xHIIHH", description)
    except struct.error:
        raise Unreadable(DAMAGED) from None
    is_streamed = declared == 0 or (declared >= _PLACEHOLDER_BYTES and start + declared > size)
    if head[12:16] == b"ds64":
        declared = int.from_bytes(head[28:36], "little")
        is_streamed = declared == 0
    end = size if is_streamed else start + declared
    if end > size + 1:  # 1: a missing pad byte
        raise Unreadable(DAMAGED)

    riff_end = 8 + struct.unpack(order + "I", head[4:8])[0]
    rest = read_at(file, max(end, riff_end), _SEARCH_BYTES)
    if len(rest.strip(b"\0")) > _MAX_JUNK_BYTES and not rest.startswith((b"ID3", b"id3", b"LIST")):
        raise Unreadable(
            "is damaged or joined, with more audio than its header states. "
            "Mend it: sox --ignore-length in.wav out.wav"
        )
    frame_bytes = channels * ((bits + 7) // 8) or 1
    frames, spare_bytes = divmod(min(end, size) - start, frame_bytes)
    sizes_are_right = not is_streamed and not spare_bytes and end <= riff_end == size
    is_16_bit = (bits, block_bytes, byte_rate) == (16, frame_bytes, frame_bytes * rate)
    is_plain = head.startswith(b"RIFF") and sizes_are_right and is_16_bit
    return Header(head[:4], size, frames, is_plain)


def _ends_its_ogg_stream(file: BinaryIO, size: int) -> bool:
    """Whether the last page is whole, and is marked as a stream's last."""
    page = read_at(file, max(0, size - _SEARCH_BYTES), _SEARCH_BYTES).rpartition(b"OggS\0")[2]
    if len(page) < 22:
        return False
    flags, segments, rest = page[0], page[21], page[22:]
    return bool(flags & 4) and len(rest) >= segments + sum(rest[:segments])


def _cuts_an_mp4_box(file: BinaryIO, size: int) -> bool:
    """Whether the file ends within its index or its media. FFmpeg cannot open it without index."""
    position = 0
    while position < size:
        box_bytes, name, long_bytes = struct.unpack(">I4sQ", read_at(file, position, 16).ljust(16))
        if not box_bytes:  # it runs to the end of the file
            return False
        position += max(8, long_bytes if box_bytes == 1 else box_bytes)
    return position > size and name in (b"moov", b"moof", b"mdat")


def flac_streams(file: BinaryIO, size: int) -> int:
    """How many FLAC streams start in a file. FFmpeg would take the first one's length for all."""
    step, starts = 2**22, (b"fLaC\x00\x00\x00\x22", b"fLaC\x80\x00\x00\x22")
    chunks = (read_at(file, offset, step + 7) for offset in range(0, size, step))
    return sum(chunk.count(start) for chunk in chunks for start in starts)
