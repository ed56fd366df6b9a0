from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from smp_speechbrain.hmm.switching import viterbi


@given(st.integers(1, 6), st.integers(1, 3), st.integers(0, 1000))
def test_no_path_scores_higher(n_frames, n_states, seed):
    generator = torch.Generator().manual_seed(seed)
    emissions = torch.randn(n_frames, n_states, generator=generator)
    costs, untouched = 2 * torch.rand(n_frames, generator=generator), emissions.clone()

    def score(path):
        path = torch.as_tensor(path)
        return float(emissions[range(n_frames), path].sum() - costs[1:][path.diff() != 0].sum())

    best = viterbi(emissions, costs)
    highest = max(map(score, product(range(n_states), repeat=n_frames)))
    assert [best.score.item(), score(best.states)] == pytest.approx([highest] * 2, abs=1e-5)
    assert emissions.equal(untouched)
