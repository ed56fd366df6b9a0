"""Commands that fetch, make and check corpora. None of them needs torch."""

import sys
from typing import Any

from smp_speechbrain import corpora
from smp_speechbrain.dataio.download import download_corpus
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.dataio.preparation import edited_tables, write_data_dirs
from smp_speechbrain.dataio.synthetic import write_corpus


def run_download(corpus: str, out: str) -> None:
    """Print the folder to give as --data_folder."""
    print(download_corpus(corpus, out))


def run_synthesise(out: str, n_speakers: int, n_sentences: int, seed: int, overwrite: bool) -> None:
    """Print the folder to give as --data_folder."""
    print(write_corpus(out, n_speakers, n_sentences, seed, overwrite=overwrite))


def run_prepare(task: str, data: str, out: str, overwrite: bool, **choices: Any) -> None:
    """Write OUT/train and OUT/test, or OUT/fold<n>/train and so on for a cross-validation."""
    corpus = corpora.task_corpus(task, data, choices)
    print(corpora.corpus_summary(corpus), end="", file=sys.stderr)
    directories = write_data_dirs(corpus, out, Outputs(f"prepare {task}", overwrite))
    for folder, clips in directories.items():
        speakers = {clip.speaker for clip in clips}
        print(f"{folder}: {len(clips):,} clips of {len(speakers):,} speakers")


def run_edits(prepared: str) -> None:
    """Print each table that differs from what `prepare` wrote."""
    for path in edited_tables(prepared):
        print(path)
