"""A working instance of every public module, and what it makes of fixed input."""

import copy
from dataclasses import replace
from functools import cache, partial

import torch
from speechbrain.lobes.features import MFCC

import smp_speechbrain as smp
from smp_speechbrain.lobes.frames import Excerpt
from tests.mixture.zoo import MODELS, fitted, randn, scores, sequences

DATA, WAVS = sequences(), randn(2, 4000)
FEATS = DATA.pad(DATA.frames)[:3, :25]


def detector():
    module = smp.DisorderDetector(fitted("malcomx", DATA), smp.GaussianClassifier(), 8)
    module.classifier.fit(module.cues(DATA), DATA.sequence % 2)
    return module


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


MODULES = {name: (partial(fitted, name, DATA), partial(model_scores, name)) for name in MODELS} | {
    "detector": (detector, frame_scores),
    "distance": (lambda: smp.FrameDistance(2), frame_scores),
    "surprise": (lambda: smp.Surprise(fitted("malcomx", DATA)), frame_scores),
    "mel_frames": (lambda: smp.SpeechFrames(smp.LogMel, n_frames=3), from_excerpts),
    "mfcc_frames": (lambda: smp.SpeechFrames(MFCC), from_excerpts),
    "spectra": (lambda: smp.TokenSpectra(estimate_noise=True, warp_doubt=0.1), from_excerpts),
    "cepstra": (lambda: smp.TokenCepstra(MFCC, n_frames=3), from_excerpts),
    "stored": (smp.StoredFeatures, from_matrices),
    "log_mel": (smp.LogMel, from_wavs),
    "features": (lambda: smp.SMPFeatures(True, True, n_atoms=6, n_frames=3).fit(WAVS), from_wavs),
    "path": (lambda: smp.PathFeatures(fitted("malcomx", DATA), append=True), from_feats),
    "tokenizer": (lambda: smp.SpeechTokenizer(fitted("kmeans", DATA), 8).fit(FEATS), pieces),
}


@cache
def _original(name):
    return MODULES[name][0]()


def instance(name):
    return copy.deepcopy(_original(name))


def output(name, module, convert=lambda values: values):
    """`convert` is applied to the input first, where that is a tensor."""
    return MODULES[name][1](module, convert)
