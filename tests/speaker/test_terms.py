"""Each cheap term against its formula, with every setting away from its default."""

import pytest
import torch
from torch.distributions import MultivariateNormal

import smp_speechbrain as smp
from smp_speechbrain.speaker.terms import means, residual
from tests.mixture.zoo import randn
from tests.speaker import oracle
from tests.speaker.oracle import TEST, TRAIN, assert_same, log_densities, pair_scores, trained


@pytest.fixture(params=["diagonal", "full"])
def ubm(request):
    return oracle.ubm(request.param)


def test_alignment(ubm):
    alignment = trained(ubm, [smp.MapMeans()])[0].align(TEST)
    expected = list(oracle.recordings(ubm, TEST))
    observed = TEST.weights > 0
    posteriors = torch.cat([recording.posteriors for recording in expected])
    assert_same(alignment.posteriors[observed], posteriors[observed])
    assert_same(alignment.weights, torch.cat([recording.weights for recording in expected]))


def session_covariances(ubm, share, piece_frames):
    def scatter(frames, weights, posteriors):
        shares = posteriors * weights[:, None]
        counts = shares.sum(0)
        sums = shares.T @ frames - counts[:, None] * ubm.means
        return torch.stack([f.outer(f) / (n + 1e-6) for f, n in zip(sums, counts, strict=True)])

    within = 0
    for own in oracle.recordings(ubm, TRAIN):
        for piece in torch.arange(len(own.frames)).split(piece_frames):
            within += scatter(own.frames[piece], own.weights[piece], own.posteriors[piece])
    for speaker in range(oracle.N_SPEAKERS):
        own = oracle.spoken_by(ubm, speaker)
        within -= scatter(own.frames, own.weights, own.posteriors)
    interpolated = []
    for covariance, own in zip(oracle.matrices(ubm.covariances), within, strict=True):
        shape = (own if ubm.full else own.diag().diag()) + 60 * covariance
        size = (covariance.inverse() @ shape).trace() / len(shape)
        interpolated.append((1 - share) * covariance + share * shape / size)
    return torch.stack(interpolated)


@pytest.mark.parametrize("share", [0.0, 0.6])
def test_map_means(ubm, share, monkeypatch):
    monkeypatch.setattr(means, "PIECE_FRAMES", 10)
    term = smp.MapMeans(relevance=7, offset_scale=0.8, session_share=share)
    back_end, gallery = trained(ubm, [term])
    covariances = session_covariances(ubm, share, 10)
    adapted = [oracle.map_means(ubm, speaker, 7, 0.8) for speaker in range(3)]

    def ratio(own, speaker):
        gains = log_densities(own.frames, adapted[speaker], covariances)
        gains -= log_densities(own.frames, ubm.means, covariances)
        return own.weights @ (own.posteriors * gains).sum(1)

    assert_same(term.adapted_means(ubm, gallery), torch.stack(adapted))
    assert_same(pair_scores(back_end, gallery), oracle.per_frame(ubm, ratio))


def test_supervectors(ubm):
    found = trained(ubm, [smp.MapMeans(relevance=7)])[0].supervectors(TEST)
    roots = torch.linalg.cholesky(oracle.matrices(ubm.covariances))
    for vector, own in zip(found, oracle.recordings(ubm, TEST), strict=True):
        expected = []
        for c, root in enumerate(roots):
            shares = own.weights * own.posteriors[:, c]
            offset = shares @ (own.frames - ubm.means[c]) / (shares.sum() + 7)
            expected.append(ubm.weights[c].sqrt() * root.inverse() @ offset)
        assert_same(vector, torch.cat(expected))


def test_map_weights(ubm):
    log_ratios = [oracle.log_weight_ratios(ubm, speaker) for speaker in range(3)]
    expected = oracle.per_frame(ubm, lambda own, s: own.weights @ own.posteriors @ log_ratios[s])
    assert_same(pair_scores(*trained(ubm, [smp.MapWeights(0.4)])), 0.4 * expected)


@pytest.mark.parametrize("top_k", [1, 2, 9])
def test_top_k_mixture(ubm, top_k):
    adapted = [oracle.map_means(ubm, speaker, 7) for speaker in range(3)]
    log_ratios = [oracle.log_weight_ratios(ubm, speaker) for speaker in range(3)]

    def ratio(own, speaker):
        universal, speakers = (
            ubm.weights.log() + 0.25 * log_densities(own.frames, centres, ubm.covariances)
            for centres in (ubm.means, adapted[speaker])
        )
        speakers += 0.25 * 0.4 * log_ratios[speaker]
        best = universal.topk(min(top_k, 4)).indices
        gains = speakers.gather(1, best).logsumexp(1) - universal.gather(1, best).logsumexp(1)
        return own.weights @ gains / 0.25

    terms = [smp.MapMeans(7), smp.MapWeights(0.4), smp.TopKMixture(top_k)]
    assert_same(pair_scores(*trained(ubm, terms)), oracle.per_frame(ubm, ratio))


def test_keeping_the_posteriors_is_a_lower_bound(ubm):
    bound, exact = (
        pair_scores(*trained(ubm, [smp.MapMeans(), smp.MapWeights(), smp.TopKMixture(top_k)]))
        for top_k in (0, 4)
    )
    assert (bound < exact).all()


@pytest.mark.parametrize("size", [5, 40])
def test_residual_covariance(ubm, size, monkeypatch):
    monkeypatch.setattr(residual, "MAX_FEATURES", size)

    def residuals(own):
        return (own.frames - own.posteriors @ ubm.means)[:, :size]

    speakers = [oracle.spoken_by(ubm, speaker) for speaker in range(3)]
    products = [(residuals(own).T * own.weights) @ residuals(own) for own in speakers]
    counts = [own.weights.sum() for own in speakers]
    reference = oracle.matrices(ubm.reference[None])[0, :size, :size]
    pooled = (sum(products) + reference) / (sum(counts) + 1)

    def ratio(own, speaker):
        adapted = (products[speaker] + 100 * pooled) / (counts[speaker] + 100)
        theirs, anybodys = (MultivariateNormal(0 * pooled[0], s) for s in (adapted, pooled))
        gains = theirs.log_prob(residuals(own)) - anybodys.log_prob(residuals(own))
        return 0.3 * own.weights @ gains

    found = pair_scores(*trained(ubm, [smp.ResidualCovariance(0.3)]))
    assert_same(found, oracle.per_frame(ubm, ratio))


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_what_changes_between_sessions_counts_for_less(covariance):
    """Frames vary alike in both features, but only the second varies with the recording."""
    labels = torch.arange(400) % 4

    def recordings(seed):
        noise = torch.stack(
            [randn(400, 50, seed=seed), randn(400, 1, seed=seed + 1).expand(-1, 50)]
        )
        feats = noise.permute(1, 2, 0) + 0.4 * labels[:, None, None]
        return smp.Batch.from_padded(feats, labels=labels)

    train, test = recordings(0), recordings(2)

    def accuracy(share):
        terms = [smp.MapMeans(session_share=share)]
        back_end = smp.GMMBackEnd(smp.GaussianMixture(1, covariance), terms).fit_batches([train])
        scores = back_end.identification_scores(test, back_end.enrol([train]))
        return (scores.argmax(1) == labels).float().mean()

    assert accuracy(0.0) < 0.6 and accuracy(1.0) > 0.8
