"""Loading and pinning a pretrained embedding, on a small ECAPA and without a network."""

import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from speechbrain.inference.classifiers import EncoderClassifier
from torch.testing import assert_close

from smp_speechbrain import EmbeddingFrames, InputError, LogMel, PretrainedEmbedding, SpeechFrames
from smp_speechbrain.inference.description import build, describe
from smp_speechbrain.lobes.consent import consenting
from smp_speechbrain.lobes.frames import Excerpt
from tests.lobes.tiny_ecapa import save_tiny_ecapa
from tests.mixture.zoo import randn

WAVS, COMMIT = 0.1 * randn(2, 9000), "a" * 40


@pytest.fixture
def folder(tmp_path):
    return save_tiny_ecapa(tmp_path / "ecapa")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The hub's client, answering from a folder. It notes what it was asked for."""
    snapshot, asked = save_tiny_ecapa(tmp_path / COMMIT), []

    def download(source, revision):
        asked.append((source, revision))
        if source != "someone/ecapa":
            raise OSError("no such repository")
        return snapshot

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda _, name: str(snapshot / name)
    )
    return asked


def test_embeddings_are_those_of_speechbrain(folder):
    overrides = {"pretrained_path": str(folder)}
    theirs = EncoderClassifier.from_hparams(str(folder), overrides=overrides).encode_batch(WAVS)
    assert_close(PretrainedEmbedding(folder)(WAVS), torch.nn.functional.normalize(theirs[:, 0]))


def test_a_changed_yaml_is_refused_before_it_runs(folder, tmp_path):
    saved = describe(PretrainedEmbedding(folder), [])
    with open(folder / "hyperparams.yaml", "a") as file:
        file.write(f"\nran: !apply:os.mkdir ['{tmp_path / 'ran'}']\n")
    with pytest.raises(InputError, match="not those that the model was trained with"):
        build(saved, [])
    assert not (tmp_path / "ran").exists()
    PretrainedEmbedding(folder)
    assert (tmp_path / "ran").exists()


def test_changed_weights_are_refused(folder):
    saved = describe(PretrainedEmbedding(folder), [])
    save_tiny_ecapa(folder, seed=1)
    with pytest.raises(InputError, match="not those that the model was trained with"):
        build(saved, [])


def test_a_moved_folder_is_found_through_the_environment(folder, tmp_path, monkeypatch):
    module = PretrainedEmbedding(folder)
    saved, expected = describe(module, []), module(WAVS)
    shutil.move(folder, tmp_path / "moved")
    with pytest.raises(InputError, match="SMP_EMBEDDING_FOLDER"):
        build(saved, [])
    monkeypatch.setenv("SMP_EMBEDDING_FOLDER", str(tmp_path / "moved"))
    assert_close(build(saved, [])(WAVS), expected)


def test_a_hub_model_is_pinned_to_its_commit(hub, tmp_path, monkeypatch):
    saved = describe(PretrainedEmbedding("someone/ecapa"), [])
    monkeypatch.chdir(tmp_path)
    save_tiny_ecapa(tmp_path / "someone/ecapa", seed=1)  # a folder of that name does not count
    build(saved, [])
    assert hub == [("someone/ecapa", None), ("someone/ecapa", COMMIT)]
    with pytest.raises(InputError, match="cannot be downloaded"):
        PretrainedEmbedding("someone/else")


def test_naming_a_hub_model_gives_no_consent_to_another_revision(hub):
    with consenting(["someone/ecapa"]):
        PretrainedEmbedding("someone/ecapa", COMMIT)
        for source, revision in (("someone/ecapa", "refs/pr/1"), ("someone/else", COMMIT)):
            with pytest.raises(InputError, match="allow_code"):
                PretrainedEmbedding(source, revision)
    assert hub == [("someone/ecapa", COMMIT)]


def test_unsuitable_sources_are_explained(folder, tmp_path):
    with pytest.raises(InputError, match="takes audio at 16000 Hz"):
        PretrainedEmbedding(folder, sample_rate=8000)
    with pytest.raises(InputError, match=r"has no hyperparams\.yaml"):
        PretrainedEmbedding(tmp_path)
    (folder / "embedding_model.ckpt").write_bytes(b"cut short")
    with pytest.raises(InputError, match="cannot load it as an embedding"):
        PretrainedEmbedding(folder)


def test_the_level_and_long_pauses_do_not_count(folder):
    front_end = EmbeddingFrames(SpeechFrames(LogMel), PretrainedEmbedding(folder))

    def embedding(gain, pause):
        samples = np.pad(gain * WAVS[0].numpy(), pause)
        return front_end([Excerpt(samples)]).extras["embedding"]

    assert_close(embedding(1.0, 8000), embedding(0.01, 80000), atol=2e-3, rtol=0)
    assert front_end([Excerpt(np.zeros(3, np.float32))]).extras["embedding"].isfinite().all()
