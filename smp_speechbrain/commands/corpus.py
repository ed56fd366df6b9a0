"""Commands that fetch, make and check corpora. None of them needs torch."""

import sys
from pathlib import Path
from typing import Any

from smp_speechbrain.dataio import corpora, kaldi
from smp_speechbrain.dataio.download import download_corpus
from smp_speechbrain.dataio.synthetic import write_corpus


def run_download(corpus: str, out: str) -> None:
    """Print the folder to give as --data_folder."""
    print(download_corpus(corpus, out))


def run_synthesise(out: str, n_speakers: int, n_sentences: int, seed: int) -> None:
    """Print the folder to give as --data_folder."""
    print(write_corpus(out, n_speakers, n_sentences, seed))


def run_prepare(task: str, data: str, out: str, **choices: Any) -> None:
    """Write OUT/train and OUT/test, or OUT/fold<n>/train and so on for a cross-validation."""
    corpus = corpora.task_corpus(task, data, choices)
    for note in corpus.notes:
        print(f"Note: {note}", file=sys.stderr)
    for fold, split in enumerate(corpus.splits):
        for side, clips in vars(split).items():
            if clips:
                folder = Path(out, f"fold{fold}" if len(corpus.splits) > 1 else "", side)
                kaldi.write_data_dir(folder, clips)
                speakers = {clip.speaker for clip in clips}
                print(f"{folder}: {len(clips):,} clips of {len(speakers):,} speakers")
