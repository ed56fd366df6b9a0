import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from smp_speechbrain import corpora
from smp_speechbrain.corpora import hillenbrand
from smp_speechbrain.dataio import kaldi
from smp_speechbrain.dataio.audio import read_clip
from smp_speechbrain.dataio.synthetic import write_corpus

ROOT = Path(__file__).parents[1]
AWKWARD = "José 王 $(touch x) $$ *"
# The layout that each recipe is tried on, and a cheap system.
RECIPES = {
    "timit/vowels": ("timit", "mfcc_gmm"),
    "timit/speakers": ("timit", "mfcc_gmm"),
    "hillenbrand/vowels": ("hillenbrand", "mfcc_gmm"),
    "kaldi/speakers": ("kaldi", "mfcc_gmm"),
    "speechocean/speakers": ("kaldi", "mfcc_gmm"),
    "speechocean/anomalies": ("kaldi", "frame_distance"),
    "speechocean/background": ("kaldi", "mfcc_ubm"),
    "fsdd/words": ("fsdd", "mfcc_gmm"),
}
DEFAULTS = ["--allow_pipes", "false", "--overwrite", "false"]
# Stands in for python3, to record an experiment's arguments instead of running it.
RECORDER = """#!/bin/sh
case $3 in vowels | speakers | words | anomalies) ;; *) exec "$REAL_PYTHON" "$@" ;; esac
shift 2
for last; do :; done
mkdir -p "$last" && printf '%s\\n' "$@" >"$last/called" && echo "# recorded" >"$last/results.md"
"""


@pytest.fixture(scope="module")
def layouts(tmp_path_factory, write_data_dir):
    root = tmp_path_factory.mktemp("layouts") / AWKWARD
    timit = write_corpus(root / "timit", n_speakers=4, seconds=2.0)
    split = corpora.speaker_corpus(timit).splits[0]
    for side in ("train", "test"):
        write_data_dir(root / "kaldi" / side, getattr(split, side))
    for name in ("hillenbrand", "fsdd"):
        (root / name).mkdir()
    times = []
    for i, clip in enumerate(split.train):  # eight sentences of each speaker
        samples, speaker = read_clip(clip, 16000)[4000:16000], i // 8
        token = f"m0{speaker}{hillenbrand.VOWELS[i % 8]}"
        soundfile.write(root / "hillenbrand" / f"{token}.wav", samples, 16000)
        soundfile.write(root / "fsdd" / f"{i % 2}_{'abcd'[speaker]}_{i}.wav", samples, 16000)
        times.append(f"{token} 200 400 300 300\n")
    (root / "hillenbrand" / "timedata.dat").write_text("".join(times))
    return root


@pytest.fixture
def run(tmp_path):
    """Runs a copy of a recipe, which has no .venv beside it, from another directory."""
    ignore = shutil.ignore_patterns("data", "exp", "downloads", "hparams")
    recipes = shutil.copytree(ROOT / "recipes", tmp_path / AWKWARD / "recipes", ignore=ignore)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "python3").write_text(RECORDER)
    (tmp_path / "bin" / "python3").chmod(0o755)

    def run(recipe, *options, real=False, status=0):
        first = Path(sys.executable).parent if real else tmp_path / "bin"
        env = {"PATH": f"{first}{os.pathsep}{os.environ['PATH']}", "REAL_PYTHON": sys.executable}
        done = subprocess.run(
            [recipes / recipe / "run.sh", "--work-dir", AWKWARD, *options],
            cwd=tmp_path,
            env=os.environ | env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        assert not (tmp_path / "x").exists()
        return done.stderr if status else done.stdout

    return run


@pytest.fixture
def work(tmp_path):
    return tmp_path / AWKWARD


def test_every_recipe_is_tried():
    found = {path.parent for path in ROOT.glob("recipes/*/*/run.sh")}
    assert found == {ROOT / "recipes" / name for name in RECIPES}


@pytest.mark.parametrize("recipe", RECIPES)
def test_run_sh_and_train_py_run_the_same_experiment(recipe, layouts, run, work, monkeypatch):
    from smp_speechbrain import cli

    layout, system = RECIPES[recipe]
    folder = ROOT / "recipes" / recipe
    options = ["--data_folder", str(layouts / layout), "--output_folder", str(work / "exp")]
    options += ["--snrs", "clean", "--unseen_snrs", ""] * recipe.endswith("vowels")
    yaml = str(folder / "hparams" / f"{system}.yaml")
    run(recipe, "--systems", yaml, *options)
    assert list(work.glob("data/**/train/utt2spk"))

    calls, real = [], cli._run_experiment
    monkeypatch.setattr(cli, "_run_experiment", lambda *call: calls.append(call) or 0)
    cli.main((work / "exp" / "called").read_text().splitlines())
    monkeypatch.setattr(sys, "argv", ["train.py", yaml, *options, *DEFAULTS])
    with pytest.raises(SystemExit):
        runpy.run_path(str(folder / "train.py"), run_name="__main__")
    assert calls[0] == calls[1]
    assert calls[0][1].get("augment") == ("true" if "background" in recipe else None)
    shutil.rmtree(work / "exp")
    assert real(*calls[0]) == 0
    rows = json.loads((work / "exp" / "results.json").read_text())
    assert {row["system"] for row in rows} == {system}


def test_two_processes_give_the_results_of_one(layouts, run, work):
    from smp_speechbrain.experiments.run import run_experiment

    options = ["--data-folder", layouts / "kaldi", "--systems", "mfcc_ubm", "--nj", "2"]
    assert "| mfcc_ubm " in run("kaldi/speakers", *options, real=True)
    run_experiment("speakers", layouts / "kaldi", work / "one", systems="mfcc_ubm")
    two, one = (
        [row["value"] for row in json.loads((work / name / "results.json").read_text())]
        for name in ("exp", "one")
    )
    assert two == pytest.approx(one, abs=0.01)


def test_results_are_refused_after_the_options_or_data_change(layouts, run, tmp_path):
    corpus = shutil.copytree(layouts / "kaldi", tmp_path / "corpus")
    command = ["kaldi/speakers", "--data-folder=corpus", "--stage"]
    assert "no finished run" in run(*command, "3", status=1)
    assert run(*command, "2", "--stop-stage", "2") == ""
    assert run(*command, "3") == "# recorded\n"
    assert "other options" in run(*command, "3", "--seed", "1", status=1)
    (corpus / "test" / "text").unlink()
    assert "has changed" in run(*command, "3", status=1)


def test_data_directories_follow_the_protocol(layouts, run, work):
    command = ["timit/speakers", "--data-folder", layouts / "timit", "--stop-stage", "1"]
    run(*command)
    run(*command, "--protocol", "sincnet")
    assert all("-si" in clip.id for clip in kaldi.read_data_dir(work / "data" / "test"))


def trained_on(work):
    words = (work / "exp" / "called").read_text().splitlines()
    return Path(words[words.index("--data_folder") + 1])


def test_an_edited_data_folder_is_kept_and_used(layouts, run, work, snapshot):
    data, command = work / "data", ["timit/speakers", "--data-folder", layouts / "timit"]
    run(*command)
    for name in ("notes.txt", "train/spk2gender", "train/feats.scp"):
        (data / name).write_text("mine\n")
    added = snapshot(data)
    run(*command)
    assert trained_on(work) == layouts / "timit" and snapshot(data) == added

    table = data / "train" / "utt2spk"
    original = table.read_text()
    table.write_text(original.replace(" faaa0", " anna"))
    edited = snapshot(data)
    for stage in ("1", "2"):
        run(*command, "--stage", stage)
        assert trained_on(work) == data and snapshot(data) == edited
    assert "--overwrite" in run(*command, "--protocol", "sincnet", status=1)
    run("timit/speakers", "--data-folder", data)
    assert trained_on(work) == data and snapshot(data) == edited

    run(*command, "--overwrite")
    assert trained_on(work) == layouts / "timit" and table.read_text() == original
    assert (data / "train/spk2gender").exists()


def test_an_edit_to_a_fold_changes_the_results(layouts, run, work):
    command = ["fsdd/words", "--data-folder", layouts / "fsdd", "--systems", "mfcc_gmm"]
    run(*command, "--stop-stage", "1")
    for table in (work / "data/fold0/test").glob("[!.]*"):
        if table.name != "spk2utt":
            table.write_text("".join(table.read_text().splitlines(keepends=True)[3:]))
    run(*command, real=True)
    assert json.loads((work / "exp/results.json").read_text())[0]["n"] == 32 - 3


def test_a_data_folder_of_the_users_own_is_left_alone(layouts, run, work, snapshot):
    data = shutil.copytree(layouts / "kaldi", work / "data")
    before = snapshot(data)
    message = run("kaldi/speakers", "--data-folder", layouts / "fsdd", status=1)
    assert f"--data-folder {data}" in message and before.items() <= snapshot(data).items()


def test_a_finished_download_is_the_default_corpus(layouts, run, work):
    corpus = shutil.copytree(layouts / "fsdd", work / "downloads" / "fsdd")
    (corpus / ".complete").touch()
    run("fsdd/words")
    assert str(corpus) in (work / "exp" / "called").read_text().splitlines()


@pytest.mark.parametrize(
    "options, complaint",
    [
        (["--nj", "0"], "--nj is 0"),
        (["--stage", "a[$(touch x)]"], "Give stages"),
        (["--stage", "2", "--stop-stage", "1"], "in order"),
        (["--data-folder"], "needs a value"),
        (["--data-folder", "missing"], "is not a folder"),
    ],
)
def test_bad_options_are_explained(run, options, complaint):
    assert complaint in run("kaldi/speakers", *options, status=1)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_scripts_pass_shellcheck():
    patterns = ("recipes/*/*/*.sh", "recipes/utils/*.sh", "tools/*.sh", ".ci/run")
    scripts = [path for pattern in patterns for path in ROOT.glob(pattern)]
    subprocess.run(["shellcheck", "-x", *scripts], cwd=ROOT, check=True)
