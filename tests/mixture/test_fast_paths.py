"""Each shortcut of the kernels gives what the plain way does."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from smp_speechbrain import Batch, GaussianMixture, MalcomX, WordModels
from smp_speechbrain.mixture import gmm, kernels, products
from tests.mixture.zoo import randn


@pytest.mark.parametrize("has_it", [products._linear is not None, False])
@pytest.mark.parametrize("by_column", [False, True])
def test_either_product_is_exact_and_repeatable(has_it, by_column, monkeypatch):
    monkeypatch.setattr(products, "HAS_FASTER_PRODUCT", has_it)
    left, right = randn(512, 79), randn(79, 128, seed=1)
    left = left.T.contiguous().T if by_column else left
    found = products.product(left, right, True)
    assert_close(found, (left.double() @ right.double()).float(), atol=1e-4, rtol=0)
    assert found.equal(products.product(left, right, True))
    assert products.product(left.requires_grad_(), right, True).grad_fn is not None


@pytest.mark.parametrize("distance", [0.0, 3.0])  # the first leaves every component in doubt
def test_the_sparse_e_step_is_the_dense_one(distance, monkeypatch):
    frames = randn(3000, 33) + distance * randn(8, 33, seed=1).repeat(375, 1)
    batch = Batch.from_rows(frames, weights=randn(3000, seed=2).clamp(min=0))
    model = GaussianMixture(8, "full", shrinkage=500, ridge=0.01).fit_batches([batch], 1)
    dense_sums, fell_back = model.baum_welch_statistics, []
    monkeypatch.setattr(
        model, "baum_welch_statistics", lambda *a: fell_back.append(1) or dense_sums(*a)
    )
    sparse = model.accumulate(batch)
    assert bool(fell_back) == (distance == 0)
    monkeypatch.setattr(gmm, "SPARSE_FROM_FEATURES", 99)
    assert_close(sparse, model.accumulate(batch), rtol=1e-4, atol=0.02)


@given(st.integers(1, 5), st.integers(1, 60), st.sampled_from([0, 2**40]))
def test_grouped_products_and_sums(n_groups, n_rows, few):
    groups = torch.randint(n_groups, (n_rows,), generator=torch.Generator().manual_seed(n_rows))
    left, right, table = randn(n_rows, 3), randn(n_rows, 4, seed=1), randn(n_groups, 3, 2)
    weights, is_member = left[:, 0].clamp(min=0), torch.eye(n_groups)[groups]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "FEW_MULTIPLICATIONS", few)
        found = kernels.grouped_products(left, groups, table)
        sums = kernels.grouped_sums(left, right, weights, groups, n_groups)
    assert_close(found, torch.einsum("ne,nek->nk", left, table[groups]))
    assert_close(sums, torch.einsum("ng,n,nl,nr->glr", is_member, weights, left, right))


def test_a_word_within_the_beam_has_its_exact_score():
    rising = torch.linspace(0, 4, 40)[:, None] + 0.5 * randn(8, 40, 2)
    feats = torch.cat(
        [rising, rising.flip(1), rising + 9]
    )  # only the path tells the first two apart
    batch = Batch.from_padded(feats, labels=torch.arange(24) // 8)
    words = WordModels(MalcomX(4, 2, n_mean_points=4)).fit_batches([batch], 3)
    exact, words.beam = words.class_scores(batch), 1.0
    found = words.class_scores(batch)
    assert_close(found[:16, :2], exact[:16, :2], rtol=0, atol=0.05)
    assert (found[:16, 2] - exact[:16, 2]).abs().max() > 0.05
    assert found.argmax(1).equal(batch.labels)
