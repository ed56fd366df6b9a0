from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from smp_speechbrain import InputError, MMIBrain
from tests.brains.training import CPU
from tests.mixture.zoo import fitted, sequences

DATA = sequences().select(torch.arange(6))
DATA = replace(DATA, labels=torch.tensor([0, 1, 2, 1, 2, 0]))  # hard, so that there is a loss


def refine(model, valid, train=DATA, optimizer=None):
    brain, epochs = MMIBrain({"model": model}, optimizer, {"patience": 2}, CPU), iter(range(1, 6))
    brain.fit(epochs, [train], valid)
    return brain.best_epoch, list(epochs)


def margin(model):
    found = model.class_scores(DATA) * DATA.n_frames[:, None] ** -0.75
    return -torch.nn.functional.cross_entropy(found, DATA.labels)


@pytest.mark.parametrize("name", ["classifier", "lda", "smp", "hmm", "smp_hmm"])
def test_refinement_raises_the_right_posteriors(name):
    model = fitted(name, DATA)
    before, gaussians = margin(model), getattr(model, "emissions", model)
    grid = gaussians.atoms.clone() if "smp" in name else None
    assert refine(model, [DATA]) == (5, []) and margin(model) > before
    if grid is not None:
        assert (gaussians.atoms != grid)[gaussians.active][:, :4].all()


@pytest.mark.parametrize("name", ["smp", "smp_hmm"])
def test_harmful_steps_stop_and_are_undone(name):
    model = fitted(name, DATA)
    uphill = partial(torch.optim.Adam, lr=0.02, maximize=True)
    assert refine(model, [DATA], optimizer=uphill) == (0, [3, 4, 5])
    assert_close(model.state_dict(), fitted(name, DATA).state_dict())


def test_classes_may_be_missing_from_the_refinement():
    model, part = fitted("classifier", DATA), DATA.select(torch.tensor([1, 3]))
    refine(model, [DATA], part)
    assert model.class_scores(DATA).isfinite().all()


def test_a_model_without_classes_is_refused():
    for name in ("diagonal", "kmeans"):
        with pytest.raises(InputError, match="no discriminative"):
            refine(fitted(name, DATA), None)
