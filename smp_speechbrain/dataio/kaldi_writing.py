"""Writing data directories and feature archives that Kaldi's own programs accept."""

import os
import re
import shlex
import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from smp_speechbrain.dataio.clips import Clip, Corpus
from smp_speechbrain.dataio.kaldi import DEFAULT_FRAME_SECONDS, OVERLAP_TABLE
from smp_speechbrain.dataio.outputs import RECEIPTS, Outputs, file_digest, holds
from smp_speechbrain.dataio.pipes import decoding_command
from smp_speechbrain.errors import InputError

FEATURES_LOCK = ".feats.lock"

_NOT_IN_A_KEY = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NOT_A_FILE_TO_KALDI = re.compile(r"\||(\s|\]|:\d+)$")  # a pipe, a range or an offset
_RESERVED_WORDS = {"<s>", "</s>", "#0"}


def kaldi_key(name: str) -> str:
    """A name without the white space that would end it in a table."""
    return _NOT_IN_A_KEY.sub("_", name)


def utterance_keys(clips: Sequence[Clip]) -> dict[Clip, str]:
    """An id for each clip, such that sorting by id also sorts by speaker, as Kaldi requires.

    The clips' own ids are kept if they do that. Otherwise each starts with its speaker.
    """
    _require_distinct_keys([clip.id for clip in clips])
    _require_distinct_keys(list({clip.speaker or clip.id for clip in clips}))
    speakers = {clip: _speaker_key(clip) for clip in clips}
    own = {clip: kaldi_key(clip.id) for clip in clips}
    # `ann-x` sorts after `ann-marie-x`. No character of a name sorts before `!`.
    for separator in (None, "-", "!"):
        keys = {c: f"{speakers[c]}{separator}{own[c]}" for c in clips} if separator else own
        in_order = [speakers[clip] for clip in sorted(clips, key=keys.__getitem__)]
        if in_order == sorted(in_order) and len(set(keys.values())) == len(clips):
            return keys
    name = next(name for name in speakers.values() if "!" in name)
    raise InputError(f"{name!r}: Kaldi cannot sort utterances by this speaker. Rename it.")


def data_dir_tables(
    clips: Sequence[Clip], keys: Mapping[Clip, str], corpus: Corpus
) -> dict[str, str]:
    """The text of each table of a data directory, by file name.

    There is a `segments` if a clip is part of a recording, and a `text` if the labels are not the
    speakers.
    """
    clips = sorted(clips, key=keys.__getitem__)
    tables = {"utt2spk": {keys[clip]: _speaker_key(clip) for clip in clips}}
    utterances: dict[str, list[str]] = {}
    for key, speaker in tables["utt2spk"].items():
        utterances.setdefault(speaker, []).append(key)
    tables["spk2utt"] = {speaker: " ".join(own) for speaker, own in utterances.items()}
    if any(clip.label != clip.speaker for clip in clips):
        tables["text"] = {keys[clip]: _transcript(clip) for clip in clips}
    if marked := [clip for clip in clips if clip.overlap is not None]:
        tables[OVERLAP_TABLE] = {keys[clip]: "1" if clip.overlap else "0" for clip in marked}
    if any(clip.start or clip.end is not None for clip in clips):
        first_clips: dict[tuple[str, int | None], Clip] = {}
        tables["segments"] = {}
        for clip in clips:
            recording = keys[first_clips.setdefault(clip.recording, clip)]
            end = clip.end or corpus.seconds[clip.source]
            tables["segments"][keys[clip]] = f"{recording} {clip.start} {end}"
        clips = list(first_clips.values())
    scp = "wav.scp" if corpus.sample_rate else "feats.scp"
    tables[scp] = {keys[clip]: _scp_entry(clip, corpus) for clip in clips}
    texts = {name: _table_text(table) for name, table in tables.items()}
    if not corpus.sample_rate and corpus.frame_seconds != DEFAULT_FRAME_SECONDS:
        texts["frame_shift"] = f"{corpus.frame_seconds}\n"
    return texts


def check_features_folder(
    folder: str | Path, frame_seconds: float | None, outputs: Outputs
) -> None:
    """Refuse a folder in which `write_features` would destroy something."""
    ark, scp, shift = (Path(folder, name) for name in ("feats.ark", "feats.scp", "frame_shift"))
    _check_one_line(os.path.abspath(ark))
    # Release 0.2.0 left its lock but no receipts. Its files pass later, if they come out the same.
    if not (Path(folder, FEATURES_LOCK).exists() and not Path(folder, RECEIPTS).exists()):
        outputs.require_free([scp, ark])
    if not holds(shift, f"{frame_seconds}\n"):
        outputs.require_free([shift])


def write_features(
    folder: str | Path,
    items: Iterable[tuple[str, np.ndarray]],
    frame_seconds: float | None = DEFAULT_FRAME_SECONDS,
    outputs: Outputs = Outputs("features"),  # noqa: B008
) -> int:
    """Write feats.ark, feats.scp and frame_shift, and return the number of matrices.

    `frame_seconds` is None if the rows are not frames in time.
    """
    check_features_folder(folder, frame_seconds, outputs)
    count = write_archive(Path(folder, "feats.scp"), items, outputs)
    if frame_seconds is None:
        outputs.remove(Path(folder, "frame_shift"))
    else:
        outputs.write_text(Path(folder, "frame_shift"), f"{frame_seconds}\n")
    return count


def write_archive(scp: Path, items: Iterable[tuple[str, np.ndarray]], outputs: Outputs) -> int:
    """Write float matrices or vectors to an archive beside `scp`, and return their number.

    No failure leaves an index that points at the wrong data.
    """
    scp = Path(os.path.abspath(scp))
    ark, names, locations = scp.with_suffix(".ark"), [], {}
    _check_one_line(str(ark))
    scp.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(scp.with_name(f".{scp.stem}.lock")):
        # Written here because Kaldi's writers parse `|`, `,` and `:` in a path.
        with outputs.replacing(ark) as scratch:
            with scratch.open("wb") as file:
                for name, array in items:
                    names.append(name)
                    file.write(f"{kaldi_key(name)} ".encode())
                    locations[kaldi_key(name)] = f"{ark}:{file.tell()}"
                    file.write(b"\0BFM " if array.ndim == 2 else b"\0BFV ")
                    file.writelines(struct.pack("<bi", 4, size) for size in array.shape)
                    file.write(np.asarray(array, dtype="<f4").tobytes())
            _require_distinct_keys(names)
            index = _table_text(locations)
            if holds(scp, index) and ark.is_file() and file_digest(ark) == file_digest(scratch):
                outputs.adopt(ark)
                outputs.adopt(scp)
            outputs.require_free([scp, ark])
            scp.unlink(missing_ok=True)
        outputs.write_text(scp, index)
    return len(names)


def _speaker_key(clip: Clip) -> str:
    return kaldi_key(clip.speaker or clip.id)  # Kaldi's convention for an unknown speaker


def _transcript(clip: Clip) -> str:
    words = clip.label.split()
    if _RESERVED_WORDS & set(words) or any(map(_NOT_IN_A_KEY.search, words)):
        raise InputError(f"{clip.label!r}: Kaldi does not allow this label. Rename it.")
    return " ".join(words)


def _scp_entry(clip: Clip, corpus: Corpus) -> str:
    """The source itself if Kaldi reads it as we do, and otherwise a command that decodes it."""
    source, info = clip.source, corpus.headers[clip.source]
    _check_one_line(source)
    if clip.kind == "features":
        return source
    if clip.kind == "audio":
        is_plain = info.plain_wav and info.channels == 1 and not _NOT_A_FILE_TO_KALDI.search(source)
        return source if is_plain else f"{decoding_command(source, clip.channel)} |"
    if clip.channel is None or info.channels == 1:
        return source if clip.kind == "archive" else f"{source} |"
    command = f"wav-copy {shlex.quote(source)} -" if clip.kind == "archive" else source
    return f"{command} | {decoding_command('-', clip.channel)} |"


def _check_one_line(path: str) -> None:
    if re.search(r"[\n\r\ud800-\udfff]", path):
        raise InputError(f"{path!r}: a table cannot hold line breaks or non-UTF-8. Rename it.")


def _require_distinct_keys(names: Sequence[str]) -> None:
    taken = set()
    for name in sorted(names):
        key = kaldi_key(name)
        if not key or key in taken:
            raise InputError(f"{name!r}: gives the empty or duplicate Kaldi id {key!r}. Rename it.")
        taken.add(key)


def _table_text(table: Mapping[str, str]) -> str:
    return "".join(f"{key} {table[key]}\n" for key in sorted(table))
