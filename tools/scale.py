"""Measure time and peak memory at scale, on synthetic speech, for docs/speed.md.

    python tools/scale.py FOLDER [--speakers 630,6300] [options of `speakers`]

FOLDER gets the corpora and the runs: about 2.5 GB for every 630 speakers.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
import torch
from benchmarks.workloads import command

from smp_speechbrain.dataio.synthetic import write_corpus
from smp_speechbrain.inference import storage

ENROLLED = 10_000


def measure(title: str, *arguments: object) -> None:
    """Run a command, and print its time and peak resident memory."""
    run = command(*arguments)
    print(f"| {title} | {run.seconds:.0f} s | {run.gigabytes:.2f} GB |", flush=True)


def use_model(model: Path, corpus: Path, folder: Path) -> None:
    """Identify an hour of speech, and a sentence among 10,000 speakers."""
    files = sorted(corpus.rglob("*.WAV"))[:10]
    sentences = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in files])
    soundfile.write(folder / "hour.wav", np.resize(sentences, 3600 * 16000), 16000)
    measure("`identify`, one sentence", "identify", model, files[0])
    measure("`identify`, one hour", "identify", model, folder / "hour.wav")
    system = storage.load_system(model)
    # Copies cost as much to score as people.
    system.gallery = system.gallery.select(torch.arange(ENROLLED) % len(system.labels))
    system.labels = [f"speaker {i}" for i in range(ENROLLED)]
    storage.save_system(system, folder / "crowd")
    measure(
        f"`identify`, 10 sentences among {ENROLLED:,} speakers",
        "identify",
        folder / "crowd",
        *files,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--speakers", default="630,6300")
    parser.add_argument("--system", default="smp_malcomx")
    arguments, options = parser.parse_known_args()
    print("| Work | Time | Peak memory |\n|---|---|---|")
    for i, size in enumerate(map(int, arguments.speakers.split(","))):
        corpus, out = (
            write_corpus(arguments.folder / f"corpus{size}", size),
            arguments.folder / f"out{size}",
        )
        folders = f"--data_folder={corpus}", f"--output_folder={out}"
        measure(
            f"`speakers`, {size:,} speakers",
            "speakers",
            *folders,
            f"--systems={arguments.system}",
            *options,
        )
        if not i:
            use_model(out / "models" / arguments.system, corpus, arguments.folder)


if __name__ == "__main__":
    main()
