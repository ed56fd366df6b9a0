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
    "speech_commands/words": ("fsdd", "mfcc_hmm"),
}
# Stands in for python3, to record each stage's arguments instead of running it.
RECORDER = """#!/bin/sh
case $3 in vowels | speakers | words | anomalies) ;; *) exec "$REAL_PYTHON" "$@" ;; esac
shift 2
for last; do :; done
mkdir -p "$last" && printf '%s\\n' "$@" >>"$last/called"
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
    # In tests/experiments/test_background.py and tests/test_librispeech.py
    tried_elsewhere = [f"librispeech/{name}" for name in ("background", "speakers", "vowels")]
    assert found == {ROOT / "recipes" / name for name in (*RECIPES, *tried_elsewhere)}


def recorded(work):
    """The arguments of each stage that a recipe called."""
    path = work / "exp" / "called"
    words = path.read_text().splitlines()
    path.unlink()
    starts = [i - 1 for i, word in enumerate(words) if word == "--stage"]
    return [words[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def run_train_py(script, *arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", *map(str, arguments)])
    return runpy.run_path(str(script), run_name="__main__")


def values(folder):
    rows = json.loads((folder / "results.json").read_text())
    return {(r["system"], r["condition"], r["split"], r["metric"]): r["value"] for r in rows}


@pytest.mark.parametrize("recipe", RECIPES)
def test_run_sh_train_py_and_the_command_agree(recipe, layouts, run, work, cli, monkeypatch):
    layout, system = RECIPES[recipe]
    folder = ROOT / "recipes" / recipe
    options = ["--data_folder", str(layouts / layout)]
    options += ["--snrs", "clean,10", "--unseen_snrs", ""] * recipe.endswith("vowels")
    options += ["--background", "none"] * (recipe in ("timit/speakers", "speechocean/background"))
    yaml = str(folder / "hparams" / f"{system}.yaml")
    run(recipe, "--systems", yaml, *options)
    calls = recorded(work)
    task, stages = calls[0][0], [call[2] for call in calls]
    middle = ["background", "enrol"] if task == "speakers" else ["train"]
    assert stages == ["features", *middle, "score", "report"]
    for call in calls:
        assert call[3:5] == ["--data_folder", str(work / "data")]
        cli(*call)
    assert {path.stem for path in (work / "exp/log").iterdir()} == {"prepare", *stages}

    cli(task, "--systems", yaml, *options, output_folder=work / "command")
    options += ["--output_folder", work / "script"]
    run_train_py(folder / "train.py", yaml, *options, monkeypatch=monkeypatch)
    expected = values(work / "command")
    assert {key[0] for key in expected} == {system}
    assert values(work / "exp") == pytest.approx(expected, abs=1e-4)
    assert values(work / "script") == pytest.approx(expected, abs=1e-4)


def test_train_py_takes_telephone_audio(people, cli, tmp_path, monkeypatch):
    for path in people.glob("*/*.wav"):
        soundfile.write(path, soundfile.read(path)[0][::2], 8000)
    yaml, options = ROOT / "hparams/speakers/mfcc_ubm.yaml", ["--data_folder", people]
    cli("speakers", "--systems", yaml, *options, output_folder=tmp_path / "command")
    monkeypatch.chdir(tmp_path)
    run_train_py(ROOT / "recipes/tasks/speakers.py", yaml, *options, monkeypatch=monkeypatch)
    assert values(tmp_path / "exp/train") == pytest.approx(values(tmp_path / "command"), abs=1e-3)
    script, command = (
        cli("identify", tmp_path / folder / "models/mfcc_ubm", people / "ben/3.wav").out
        for folder in ("exp/train", "command")
    )
    assert script == command  # both have enrolled the test files too


def test_the_units_script_agrees_with_the_command(layouts, cli, tmp_path, monkeypatch):
    yaml = ROOT / "hparams/units/mfcc_kmeans.yaml"
    options = ["--data_folder", layouts / "timit", "--n_components", 8, "--vocab_size", 16]
    cli("units", "--systems", yaml, *options, output_folder=tmp_path / "command")
    monkeypatch.chdir(tmp_path)
    run_train_py(ROOT / "recipes/tasks/units.py", yaml, *options, monkeypatch=monkeypatch)
    assert values(tmp_path / "exp/train") == pytest.approx(values(tmp_path / "command"), abs=1e-3)


@pytest.fixture
def train_speakers(layouts, tmp_path, monkeypatch):
    """Runs a copy of the speakers' train.py, perhaps with some text replaced."""

    def train(*options, old="", new=""):
        script, out = tmp_path / "train.py", tmp_path / "out"
        text = (ROOT / "recipes/tasks/speakers.py").read_text()
        assert old in text
        script.write_text(text.replace(old, new) if old else text)
        options = ("--data_folder", layouts / "timit", "--output_folder", out, *options)
        options += ("--background", "none")
        yaml = ROOT / "hparams/speakers/mfcc_ubm.yaml"
        return run_train_py(script, yaml, *options, monkeypatch=monkeypatch)["brain"]

    return train


def test_an_edit_to_the_pipeline_or_a_manifest_changes_the_model(train_speakers, tmp_path):
    def means(brain):
        return brain.system.model.mixture.means

    plain = train_speakers()
    call = 'allow_pipes=hparams["allow_pipes"])'
    cropped = train_speakers(old=call, new=call + "[:16000]")
    assert not means(cropped).equal(means(plain))
    assert {cropped.store.duration(clip) for clip in cropped.train_clips} == {1.0}
    assert means(train_speakers(old='["id", "sig", "spk_id"]', new='["id"]')).equal(means(plain))
    for manifest in (tmp_path / "out/manifests").glob("t*.json"):
        manifest.write_text(manifest.read_text().replace('"faaa0"', '"anna"'))
    assert train_speakers().system.labels == ["anna", *plain.system.labels[1:]]


def test_the_seed_fixes_a_random_pipeline(train_speakers):
    call = 'allow_pipes=hparams["allow_pipes"])'
    noisy = {"old": call, "new": call + '.roll(__import__("random").randrange(999))'}
    sources = [
        [clip.source for clip in train_speakers("--seed", seed, **noisy).train_clips]
        for seed in (0, 0, 1)
    ]
    assert sources[0] == sources[1] != sources[2]


def test_debug_is_quick_and_replaces_no_result(train_speakers, tmp_path):
    brain = train_speakers(
        "--debug", "--debug_batches", 1, "--number_of_epochs", 9, "--tolerance", 0
    )
    assert len(brain.train_clips) == 4 * 4 and len(brain.system.model.mixture.history) <= 2
    assert (tmp_path / "out/debug/results.json").exists() and not (tmp_path / "out/models").exists()
    with pytest.raises(SystemExit, match="Did you mean --relevance"):
        train_speakers("--relevanse", 3)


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


def test_later_stages_need_only_the_data_folder(layouts, run, work):
    run("kaldi/speakers", "--data-folder", layouts / "kaldi", "--stage", "3", "--stop-stage", "3")
    run("kaldi/speakers", "--stage", "4", "--stop-stage", "5")
    assert [call[2] for call in recorded(work)] == ["background", "enrol", "score"]
    assert not (work / "downloads").exists()


def test_data_directories_follow_the_protocol(layouts, run, work):
    command = ["timit/speakers", "--data-folder", layouts / "timit", "--stop-stage", "1"]
    run(*command)
    run(*command, "--protocol", "sincnet")
    assert all("-si" in clip.id for clip in kaldi.read_data_dir(work / "data" / "test"))


def test_an_edited_data_folder_is_kept_and_used(layouts, run, work, snapshot, cli):
    data, command = work / "data", ["timit/speakers", "--data-folder", layouts / "timit"]
    run(*command, "--stop-stage", "1")
    for name in ("notes.txt", "train/spk2gender", "train/feats.scp"):
        (data / name).write_text("mine\n")
    added = snapshot(data)
    run(*command, "--stop-stage", "1")
    assert snapshot(data) == added

    original = (data / "train/utt2spk").read_text()
    for table in data.glob("*/utt2spk"):
        table.write_text(table.read_text().replace(" faaa0", " anna"))
    edited = snapshot(data)
    assert "--overwrite" in run(*command, "--protocol", "sincnet", status=1)
    for arguments in (
        command,
        [*command, "--stage", "2"],
        ["timit/speakers", "--data-folder", data],
    ):
        run(*arguments, "--systems", "mfcc_gmm")
        calls = recorded(work)
        assert calls[0][4] == str(data) and snapshot(data) == edited
    for call in calls:
        cli(*call)
    assert "anna" in cli("list", work / "exp/models/mfcc_gmm").out.split()

    run(*command, "--overwrite")
    assert (data / "train/utt2spk").read_text() == original and (data / "train/spk2gender").exists()


def test_a_data_folder_of_0_2_0_that_was_edited_since_its_run_is_kept(layouts, run, work, snapshot):
    data = shutil.copytree(layouts / "kaldi", work / "data")
    (work / "exp").mkdir()
    for path in (data / ".recipe", work / "exp/arguments.txt"):
        path.touch()
    table = data / "train/utt2spk"
    table.write_text(table.read_text().replace(" faaa0", " anna"))
    os.utime(table, (table.stat().st_mtime + 60,) * 2)
    edited = snapshot(data)
    run("kaldi/speakers", "--data-folder", layouts / "timit")
    assert recorded(work)[0][4] == str(data) and snapshot(data) == edited


def test_an_edit_to_a_fold_changes_the_results(layouts, run, work, cli):
    command = ["fsdd/words", "--data-folder", layouts / "fsdd", "--systems", "mfcc_gmm"]
    run(*command, "--stop-stage", "1")
    for table in (work / "data/fold0/test").glob("[!.]*"):
        if table.name != "spk2utt":
            table.write_text("".join(table.read_text().splitlines(keepends=True)[3:]))
    run(*command)
    for call in recorded(work):
        cli(*call)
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
    assert str(corpus) in (work / "data/fold0/train/wav.scp").read_text()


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
