from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity
from torch.nn.functional import normalize
from torch.testing import assert_close

from smp_speechbrain import Batch, EmbeddingBackEnd, InputError
from smp_speechbrain.speaker.backend import reranked
from smp_speechbrain.speaker.gallery import part_of
from tests.mixture.every_module import embedded, instance
from tests.mixture.zoo import randn


def test_the_anchors_are_the_mean_cosines_of_all_pairs():
    batch = embedded().select(torch.arange(11))
    back_end = EmbeddingBackEnd().fit_batches([batch])
    cosines, by_kind = cosine_similarity(back_end.embed(batch)), ([], [])
    for i, j in combinations(range(len(batch)), 2):
        by_kind[bool(batch.labels[i] == batch.labels[j])].append(cosines[i, j])
    expected = [*map(np.mean, by_kind), np.std(by_kind[0])]
    assert back_end.anchors.tolist() == pytest.approx(expected, rel=0.01)


def test_a_weak_embedding_has_little_say():
    labels, sizes = torch.arange(60) % 6, []
    for noise in (0.3, 3.0):
        vectors = randn(6, 32)[labels] + noise * randn(60, 32, seed=1)
        batch = Batch.from_rows(vectors, labels).with_extras(embedding=vectors)
        back_end = EmbeddingBackEnd().fit_batches([batch])
        sizes.append(back_end.identification_scores(batch, back_end.enrol([batch])).std())
    assert sizes[1] < sizes[0] / 3


def test_degraded_copies_are_not_enrolled():
    back_end, batch = instance("cosine"), embedded()
    copies = batch.without("embedding").with_extras(
        is_copy=torch.ones(len(batch), dtype=torch.bool)
    )
    assert_close(back_end.enrol([batch, copies]).tensors(), back_end.enrol([batch]).tensors())


def test_a_shared_telephone_is_not_taken_for_a_shared_voice():
    labels = torch.arange(60) % 6
    voices, line = randn(6, 64)[labels] + 0.5 * randn(60, 64, seed=1), 2 * randn(64, seed=2)

    def heard(vectors, hertz):
        extras = {"embedding": normalize(vectors), "bandwidth": torch.full((60,), hertz)}
        return Batch.from_rows(vectors, labels).with_extras(**extras)

    wide, calls = heard(voices, 8000.0), heard(voices + line, 3500.0)
    back_end, is_target = EmbeddingBackEnd().fit_batches([wide]), labels[:, None] == torch.arange(6)

    def accepted(batch):
        return back_end.identification_scores(batch, back_end.enrol([batch])) > 0

    assert accepted(calls)[~is_target].any()
    back_end.fit_telephone([calls])
    assert torch.equal(accepted(calls), is_target) and torch.equal(accepted(wide), is_target)


def test_more_speech_needs_a_higher_cosine():
    back_end, batch = instance("cosine"), embedded()
    brief, long = (
        back_end.identification_scores(
            batch.with_extras(speech_seconds=torch.full((len(batch),), seconds)),
            back_end.enrol([batch]),
        )
        for seconds in (1.0, 10.0)
    )
    assert (long < brief).all() and torch.equal(long.argmax(1), brief.argmax(1))


@pytest.mark.parametrize(
    ("labels", "message"), [([0, 0, 0, 0], "two speakers"), ([0, 1, 0, 1], "does not tell")]
)
def test_speakers_who_cannot_calibrate_are_refused(labels, message):
    vectors = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    batch = Batch.from_rows(vectors, torch.tensor(labels)).with_extras(embedding=vectors)
    with pytest.raises(InputError, match=message):
        EmbeddingBackEnd().fit_batches([batch])


def test_a_spectral_yes_counts_and_a_no_does_not():
    model, batch = instance("fused"), embedded()
    gallery = model.enrol([batch])
    alone = model.embedding.evidence(batch, part_of(gallery, "embedding")).ratios
    model.spectral.zero = 1e3
    assert_close(model.evidence(batch, gallery).ratios, alone)
    model.spectral.zero = -1e3
    spectral = model.spectral.evidence(batch, part_of(gallery, "spectral")).ratios
    fused = model.evidence(batch, gallery).ratios
    assert_close(fused, alone + model.share * spectral)
    candidates = torch.tensor([2, 0]).expand(len(batch), -1)
    assert_close(model.score_pairs(batch, gallery, candidates), fused[:, [2, 0]])


@given(st.integers(0, 99), st.integers(1, 6))
def test_reranking_takes_the_new_order_and_raises_no_best_ratio(seed, n_speakers):
    ratios, ranking = randn(2, 5, n_speakers, seed=seed)
    found = reranked(ratios, ranking)
    assert torch.equal(found.argsort(1), ranking.argsort(1))
    assert_close(found.amax(1), ratios.gather(1, ranking.argmax(1, keepdim=True))[:, 0])
