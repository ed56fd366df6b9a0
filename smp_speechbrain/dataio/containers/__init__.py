"""Checking that a file is complete, and finding what is known of its length.

FFmpeg is made to play whatever it can: it stops quietly where a file is cut, and steps over
damage. So the sizes that each format states are compared with the file here, before decoding.
"""

import os
from typing import BinaryIO

from smp_speechbrain.dataio.containers import flac, matroska, mp3, mp4, ogg, pcm, tags, wave
from smp_speechbrain.dataio.containers.part import Part, Unreadable, read_at

_HOLDERS_OF_MP3 = (b"RIFF", b"FLV", b"G", b"\0\0\1\xba", b"\x30\x26\xb2\x75")  # AVI, MPEG, ASF
_MAX_LEADING_JUNK_BYTES = 2**16


def find_parts(file: BinaryIO) -> list[Part]:
    """The complete audio files that a file consists of. Its first bytes tell its format."""
    size = file.seek(0, os.SEEK_END)
    if not size:
        raise Unreadable("is empty (0 bytes). Copy it again, or leave it out.")
    start = tags.skip_leading(file, 0)
    head = read_at(file, start, 12)
    magic, form = head[:4], head[8:]
    if magic in (b"RIFF", b"RIFX", b"RF64", b"BW64") and form == b"WAVE":
        return wave.riff_parts(file, start, size)
    if magic == b"riff":
        return [wave.wave64_part(file, start, size)]
    if magic == b"FORM" and form in (b"AIFF", b"AIFC"):
        return [pcm.aiff_part(file, start, size)]
    if magic == b".snd":
        return [pcm.au_part(file, start, size)]
    if magic == b"caff":
        return [pcm.caf_part(file, start, size)]
    if magic == b"NIST":
        return [pcm.sphere_part(file, start, size)]
    if magic == b"fLaC":
        return [flac.flac_part(file, start, size)]
    if magic == b"OggS":
        return ogg.ogg_parts(file, start, size)
    if magic == matroska.MAGIC:
        return [matroska.matroska_part(file, start, size)]
    if head[4:8] in mp4.FIRST_BOXES:
        return [mp4.mp4_part(file, start, size)]
    if not head.startswith(_HOLDERS_OF_MP3):
        first_packet = mp3.find_packets(file, start, start + _MAX_LEADING_JUNK_BYTES)
        if first_packet is not None:
            return mp3.mp3_parts(file, first_packet, size)
    return [Part(start, tags.skip_trailing(file, size))]
