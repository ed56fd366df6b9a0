"""Pool the decisions of several runs: seeds are averaged, and corpora are joined.

    python tools/pool.py OUT... --pairs smp:mfcc_best,smp_segment:mfcc_segment

A system may come from runs with other settings: name them as TAG=OUT, and it becomes TAG/system.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from smp_speechbrain.experiments.metrics import mean_estimate, paired_difference


def read(folders: list[str]) -> dict[tuple[str, str], dict[tuple[str, str], list[bool]]]:
    """For each system and condition, whether each run got each (speaker, clip) right."""
    correct: dict = defaultdict(lambda: defaultdict(list))
    for entry in folders:
        tag, _, folder = entry.rpartition("=")
        with open(Path(folder, "decisions.csv"), encoding="utf-8-sig", newline="") as file:
            header, *lines = csv.reader(file)
        for column, name in enumerate(header[3:], 3):
            system, condition = name.rsplit(" ", 1)
            own = correct[f"{tag}/{system}" if tag else system, condition]
            for line in lines:
                if line[column]:
                    own[line[1], line[0]].append(line[column] == line[2])
    return correct


def points(estimate, sign: str = "") -> str:
    value, low, high = (format(100 * x, f"{sign}.1f") for x in (estimate.value, *estimate.ci95))
    return f"{value} [{low}, {high}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", metavar="OUT")
    parser.add_argument("--pairs", default="", help="system:baseline, with commas")
    arguments = parser.parse_args()
    correct = read(arguments.folders)
    means = {
        key: {clip: np.mean(runs) for clip, runs in own.items()} for key, own in correct.items()
    }
    for (system, condition), own in means.items():
        estimate = mean_estimate(list(own.values()), [speaker for speaker, _ in own])
        runs = min(map(len, correct[system, condition].values()))
        print(f"{system} | {condition} | {points(estimate)} | {runs} runs of {estimate.n}")
    for system, baseline in (pair.split(":") for pair in arguments.pairs.split(",") if pair):
        for (name, condition), own in means.items():
            if name == system and (other := means.get((baseline, condition))):
                sides = list(own.values()), [other[clip] for clip in own]
                test = paired_difference(*sides, [speaker for speaker, _ in own])
                print(f"{system} − {baseline} | {condition} | {points(test, '+')}")


if __name__ == "__main__":
    main()
