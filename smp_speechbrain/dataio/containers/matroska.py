"""WebM and Matroska: nested elements, each an ID, a size and its content."""

from typing import BinaryIO

from smp_speechbrain.dataio.containers.part import Damaged, Part, read_at

MAGIC = b"\x1a\x45\xdf\xa3"
_SEGMENT, _INFO, _CLUSTER, _DURATION = 0x18538067, 0x1549A966, 0x1F43B675, 0x4489
_IN_A_CLUSTER = {0xA3, 0xA0, 0xE7, 0xA7, 0xAB, 0xAF, 0x5854, 0xBF, 0xEC}
_TOP_LEVEL = {_INFO, _CLUSTER, 0x114D9B74, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770}
_TOP_LEVEL |= {0x1254C367}
_MAX_HEADER_BYTES = 12


def matroska_part(file: BinaryIO, start: int, size: int) -> Part:
    """Walk every block, since FFmpeg goes on with the next cluster where it finds a broken one.

    A browser, which cannot go back in its output, leaves the sizes of segment and clusters open.
    """
    position, end = start, size
    is_streamed, has_duration, in_clusters = True, False, False
    while position < end:
        header = read_at(file, position, _MAX_HEADER_BYTES)
        id_bytes = _number_bytes(header[0])
        if id_bytes > 4:
            raise Damaged
        size_bytes = _number_bytes(header[id_bytes]) if id_bytes < len(header) else 1
        position += id_bytes + size_bytes
        if position > end and is_streamed:  # a browser's last piece may end in a block's header
            break
        element = int.from_bytes(header[:id_bytes], "big")
        open_size = 2 ** (7 * size_bytes) - 1
        content_bytes = int.from_bytes(header[id_bytes : id_bytes + size_bytes], "big") & open_size
        is_open = content_bytes == open_size and element in (_SEGMENT, _CLUSTER)
        is_expected = not in_clusters or element in _IN_A_CLUSTER or element in _TOP_LEVEL
        if size_bytes > 8 or not is_expected or (not is_open and position + content_bytes > end):
            raise Damaged

        if element == _SEGMENT:
            if not is_open:
                is_streamed, end = False, position + content_bytes
        elif element == _CLUSTER:
            in_clusters = True
        elif element != _INFO or in_clusters:
            has_duration |= element == _DURATION
            position += content_bytes
    if read_at(file, end, len(MAGIC)) == MAGIC:  # a second file, which FFmpeg would misread
        raise Damaged
    return Part(start, end, "matroska", duration_is_promised=is_streamed and has_duration)


def _number_bytes(first_byte: int) -> int:
    """An ID or a size has one byte more than it has leading zero bits."""
    return 9 - first_byte.bit_length()
