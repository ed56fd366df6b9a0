import math

import pytest
import torch
from torch.testing import assert_close

from smp_speechbrain import Batch, Malcom, MalcomX, TextPieces, WordModels
from smp_speechbrain.malcom.basis import PathBasis
from tests.mixture.zoo import MODELS, assert_same_scores, fitted, randn, scores, sequences, suited

DATA = sequences()


def log_likelihood(problem, knots):
    """Eq. 4 for knots [..., K, d] of one sequence, with B as a dense matrix."""
    basis = problem.basis.to_frames(torch.eye(len(problem.basis), dtype=knots.dtype))
    priors = (problem.biases + basis @ knots @ problem.slopes.T).log_softmax(-1)
    return (priors + problem.log_evidence).logsumexp(-1) @ problem.weights


def log_joint(problem, knots):
    return log_likelihood(problem, knots) - 0.5 * (knots - problem.prior_means).square().sum()


def random_problem(n_frames, n_dimensions, seed):
    model = Malcom(5, n_dimensions)
    model.slopes = 0.7 * randn(5, n_dimensions, seed=seed).double()
    model.mean_path = torch.full((1, n_dimensions), 0.2).double()
    rows, evidence = torch.arange(n_frames), 2 * randn(n_frames, 5, seed=seed + 10).double()
    batch = Batch(rows, torch.tensor([n_frames]), 0.5 + rows % 2 / 2)
    return model, model.problem(batch, rows, evidence, randn(5, seed=seed + 20))


def test_the_gradient_equals_autograd():
    _, problem = random_problem(40, 3, 0)
    knots = randn(len(problem.basis), 3).double().requires_grad_()
    expected = log_joint(problem, knots)
    assert_close(problem.objective(knots.detach())[1], torch.autograd.grad(expected, knots)[0])
    assert_close(problem.path_scores(knots.detach())[0], expected)


@pytest.mark.parametrize("seed", range(4))
def test_the_evidence_is_a_close_bound_on_quadrature(seed):
    model, problem = random_problem(6, 1, seed)
    axis = torch.arange(-4.9, 5, 0.7).double()
    grid = torch.cartesian_prod(*[axis] * len(problem.basis))
    log_cells = (math.log(0.7) - 0.5 * (grid.square() + math.log(2 * math.pi))).sum(1)
    exact = (log_likelihood(problem, grid[..., None] + 0.2) + log_cells).logsumexp(0)
    assert 0 < exact - model.score(problem) < 0.1 * 6  # nats a frame


def test_the_best_path_matches_lbfgs():
    model = fitted("malcomx", DATA, 8)
    found = model.sequence_scores(DATA, best_path=True)
    for i in range(4):
        [(_, _, problem)] = model.problems(DATA.select(torch.tensor([i])))
        knots = problem.prior_means.clone().requires_grad_()
        optimizer = torch.optim.LBFGS([knots], max_iter=100, line_search_fn="strong_wolfe")

        def closure(problem=problem, knots=knots):
            loss = -log_joint(problem, knots)
            [knots.grad] = torch.autograd.grad(loss, knots)
            return loss.detach()

        optimizer.step(closure)
        assert abs(found[i] + closure()) < 0.01 * DATA.n_frames[i]


@pytest.mark.parametrize("best_path", [False, True])
def test_a_zero_map_is_the_gmm(best_path):
    model = fitted("malcomx", DATA)
    model.slopes.zero_()
    model.biases = model.mixture.weights.log()
    assert_same_scores(model.sequence_scores(DATA, best_path), model.mixture.sequence_scores(DATA))


def objective(name, model):
    return (scores(name, model, DATA).sum() + model.log_prior()) / len(DATA.frames)


@pytest.mark.parametrize("name", ["malcom", "malcomx"])
def test_with_solved_paths_every_step_raises_the_evaluated_objective(name):
    model, values = MODELS[name](), []
    model.solver_steps, model.solver_rounds = 10, 5
    model.initialize(suited(name, DATA))
    for _ in range(8):
        values.append(objective(name, model))
        model.update(model.accumulate(suited(name, DATA)))
    assert torch.stack(values).diff().min() > 0
    assert_close(model.history, torch.stack(values), rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["malcom", "malcomx"])
def test_training_until_no_step_helps_ends_on_the_best_model(name):
    model = MODELS[name]().fit_batches([suited(name, DATA)], 300, tol=0)
    assert len(model.history) < 300
    assert objective(name, model) > model.history[-1] - 1e-6 > model.history[0] + 0.01


def test_a_bad_step_is_taken_back():
    model = WordModels(Malcom(4, 2)).fit_batches([codes := suited("malcom", DATA)], 2)
    for word in model.words:
        word.slopes *= -20
    while len(model.history) < 3 or not model.converged(1e-3):
        model.update(model.accumulate(codes))
    for label, word in enumerate(model.words):
        own = codes.select((codes.labels == label).nonzero()[:, 0])
        value = (word.sequence_scores(own).sum() + word.log_prior()) / len(own.frames)
        assert value > word.history[-1] - 1e-6


def test_a_planted_map_is_recovered():
    angles, rows = torch.arange(8) * math.pi / 4, torch.arange(6000)
    slopes = 1.5 * torch.stack([angles.cos(), angles.sin()], 1)
    basis = PathBasis(Batch(rows, torch.full((20,), 300)), 6, rows, torch.float32)
    path = basis.to_frames(randn(len(basis), 2))
    shares = (path @ slopes.T).softmax(1)
    codes = shares.multinomial(1, generator=torch.Generator().manual_seed(1)).view(20, 300)
    model = Malcom(8, 2).fit(codes, max_iter=30)
    # The map is known up to a shift and a rotation.
    found = (model.slopes - model.slopes.mean(0)).float()
    left, _, right = torch.linalg.svd(found.T @ slopes)
    assert (found @ left @ right - slopes).norm() < 0.25 * slopes.norm()
    recovered = model.path(codes).flatten(0, 1) @ left @ right
    assert torch.cosine_similarity(recovered, path, 0).min() > 0.75


def test_a_mean_path_tells_a_word_from_its_reverse():
    def words(seed, length):
        rising = torch.linspace(-2, 2, length)[:, None] + 0.3 * randn(8, length, 1, seed=seed)
        return Batch.from_padded(torch.cat([rising, rising.flip(1)]), labels=torch.arange(16) // 8)

    margins = []
    for n_points in (1, 4):
        model = WordModels(MalcomX(4, 2, n_mean_points=n_points)).fit_batches([words(0, 48)], 6)
        found = model.class_scores(words(1, 60)).diff()[:, 0]
        margins.append(torch.cat([-found[:8], found[8:]]))
    assert margins[1].min() > margins[0].abs().max()


def test_malcom_prefers_text_on_one_topic():
    topics = [["cat", "dog", "hen"], ["red", "tan", "blue"]]
    picks = torch.randint(3, (40, 24), generator=torch.Generator().manual_seed(0)).tolist()
    texts = [" ".join(topics[i % 2][j] for j in row) for i, row in enumerate(picks)]
    pieces = TextPieces(60).fit(texts)
    model = Malcom(pieces.n_codes, 2, cutoff_hz=0.05, frame_rate_hz=1).fit(*pieces(texts))
    steady, mixed = model.log_prob(
        *pieces(["cat dog " * 4 + "red tan " * 4, "cat red dog tan " * 4])
    )
    assert steady > mixed + 2
