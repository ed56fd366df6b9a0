import pytest
import torch
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from smp_speechbrain import GaussianMixture, InputError, MalcomSpeakers, MalcomX, SpeakerModels
from tests.mixture.zoo import assert_same_scores, sequences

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
