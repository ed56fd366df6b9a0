"""Finding and pinning the files of a pretrained network, in a folder or on the Hugging Face hub."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from smp_speechbrain.errors import CannotLoad

FOLDER_HASH = "sha256:"  # begins the revision of a folder
YAML_FILE = "hyperparams.yaml"


def is_folder(source: str, revision: str | None) -> bool:
    """A revision settles it, so that a folder cannot stand in for a saved system's hub model."""
    if revision is not None:
        return revision.startswith(FOLDER_HASH)
    return os.path.exists(source) or os.path.isabs(source) or source.startswith((".", "~"))


def absolute_folder(source: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(source)))


def existing_folder(source: str, revision: str | None, moved_variable: str) -> Path:
    """The folder, or if a saved system's has gone, the one that an environment variable names."""
    folder = absolute_folder(source)
    if folder.is_dir():
        return folder
    if revision is None:
        raise CannotLoad(f"{folder}: is not a folder. Give an encoder's folder or its hub name.")
    if new_place := os.environ.get(moved_variable):
        return existing_folder(new_place, None, moved_variable)
    raise CannotLoad(
        f"{folder}: is gone, but held this model's pretrained encoder. If the folder has moved, "
        f"set the environment variable {moved_variable} to its new place."
    )


def pinned_hash(folder: Path, files: Iterable[Path], revision: str | None) -> str:
    """The hash of a folder's files, which must be the `revision` if there is one."""
    digest = hashlib.sha256()
    for path in files:
        try:
            status = path.stat()
            digest.update(
                _file_hash(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            )
        except OSError as error:
            raise CannotLoad(f"{path}: cannot be read ({error.strerror}).") from None
    found = FOLDER_HASH + digest.hexdigest()
    if revision not in (None, found):
        raise changed_files(folder)
    return found


def stamp(folder: Path) -> tuple[Any, ...]:
    """A value that changes when one of a folder's files does."""
    files = sorted(path for path in folder.iterdir() if path.is_file())
    return tuple((path.name, path.stat().st_size, path.stat().st_ctime_ns) for path in files)


def hub_snapshot(source: str, revision: str | None) -> Path:
    """The folder of a SpeechBrain model in the hub's cache, which is named after its commit."""
    import huggingface_hub

    try:
        with quiet_hub():
            return Path(huggingface_hub.snapshot_download(source, revision=revision))
    except Exception as error:  # the hub's client passes on those of its HTTP library
        raise cannot_download(source, revision, error) from None


def cached_commit(source: str) -> str | None:
    """The commit at which this computer last saw the main branch of a SpeechBrain model."""
    import huggingface_hub

    path = huggingface_hub.try_to_load_from_cache(source, YAML_FILE)
    return Path(path).parent.name if isinstance(path, str) else None


def changed_files(source: Path | str) -> CannotLoad:
    return CannotLoad(
        f"{source}: its weights, configuration or code are not those that the model was trained "
        "with. Put the original files back, or train again."
    )


def cannot_download(source: str, revision: str | None, error: Exception) -> CannotLoad:
    wanted = source if revision is None else f"{source} at revision {revision}"
    cause = f"{type(error).__name__}: {error}".splitlines()[0]
    return CannotLoad(
        f"The encoder {wanted} is not on this computer, and cannot be downloaded from the "
        f"Hugging Face hub ({cause}). Check the name and the network. Without a network, copy "
        "the hub's cache (HF_HOME) from another computer, or train with the encoder's folder."
    )


@contextmanager
def quiet_hub() -> Iterator[None]:
    """Keep the hub client's progress bars and notices off stderr, and then restore them."""
    from huggingface_hub import utils

    logger, had_bars = logging.getLogger("huggingface_hub"), not utils.are_progress_bars_disabled()
    level = logger.level
    logger.setLevel(logging.ERROR)
    if had_bars:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        logger.setLevel(level)
        if had_bars:
            utils.enable_progress_bars()


@cache
def _file_hash(path: Path, stamp: tuple[int, ...]) -> bytes:
    """The file is read again only when its `stamp` of size and times has changed."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
