"""Time this package against its peers, side by side, and print the table of docs/speed.md.

    python tools/benchmark.py [--only diagonal,paths] [--device cuda] [--corpus speechocean125]

Both sides of a row get the same data and threads, and must reach the same answer. The peers come
with the `benchmark` extra; Kaldi's programs are used if they are on PATH.
"""

import argparse

import torch
from benchmarks import devices, mixtures, pipelines, sequences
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
    "devices": devices.against_cpu,
}
ON_GPU = ("diagonal", "paths", "features", "brain", "devices")
ON_CPU = tuple(name for name in GROUPS if name != "devices")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", help=f"some of {','.join(GROUPS)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--corpus", help="the speechocean125 folder, for the `command` row")
    arguments = parser.parse_args()
    default = ON_CPU if arguments.device == "cpu" else ON_GPU
    names = arguments.only.split(",") if arguments.only else default
    if unknown := set(names) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()}")
    where = torch.cuda.get_device_name() if arguments.device != "cpu" else "CPU"
    print(f"torch {torch.__version__}, {where}, {torch.get_num_threads()} threads\n\n{HEADER}")
    for name in names:
        for row in GROUPS[name](arguments):
            print(row, flush=True)


if __name__ == "__main__":
    main()
