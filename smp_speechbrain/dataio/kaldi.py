"""Reading Kaldi data directories, feature archives and trial lists."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import kaldi_native_io
import numpy as np

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import PathLike, bad_line, read_lines
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.names import tidy_name
from smp_speechbrain.dataio.pipes import decoded_file, shared_output
from smp_speechbrain.errors import InputError

DEFAULT_FRAME_SECONDS = 0.01  # Kaldi's, where there is no frame_shift file
MIN_FRAME_SECONDS, MAX_FRAME_SECONDS = 0.001, 0.5
OVERLAP_TABLE = "utt2overlap"  # ours: 1 where someone else speaks at the same time, and else 0

# A feats.scp entry: a file or command, then perhaps a byte offset, then perhaps a range.
_LOCATION = re.compile(r"(.*?)((?::\d+)?(?:\[[^\[\]]*\])?)", re.DOTALL)
_KALDI_ANSWERS = {"target": True, "nontarget": False}
_VOXCELEB_ANSWERS = {"1": True, "0": False}


class Trial(NamedTuple):
    """A verification trial: is `test` spoken by the speaker of `enrol`?"""

    enrol: str
    test: str
    target: bool | None  # None in a blind list


def is_data_dir(folder: PathLike) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in ("wav.scp", "feats.scp"))


def read_data_dir(
    folder: PathLike, allow_pipes: bool = False, label_table: str = "utt2spk"
) -> list[Clip]:
    """A data directory's utterances, sorted and labelled from a table ("" without it)."""
    findings = Findings(str(folder))
    clips = collect_data_dir(Path(os.path.abspath(folder)), allow_pipes, findings, label_table)
    findings.raise_problems()
    return clips


def collect_data_dir(
    folder: Path, allow_pipes: bool, findings: Findings, label_table: str = "utt2spk"
) -> list[Clip]:
    """`read_data_dir`, but problems go to `findings`."""
    clips = collect_recordings(folder, allow_pipes, findings)
    if not (folder / "wav.scp").is_file():
        with findings.collect("tables"):
            _read_frame_shift(folder / "frame_shift", findings)
    elif (folder / "segments").exists():
        clips = _cut(clips, folder / "segments", findings)
    speakers = _read_labels(folder / "utt2spk", clips, findings)
    labels = speakers
    if label_table != "utt2spk":
        labels = _read_labels(folder / label_table, clips, findings)
    overlaps = _read_overlaps(folder / OVERLAP_TABLE, findings)
    return [
        replace(
            clips[key],
            speaker=speakers.get(key, ""),
            label=labels.get(key, ""),
            overlap=overlaps.get(key),
        )
        for key in sorted(clips)
    ]


def collect_recordings(folder: Path, allow_pipes: bool, findings: Findings) -> dict[str, Clip]:
    """The entries of wav.scp, or else of feats.scp, by their ids."""
    if not is_data_dir(folder):
        raise InputError(f"{folder}: has no wav.scp or feats.scp. Give a Kaldi data directory.")
    scp = folder / ("wav.scp" if (folder / "wav.scp").is_file() else "feats.scp")
    entries = _read_table(scp, findings)
    if not entries:
        findings.problem("tables", f"{scp}: lists nothing. Add a line for each recording.")
    clips = {key: _locate(key, entry, scp) for key, entry in entries.items()}
    commands = [key for key, clip in clips.items() if is_command(clip)]
    if commands and not allow_pipes:
        findings.problem(
            "tables",
            f"{scp}: has shell commands, such as {entries[commands[0]][:200]!r}. "
            "If you trust them, run again with --allow_pipes true",
        )
        findings.headers.update({clips[key].source: None for key in commands})  # never run
    return clips


def read_features(clip: Clip) -> np.ndarray:
    """The [frames, dimensions] float32 matrix at a feats.scp location, plain or compressed."""
    try:
        features = np.array(kaldi_native_io.FloatMatrix.read(clip.source).numpy())
    except (RuntimeError, MemoryError, TypeError, ValueError):
        raise InputError(
            f"{clip.source}: cannot read the matrix of {clip.id}. The archive is missing or "
            "truncated, or feats.scp is out of date. Compute the features again."
        ) from None
    if not features.size or not np.isfinite(features).all():
        raise InputError(
            f"{clip.source}: the features of {clip.id} are empty, NaN or infinite. "
            "Compute them again, or leave the utterance out."
        )
    return features


def read_trials(path: PathLike) -> list[Trial]:
    """A Kaldi (`enrol test target|nontarget`) or VoxCeleb (`1|0 enrol test`) list, in order.

    A blind list has only `enrol test` on every line.
    """
    trials = []
    kaldi, blind = None, False
    for number, line in read_lines(path):
        fields = line.split()
        if kaldi is None:
            kaldi = fields[-1].lower() in _KALDI_ANSWERS
            blind = len(fields) == 2 and not kaldi
        try:
            if blind:
                enrol, test = fields
                trials.append(Trial(enrol, test, None))
            elif kaldi:
                enrol, test, answer = fields
                trials.append(Trial(enrol, test, _KALDI_ANSWERS[answer.lower()]))
            else:
                answer, enrol, test = fields
                trials.append(Trial(enrol, test, _VOXCELEB_ANSWERS[answer]))
        except (ValueError, KeyError):
            forms = "'ENROL TEST [target|nontarget]' or '1|0 ENROL TEST', the same on every line"
            raise bad_line(path, number, line, forms) from None
    if not trials:
        raise InputError(f"{path}: lists no trials. Add a line for each pair.")
    return trials


def _read_table(path: Path, findings: Findings) -> dict[str, str]:
    table: dict[str, str] = {}
    with findings.collect("tables"):
        for number, line in read_lines(path):
            key, *value = line.split(maxsplit=1)
            if not value:
                findings.problem("tables", str(bad_line(path, number, line, "'ID VALUE'")))
            elif key in table:
                findings.problem("ids", f"{path}, line {number}: duplicate id {key}. Keep one.")
            else:
                table[key] = value[0]
    return table


def _read_labels(path: Path, clips: dict[str, Clip], findings: Findings) -> dict[str, str]:
    """An optional table that must cover exactly the utterances."""
    if not path.exists():
        return {}
    table = _read_table(path, findings)
    for key in sorted(clips.keys() - table.keys()):
        findings.problem("tables", f"{path}: has no line for {key}. Add one.")
    for key in sorted(table.keys() - clips.keys()):
        findings.problem("tables", f"{path}: {key} has no audio or features. Remove its line.")
    return {key: tidy_name(value) for key, value in table.items()}


def _read_overlaps(path: Path, findings: Findings) -> dict[str, bool]:
    """An optional table. It may list other utterances too, as Kaldi's tools do not filter it."""
    table = _read_table(path, findings) if path.exists() else {}
    for key, mark in table.items():
        if mark not in ("0", "1"):
            findings.problem("tables", f"{path}: {key} is marked {mark[:80]!r}. Write 1 or 0.")
    return {key: mark == "1" for key, mark in table.items()}


def _read_frame_shift(path: Path, findings: Findings) -> None:
    """Note the seconds between frames, which every directory of a corpus must share."""
    seconds = DEFAULT_FRAME_SECONDS
    if path.exists():
        text = " ".join(line for _, line in read_lines(path))
        try:
            seconds = float(text)
            if not MIN_FRAME_SECONDS <= seconds <= MAX_FRAME_SECONDS:
                raise ValueError
        except ValueError:
            raise bad_line(path, 1, text, "seconds from 0.001 to 0.5, such as 0.01") from None
    if findings.frame_seconds not in (None, seconds):
        raise InputError(
            f"{path.parent}: has a frame shift of {seconds:g} s, and another directory has "
            f"{findings.frame_seconds:g} s. Compute the features alike, and give each directory "
            "a frame_shift file."
        )
    findings.frame_seconds = seconds


def _locate(key: str, entry: str, scp: Path) -> Clip:
    if scp.name == "feats.scp":
        path, position = split_location(entry)
        source = entry if path.endswith("|") else _resolve(path, scp.parent) + position
        return Clip(key, source, "", "", kind="features")
    if entry.endswith("|"):
        command = entry[:-1].strip()
        if decoded := decoded_file(command):
            return Clip(key, _resolve(decoded[0], scp.parent), "", "", channel=decoded[1])
        return Clip(key, command, "", "", kind="command", output=shared_output(command))
    if in_archive := re.fullmatch(r"(.+)(:[0-9]{1,18})", entry):
        return Clip(
            key, _resolve(in_archive[1], scp.parent) + in_archive[2], "", "", kind="archive"
        )
    return Clip(key, _resolve(entry, scp.parent), "", "")


def split_location(entry: str) -> tuple[str, str]:
    """The file or command of a feats.scp entry, and the offset and range that follow it."""
    match = _LOCATION.fullmatch(entry)
    assert match  # the pattern matches any text
    return match[1], match[2]


def is_command(clip: Clip) -> bool:
    """Whether reading the clip would run a shell command."""
    if clip.kind == "features":  # judged after resolving, on the very text that Kaldi's code gets
        return clip.source.endswith("|") or "|[" in clip.source
    return clip.kind == "command"


def _resolve(path: str, data_dir: Path) -> str:
    """An absolute path: under the corpus folder, the data directory or the working directory."""
    if os.path.isabs(path):
        return path
    found = [os.path.abspath(os.path.join(base, path)) for base in (data_dir.parent, data_dir, "")]
    return next(filter(os.path.exists, found), found[0])


def _cut(recordings: dict[str, Clip], path: Path, findings: Findings) -> dict[str, Clip]:
    clips, unused = {}, set(recordings)
    for key, value in _read_table(path, findings).items():
        try:
            recording, first, last, *more = value.split()
            start, end, whole = float(first), float(last), recordings[recording]
            if not (0 <= start < math.inf and (start < end < math.inf or end == -1)):
                raise ValueError
            channel = _channel(whole, *more)
            clips[key] = replace(
                whole, id=key, start=start, end=None if end == -1 else end, channel=channel
            )
            unused.discard(recording)
        except (ValueError, KeyError):
            findings.problem(
                "tables",
                f"{path}: cannot use {key} {value[:80]!r}. Write it as 'ID RECORDING START END', "
                "with a recording of wav.scp and increasing times in seconds (END may be -1). "
                "A channel may follow, counted from 0.",
            )
    findings.left_out(f"recordings with no line in {path}", sorted(unused))
    return clips


def _channel(recording: Clip, *fields: str) -> int | None:
    """The channel of a segment, from what follows its times."""
    if not fields or fields == ("-1",):
        return recording.channel
    [channel] = map(int, fields)
    if channel < 0 or (channel and recording.channel is not None):
        raise ValueError
    # A recording that is one channel of a file has only a channel 0.
    return channel if recording.channel is None else recording.channel
