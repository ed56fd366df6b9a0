"""Each stage runs alone, on any data directory, and reads what the one before it wrote."""

import json

import kaldi_native_io
import numpy as np
import pytest

from smp_speechbrain import Recognizer

QUICK = {"systems": "mfcc_ubm", "n_components": 2, "n_mels": 24, "n_mfcc": 16}


@pytest.fixture(scope="module")
def data(cli, synthetic_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    cli("prepare", "speakers", synthetic_corpus, folder)
    return folder


def accuracy_row(folder):
    return next(
        r for r in json.loads((folder / "results.json").read_text()) if r["split"] == "test"
    )


def test_each_stage_takes_its_own_data_directory(cli, data, people, tmp_path):
    out, three = tmp_path / "exp", tmp_path / "three"
    cli("prepare", "speakers", people, three)

    def stage(name, folder="", run=cli, **options):
        return run("speakers", stage=name, data_folder=folder, output_folder=out, **QUICK | options)

    assert "Run the stage `background` first" in stage("enrol", three / "train", cli.refusal)
    stage("features", data / "train")
    shards = {path: path.stat().st_mtime_ns for path in (out / "work/features").iterdir()}
    stage("background", data / "train")
    assert shards and all(path.stat().st_mtime_ns == time for path, time in shards.items())
    assert cli("list", out / "background/mfcc_ubm").out == ""
    assert "other options" in stage("enrol", three / "train", cli.refusal, relevance=2)
    stage("enrol", three / "train")
    assert cli("list", out / "models/mfcc_ubm").out.split() == ["anna", "ben", "cleo"]
    assert "Run the stage `score` first" in stage("report", run=cli.refusal)
    stage("score", three / "test")
    assert "| mfcc_ubm " in stage("report").out
    assert (accuracy_row(out)["value"], accuracy_row(out)["n"]) == (1, 3)
    assert "Failed: " in (out / "log/enrol.log").read_text()
    assert "Found 8 speakers" in (out / "log/background.log").read_text()

    cli("enroll", out / "models/mfcc_ubm", "late", people / "anna/3.wav")
    stage("score", three / "test")
    assert "late" in (out / "scores/mfcc_ubm.csv").read_text()


def test_a_model_scores_new_data_as_its_own_run_did(cli, trained, data, tmp_path):
    out, rows = trained("speakers")
    cli("score", out / "models/smp_ubm", data / "test", tmp_path)
    for row in json.loads((tmp_path / "results.json").read_text()):
        assert row["value"] == pytest.approx(rows.value("smp_ubm", metric=row["metric"]), abs=1e-4)
    assert "training data too" in cli.refusal("score", out / "models/smp_ubm", data, tmp_path)


def test_vowel_models_score_new_data_and_never_their_own_fold(
    cli, voices, synthetic_corpus, tmp_path
):
    options = {"systems": "mfcc_best", "snrs": "clean", "unseen_snrs": "", "labels": "iy,aa"}
    cli("prepare", "vowels", synthetic_corpus / "TRAIN", tmp_path / "data", labels="iy,aa")
    cli("prepare", "vowels", synthetic_corpus, tmp_path / "new", labels="iy,aa")
    options |= {"data_folder": tmp_path / "data", "output_folder": tmp_path / "exp"}
    cli("vowels", stage="train", **options)
    cli("score", tmp_path / "exp/models/mfcc_best", tmp_path / "new/test", tmp_path / "scored")
    assert accuracy_row(tmp_path / "scored")["value"] > 0.9
    for old, new in (("fold0", "fold9"), ("fold1", "fold0"), ("fold9", "fold1")):
        (tmp_path / "data" / old).rename(tmp_path / "data" / new)
    assert "trained on another fold" in cli.refusal("vowels", stage="score", **options)


def test_embeddings_are_kaldi_vectors(cli, speaker_model, data, voices, tmp_path):
    cli("embed", speaker_model, data / "test", tmp_path)
    with kaldi_native_io.SequentialFloatVectorReader(f"scp:{tmp_path}/embeddings.scp") as reader:
        vectors = {key: vector.copy() for key, vector in reader}
    recognizer, (speaker, paths) = (
        Recognizer.from_hparams(speaker_model),
        next(iter(voices.items())),
    )
    expected = recognizer.encode_batch(recognizer.load_audio(paths[-1]))[0, 0]
    assert len(vectors) == 16
    np.testing.assert_allclose(vectors[f"{speaker}-{paths[-1].stem.lower()}"], expected, atol=1e-4)


def test_the_printed_yaml_is_plain_and_trains_the_same_model(cli, people, tmp_path):
    from hyperpyyaml import load_hyperpyyaml

    text = cli("yaml", "speakers", "mfcc_malcomx").out
    assert load_hyperpyyaml(text)["model"].shortlist == 5
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
    systems = f"mfcc_malcomx,{tmp_path}/mine.yaml"
    cli.experiment("speakers", people, tmp_path, systems=systems, n_mfcc=12, map_epochs=1)
    first, second = (tmp_path / "models" / name / "model.ckpt" for name in ("mine", "mfcc_malcomx"))
    assert first.read_bytes() == second.read_bytes()


def test_no_stage_takes_what_has_become_stale(cli, people, tmp_path):
    data, out = tmp_path / "data", tmp_path / "exp"
    cli("prepare", "speakers", people, data)

    def stage(name, run=cli):
        return run("speakers", stage=name, data_folder=data, output_folder=out, **QUICK)

    stage("")
    table = data / "train/utt2spk"
    table.write_text(table.read_text().replace(" anna\n", " ben\n", 1))
    (data / "train/spk2utt").unlink()
    assert "data that has changed since" in stage("score", cli.refusal)
    stage("enrol")
    assert "older than models/mfcc_ubm" in stage("report", cli.refusal)
    stage("background")
    assert "older than background/mfcc_ubm" in stage("score", cli.refusal)
    for name in ("enrol", "score", "report"):
        stage(name)


def test_a_blind_trial_list_gets_scores_which_never_go_stale(cli, speaker_model, data, tmp_path):
    pairs = [line.split()[::-1] for line in (data / "test/utt2spk").read_text().splitlines()]
    (tmp_path / "trials").write_text("".join(f"{name} {id}\n" for name, id in pairs))
    cli("score", speaker_model, data / "test", tmp_path / "out", trials=tmp_path / "trials")
    scores = tmp_path / "out/scores" / f"{speaker_model.name}.txt"
    rows = [line.split() for line in scores.read_text().splitlines()]
    assert [row[:2] for row in rows] == pairs and all(float(row[2]) > 0 for row in rows)
    cli("score", speaker_model, data / "test", tmp_path / "out")
    assert not scores.exists()
