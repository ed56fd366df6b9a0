"""Writes that leave either the old file or the whole new one.

These replace anything, so they are for our own working files. Results go through `Outputs`.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRATCH_PATTERN = f".{'[0-9a-f]' * 32}.partial"
"""Matches the files that a killed write leaves."""


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    """Write text atomically, with its line ends as they are."""
    write_bytes(path, encoded(text))


def write_bytes(path: str | Path, data: bytes | memoryview) -> None:
    """Write a file atomically."""
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def encoded(text: str) -> bytes:
    """UTF-8, with the undecodable bytes of a file name spelt out."""
    return text.encode(errors="backslashreplace")
