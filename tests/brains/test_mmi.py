from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from smp_speechbrain import InputError, Malcom, MMIBrain, WordModels
from smp_speechbrain.brains.minibatches import Minibatches
from smp_speechbrain.brains.mmi import Refinement
from tests.brains.training import CPU
from tests.mixture.zoo import fitted, sequences, suited

DATA = sequences().select(torch.arange(6))
DATA = replace(DATA, labels=torch.tensor([0, 1, 2, 1, 2, 0]))  # hard, so that there is a loss


def refine(model, valid, train=DATA, optimizer=None):
    brain, epochs = MMIBrain({"model": model}, optimizer, {"patience": 2}, CPU), iter(range(1, 6))
    brain.fit(epochs, [train], valid)
    return brain.best_epoch, list(epochs)


def margin(model):
    found = model.class_scores(DATA) * DATA.n_frames[:, None] ** -0.75
    return -torch.nn.functional.cross_entropy(found, DATA.labels)


@pytest.mark.parametrize(
    "name", ["classifier", "lda", "smp", "hmm", "smp_hmm", "word_hmm", "words"]
)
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


def test_words_of_codes_are_refused():
    codes = suited("malcom", DATA)
    with pytest.raises(InputError, match="no Gaussians"):
        refine(WordModels(Malcom(4, 2)).fit_batches([codes], 1), None, codes)


def test_the_gradient_of_the_evidence_agrees_with_finite_differences():
    model = fitted("words", DATA)
    for word in model.words:
        word.solver_steps, word.solver_rounds = 30, 4
    refinement, batch = Refinement(model), replace(DATA, frames=DATA.frames.double())
    scores = refinement(batch)
    assert_close(scores.detach(), model.class_scores(batch))
    steps = refinement.steps["means"]
    [gradient] = torch.autograd.grad(scores.sum(), steps)
    direction, values = gradient / gradient.norm(), []
    for size in (1e-3, -1e-3):
        steps.data = size * direction
        values.append(refinement(batch).sum().item())
    assert (values[0] - values[1]) / 2e-3 == pytest.approx(gradient.norm().item(), rel=0.01)


def test_minibatches_take_a_step_each_at_a_rate_that_falls_to_nothing():
    rates = []

    class Watched(torch.optim.Adam):
        def step(self):
            rates.append(self.param_groups[0]["lr"])
            super().step()

    model = fitted("classifier", DATA)
    before = margin(model)
    brain = MMIBrain({"model": model}, partial(Watched, lr=0.05), {"patience": 1}, CPU)
    brain.fit(range(1, 11), Minibatches([DATA], batch_size=2))
    assert len(rates) == 30 and margin(model) > before
    assert rates[0] < max(rates) <= 0.05 and rates[-1] == pytest.approx(0.05 / 30)


def test_minibatches_are_seeded_limited_and_noisy_by_the_given_share():
    def frames(**options):
        return torch.cat([batch.frames for batch in Minibatches([DATA], 6, **options)])

    assert torch.equal(frames(noise=0.5), frames(noise=0.5))
    assert not torch.equal(frames(), frames(seed=1))
    share = (frames(noise=0.5) - frames()).std() / DATA.frames.var(0).mean().sqrt()
    assert share == pytest.approx(0.5, rel=0.1)
    assert [len(batch) for batch in Minibatches([DATA], 2, max_batches=2)] == [2, 2]
