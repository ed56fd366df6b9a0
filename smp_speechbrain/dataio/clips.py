"""What every corpus reader returns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from smp_speechbrain.dataio.pipes import CommandOutput

if TYPE_CHECKING:
    from smp_speechbrain.dataio.audio import AudioInfo

SIDES = ("train", "test", "valid")
SIDE_NAMES = {"dev": "valid", "valid": "valid", "train": "train", "test": "test"}
"""The side that a folder or manifest of each name holds. Of two for one side, the later is read."""

OWN_SPLIT = {"split": "held-out files"}
"""Among a corpus's `choices` if it came without a test side, so that this package set one aside."""


@dataclass(frozen=True)
class Clip:
    """A labelled stretch of a recording.

    `source` is an absolute audio path, a `wav.ark:OFFSET`, a wav.scp command without its final
    `|`, or a feats.scp location, as `kind` says. `label` is the vowel, the word or the speaker.
    Times are in seconds, and `end=None` means the end of the recording.

    `channel` counts from 0, and None mixes all the channels. `overlap` says whether someone else
    speaks at the same time, where an annotation of several talkers shows that.

    A token that was cut by a TextGrid or .phn file has that as its `label_file`. `tier` counts the
    TextGrid's interval tiers from 0.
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
    label_file: str = field(default="", compare=False, repr=False)
    tier: int | None = field(default=None, compare=False, repr=False)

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


def all_clips(split: Split) -> list[Clip]:
    return split.train + split.valid + split.test


def corpus_clips(splits: Sequence[Split]) -> list[Clip]:
    """The clips of all the folds. They share them all, unless someone edited a fold."""
    clips = all_clips(splits[0]) if splits else []
    seen = {clip.id: clip for clip in clips}
    for split in splits[1:]:
        for clip in all_clips(split):
            known = seen.get(clip.id)
            if known is not clip and known != clip:
                seen[clip.id] = clip
                clips.append(clip)
    return clips


@dataclass(frozen=True)
class Corpus:
    """A checked corpus: one split, or the folds of a cross-validation.

    `folder` is the real path that it was read from, and `headers` has each source's rate and
    duration. `frame_seconds` is the frame shift of precomputed features. `notes` tells the user
    what was left out, and why.

    `origin` is the folder of the corpus itself, which differs from `folder` in prepared data.
    `choices` holds the `speaker_pattern` and `test_set` that shaped the clips, if any did, and
    perhaps `OWN_SPLIT`.
    """

    name: str
    folder: str
    splits: list[Split]
    headers: dict[str, "AudioInfo"]
    frame_seconds: float
    synthetic: bool = False
    credit: str = ""
    notes: list[str] = field(default_factory=list)
    origin: str = ""
    choices: dict[str, str] = field(default_factory=dict)

    @cached_property
    def sample_rate(self) -> int:
        """The lowest rate among the recordings, or 0 for precomputed features."""
        return min(info.rate for info in self.headers.values())

    @cached_property
    def seconds(self) -> dict[str, float]:
        """Each source's duration."""
        return {source: info.seconds for source, info in self.headers.items()}

    def duration(self, clip: Clip) -> float:
        """A clip's length in seconds."""
        return (clip.end or self.seconds[clip.source]) - clip.start
