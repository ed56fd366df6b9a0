from dataclasses import replace

import pytest
import torch
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from smp_speechbrain import (
    Batch,
    GaussianMixture,
    InputError,
    MalcomSpeakers,
    MalcomX,
    SpeakerModels,
)
from smp_speechbrain.mixture import variation
from tests.mixture.zoo import VARIATION, assert_same_scores, fitted, randn, sequences

DATA, HELD_OUT = sequences(), sequences(1)


@pytest.fixture(scope="module", params=["diagonal", "full"])
def gmm(request):
    return GaussianMixture(5, request.param).fit(DATA.frames)


def log_joints(gmm, means, frames):
    """[N, speakers, C] for means [speakers, C, D]."""
    covariances = gmm.covariances if gmm.full else gmm.covariances.diag_embed()
    normal = MultivariateNormal(means, covariances)
    return normal.log_prob(frames.double()[:, None, None]) + gmm.weights.log()


def test_means_follow_the_textbook(gmm):
    means = SpeakerModels(gmm, relevance=7).fit_batches([DATA]).means()
    for speaker in range(3):
        frames = DATA.frames[DATA.labels[DATA.sequence] == speaker].double()
        posteriors = log_joints(gmm, gmm.means[None], frames)[:, 0].softmax(1)
        expected = (posteriors.T @ frames + 7 * gmm.means) / (posteriors.sum(0)[:, None] + 7)
        assert_close(means[speaker], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("top_k", [0, 1, 2, 9])
def test_scores_equal_brute_force(gmm, top_k):
    model = SpeakerModels(gmm, top_k=top_k).fit_batches([DATA])
    own, universal = (log_joints(gmm, m, HELD_OUT.frames) for m in (model.means(), gmm.means[None]))
    found = model.class_scores(HELD_OUT).double()
    if top_k:
        worst = universal < universal.topk(min(top_k, 5)).values[..., -1:]
        own, universal = (joints.masked_fill(worst, -torch.inf) for joints in (own, universal))
    exact = HELD_OUT.sum(own.logsumexp(2) - universal.logsumexp(2))
    linear = HELD_OUT.sum((universal.softmax(2) * (own - universal)).sum(2))
    assert_same_scores(found, exact if top_k else linear)
    assert top_k or (found < exact).all()


def test_late_enrolment_equals_early(gmm):
    model = SpeakerModels(gmm).fit_batches([DATA])
    expected = model.class_scores(HELD_OUT)[:, [0, 1, 0, 1, 2]]
    model.keep(torch.tensor([0, 1]))
    model.extend(model.blank().fit_batches([DATA]))
    assert_same_scores(model.class_scores(HELD_OUT), expected)
    with pytest.raises(InputError, match="not fitted"):
        model.blank().means()


@pytest.mark.parametrize("best_path", [False, True])
def test_malcom_speakers_with_a_zero_map_are_the_ubm(gmm, best_path):
    universal = MalcomX(n_dimensions=2, mixture=gmm).fit_batches([DATA], 1)
    universal.slopes.zero_()
    universal.biases = gmm.weights.log()
    model = MalcomSpeakers(universal).fit_batches([DATA])
    expected = SpeakerModels(gmm).fit_batches([DATA]).class_scores(HELD_OUT)
    assert_same_scores(model.class_scores(HELD_OUT, best_path), expected)
    assert_same_scores(model.claim_scores(HELD_OUT, DATA.labels * 0 + 1), expected[:, 1])


@pytest.mark.parametrize("name", ["variation", "drift"])
def test_latecomers_change_nothing_for_the_others(name):
    model = fitted(name, DATA)
    claims = torch.ones_like(HELD_OUT.labels)
    before = model.claim_scores(HELD_OUT, claims)
    assert_same_scores(before, model.class_scores(HELD_OUT)[:, 1])
    together = model.blank().fit_batches([HELD_OUT])
    alone = HELD_OUT.select((HELD_OUT.labels == 1).nonzero()[:, 0])
    model.extend(model.blank().fit_batches([replace(alone, labels=0 * alone.labels)]))
    model.keep(torch.tensor([3, 1]))
    assert_same_scores(model.claim_scores(HELD_OUT, claims), before)
    assert_same_scores(model.claim_scores(DATA, 0 * claims), together.claim_scores(DATA, claims))


def test_every_departure_equals_brute_force(gmm):
    model = SpeakerModels(gmm, top_k=0, **VARIATION).fit_batches([DATA])
    textbook = SpeakerModels(gmm).fit_batches([DATA]).means()
    assert_close(model.means(), gmm.means.lerp(textbook, 0.8), rtol=0, atol=1e-5)

    def residuals(frames):
        posteriors = log_joints(gmm, gmm.means[None], frames)[:, 0].softmax(1)
        return posteriors, frames - posteriors @ gmm.means

    posteriors, rest = residuals(HELD_OUT.frames)
    covariances = model.covariances if gmm.full else model.covariances.diag_embed()
    own, universal = (
        MultivariateNormal(means, covariances).log_prob(HELD_OUT.frames.double()[:, None, None])
        for means in (model.means(), gmm.means[None])
    )
    expected = (posteriors[:, None] * (own - universal)).sum(2)
    enrolled = residuals(DATA.frames)[1]
    assert_close(model.usual_spread, enrolled.T @ enrolled / len(enrolled), rtol=0, atol=0.02)
    for speaker in range(3):
        part, prior = enrolled[DATA.labels[DATA.sequence] == speaker], variation.SPREAD_RELEVANCE
        spread = (part.T @ part + prior * model.usual_spread) / (len(part) + prior)
        adapted, usual = (MultivariateNormal(0 * rest[0], s) for s in (spread, model.usual_spread))
        expected[:, speaker] += 0.1 * (adapted.log_prob(rest) - usual.log_prob(rest))
    assert_same_scores(model.class_scores(HELD_OUT).double(), HELD_OUT.sum(expected))


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_what_changes_between_sessions_counts_for_less(covariance):
    """Frames vary alike in both features, but only the second varies with the recording."""
    labels = torch.arange(400) % 4

    def recordings(seed):
        noise = torch.stack(
            [randn(400, 50, seed=seed), randn(400, 1, seed=seed + 1).expand(-1, 50)]
        )
        feats = noise.permute(1, 2, 0) + 0.4 * labels[:, None, None]
        return Batch.from_padded(feats, labels=labels)

    train, test = recordings(0), recordings(2)
    universal = GaussianMixture(1, covariance).fit(train.frames)
    plain, weighed = (
        SpeakerModels(universal, session_share=share).fit_batches([train]).class_scores(test)
        for share in (0.0, 1.0)
    )
    assert (plain.argmax(1) == labels).float().mean() < 0.6
    assert (weighed.argmax(1) == labels).float().mean() > 0.8
    with pytest.raises(InputError, match="from 0 to 1"):
        SpeakerModels(universal, session_share=1.5)


def test_without_realigning_a_zero_map_gives_the_linear_scores(gmm):
    universal = MalcomX(n_dimensions=2, mixture=gmm).fit_batches([DATA], 1)
    universal.slopes.zero_()
    model = MalcomSpeakers(universal, top_k=0, weight_scale=0.4, realign=False, **VARIATION)
    expected = SpeakerModels(gmm, top_k=0, **VARIATION).fit_batches([DATA]).class_scores(HELD_OUT)
    assert_same_scores(model.fit_batches([DATA]).class_scores(HELD_OUT), expected)
    with pytest.raises(InputError, match="true or false"):
        MalcomSpeakers(universal, realign="no")
