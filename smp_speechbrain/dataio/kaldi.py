"""Kaldi data directories, feature archives and trial lists."""

import math
import os
import re
import struct
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import kaldi_native_io
import numpy as np
from filelock import FileLock

from smp_speechbrain.dataio.atomic import replacing, write_text
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import PathLike, bad_line, read_lines
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.errors import InputError

# A feats.scp entry: a file or command, then perhaps a byte offset, then perhaps a range.
_LOCATION = re.compile(r"(.*?)((?::\d+)?(?:\[[^\[\]]*\])?)", re.DOTALL)
_KALDI_ANSWERS = {"target": True, "nontarget": False}
_VOXCELEB_ANSWERS = {"1": True, "0": False}


class Trial(NamedTuple):
    """A verification trial: is `test` spoken by the speaker of `enrol`?"""

    enrol: str
    test: str
    target: bool


def is_data_dir(folder: PathLike) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in ("wav.scp", "feats.scp"))


def read_data_dir(folder: PathLike, allow_pipes: bool = False) -> list[Clip]:
    """A data directory's utterances, sorted and labelled by speaker ("" without utt2spk)."""
    findings = Findings(str(folder))
    clips = collect_data_dir(Path(os.path.abspath(folder)), allow_pipes, findings)
    findings.raise_problems()
    return clips


def collect_data_dir(
    folder: Path, allow_pipes: bool, findings: Findings, label_table: str = "utt2spk"
) -> list[Clip]:
    """`read_data_dir`, but problems go to `findings`, and labels may come from `text`."""
    if not is_data_dir(folder):
        raise InputError(f"{folder}: has no wav.scp or feats.scp. Give a Kaldi data directory.")
    scp = folder / ("wav.scp" if (folder / "wav.scp").is_file() else "feats.scp")
    entries = _read_table(scp, findings)
    if not entries:
        findings.problem("tables", f"{scp}: lists nothing. Add a line for each recording.")
    clips = {key: _locate(key, entry, scp) for key, entry in entries.items()}
    commands = [key for key, clip in clips.items() if _is_command(clip)]
    if commands and not allow_pipes:
        findings.problem(
            "tables",
            f"{scp}: has shell commands, such as {entries[commands[0]][:200]!r}. "
            "If you trust them, run again with --allow_pipes true",
        )
        findings.headers.update({clips[key].source: None for key in commands})  # never run
    if scp.name == "wav.scp" and (folder / "segments").exists():
        clips = _cut(clips, folder / "segments", findings)
    speakers = _read_labels(folder / "utt2spk", clips, findings)
    labels = speakers
    if label_table != "utt2spk":
        labels = _read_labels(folder / label_table, clips, findings)
    return [
        replace(clips[key], speaker=speakers.get(key, ""), label=labels.get(key, ""))
        for key in sorted(clips)
    ]


def write_data_dir(folder: PathLike, clips: Iterable[Clip]) -> None:
    """Write sorted tables. White space in ids and speakers becomes `_`, as Kaldi needs.

    `segments` is written if a clip is part of a recording, and `text` if labels are not speakers.
    """
    keyed: dict[str, Clip] = {}
    for clip in clips:
        keyed[_new_key(clip.id, keyed)] = clip
    features = {clip.kind == "features" for clip in keyed.values()}
    if len(features) != 1:
        raise InputError(f"{folder}: a data directory needs clips, all audio or all features.")
    tables: dict[str, dict[str, str]] = {"wav.scp": {}, "segments": {}, "text": {}}
    scp = tables.setdefault("feats.scp" if True in features else "wav.scp", {})
    segmented = any(clip.start or clip.end is not None for clip in keyed.values())
    transcribed = any(clip.label != clip.speaker for clip in keyed.values())
    recording_keys: dict[str, str] = {}
    speakers: dict[str, str] = {}  # key -> name, so that two names never merge
    utterances: dict[str, list[str]] = {}
    for key, clip in sorted(keyed.items()):
        recording = recording_keys.setdefault(clip.source, key) if segmented else key
        scp[recording] = _scp_entry(clip)
        if segmented:
            tables["segments"][key] = f"{recording} {clip.start} {clip.end or -1}"
        if transcribed:
            tables["text"][key] = " ".join(clip.label.split())
        name = clip.speaker or key  # Kaldi's convention for an unknown speaker
        if speakers.get(_key(name)) != name:
            speakers[_new_key(name, speakers)] = name
        utterances.setdefault(_key(name), []).append(key)
    tables["utt2spk"] = {key: speaker for speaker, keys in utterances.items() for key in keys}
    tables["spk2utt"] = {speaker: " ".join(keys) for speaker, keys in utterances.items()}
    for name, table in tables.items():
        if table:
            _write_table(Path(folder, name), table)
        else:
            Path(folder, name).unlink(missing_ok=True)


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


def write_features(folder: PathLike, items: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write feats.ark and feats.scp. A failure leaves no index that points at the wrong data."""
    ark = Path(os.path.abspath(folder), "feats.ark")
    scp = ark.with_suffix(".scp")
    _check_one_line(str(ark))
    ark.parent.mkdir(parents=True, exist_ok=True)
    locations: dict[str, str] = {}
    with FileLock(ark.with_name(".feats.lock")):
        # Written here because Kaldi's writers parse `|`, `,` and `:` in a path.
        with replacing(ark) as scratch, scratch.open("wb") as file:
            for name, matrix in items:
                key = _new_key(name, locations)
                file.write(f"{key} ".encode())
                locations[key] = f"{ark}:{file.tell()}"
                rows, columns = matrix.shape
                file.write(struct.pack("<5sbibi", b"\0BFM ", 4, rows, 4, columns))
                file.write(np.asarray(matrix, dtype="<f4").tobytes())
            file.flush()
            scp.unlink(missing_ok=True)
        _write_table(scp, locations)


def read_trials(path: PathLike) -> list[Trial]:
    """A Kaldi (`enrol test target|nontarget`) or VoxCeleb (`1|0 enrol test`) list, in order."""
    trials = []
    kaldi = None
    for number, line in read_lines(path):
        fields = line.split()
        if kaldi is None:
            kaldi = fields[-1].lower() in _KALDI_ANSWERS
        try:
            if kaldi:
                enrol, test, answer = fields
                trials.append(Trial(enrol, test, _KALDI_ANSWERS[answer.lower()]))
            else:
                answer, enrol, test = fields
                trials.append(Trial(enrol, test, _VOXCELEB_ANSWERS[answer]))
        except (ValueError, KeyError):
            forms = "'ENROL TEST target|nontarget' or '1|0 ENROL TEST', the same on every line"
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
    return {key: " ".join(value.split()) for key, value in table.items()}


def _locate(key: str, entry: str, scp: Path) -> Clip:
    if scp.name == "feats.scp":
        path, position = _split_location(entry)
        source = entry if path.endswith("|") else _resolve(path, scp.parent) + position
        return Clip(key, source, "", "", kind="features")
    if entry.endswith("|"):
        return Clip(key, entry[:-1].strip(), "", "", kind="command")
    return Clip(key, _resolve(entry, scp.parent), "", "")


def _split_location(entry: str) -> tuple[str, str]:
    match = _LOCATION.fullmatch(entry)
    assert match  # the pattern matches any text
    return match[1], match[2]


def _is_command(clip: Clip) -> bool:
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
            recording, *times = value.split()
            start, end = map(float, times)
            if not (0 <= start < math.inf and (start < end < math.inf or end == -1)):
                raise ValueError
            clips[key] = replace(
                recordings[recording], id=key, start=start, end=None if end == -1 else end
            )
            unused.discard(recording)
        except (ValueError, KeyError):
            findings.problem(
                "tables",
                f"{path}: cannot use {key} {value[:80]!r}. Write it as 'ID RECORDING START END', "
                "with a recording of wav.scp and increasing times in seconds (END may be -1).",
            )
    findings.left_out(f"recordings with no line in {path}", sorted(unused))
    return clips


def _scp_entry(clip: Clip) -> str:
    _check_one_line(clip.source)
    if clip.kind == "audio" and re.search(r"(\||\s|:\d+)$", clip.source):
        raise InputError(f"{clip.source}: Kaldi would not take this for a file. Rename it.")
    return f"{clip.source} |" if clip.kind == "command" else clip.source


def _check_one_line(path: str) -> None:
    if re.search(r"[\n\r\ud800-\udfff]", path):
        raise InputError(f"{path!r}: a table cannot hold line breaks or non-UTF-8. Rename it.")


def _key(name: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f\ud800-\udfff]", "_", name)


def _new_key(name: str, taken: dict) -> str:
    key = _key(name)
    if not key or key in taken:
        raise InputError(f"{name!r}: gives the empty or duplicate Kaldi id {key!r}. Rename it.")
    return key


def _write_table(path: Path, table: dict[str, str]) -> None:
    write_text(path, "".join(f"{key} {table[key]}\n" for key in sorted(table)))
