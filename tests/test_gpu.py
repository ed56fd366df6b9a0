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
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.module import full_precision
from tests.brains.training import train
from tests.mixture.zoo import MODELS, fitted, randn, scores, sequences

DEVICE = "cuda:0"
DATA, WAVS, LENGTHS = sequences(), randn(3, 8000), torch.tensor([1.0, 0.6, 0.3])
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
    model = fitted("smp", replace(batch, noise=torch.full_like(batch.frames, -20)))
    noisy = replace(batch, noise=torch.full_like(batch.frames, -5))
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
