"""Tensors on disk: written atomically, checked when read, and never run as code."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from smp_speechbrain.dataio.atomic import write_bytes
from smp_speechbrain.errors import InputError

FORMAT_VERSION = 3


def serialised(content: dict[str, Any]) -> memoryview:
    """Tensors and plain values as a file's bytes. Writing those makes a full disk an OSError."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getbuffer()


def write_tensors(path: str | Path, content: dict[str, Any]) -> None:
    """Save one of our own working files."""
    write_bytes(path, serialised(content))


def read_tensors(path: str | Path) -> dict[str, Any]:
    """Load what was `serialised`, onto the CPU."""
    return parse_tensors(read_bytes(path), path)


def read_bytes(path: str | Path) -> bytes:
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    return Path(path).read_bytes()


def parse_tensors(data: bytes, path: str | Path) -> dict[str, Any]:
    """`read_tensors` for the bytes of the file at `path`."""
    try:
        with io.BytesIO(data) as file:
            with zipfile.ZipFile(file) as archive:
                intact = archive.testzip() is None  # torch does not verify the checksums
            file.seek(0)
            content = torch.load(file, map_location="cpu", weights_only=True) if intact else None
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, ValueError):
        content = None
    if not isinstance(content, dict):
        raise InputError(f"{path}: is damaged, or not a saved model. Copy it again, or retrain.")
    return content


def check_version(version: Any, name: str) -> None:
    """Refuse what a later release saved."""
    if not isinstance(version, int):
        raise InputError(f"{name}: has no format version, so it is not a saved model.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name}: has format {version}, and this release reads formats up to {FORMAT_VERSION}. "
            "Upgrade smp_speechbrain."
        )
