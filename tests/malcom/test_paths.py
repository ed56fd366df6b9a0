import math

import pytest
import torch

from smp_speechbrain import Batch, Malcom, MalcomX, TextPieces, WordModels
from smp_speechbrain.malcom.basis import PathBasis
from tests.mixture.zoo import MODELS, assert_same_scores, fitted, randn, scores, sequences, suited

DATA = sequences()


@pytest.mark.parametrize("best_path", [False, True])
def test_a_zero_map_is_the_gmm(best_path):
    model = fitted("malcomx", DATA)
    model.slopes.zero_()
    model.biases = model.mixture.weights.log()
    assert_same_scores(model.sequence_scores(DATA, best_path), model.mixture.sequence_scores(DATA))


def objective(name, model):
    return (scores(name, model, DATA).sum() + model.log_prior()) / len(DATA.frames)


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
