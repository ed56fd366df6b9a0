import html
import io
import json
import os
import shutil
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
from hypothesis import settings
from speechbrain.utils.importutils import LazyModule

# Hypothesis asks every module for its file, which would make SpeechBrain import optional extras.
LazyModule.__file__ = None
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

ROW_KEYS = {"system", "condition", "split", "metric", "value", "ci95", "n"}
ROW_KEYS |= {"train_seconds", "score_seconds"}
SMALL_RUNS = {
    "speakers": {"n_components": 8, "n_atoms": 24, "number_of_epochs": 3, "map_epochs": 2},
    "vowels": {
        "systems": "mfcc_gmm,mfcc_best,mfcc_warped,smp_paper,smp,pca,lda,mfcc_segment,smp_segment,"
        "mfcc_hmm,smp_hmm,smp_mmi,mfcc_best_mmi,smp_hmm_mmi",
        "labels": "iy,ae,aa,uw",
        "snrs": "clean",
        "unseen_snrs": "",
        "n_atoms": 6,
        "number_of_epochs": 2,
        "mmi_epochs": 2,
    },
    "words": {"n_components": 4, "n_states": 3, "n_atoms": 6, "number_of_epochs": 2},
    "anomalies": {"n_components": 8, "number_of_epochs": 3},
    "units": {"n_components": 8, "vocab_size": 32, "number_of_epochs": 3},
}


@pytest.fixture(scope="session")
def real_data():
    if "SMP_DATA" not in os.environ:
        pytest.skip("set SMP_DATA to the folder of real corpora")
    return Path(os.environ["SMP_DATA"]).resolve()


@pytest.fixture(scope="session")
def synthetic_corpus(tmp_path_factory):
    from smp_speechbrain.dataio.synthetic import write_corpus

    folder = tmp_path_factory.mktemp("synthetic") / "corpus"
    write_corpus(folder, n_speakers=8, seconds=2.0)
    return folder


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


def _shorten_reports(stack):
    from smp_speechbrain.experiments import experiment, reporting
    from smp_speechbrain.report import figures

    stack.enter_context(patch.object(experiment.Experiment, "measure_vowels", lambda _: None))
    stack.enter_context(patch.object(reporting, "vowel_report", lambda *_: reporting.VowelReport()))
    stack.enter_context(patch.object(figures, "figure_to_pdf", lambda _: b"%PDF"))


class CommandLine:
    """Runs `smp-speechbrain` in this process. Keyword arguments become `--key value`.

    To save seconds a run, reports have no PDFs and no sections on the speakers' vowels, unless
    they are `whole`.
    """

    def __init__(self, whole=False):
        self.whole = whole or "SMP_WHOLE_REPORTS" in os.environ

    def run(self, *words, **options):
        from smp_speechbrain.cli import main

        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), ExitStack() as stack:
            if not self.whole:
                _shorten_reports(stack)
            status = main([*map(str, words), *(f"--{k}={v}" for k, v in options.items())])
        return Outcome(status, out.getvalue(), err.getvalue())

    def __call__(self, *words, **options):
        outcome = self.run(*words, **options)
        assert outcome.status == 0, outcome.err
        return outcome

    def refusal(self, *words, **options):
        """The message of a command that must fail."""
        outcome = self.run(*words, **options)
        assert outcome.status == 1, outcome.out
        return outcome.err.partition("smp-speechbrain: ")[2]

    def experiment(self, task, data, out, **options):
        """The rows of results.json, after checking what every experiment writes."""
        self(task, data_folder=data, output_folder=out, **options)
        rows = json.loads((out / "results.json").read_text(), parse_constant=pytest.fail)
        assert rows and all(row.keys() >= ROW_KEYS and row["n"] > 0 for row in rows)
        report = (out / "report.html").read_text("utf-8")
        for system in {row["system"] for row in rows}:
            assert html.escape(system) in report
            self("list", out / "models" / system, "--allow_code")
        return Rows(rows)


class Rows(list):
    def value(self, system, condition="clean", metric="accuracy", split="test"):
        wanted = {"system": system, "condition": condition, "metric": metric, "split": split}
        [row] = [row for row in self if wanted.items() <= row.items()]
        return row["value"]

    def column(self, key):
        return {row[key] for row in self}

    def untimed(self):
        return [{k: v for k, v in row.items() if not k.endswith("_seconds")} for row in self]


@pytest.fixture(scope="session")
def cli():
    return CommandLine()


@pytest.fixture(scope="session")
def whole_cli():
    return CommandLine(whole=True)


@pytest.fixture(scope="session")
def trained(cli, synthetic_corpus, word_folders, tmp_path_factory):
    """`trained(task)` is the output folder and the rows of a small run, made on first use."""

    @cache
    def train(task):
        out = tmp_path_factory.mktemp(task)
        data = word_folders if task == "words" else synthetic_corpus
        return out, cli.experiment(task, data, out, **SMALL_RUNS[task])

    return train


@pytest.fixture(scope="session")
def speaker_model(trained):
    return trained("speakers")[0] / "models" / "smp_malcomx"


@pytest.fixture(scope="session")
def embedding_source(tmp_path_factory):
    from tests.lobes.tiny_ecapa import save_tiny_ecapa

    return save_tiny_ecapa(tmp_path_factory.mktemp("ecapa"))


@pytest.fixture(scope="session")
def speaker_recording(synthetic_corpus):
    path = min(synthetic_corpus.rglob("SA1.WAV"))
    return path.parent.name.lower(), path


@pytest.fixture(scope="session")
def voices(synthetic_corpus):
    """Each synthetic speaker's recordings. The last two are the test sentences."""
    folders = sorted(
        {path.parent for path in synthetic_corpus.rglob("*.WAV")}, key=lambda f: f.name
    )
    return {folder.name.lower(): sorted(folder.glob("*.WAV")) for folder in folders}


@pytest.fixture
def people(voices, tmp_path):
    """A folder for each of three people, with four recordings in each."""
    for name, paths in zip(("anna", "ben", "cleo"), voices.values(), strict=False):
        (tmp_path / "people" / name).mkdir(parents=True)
        for take, path in enumerate(paths[:4]):
            shutil.copy(path, tmp_path / "people" / name / f"{take}.wav")
    return tmp_path / "people"


@pytest.fixture(scope="session")
def word_folders(voices, tmp_path_factory):
    """`word/speaker_take.wav`, where the words are three vowels cut from the sentences."""
    import soundfile

    root = tmp_path_factory.mktemp("word_folders")
    for speaker, paths in voices.items():
        for path in paths[:3]:
            samples, rate = soundfile.read(path)
            for line in path.with_suffix(".PHN").read_text().splitlines():
                start, end, phone = line.split()
                if phone in ("iy", "aa", "uw"):
                    (root / phone).mkdir(exist_ok=True)
                    name = root / phone / f"{speaker}_{path.stem}-{start}.wav"
                    soundfile.write(name, samples[int(start) : int(end)], rate)
    return root


@pytest.fixture(scope="session")
def write_data_dir():
    """Writes clips as a data directory, as a user's own script would: with bare paths."""

    def write(folder, clips):
        tables = {
            "wav.scp": [f"{c.id} {c.source}" for c in clips],
            "utt2spk": [f"{c.id} {c.speaker}" for c in clips],
            "text": [f"{c.id} {c.label}" for c in clips],
        }
        if any(clip.start or clip.end for clip in clips):
            tables["segments"] = [f"{c.id} {c.id} {c.start} {c.end or -1}" for c in clips]
        folder.mkdir(parents=True)
        for name, lines in tables.items():
            (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return folder

    return write


@pytest.fixture(scope="session")
def snapshot():
    """The content of every file under a folder, to show that nothing has changed."""
    return lambda folder: {p: p.read_bytes() for p in folder.rglob("*") if p.is_file()}
