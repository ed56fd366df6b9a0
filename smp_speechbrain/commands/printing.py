"""Lines of results for a terminal or another program, written around any progress bar."""

import json
import sys
import unicodedata
from typing import Any

from tqdm import tqdm


def print_record(record: dict[str, Any], as_json: bool) -> None:
    """One line: JSON, or fields between tabs, of which all but the path and label are named."""
    fields = (
        plain(value) if key in ("path", "label") else f"{key}={plain(value)}"
        for key, value in record.items()
        if value is not None
    )
    _print(json.dumps(record) if as_json else "\t".join(fields), sys.stdout)


def complain(problem: Any) -> None:
    """Tell of a recording that gave no result."""
    _print(f"smp-speechbrain: {problem}", sys.stderr)


def plain(value: Any) -> str:
    """A value for the terminal, with control characters and undecodable bytes spelt out."""
    text = f"{value:.3f}" if isinstance(value, float) else str(value)
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def _print(line: str, file: Any) -> None:
    if file.isatty():
        tqdm.write(line, file)
    else:
        print(line, file=file, flush=True)
