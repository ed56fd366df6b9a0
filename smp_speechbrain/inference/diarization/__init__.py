"""Who spoke when. docs/methods.md describes the steps, each of which has a module here."""

from smp_speechbrain.inference.diarization.diarizer import (
    Diarization,
    diarize,
    require_speaker_count,
)
from smp_speechbrain.inference.diarization.turns import Turn

__all__ = ["Diarization", "Turn", "diarize", "require_speaker_count"]
