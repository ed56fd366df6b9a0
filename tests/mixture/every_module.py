"""A working instance of every public module, and what it makes of fixed input."""

import copy
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import torch
from speechbrain.lobes.features import MFCC

import smp_speechbrain as smp
from smp_speechbrain.experiments.background import SceneTrials, calibrate
from smp_speechbrain.lobes.frames import Excerpt
from tests.lobes.tiny_ecapa import save_tiny_ecapa
from tests.mixture.zoo import MODELS, fitted, randn, scores, sequences

DATA, WAVS = sequences(), randn(2, 4000)
FEATS = DATA.pad(DATA.frames)[:3, :25]


def detector():
    module = smp.DisorderDetector(fitted("malcomx", DATA), smp.GaussianClassifier(), 8)
    module.classifier.fit(module.cues(DATA), DATA.sequence % 2)
    return module


def save_tiny_wav2vec2(folder, seed=0, **config):
    """Write an encoder of six small layers with random weights, and return its folder."""
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    sizes = {"hidden_size": 32, "intermediate_size": 32, "conv_dim": [32] * 7}
    sizes |= {"num_hidden_layers": 6, "num_attention_heads": 2, "num_conv_pos_embeddings": 8}
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        Wav2Vec2Model(Wav2Vec2Config(**sizes, **config)).save_pretrained(folder)
    return folder


@cache
def _folder_until_exit():
    return tempfile.TemporaryDirectory()


def wav2vec2_layers():
    return smp.Wav2Vec2Layers(save_tiny_wav2vec2(_folder_until_exit().name))


def projected(module, convert):
    return module.transform(replace(DATA, frames=convert(DATA.frames))).frames


def model_scores(name, module, convert):
    return scores(name, module, replace(DATA, frames=convert(DATA.frames)))


def frame_scores(module, convert):
    return module.frame_scores(replace(DATA, frames=convert(DATA.frames)))


def from_excerpts(module, convert):
    batch = module([Excerpt(wav.numpy(), 0.05, 0.2) for wav in WAVS])
    return torch.cat([values.flatten() for values in batch.tensors().values()])


def from_matrices(module, convert):
    return module([Excerpt(matrix.numpy()) for matrix in FEATS]).frames


def from_wavs(module, convert):
    return module(convert(WAVS))


def from_feats(module, convert):
    return module(convert(FEATS))


def pieces(module, convert):
    return torch.tensor(module(convert(FEATS))[0])


def gmm_back_end(name="drift"):
    return fitted(name, DATA).back_end


def back_end_scores(module, convert):
    batch = replace(DATA, frames=convert(DATA.frames))
    return module.identification_scores(batch, module.enrol([batch]))


def speaker_term(name, place):
    """One term of a zoo model's back end, which is scored with the others as they were."""

    def term_scores(term, convert):
        back_end = instance(name).back_end
        back_end.terms[place] = term
        return back_end_scores(back_end, convert)

    return lambda: gmm_back_end(name).terms[place], term_scores


def heard(convert=lambda frames: frames):
    """DATA as a background gets it: in two bands, with one recording that is narrow."""
    bandwidths = torch.full((len(DATA),), 8000.0).index_fill(0, torch.tensor(0), 4000.0)
    frames = convert(torch.cat([DATA.frames, DATA.frames.flip(1)], 1))
    return replace(DATA, frames=frames).with_extras(bandwidth=bandwidths)


def calibrated():
    model = smp.CalibratedBackEnd(gmm_back_end("variation"), None, smp.Cohort(2, 1))
    model.cohort.fit(torch.nn.functional.normalize(model.prints(DATA).supervector), DATA.classes)
    gallery = model.enrol([DATA])
    same = DATA.classes[:, None] == torch.arange(len(gallery))
    found = SceneTrials(model.trials(DATA, gallery), DATA.classes, same, gallery["supervector"])
    calibrate(model, [found])
    return model


def background():
    return smp.Background(instance("calibrated"), instance("calibrated"), DATA.frames.shape[1])


def adapted():
    return smp.AdaptedBackground(background(), scaled(), True)


def scaled():
    return smp.ScaledBackEnd(
        gmm_back_end("variation"), None, (0, DATA.frames.shape[1]), 2, 0.5, 0.1
    )


def embedded(convert=lambda frames: frames):
    return heard(convert).with_extras(embedding=convert(DATA.mean_frames()))


def embedded_scores(module, convert):
    return module.identification_scores(embedded(convert), module.enrol([embedded(convert)]))


def pretrained_embedding():
    return smp.PretrainedEmbedding(save_tiny_ecapa(Path(_folder_until_exit().name, "ecapa")))


def banded_scores(module, convert):
    return module.identification_scores(heard(convert), module.enrol([heard(convert)]))


def calibrated_part(name):
    def part_scores(part, convert):
        model = instance("calibrated")
        setattr(model, name, part)
        return back_end_scores(model, convert)

    return lambda: getattr(instance("calibrated"), name), part_scores


SPEAKER_MODULES = {
    "calibrated": (calibrated, back_end_scores),
    "cohort": calibrated_part("cohort"),
    "pair_calibration": calibrated_part("pair_calibration"),
    "gallery_calibration": calibrated_part("gallery_calibration"),
    "background": (background, banded_scores),
    "adapted": (adapted, banded_scores),
    "scaled": (scaled, banded_scores),
    "cosine": (lambda: smp.EmbeddingBackEnd().fit_batches([embedded()]), embedded_scores),
    "fused": (lambda: smp.FusedBackEnd(instance("cosine"), scaled()), embedded_scores),
    "gmm_back_end": (gmm_back_end, back_end_scores),
    "classifier_back_end": (
        lambda: smp.ClassifierBackEnd(fitted("classifier", DATA)),
        back_end_scores,
    ),
    "any_back_end": (smp.SpeakerBackEnd, lambda module, _: module.embed(DATA)),
    "shared_training": (
        lambda: smp.SharedTraining(gmm_back_end()).fit_batches([DATA], 2),
        lambda module, convert: back_end_scores(module.back_end, convert),
    ),
    "paper_speakers": (
        lambda: smp.PaperMalcomSpeakers(smp.MalcomX(2, 2)).fit_batches([DATA], 1),
        partial(model_scores, "paper_speakers"),
    ),
    "gallery": (lambda: fitted("ubm", DATA).gallery, lambda module, _: module["log_weight_ratios"]),
    "any_term": (smp.ScoreTerm, lambda module, _: torch.tensor(float(module.is_on))),
    "map_means": speaker_term("variation", 0),
    "map_weights": speaker_term("ubm", 1),
    "top_k": speaker_term("ubm", 2),
    "residual_covariance": speaker_term("variation", 3),
    "weight_path": speaker_term("drift", 4),
    "realigned_path": speaker_term("malcom_speakers", 4),
    "mean_path": speaker_term("drift", 5),
}
MODULES = {name: (partial(fitted, name, DATA), partial(model_scores, name)) for name in MODELS} | {
    "detector": (detector, frame_scores),
    "distance": (lambda: smp.FrameDistance(2), frame_scores),
    "surprise": (lambda: smp.Surprise(fitted("malcomx", DATA)), frame_scores),
    "mel_frames": (lambda: smp.SpeechFrames(smp.LogMel, n_frames=3), from_excerpts),
    "mfcc_frames": (lambda: smp.SpeechFrames(MFCC), from_excerpts),
    "speech_detector": (
        smp.SpeechDetector,
        lambda module, convert: from_excerpts(
            smp.SpeechFrames(smp.LogMel, detector=module), convert
        ),
    ),
    "word_detector": (
        smp.WordDetector,
        lambda module, convert: from_excerpts(
            smp.SpeechFrames(smp.LogMel, detector=module), convert
        ),
    ),
    "noise_floor": (lambda: smp.NoiseFloor(smp.LogMel), from_wavs),
    "embedding": (pretrained_embedding, from_wavs),
    "embedding_frames": (
        lambda: smp.EmbeddingFrames(smp.SpeechFrames(smp.LogMel), instance("embedding")),
        from_excerpts,
    ),
    "bands": (lambda: smp.BandFeatures(smp.LogMel), from_wavs),
    "spectra": (lambda: smp.TokenSpectra(estimate_noise=True, warp_doubt=0.1), from_excerpts),
    "cepstra": (lambda: smp.TokenCepstra(MFCC, n_frames=3), from_excerpts),
    "module_frames": (lambda: smp.ModuleFrames(smp.LogMel()), from_excerpts),
    "module_transform": (lambda: smp.ModuleTransform(torch.nn.Tanh()), projected),
    "network": (
        lambda: smp.NetworkClassifier(torch.nn.LazyLinear(3), 1).fit_batches([DATA]),
        lambda module, _: module.class_scores(DATA),
    ),
    "stored": (smp.StoredFeatures, from_matrices),
    "log_mel": (smp.LogMel, from_wavs),
    "features": (lambda: smp.SMPFeatures(True, True, n_atoms=6, n_frames=3).fit(WAVS), from_wavs),
    "path": (lambda: smp.PathFeatures(fitted("malcomx", DATA), append=True), from_feats),
    "wav2vec2": (wav2vec2_layers, from_wavs),
    "discriminants": (lambda: smp.DiscriminantProjection(3).fit_batches([DATA]), projected),
    "tokenizer": (lambda: smp.SpeechTokenizer(fitted("kmeans", DATA), 8).fit(FEATS), pieces),
}
MODULES |= SPEAKER_MODULES


@cache
def _original(name):
    return MODULES[name][0]()


def instance(name):
    return copy.deepcopy(_original(name))


def output(name, module, convert=lambda values: values):
    """`convert` is applied to the input first, where that is a tensor."""
    return MODULES[name][1](module, convert)
