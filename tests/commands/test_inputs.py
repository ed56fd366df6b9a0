"""Folders, data directories, manifests and standard input, and what `diarize` writes."""

import io
import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from praatio import textgrid
from pyannote.database.util import load_rttm

from smp_speechbrain.commands import inputs
from smp_speechbrain.commands.loading import clip_features
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.kaldi import read_data_dir
from smp_speechbrain.inference.storage import load_system


@pytest.fixture(scope="module")
def two(voices):
    """A woman's and a man's recordings."""
    first, *_, last = voices.values()
    return {"Li Wei": first, 'say "$x$"': last}


@pytest.fixture(scope="module")
def model(cli, two, tmp_path_factory):
    cli("init", model := tmp_path_factory.mktemp("inputs") / "model", system="smp_ubm")
    for name, paths in two.items():
        cli("enroll", model, name, *paths[:4])
    return model


@pytest.fixture(scope="module")
def talk(two, tmp_path_factory):
    """Four turns of two sentences each."""
    path = tmp_path_factory.mktemp("talk") / "our talk.wav"
    sentences = [own[i] for pair in ((4, 5), (6, 7)) for own in two.values() for i in pair]
    soundfile.write(path, np.concatenate([soundfile.read(own)[0] for own in sentences]), 16000)
    return path


def pipe(monkeypatch, path):
    stdin = SimpleNamespace(buffer=io.BytesIO(path.read_bytes()), isatty=lambda: False)
    monkeypatch.setattr(sys, "stdin", stdin)


def test_every_kind_of_input_gives_the_same(cli, model, people, write_data_dir, monkeypatch):
    paths, root = sorted((people / "anna").iterdir()), people.parent
    data = write_data_dir(root / "data", [Clip(f"u{p.stem}", str(p), "a", "a") for p in paths])
    entries = {f"u{p.stem}": {"wav": f"{{data_root}}/{p.name}"} for p in paths}
    (root / "calls.json").write_text(json.dumps(entries))
    expected = cli("identify", model, *paths, "--json").records
    assert cli("identify", model, people / "anna", "--json").records == expected
    with_ids = [own | {"id": f"u{number}"} for number, own in enumerate(expected)]
    for listed in (data, root / "calls.json"):
        assert (
            cli("identify", model, listed, "--json", data_root=people / "anna").records == with_ids
        )
    pipe(monkeypatch, paths[0])
    assert cli("identify", model, "-", "--json").records == [expected[0] | {"path": "-"}]
    assert "Give - once" in cli.refusal("identify", model, "-", "-")


def test_a_bad_file_in_a_folder_stops_nothing(cli, model, people):
    (people / "anna/0.wav").write_text("no sound")
    outcome = cli.run("verify", model, "Li Wei", people / "anna", "--json")
    assert outcome.status == 1 and len(outcome.records) == 3 and "0.wav" in outcome.err
    (people / "empty").mkdir()
    assert "has no recordings" in cli.refusal("identify", model, people / "empty")


def test_commands_in_a_list_need_consent(cli, model, talk, tmp_path):
    (tmp_path / "wav.scp").write_text(f"one touch {tmp_path}/ran; cat '{talk}' |\n")
    for command in ("identify", "diarize"):
        assert "--allow_pipes" in cli.refusal(command, model, tmp_path)
    assert not (tmp_path / "ran").exists()
    assert len(cli("identify", model, tmp_path, "--json", allow_pipes="true").records) == 1


def test_enroll_takes_only_the_named_speaker(cli, model, people, write_data_dir, tmp_path):
    clips = [
        Clip(f"{p.parent.name}{p.stem}", str(p), p.parent.name, "x")
        for p in sorted(people.rglob("*.wav"))
    ]
    data, scores = write_data_dir(tmp_path / "data", clips), []
    model = shutil.copytree(model, tmp_path / "model")
    assert "name 3 speakers" in cli.refusal("enroll", model, "dora", data)
    for source in (data, people / "ben"):
        cli("enroll", model, "ben", source, "--replace")
        scores += cli("verify", model, "ben", people / "ben/0.wav", "--json").records
    assert scores[0] == scores[1]


def test_tokens_of_a_data_directory_are_heard_in_their_sentence(cli, trained, talk, tmp_path):
    model = trained("vowels")[0] / "models/smp_segment"
    (tmp_path / "wav.scp").write_text(f"talk {talk}\n")
    (tmp_path / "segments").write_text("a talk 0.5 0.6\nb talk 1.0 1.2\n")
    found = cli("identify", model, tmp_path, "--json").records
    system, clips = load_system(model), read_data_dir(tmp_path)
    expected = system.identify(clip_features(system, clips))
    assert [own["id"] for own in found] == ["a", "b"]
    assert [own["score"] for own in found] == pytest.approx([e.score for e in expected], abs=1e-3)


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    monkeypatch.setattr(inputs, "BAR_DELAY_SECONDS", 0)
    for is_terminal in (True, False):
        monkeypatch.setattr(sys, "stderr", errors := io.StringIO())
        errors.isatty = lambda answer=is_terminal: answer
        inputs.for_each([inputs.Recording("a", "a")] * 3, lambda _: None)
        assert ("0/3" in errors.getvalue()) == is_terminal


def test_diarize_writes_the_same_turns_in_every_format(cli, model, two, talk, tmp_path):
    outputs = {"rttm": tmp_path / "all.rttm", "textgrids": tmp_path, "plots": tmp_path}
    turns = cli("diarize", model, talk, "--json", **outputs).records
    assert [turn["label"] for turn in turns] == [*two, *two]
    assert all(turn.keys() == {"path", "start", "end", "label"} for turn in turns)
    expected = [(turn["start"], turn["end"], turn["label"]) for turn in turns]

    tracks = load_rttm(outputs["rttm"])["our_talk"].itertracks(yield_label=True)
    found = [(own.start, round(own.end, 3), label.replace("_", " ")) for own, _, label in tracks]
    assert found == expected
    grid = textgrid.openTextgrid(tmp_path / "our talk.TextGrid", includeEmptyIntervals=False)
    assert list(map(tuple, grid.tiers[0].entries)) == expected and len(grid.tiers) == 3
    assert grid.maxTimestamp == pytest.approx(soundfile.info(talk).duration)
    assert (tmp_path / "our talk.png").read_bytes().startswith(b"\x89PNG")


def test_diarize_replaces_nobodys_textgrid(cli, model, talk, tmp_path):
    (tmp_path / "our talk.TextGrid").write_text("hours of work")
    assert "--overwrite" in cli.refusal("diarize", model, talk, textgrids=tmp_path)
    assert (tmp_path / "our talk.TextGrid").read_text() == "hours of work"


def test_diarize_takes_whole_recordings_under_their_ids(cli, talk, tmp_path, monkeypatch):
    cli("init", tmp_path / "empty")
    (tmp_path / "wav.scp").write_text(f"../meeting {talk}\n")
    (tmp_path / "segments").write_text("a ../meeting 0 1\nb ../meeting 1 2\n")
    pipe(monkeypatch, talk)
    turns = cli("diarize", tmp_path / "empty", tmp_path, "-", "--json", textgrids=tmp_path).records
    assert [turn["label"] for turn in turns] == ["unknown_1", "unknown_2"] * 4
    assert {path.stem for path in tmp_path.glob("*.TextGrid")} == {".._meeting", "stdin"}
