"""What every corpus reader returns."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from smp_speechbrain.dataio.pipes import CommandOutput


@dataclass(frozen=True)
class Clip:
    """A labelled stretch of a recording.

    `source` is an absolute audio path, a `wav.ark:OFFSET`, a wav.scp command without its final
    `|`, or a feats.scp location, as `kind` says. `label` is the vowel, the word or the speaker.
    Times are in seconds, and `end=None` means the end of the recording.

    `channel` counts from 0, and None mixes all the channels. `overlap` says whether someone else
    speaks at the same time, where an annotation of several talkers shows that.
    """

    id: str
    source: str
    speaker: str
    label: str
    start: float = 0.0
    end: float | None = None
    kind: Literal["audio", "archive", "command", "features"] = "audio"
    channel: int | None = None
    overlap: bool | None = None
    output: CommandOutput | None = field(default=None, compare=False, repr=False)

    @property
    def recording(self) -> tuple[str, int | None]:
        """What the clips of one signal share: the source and the channel."""
        return self.source, self.channel

    def whole(self) -> "Clip":
        """All of the signal that this clip is cut from."""
        return replace(self, start=0.0, end=None)


def by_speaker(clips: Iterable[Clip]) -> list[list[Clip]]:
    """Each speaker's clips, in the order given."""
    groups = defaultdict(list)
    for clip in clips:
        groups[clip.speaker].append(clip)
    return list(groups.values())


@dataclass(frozen=True)
class Split:
    """Training and test clips, and the user's validation clips if there are any."""

    train: list[Clip]
    test: list[Clip]
    valid: list[Clip] = field(default_factory=list)


@dataclass(frozen=True)
class Corpus:
    """A checked corpus: one split, or the folds of a cross-validation.

    `sample_rate` is the lowest among the recordings (0 for precomputed features), and `seconds`
    holds each source's duration. `notes` tells the user what was left out, and why.
    """

    name: str
    splits: list[Split]
    sample_rate: int
    seconds: dict[str, float]
    synthetic: bool = False
    credit: str = ""
    notes: list[str] = field(default_factory=list)
