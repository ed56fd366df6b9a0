"""A corpus as a folder of Kaldi data directories or manifests, which its user may then edit."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from smp_speechbrain.dataio.clips import SIDE_NAMES, Clip, Corpus, corpus_clips
from smp_speechbrain.dataio.divisions import fold_folders
from smp_speechbrain.dataio.kaldi import OVERLAP_TABLE, read_data_dir
from smp_speechbrain.dataio.kaldi_writing import data_dir_tables, kaldi_key, utterance_keys
from smp_speechbrain.dataio.manifest_reading import MANIFEST_SUFFIXES
from smp_speechbrain.dataio.outputs import RECEIPTS, Outputs, has_receipt, holds, writer_of
from smp_speechbrain.dataio.provenance import PROVENANCE_FILE, provenance_text
from smp_speechbrain.errors import InputError

TABLES = (
    "wav.scp",
    "segments",
    "utt2spk",
    "spk2utt",
    "text",
    "feats.scp",
    "frame_shift",
    OVERLAP_TABLE,
)


def write_data_dirs(corpus: Corpus, out: str | Path, outputs: Outputs) -> dict[Path, list[Clip]]:
    """Write OUT/train and so on, or OUT/fold<n>/train. Returns each directory's clips.

    OUT/corpus.json is written too, and all under the rule of `write_prepared`.
    """
    directories = {
        folder / side: clips
        for folder, split in zip(fold_folders(out, len(corpus.splits)), corpus.splits, strict=True)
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

    def would_mislead(path: Path) -> bool:
        if path.parent in directories:
            return path.name in ("wav.scp", "segments")
        # It belongs to another division, which would be read together with ours or instead of it.
        return has_receipt(path) if path.name == "wav.scp" else _was_edited(path)

    write_prepared(corpus, out, texts, _table_places(out), would_mislead, outputs)
    return directories


def write_prepared(
    corpus: Corpus,
    out: str | Path,
    texts: dict[Path, str],
    places: Iterable[Path],
    would_mislead: Callable[[Path], bool],
    outputs: Outputs,
) -> None:
    """Write the `texts` and OUT/corpus.json: all of them or, if that would destroy anything, none.

    `places` are the paths where a file of this kind could be. Those left from an earlier run of
    the same task go, and those that someone added stay. A file that `would_mislead`, by changing
    the meaning of the new ones, stops the writing unless `outputs` may overwrite it.
    """
    provenance = Path(out, PROVENANCE_FILE)
    texts = {**texts, provenance: provenance_text(corpus)}
    stale = [
        path
        for path in places
        if path not in texts and path.exists() and (outputs.owns(path) or would_mislead(path))
    ]
    outputs.require_free([*(path for path in texts if not holds(path, texts[path])), *stale])
    outputs.write_text(provenance, texts.pop(provenance))  # first, so that no table is without it
    for path, text in texts.items():
        outputs.write_text(path, text)
    for path in stale:
        outputs.remove(path)
    for fold in Path(out).glob("fold[0-9]*"):
        if fold in {path.parent.parent for path in stale} and not any(fold.iterdir()):
            fold.rmdir()


def edited_tables(out: str | Path) -> list[Path]:
    """The tables and manifests that someone changed, deleted or added since `prepare`."""
    tables = [
        path
        for path in _table_places(out)
        if path.name not in ("feats.scp", "frame_shift") or not _has_audio(path.parent)
    ]
    edited = [
        path
        for path in (*tables, *manifest_places(out))
        if (path.exists() or has_receipt(path)) and not writer_of(path)
    ]
    provenance = Path(out, PROVENANCE_FILE)
    return [*edited, provenance] if _was_edited(provenance) else edited


def _was_edited(path: Path) -> bool:
    """Whether a task wrote this file, and it has been changed or deleted since."""
    return has_receipt(path) and not writer_of(path)


def manifest_places(out: str | Path) -> Iterator[Path]:
    """Every place below `out` where a manifest could be."""
    for side in _side_places(out):
        yield from (side.with_suffix(suffix) for suffix in MANIFEST_SUFFIXES)


def _table_places(out: str | Path) -> Iterator[Path]:
    """Every place below `out` where a Kaldi table could be."""
    for side in filter(Path.is_dir, _side_places(out)):
        yield from (side / name for name in TABLES)


def _side_places(out: str | Path) -> Iterator[Path]:
    for parent in (Path(out), *sorted(Path(out).glob("fold[0-9]*"))):
        yield from (parent / side for side in SIDE_NAMES)


def _has_audio(folder: Path) -> bool:
    return (folder / "wav.scp").exists()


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
