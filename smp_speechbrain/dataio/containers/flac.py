"""FLAC, whose last block says how long the sound is even where the header does not."""

from collections.abc import Iterator
from typing import BinaryIO

import av

from smp_speechbrain.dataio.containers import tags
from smp_speechbrain.dataio.containers.part import Coding, Damaged, Part, read_at, read_exactly

_STREAMINFO_BYTES = 34
_MAX_BLOCK_HEADER_BYTES = 16
_MAX_JUNK_BYTES = 2**14
_BLOCK_FRAMES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << power for power in range(8)))


def flac_part(file: BinaryIO, start: int, size: int) -> Part:
    streaminfo = read_exactly(file, start + 8, _STREAMINFO_BYTES)
    block_frames = int.from_bytes(streaminfo[2:4], "big")
    fields = int.from_bytes(streaminfo[10:18], "big")
    rate, stated_frames = fields >> 44, fields & (2**36 - 1)
    channels, bits = (fields >> 41 & 7) + 1, (fields >> 36 & 31) + 1

    end = tags.skip_trailing(file, size)
    largest_block_bytes = block_frames * channels * (bits + 1) // 8
    tail_start = max(start, end - largest_block_bytes - _MAX_JUNK_BYTES)
    tail = read_at(file, tail_start, max(0, end - tail_start))
    broken_starts = set()
    for position, block in _blocks_from_the_end(tail, block_frames):
        if not _decodes(tail[position:], streaminfo):
            broken_starts.add(block.start)  # a cut block, or sound that looks like a header
            continue
        if block.stop < stated_frames or block.stop in broken_starts:
            raise Damaged
        return Part(start, end, "flac", coding=Coding("flac", rate, channels), frames=block.stop)
    return Part(start, end, "flac", promised_frames=stated_frames)


def _blocks_from_the_end(data: bytes, usual_frames: int) -> Iterator[tuple[int, range]]:
    """The position of everything that reads as a block's header, and the frames it claims."""
    position = len(data)
    while (position := data.rfind(b"\xff", 0, position)) >= 0:
        header = data[position : position + _MAX_BLOCK_HEADER_BYTES]
        if header[1:2] in (b"\xf8", b"\xf9"):
            block = _read_block_header(header.ljust(_MAX_BLOCK_HEADER_BYTES, b"\0"), usual_frames)
            if block:
                yield position, block


def _read_block_header(header: bytes, usual_frames: int) -> range | None:
    # The block's number is coded as in UTF-8: the leading ones of its first byte count its bytes.
    leading_ones = 8 - (header[4] ^ 0xFF).bit_length()
    if leading_ones == 8:
        return None
    position = 4 + max(1, leading_ones)
    number = header[4] & (0x7F >> leading_ones)
    for byte in header[5:position]:
        number = number << 6 | byte & 0x3F

    length_code, rate_code = divmod(header[2], 16)
    frames = _BLOCK_FRAMES[length_code]
    if length_bytes := {6: 1, 7: 2}.get(length_code, 0):
        frames = int.from_bytes(header[position : position + length_bytes], "big") + 1
    position += length_bytes + {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
    if _crc8(header[:position]) != header[position]:
        return None
    counts_frames = header[1] & 1
    first = number if counts_frames else number * usual_frames
    return range(first, first + frames)


def _crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1) ^ (0x107 if crc & 0x80 else 0)
    return crc


def _decodes(block: bytes, streaminfo: bytes) -> bool:
    codec = av.AudioCodecContext.create("flac", "r")
    codec.extradata = streaminfo
    codec.options = {"err_detect": "crccheck+explode"}
    codec.thread_count = 1
    try:
        return bool(codec.decode(av.Packet(block)))  # type: ignore[attr-defined]
    except av.FFmpegError:
        return False
