"""The ID3 and APE tags that music programs put before and after a file of any format."""

from typing import BinaryIO

from smp_speechbrain.dataio.containers.part import Damaged, read_at

MAGICS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")
_ID3V1_BYTES = 128
_ID3V2_HEADER_BYTES = 10
_APE_FOOTER_BYTES = 32


def skip_leading(file: BinaryIO, position: int) -> int:
    """The first position from this one on that is not in an ID3 tag."""
    while True:
        header = read_at(file, position, _ID3V2_HEADER_BYTES)
        if header.startswith(b"TAG") and position:  # the end of a file that another follows
            position += _ID3V1_BYTES
        elif header.startswith(b"ID3") and len(header) == _ID3V2_HEADER_BYTES:
            body_bytes = 0
            for byte in header[6:]:
                body_bytes = body_bytes << 7 | byte & 0x7F
            has_footer = bool(header[5] & 0x10)
            position += body_bytes + _ID3V2_HEADER_BYTES * (1 + has_footer)
            if not read_at(file, position - 1, 1):
                raise Damaged
        else:
            return position


def skip_trailing(file: BinaryIO, end: int) -> int:
    """Where the tags start that stop at `end`, or `end` itself if there are none."""
    if end > _ID3V1_BYTES and read_at(file, end - _ID3V1_BYTES, 3) == b"TAG":
        end -= _ID3V1_BYTES
    footer = read_at(file, max(0, end - _APE_FOOTER_BYTES), _APE_FOOTER_BYTES)
    if footer.startswith(b"APETAGEX") and len(footer) == _APE_FOOTER_BYTES:
        has_header = bool(footer[23] & 0x80)
        tag_bytes = int.from_bytes(footer[12:16], "little") + _APE_FOOTER_BYTES * has_header
        end = max(0, end - tag_bytes)
    return end
