"""wav2vec 2.0 as a front end, on a tiny encoder with random weights and without a network."""

import copy
import json
import shutil
import subprocess
import sys
from fractions import Fraction

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC, Wav2Vec2Model
from transformers.models.wav2vec2 import modeling_wav2vec2

from smp_speechbrain import Batch, DiscriminantProjection, InputError, Wav2Vec2Layers
from smp_speechbrain.errors import CannotLoad
from smp_speechbrain.inference.description import build, describe, fingerprint
from smp_speechbrain.inference.storage import load_system
from smp_speechbrain.lobes import wav2vec2
from tests.mixture.every_module import save_tiny_wav2vec2
from tests.mixture.zoo import randn

WAVS = 0.3 + 0.01 * randn(2, 4000)
SYSTEMS = ("wav2vec2_ubm", "wav2vec2_malcomx")
LARGE_STYLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}


@pytest.fixture
def folder(tmp_path):
    return save_tiny_wav2vec2(tmp_path / "encoder")


def rebuilt(module):
    return build(describe(module, []), [])


@pytest.mark.parametrize("normalises", [True, False])
@pytest.mark.parametrize("style", [{}, LARGE_STYLE], ids=["base", "large"])
def test_frames_are_the_hidden_states_of_transformers(tmp_path, style, normalises):
    save_tiny_wav2vec2(tmp_path, **style)
    extractor = Wav2Vec2FeatureExtractor(do_normalize=normalises)
    extractor.save_pretrained(tmp_path)
    inputs = extractor(list(WAVS.numpy()), sampling_rate=16000, return_tensors="pt").input_values
    states = Wav2Vec2Model.from_pretrained(tmp_path)(
        inputs, output_hidden_states=True
    ).hidden_states
    for first, last in [(0, 0), (1, 1), (2, 4), (0, 6)]:
        found = Wav2Vec2Layers(tmp_path, first, last)(WAVS)
        expected = torch.cat(states[first : last + 1], 2)
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("size", [3599, 3600, 3919, 9000])
def test_pieces_keep_the_frame_times_and_do_not_hear_each_other(folder, size):
    wavs, whole = randn(1, size), Wav2Vec2Layers(folder, piece_seconds=None)
    found = Wav2Vec2Layers(folder, piece_seconds=0.2)(wavs)
    assert found.shape == whole(wavs).shape
    n_first = {3599: 10, 3600: 5, 3919: 5, 9000: 9}[size]
    first_piece = wavs if n_first == found.shape[1] else wavs[:, : 320 * n_first + 80]
    torch.testing.assert_close(found[:, :n_first], whole(first_piece))


def test_upper_layers_are_not_run(folder, monkeypatch):
    block, calls = modeling_wav2vec2.Wav2Vec2EncoderLayer, []
    forward = block.forward
    monkeypatch.setattr(block, "forward", lambda *a, **k: calls.append(1) or forward(*a, **k))
    Wav2Vec2Layers(folder, 1, 2)(WAVS)
    assert len(calls) == 2


def test_copies_share_one_encoder_that_is_read_on_first_use(folder, monkeypatch):
    read, reads = wav2vec2._read_weights, []
    monkeypatch.setattr(wav2vec2, "_read_weights", lambda path: reads.append(path) or read(path))
    layers = Wav2Vec2Layers(folder)
    name = fingerprint(layers)
    assert not reads
    random_state, expected = torch.get_rng_state(), layers(WAVS)
    assert torch.equal(random_state, torch.get_rng_state())
    for other in (copy.deepcopy(layers).train(), rebuilt(layers)):
        assert torch.equal(other(WAVS), expected)
    assert len(reads) == 1 and not layers.state_dict() and fingerprint(layers) == name


def test_the_shortest_waveform_gets_a_frame(folder):
    assert Wav2Vec2Layers(folder)(WAVS[:, :1]).isfinite().all(2).tolist() == [[True], [True]]


def test_older_weight_files_with_a_head_are_read_as_tensors_only(folder):
    expected = Wav2Vec2Layers(folder)(WAVS)
    state = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor.clone()
        for name, tensor in Wav2Vec2ForCTC.from_pretrained(folder).state_dict().items()
    }
    (folder / "model.safetensors").unlink()
    torch.save(state, folder / "pytorch_model.bin")
    assert torch.equal(Wav2Vec2Layers(folder)(WAVS), expected)
    torch.save(state | {"note": Fraction(1, 2)}, folder / "pytorch_model.bin")
    with pytest.raises(CannotLoad, match="more than tensors"):
        Wav2Vec2Layers(folder)(WAVS)


def test_code_that_a_configuration_names_is_ignored(folder):
    expected = Wav2Vec2Layers(folder)(WAVS)
    config = json.loads((folder / "config.json").read_text())
    config |= {"auto_map": {"AutoModel": "own.Model"}, "attn_implementation": "own"}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text("raise SystemExit")
    assert torch.equal(Wav2Vec2Layers(folder)(WAVS), expected)


def test_loading_says_nothing(folder):
    code = (
        "import sys, torch, smp_speechbrain as smp; "
        "smp.Wav2Vec2Layers(sys.argv[1])(torch.ones(1, 800))"
    )
    done = subprocess.run([sys.executable, "-c", code, folder], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_folder_is_made_absolute_and_may_move(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    layers = Wav2Vec2Layers("encoder")
    assert layers.settings()["source"] == str(folder)
    expected, moved = layers(WAVS), folder.rename("moved")
    with pytest.raises(CannotLoad, match="SMP_WAV2VEC2_FOLDER"):
        rebuilt(layers)
    monkeypatch.setenv("SMP_WAV2VEC2_FOLDER", str(moved))
    assert torch.equal(rebuilt(layers)(WAVS), expected)
    save_tiny_wav2vec2(moved, seed=1)
    with pytest.raises(CannotLoad, match="not those"):
        rebuilt(layers)


def test_changed_preprocessing_is_refused(folder):
    layers = Wav2Vec2Layers(folder)
    Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    with pytest.raises(CannotLoad, match="not those"):
        layers(WAVS)


def test_a_hub_model_stays_at_its_first_commit(tmp_path, monkeypatch):
    """The hub is offline here, so its client answers from a cache that this test fills."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--somebody--tiny"

    def publish(commit, seed):
        save_tiny_wav2vec2(repository / "snapshots" / commit, seed)
        Wav2Vec2FeatureExtractor().save_pretrained(repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)

    publish("a" * 40, seed=0)
    layers = Wav2Vec2Layers("somebody/tiny")
    publish("b" * 40, seed=1)
    assert rebuilt(layers).settings()["revision"] == "a" * 40
    assert not torch.equal(rebuilt(layers)(WAVS), Wav2Vec2Layers("somebody/tiny")(WAVS))
    shutil.rmtree(repository)
    with pytest.raises(CannotLoad, match="Check the name and the network"):
        rebuilt(layers)


def test_mistakes_are_explained(folder, monkeypatch):
    for arguments, message in [
        ({"sample_rate": 8000}, "16000 Hz, not 8000 Hz"),
        ({"hop_length": 10}, "every 20 ms"),
        ({"last_layer": 7}, "has 6 layers"),
        ({"first_layer": 3, "last_layer": 2}, "last_layer must be"),
        ({"source": folder / "absent"}, "is not a folder"),
        ({"source": folder.parent}, "has no config.json"),
    ]:
        with pytest.raises(InputError, match=message):
            Wav2Vec2Layers(**{"source": folder} | arguments)
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(CannotLoad, match="is damaged"):
        Wav2Vec2Layers(folder)(WAVS)
    (folder / "config.json").write_text('{"model_type": "whisper"}')
    with pytest.raises(CannotLoad, match="whisper"):
        Wav2Vec2Layers(folder)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(CannotLoad, match=r"smp_speechbrain\[wav2vec2\]"):
        Wav2Vec2Layers(folder)


def three_classes(n_frames, width):
    labels = torch.arange(n_frames) % 3
    noise = randn(n_frames, width) * torch.linspace(1, 3, width)
    return Batch.from_rows(noise + randn(3, width, seed=1)[labels], labels)


def test_without_shrinkage_the_projection_is_lda():
    batch = three_classes(600, 10)
    projection = DiscriminantProjection(2, generic=1e-6, ridge=1e-6).fit_batches([batch])
    expected = LinearDiscriminantAnalysis().fit_transform(batch.frames, batch.labels)
    found = projection.transform(batch).frames
    torch.testing.assert_close(
        found.abs(), torch.tensor(expected).float().abs(), rtol=0.01, atol=0.01
    )


@pytest.mark.parametrize("n_frames", [3, 30, 3000])
def test_three_classes_give_more_than_two_features(n_frames):
    projection = DiscriminantProjection(12).fit_batches([three_classes(n_frames, 40)])
    features = projection.transform(three_classes(300, 40)).frames
    assert torch.linalg.matrix_rank(features) == 12


def test_frames_of_weight_zero_do_not_shape_the_projection():
    speech = three_classes(300, 10)
    silence = Batch.from_rows(9 * speech.frames, speech.labels, torch.zeros(300))
    alone, both = (DiscriminantProjection(4).fit_batches(b) for b in ([speech], [speech, silence]))
    torch.testing.assert_close(alone.transform(speech).frames, both.transform(speech).frames)


@pytest.fixture(scope="module")
def run(cli, synthetic_corpus, tmp_path_factory):
    """The encoder's folder, the models' folder, and the results of training both systems."""
    root = tmp_path_factory.mktemp("wav2vec2")
    encoder = save_tiny_wav2vec2(root / "encoder")
    options = {"systems": ",".join(SYSTEMS), "wav2vec2_source": encoder, "n_discriminants": 24}
    rows = cli.experiment("speakers", synthetic_corpus, root / "out", **options)
    return encoder, root / "out/models", rows


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_trained_system_names_its_encoder_and_does_not_hold_it(run, system):
    encoder, models, rows = run
    assert rows.value(system) > 0.4  # chance is one in eight
    content = torch.load(models / system / "model.ckpt", weights_only=True)
    settings = content["parts"]["front_end"]["settings"]["module"]["settings"]
    assert settings["source"] == str(encoder) and settings["revision"].startswith("sha256:")
    assert content["foreign"] is None
    saved = (models / system / "model.ckpt").read_bytes()
    matrices = [w for w in load_file(encoder / "model.safetensors").values() if w.dim() == 2]
    assert not any(matrix.numpy().tobytes() in saved for matrix in matrices)


@pytest.mark.parametrize("system", SYSTEMS)
def test_identify_and_enroll_need_no_allow_code(run, system, cli, voices, tmp_path):
    model = shutil.copytree(run[1] / system, tmp_path / "model")
    speaker, paths = next(iter(voices.items()))
    assert cli("identify", model, paths[1], "--json").records[0]["best"] == speaker
    cli("enroll", model, "newcomer", paths[-1])
    assert cli("identify", model, paths[-1], "--json").records[0]["best"] == "newcomer"


def test_a_saved_system_refuses_changed_weights(run, cli, speaker_recording):
    encoder, model = run[0], run[1] / SYSTEMS[0]
    try:
        save_tiny_wav2vec2(encoder, seed=1)
        assert "not those" in cli.refusal("identify", model, speaker_recording[1])
        with pytest.raises(CannotLoad):
            load_system(model)
    finally:
        save_tiny_wav2vec2(encoder)
    cli("identify", model, speaker_recording[1])
