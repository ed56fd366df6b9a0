"""MP3: a row of packets, each of which states its own size.

The first may be a length header (Xing, Info or VBRI) in place of sound. That header is often
missing or out of date, so the packets are counted, which is far quicker than decoding them.
"""

import re
import struct
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from smp_speechbrain.dataio.containers import tags
from smp_speechbrain.dataio.containers.part import Coding, Damaged, Part, read_at

_MPEG1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_DECODER_DELAY = 529  # frames, on top of the encoder's delay
_CONVINCING_RUN = 4  # packets in a row, which other bytes do not resemble by chance
_READ_BYTES = 2**16
_LENGTH_HEADER_BYTES = 192


class _Packet(NamedTuple):
    size: int
    frames: int
    coding: Coding
    content_start: int  # where a length header would be


class _LengthHeader(NamedTuple):
    packets: int = 0
    delay: int = 0
    padding: int = 0


def find_packets(file: BinaryIO, start: int, end: int) -> int | None:
    """Where the first run of packets starts, if one starts before `end`."""
    head = read_at(file, start, _LENGTH_HEADER_BYTES)
    if start < end and (packet := _read_packet(head[:4])) and _read_length_header(head, packet):
        return start
    for block_start in range(start, end, _READ_BYTES):
        block = read_at(file, block_start, min(_READ_BYTES + 1, end - block_start))
        for sync in _SYNC.finditer(block):
            position = block_start + sync.start()
            for _ in range(_CONVINCING_RUN):
                packet = _read_packet(read_at(file, position, 4))
                if packet is None:
                    break
                position += packet.size
            else:
                return block_start + sync.start()
    return None


def mp3_parts(file: BinaryIO, start: int, size: int) -> list[Part]:
    """An MP3 file, or each of several that were joined."""
    parts: list[Part] = []
    end = tags.skip_trailing(file, size)
    while start < end and (packet := _read_packet(read_at(file, start, 4))):
        part = _part(file, start, end, packet)
        if part.end == start:  # a recording of a stream may stop within a packet
            return parts
        if part.frames:
            parts.append(part)
        start = tags.skip_leading(file, part.end)
    if find_packets(file, start, end) is not None:  # so what lies before them is no trailer
        raise Damaged
    return parts


def _part(file: BinaryIO, start: int, end: int, first: _Packet) -> Part:
    header = _read_length_header(read_at(file, start, _LENGTH_HEADER_BYTES), first)
    if header is not None:
        start += first.size
    stated = header or _LengthHeader()
    packets, stop = _count_packets(file, start, end, first.coding)
    if packets < stated.packets - 1:  # some encoders count the header's own packet
        raise Damaged
    padding = stated.padding if packets <= stated.packets else 0
    frames = max(0, packets * first.frames - stated.delay - padding)
    return Part(start, stop, "mp3", start, first.coding, frames, delay=stated.delay)


def _count_packets(file: BinaryIO, start: int, end: int, coding: Coding) -> tuple[int, int]:
    """How many whole packets of sound follow each other from `start`, and where they stop."""
    count, position = 0, start
    while True:
        block = read_at(file, position, _READ_BYTES + _LENGTH_HEADER_BYTES)
        offset = 0
        while offset < _READ_BYTES:
            packet = _read_packet(block[offset : offset + 4])
            if packet is None or packet.coding != coding or position + packet.size > end:
                return count, position
            if block.startswith((b"Xing", b"Info"), offset + packet.content_start):
                return count, position
            count, offset, position = count + 1, offset + packet.size, position + packet.size


@lru_cache(maxsize=4096)
def _read_packet(header: bytes) -> _Packet | None:
    if len(header) < 4 or not _SYNC.match(header):
        return None
    version, rate_code = header[1] >> 3 & 3, header[2] >> 2 & 3
    is_mpeg1, is_mono = version == 3, header[3] >> 6 == 3
    kilobits = (_MPEG1_KILOBITS if is_mpeg1 else _MPEG2_KILOBITS)[header[2] >> 4]
    if not kilobits or rate_code == 3:
        return None
    rate, frames = _RATES[version][rate_code], 1152 if is_mpeg1 else 576
    padding_bytes = header[2] >> 1 & 1
    size = frames * kilobits * 1000 // (8 * rate) + padding_bytes
    side_info_bytes = (17 if is_mono else 32) if is_mpeg1 else (9 if is_mono else 17)
    return _Packet(size, frames, Coding("mp3float", rate, 1 if is_mono else 2), 4 + side_info_bytes)


def _read_length_header(data: bytes, packet: _Packet) -> _LengthHeader | None:
    data = data.ljust(_LENGTH_HEADER_BYTES, b"\0")
    if data[36:40] == b"VBRI":
        return _LengthHeader(int.from_bytes(data[50:54], "big"))
    name, flags, packets = struct.unpack_from(">4sII", data, packet.content_start)
    if name not in (b"Xing", b"Info"):
        return None
    if not flags & 1:
        packets = 0
    field_bytes = {1: 4, 2: 4, 4: 100, 8: 4}  # by flag: packets, bytes, a seek table, quality
    encoder = packet.content_start + 8 + sum(n for flag, n in field_bytes.items() if flags & flag)
    if data[encoder : encoder + 4] not in (b"LAME", b"Lavf", b"Lavc"):
        return _LengthHeader(packets)
    delay, padding = divmod(int.from_bytes(data[encoder + 21 : encoder + 24], "big"), 2**12)
    return _LengthHeader(packets, delay + _DECODER_DELAY, max(0, padding - _DECODER_DELAY))
