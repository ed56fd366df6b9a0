import itertools

import numpy as np
import pytest
import torch
from hmmlearn.base import BaseHMM
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from smp_speechbrain.hmm.chain import forward_backward, forward_score, viterbi

quick = settings(derandomize=True, deadline=None, max_examples=30, database=None)


def problem(lengths, n_states, scale=1.0, seed=0, padding=torch.nan, dtype=torch.float32):
    generator, n_frames = torch.Generator().manual_seed(seed), torch.tensor(lengths)
    shape = len(lengths), max(lengths), n_states
    emissions = scale * torch.randn(shape, generator=generator, dtype=dtype)
    emissions[torch.arange(max(lengths)) >= n_frames[:, None]] = padding
    stay = 0.05 + 0.9 * torch.rand(len(lengths), n_states, generator=generator, dtype=dtype)
    return emissions, stay.log(), n_frames


def enumerate_paths(emissions, log_stay):
    time, n_states = emissions.shape
    steps = itertools.product([0, 1], repeat=time - 1)
    steps = torch.tensor([[0, *s] for s in steps if time < n_states or sum(s) == n_states - 1])
    paths, leaves = steps.cumsum(1), torch.cat([steps[:, 1:], 1 + steps[:, :1]], 1).bool()
    transitions = torch.where(leaves, (1 - log_stay.exp()).log()[paths], log_stay[paths])
    return paths, (emissions[torch.arange(time), paths] + transitions).sum(1)


@quick
@given(
    lengths=st.lists(st.integers(1, 7), min_size=1, max_size=4),
    n_states=st.integers(1, 5),
    scale=st.sampled_from([1.0, 30.0, 5000.0]),
    seed=st.integers(0, 99),
    padding=st.sampled_from([torch.nan, torch.inf, -torch.inf, 1e30]),
)
def test_each_sequence_matches_its_own_enumeration(lengths, n_states, scale, seed, padding):
    emissions, log_stay, n_frames = problem(lengths, n_states, scale, seed, padding)
    inputs = emissions.requires_grad_(), log_stay.requires_grad_()
    posterior, best = forward_backward(*inputs, n_frames), viterbi(*inputs, n_frames)
    score = forward_score(*inputs, n_frames)
    assert_close(score, posterior.log_likelihood)
    for i, n in enumerate(lengths):
        paths, scores = enumerate_paths(emissions[i, :n].double(), log_stay[i].double())
        assert_close(score[i], scores.logsumexp(0).float())
        assert_close(best.score[i], scores.max().float())
        assert best.states[i].tolist() == paths[scores.argmax()].tolist() + [-1] * (
            max(lengths) - n
        )
        expected = torch.autograd.grad(scores.logsumexp(0), inputs)
        assert_close(torch.autograd.grad(score[i], inputs, retain_graph=True), expected)
        assert_close(posterior.occupancy[i], expected[0][i])
        assert not posterior.occupancy[i, n:].any()


def test_gradient_matches_finite_differences():
    emissions, log_stay, n_frames = problem([5, 2], 3, padding=0, dtype=torch.float64)
    assert torch.autograd.gradcheck(
        lambda e, s: forward_score(e, s.expand(2, -1), n_frames),
        (emissions.requires_grad_(), log_stay[0].requires_grad_()),
    )


class GivenEmissions(BaseHMM):
    def _compute_log_likelihood(self, X):
        return np.where(X == -1e30, -np.inf, X)


@pytest.mark.parametrize(("time", "scale"), [(60, 1), (3000, 0.1), (3000, 3000)])
def test_float32_matches_hmmlearn(time, scale):
    emissions, log_stay, n_frames = problem([time], 6, scale)
    emissions -= 100
    # hmmlearn ends anywhere, so add an exit state that alone can emit an extra frame.
    frames = np.pad(emissions[0].double(), (0, 1), constant_values=-1e30)
    frames[-1, -1] = 0
    stay = log_stay[0].double().exp().numpy()
    model = GivenEmissions(7)
    model.startprob_, model.transmat_ = np.eye(7)[0], np.diag([*stay, 1]) + np.diag(1 - stay, 1)
    score, occupancy = model.score_samples(frames)
    best_score, states = model.decode(frames)

    posterior = forward_backward(emissions, log_stay, n_frames)
    best = viterbi(emissions, log_stay, n_frames)
    assert posterior.log_likelihood.item() == pytest.approx(score, rel=2e-7)
    np.testing.assert_allclose(posterior.occupancy[0], occupancy[:-1, :-1], atol=1e-5)
    assert best.score.item() == pytest.approx(best_score, rel=2e-7)
    assert best.states[0].tolist() == states[:-1].tolist()
    assert posterior.occupancy[posterior.occupancy != 0].min() > torch.finfo().tiny


def test_lengths_have_a_distribution():
    n_frames, log_stay = torch.arange(3, 200), torch.tensor([0.2, 0.8, 0.5]).log()
    scores = forward_score(torch.zeros(197, 199, 3), log_stay.expand(197, -1), n_frames)
    assert scores.exp().sum().item() == pytest.approx(1)


def test_certain_transitions_and_forbidden_states_stay_finite():
    emissions, log_stay = torch.zeros(1, 5, 3), torch.tensor([[0.0, 0.5, 1.0]]).log()
    emissions[0, :4, 2] = -torch.inf
    inputs = emissions.requires_grad_(), log_stay.requires_grad_()
    score = forward_score(*inputs, torch.tensor([5]))
    by_emission, by_stay = torch.autograd.grad(score, inputs)
    assert score.isfinite() and by_stay.isfinite().all()
    assert_close(by_emission[0], torch.eye(3)[[0, 1, 1, 1, 2]])


def test_impossible_sequence_has_no_occupancy():
    emissions, log_stay, n_frames = problem([4, 4], 2)
    emissions[0, 2] = -torch.inf
    posterior = forward_backward(emissions, log_stay, n_frames)
    assert posterior.log_likelihood[0] == -torch.inf
    assert posterior.occupancy.sum((1, 2)).tolist() == pytest.approx([0, 4])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("infer", [forward_score, forward_backward, viterbi])
def test_gpu_matches_cpu(infer):
    inputs = problem([40, 2, 17], 5)
    assert_close(infer(*(x.cuda() for x in inputs)), infer(*inputs), check_device=False)
