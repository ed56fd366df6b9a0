"""Measures the figures of docs/results.md on formants and on the list of suspect tokens.

python tools/phonetics.py formants HILLENBRAND
python tools/phonetics.py suspects CORPUS [--error label|shift] [--seeds 10] [--systems ...]

For `suspects`, the corpus has a .phn file beside each recording. Errors are planted in a copy.
"""

import argparse
import csv
import random
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from smp_speechbrain import corpora
from smp_speechbrain.corpora.hillenbrand import read_measurements
from smp_speechbrain.dataio.audio import read_recording
from smp_speechbrain.dataio.clips import corpus_clips
from smp_speechbrain.dataio.phn import read_phn
from smp_speechbrain.experiments.run import run_experiment
from smp_speechbrain.phonetics.columns import praat_columns

RATE = 16000
COMPARED_PERCENTS = (20, 50, 80)  # those that both we and Hillenbrand measure
PLANTED_SHARE, TOP_SHARE = 0.03, 0.05
RANKINGS = ("suspects.csv", "its column misfit", "smp_segment's posterior")


def formant_errors(folder, step=1):
    """The tokens, and the relative errors of F0 [tokens, 1] and of F1 to F3 [tokens, points, 3]."""
    tokens = corpus_clips(corpora.vowel_corpus(folder).splits)[::step]
    tracks = corpora.hillenbrand_formants(folder)
    steady = read_measurements(next(Path(folder).rglob("bigdata.dat")), 29)
    pitch, formants = [], []
    for token in tokens:
        columns = praat_columns([token], read_recording(token, RATE), RATE)[token]
        ours = [[columns[f"F{n}_{percent}"] for n in range(4)] for percent in COMPARED_PERCENTS]
        ours = np.array(ours, float)
        theirs = tracks[token.id][[percent // 10 - 1 for percent in COMPARED_PERCENTS]]
        # A value that we lack and they have counts as wholly wrong.
        ours = np.nan_to_num(ours)
        formants.append(np.abs(ours[:, 1:] / theirs - 1))
        pitch.append([abs(ours[1, 0] / steady[token.id][1] - 1)])
    return tokens, np.array(pitch), np.array(formants)


def report_formants(folder):
    tokens, pitch, formants = formant_errors(folder)
    speakers = sorted({token.speaker for token in tokens})
    groups = {"all": speakers, "even": speakers[::2], "odd": speakers[1::2]}
    for name, letters in {"men": "m", "women": "w", "children": "bg"}.items():
        groups[name] = [speaker for speaker in speakers if speaker[0] in letters]
    print("Median error in %, and (% of values over 20% wrong), for F0, F1, F2 and F3")
    for name, own in groups.items():
        chosen = [token.speaker in own for token in tokens]
        columns = [pitch[chosen], *formants[chosen].transpose(2, 0, 1)]
        known = [column[np.isfinite(column)] for column in columns]
        cells = [f"{100 * np.median(e):.1f} ({100 * np.mean(e > 0.2):.1f})" for e in known]
        print(f"| {name}: {len(own)} | {' | '.join(cells)} |")


def plant_errors(corpus, copy, error, seed):
    """Copy a corpus with 3% of its vowels spoilt. Returns the file and first sample of each.

    A `label` becomes another of the nine vowels, at random. A `shift` moves a vowel and its
    neighbours later or earlier by the vowel's length, and changes no label.
    """
    shutil.copytree(corpus, copy, copy_function=shutil.copyfile)
    rng, by_file, planted = random.Random(seed), defaultdict(list), set()
    tokens = sorted(corpus_clips(corpora.vowel_corpus(copy).splits), key=lambda token: token.id)
    for token in rng.sample(tokens, round(PLANTED_SHARE * len(tokens))):
        by_file[token.label_file].append(token)
    for path, own in by_file.items():
        rows = [list(row) for row in read_phn(path)]
        places = {start: place for place, (start, _, _) in enumerate(rows)}
        spoilt = [(token, places[round(token.start * RATE)]) for token in own]
        for token, place in spoilt:
            if error == "label":
                rows[place][2] = rng.choice([v for v in corpora.TIMIT_VOWELS if v != token.label])
            else:
                _shift(rows, place, rng.choice((-1, 1)))
        planted |= {(token.source, rows[place][0]) for token, place in spoilt}
        Path(path).write_text("".join(f"{a} {b} {phone}\n" for a, b, phone in rows))
    return planted


def _shift(rows, place, direction):
    """Move one row by its own length, squeezing the rows in its way to 5 ms each."""
    edges = [row[0] for row in rows] + [rows[-1][1]]
    length, least = edges[place + 1] - edges[place], RATE // 200
    start = edges[place] + direction * length
    start = max(least * place, min(start, edges[-1] - length - least * (len(rows) - place)))
    edges[place], edges[place + 1] = start, start + length
    for k in range(place - 1, -1, -1):
        edges[k] = min(edges[k], edges[k + 1] - least)
    for k in range(place + 2, len(edges)):
        edges[k] = max(edges[k], edges[k - 1] + least)
    for k, row in enumerate(rows):
        row[:2] = edges[k : k + 2]


def found_shares(corpus, error, seed, **options):
    """The share of planted errors in the top 5%: of each of the `RANKINGS`."""
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "data"), Path(scratch, "out")
        planted = plant_errors(corpus, data, error, seed)
        quick = {"snrs": "clean", "unseen_snrs": "", "score_training_data": False}
        run_experiment("vowels", data, out, noprogressbar=True, **quick, **options)
        suspects, scores = (
            _rows(out / name) for name in ("suspects.csv", "scores/smp_segment.csv")
        )
    scores.sort(key=lambda row: float(row[f"P({row['label']})"]))
    by_misfit = sorted(suspects, key=lambda row: -float(row["misfit"]))
    tops = (rows[: round(TOP_SHARE * len(rows))] for rows in (suspects, by_misfit, scores))
    places = ({(row["file"], round(float(row["start"]) * RATE)) for row in top} for top in tops)
    return [len(planted & own) / len(planted) for own in places]


def _rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("formants", "suspects"))
    parser.add_argument("corpus")
    parser.add_argument("--error", choices=("label", "shift"), default="label")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--systems", help="with smp_segment among them; by default, all")
    arguments = parser.parse_args()
    if arguments.measure == "formants":
        report_formants(arguments.corpus)
    else:
        options = {"systems": arguments.systems} if arguments.systems else {}
        shares = 100 * np.array(
            [
                found_shares(arguments.corpus, arguments.error, seed, **options)
                for seed in range(arguments.seeds)
            ]
        )
        for name, own in zip(RANKINGS, shares.T, strict=True):
            print(f"{name}: mean {own.mean():.1f}%, each seed {own.round().astype(int).tolist()}")
