"""TIMIT's layouts and speaker protocols, and .phn files."""

import re
from collections import defaultdict

from smp_speechbrain.dataio.audio import AudioInfo
from smp_speechbrain.dataio.checks import header
from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.dataio.files import PathLike, bad_line, read_lines
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.tokens import cut_tokens
from smp_speechbrain.dataio.tree import Entry
from smp_speechbrain.errors import InputError

PROTOCOLS = ("reynolds", "sincnet")
SAMPLE_RATE = 16000

# TRAIN/DR1/FCJF0/SA1, or the sample's dr1-fvmh0/sa1, at the end of a path.
_NAME = re.compile(
    r"(?:^|/)(?:(?P<side>train|test)/)?(?:dr\d[/-])?(?P<speaker>[mf][a-z]{3}\d)/s[aix]\d+$"
)


def identify(entry: Entry) -> tuple[Clip, str] | None:
    """A TIMIT sentence and its side of the corpus ("" if it has none)."""
    match = _NAME.search(entry.name.lower())
    if not match:
        return None
    speaker = match["speaker"]
    clip = Clip(f"{speaker}-{entry.stem.lower()}", entry.path, speaker, speaker)
    return clip, match["side"] or ""


def sentence_kind(clip: Clip) -> str:
    """`sa`, `si` or `sx`."""
    return clip.id.split("-")[1][:2]


def speaker_split(sides: Split, protocol: str, findings: Findings) -> Split:
    """Reynolds tests on the last two of five SX. SincNet trains on SX and tests on SI."""
    if protocol == "sincnet":
        findings.left_out("sentences of test speakers", [clip.id for clip in sides.test])
        kinds = {k: [c for c in sides.train if sentence_kind(c) == k] for k in ("sa", "si", "sx")}
        findings.left_out("SA sentences", [clip.id for clip in kinds["sa"]])
        return Split(kinds["sx"], kinds["si"])
    clips = sorted(sides.train + sides.test, key=lambda clip: clip.id)
    sx = defaultdict(list)
    for clip in clips:
        if sentence_kind(clip) == "sx":
            sx[clip.speaker].append(clip.id)
    tested = {id for ids in sx.values() for id in ids[-max(1, 2 * len(ids) // 5) :]}
    return Split([c for c in clips if c.id not in tested], [c for c in clips if c.id in tested])


def read_phn(path: PathLike) -> list[tuple[int, int, str]]:
    """Sorted rows of first sample, end sample (-1 for the recording's end) and phone."""
    rows = []
    for number, line in read_lines(path):
        fields = line.split()
        try:
            start, end, phone = int(fields[0]), int(fields[1]), fields[2]
            if not 0 <= start < 2**40 or not (start <= end < 2**40 or end == -1):
                raise ValueError
        except (ValueError, IndexError):
            raise bad_line(path, number, line, "'START END PHONE', in whole samples") from None
        rows.append((start, end, phone))
    if not rows:
        raise InputError(f"{path}: lists no phones. Copy it again, or remove it.")
    return sorted(rows)


def phn_rate(rows: list[tuple[int, int, str]], info: AudioInfo, is_timit: bool) -> int:
    """The rate at which a .phn file's rows count samples.

    TIMIT's labels span the sentence, which shows whether they were resampled with the audio.
    """
    if is_timit and abs(rows[-1][1] / SAMPLE_RATE / info.seconds - 1) < 0.15:
        return SAMPLE_RATE
    return info.rate


def phn_tokens(recording: Clip, path: str, is_timit: bool, findings: Findings) -> list[Clip]:
    """Every phone of a recording."""
    info = header(recording, findings)
    rows = read_phn(path)
    if info is None:
        return []
    rate = phn_rate(rows, info, is_timit)
    return cut_tokens(
        recording,
        [(a / rate, info.seconds if b == -1 else b / rate, phone) for a, b, phone in rows],
    )
