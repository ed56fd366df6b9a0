"""One rule for the names of people, whether they come from a folder, a table or a command."""

import unicodedata

from smp_speechbrain.dataio.tree import AUDIO_SUFFIXES
from smp_speechbrain.errors import InputError

UNKNOWN = "unknown"
"""The answer for a voice that is nobody's, and so never a name."""

_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and Indic scripts


def tidy_name(name: str) -> str:
    """The one spelling of names that look alike: accents composed, and nothing invisible.

    >>> tidy_name(" Jose\\u0301\\u00a0 Li\\u200b ")
    'José Li'
    """
    spelt = name.encode(errors="backslashreplace").decode()  # a folder's name may not be UTF-8
    visible = (c for c in spelt if c in _JOINERS or unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFC", " ".join("".join(visible).split()))


def speaker_name(name: str) -> str:
    """The tidy name under which a model may know a speaker."""
    tidy = tidy_name(name)
    stem, _, suffix = tidy.rpartition(".")
    if not tidy.strip(_JOINERS) or any(unicodedata.category(c) == "Cc" for c in tidy):
        cause = "it is blank or unprintable. Give printable text"
    elif tidy.casefold() == UNKNOWN:
        cause = f"{UNKNOWN!r} is the answer for a stranger. Rename it, or leave that speaker out"
    elif stem and suffix.lower() in AUDIO_SUFFIXES:
        cause = "it is that of a recording. Give the speaker's name first, and then the files"
    else:
        return tidy
    raise InputError(f"{name!r} cannot be a name: {cause}.")
