"""How well each token fits its label, judged only by evidence that never saw that token's label.

Each source of evidence gives log scores [tokens, vowels]. They are added with weights that are
fitted to the corpus (stacking), so a weak system or an uninformative context counts for nothing.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from smp_speechbrain.phonetics.context import Context
from smp_speechbrain.phonetics.groups import (
    MAD_TO_DEVIATION,
    group_means,
    group_sums,
    numbered,
    speaker_offsets,
)
from smp_speechbrain.phonetics.measurements import Measurements

WRONG_SHARE = 0.03  # of labels, assumed while the weights are fitted
LOG_FLOOR = np.log(1e-5)  # no system is believed beyond this
SPEAKER_PRIOR_TOKENS = 8.0  # a speaker's own mean of a vowel counts half with this many tokens
NEIGHBOUR_PRIOR_TOKENS = 10.0
FRAME_PRIOR_TOKENS = 2.0  # for both neighbours together, and for a word
SHRINKAGE = 0.1  # of the covariance, towards its diagonal
SOUND_ALONE_WEIGHT = 0.1
MISFIT_SLOPE, MISFIT_OFFSET = 0.5, 0.75


class Judgement(NamedTuple):
    """For each token: `suspicion`, `misfit`, and `posteriors` [tokens, vowels] from sound alone."""

    suspicion: np.ndarray
    misfit: np.ndarray
    posteriors: np.ndarray


def judge_labels(
    measured: Measurements,
    labels: Sequence[str],
    held_out: np.ndarray,
    log_posteriors: Sequence[np.ndarray],
) -> Judgement:
    """Judge the measured tokens at the indices `held_out`, which each system has scored.

        suspicion = log10(1 / P(label | sound, context)
                          + 0.1 / P(label | sound)
                          + 10 ^ (0.5 misfit − 0.75))

    The first term finds wrong labels. An aligner's labels suit their words however they sound, so
    the second finds tokens that were said otherwise. The third finds misaligned ones.
    """
    place = {label: index for index, label in enumerate(labels)}
    vowels = np.array([place[token.label] for token in measured.tokens])
    speakers = numbered(token.speaker for token in measured.tokens)
    is_vowel = np.eye(len(labels))[vowels]
    # Every system has counted the prior once already, so its weight may take some of that back.
    against_prior = np.broadcast_to(-np.log(_shares(is_vowel)), is_vowel.shape)
    distances = own_voice_distances(measured.trajectories, speakers, is_vowel)
    own_voice = log_softmax(np.log(_shares(is_vowel)) - distances / 2, 1)
    sound = [*log_posteriors, own_voice[held_out]]
    sound = [*(scores.clip(LOG_FLOOR) for scores in sound), against_prior[held_out]]
    context = [scores[held_out] for scores in _context_scores(measured.contexts, is_vowel)]

    given = np.arange(len(held_out)), vowels[held_out]
    by_sound = stacked(np.stack(sound), vowels[held_out])
    by_both = stacked(np.stack(sound + context), vowels[held_out])
    misfit = misfits((distances * is_vowel).sum(1), measured.prominence_db)[held_out]
    log_terms = [
        -by_both[given],
        np.log(SOUND_ALONE_WEIGHT) - by_sound[given],
        np.log(10) * (MISFIT_SLOPE * misfit - MISFIT_OFFSET),
    ]
    return Judgement(logsumexp(log_terms, 0) / np.log(10), misfit, np.exp(by_sound))


def misfits(distances: np.ndarray, prominence_db: np.ndarray) -> np.ndarray:
    """In standard deviations, how far tokens are from their vowel and from being a peak of level.

    A misaligned token lies on a consonant or a pause, and so is both.
    """

    def z_scores(values: np.ndarray, least_spread: float) -> np.ndarray:
        spread = MAD_TO_DEVIATION * np.median(np.abs(values - np.median(values)))
        return (values - np.median(values)) / max(spread, least_spread)

    return z_scores(z_scores(np.log1p(distances), 0.1) - z_scores(prominence_db, 1.0), 1.0)


def stacked(evidence: np.ndarray, vowels: np.ndarray) -> np.ndarray:
    """Log posteriors [tokens, vowels] = log softmax(Σ weight × evidence [sources, tokens, vowels]).

    The weights are not negative. They maximise the likelihood of the labels, of which a small
    share is taken to be random, so that the very errors that are sought do not soften the fit.
    """
    n_sources, n_tokens, n_vowels = evidence.shape
    given = np.arange(n_tokens), vowels
    flat = evidence.reshape(n_sources, -1)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        posteriors = softmax((weights @ flat).reshape(n_tokens, n_vowels), 1)
        if_right = (1 - WRONG_SHARE) * posteriors[given]
        likelihoods = if_right + WRONG_SHARE / n_vowels
        errors = posteriors.copy()
        errors[given] -= 1
        errors *= (if_right / likelihoods)[:, None]
        return weights @ weights - np.log(likelihoods).sum(), 2 * weights + flat @ errors.ravel()

    start = np.full(n_sources, 1 / n_sources)
    bounds = [(0, None)] * n_sources
    weights = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-6).x
    return log_softmax(np.tensordot(weights, evidence, 1), 1)


def own_voice_distances(
    features: np.ndarray, speakers: np.ndarray, is_vowel: np.ndarray
) -> np.ndarray:
    """Squared Mahalanobis distances [tokens, vowels] to the vowels as this speaker says them.

    A vowel's mean is that of the speaker's other tokens of it, which the held-out systems never
    heard, drawn towards that of all other tokens of it. The vowels share one covariance.
    """
    vowels, n_vowels = is_vowel.argmax(1), is_vowel.shape[1]
    features = features - speaker_offsets(features, speakers, vowels)
    covariance = np.atleast_2d(np.cov((features - group_means(features, vowels)[vowels]).T))
    ridge = SHRINKAGE * np.diag(covariance) + 1e-6
    shrunk = (1 - SHRINKAGE) * covariance + np.diag(ridge)
    whitened = (features - features.mean(0)) @ np.linalg.inv(np.linalg.cholesky(shrunk)).T
    distances = np.empty(is_vowel.shape)
    for vowel in range(n_vowels):
        counted = is_vowel[:, vowel, None]
        members = counted * whitened
        # Each sum leaves out the token that is being judged.
        general_mean = (members.sum(0) - members) / (counted.sum() - counted).clip(1)
        own_sum = group_sums(members, speakers)[speakers] - members
        own_count = group_sums(counted, speakers)[speakers] - counted
        mean = (own_sum + SPEAKER_PRIOR_TOKENS * general_mean) / (own_count + SPEAKER_PRIOR_TOKENS)
        distances[:, vowel] = ((whitened - mean) ** 2).sum(1)
    return distances


def shared_context_scores(
    keys: Sequence[Hashable], is_vowel: np.ndarray, prior_tokens: float
) -> np.ndarray:
    """log P(vowel | key) / P(vowel), up to a constant, from the other tokens with the same key."""
    groups = numbered(keys)
    others = group_sums(is_vowel, groups)[groups] - is_vowel
    return np.log1p(others / (prior_tokens * _shares(is_vowel)))


def _context_scores(contexts: Sequence[Context], is_vowel: np.ndarray) -> list[np.ndarray]:
    """From the phone before, the phone after, both, and the word. An unknown one says nothing."""
    sources: list[tuple[list[Hashable], float]] = [
        ([own.previous_phone for own in contexts], NEIGHBOUR_PRIOR_TOKENS),
        ([own.next_phone for own in contexts], NEIGHBOUR_PRIOR_TOKENS),
        (
            [own.previous_phone and own.next_phone and own[1:3] for own in contexts],
            FRAME_PRIOR_TOKENS,
        ),
        (
            [own.word and (own.word.casefold(), own.place_in_word) for own in contexts],
            FRAME_PRIOR_TOKENS,
        ),
    ]
    return [
        shared_context_scores(keys, is_vowel, prior) * np.array(list(map(bool, keys)))[:, None]
        for keys, prior in sources
    ]


def _shares(is_vowel: np.ndarray) -> np.ndarray:
    return (is_vowel.sum(0) + 1) / (len(is_vowel) + is_vowel.shape[1])
