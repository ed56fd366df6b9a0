"""Time this package against its peers, side by side, and print the table of docs/speed.md.

    python tools/benchmark.py [--only diagonal,paths] [--device cuda] [--data DATA] ...

Both sides of a row get the same data and threads, and must reach the same answer. The peers come
with the `benchmark` extra; Kaldi's programs are used if they are on PATH. Rows whose data is not
given are left out.
"""

import argparse
import platform
from pathlib import Path

import torch
from benchmarks import devices, mixtures, pipelines, sequences, workloads
from benchmarks.timing import HEADER

GROUPS = {
    "diagonal": mixtures.diagonal,
    "full": mixtures.full,
    "scoring": mixtures.scoring,
    "paths": sequences.paths,
    "baum_welch": sequences.baum_welch,
    "smp": pipelines.smp_training,
    "features": pipelines.features,
    "brain": pipelines.brain,
    "command": pipelines.command,
    "processes": pipelines.processes,
    "identification": workloads.identification,
    "words": workloads.words,
    "many_files": workloads.many_files,
    "long_files": workloads.long_files,
    "speakers": workloads.speakers,
    "vowels": workloads.vowels,
    "devices": devices.against_cpu,
}
ON_GPU = ("diagonal", "paths", "features", "brain", "devices")
ON_CPU = tuple(name for name in GROUPS if name != "devices")


def processor() -> str:
    """Its name and its widest vectors, which decide the product that the kernels use."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (own.partition(":") for own in lines)}
    name = fields.get("model name", platform.processor())
    return f"{name} (family {fields.get('cpu family')}, {torch.backends.cpu.get_cpu_capability()})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", help=f"some of {','.join(GROUPS)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--data", type=Path, help="holds the corpora that the tests use")
    parser.add_argument("--release", help="a folder into which release 0.2.0 was installed")
    parser.add_argument("--vowels", type=Path, help="LibriSpeech's dev-clean, aligned")
    parser.add_argument("--words", type=Path, help="the small Speech Commands set")
    parser.add_argument("--embedding_source", help="a pretrained speaker embedding")
    arguments = parser.parse_args()
    default = ON_CPU if arguments.device == "cpu" else ON_GPU
    names = arguments.only.split(",") if arguments.only else default
    if unknown := set(names) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()}")
    where = torch.cuda.get_device_name() if arguments.device != "cpu" else processor()
    print(f"torch {torch.__version__}, {where}, {torch.get_num_threads()} threads\n\n{HEADER}")
    for name in names:
        for row in GROUPS[name](arguments):
            print(row, flush=True)


if __name__ == "__main__":
    main()
