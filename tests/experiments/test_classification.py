import csv
import json
import re
import shutil
from importlib.resources import files

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from smp_speechbrain.dataio import noise
from smp_speechbrain.dataio.audio import read_audio

QUICK = {"systems": "mfcc_best", "snrs": "clean", "unseen_snrs": "", "number_of_epochs": 2}
IPA = {"iy": "iː", "aa": "ɑ", "uw": "=ũ<b>"}


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("task", "count", "chance"), [("vowels", 14, 1 / 4), ("words", 5, 1 / 3)])
def test_every_system_beats_chance(trained, task, count, chance):
    _, rows = trained(task)
    assert len(rows.column("system")) >= count
    assert rows.column("metric") == {"accuracy", "balanced_accuracy"}
    for row in rows:
        assert chance < row["value"] <= 1, row
        assert row["ci95"][0] <= row["value"] <= row["ci95"][1], row


def test_vowel_tables_agree_with_the_results(trained):
    out, rows = trained("vowels")
    decisions = read_csv(out / "decisions.csv")
    accuracy = np.mean([row["label"] == row["smp clean"] for row in decisions])
    assert accuracy == pytest.approx(rows.value("smp"))
    assert {row["id"] for row in read_csv(out / "scores/smp.csv")} == {r["id"] for r in decisions}
    atoms = read_csv(out / "atoms/smp.csv")
    assert {row["vowel"] for row in atoms} == {"iy", "ae", "aa", "uw"}
    assert all(0 <= float(row["centre_hz"]) <= 8000 for row in atoms)
    tests = json.loads((out / "comparisons.json").read_text())
    [test] = [t for t in tests if (t["system"], t["baseline"]) == ("smp_mmi", "smp")]
    assert test["difference"] == pytest.approx(rows.value("smp_mmi") - rows.value("smp"))


def test_noise_hurts_and_is_made_of_training_speech(cli, synthetic_corpus, tmp_path, monkeypatch):
    heard, make = [], noise.speech_shaped_noise

    def listen(recordings, *rest):
        heard.extend(recordings)
        return make(heard, *rest)

    monkeypatch.setattr(noise, "speech_shaped_noise", listen)
    options = QUICK | {"snrs": "clean,-10", "unseen_snrs": "10"}
    rows = cli.experiment("vowels", synthetic_corpus, tmp_path, **options)
    assert rows.column("condition") == {"clean", "-10", "unseen_speech_10", "unseen_narrow_10"}
    assert rows.value("mfcc_best", "-10") < rows.value("mfcc_best")
    training = {read_audio(p, 16000).tobytes() for p in synthetic_corpus.glob("TRAIN/*/*/*.WAV")}
    assert heard and {samples.tobytes() for samples in heard} <= training


def test_an_edited_yaml_is_the_same_as_an_override(cli, synthetic_corpus, tmp_path):
    text = (files("smp_speechbrain.hparams") / "vowels/mfcc_best.yaml").read_text()
    mine = tmp_path / "mine.yaml"
    mine.write_text(re.sub(r"(?m)^n_mfcc:.*", "n_mfcc: 2", text))
    options = QUICK | {"systems": f"mfcc_best,{mine}"}
    rows = cli.experiment("vowels", synthetic_corpus, tmp_path, **options)
    assert rows.value("mine") < rows.value("mfcc_best")
    rows = cli.experiment(
        "vowels", synthetic_corpus, tmp_path, **options, **{"mfcc_best.n_mfcc": 2}
    )
    assert rows.value("mine") == rows.value("mfcc_best")


def test_textgrids_in_ipa_train_and_are_classified(cli, voices, tmp_path):
    for number, (speaker, paths) in enumerate(voices.items()):
        folder = tmp_path / ("new" if number == 2 else "data")
        folder.mkdir(exist_ok=True)
        for path in paths[:6]:
            wav = shutil.copy(path, folder / f"{path.stem}.{speaker}.wav")
            phones = map(str.split, path.with_suffix(".PHN").read_text().splitlines())
            spans = [(int(a) / 16000, int(b) / 16000, IPA.get(p, p)) for a, b, p in phones]
            grid, seconds = textgrid.Textgrid(), soundfile.info(wav).duration
            grid.addTier(textgrid.IntervalTier("wörter", [(0, seconds, "x")], 0, seconds))
            grid.addTier(textgrid.IntervalTier("laute", spans, 0, seconds))
            grid.save(str(wav.with_suffix(".TextGrid")), "long_textgrid", True)
    out, table = tmp_path / "out", tmp_path / "new.csv"
    options = {"labels": ",".join(IPA.values()), "tier": "laute", "speaker_pattern": r"\.(\w+)\."}
    rows = cli.experiment("vowels", tmp_path / "data", out, **QUICK | options | {"systems": "smp"})
    assert rows.value("smp") > 0.8
    assert len({row["speaker"] for row in read_csv(out / "decisions.csv")}) == 7
    assert "<b>" not in (out / "report.html").read_text("utf-8")

    broken = tmp_path / "broken.TextGrid"
    broken.write_text("not a TextGrid")
    grids = [broken, tmp_path / "new"]
    message = cli.refusal("classify", out / "models/smp", *grids, csv=table, tier="laute")
    assert "broken.TextGrid" in message
    tokens = read_csv(table)
    assert {row["label"] for row in tokens} == {"iː", "ɑ", "'=ũ<b>"}
    assert np.mean([row["label"] == row["predicted"] for row in tokens]) > 0.8


def test_synthetic_vowels_behind_kaldi_tables(cli, synthetic_corpus, tmp_path):
    cli("prepare", "vowels", synthetic_corpus, tmp_path / "data", labels="iy,aa")
    options = {"systems": "smp", "snrs": "clean", "unseen_snrs": "", "n_atoms": 4}
    assert (
        cli.experiment("vowels", tmp_path / "data", tmp_path / "out", **options).value("smp") > 0.9
    )


@pytest.mark.parametrize(("system", "speakers"), [("mfcc_gmm", 9), ("mfcc_gmm_mmi", 8)])
def test_words_of_few_speakers_are_refined_only_when_asked(
    cli, word_folders, tmp_path, system, speakers
):
    options = {"systems": system, "mmi_epochs": 1, "stage": "train"}
    cli("words", data_folder=word_folders, output_folder=tmp_path / "few", **options)
    assert ("MMI" in (tmp_path / "few/train_log.txt").read_text()) == system.endswith("_mmi")
    options["mmi_speakers"] = speakers
    cli("words", data_folder=word_folders, output_folder=tmp_path / "set", **options)
    assert ("MMI" in (tmp_path / "set/train_log.txt").read_text()) == (speakers <= 8)
