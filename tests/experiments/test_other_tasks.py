import shutil

import pytest
import soundfile
import soxr
import torch
from hyperpyyaml import load_hyperpyyaml


def test_only_models_of_order_notice_shuffling(trained):
    _, rows = trained("anomalies")
    assert rows.column("condition") >= {"shuffle", "local_shuffle", "splice", "swap"}
    assert rows.value("mfcc_gmm", "shuffle", "auc") == pytest.approx(0.5, abs=0.03)
    for system in ("frame_distance", "mfcc_malcom", "mfcc_malcomx", "detector"):
        assert rows.value(system, "shuffle", "auc") > 0.9


def test_shuffling_leaves_the_gmm_score_unchanged(trained, speaker_recording):
    from smp_speechbrain import Batch, Recognizer

    recognizer = Recognizer.from_hparams(trained("anomalies")[0] / "models/mfcc_gmm")
    frames = recognizer._features(recognizer.load_audio(speaker_recording[1])).frames
    order = torch.randperm(len(frames), generator=torch.Generator().manual_seed(0))
    both = Batch.from_padded(torch.stack([frames, frames[order]]))
    orderly, shuffled = recognizer.system.inspect(both)
    assert shuffled.score == pytest.approx(orderly.score, rel=1e-5)


def test_the_threshold_gives_the_false_alarms_that_were_asked_for(cli, voices, tmp_path):
    people = tmp_path / "people"
    for number, own in enumerate(list(voices.values())[:6], 1):
        folder = people / ("train" if number <= 5 else "test") / f"person{number}"
        folder.mkdir(parents=True)
        for take, path in enumerate(own[:4]):
            shutil.copy(path, folder / f"{take}.wav")
    paths = sorted(people.glob("train/person5/*.wav"))  # the speaker who is kept out of training
    minutes, counts = sum(soundfile.info(path).duration for path in paths) / 60, []
    for a_minute in (0, 30):
        out = tmp_path / str(a_minute)
        options = {"systems": "frame_distance", "false_alarms": a_minute}
        rows = cli.experiment("anomalies", people, out, **options)
        found = cli("inspect", out / "models/frame_distance", *paths, "--json")
        counts.append(sum(len(record["spans"]) for record in found.records))
        assert "not for finding cuts" in found.err
    assert counts[0] == 0 and 20 <= counts[1] / minutes <= 30.5
    tested = sorted(people.glob("test/*/*.wav"))
    records = cli("inspect", out / "models/frame_distance", *tested, "--json").records
    rate = (
        60 * sum(len(r["spans"]) for r in records) / sum(soundfile.info(p).duration for p in tested)
    )
    assert rows.value("frame_distance", metric="false_alarms_a_minute") == pytest.approx(rate, 0.02)


def test_pieces_are_fewer_than_units(trained):
    _, rows = trained("units")
    for system in ("mfcc_kmeans", "mfcc_malcomx"):
        units, pieces = (rows.value(system, c, "tokens_per_second") for c in ("units", "pieces"))
        assert 0 < pieces < units < 100
        assert 0.1 < rows.value(system, "units", "pnmi") < 1


def test_atoms_fit_with_and_without_labels(cli, people, tmp_path):
    flat = tmp_path / "flat"
    flat.mkdir()
    for path in people.rglob("*.wav"):
        shutil.copy(path, flat / f"{path.parent.name}{path.name}")
    wavs, feats = torch.randn(1, 8000, generator=torch.Generator().manual_seed(0)), []
    for i, (data, use_labels) in enumerate([(people, True), (people, False), (flat, True)]):
        out = tmp_path / f"!new: <José> #{i}"
        options = {"n_mels": 24, "n_atoms": 6, "use_labels": use_labels}
        printed = cli("atoms", data_folder=data, output_folder=out, **options).out
        assert printed.strip() == (out / "features.yaml").read_text("utf-8").strip()
        assert len((out / "atoms.csv").read_text("utf-8").splitlines()) == 1 + 6
        feats.append(load_hyperpyyaml(printed)["compute_features"](wavs))
    labelled, ignored, unlabelled = feats
    assert labelled.shape == (1, 51, 6) and not torch.allclose(labelled, unlabelled, atol=0.1)
    torch.testing.assert_close(ignored, unlabelled)
    cli("features", out, flat, tmp_path / "ark")
    assert len((tmp_path / "ark/feats.scp").read_text().splitlines()) == 12


def test_phones_are_found_for_converted_and_resampled_timit(cli, voices, tmp_path):
    values = []
    for suffix, rate in ((".WAV", 16000), (".WAV.wav", 32000)):
        data = tmp_path / str(rate)
        for speaker, [path, *_] in list(voices.items())[:4]:
            (data / speaker).mkdir(parents=True)
            samples = soxr.resample(soundfile.read(path)[0], 16000, rate)
            soundfile.write(data / speaker / f"{path.stem}{suffix}", samples, rate)
            shutil.copy(path.with_suffix(".PHN"), data / speaker)
        options = {"systems": "mfcc_kmeans", "n_components": 8, "vocab_size": 16}
        rows = cli.experiment("units", data, tmp_path / "out", **options)
        values.append(rows.value("mfcc_kmeans", "units", "pnmi"))
    assert values[1] == pytest.approx(values[0], abs=0.05)


def test_splices_follow_a_change_of_speakers(cli, people, tmp_path):
    data = tmp_path / "data"
    for side, names in (("train", ["anna"]), ("test", ["ben", "cleo"])):
        (data / side).mkdir(parents=True)
        paths = {f"{n}{p.stem}": p for n in names for p in sorted((people / n).iterdir())}
        (data / side / "wav.scp").write_text("".join(f"{k} {p}\n" for k, p in paths.items()))

    def run(out, speaker_of):
        (data / "test/utt2spk").write_text("".join(f"{k} {speaker_of(k)}\n" for k in paths))
        cli.experiment("anomalies", data, tmp_path / out, systems="frame_distance")
        return set((tmp_path / out / "work/features").iterdir())

    before = run("out", lambda key: key[:-1])
    assert run("out", lambda key: "one") > before
