"""CUDA agrees with the CPU, with TF32 on and under autocast."""

import copy
import warnings
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from speechbrain.lobes.features import MFCC
from torch.testing import assert_close

import smp_speechbrain as smp
from smp_speechbrain.dataio.audio import read_audio
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.inference.storage import load_system
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.module import full_precision
from tests.brains.training import train
from tests.lobes.tiny_ecapa import save_tiny_ecapa
from tests.mixture.every_module import save_tiny_wav2vec2
from tests.mixture.zoo import MODELS, fitted, randn, scores, sequences

DEVICE = "cuda:0"
DATA, WAVS, LENGTHS = sequences(), randn(3, 8000), torch.tensor([1.0, 0.6, 0.3])
SMALL = {"n_components": 8, "number_of_epochs": 2}
TASKS = {
    "speakers": SMALL | {"n_atoms": 24, "map_epochs": 2},
    "vowels": {"labels": "iy,ae,aa,uw", "n_atoms": 6, "number_of_epochs": 2, "mmi_epochs": 2},
    "words": SMALL | {"n_states": 3, "n_atoms": 6},
    "anomalies": SMALL,
    "units": SMALL | {"vocab_size": 32},
}
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True, params=[False, True], ids=["tf32", "autocast"])
def low_precision(request):
    matmul = torch.backends.cuda.matmul
    before, matmul.allow_tf32 = matmul.allow_tf32, True
    with torch.autocast("cuda", enabled=request.param):
        yield
    matmul.allow_tf32 = before


def assert_agree(on_gpu, on_cpu):
    assert on_gpu.device == torch.device(DEVICE)
    assert_close(on_gpu.cpu(), on_cpu, rtol=1e-4, atol=1e-2)


@contextmanager
def synchronisations():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "called a synchronizing")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield caught
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", MODELS)
def test_models_train_and_score(name):
    model, data = fitted(name, DATA), DATA.to(DEVICE)
    expected = scores(name, model, DATA)
    through_brain = train(name, 1, run_opts={"device": DEVICE})
    assert_agree(scores(name, model.to(DEVICE), data), expected)
    assert_agree(scores(name, fitted(name, data), data), expected)
    assert_agree(scores(name, through_brain, data), scores(name, train(name, 1), DATA))


@pytest.mark.parametrize("name", ["classifier", "smp", "smp_hmm"])
def test_refinement(name):
    batch, found = replace(DATA, labels=torch.arange(12) // 4), []
    for device in (DEVICE, "cpu"):
        model = fitted(name, batch)
        brain = smp.MMIBrain(
            {"model": model}, lambda steps: torch.optim.SGD(steps, 0.01), None, {"device": device}
        )
        brain.fit(range(1, 3), [batch], [batch], progressbar=False)
        found.append(scores(name, model, batch.to(device)))
    assert_agree(*found)


def test_noise_compensation():
    batch = smp.Batch.from_rows(DATA.frames.log_softmax(1), DATA.labels[DATA.sequence])
    model = fitted("smp", batch.with_extras(noise=torch.full_like(batch.frames, -20)))
    noisy = batch.with_extras(noise=torch.full_like(batch.frames, -5))
    expected = model.class_scores(noisy)
    assert_agree(model.to(DEVICE).class_scores(noisy.to(DEVICE)), expected)


def test_features_fit_and_pass_gradients():
    features = smp.SMPFeatures(True, True, True, n_atoms=12, n_frames=3).to(DEVICE)
    on_cpu = copy.deepcopy(features.fit(WAVS.to(DEVICE), LENGTHS)).cpu()
    found = features(WAVS.to(DEVICE), LENGTHS)
    assert_agree(found, on_cpu(WAVS, LENGTHS))
    found.square().mean().backward()
    assert features.atoms.steps.grad.abs().amax(0).min() > 0


@pytest.mark.parametrize(
    "build",
    [
        lambda: smp.SpeechFrames(smp.LogMel, remove_mean=True, n_frames=3),
        lambda: smp.SpeechFrames(MFCC),
        lambda: smp.TokenSpectra(estimate_noise=True, warp_doubt=0.06, voice_seconds=1.0),
        lambda: smp.TokenCepstra(MFCC, n_frames=5, pitch_warp=0.25),
    ],
)
def test_front_ends(build):
    excerpts = [Excerpt(wav.numpy(), 0.1, 0.3) for wav in WAVS]
    expected = build()(excerpts).tensors()
    for name, value in build().to(DEVICE)(excerpts).tensors().items():
        assert_agree(value, expected[name])


def test_paths_tokens_and_alignments():
    feats, lengths = DATA.pad(DATA.frames), DATA.n_frames / DATA.n_frames.max()
    model, hmm, on_gpu = fitted("malcomx", DATA), fitted("hmm", DATA), feats.to(DEVICE)
    lobe, tokenizer = smp.PathFeatures(model), smp.SpeechTokenizer(model, 16).fit(feats, lengths)
    path, pieces = lobe(feats, lengths), tokenizer(feats, lengths)
    states = hmm.align(feats, DATA.labels, lengths)
    assert_agree(lobe.to(DEVICE)(on_gpu, lengths), path)
    assert_agree(hmm.to(DEVICE).align(on_gpu, DATA.labels, lengths), states)
    assert tokenizer.to(DEVICE)(on_gpu, lengths) == pieces


def test_path_ascent_does_not_synchronise():
    model = fitted("malcomx", DATA).to(DEVICE)
    with full_precision():
        [(_, _, problem)] = model.problems(DATA.to(DEVICE))
        with synchronisations() as caught:
            problem.posterior(5, 2)
            problem.best_path(5)
            assert not caught
            problem.weights.sum().item()
            assert caught


@pytest.mark.parametrize("name", ["diagonal", "full", "classifier", "smp"])
def test_e_step_chunks_do_not_synchronise(name, monkeypatch):
    model, counts = fitted(name, DATA).to(DEVICE), []
    for size in (2**20, 2**20, 512):  # the first call warms up
        monkeypatch.setattr(kernels, "chunk_size", lambda *_, size=size: size)
        batch = sequences(size=120).to(DEVICE)
        with synchronisations() as caught:
            model.accumulate(batch)
        counts.append(len(caught))
    assert counts[1] == counts[2]


def test_a_cast_network_moves_without_rounding():
    features = smp.SMPFeatures(n_atoms=12).fit(WAVS)
    expected = features(WAVS)
    found = features.to(DEVICE, torch.float16)(WAVS.to(DEVICE))
    assert_close(found.cpu(), expected.half(), rtol=2e-3, atol=2e-3)
    assert torch.equal(features.cpu().float()(WAVS), expected)


def decision_values(system, samples):
    batch = system.features([Excerpt(samples)])
    if system.task == "anomalies":
        return system.inspect(batch)[0].frame_scores
    if system.task == "units":
        return torch.tensor(system.tokenize(batch))
    return system.log_posteriors(batch).cpu()


@pytest.mark.parametrize("task", TASKS)
def test_shipped_systems_train_here_and_load_anywhere(
    task, cli, synthetic_corpus, word_folders, speaker_recording, tmp_path
):
    systems = [*Settings(task, {}).shipped_systems(), *["smp_mmi"] * (task == "vowels")]
    data = word_folders if task == "words" else synthetic_corpus
    options = TASKS[task] | {"systems": ",".join(systems), "device": "cuda"}
    if task == "speakers":
        options["wav2vec2_source"] = save_tiny_wav2vec2(tmp_path / "encoder")
        options["embedding_source"] = save_tiny_ecapa(tmp_path / "ecapa")
    cli.experiment(task, data, tmp_path, **options)
    samples = read_audio(speaker_recording[1], 16000)
    for name in systems:
        on_gpu, on_cpu = (
            decision_values(load_system(tmp_path / "models" / name, device, True), samples)
            for device in (DEVICE, "cpu")
        )
        assert_close(on_gpu, on_cpu, rtol=1e-3, atol=1e-2, msg=lambda text, n=name: f"{n}: {text}")


def test_recognizer_enrols_verifies_and_saves(speaker_model, voices, tmp_path):
    paths, found = next(iter(voices.values())), []
    for device in (DEVICE, "cpu"):
        recognizer = smp.Recognizer.from_hparams(speaker_model, run_opts={"device": device})
        recognizer.enroll_files("again", paths[:2])
        recognizer.system.remove(recognizer.labels[1])
        recognizer.save(tmp_path)
        assert load_system(tmp_path).labels == recognizer.labels
        posteriors, same = (
            recognizer.classify_file(paths[2])[0],
            recognizer.verify_files(*paths[:2]),
        )
        found.append((posteriors, same[0], recognizer.encode_batch(WAVS.to(device), LENGTHS)))
    for on_gpu, on_cpu in zip(*found, strict=True):
        assert_agree(on_gpu, on_cpu)
