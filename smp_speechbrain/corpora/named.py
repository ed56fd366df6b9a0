"""What published corpora share: they are known by the names of their files."""

from dataclasses import replace
from typing import Self

from smp_speechbrain.corpora.layout import Layout, Survey
from smp_speechbrain.dataio.clips import SIDES, Clip, Split
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.tree import Entry
from smp_speechbrain.errors import InputError


class NamedCorpus(Layout):
    """A corpus that is recognised if most recordings are named as its own are."""

    name: str
    has_words = False

    @staticmethod
    def identify(entry: Entry) -> tuple[Clip, str] | None:
        """A recording of this corpus, and its side ("" if it has none). None for other files."""
        raise NotImplementedError

    def protocol_split(self, sides: Split, protocol: str, findings: Findings) -> Split:
        """The published split for speakers."""
        raise NotImplementedError

    @classmethod
    def recognise(cls, survey: Survey) -> Self | None:
        found = {entry: cls.identify(entry) for entry in survey.tree.audio}
        strays = [entry.name for entry, item in found.items() if not item]
        if 2 * len(strays) >= len(found):
            return None
        survey.findings.left_out(f"recordings that are not named as in {cls.name}", strays)
        return cls(survey, [_by_side([item for item in found.values() if item])])

    def fixed_split(self, sides: Split, protocol: str, findings: Findings) -> Split | None:
        """None for a mere subset of the corpus, which lacks a side of the protocol."""
        split = self.protocol_split(sides, protocol, findings)
        return split if split.train and split.test else None

    def word_splits(self, speaker_pattern: str | None) -> list[Split]:
        if not self.has_words:
            raise InputError(
                f"{self.findings.folder}: is {self.name}, which has no word task. Give FSDD, a "
                "folder for each word, or Kaldi data directories with a text table."
            )
        return super().word_splits(speaker_pattern)

    def as_word(self, clip: Clip) -> Clip:
        return replace(clip, label="")


def _by_side(items: list[tuple[Clip, str]]) -> Split:
    """A corpus is divided only if it has both sides: a parent named `test` divides nothing."""
    sides = [[clip for clip, side in items if side == name] for name in SIDES]
    if sides[0] and sides[1] and sum(map(len, sides)) == len(items):
        return Split(*sides)
    return Split([clip for clip, _ in items], [])
