from dataclasses import replace

import pytest
import torch

from smp_speechbrain.speaker.adapted import MOST_GAIN
from smp_speechbrain.speaker.gallery import part_of
from smp_speechbrain.speaker.prints import OFFSET_RELEVANCE, RELEVANCE
from tests.mixture.every_module import DATA, heard, instance

BATCH = heard()
WIDTH = DATA.frames.shape[1]


def everybody(gallery):
    return torch.arange(len(gallery)).expand(len(BATCH), -1)


def with_bandwidth(hertz):
    return BATCH.with_extras(bandwidth=torch.full((len(BATCH),), float(hertz)))


def test_voice_prints_follow_their_definitions():
    model, one = instance("calibrated"), DATA.select(torch.tensor([1]))
    mixture, alignment = model.back_end.mixture, model.back_end.align(one)
    covariances = model.back_end.terms[0].whitening(mixture).root.float()
    precisions = torch.linalg.inv(covariances @ covariances.mT)
    shares = alignment.posteriors * alignment.weights[:, None]
    residuals = one.frames[:, None].float() - mixture.means.float()

    def squared_length(shift):
        sums = torch.einsum("nc,ncd->cd", shares, residuals - shift)
        return (
            torch.einsum("cd,cde,ce->c", sums, precisions, sums) / (shares.sum(0) + RELEVANCE)
        ).sum()

    def cost(shift):
        misfit = torch.einsum(
            "nc,ncd,cde,nce->", shares, residuals - shift, precisions, residuals - shift
        )
        return misfit + OFFSET_RELEVANCE * mixture.weights.float() @ (precisions @ shift @ shift)

    zero, derive = torch.zeros(WIDTH), torch.autograd.functional
    offset = -torch.linalg.solve(derive.hessian(cost, zero), derive.jacobian(cost, zero))
    prints = model.prints(one)
    expected = [squared_length(zero), mixture.weights.float() @ (precisions @ offset @ offset)]
    found = [part.square().sum() for part in prints[:3]]
    torch.testing.assert_close(found, [*expected, squared_length(offset)], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["background", "adapted"])
def test_a_pairs_ratio_depends_on_nobody_else_and_on_no_order(name):
    model = instance(name)
    gallery = model.enrol([BATCH])
    ratios = model.score_pairs(BATCH, gallery, everybody(gallery))
    torch.testing.assert_close(model.evidence(BATCH, gallery).ratios, ratios, atol=1e-3, rtol=1e-3)
    own = BATCH.select((BATCH.classes == 1).nonzero()[:, 0])
    late = model.enrol([replace(own, labels=torch.zeros_like(own.classes))])
    alone = model.score_pairs(BATCH, late, everybody(late))
    torch.testing.assert_close(alone[:, 0], ratios[:, 1], atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize(("enrolled", "tested"), [(8000, 4000), (4000, 8000), (8000, 8000)])
def test_the_wide_band_is_used_only_if_both_sides_have_it(enrolled, tested):
    model = instance("adapted")
    gallery, batch = model.enrol([with_bandwidth(enrolled)]), with_bandwidth(tested)
    spoilt = replace(batch, frames=batch.frames + (torch.arange(2 * WIDTH) < WIDTH))
    before, after = (model.identification_scores(own, gallery) for own in (batch, spoilt))
    assert torch.equal(before, after) == (4000 in (enrolled, tested))


def test_too_narrow_a_band_favours_nobody():
    model = instance("background")
    gallery = model.enrol([BATCH])
    assert model.evidence(BATCH, gallery).ratios.max() > 0
    evidence = model.evidence(with_bandwidth(2000), gallery)
    assert all(values.max() <= 0 for values in evidence)


def test_an_overconfident_own_model_ranks_but_cannot_overrule_the_background():
    model, batch = instance("adapted"), with_bandwidth(8000)
    model.own.scale, model.own.zero = 1e3, -50.0
    gallery = model.enrol([batch])
    mixed = model.evidence(batch, gallery)
    alone = model.background.evidence(batch, part_of(gallery, "background"))
    own = model.own.identification_scores(batch, part_of(gallery, "own"))
    assert torch.equal(mixed.in_gallery.argmax(1), own.argmax(1))
    assert (mixed.ratios <= alone.ratios + MOST_GAIN + 1e-4).all()
    assert (mixed.in_gallery.amax(1) <= alone.in_gallery.amax(1) + MOST_GAIN + 0.1).all()


def test_a_model_that_only_ranks_changes_no_ratio():
    model, batch = instance("adapted"), with_bandwidth(8000)
    model.ranks_only, model.own.zero = True, 50.0
    gallery = model.enrol([batch])
    mixed = model.evidence(batch, gallery)
    alone = model.background.evidence(batch, part_of(gallery, "background"))
    best = mixed.in_gallery.argmax(1, keepdim=True)
    assert torch.equal(mixed.ratios, alone.ratios)
    torch.testing.assert_close(*(own.in_gallery.gather(1, best) for own in (mixed, alone)))
