"""Decoded recordings, kept because every system and noise level reads them again."""

import os
import shutil
import tempfile
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import IO

import numpy as np

MEMORY_BYTES = 2**29
DISK_BYTES = 2**33  # 37 hours at 16 kHz


class HeldAudio:
    """Float32 samples by key: in memory, then in a nameless file in `folder`, and then not at all.

    >>> held = HeldAudio(getfixture("tmp_path"), memory_bytes=8)
    >>> for key in (1, 2, 3):
    ...     held.put(key, np.full(2, key, np.float32))
    >>> held.get(1).tolist(), held.get(3).tolist(), held.get(2).tolist(), held.get(4)
    ([1.0, 1.0], [3.0, 3.0], [2.0, 2.0], None)
    """

    def __init__(self, folder: Path, memory_bytes: int = MEMORY_BYTES) -> None:
        self.folder, self.room_in_memory, self.room_on_disk = folder, memory_bytes, DISK_BYTES
        self._in_memory: dict[Hashable, np.ndarray] = {}
        self._on_disk: dict[Hashable, tuple[int, int]] = {}  # the offset, and the samples
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> np.ndarray | None:
        """The samples, if they were kept."""
        with self._lock:
            if self._file is None or key not in self._on_disk:
                return self._in_memory.get(key)
            offset, n_samples = self._on_disk[key]
            self._file.seek(offset)
            return np.fromfile(self._file, np.float32, n_samples)

    def put(self, key: Hashable, samples: np.ndarray) -> None:
        """Keep the samples, if there is room."""
        with self._lock:
            if samples.nbytes <= self.room_in_memory:
                self._in_memory[key] = samples
                self.room_in_memory -= samples.nbytes
            elif samples.nbytes <= self.room_on_disk:
                if self._file is None:
                    self.folder.mkdir(parents=True, exist_ok=True)
                    self._file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
                    # The features need the disk more than this does.
                    self.room_on_disk = min(
                        self.room_on_disk, shutil.disk_usage(self.folder).free // 4
                    )
                self._on_disk[key] = self._file.seek(0, os.SEEK_END), len(samples)
                self._file.write(samples.data)
                self.room_on_disk -= samples.nbytes
