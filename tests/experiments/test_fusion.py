"""`embedding` and `smp_fusion` from the command line, on a small ECAPA with random weights."""

import shutil

import numpy as np
import pytest
import soundfile
import soxr

from smp_speechbrain import Recognizer
from smp_speechbrain.inference.storage import load_system
from smp_speechbrain.lobes import embedding

SYSTEMS = ("embedding", "smp_fusion")


@pytest.fixture(scope="module")
def options(voices, embedding_source, tmp_path_factory):
    data = tmp_path_factory.mktemp("people")
    for name, paths in list(voices.items())[::3]:
        (data / name).mkdir()
        for path in paths[:4]:
            shutil.copy(path, data / name)
    return {"data_folder": data, "embedding_source": embedding_source}


@pytest.fixture(scope="module")
def models(cli, options, tmp_path_factory):
    """Stage by stage, so that each loads the last one's model, which needs no further consent."""
    out = tmp_path_factory.mktemp("fusion")
    for stage in ("features", "background", "enrol", "score", "report"):
        cli("speakers", output_folder=out, systems=",".join(SYSTEMS), stage=stage, **options)
    return out / "models"


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_model_folder_alone_cannot_run_an_embedding(cli, models, voices, system, monkeypatch):
    monkeypatch.setattr(embedding, "_loaded", lambda *_: pytest.fail("the YAML was run"))
    path = next(iter(voices.values()))[0]
    for words in (["identify", models / system, path], ["list", models / system]):
        assert "--allow_code" in cli.refusal(*words)


@pytest.mark.parametrize("system", SYSTEMS)
def test_it_enrols_identifies_and_verifies(cli, models, voices, system, tmp_path):
    model, path = shutil.copytree(models / system, tmp_path / "model"), list(voices.values())[4][0]
    flags = "--json", "--allow_code", "--threshold=0.5"  # a random network is never very sure
    [before] = cli("identify", model, path, *flags).records
    cli("enroll", model, "new", path, "--allow_code")
    [after] = cli("identify", model, path, *flags).records
    assert after["best"] == "new" and after["score"] > before["score"]
    assert after["known"] or system == "embedding"
    [verdict] = cli("verify", model, "new", path, *flags).records
    assert verdict["accepted"] and verdict["score"] == pytest.approx(after["score"], abs=0.01)
    recognizer = Recognizer.from_hparams(model)
    assert recognizer.encode_batch(recognizer.load_audio(path)[None]).shape == (1, 1, 16)
    soundfile.write(tmp_path / "tone.wav", np.sin(np.arange(16000)), 16000)
    assert recognizer.identify_file(tmp_path / "tone.wav").reason == "no speech"


def test_fusion_starts_from_the_shipped_background(models):
    spectral = load_system(models / "smp_fusion", allow_code=True).model.spectral
    assert hasattr(getattr(spectral, "background", spectral), "narrow")


def test_a_system_from_scratch_is_fused_too(cli, options, tmp_path):
    small = {
        "systems": "smp_fusion",
        "n_atoms": 12,
        "n_mels": 40,
        "embedding_source": options["embedding_source"],
    }
    rows = cli.experiment("speakers", options["data_folder"], tmp_path, **small)
    assert rows.value("smp_fusion") == 1
    spectral = load_system(tmp_path / "models/smp_fusion", allow_code=True).model.spectral
    assert spectral.transform.n_atoms == 12


def test_a_corpus_at_8_khz_is_accepted(cli, options, tmp_path):
    data = shutil.copytree(options["data_folder"], tmp_path / "data")
    for path in data.glob("*/*"):
        soundfile.write(
            path, soxr.resample(soundfile.read(path)[0], 16000, 8000), 8000, format="WAV"
        )
    source = options["embedding_source"]
    cli.experiment("speakers", data, tmp_path / "out", systems="embedding", embedding_source=source)
    found = cli("identify", tmp_path / "out/models/embedding", path, "--json", "--allow_code")
    assert found.records[0]["reason"] in (None, "no match")


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_embedding_judges_which_clusters_are_one_voice(models, voices, system):
    recognizer, heard = Recognizer.from_hparams(models / system), []
    for name in list(recognizer.labels):
        recognizer.system.remove(name)
    recognizer.system.front_end.encoder.register_forward_hook(lambda *call: heard.append(call))
    first, *_, last = voices.values()
    turns = [np.concatenate([soundfile.read(p)[0] for p in own[:3]]) for own in (first, last)]
    one, two = recognizer.diarize(np.concatenate(turns), 16000, n_speakers=2).turns
    assert one.end - 0.3 < len(turns[0]) / 16000 < two.start + 0.3
    heard.clear()
    recognizer.diarize(np.concatenate(turns), 16000)
    assert len(heard) >= 2
