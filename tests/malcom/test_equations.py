"""The fast MALCOM X code against the paper's equations, and those against each other."""

import math

import pytest
import torch
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from smp_speechbrain import Batch, GaussianClassifier, GaussianMixture, Malcom
from smp_speechbrain.hmm import chain
from smp_speechbrain.malcom import equations
from smp_speechbrain.malcom.solver import PathProblem
from tests.malcom.readable import dense_basis, log_joint, log_likelihood, lower_bound
from tests.mixture.zoo import assert_same_scores, fitted, randn, sequences

DATA = sequences()
GRID_STEP = 0.7


def random_problem(n_frames, n_dimensions, seed):
    model = Malcom(5, n_dimensions)
    model.slopes = 0.7 * randn(5, n_dimensions, seed=seed).double()
    model.mean_path = torch.full((1, n_dimensions), 0.2).double()
    rows, log_emissions = torch.arange(n_frames), 2 * randn(n_frames, 5, seed=seed + 10).double()
    batch = Batch(rows, torch.tensor([n_frames]), 0.5 + rows % 2 / 2)
    return model, model.problem(batch, rows, log_emissions, randn(5, seed=seed + 20))


def knot_grid(problem):
    """Knots [N, K, 1] all over a map of one dimension, and the volume that each stands for."""
    axis, n_knots = torch.arange(-4.9, 5, GRID_STEP).double(), len(problem.basis)
    grid = torch.cartesian_prod(*[axis] * n_knots)[..., None] + problem.prior_means
    return grid, GRID_STEP**n_knots


def prior_constant(problem):
    """The log of the prior's normalising constant, which best-path scores leave out."""
    return -0.5 * problem.prior_means.numel() * math.log(2 * math.pi)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_a_mixture_scores_by_eqs_1_and_3(covariance):
    gmm, first = GaussianMixture(3, covariance).fit(DATA.frames), DATA.select(torch.tensor([0]))
    covariances = gmm.covariances if covariance == "full" else gmm.covariances.diag_embed()
    log_emissions = equations.emission_log_likelihoods(first.frames, gmm.means, covariances)
    assert_same_scores(gmm.log_densities(first.frames).double(), log_emissions)
    expected = equations.gmm_log_likelihood(log_emissions, gmm.weights)
    assert_same_scores(gmm.sequence_scores(first)[0], expected)


def test_eq_2_with_constant_weights_is_eq_1():
    log_emissions, weights = randn(7, 4), randn(4, seed=1).softmax(0)
    frames = equations.frame_log_likelihoods(log_emissions, weights.log())
    assert_close(frames.exp(), log_emissions.exp() @ weights)
    assert_close(frames.sum(), equations.gmm_log_likelihood(log_emissions, weights))


def test_a_paths_score_is_eq_4_with_the_prior():
    _, problem = random_problem(40, 3, 0)
    knots, other = (randn(len(problem.basis), 3, seed=seed).double() for seed in (1, 2))
    expected = log_joint(problem, knots)
    assert_close(problem.path_scores(knots)[0] + prior_constant(problem), expected)
    gain = problem.objective(knots)[0] - problem.objective(other)[0]
    assert_close(gain[0], expected - log_joint(problem, other))


@pytest.mark.parametrize("seed", range(4))
def test_the_score_is_a_close_lower_bound_on_eqs_5_and_9(seed):
    model, problem = random_problem(6, 1, seed)
    grid, volume = knot_grid(problem)
    log_priors = equations.gaussian_log_prior(grid, problem.prior_means)
    exact = equations.log_evidence(log_priors, log_likelihood(problem, grid), volume)
    assert_close(equations.log_evidence_from_joint(log_joint(problem, grid), volume), exact)
    assert 0 < exact - model.score(problem) < 0.1 * 6  # nats a frame


def test_the_fast_bound_is_the_readable_one():
    model, problem = random_problem(40, 3, 0)
    found = model.solve(problem)
    expected = lower_bound(problem, MultivariateNormal(found.means, found.covariances))
    assert_close(problem.total(problem.bound(found))[0], expected)


def test_the_paths_of_the_basis_are_the_smooth_paths_of_eq_6():
    _, problem = random_problem(40, 2, 0)
    smooth = problem.basis.to_frames(randn(len(problem.basis), 2).double())
    paths = torch.stack([smooth, 10 * smooth, smooth + 0.01 * randn(40, 2)])
    densities = equations.flat_log_prior(paths, dense_basis(problem), 0.25).exp()
    assert densities.tolist() == pytest.approx([0.25, 0.25, 0])


def test_the_gaussian_prior_satisfies_eq_7_and_the_flat_one_cannot():
    _, problem = random_problem(6, 1, 0)
    (grid, volume), basis = knot_grid(problem), dense_basis(problem)
    gaussian = equations.gaussian_log_prior(grid, problem.prior_means)
    assert equations.prior_mass(gaussian, volume).item() == pytest.approx(1, abs=1e-4)
    narrow, wide = (
        equations.prior_mass(equations.flat_log_prior(basis @ grid * k, basis, 0.1), volume * k**4)
        for k in (1, 2)
    )
    assert wide > 10 * narrow


def test_the_forward_algorithm_is_eq_8():
    log_emissions, stay = randn(5, 3), torch.tensor([0.3, 0.6, 0.8])
    transitions = stay.diag() + (1 - stay[:-1]).diag(1)
    start, end = torch.tensor([1.0, 0, 0]), torch.tensor([0, 0, 1 - stay[-1]])
    expected = equations.hmm_log_likelihood(
        log_emissions, start.log(), transitions.log(), end.log()
    )
    found = chain.forward_score(log_emissions[None], stay.log()[None], torch.tensor([5]))
    assert_close(found[0], expected)


@pytest.mark.parametrize("seed", range(4))
def test_the_best_path_and_its_score_are_eqs_10_and_11(seed):
    model, problem = random_problem(6, 1, seed)
    grid, _ = knot_grid(problem)
    log_joints = log_joint(problem, grid)
    assert (problem.best_path(12) - equations.best_path(grid, log_joints)).abs().max() < GRID_STEP
    score = model.score(problem, best_path=True) + prior_constant(problem)
    assert 0 <= score - equations.best_path_score(log_joints) < 0.3  # the grid misses the peak


def test_the_best_path_matches_lbfgs():
    model = fitted("malcomx", DATA, 8)
    found = model.sequence_scores(DATA, best_path=True)
    for i in range(4):
        [(_, _, problem)] = model.problems(DATA.select(torch.tensor([i])))
        knots = problem.prior_means.clone().requires_grad_()
        optimizer = torch.optim.LBFGS([knots], max_iter=100, line_search_fn="strong_wolfe")

        def closure(problem=problem, knots=knots):
            loss = prior_constant(problem) - log_joint(problem, knots)
            [knots.grad] = torch.autograd.grad(loss, knots)
            return loss.detach()

        optimizer.step(closure)
        assert abs(found[i] + closure()) < 0.01 * DATA.n_frames[i]


def test_a_classifier_decides_by_eqs_12_and_13():
    labels = (torch.arange(200) % 4 == 0).long()
    frames = randn(200, 2) + labels[:, None]
    model, priors = GaussianClassifier().fit(frames, labels), torch.tensor([0.75, 0.25])
    scores = model.log_prob(frames)
    assert_close(model(frames).exp(), equations.speaker_posteriors(scores, priors).float())
    assert torch.equal(model(frames).argmax(1), equations.most_probable_speaker(scores, priors))


@pytest.mark.parametrize("speaker", range(3))
def test_eq_14_holds_for_distinct_speakers(speaker):
    model, problem = random_problem(6, 1, 0)
    grid, volume = knot_grid(problem)
    # Each speaker favours one component, and the frames come from the true speaker's.
    log_emissions = problem.log_emissions + 6 * torch.eye(5)[speaker]
    speakers = [
        PathProblem(
            problem.basis,
            log_emissions,
            problem.weights,
            4 * own,
            problem.slopes,
            problem.prior_means,
        )
        for own in torch.eye(3, 5).double()
    ]
    log_joints = torch.stack([log_joint(own, grid) for own in speakers])
    evidences = torch.stack([equations.log_evidence_from_joint(own, volume) for own in log_joints])
    assert equations.most_probable_speaker(evidences, torch.ones(3) / 3) == speaker
    assert equations.best_path_speaker(log_joints) == speaker
    assert torch.cat([model.score(own, best_path=True) for own in speakers]).argmax() == speaker


def test_eq_15_is_the_gradient_of_eq_4():
    _, problem = random_problem(40, 3, 0)
    path = randn(40, 3).double().requires_grad_()
    arguments = (problem.log_emissions, path, problem.biases, problem.slopes)
    equations.path_log_likelihood(*arguments).backward()
    assert_close(equations.path_gradient(*arguments), path.grad)


def test_the_solvers_gradient_is_eq_15_with_the_prior():
    _, problem = random_problem(40, 3, 0)
    knots, basis = randn(len(problem.basis), 3).double(), dense_basis(problem)
    path = basis @ knots
    gradient = equations.path_gradient(problem.log_emissions, path, problem.biases, problem.slopes)
    expected = basis.T @ (problem.weights[:, None] * gradient) + problem.prior_means - knots
    assert_close(problem.objective(knots)[1], expected)
