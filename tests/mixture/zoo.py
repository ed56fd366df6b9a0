"""One small model of every kind, and data that all of them can train on."""

from dataclasses import replace

import torch

import smp_speechbrain as smp
from smp_speechbrain import Batch

BANDS = 8
VARIATION = {"offset_scale": 0.8, "session_share": 0.5, "spread_scale": 0.1}
MODELS = {
    "diagonal": lambda: smp.GaussianMixture(3, shrinkage=5, ridge=0.1),
    "full": lambda: smp.GaussianMixture(3, "full", shrinkage=5, ridge=0.1),
    "kmeans": lambda: smp.KMeans(4),
    "classifier": lambda: smp.GaussianClassifier(2),
    "pca": lambda: smp.ProjectedClassifier("pca", 3, 2, shrinkage=5, ridge=0.1),
    "lda": lambda: smp.ProjectedClassifier("lda", 3, 2, shrinkage=5, ridge=0.1),
    "smp": lambda: smp.SMPClassifier(2, 2, n_atoms=3, tokens_per_cluster=20),
    "paper": lambda: smp.PaperSMPClassifier(2, 1, n_atoms=3),
    "residual": lambda: smp.ResidualSMPClassifier(2, 1, n_atoms=3),
    "atoms": lambda: smp.SharedAtoms(BANDS, 3),
    "ripples": lambda: smp.SharedAtoms(BANDS, 3, n_ripples=1),
    "voice": smp.VoiceNormalizer,
    "hmm": lambda: smp.HMMClassifier(smp.GaussianClassifier(2, shrinkage=5, ridge=0.1), 2),
    "smp_hmm": lambda: smp.HMMClassifier(smp.SMPClassifier(n_atoms=3), 2),
    "word_hmm": lambda: smp.WordHMM(smp.GaussianClassifier(2, shrinkage=5, ridge=0.1), 2),
    "malcom": lambda: smp.Malcom(4, 2),
    "malcomx": lambda: smp.MalcomX(4, 2, shrinkage=5),
    "words": lambda: smp.WordModels(smp.MalcomX(3, 2, n_mean_points=3, shrinkage=5)),
    "ubm": lambda: smp.SpeakerModels(smp.GaussianMixture(4), top_k=2),
    "linear": lambda: smp.SpeakerModels(smp.GaussianMixture(4, "full"), top_k=0, persistence=0.1),
    "malcom_speakers": lambda: smp.MalcomSpeakers(smp.MalcomX(4, 2), shortlist=2, bias_scale=0.5),
    "variation": lambda: smp.SpeakerModels(smp.GaussianMixture(4), top_k=0, **VARIATION),
    "drift": lambda: smp.MalcomSpeakers(
        smp.MalcomX(4, 2, covariance="full", shrinkage=5),
        top_k=0,
        n_drift=2,
        drift_spacing=10,
        realign=False,
        weight_scale=0.4,
        bias_scale=0.5,
        **VARIATION,
    ),
}


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def sequences(seed=0, size=12):
    """Sequences of three classes and unequal lengths, each swinging slowly about its own mean."""
    labels, n_frames = torch.arange(size) % 3, 25 + torch.arange(size) * 7 % 16
    batch = Batch(randn(int(n_frames.sum()), BANDS, seed=seed), n_frames, labels=labels)
    swing = (batch.time / 5 + batch.sequence).sin()[:, None] * torch.linspace(-3, 3, BANDS)
    means = 1.5 * randn(3, BANDS, seed=99)[labels][batch.sequence]
    return replace(batch, frames=batch.frames + swing + means)


def suited(name, batch):
    """The batch, as codes for the model that takes them."""
    if name != "malcom":
        return batch
    return replace(batch, frames=2 * (batch.frames[:, 0] > 0) + (batch.frames[:, 1] > 0))


def ready(name, batch):
    """A model that can start training: speakers need a fitted universal model."""
    model = MODELS[name]()
    if hasattr(model, "universal"):
        model.universal.fit_batches([batch], 2)
    return model


def fitted(name, batch, max_iter=3):
    return ready(name, batch).fit_batches([suited(name, batch)], max_iter, 0)


def scores(name, model, batch):
    """What the model says about each sequence, [B, ...]."""
    batch = suited(name, batch)
    for method in ("class_scores", "sequence_scores"):
        if hasattr(model, method):
            return getattr(model, method)(batch).double()
    frames = model.transform(batch).frames.double().view(len(batch.frames), -1)
    return batch.sum(frames * batch.frame_weights[:, None])


def assert_same_scores(actual, expected):
    """Equal but for float32 rounding over some thirty frames and a few epochs."""
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=1e-4, atol=5e-3)
