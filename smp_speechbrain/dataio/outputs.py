"""The one rule for every file that we write.

A task replaces only what the same task wrote earlier and nobody has changed since. Each file
therefore gets a receipt in a hidden folder beside it, which says which task wrote which content.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from smp_speechbrain.dataio import atomic
from smp_speechbrain.errors import InputError

RECEIPTS = ".smp"


@dataclass(frozen=True)
class Outputs:
    """Writes files for a `task`, atomically. With `overwrite` it replaces any file.

    `option` is how the caller's users ask for that.

    >>> path = getfixture("tmp_path") / "a.csv"
    >>> Outputs("classify").write_text(path, "first")
    >>> Outputs("classify").write_text(path, "second")
    >>> Outputs("classify").owns(path), Outputs("vowels").owns(path)
    (True, False)
    """

    task: str
    overwrite: bool = False
    option: str = "--overwrite"

    def owns(self, path: str | Path) -> bool:
        """Whether this task wrote the file as it is now."""
        return writer_of(path) == self.task

    def require_free(self, paths: Iterable[str | Path], unless_starting: bytes = b"") -> None:
        """Refuse, before any work, if writing to these paths would destroy something.

        A file with no receipt that starts as ours do may be from release 0.2.0, which wrote no
        receipts. It is let through here, and passes when written only if it comes out the same.
        """
        for path in map(Path, paths):
            if not os.path.lexists(path):
                continue
            if path.is_symlink() or not path.is_file():  # such as /dev/stdout
                raise InputError(f"{path}: is not an ordinary file. Write somewhere else.")
            if not path.stat().st_size:
                continue
            if unless_starting and not has_receipt(path) and _starts_with(path, unless_starting):
                continue
            if not self.overwrite and not self.owns(path):
                raise self.refusal(path, self._cause(path))

    def refusal(self, path: str | Path, cause: str) -> InputError:
        """The error for a file that must not be replaced."""
        return InputError(
            f"{path}: {cause}, so it is left as it is. "
            f"Write somewhere else, or give {self.option} to replace it."
        )

    @contextmanager
    def replacing(self, path: str | Path) -> Iterator[Path]:
        """Yield a scratch path, which takes the place of `path` if the block succeeds.

        The rule is checked again at the end, as the work may have taken long. A file that
        already has the new content passes, and stays whoever's it was.
        """
        path = Path(path)
        with atomic.replacing(path) as scratch:
            yield scratch
            new = file_digest(scratch)
            old = file_digest(path) if path.is_file() else None
            if new != old:
                self.require_free([path])
            if new != old or self.overwrite:
                # The old content stays on the receipt, so that a kill before the rename is safe.
                earlier = {key: task for key, task in _read_receipt(path).items() if key == old}
                _write_receipt(path, earlier | {new: self.task})

    def write_bytes(self, path: str | Path, data: bytes | memoryview) -> None:
        with self.replacing(path) as scratch:
            scratch.write_bytes(data)

    def write_text(self, path: str | Path, text: str) -> None:
        self.write_bytes(path, atomic.encoded(text))

    def remove(self, path: str | Path) -> None:
        """Delete a file under the same rule, and then its folder if nothing else is in it."""
        path = Path(path)
        self.require_free([path])
        path.unlink(missing_ok=True)
        _receipt_path(path).unlink(missing_ok=True)
        with suppress(OSError):
            (path.parent / RECEIPTS).rmdir()
            path.parent.rmdir()

    def adopt(self, path: str | Path) -> None:
        """Give a receipt to a file that this task wrote before there were receipts."""
        if os.path.isfile(path) and not has_receipt(path):
            _write_receipt(Path(path), {file_digest(path): self.task})

    def _cause(self, path: Path) -> str:
        if writer := writer_of(path):
            return f"was written by `{writer}`, and `{self.task}` would undo that"
        if has_receipt(path):
            return "has been changed since it was written"
        return f"exists, and is not known to come from `{self.task}`"


def writer_of(path: str | Path) -> str | None:
    """The task that wrote the file as it is now, if one did."""
    receipt = _read_receipt(Path(path))
    return receipt.get(file_digest(path)) if receipt and os.path.isfile(path) else None


def has_receipt(path: str | Path) -> bool:
    """Whether any task has written to this path, even if the file was changed or deleted since."""
    return _receipt_path(Path(path)).is_file()


def holds(path: str | Path, text: str) -> bool:
    """Whether a file has exactly this content already, so that writing it loses nothing."""
    data = atomic.encoded(text)
    same_size = os.path.isfile(path) and os.path.getsize(path) == len(data)
    return same_size and Path(path).read_bytes() == data


def file_digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _starts_with(path: Path, start: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _receipt_path(path: Path) -> Path:
    """Named by a hash, so that no search for `*.csv` or `wav.scp` finds it."""
    return path.parent / RECEIPTS / hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]


def _read_receipt(path: Path) -> dict[str, str]:
    """The task that wrote each content, by its digest. A damaged receipt vouches for nothing."""
    try:
        return dict(json.loads(_receipt_path(path).read_bytes())["writers"])
    except (OSError, ValueError, TypeError, KeyError):
        return {}


def _write_receipt(path: Path, writers: dict[str, str]) -> None:
    atomic.write_text(_receipt_path(path), json.dumps({"file": path.name, "writers": writers}))
