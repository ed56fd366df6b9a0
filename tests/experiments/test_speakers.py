import os
import shutil
import sys

import numpy as np
import pytest
import soundfile
import soxr
import torch

from smp_speechbrain import Recognizer, corpora
from smp_speechbrain.dataio import kaldi
from smp_speechbrain.experiments import metrics, speaker_brain
from smp_speechbrain.inference.storage import load_system
from smp_speechbrain.inference.thresholds import equal_error_threshold

QUICK = {"systems": "mfcc_ubm", "n_components": 4, "n_mels": 24, "n_mfcc": 16}
SYSTEMS = {"mfcc_gmm", "mfcc_ubm", "smp_ubm", "mfcc_malcomx", "smp_malcomx"}


def test_every_system_identifies_and_verifies(trained):
    _, rows = trained("speakers")
    assert rows.column("system") >= SYSTEMS
    for system in SYSTEMS:
        assert rows.value(system) > 0.9
        assert rows.value(system, metric="eer") < 0.25
        assert rows.value(system, metric="min_dcf") < 1
    assert rows.value("smp_malcomx", metric="agreement") > 0.9


def test_variants_use_their_own_clips(cli, synthetic_corpus, tmp_path):
    variants = "little,few,telephone,mismatch,strangers,latecomers"
    options = QUICK | {"systems": "mfcc_gmm,mfcc_ubm", "variants": variants}
    rows = cli.experiment("speakers", synthetic_corpus, tmp_path, **options)
    own = [row for row in rows if row["system"] == "mfcc_ubm"]
    assert {row["condition"]: row["n"] for row in own if row["metric"] == "accuracy"} == {
        **dict.fromkeys(["clean", "little", "telephone", "mismatch"], 16),
        **{"few": 10, "strangers": 12, "latecomers": 4, "latecomers_if_present": 4},
    }
    assert [row["n"] for row in own if row["metric"] == "false_accept"] == [4]
    assert len(cli("list", tmp_path / "models/mfcc_ubm").out.split()) == 8


def test_trial_lists_in_both_formats(cli, synthetic_corpus, voices, tmp_path):
    def name(path):
        return path.relative_to(synthetic_corpus).as_posix()

    pairs = [(a, b) for a in voices for b in voices]
    lists = {
        "kaldi": [
            f"{a} {b}-{voices[b][-1].stem.lower()} {'non' * (a != b)}target" for a, b in pairs
        ],
        "voxceleb": [
            f"{int(a == b)} {name(voices[a][-2])} {name(voices[b][-1])}" for a, b in pairs
        ],
    }
    trials = tmp_path / "trials"
    for kind, lines in lists.items():
        trials.write_text("\n".join(lines))
        rows = cli.experiment("speakers", synthetic_corpus, tmp_path, trials=trials, **QUICK)
        assert rows.value("mfcc_ubm", "trials", "eer") < 0.25
        scores = np.loadtxt(tmp_path / "scores/mfcc_ubm.txt", usecols=2).reshape(8, 8)
        if kind == "kaldi":
            speaker, claimed = list(voices)[2], list(voices)[5]
            model = tmp_path / "models/mfcc_ubm"
            [record] = cli("verify", model, claimed, voices[speaker][-1], "--json").records
            assert scores[5, 2] == pytest.approx(record["score"], abs=1e-3)

    first = next(iter(voices))
    for line, cause in [("nobody target", "nobody"), (f"{first}-sa1 target", "training uses")]:
        trials.write_text("\n".join([*lists["kaldi"], f"{first} {line}"]))
        folders = {"data_folder": synthetic_corpus, "output_folder": tmp_path}
        assert cause in cli.refusal("speakers", trials=trials, **folders, **QUICK)


def test_every_trial_is_what_verify_gives_whoever_else_is_enrolled(cli, trained, voices, tmp_path):
    """There are more speakers than the shortlist holds."""
    out, rows = trained("speakers")
    model = shutil.copytree(out / "models/smp_malcomx", tmp_path / "model")
    tested = {name: paths[-2:] for name, paths in voices.items()}
    files = [path for paths in tested.values() for path in paths]
    verified = np.array(
        [
            [r["score"] for r in cli("verify", model, name, *files, "--json").records]
            for name in voices
        ]
    )
    is_target = np.eye(len(voices), dtype=bool).repeat(2, 1)
    for metric in (metrics.eer, metrics.min_dcf):
        expected = metric(verified.ravel(), is_target.ravel())
        assert rows.value("smp_malcomx", metric=metric.__name__) == pytest.approx(expected)

    data, (first, *others) = tmp_path / "data", list(voices)
    data.mkdir()
    (data / "wav.scp").write_text("".join(f"u{k:02} {path}\n" for k, path in enumerate(files)))
    answers = np.where(is_target, "target", "nontarget")
    lines = [
        f"{a} u{k:02} {answers[i, k]}" for i, a in enumerate(voices) for k in range(len(files))
    ]
    (tmp_path / "trials").write_text("\n".join(lines))
    cli("score", model, data, tmp_path / "scored", trials=tmp_path / "trials")
    scores = np.loadtxt(tmp_path / "scored/scores/model.txt", usecols=2)
    assert scores == pytest.approx(verified.ravel(), abs=2e-3)
    cli("remove", model, *others)
    alone = [record["score"] for record in cli("verify", model, first, *files, "--json").records]
    assert alone == pytest.approx(verified[0], abs=1e-4)


def test_three_people_in_folders(cli, people, voices, tmp_path):
    rows = cli.experiment("speakers", people, tmp_path / "out", systems="smp_malcomx")
    assert rows.value("smp_malcomx") == 1
    model, recordings = tmp_path / "out/models/smp_malcomx", list(voices.values())
    unheard = {
        path: name
        for name, own in zip(("anna", "ben", "cleo"), recordings, strict=False)
        for path in own[4:]
    }
    records = cli("identify", model, *unheard, "--json").records
    assert (
        np.mean([r["best"] == name for r, name in zip(records, unheard.values(), strict=True)])
        > 0.8
    )
    strangers = cli("identify", model, *(own[-1] for own in recordings[3:]), "--json").records
    known = [np.mean([record["known"] for record in side]) for side in (records, strangers)]
    assert known[0] > 0.5 > known[1]


def test_a_background_model_lends_its_atoms_and_threshold(cli, people, speaker_model, tmp_path):
    rows = cli.experiment("speakers", people, tmp_path / "out", background=speaker_model)
    assert rows.column("system") == {"smp_malcomx"} and rows.value("smp_malcomx") == 1
    old, new = map(Recognizer.from_hparams, (speaker_model, tmp_path / "out/models/smp_malcomx"))
    assert new.labels == ["anna", "ben", "cleo"]
    assert new.system.transform.atoms.equal(old.system.transform.atoms)
    assert new.system.thresholds.identify == old.system.thresholds.identify


def test_features_are_written_and_trained_on(cli, synthetic_corpus, trained, voices, tmp_path):
    model, data = trained("speakers")[0] / "models/mfcc_gmm", tmp_path / "data"
    cli("prepare", "speakers", synthetic_corpus, data)
    for side in ("train", "test"):
        cli("features", model, data / side, data / side)
        (data / side / "wav.scp").unlink()
    speaker, paths = next(iter(voices.items()))
    clips = {clip.id: clip for clip in corpora.speaker_corpus(data).splits[0].train}
    recognizer = Recognizer.from_hparams(model)
    expected = recognizer._features(recognizer.load_audio(paths[0])).frames
    np.testing.assert_allclose(kaldi.read_features(clips[f"{speaker}-sa1"]), expected, atol=1e-3)

    rows = cli.experiment("speakers", data, tmp_path / "out", n_components=4, map_epochs=1)
    assert min(rows.value(system) for system in SYSTEMS) > 0.7
    assert "feats.scp" in cli.refusal("identify", tmp_path / "out/models/smp_ubm", paths[0])


def test_a_valid_folder_sets_the_threshold_and_nothing_else(cli, people, voices, tmp_path):
    data = tmp_path / "data"
    shutil.copytree(people, data / "train")
    systems = []
    for take in (5, 6):
        for name, paths in zip(("anna", "ben", "cleo"), voices.values(), strict=False):
            for side, path in (("valid", paths[take]), ("test", paths[-1])):
                (data / side / name).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, data / side / name / "0.wav")
        cli.experiment("speakers", data, tmp_path / "out", **QUICK)
        systems.append(Recognizer.from_hparams(tmp_path / "out/models/mfcc_ubm").system)
    first, second = systems
    assert first.gallery["log_weight_ratios"].equal(second.gallery["log_weight_ratios"])
    assert first.thresholds.identify != second.thresholds.identify


@pytest.mark.parametrize("rates", [(8000,), (44100, 22050, 16000)])
def test_training_uses_the_corpus_rate_up_to_16_khz(cli, people, tmp_path, rates):
    for i, path in enumerate(sorted(people.rglob("*.wav"))):
        rate = rates[i % len(rates)]
        soundfile.write(path, soxr.resample(soundfile.read(path)[0], 16000, rate), rate)
    options = {"systems": "mfcc_gmm,smp_malcomx", "n_components": 4, "map_epochs": 1}
    rows = cli.experiment("speakers", people, tmp_path / "out", **options)
    assert rows.value("smp_malcomx") == rows.value("mfcc_gmm") == 1
    assert Recognizer.from_hparams(tmp_path / "out/models/smp_malcomx").sample_rate == min(rates)


def test_names_stay_text(cli, people, tmp_path):
    names = ["!new:os.system $(x)", "<script>José 王", "=1+1"]
    for folder, name in zip(sorted(people.iterdir()), names, strict=True):
        folder.rename(people / name)
    out = tmp_path / "out"
    cli.experiment("speakers", people, out, **QUICK)
    assert Recognizer.from_hparams(out / "models/mfcc_ubm").labels == names
    report = (out / "report.html").read_text("utf-8")
    assert "<script" not in report and "&lt;script&gt;José 王" in report
    table = (out / "decisions.csv").read_text("utf-8-sig")
    assert "'=1+1" in table and ",=" not in table and "\n=" not in table


@pytest.mark.parametrize("stage", ["headers", "samples"])
def test_problems_are_listed_together(cli, people, tmp_path, stage):
    if stage == "headers":
        (people / "anna/0.wav").write_bytes(b"")
        shutil.copy(people / "ben/0.wav", people / "ben/3.wav")
    else:  # one in training and one in test
        soundfile.write(people / "anna/0.wav", np.zeros(8000), 16000)
        soundfile.write(people / "ben/3.wav", np.full(8000, np.nan), 16000, "FLOAT")
    message = cli.refusal("speakers", data_folder=people, output_folder=tmp_path / "out", **QUICK)
    assert "2 problems" in message and "anna/0.wav" in message and "ben/3.wav" in message
    assert not (tmp_path / "out/train_log.txt").exists()


@pytest.mark.parametrize("tested", [slice(3, 6), slice(2, 6)], ids=["all new", "one known"])
def test_trials_may_be_of_speakers_that_training_never_heard(cli, people, voices, tmp_path, tested):
    data, names = tmp_path / "data", ["anna", "ben", "cleo", "dan", "eve", "finn"][tested]
    shutil.copytree(people, data / "train")
    for name, paths in zip(names, list(voices.values())[tested], strict=True):
        (data / "test" / name).mkdir(parents=True)
        for take in (0, 1):
            shutil.copy(paths[-1 - take], data / "test" / name / f"t{take}.wav")
    trials = tmp_path / "trials"
    trials.write_text("".join(f"{a == b:d} {a}/t0.wav {b}/t1.wav\n" for a in names for b in names))
    options = QUICK | {"systems": "mfcc_malcomx", "map_epochs": 1, "variants": "few"}
    message = cli.refusal("speakers", data_folder=data, output_folder=tmp_path / "out", **options)
    assert "never trained on" in message
    rows = cli.experiment("speakers", data, tmp_path / "out", trials=trials, **options)
    scores = np.loadtxt(tmp_path / "out/scores/mfcc_malcomx.txt", usecols=2).reshape(len(names), -1)
    model = tmp_path / "out/models/mfcc_malcomx"
    for row, name in enumerate(names):  # each trial is what enrolling and verifying would give
        cli("enroll", model, "trial", data / "test" / name / "t0.wav", "--replace")
        tested = [data / "test" / other / "t1.wav" for other in names]
        records = cli("verify", model, "trial", *tested, "--json").records
        assert scores[row] == pytest.approx([record["score"] for record in records], abs=2e-3)
    is_target = np.eye(len(names), dtype=bool).ravel()
    expected = metrics.eer(scores.ravel(), is_target)
    assert rows.value("mfcc_malcomx", "trials", "eer") == pytest.approx(expected)
    assert [row["n"] for row in rows if row["metric"] == "false_accept"] == [6]
    assert ("accuracy" in rows.column("metric")) == ("cleo" in names)


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
def test_names_that_are_not_utf8_are_spelt_out(cli, people, tmp_path):
    (people / "anna").rename(people / os.fsdecode(b"Jos\xe9"))
    cli.experiment("speakers", people, tmp_path / "out", **QUICK)
    assert r"Jos\udce9" in (tmp_path / "out/decisions.csv").read_text("utf-8")


def test_a_threshold_among_more_scores_than_float32_counts():
    assert equal_error_threshold(torch.ones(1), torch.zeros(2**24 + 4, dtype=torch.int8)) == 0.5


def test_enrolling_in_blocks_changes_no_score(
    cli, trained, synthetic_corpus, tmp_path, monkeypatch
):
    background = trained("speakers")[0] / "models/smp_malcomx"
    states = []
    for size in (8, 3):
        monkeypatch.setattr(speaker_brain, "SPEAKERS_AT_ONCE", size)
        cli.experiment("speakers", synthetic_corpus, tmp_path / str(size), background=background)
        states.append(load_system(tmp_path / f"{size}/models/smp_malcomx").gallery.state_dict())
    torch.testing.assert_close(*states, rtol=1e-2, atol=1e-2)
    rows = cli.experiment("speakers", synthetic_corpus, tmp_path / "new", systems="smp_malcomx")
    assert rows.value("smp_malcomx") > 0.9


def test_a_last_speaker_whose_first_recording_is_held_out(cli, voices, tmp_path, monkeypatch):
    """Of seven training recordings, the first and the last are held out."""
    monkeypatch.setattr(speaker_brain, "SPEAKERS_AT_ONCE", 2)
    for name in list(voices)[:3]:
        for side, paths in (("train", voices[name][:7]), ("test", voices[name][7:])):
            (tmp_path / "data" / side / name).mkdir(parents=True)
            for i, path in enumerate(paths):
                shutil.copy(path, tmp_path / "data" / side / name / f"{i}.wav")
    assert (
        cli.experiment("speakers", tmp_path / "data", tmp_path / "out", **QUICK).value("mfcc_ubm")
        > 0.7
    )
