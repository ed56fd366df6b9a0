"""Phone transcriptions in TIMIT's .phn format."""

from dataclasses import replace

from smp_speechbrain.dataio.audio import AudioInfo
from smp_speechbrain.dataio.checks import header
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import PathLike, bad_line, read_lines
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.tokens import Interval, cut_tokens
from smp_speechbrain.errors import InputError

TIMIT_SAMPLE_RATE = 16000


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
    if is_timit and abs(rows[-1][1] / TIMIT_SAMPLE_RATE / info.seconds - 1) < 0.15:
        return TIMIT_SAMPLE_RATE
    return info.rate


def phn_intervals(
    rows: list[tuple[int, int, str]], info: AudioInfo, is_timit: bool
) -> list[Interval]:
    """The rows of a .phn file, with their times in seconds."""
    rate = phn_rate(rows, info, is_timit)
    return [(a / rate, info.seconds if b == -1 else b / rate, phone) for a, b, phone in rows]


def phn_tokens(recording: Clip, path: str, is_timit: bool, findings: Findings) -> list[Clip]:
    """Every phone of a recording."""
    info = header(recording, findings)
    rows = read_phn(path)
    intervals = [] if info is None else phn_intervals(rows, info, is_timit)
    return cut_tokens(replace(recording, label_file=path), intervals)
