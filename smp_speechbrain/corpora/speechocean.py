"""speechocean762, which is known by its file names in any layout, and owed a credit."""

import re

from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.dataio.clips import Clip

IDENTITY = Identity(
    name="speechocean",
    credit="speechocean762: Zhang et al. 2021 (OpenSLR 101), CC BY 4.0.",
    phn_credit="Its phone boundaries are model-labelled, by forced alignment.",
)

_PATH = re.compile(r"[/\\](?:s|SPEAKER)\d{4}[/\\]\d{9}\.\w+$")


def identity(clips: list[Clip]) -> Identity | None:
    return IDENTITY if all(_PATH.search(clip.source) for clip in clips) else None
