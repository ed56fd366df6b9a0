"""Progress as a bar on a terminal, and as plain lines in a log."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm


@dataclass
class StepLog:
    """Stands in for a tqdm bar, with one line for each step that is named."""

    items: Sequence[Any]
    title: str
    step: int = 0

    def __iter__(self) -> Iterator[Any]:
        for item in self.items:
            self.step += 1
            yield item

    def set_postfix_str(self, text: str) -> None:
        """Name the current step."""
        print(f"{self.title} {self.step}/{len(self.items)}: {text}", file=sys.stderr, flush=True)


def progress(items: Sequence[Any], title: str, quiet: bool, leave: bool = True) -> Any:
    """An iterable over `items` that shows how far it has come."""
    if quiet or sys.stderr.isatty():
        return tqdm(items, title, leave=leave, disable=quiet, dynamic_ncols=True)
    return StepLog(items, title)
