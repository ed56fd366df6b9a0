"""Models that a release saved must keep opening, and keep giving the same scores.

Each archive holds tiny models trained on synthetic speech, and what they made of `SIGNAL`. An
archive is never written again. To add one for a new format, run this file.
"""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from smp_speechbrain import SMPFeatures
from smp_speechbrain.dataio.saved import FORMAT_VERSION
from smp_speechbrain.inference.storage import load_system
from smp_speechbrain.lobes.frames import Excerpt

ARCHIVES = Path(__file__).with_name("formats")
TIME = np.arange(12000) / 16000
SIGNAL = (
    np.sin(900 * TIME + 400 * TIME**2) ** 9 * np.sin(9 * TIME) + 0.01 * np.sin(3e4 * TIME**2)
).astype(np.float32)
SMALL = {"n_mels": 8, "n_mfcc": 4, "n_components": 2, "number_of_epochs": 2}
RUNS = {
    "vowels": SMALL
    | {
        "systems": "mfcc_gmm,smp_paper,smp,lda,smp_segment,smp_hmm",
        "labels": "iy,aa",
        "snrs": "clean",
        "unseen_snrs": "",
        "n_atoms": 3,
        "n_frames": 3,
        "n_clusters": 1,
    },
    "speakers": SMALL | {"systems": "mfcc_gmm,mfcc_ubm,smp_malcomx", "n_atoms": 4},
    "words": SMALL | {"systems": "mfcc_malcom,mfcc_malcomx,mfcc_hmm"},
    "anomalies": SMALL | {"n_cue_components": 1},
    "units": SMALL | {"vocab_size": 8},
    "atoms": {"n_mels": 8, "n_atoms": 4},
}


def outputs(folder):
    system = load_system(folder)
    batch = system.features([Excerpt(SIGNAL)])
    if system.task == "anomalies":
        return [system.inspect(batch)[0].score, system.threshold.item()]
    if system.task == "units":
        return system.tokenize(batch)[0]
    if system.task == "atoms":
        features = SMPFeatures(**RUNS["atoms"], atoms_file=folder / "compute_features.ckpt")
        return [
            *batch.frames[20].tolist(),
            *features(torch.from_numpy(SIGNAL)[None])[0, 20].tolist(),
        ]
    if "speech_seconds" in batch.extras:  # SIGNAL is no speech, and would get no scores
        batch = batch.with_extras(speech_seconds=torch.ones(1))
    return [*system.log_posteriors(batch)[0].tolist(), system.identify(batch)[0].score]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_saved_models_give_their_scores(version, tmp_path):
    with zipfile.ZipFile(ARCHIVES / f"{version}.zip") as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert len(expected) >= 19
    for name, values in expected.items():
        assert outputs(tmp_path / name) == pytest.approx(values, rel=1e-2, abs=2e-2), name


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", ["mfcc_ubm", "smp_malcomx"])
def test_saved_speaker_models_still_enrol(cli, speaker_recording, tmp_path, version, name):
    with zipfile.ZipFile(ARCHIVES / f"{version}.zip") as archive:
        archive.extractall(tmp_path)
    model, path = tmp_path / "speakers" / name, speaker_recording[1]
    first = cli("list", model).out.split()[0]
    before = cli("verify", model, first, path, "--json").records
    cli("enroll", model, "new", path)
    assert cli("identify", model, path, "--json").records[0]["best"] == "new"
    assert cli("verify", model, first, path, "--json").records == before


def write_archive(scratch):
    from smp_speechbrain.dataio.synthetic import write_corpus
    from smp_speechbrain.experiments.run import run_experiment

    corpus, expected = write_corpus(scratch / "corpus", n_speakers=4, seconds=1.0), {}
    with zipfile.ZipFile(ARCHIVES / f"{FORMAT_VERSION}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
        for task, options in RUNS.items():
            data = words_from(corpus, scratch / "speech") if task == "words" else corpus
            run_experiment(task, data, scratch / task, **options)
            for path in sorted((scratch / task).glob("**/hyperparams.yaml")):
                if path.parts[-3] == "background":
                    continue
                name = f"{task}/{path.parent.name}"
                expected[name] = outputs(path.parent)
                for file in (*path.parent.glob("*.ckpt"), path):
                    archive.write(file, f"{name}/{file.name}")
        archive.writestr("expected.json", json.dumps(expected, indent=1))


def words_from(corpus, folder):
    """Two sentence kinds stand in for two words."""
    for path in corpus.rglob("S[AI]*.WAV"):
        (folder / path.stem[:2]).mkdir(parents=True, exist_ok=True)
        (folder / path.stem[:2] / f"{path.parent.name}_{path.name}").write_bytes(path.read_bytes())
    return folder


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_archive(Path(name))
