"""Each update against the readable bound.

A model takes back a step that lowers its objective, so its own `history` can never fall. These
tests recompute the bound from the parameters instead.
"""

from dataclasses import replace

import pytest
import torch
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from smp_speechbrain import Malcom, MalcomX, WordModels
from smp_speechbrain.malcom import equations
from smp_speechbrain.malcom.continuity import MAP_PRIOR, MAX_STEP
from tests.malcom.readable import dense_basis
from tests.mixture.zoo import sequences, suited

SEQUENCES = sequences()
DATA = replace(SEQUENCES, frames=SEQUENCES.frames.double(), weights=0.5 + SEQUENCES.time % 2 / 2)
SOLVED = {"n_dimensions": 2, "solver_steps": 10, "solver_rounds": 5}
MODELS = {
    "malcom": lambda: Malcom(4, **SOLVED),
    "malcomx": lambda: MalcomX(4, **SOLVED),
    "tempered": lambda: MalcomX(4, acoustic_scale=0.3, **SOLVED),
    "mean_path": lambda: MalcomX(4, n_mean_points=3, **SOLVED),
}


def started(name):
    model, batch = MODELS[name](), suited(name, DATA)
    model.initialize(batch)
    return model, batch


def log_emissions(model, frames):
    if isinstance(model, Malcom):
        return torch.nn.functional.one_hot(frames, model.n_components).double().log()
    means, covariances = model.mixture.means, model.mixture.covariances.diag_embed()
    return model.acoustic_scale * equations.emission_log_likelihoods(frames, means, covariances)


def solved_sequences(model, batch):
    """Each sequence with its basis [T, K], its knots' places in time [K], and their posterior."""
    for i in range(len(batch)):
        [(sequence, _, problem, found)] = model.solutions(batch.select(torch.tensor([i])))
        posterior = MultivariateNormal(found.means.double(), found.covariances.double())
        yield sequence, dense_basis(problem).double(), problem.basis.knot_phase.double(), posterior


def interpolated(mean_path, phases):
    place = phases * (len(mean_path) - 1)
    before, after = mean_path[place.floor().long()], mean_path[place.ceil().long()]
    return before.lerp(after, place.frac()[:, None])


def objective(model, batch, biases, slopes, mean_path):
    """The bound and the prior on the slopes, for this map under the model's posteriors."""
    total = -0.5 * MAP_PRIOR * slopes.square().sum()
    for sequence, basis, phases, posterior in solved_sequences(model, batch):
        emissions, prior_means = (
            log_emissions(model, sequence.frames),
            interpolated(mean_path, phases),
        )
        total = total + equations.evidence_lower_bound(
            emissions, basis, biases, slopes, prior_means, posterior, sequence.weights
        )
    return total


def objective_per_frame(model, batch):
    total = objective(model, batch, model.biases, model.slopes, model.mean_path)
    return total / batch.weights.sum()


@pytest.mark.parametrize("name", MODELS)
def test_every_update_raises_the_recomputed_bound(name):
    (model, batch), values = started(name), []
    for _ in range(6):
        values.append(objective_per_frame(model, batch))
        model.update(model.accumulate(batch))
    assert torch.stack(values).diff().min() > 0
    assert_close(model.history, torch.stack(values), rtol=0, atol=1e-4)


def test_every_update_raises_each_words_recomputed_bound():
    model, values = WordModels(MODELS["mean_path"]()), []
    words = [DATA.select((DATA.labels == label).nonzero()[:, 0]) for label in range(3)]
    model.initialize(DATA)
    for _ in range(4):
        values.append([objective_per_frame(*pair) for pair in zip(model.words, words, strict=True)])
        model.update(model.accumulate(DATA))
    assert torch.tensor(values).diff(dim=0).min() > 0


@pytest.mark.parametrize("name", MODELS)
def test_the_maps_step_follows_the_gradient_that_autograd_finds(name):
    model, batch = started(name)
    old = [
        value.clone().requires_grad_() for value in (model.biases, model.slopes, model.mean_path)
    ]
    of_biases, of_slopes, of_mean_path = torch.autograd.grad(objective(model, batch, *old), old)

    # Component c's curvature is I + Σₜ (its share of the denominator) · E[(1, xₜ) (1, xₜ)ᵀ].
    curvature = torch.eye(3).double()
    for _, _, problem, posterior in model.solutions(batch):
        bound = problem.bound(posterior)
        points = torch.nn.functional.pad(bound.path, (1, 0), value=1)
        variances = torch.nn.functional.pad(bound.variances, (1, 0, 1, 0))
        second_moments = points[:, :, None] * points[:, None] + variances
        curvature = curvature + torch.einsum("tc,tij->cij", bound.priors, second_moments)
    step = torch.linalg.solve(curvature, torch.cat([of_biases[:, None], of_slopes], 1))
    step = step.renorm(p=2, dim=0, maxnorm=MAX_STEP)

    statistics = model.accumulate(batch)
    model.update(statistics)
    assert_close(model.biases - old[0], step[:, 0], rtol=0, atol=1e-4)
    assert_close(model.slopes - old[1], step[:, 1:], rtol=0, atol=1e-4)
    mean_path_curvature = statistics["mean_path_curvature"] + torch.eye(len(model.mean_path))
    assert_close(mean_path_curvature @ (model.mean_path - old[2]), of_mean_path, rtol=0, atol=1e-3)


def test_the_gaussians_move_to_the_frames_that_the_path_assigns_them():
    model, batch = started("malcomx")
    posteriors = []
    for sequence, basis, _, posterior in solved_sequences(model, batch):
        path = basis @ posterior.mean
        log_weights = equations.component_log_weights(path, model.biases, model.slopes)
        posteriors.append((log_weights + log_emissions(model, sequence.frames)).softmax(1))
    shares = torch.cat(posteriors) * batch.weights[:, None]
    model.update(model.accumulate(batch))
    assert_close(model.mixture.means, shares.T @ batch.frames / shares.sum(0)[:, None])
