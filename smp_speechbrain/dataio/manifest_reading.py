"""Reading a JSON or CSV manifest, with all its problems listed together."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from smp_speechbrain.dataio import manifest_entries as entries
from smp_speechbrain.dataio.checks import header
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import PathLike, read_text
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.errors import InputError

MANIFEST_SUFFIXES = (".csv", ".json")  # of train.csv and train.json, the later is read

_HEAD_BYTES = 2**16
_JSON_START = re.compile(r'\W*?\{\s*"[^\n]*?"\s*:\s*\{.*?"wav"\s*:\s*["{]', re.DOTALL)
_JSON_FIELD = re.compile(r"\{\{|\}\}|" + entries.ROOT_PLACEHOLDER.pattern)
_KEYS = ("wav", "overlap", *entries.STRETCH_KEYS, *entries.SPEAKER_KEYS, *entries.CLASS_KEYS)
_COLUMNS = {key.lower().replace("_", ""): key for key in ("ID", *_KEYS)}  # `Spk Id` counts too


def has_manifest_suffix(path: PathLike) -> bool:
    return Path(path).suffix.lower() in MANIFEST_SUFFIXES


def looks_like_manifest(path: Path) -> bool:
    """Whether a file starts as a manifest does. A damaged one passes, so that it is reported."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("ascii", errors="ignore")
    except OSError:
        return False
    if path.suffix.lower() == ".json":
        return bool(_JSON_START.match(head))
    rows = (re.split(r"[,;\t]", line.lower()) for line in head.splitlines()[:10])
    return any({"id", "wav"} <= {cell.strip(' "') for cell in row} for row in rows)


def collect_manifest(
    path: Path,
    label_key: entries.LabelKey,
    allow_pipes: bool,
    findings: Findings,
    data_root: PathLike | None = None,
) -> list[Clip]:
    """A manifest's clips, sorted by id. Problems go to `findings`.

    `data_root` is what `{data_root}` stands for. By default it is the manifest's folder.
    """
    root = os.path.abspath(data_root or path.parent)
    folders = [root, str(path.parent)]
    read = _json_entries if path.suffix.lower() == ".json" else _csv_entries
    listed = list(read(path, root))
    if not listed:
        findings.problem("tables", f"{path}: lists nothing. Add an entry for each utterance.")
    for id, count in Counter(id for id, _ in listed).items():
        if count > 1:
            findings.problem("ids", f"{path}: duplicate id {id}. Keep one.")

    def rate_of(recording: Clip) -> int | None:
        info = header(recording, findings)
        return info.rate if info else None

    clips = []
    for id, entry in sorted(dict(listed).items()):
        try:
            if not id.strip():
                raise InputError("has an entry without an id. Give each its own.")
            clip = entries.parse_entry(id, entry, label_key, folders, allow_pipes, rate_of)
            _note_frame_shift(entries.frame_seconds_of(entry), findings)
            clips.append(clip)
        except InputError as error:
            findings.problem("tables", f"{path}: {error}")
    _require_some_audio(path, clips, root)
    return clips


class _JsonObject(dict[str, Any]):
    """A JSON object that remembers its `pairs`, as a dict drops a repeated key in silence."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _json_entries(path: Path, root: str) -> Iterator[tuple[str, Any]]:
    """As SpeechBrain reads them: `{data_root}` is filled in, and `{{` stands for a brace."""
    advice = 'Write it as {"ID": {"wav": PATH, "spk_id": NAME}, ...}.'

    def fill(text: str) -> str:
        return _JSON_FIELD.sub(lambda m: m[0][0] if m[0] in ("{{", "}}") else root, text)

    try:
        manifest = json.loads(read_text(path), object_pairs_hook=_JsonObject)
        if not isinstance(manifest, _JsonObject):
            raise InputError(f"{path}: is not a SpeechBrain manifest. {advice}")
        for id, entry in manifest.pairs:
            for fields in (entry, entry.get("wav") if isinstance(entry, dict) else None):
                if isinstance(fields, _JsonObject) and len(fields.pairs) > len(fields):
                    raise InputError(f"{path}: entry {id!r} has a key twice. Keep one.")
            yield id, entries.map_text(entry, fill)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error}). {advice}") from None


def _csv_entries(path: Path, root: str) -> Iterator[tuple[str, Any]]:
    reader = csv.reader(io.StringIO(read_text(path)), skipinitialspace=True, strict=True)
    stripped = ([cell.strip() for cell in row] for row in reader)
    rows = filter(any, stripped)
    try:
        names = next(rows, [])
        columns = [_COLUMNS.get(re.sub(r"[ _-]", "", name.lower()), name) for name in names]
        if not {"ID", "wav"} <= set(columns):
            raise InputError(
                f"{path}: its first line must name the columns ID and wav, with commas between "
                f"columns. It has: {listing(names, 10)[:200]}."
            )
        if repeated := [name for name in _COLUMNS.values() if columns.count(name) > 1]:
            raise InputError(f"{path}: has the column {repeated[0]} twice. Keep one.")
        for row in rows:
            if len(row) != len(columns):
                raise InputError(
                    f"{path}, line {reader.line_num}: has {len(row)} values for {len(columns)} "
                    "columns. Give each column one, and put quotes around a value with a comma."
                )
            entry = dict(zip(columns, row, strict=True))
            yield entry.pop("ID"), entries.map_text(entry, partial(entries.with_root, root=root))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None


def _note_frame_shift(seconds: float | None, findings: Findings) -> None:
    if seconds is None:
        return
    if findings.frame_seconds not in (None, seconds):
        raise InputError(
            f"has a frame shift of {seconds:g} s, and other entries have "
            f"{findings.frame_seconds:g} s. Compute the features alike."
        )
    findings.frame_seconds = seconds


def _require_some_audio(path: Path, clips: list[Clip], root: str) -> None:
    """If every file is missing, the root is wrong, and one message says so."""
    if clips and all(c.kind == "audio" and not os.path.exists(c.source) for c in clips):
        raise InputError(
            f"{path}: none of its recordings exist, such as {clips[0].source}. Relative paths and "
            f"{{data_root}} start at {root}. Correct the paths, or set data_root."
        )
