"""What every back end promises, and how the GMM back end is put together and trained."""

import copy
from dataclasses import replace
from functools import cache

import pytest
import torch

import smp_speechbrain as smp
from smp_speechbrain import Gallery, GMMBackEnd, InputError
from smp_speechbrain.mixture.em import add_up
from smp_speechbrain.mixture.stages import fit_stages
from smp_speechbrain.speaker.backend import as_back_end
from tests.speaker import oracle
from tests.speaker.oracle import TEST, TRAIN, assert_same, every_term, everybody, pair_scores

GMM_KINDS = {"shipped": {}, "realigned": {"realign": True}, "top_k": {"top_k": 2}}
every_kind = pytest.mark.parametrize("kind", [*GMM_KINDS, "ubm", "classifier"])
gmm_kinds = pytest.mark.parametrize("kind", GMM_KINDS)


@cache
def enrolled(kind):
    if kind == "classifier":
        back_end = as_back_end(smp.GaussianClassifier(2))
        fit_stages(back_end.enrolment_stages(), [TRAIN], 2)
        return back_end, back_end.enrol([TRAIN])
    if kind == "ubm":
        return oracle.trained(oracle.ubm("full"), every_term(top_k=2)[:4])
    return oracle.trained(oracle.malcom("full"), every_term(**GMM_KINDS[kind]), shortlist=2)


@every_kind
def test_a_pair_does_not_depend_on_the_gallery_the_batch_or_the_other_candidates(kind):
    back_end, gallery = enrolled(kind)
    expected = pair_scores(back_end, gallery)
    for recording, speaker in ((0, 0), (1, 2), (3, 1)):
        batch, alone = (
            TEST.select(torch.tensor([recording])),
            gallery.select(torch.tensor([speaker])),
        )
        found = back_end.score_pairs(batch, alone, torch.tensor([[0]]))
        assert found.item() == pytest.approx(expected[recording, speaker].item(), abs=1e-4)
    candidates = torch.randint(6, (len(TEST), 11), generator=torch.Generator().manual_seed(0))
    found = back_end.score_pairs(TEST, Gallery.cat([gallery, gallery]), candidates)
    assert_same(found, expected.gather(1, candidates % 3), atol=1e-4)
    assert_same(back_end.score_pairs(TEST, gallery, everybody(TEST)[:, 2:]), expected[:, 2:], 1e-4)


@every_kind
def test_nobody_and_silence(kind):
    back_end, gallery = enrolled(kind)
    assert back_end.identification_scores(TEST, back_end.enrol([])).shape == (len(TEST), 0)
    assert back_end.score_pairs(TEST, gallery, everybody(TEST, 0)).shape == (len(TEST), 0)
    silence = replace(TEST, weights=0 * TEST.weights)
    assert not back_end.score_pairs(silence, gallery, everybody(TEST)).any()


@every_kind
@pytest.mark.parametrize("change", [lambda c: c - 1, lambda c: c + 1, lambda c: c[0], torch.t])
def test_wrong_candidates_are_refused(kind, change):
    back_end, gallery = enrolled(kind)
    with pytest.raises(InputError, match="Candidates must"):
        back_end.score_pairs(TEST, gallery, change(everybody(TEST)))


@gmm_kinds
def test_enrolment_is_one_pass_that_changes_nothing_and_ignores_the_others(kind):
    back_end, gallery = enrolled(kind)
    state, expected = copy.deepcopy(back_end.state_dict()), pair_scores(back_end, gallery)
    one_by_one = (TRAIN.select(index) for index in torch.arange(len(TRAIN)).split(1))
    assert_same(pair_scores(back_end, back_end.enrol(one_by_one)), expected, atol=1e-4)
    own = TRAIN.select((TRAIN.labels == 1).nonzero()[:, 0])
    latecomer = back_end.enrol([replace(own, labels=0 * own.labels)])
    assert_same(back_end.score_pairs(TEST, latecomer, everybody(TEST, 1)), expected[:, 1:2], 1e-4)
    torch.testing.assert_close(back_end.state_dict(), state, rtol=0, atol=0)


@gmm_kinds
def test_the_shortlist_is_exact_and_ranks_above_the_rest(kind):
    back_end, gallery = enrolled(kind)
    cheap_only = GMMBackEnd(back_end.mixture, list(back_end.terms[:4]), **oracle.ALIGNMENT)
    gallery = gallery.select(torch.tensor([0, 1, 2]))
    cheap, exact = pair_scores(cheap_only, gallery), pair_scores(back_end, gallery)
    best, worst = cheap.argsort(1, descending=True).split(2, 1)
    found = back_end.identification_scores(TEST, gallery)
    margin = 1e-3 / TEST.sum(back_end.align(TEST).weights)[:, None]
    ceiling = exact.gather(1, best).amin(1, keepdim=True) - margin
    assert_same(found.gather(1, best), exact.gather(1, best), atol=1e-4)
    assert_same(found.gather(1, worst), cheap.gather(1, worst).minimum(ceiling))


def test_a_twin_outside_the_shortlist_never_ranks_above_it():
    back_end, gallery = enrolled("shipped")
    triplets = gallery.select(torch.tensor([0, 0, 0]))
    scores = back_end.identification_scores(TEST, triplets).sort(1).values
    assert_same(scores[:, 1:], pair_scores(back_end, triplets)[:, 1:], atol=1e-4)
    assert (scores[:, 0] < scores[:, 1]).all()


def test_the_score_is_the_sum_of_its_terms():
    ubm = oracle.ubm("full")
    means, weights, _, residual = every_term()[:4]
    apart = sum(pair_scores(*oracle.trained(ubm, [term])) for term in (means, weights, residual))
    back_end, gallery = oracle.trained(ubm, [means, weights, residual], shortlist=1)
    assert_same(pair_scores(back_end, gallery), apart)
    assert_same(back_end.identification_scores(TEST, gallery), apart)


def test_a_classifier_is_compared_with_its_runners_up():
    labels = torch.arange(60) % 12
    batch = smp.Batch.from_padded(TRAIN.frames[:300].view(60, 5, -1), labels=labels)
    classifier = smp.GaussianClassifier().fit_batches([batch])
    back_end, scores = as_back_end(classifier), classifier.class_scores(batch)
    cohort = scores.sort(1, descending=True).values[:, 1:3].mean(1, keepdim=True)
    found = back_end.identification_scores(batch, back_end.enrol([batch]))
    assert_same(found, (scores - cohort) / 5)
    assert back_end.training_stages() == [] and not back_end.can_enrol
    assert back_end.background_fit(batch) is None


def test_background_fit_and_mean_frames():
    back_end = oracle.trained(oracle.ubm("full"), [smp.MapWeights()])[0]
    ubm, fits, means = back_end.mixture, [], []
    for own in oracle.recordings(ubm, TEST):
        joint = oracle.log_densities(own.frames, ubm.means, ubm.covariances) + ubm.weights.log()
        shares = own.given_weights / own.given_weights.sum()
        fits.append(shares @ joint.logsumexp(1))
        means.append(shares @ own.frames)
    assert_same(back_end.background_fit(TEST), torch.stack(fits))
    assert_same(back_end.embed(TEST), torch.stack(means))
    assert back_end.alternative_scores(TEST, Gallery()) == {} and back_end.can_enrol


def test_stages():
    def stages(universal, terms):
        return [
            (s.name, s.epochs_key, s.max_classes)
            for s in GMMBackEnd(universal, terms).training_stages()
        ]

    ubm, path = ("UBM", "number_of_epochs", None), ("map", "map_epochs", None)
    shared = ("shared terms", "drift_epochs", 256)
    switched_off = [smp.MapMeans(), smp.ResidualCovariance(0), smp.MeanPath(0)]
    assert stages(smp.GaussianMixture(), switched_off) == [ubm]
    assert stages(smp.MalcomX(), every_term()) == [path, shared]
    assert stages(smp.MalcomX(mixture=smp.GaussianMixture()), every_term()) == [ubm, path, shared]


def test_a_users_back_end_with_fit_batches_is_its_own_stage():
    class Trainable(smp.SpeakerBackEnd):
        def fit_batches(self, batches):
            self.n_batches = len(batches)

    back_end = Trainable()
    fit_stages(as_back_end(back_end).training_stages(), [TRAIN, TEST])
    assert back_end.settings() == smp.ScoreTerm().settings() == {}
    assert back_end.n_batches == 2 and smp.SpeakerBackEnd().training_stages() == []


@pytest.mark.parametrize("interrupted_after", [0, 1, 2])
def test_shared_training_resumes_and_leaves_no_speakers_in_the_back_end(interrupted_after):
    def new_stage():
        universal = copy.deepcopy(oracle.malcom("full"))
        return GMMBackEnd(universal, every_term(), **oracle.ALIGNMENT).training_stages()[-1].model

    stage = new_stage()
    stage.initialize(TRAIN)
    for epoch in range(3):
        if epoch == interrupted_after:
            checkpoint, stage = stage.state_dict(), new_stage()
            stage.load_state_dict(checkpoint)
        stage.update(add_up([stage.accumulate(TRAIN)]))
    expected = enrolled("shipped")[0].state_dict()
    torch.testing.assert_close(stage.back_end.state_dict(), expected, rtol=0, atol=0)
    assert {key for key in expected if not key.startswith("universal.")} == {
        "terms.0.session_covariances",
        "terms.3.pooled_covariance",
        "terms.5.global_loadings",
    }


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ubm: GMMBackEnd(smp.KMeans(2), [smp.MapMeans()]), "GaussianMixture or a MalcomX"),
        (lambda ubm: GMMBackEnd(smp.MalcomX(), [smp.MapMeans()], 0.5), "Give both the same"),
        (lambda ubm: GMMBackEnd(ubm, smp.MapMeans()), "list of score terms"),
        (lambda ubm: GMMBackEnd(ubm, [smp.MeanPath(0)]), "switched off"),
        (lambda ubm: GMMBackEnd(ubm, [smp.MeanPath(), smp.MapMeans()]), "needs MapMeans before"),
        (lambda ubm: GMMBackEnd(ubm, every_term()), "needs a MalcomX"),
        (
            lambda ubm: GMMBackEnd(smp.MalcomX(), [*every_term(), smp.TopKMixture()]),
            "list it after",
        ),
        (lambda ubm: GMMBackEnd(ubm, [smp.MapMeans(), smp.MapMeans()]).enrol([TRAIN]), "once"),
        (lambda ubm: GMMBackEnd(ubm, [smp.ResidualCovariance()]).enrol([TRAIN]), "not fitted"),
        (lambda ubm: smp.MapMeans(session_share=1.5), "from 0 to 1"),
        (lambda ubm: smp.path_term(realign="no"), "true or false"),
        (lambda ubm: as_back_end(ubm), "cannot model speakers"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(oracle.ubm("full"))


@pytest.mark.parametrize("beam", [0.0, 0.3, 1e9])
def test_a_beam_is_a_shortlist_of_each_recordings_own_length(beam):
    terms = [smp.MapMeans(), smp.MeanPath(2, 10)]
    back_end, gallery = oracle.trained(oracle.ubm("diagonal"), terms)
    cheap = smp.GMMBackEnd(**back_end.settings() | {"terms": [back_end.terms[0]]})
    plain = cheap.identification_scores(TEST, gallery)
    sizes = (plain >= plain.amax(1, keepdim=True) - beam).sum(1).tolist()
    back_end.beam = beam
    found, back_end.beam = back_end.identification_scores(TEST, gallery), None
    for row, back_end.shortlist in enumerate(sizes):
        assert_same(found[row], back_end.identification_scores(TEST, gallery)[row])
