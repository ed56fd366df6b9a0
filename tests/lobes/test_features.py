import inspect

import numpy as np
import pytest
import soundfile
import torch
from speechbrain.lobes.features import MFCC, Fbank
from speechbrain.utils.checkpoints import Checkpointer
from speechbrain.utils.parameter_transfer import Pretrainer
from torch.testing import assert_close

import smp_speechbrain as smp
from smp_speechbrain import InputError, LogMel, SMPFeatures
from smp_speechbrain.lobes import frames
from tests.mixture.zoo import randn

WAVS, LENGTHS = randn(3, 8000), torch.tensor([1.0, 0.61, 0.3])
EVERYTHING = {"n_mels": 20, "deltas": True, "context": True, "n_frames": 3}


@pytest.fixture(scope="module")
def speech(synthetic_corpus):
    paths = sorted(synthetic_corpus.rglob("*.WAV"))[::5]
    return torch.stack([torch.tensor(soundfile.read(p, 16000, dtype="float32")[0]) for p in paths])


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100])
@pytest.mark.parametrize("n_samples", [7999, 8000])
def test_frames_and_bands_agree_with_fbank(rate, n_samples):
    mel, wavs = LogMel(rate, n_mels=23), WAVS[:, :n_samples]
    expected = Fbank(sample_rate=rate, n_fft=mel.n_fft, n_mels=23)(wavs)
    assert_close(mel(wavs), expected, rtol=0, atol=2e-3)
    assert SMPFeatures(sample_rate=rate, n_mels=23)(wavs).shape == expected.shape


def test_deltas_and_context_are_speechbrains():
    ours = SMPFeatures(deltas=True, context=True)
    ours.atoms.forward = lambda spectra: spectra
    assert_close(ours(WAVS), Fbank(deltas=True, context=True)(WAVS), rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_mfcc": 20},
        {"n_mfcc": 23, "deltas": False},
        {"n_mfcc": 13, "n_mels": 40, "context": False, "sample_rate": 8000, "n_fft": 256},
        {"n_mfcc": 1, "left_frames": 0, "right_frames": 2, "hop_length": 20, "requires_grad": True},
    ],
)
@pytest.mark.parametrize("wavs", [WAVS, randn(2, 4000, 2)], ids=["mono", "stereo"])
def test_the_arguments_of_mfcc_give_its_shape(settings, wavs):
    assert SMPFeatures(**settings)(wavs).shape == MFCC(**settings)(wavs).shape


@pytest.mark.parametrize("original", [Fbank, MFCC])
def test_every_argument_is_accepted_and_has_speechbrains_default(original):
    defaults = {name: p.default for name, p in inspect.signature(original).parameters.items()}
    implicit = SMPFeatures(n_mfcc=defaults.get("n_mfcc"))(WAVS)
    assert torch.equal(SMPFeatures(**defaults)(WAVS), implicit)
    assert implicit.shape == original()(WAVS).shape


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"filter_shape": "gaussian"}, "filter_shape must be 'triangular'"),
        ({"param_change_factor": 0.5}, "param_change_factor must be 1.0"),
        ({"param_rand_factor": 0.1}, "param_rand_factor must be 0.0"),
        ({"n_mfcc": 13, "n_atoms": 12}, "Remove one"),
        ({"n_mfcc": 24}, "too many for 23 bands"),
        ({"n_mfcc": 0}, "n_mfcc must be"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        SMPFeatures(**settings)


def test_the_bank_for_mfcc_is_about_as_uncorrelated_as_cepstra(speech):
    def mean_correlation(features):
        correlations = features(speech).flatten(0, 1).T.corrcoef()
        return (correlations - torch.eye(13)).abs().mean()

    settings = {"n_mfcc": 13, "deltas": False, "context": False}
    limit = 1.3 * mean_correlation(MFCC(**settings))
    assert mean_correlation(SMPFeatures(**settings)) < limit
    assert mean_correlation(SMPFeatures(n_mels=23, n_atoms=13)) > limit


def test_atoms_fitted_in_place_of_mfcc_load_under_their_analysis_settings(speech):
    source = SMPFeatures(n_mfcc=13).fit(speech)
    loaded = SMPFeatures(deltas=True, context=True, **source.analysis_settings())
    loaded.load_state_dict(source.state_dict())
    assert torch.equal(loaded(WAVS), source(WAVS))


@pytest.mark.parametrize("settings", [{}, EVERYTHING])
def test_padding_and_autocast_change_nothing(settings):
    features, sizes = SMPFeatures(**settings), (LENGTHS * 8000).round().long()
    with torch.autocast("cpu", torch.bfloat16):
        together = features(WAVS.where(torch.arange(8000) < sizes[:, None], torch.nan), LENGTHS)
    for wav, size, found in zip(WAVS, sizes, together, strict=True):
        alone = features(wav[None, :size])[0]
        assert_close(found[: len(alone)], alone, rtol=0, atol=1e-4)


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("settings", [{}, {"n_mels": 80}, {"n_frames": 3}])
def test_fitting_standardises_speech(speech, labelled, settings):
    labels = torch.arange(len(speech)) // 2 if labelled else None
    features = SMPFeatures(**settings).fit(speech, labels=labels)
    spectra = features.front_end()([frames.Excerpt(wav.numpy()) for wav in speech])
    feats = features.atoms.transform(spectra).observed().frames
    assert feats.mean(0).abs().max() < 0.01 and 0.3 < feats.std(0).min() < feats.std(0).max() < 10


def test_atoms_load_in_every_way(speech, tmp_path):
    source = SMPFeatures(n_atoms=12).fit(speech)
    path = Checkpointer(tmp_path, {"atoms": source}).save_checkpoint().paramfiles["atoms"]
    recovered, pretrained = SMPFeatures(n_atoms=12), SMPFeatures(n_atoms=12)
    Checkpointer(tmp_path, {"atoms": recovered}).recover_if_possible()
    pretrainer = Pretrainer(loadables={"atoms": pretrained}, paths={"atoms": str(path)})
    pretrainer.collect_files()
    pretrainer.load_collected()
    for loaded in (recovered, pretrained, SMPFeatures(True, n_atoms=12, atoms_file=path)):
        assert torch.equal(loaded(WAVS)[..., :12], source(WAVS))
    with pytest.raises(InputError, match="sample_rate: 16000"):
        SMPFeatures(n_atoms=12, sample_rate=8000, atoms_file=path)


@pytest.mark.parametrize("n_frames", [1, 3])
def test_atoms_train_with_the_network(n_frames):
    features = SMPFeatures(requires_grad=True, n_frames=n_frames)
    before, optimizer = features.atoms.atoms.detach(), torch.optim.SGD(features.parameters(), 1e-3)
    features(WAVS * torch.tensor([[1], [1], [0]]), LENGTHS).square().mean().sqrt().backward()
    optimizer.step()
    moves = (features.atoms.atoms - before).abs().amax(0)
    assert moves.isfinite().all() and moves[: 4 if n_frames == 1 else 7].min() > 0


@pytest.mark.parametrize("settings", [{}, EVERYTHING])
def test_export_and_compile(settings):
    features, free = SMPFeatures(**settings), torch.export.Dim.DYNAMIC
    shapes = ({0: free, 1: free}, {0: free})
    exported = torch.export.export(features, (WAVS, LENGTHS), dynamic_shapes=shapes).module()
    compiled = torch.compile(features, fullgraph=True, backend="aot_eager")
    inputs = randn(2, 5123), LENGTHS[:2]
    for traced in (exported, compiled):
        assert_close(traced(*inputs), features(*inputs))


@pytest.mark.parametrize("features", [LogMel, lambda **kw: MFCC(context=False, **kw)])
def test_pieces_equal_one_pass(features, monkeypatch):
    front_end = smp.SpeechFrames(features, n_frames=3)
    excerpts = [frames.Excerpt(WAVS[0].numpy(), 0, 0.35), frames.Excerpt(WAVS[1].numpy(), 0.1, 0.4)]
    whole = front_end(excerpts)
    monkeypatch.setattr(frames, "PIECE_FRAMES", 16)
    assert_close(front_end(excerpts).tensors(), whole.tensors(), rtol=0, atol=1e-3)


def test_silence_gives_finite_frames():
    silence = [frames.Excerpt(np.zeros(size, np.float32)) for size in (1, 4000)]
    spectra = smp.TokenSpectra(estimate_noise=True, warp_doubt=0.06, voice_seconds=1.0)
    for front_end in (smp.SpeechFrames(LogMel, remove_mean=True), spectra, smp.TokenCepstra(MFCC)):
        assert all(value.isfinite().all() for value in front_end(silence).tensors().values())
