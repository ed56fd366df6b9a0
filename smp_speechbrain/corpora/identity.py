"""Which corpus some clips come from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Identity:
    """A corpus's name and credit, as reports print them.

    `phn_credit` is added to the credit when its .phn files are used. `origin` is the corpus's own
    folder, if that is not the one being read.
    """

    name: str
    credit: str = ""
    synthetic: bool = False
    phn_credit: str = ""
    origin: str | None = None
