"""Speech Commands, which is known by its file names in any layout, and owed a credit."""

import re

from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.dataio.clips import Clip

IDENTITY = Identity(name="speech_commands", credit="Speech Commands: Warden 2018, CC BY 4.0.")

_PATH = re.compile(r"[/\\][0-9a-f]{8}_nohash_\d+\.wav$")


def identity(clips: list[Clip]) -> Identity | None:
    return IDENTITY if all(_PATH.search(clip.source) for clip in clips) else None
