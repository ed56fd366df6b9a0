"""TIMIT and its free sample: their layouts, speaker protocols and core test set."""

import re
from collections import defaultdict
from dataclasses import replace

from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.corpora.named import NamedCorpus
from smp_speechbrain.corpora.splits import partition
from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.tree import Entry
from smp_speechbrain.errors import InputError

CREDIT = "TIMIT: Garofolo et al. 1993, © Linguistic Data Consortium."
FULL_NAME, SAMPLE_NAME = "timit", "timit_sample"
PROTOCOLS = ("reynolds", "sincnet")
TEST_SETS = ("full", "core")

# Two men and one woman from each of the eight dialect regions.
CORE_TEST_SPEAKERS = (
    *("mdab0", "mwbt0", "felc0", "mtas1", "mwew0", "fpas0", "mjmp0", "mlnt0", "fpkt0"),
    *("mlll0", "mtls0", "fjlm0", "mbpm0", "mklt0", "fnlp0", "mcmj0", "mjdh0", "fmgd0"),
    *("mgrt0", "mnjm0", "fdhc0", "mjln0", "mpam0", "fmld0"),
)

# TRAIN/DR1/FCJF0/SA1, or the sample's dr1-fvmh0/sa1, at the end of a path.
_NAME = re.compile(
    r"(?:^|/)(?:(?P<side>train|test)/)?(?:dr\d[/-])?(?P<speaker>[mf][a-z]{3}\d)/s[aix]\d+$"
)


class Timit(NamedCorpus):
    """The full corpus has TRAIN and TEST folders. Anything less counts as a sample."""

    name = FULL_NAME
    has_timit_labels = True

    @staticmethod
    def identify(entry: Entry) -> tuple[Clip, str] | None:
        match = _NAME.search(entry.name.lower())
        if not match:
            return None
        speaker = match["speaker"]
        clip = Clip(f"{speaker}-{entry.stem.lower()}", entry.path, speaker, speaker)
        return clip, match["side"] or ""

    def own_identity(self, clips: list[Clip]) -> Identity:
        return Identity(FULL_NAME if self.sides.test else SAMPLE_NAME, CREDIT)

    def protocol_split(self, sides: Split, protocol: str, findings: Findings) -> Split:
        return _sincnet_split(sides, findings) if protocol == "sincnet" else _reynolds_split(sides)

    def fallback_split(self, sides: Split) -> Split:
        """TRAIN and TEST have different speakers, so they are no split for identifying them."""
        self.findings.notes.append("The protocol's sentences are missing, so files are held out.")
        return self.held_out_files(sides)

    def vowel_recordings(self, recordings: list[Clip]) -> list[Clip]:
        """The sample is too small to do without its SA sentences."""
        if not self.sides.test:
            return recordings
        shared = [clip.id for clip in recordings if sentence_kind(clip) == "sa"]
        self.findings.left_out("SA sentences, which every speaker reads", shared)
        return [clip for clip in recordings if sentence_kind(clip) != "sa"]

    def keep_core_test_set(self) -> None:
        if not self.sides.test:
            return super().keep_core_test_set()
        tested, core = {clip.speaker for clip in self.sides.test}, set(CORE_TEST_SPEAKERS)
        if not tested & core:
            raise InputError(
                f"{self.findings.folder}: its TEST folder has none of the 24 speakers of TIMIT's "
                f"core test set ({listing(CORE_TEST_SPEAKERS, 3)}). Leave out test_set."
            )
        self.findings.left_out("test speakers outside the core test set", sorted(tested - core))
        if missing := sorted(core - tested):
            self.findings.notes.append(
                f"The core test set lacks {len(missing)} of its 24 speakers: {listing(missing)}."
            )
        test = [clip for clip in self.sides.test if clip.speaker in core]
        self.divisions = [replace(self.sides, test=test)]


def sentence_kind(clip: Clip) -> str:
    """`sa`, `si` or `sx`."""
    return clip.id.split("-")[1][:2]


def _reynolds_split(sides: Split) -> Split:
    """Test on the last two of each speaker's five SX sentences, and train on the other eight."""
    clips = sorted(sides.train + sides.test, key=lambda clip: clip.id)
    sx = defaultdict(list)
    for clip in clips:
        if sentence_kind(clip) == "sx":
            sx[clip.speaker].append(clip.id)
    tested = {id for ids in sx.values() for id in ids[-max(1, 2 * len(ids) // 5) :]}
    return partition(clips, tested.__contains__)


def _sincnet_split(sides: Split, findings: Findings) -> Split:
    """Train on the SX sentences of the TRAIN speakers, and test on their SI sentences."""
    findings.left_out("sentences of test speakers", [clip.id for clip in sides.test])
    kinds = {k: [c for c in sides.train if sentence_kind(c) == k] for k in ("sa", "si", "sx")}
    findings.left_out("SA sentences", [clip.id for clip in kinds["sa"]])
    return Split(kinds["sx"], kinds["si"])
