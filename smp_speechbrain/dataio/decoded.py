"""Temporary decoded copies of recordings in which seeking is not exact.

A lossy decoder's output depends on all that it has read, and most such formats keep only rough
times. So a recording is decoded once, from its start, and its segments are cut from the result.
"""

import mmap
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import IO

import numpy as np

from smp_speechbrain.dataio.decoder import BLOCK_FRAMES
from smp_speechbrain.dataio.recording import Recording
from smp_speechbrain.errors import InputError

MAX_COPIES = 64  # each holds a file open
MAX_BYTES = 4 * 10**9  # of all the copies; the one last used stays whatever its size


class DecodedCopy:
    """A recording's float32 samples in a nameless file, which lasts as long as this object."""

    def __init__(self, rate: int, channels: int) -> None:
        self.rate, self.channels, self.frames = rate, channels, 0
        self.is_complete = False
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return 4 * self.frames * self.channels

    def fill(self, recording: Recording) -> None:
        """Decode the recording, unless another thread has done so meanwhile."""
        with self._lock:
            if self.is_complete:
                return
            file = tempfile.TemporaryFile(prefix="smp-audio-")  # noqa: SIM115
            close = weakref.finalize(self, file.close)
            try:
                self.frames = sum(
                    self._write(file, block, recording) for block in recording.blocks()
                )
            except BaseException:
                with suppress(OSError):  # on a full disk, closing fails as writing did
                    close()
                raise
            self._file, self.is_complete = file, True

    def stretch(self, first: int, last: int) -> Iterator[np.ndarray]:
        """Frames `first` to `last`. Mapping needs no file position, which threads would share."""
        frame_bytes = 4 * self.channels
        for start in range(first, last, BLOCK_FRAMES):
            stop = min(start + BLOCK_FRAMES, last)
            with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                data = bytearray(mapped[start * frame_bytes : stop * frame_bytes])
            yield np.frombuffer(data, np.float32).reshape(-1, self.channels)

    @staticmethod
    def _write(file: IO[bytes], block: np.ndarray, recording: Recording) -> int:
        try:
            file.write(block.data)
            file.flush()
        except OSError as error:
            raise InputError(
                f"{recording.name}: its decoded copy cannot be written ({error.strerror}). "
                "Set TMPDIR to a folder with more room, or convert it to FLAC."
            ) from None
        return len(block)


_copies: OrderedDict[Hashable, DecodedCopy] = OrderedDict()  # the last used comes last
_copies_lock = threading.Lock()


def find_copy(key: Hashable) -> DecodedCopy | None:
    """The finished copy that was made under this key, if it is still kept."""
    with _copies_lock:
        copy = _copies.get(key)
        if copy is None or not copy.is_complete:
            return None
        _copies.move_to_end(key)
        return copy


def make_copy(key: Hashable, recording: Recording) -> DecodedCopy:
    """Decode a recording, once however many threads ask, and drop the copies longest unused."""
    with _copies_lock:
        copy = _copies.setdefault(key, DecodedCopy(recording.rate, recording.channels))
        _copies.move_to_end(key)
    try:
        copy.fill(recording)
    finally:
        with _copies_lock:
            _copies[key] = copy
            _copies.move_to_end(key)
            while len(_copies) > MAX_COPIES or (len(_copies) > 1 and _total_size() > MAX_BYTES):
                _copies.popitem(last=False)
    return copy


def _total_size() -> int:
    return sum(copy.size for copy in _copies.values())
