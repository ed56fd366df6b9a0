"""A corpus as a folder of Kaldi data directories, which its user may then edit."""

import os
from collections.abc import Iterator
from pathlib import Path

from smp_speechbrain.dataio.clips import Clip, Corpus, corpus_clips
from smp_speechbrain.dataio.kaldi import read_data_dir
from smp_speechbrain.dataio.kaldi_writing import data_dir_tables, kaldi_key, utterance_keys
from smp_speechbrain.dataio.layouts import SIDE_NAMES
from smp_speechbrain.dataio.outputs import RECEIPTS, Outputs, has_receipt, holds, writer_of
from smp_speechbrain.errors import InputError

TABLES = ("wav.scp", "segments", "utt2spk", "spk2utt", "text", "feats.scp", "frame_shift")


def write_data_dirs(corpus: Corpus, out: str | Path, outputs: Outputs) -> dict[Path, list[Clip]]:
    """Write OUT/train and so on, or OUT/fold<n>/train. Returns each directory's clips.

    Either every table is written or, if that would destroy anything, none is. Tables left from an
    earlier run of the same task go, and files that someone added stay.
    """
    directories = {
        Path(out, f"fold{fold}" if len(corpus.splits) > 1 else "", side): clips
        for fold, split in enumerate(corpus.splits)
        for side, clips in vars(split).items()
        if clips
    }
    keys = utterance_keys(corpus_clips(corpus.splits))
    texts: dict[Path, str] = {}
    for folder, clips in directories.items():
        tables = {
            folder / name: text for name, text in data_dir_tables(clips, keys, corpus).items()
        }
        if _was_prepared_without_receipts(folder, clips, corpus):
            for path in tables:
                outputs.adopt(path)
        texts |= tables
    stale = [
        path
        for path in _table_paths(out)
        if path not in texts and (outputs.owns(path) or _would_mislead(path, directories))
    ]
    outputs.require_free([*(path for path in texts if not holds(path, texts[path])), *stale])
    for path, text in texts.items():
        outputs.write_text(path, text)
    for path in stale:
        outputs.remove(path)
    for fold in Path(out).glob("fold[0-9]*"):
        if fold in {path.parent.parent for path in stale} and not any(fold.iterdir()):
            fold.rmdir()
    return directories


def edited_tables(out: str | Path) -> list[Path]:
    """The tables that someone changed, deleted or added after `prepare` wrote this folder."""
    edited = []
    for path in _table_paths(out):
        is_read = path.name not in ("feats.scp", "frame_shift") or not _has_audio(path.parent)
        if is_read and (path.exists() or has_receipt(path)) and not writer_of(path):
            edited.append(path)
    return edited


def _table_paths(out: str | Path) -> Iterator[Path]:
    """Every place below `out` where a table could be."""
    for parent in (Path(out), *sorted(Path(out).glob("fold[0-9]*"))):
        for side in SIDE_NAMES:
            if (parent / side).is_dir():
                yield from (parent / side / name for name in TABLES)


def _has_audio(folder: Path) -> bool:
    return (folder / "wav.scp").exists()


def _would_mislead(path: Path, directories: dict[Path, list[Clip]]) -> bool:
    """Whether a table that we do not write would change the meaning of those that we do."""
    if not path.exists():
        return False
    if path.parent in directories:
        return path.name in ("wav.scp", "segments")
    return has_receipt(path) and not writer_of(path)  # an edited part of an earlier division


def _was_prepared_without_receipts(folder: Path, clips: list[Clip], corpus: Corpus) -> bool:
    """Whether the directory lists exactly these clips, as release 0.2.0 wrote them."""
    is_input = os.path.realpath(folder).startswith(os.path.join(corpus.folder, ""))
    if is_input or (folder / RECEIPTS).exists() or not (folder / "spk2utt").exists():
        return False
    transcribed = any(clip.label != clip.speaker for clip in clips)
    label_table = "text" if transcribed else "utt2spk"
    try:  # commands are allowed, as nothing is run
        found = read_data_dir(folder, allow_pipes=True, label_table=label_table)
    except InputError:
        return False

    def facts(clip: Clip) -> tuple:
        names = clip.id, clip.speaker or clip.id, clip.label if transcribed else ""
        return *map(kaldi_key, names), clip.source, clip.start, clip.end

    return set(map(facts, found)) == set(map(facts, clips))
