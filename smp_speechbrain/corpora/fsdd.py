"""The Free Spoken Digit Dataset."""

import re
from dataclasses import replace

from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.corpora.named import NamedCorpus
from smp_speechbrain.corpora.splits import partition, speaker_folds
from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.tree import Entry

CREDIT = "Free Spoken Digit Dataset: Zohar Jackson and contributors, CC BY-SA 4.0."
SPEAKERS = {"george", "jackson", "lucas", "nicolas", "theo", "yweweler"}
N_TEST_TAKES = 5  # the corpus's own rule: takes 0 to 4 are its test set

_NAME = re.compile(r"\d_([^\W\d_]+)_\d{1,6}")


class Fsdd(NamedCorpus):
    """Files named DIGIT_SPEAKER_TAKE, such as recordings/7_theo_32.wav."""

    name = "fsdd"
    has_words = True

    @staticmethod
    def identify(entry: Entry) -> tuple[Clip, str] | None:
        match = _NAME.fullmatch(entry.stem)
        if not match or entry.folders[-1:] not in ((), ("recordings",)):
            return None
        return Clip(entry.stem, entry.path, match[1], match[1]), ""

    def own_identity(self, clips: list[Clip]) -> Identity | None:
        """Other studies name their files alike, but have other speakers."""
        is_fsdd = any(clip.id.split("_")[1] in SPEAKERS for clip in clips)
        return Identity(self.name, CREDIT) if is_fsdd else None

    def protocol_split(self, sides: Split, protocol: str, findings: Findings) -> Split:
        return partition(sides.train, lambda id: int(id.split("_")[2]) < N_TEST_TAKES)

    def as_word(self, clip: Clip) -> Clip:
        return replace(clip, label=clip.id[0])

    def word_folds(self, clips: list[Clip]) -> list[Split]:
        """One fold for each speaker."""
        return speaker_folds(clips, n_folds=len({clip.speaker for clip in clips}))
