"""Data for the back end's tests, and its alignment written out in plain float64 loops."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import torch
from torch.distributions import MultivariateNormal

import smp_speechbrain as smp
from tests.mixture.zoo import sequences

N_SPEAKERS = 3
ALIGNMENT = {"acoustic_scale": 0.25, "persistence": 0.3, "reach": 4}


def weighted(batch):
    """The batch with frame weights of 0, ½ and 1."""
    return replace(batch, weights=(batch.time % 7).clamp(max=2) / 2)


TRAIN, TEST = weighted(sequences()), weighted(sequences(1, size=4))


def everybody(batch, n_speakers=N_SPEAKERS):
    return torch.arange(n_speakers).expand(len(batch), -1)


@cache
def ubm(covariance):
    return smp.GaussianMixture(4, covariance, shrinkage=5).fit_batches([TRAIN], 3)


@cache
def malcom(covariance, solver_steps=8):
    model = smp.MalcomX(
        n_dimensions=2,
        acoustic_scale=ALIGNMENT["acoustic_scale"],
        solver_steps=solver_steps,
        mixture=ubm(covariance),
    )
    return model.fit_batches([TRAIN], 2)


def trained(universal, terms, **settings):
    """A back end on a fitted universal model, and its gallery of the training speakers."""
    back_end = smp.GMMBackEnd(universal, terms, **(ALIGNMENT | settings))
    smp.SharedTraining(back_end).fit_batches([TRAIN], 3, 0)
    return back_end, back_end.enrol([TRAIN])


def every_term(realign=False, top_k=0):
    return [
        smp.MapMeans(relevance=7, offset_scale=0.8, session_share=0.5),
        smp.MapWeights(0.4),
        smp.TopKMixture(top_k),
        smp.ResidualCovariance(0.1),
        smp.path_term(realign, bias_scale=0.5, path_weight=3.0),
        smp.MeanPath(n_drift=2, drift_spacing=10),
    ]


def matrices(covariances):
    return covariances if covariances.dim() == 3 else covariances.diag_embed()


def log_densities(frames, means, covariances):
    """[T, C]."""
    return MultivariateNormal(means, matrices(covariances)).log_prob(frames[:, None])


class Recording(NamedTuple):
    """`given_weights` are the batch's, and `weights` are those after burstiness weighting."""

    speaker: int
    frames: torch.Tensor
    given_weights: torch.Tensor
    weights: torch.Tensor
    posteriors: torch.Tensor


def recordings(mixture, batch, acoustic_scale=0.25, persistence=0.3, reach=4):
    for index in range(len(batch)):
        own = batch.sequence == index
        frames, given = batch.frames[own].double(), batch.frame_weights[own].double()
        densities = log_densities(frames, mixture.means, mixture.covariances)
        posteriors = (mixture.weights.log() + acoustic_scale * densities).softmax(1)
        weights = torch.zeros_like(given)
        for t in range(len(frames)):
            near = [u for u in range(len(frames)) if abs(u - t) <= reach]
            counts = sum(given[u] * posteriors[u] for u in near)
            weights[t] = given[t] * (posteriors[t] / (1 + persistence * counts)).sum()
        yield Recording(int(batch.labels[index]), frames, given, weights, posteriors)


def spoken_by(mixture, speaker):
    """One speaker's training recordings, end to end."""
    own = [recording[1:] for recording in recordings(mixture, TRAIN) if recording[0] == speaker]
    return Recording(speaker, *map(torch.cat, zip(*own, strict=True)))


def map_means(mixture, speaker, relevance, offset_scale=1.0):
    own = spoken_by(mixture, speaker)
    shares = own.posteriors * own.weights[:, None]
    means = (shares.T @ own.frames + relevance * mixture.means) / (shares.sum(0) + relevance)[
        :, None
    ]
    return mixture.means + offset_scale * (means - mixture.means)


def log_weight_ratios(mixture, speaker):
    own = spoken_by(mixture, speaker)
    counts = own.given_weights @ own.posteriors + 25 * mixture.weights
    return (counts / counts.sum() / mixture.weights).log()


def per_frame(mixture, ratio):
    """`ratio(recording, speaker)` for every pair of the test set, divided by the frames' weight."""
    return torch.tensor(
        [
            [float(ratio(recording, s) / recording.weights.sum()) for s in range(N_SPEAKERS)]
            for recording in recordings(mixture, TEST)
        ]
    )


def pair_scores(back_end, gallery):
    return back_end.score_pairs(TEST, gallery, everybody(TEST))


def assert_same(found, expected, atol=2e-5):
    """Equal to float32 rounding, and far enough from 0 for that to mean something."""
    assert expected.abs().max() > 100 * atol
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=atol, check_dtype=False)
