"""MP3, whose first frame may be a length header: Xing, Info or VBRI."""

import struct
from typing import BinaryIO, NamedTuple

from smp_speechbrain.dataio.containers import tags
from smp_speechbrain.dataio.containers.part import Part, read_at

_PADDING_PACKETS = 4  # the most that an encoder's delay and padding take from the stated length


class _Length(NamedTuple):
    promised_frames: int
    size: int  # in bytes, or 0 if the header gives none that can be checked


def is_frame(header: bytes) -> bool:
    """Whether these bytes start a frame of MPEG audio, layer III."""
    return len(header) >= 4 and header[0] == 0xFF and header[1] & 0xE6 == 0xE2


def mp3_parts(file: BinaryIO, start: int, size: int) -> list[Part]:
    """An MP3 file, or each of several that were joined, as far as their headers show the joins."""
    parts = []
    end = tags.skip_trailing(file, size)
    while start < end:
        length = _read_length(file, start)
        stated_end = start + length.size
        if not length.size or not _is_boundary(file, stated_end, end):
            parts.append(Part(start, end, "mp3", promised_frames=length.promised_frames))
            break
        parts.append(
            Part(
                start,
                stated_end,
                "mp3",
                promised_frames=length.promised_frames,
                duration_is_exact=True,
            )
        )
        start = tags.skip_leading(file, stated_end)
    return parts


def _is_boundary(file: BinaryIO, position: int, end: int) -> bool:
    """Whether the file ends here, or another starts."""
    if position >= end:
        return position == end
    after_tags = tags.skip_leading(file, position)
    if after_tags > position:
        return after_tags >= end or is_frame(read_at(file, after_tags, 4))
    return _read_length(file, position).size > 0


def _read_length(file: BinaryIO, start: int) -> _Length:
    frame = read_at(file, start, 64).ljust(64, b"\0")
    if not is_frame(frame):
        return _Length(0, 0)
    is_mpeg1, is_mono = frame[1] & 0x18 == 0x18, frame[3] >> 6 == 3
    side_info_bytes = (17 if is_mono else 32) if is_mpeg1 else (9 if is_mono else 17)
    name, flags, packets, size = struct.unpack_from(">4sIII", frame, 4 + side_info_bytes)
    has_packets, has_size = flags & 1, flags & 2
    if frame[36:40] == b"VBRI":
        packets, size = int.from_bytes(frame[50:54], "big"), 0
    elif name not in (b"Xing", b"Info") or not has_packets or not packets:
        return _Length(0, 0)
    packet_frames = 1152 if is_mpeg1 else 576
    return _Length(max(0, packets - _PADDING_PACKETS) * packet_frames, size if has_size else 0)
