"""Ogg: numbered pages with checksums, in streams that mark their own first and last pages."""

import struct
import zlib
from typing import BinaryIO

from smp_speechbrain.dataio.containers.part import Damaged, Part, read_at, read_exactly

_PAGE_HEADER = struct.Struct("<4sxB8xIIIB")  # magic, flags, stream, number, checksum, segments
_FIRST_PAGE, _LAST_PAGE = 2, 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_SEARCH_BYTES = 2**12


def ogg_parts(file: BinaryIO, start: int, size: int) -> list[Part]:
    """Each of the joined streams. Decoded apart, each loses its own encoder's padding."""
    parts = []
    next_page: dict[int, int] = {}  # by unfinished stream; a video has two at once
    position = start
    while position < size:
        header = read_exactly(file, position, _PAGE_HEADER.size)
        magic, flags, stream, number, checksum, segments = _PAGE_HEADER.unpack(header)
        sizes = file.read(segments)
        page = header[:22] + bytes(4) + header[26:] + sizes + file.read(sum(sizes))
        if magic != b"OggS" or _checksum(page) != checksum:
            raise Damaged
        if next_page.get(stream) != (None if flags & _FIRST_PAGE else number):
            raise Damaged
        position += len(page)
        next_page[stream] = number + 1
        if flags & _LAST_PAGE:
            del next_page[stream]
        if not next_page:
            parts.append(Part(start, position, "ogg", duration_is_exact=True))
            start = position = _next_page(file, position, size)
    if next_page:
        raise Damaged
    return parts


def _next_page(file: BinaryIO, position: int, size: int) -> int:
    """Step over any tag or padding to the next page, or to the end of the file."""
    for block_start in range(position, size, _SEARCH_BYTES):
        found = read_at(file, block_start, _SEARCH_BYTES + 4).find(b"OggS\0")
        if found >= 0:
            return block_start + found
    return size


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with every bit order mirrored, and without its two inversions."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_MIRRORED), "big")
