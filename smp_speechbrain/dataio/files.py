"""Reading text tables."""

import os
from collections.abc import Iterator

from smp_speechbrain.errors import InputError

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 200_000_000


def check_text_size(path: PathLike) -> None:
    """Refuse a label file or table that is missing or past the limit."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such file. Check the path.")
    size = os.path.getsize(path)
    if size > MAX_TEXT_BYTES:
        raise InputError(
            f"{path}: {size // 10**6} MB passes the limit of {MAX_TEXT_BYTES // 10**6} MB for "
            "label files and tables. Split it."
        )


def read_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """The non-blank lines of a UTF-8 file, stripped, with their line numbers."""
    check_text_size(path)
    try:
        with open(path, encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UnicodeError
                if line := line.strip():
                    yield number, line
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check its permissions.") from None


def bad_line(path: PathLike, number: int, line: str, expected: str) -> InputError:
    """The error for a line that does not parse."""
    return InputError(f"{path}, line {number}: cannot read {line[:80]!r}. Write it as {expected}.")


def read_text(path: PathLike) -> str:
    """The whole of a UTF-8 file."""
    check_text_size(path)
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check its permissions.") from None
    return text
