"""The paper's path against autograd, and against a whole MALCOM X for each speaker."""

import copy

import pytest
import torch

import smp_speechbrain as smp
from smp_speechbrain.malcom.basis import PathBasis
from tests.speaker import oracle
from tests.speaker.oracle import TEST, TRAIN, assert_same, pair_scores, trained

BIAS_SCALE, PATH_WEIGHT, WEIGHT_SCALE, ACOUSTIC_SCALE = 0.7, 2.0, 0.4, 0.25
both_kinds = pytest.mark.parametrize("realign", [False, True])


def one_sequence(own):
    return smp.Batch.from_padded(own.frames[None], weights=PATH_WEIGHT * own.weights[None])


def best_path_score(malcom, own, means, biases):
    """Eq. 11, maximised by torch's own L-BFGS."""
    basis = PathBasis(
        one_sequence(own), malcom.spacing, torch.arange(len(own.frames)), torch.double
    )
    dense = basis.to_frames(torch.eye(len(basis)).double())
    emissions = ACOUSTIC_SCALE * oracle.log_densities(own.frames, means, malcom.mixture.covariances)
    offsets = torch.zeros(len(basis), malcom.n_dimensions, dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS([offsets], max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        path = dense @ (malcom.mean_path + offsets)
        log_weights = (biases + path @ malcom.slopes.T).log_softmax(1)
        frames = PATH_WEIGHT * own.weights @ (emissions + log_weights).logsumexp(1)
        value = 0.5 * offsets.square().sum() - frames
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return -loss()


def evidence(malcom, own, means, biases):
    """Eq. 5, from a copy of the universal model that has the speaker's parameters."""
    model = copy.deepcopy(malcom)
    model.mixture.means, model.biases = means, biases
    return model.sequence_scores(one_sequence(own))[0]


def expected_scores(malcom, score, realign):
    ubm = malcom.mixture
    adapted = [oracle.map_means(ubm, speaker, 7) for speaker in range(3)]
    log_ratios = [oracle.log_weight_ratios(ubm, speaker) for speaker in range(3)]

    def ratio(own, speaker):
        biases = malcom.biases + BIAS_SCALE * log_ratios[speaker]
        gain = score(malcom, own, adapted[speaker] if realign else ubm.means, biases)
        gain = (gain - score(malcom, own, ubm.means, malcom.biases)) / ACOUSTIC_SCALE / PATH_WEIGHT
        return gain if realign else WEIGHT_SCALE * gain

    return oracle.per_frame(ubm, ratio)


def path_back_end(malcom, realign):
    terms = [smp.MapWeights(WEIGHT_SCALE), smp.path_term(realign, BIAS_SCALE, PATH_WEIGHT)]
    return trained(malcom, [smp.MapMeans(7), *terms] if realign else terms)


@both_kinds
def test_the_best_path(realign):
    malcom = oracle.malcom("full", solver_steps=40)
    back_end, gallery = path_back_end(malcom, realign)
    found = back_end.alternative_scores(TEST, gallery)["agreement"]
    assert_same(found, expected_scores(malcom, best_path_score, realign), atol=2e-4)


@both_kinds
@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_the_evidence(covariance, realign):
    malcom = oracle.malcom(covariance)
    found = pair_scores(*path_back_end(malcom, realign))
    assert_same(found, expected_scores(malcom, evidence, realign), atol=2e-4)


@pytest.mark.parametrize("best_path", [False, True])
def test_a_realigned_path_in_a_zero_map_is_the_mixture(best_path):
    malcom = copy.deepcopy(oracle.malcom("full"))
    malcom.slopes.zero_()
    malcom.biases = malcom.mixture.weights.log()
    adaptation = [smp.MapMeans(), smp.MapWeights(0)]
    back_end, gallery = trained(malcom, [*adaptation, smp.RealignedPath(bias_scale=0)])
    expected = pair_scores(*trained(malcom.mixture, [*adaptation, smp.TopKMixture(4)]))
    assert_same(back_end.identification_scores(TEST, gallery, best_path), expected)


@pytest.mark.parametrize("top_k", [0, 2])
@pytest.mark.parametrize(("weight_scale", "bias_scale"), [(0.0, 0.5), (0.4, 0.0)])
def test_a_path_that_is_switched_off_leaves_the_means(top_k, weight_scale, bias_scale):
    malcom = oracle.malcom("full")
    terms = [smp.MapMeans(), smp.MapWeights(weight_scale), smp.TopKMixture(top_k)]
    found = pair_scores(*trained(malcom, [*terms, smp.WeightPath(bias_scale)]))
    assert torch.equal(found, pair_scores(*trained(malcom.mixture, [smp.MapMeans()])))


def test_the_papers_speakers_are_separate_models_scored_by_their_best_paths():
    template = smp.MalcomX(2, 2, shrinkage=5)
    speakers = smp.PaperMalcomSpeakers(template).fit_batches([TRAIN], 1)
    for speaker, found in enumerate(speakers.class_scores(TEST).T):
        own = TRAIN.select((TRAIN.labels == speaker).nonzero()[:, 0])
        alone = copy.deepcopy(template).fit_batches([own], 1)
        assert_same(found, alone.sequence_scores(TEST, best_path=True))
