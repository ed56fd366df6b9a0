import shutil

import pytest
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
