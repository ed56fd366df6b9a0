"""One entry of a manifest as a `Clip`, and back.

An entry's `wav` is a path, or a mapping with one of these sources:

    file      an audio file
    archive   `wav.ark:OFFSET`
    command   a shell command that prints the recording
    features  a feats.scp location, with `frame_shift` in seconds

Audio may add `start` and `stop` in samples, and a `channel`. `seconds` holds the exact times of a
stretch that does not lie on whole samples.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from smp_speechbrain.dataio import kaldi
from smp_speechbrain.dataio.audio import read_clip, recording_info
from smp_speechbrain.dataio.clips import Clip, Corpus
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.names import tidy_name
from smp_speechbrain.dataio.pipes import CommandOutput, shared_output
from smp_speechbrain.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

LabelKey = Literal["spk_id", "label"]
Wav = str | os.PathLike[str] | Mapping[str, Any]

SPEAKER_KEYS = ("spk_id", "speaker", "spkID")
CLASS_KEYS = ("label", "command", "words", "wrd")
STRETCH_KEYS = ("start", "stop", "channel")
ROOT_PLACEHOLDER = re.compile(r"\$?\{data_(?:root|folder)\}|\$data_(?:root|folder)\b")

_SOURCE_KEYS = {"audio": "file", "archive": "archive", "command": "command", "features": "features"}
_MARKS = {"true": True, "1": True, "false": False, "0": False}
_MAX_WHOLE_NUMBER = 2**40

_outputs_read: set[CommandOutput] = set()  # kept, so that the next segment need not run its command
_rates_read: dict[str, int] = {}


def clip_of(
    id: str,
    entry: Mapping[str, Any],
    label_key: LabelKey,
    root: PathLike | None = None,
    allow_pipes: bool = False,
) -> Clip:
    """The clip of one entry, labelled by its speaker (`spk_id`) or by its class (`label`).

    `root` takes the place of `{data_root}`, and relative paths are looked for under it before the
    working directory. A missing speaker or class is "".

    >>> clip = clip_of("a", {"wav": "{data_root}/a.wav", "spk_id": "Ann"}, "spk_id", "/corpus")
    >>> clip.source, clip.label
    ('/corpus/a.wav', 'Ann')
    """
    folders = [] if root is None else [os.path.abspath(root)]
    if folders and isinstance(entry, Mapping):
        wav = map_text(entry.get("wav"), lambda text: with_root(text, folders[0]))
        entry = {**entry, "wav": wav}
    return parse_entry(id, entry, label_key, folders, allow_pipes, _sample_rate)


def read_wav(
    wav: Wav,
    sample_rate: int,
    whole: bool = False,
    allow_pipes: bool = False,
    lowest_rate: int | None = None,
) -> "Tensor":
    """The float32 mono samples of an entry's `wav`, or the matrix of stored features.

    With `whole`, all of the recording that the entry is cut from. A command runs once in a process.
    Audio under `lowest_rate`, which by default is `sample_rate`, is refused.
    """
    import torch  # which the commands that only prepare data do without

    clip = clip_of("wav", {"wav": wav}, "spk_id", allow_pipes=allow_pipes)
    if clip.kind == "features":
        return torch.tensor(kaldi.read_features(clip))
    if clip.output:
        _outputs_read.add(clip.output)
    _rates_read[clip.source] = sample_rate
    return torch.tensor(read_clip(clip.whole() if whole else clip, sample_rate, lowest_rate))


def rate_read(clip: Clip) -> int | None:
    """The rate at which `read_wav` last gave a clip's recording in this process, if it has."""
    return _rates_read.get(clip.source)


def wav_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """An entry's `wav` as a mapping, which takes in the columns `start`, `stop` and `channel`.

    >>> wav_of({"wav": "a.wav", "start": "0", "stop": "8000"})
    {'start': '0', 'stop': '8000', 'file': 'a.wav'}
    """
    wav = entry.get("wav") if isinstance(entry, Mapping) else None
    if isinstance(wav, str | os.PathLike):
        text = os.fspath(wav)
        wav = {"command": text[:-1].strip()} if text.endswith("|") else {"file": text}
    if not isinstance(wav, Mapping):
        raise InputError('has no "wav". Give the path of its recording under that key.')
    return {key: entry[key] for key in STRETCH_KEYS if _is_given(entry.get(key))} | dict(wav)


def frame_seconds_of(entry: Mapping[str, Any]) -> float | None:
    """The frame shift of an entry's stored features, or None for audio."""
    wav = wav_of(entry)
    if "features" not in wav:
        return None
    seconds = wav.get("frame_shift", kaldi.DEFAULT_FRAME_SECONDS)
    low, high = kaldi.MIN_FRAME_SECONDS, kaldi.MAX_FRAME_SECONDS
    if not isinstance(seconds, float) or not low <= seconds <= high:
        raise InputError(f"its frame_shift is {seconds!r}. Give seconds from {low} to {high}.")
    return seconds


def entry_of(clip: Clip, corpus: Corpus) -> dict[str, Any]:
    """The entry that `clip_of` turns back into this clip."""
    wav: dict[str, Any] = {_SOURCE_KEYS[clip.kind]: clip.source}
    if clip.kind == "features":
        wav["frame_shift"] = corpus.frame_seconds
    elif clip.start or clip.end is not None:
        rate = corpus.headers[clip.source].rate
        start, stop = _in_samples(clip.start, clip.end, rate)
        wav |= {"start": start} if stop is None else {"start": start, "stop": stop}
        if _in_seconds(start, stop, rate) != (clip.start, clip.end):
            wav["seconds"] = [clip.start, clip.end]
    if clip.channel is not None:
        wav["channel"] = clip.channel
    is_plain_path = list(wav) == ["file"] and not clip.source.endswith("|")
    entry = {
        "wav": clip.source if is_plain_path else wav,
        "duration": round(corpus.duration(clip), 6),
        "spk_id": clip.speaker,
        "label": clip.label,
    }
    return entry if clip.overlap is None else entry | {"overlap": clip.overlap}


def parse_entry(
    id: str,
    entry: Mapping[str, Any],
    label_key: LabelKey,
    folders: Sequence[str],
    allow_pipes: bool,
    rate_of: Callable[[Clip], int | None],
) -> Clip:
    """`clip_of` for an entry without placeholders, whose relative paths may lie under `folders`.

    `rate_of` gives a recording's sample rate, or None if it cannot be read.
    """
    try:
        wav = wav_of(entry)
        clip = _recording(id, wav, folders)
        if kaldi.is_command(clip) and not allow_pipes:
            raise InputError(
                f"has the shell command {clip.source[:200]!r}. "
                "If you trust it, run again with --allow_pipes true"
            )
        start, stop, channel = (_whole_number(wav, key) for key in STRETCH_KEYS)
        start = start or 0
        if stop is not None and stop < start:
            raise InputError(f"stops at sample {stop}, before its start at {start}. Correct them.")
        if clip.kind == "features" and (start or stop or channel is not None):
            raise InputError("stored features take no start, stop or channel. Remove them.")
        speaker = _name(entry, SPEAKER_KEYS)
        label = speaker if label_key == "spk_id" else _name(entry, CLASS_KEYS)
        overlap = _overlap(entry)
    except InputError as error:
        raise InputError(f"entry {id!r}: {error}") from None
    rate = rate_of(clip) if start or stop else None
    begin, end = _times(start, stop, wav.get("seconds"), rate) if rate else (0.0, None)
    return replace(
        clip, speaker=speaker, label=label, start=begin, end=end, channel=channel, overlap=overlap
    )


def with_root(text: str, root: str) -> str:
    """Put `root` in the place of `{data_root}` and its other spellings."""
    return ROOT_PLACEHOLDER.sub(lambda _: root, text)


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Change a string, or each string in nested mappings."""
    if isinstance(value, Mapping):
        return {key: map_text(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, str) else value


def _recording(id: str, wav: Mapping[str, Any], folders: Sequence[str]) -> Clip:
    """The whole of an entry's source."""
    keys = [key for key in _SOURCE_KEYS.values() if key in wav]
    source = wav[keys[0]] if len(keys) == 1 else None
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    if not isinstance(source, str) or not source or not _is_spellable(source):
        raise InputError('its "wav" names no single recording. Give a path, or {"file": PATH}.')
    if "file" in wav:
        return Clip(id, _resolve(source, folders), "", "")
    if "command" in wav:
        return Clip(id, source, "", "", kind="command", output=shared_output(source))
    path, position = kaldi.split_location(source)
    location = source if path.endswith("|") else _resolve(path, folders) + position
    if "features" in wav:
        return Clip(id, location, "", "", kind="features")
    if not re.fullmatch(r":[0-9]{1,18}", position):
        raise InputError(f"cannot use the archive {source[:200]!r}. Write it as 'wav.ark:OFFSET'.")
    return Clip(id, location, "", "", kind="archive")


def _is_spellable(source: str) -> bool:
    """Whether the operating system accepts this text as a path or a command."""
    try:
        return b"\0" not in os.fsencode(source)
    except UnicodeEncodeError:
        return False


def _resolve(path: str, folders: Sequence[str]) -> str:
    """An absolute path: under one of `folders`, or under the working directory."""
    if os.path.isabs(path):
        return path
    found = [os.path.abspath(os.path.join(folder, path)) for folder in (*folders, "")]
    return next(filter(os.path.exists, found), found[0])


def _is_given(value: Any) -> bool:
    return value is not None and value != ""


def _whole_number(wav: Mapping[str, Any], key: str) -> int | None:
    value = wav.get(key)
    if not _is_given(value):
        return None
    # `16000.0` is how pandas writes a column with gaps. `16.000` may mean either number.
    digits = re.fullmatch(r"([0-9]{1,13})(\.0)?", str(value).strip())
    if not digits or int(digits[1]) > _MAX_WHOLE_NUMBER:
        unit = "a channel, counted from 0" if key == "channel" else "whole samples, not seconds"
        raise InputError(f"its {key} is {str(value)[:80]!r}. Give {unit}.")
    return int(digits[1])


def _name(entry: Mapping[str, Any], keys: Sequence[str]) -> str:
    """The tidy value under the first of `keys` that the entry has."""
    key = next((key for key in keys if entry.get(key) is not None), None)
    if key is None:
        return ""
    if not isinstance(entry[key], str | int | np.integer):
        raise InputError(f"its {key} is {str(entry[key])[:80]}. Give text or a whole number.")
    return tidy_name(str(entry[key]))


def _overlap(entry: Mapping[str, Any]) -> bool | None:
    """Other corpora may use the key for something else, which is then no mark."""
    return _MARKS.get(str(entry.get("overlap")).lower())


def _times(start: int, stop: int | None, exact: Any, rate: int) -> tuple[float, float | None]:
    """A stretch in seconds. The `exact` times count only while they agree with the samples."""
    match exact:
        case [int() | float() as begin, int() | float() | None as end]:
            is_finite = all(0 <= time < _MAX_WHOLE_NUMBER for time in (begin, end or 0))
            if is_finite and _in_samples(begin, end, rate) == (start, stop):
                return begin, end
    return _in_seconds(start, stop, rate)


def _in_samples(start: float, end: float | None, rate: int) -> tuple[int, int | None]:
    return round(start * rate), None if end is None else round(end * rate)


def _in_seconds(start: int, stop: int | None, rate: int) -> tuple[float, float | None]:
    """As in SpeechBrain, a stop that equals the start means the end of the recording."""
    return start / rate, None if stop is None or stop == start else stop / rate


def _sample_rate(recording: Clip) -> int:
    """Read from the header, once for all the segments of a recording that does not change."""
    path = str(recording.output.path()) if recording.output else recording.source
    try:
        status = os.stat(path.rpartition(":")[0] if recording.kind == "archive" else path)
    except OSError:
        return recording_info(recording).rate  # which says what is wrong
    if recording.output:
        _outputs_read.add(recording.output)
    version = status.st_ino, status.st_size, status.st_mtime_ns
    return _stored_rate(replace(recording, id=""), version)


@lru_cache(maxsize=2**16)
def _stored_rate(recording: Clip, version: tuple[int, int, int]) -> int:
    return recording_info(recording).rate
