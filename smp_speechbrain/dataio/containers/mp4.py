"""MP4, M4A, MOV and 3GP: a row of boxes, of which `moov` is the index and `mdat` the media."""

import struct
from typing import BinaryIO

from smp_speechbrain.dataio.containers import tags
from smp_speechbrain.dataio.containers.part import Damaged, Part, read_exactly

FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
_NEEDED_BOXES = (b"moov", b"mdat", b"moof")  # a `moof` indexes one fragment of a streamed file


def mp4_part(file: BinaryIO, start: int, size: int) -> Part:
    end = tags.skip_trailing(file, size)
    position, names, sizes_are_stated = start, [], True
    while position + 8 <= end:
        box_bytes, name = struct.unpack(">I4s", read_exactly(file, position, 8))
        if box_bytes == 1:
            box_bytes = int.from_bytes(read_exactly(file, position + 8, 8), "big")
        elif box_bytes == 0 and name in _NEEDED_BOXES:  # it runs to the end of the file
            box_bytes, sizes_are_stated = end - position, False
        if not 8 <= box_bytes <= size - position:
            if name in _NEEDED_BOXES or b"moof" in names:
                raise Damaged
            break  # what some cameras append
        if name in _NEEDED_BOXES:
            names.append(name)
        position += box_bytes
    if b"moov" not in names or b"mdat" not in names or names[-1] == b"moof":
        raise Damaged
    return Part(
        start,
        size,
        "mov",
        duration_is_exact=sizes_are_stated and b"moof" not in names,
        duration_is_promised=not sizes_are_stated,
    )
