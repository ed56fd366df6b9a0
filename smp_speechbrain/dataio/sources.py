"""A recording's bytes, whether they lie in a file, in a Kaldi archive or behind a command."""

import io
import os
import stat
from typing import Any, BinaryIO

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.pipes import CommandOutput
from smp_speechbrain.errors import InputError

_RIFF_HEADER_BYTES = 8  # "RIFF", and the size of the rest


def open_source(clip: Clip) -> BinaryIO:
    """A seekable file that holds the clip's whole recording and nothing else. Close it."""
    if clip.kind == "command":
        output = clip.output or CommandOutput(clip.source)
        return _open_file(str(output.path()))
    if clip.kind == "archive":
        path, _, offset = clip.source.rpartition(":")
        return _wave_in_archive(path, int(offset))
    return _open_file(clip.source)


def _open_file(path: str) -> BinaryIO:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path}: is not a file. Give the path of a recording.")
        return open(path, "rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeEncodeError:
        raise InputError(f"{path!a}: this locale cannot spell it. Set PYTHONUTF8=1.") from None


def _wave_in_archive(path: str, offset: int) -> BinaryIO:
    """An archive holds whole WAV files, one after another, each behind its key."""
    archive = _open_file(path)
    available = archive.seek(0, os.SEEK_END) - offset
    archive.seek(offset if available > 0 else 0)
    header = archive.read(_RIFF_HEADER_BYTES)
    if available <= 0 or not header.startswith(b"RIFF"):
        archive.close()
        raise InputError(
            f"{path}:{offset}: no recording starts there. The archive is truncated, or wav.scp "
            "is out of date. Write both again."
        )
    size = _RIFF_HEADER_BYTES + int.from_bytes(header[4:], "little")
    return io.BufferedReader(_Stretch(archive, offset, min(size, available)))


class _Stretch(io.RawIOBase):
    """`size` bytes of a file from `first` on, as a file of their own."""

    def __init__(self, file: BinaryIO, first: int, size: int) -> None:
        self.file, self.first, self.size, self.position = file, first, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.size}[whence]
        self.position = max(0, origin + offset)
        return self.position

    def readinto(self, buffer: Any) -> int:
        self.file.seek(self.first + self.position)
        data = self.file.read(max(0, min(len(buffer), self.size - self.position)))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def close(self) -> None:
        self.file.close()
        super().close()
