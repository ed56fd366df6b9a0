import pytest
import torch
from torch.testing import assert_close

from smp_speechbrain.smp.dictionary import GaborDictionary
from smp_speechbrain.smp.pursuit import pursue_likelihood
from tests.mixture.zoo import randn


def dense(dictionary):
    return dictionary.atoms(torch.arange(len(dictionary))) * (dictionary.scale > 0)[:, None]


@pytest.mark.parametrize("n_frames", [1, 2, 5])
def test_the_structured_dictionary_equals_its_matrix(n_frames):
    dictionary, x = GaborDictionary(10, n_frames), randn(30, 10 * n_frames).double()
    products = (x @ dense(dictionary).T).float()
    assert_close(dictionary.project(x), products, rtol=0, atol=1e-4)
    assert_close(dictionary.energies(x.T @ x / 30), products.square().mean(0), rtol=0, atol=1e-4)


def test_likelihood_gains_equal_brute_force():
    dictionary, counts = GaborDictionary(8), torch.tensor([30.0, 10.0]).double()
    reference, *own = (randn(20, 8, seed=seed).double().T.cov() for seed in range(3))
    means, covariances = randn(2, 8).double(), torch.stack(own)
    index, gains = pursue_likelihood(
        dictionary, reference, counts[None], means[None], covariances[None], 3
    )
    atoms = dense(dictionary)
    for step in range(3):
        earlier = atoms[index[0, :step]].expand(len(atoms), -1, -1)
        sets = torch.cat([earlier, atoms[:, None]], 1)[:, None]
        sets = sets[torch.linalg.svdvals(sets)[:, 0, -1] > 1e-3]
        divergences = torch.distributions.kl_divergence(
            *(
                torch.distributions.MultivariateNormal(
                    (sets @ m[..., None])[..., 0], sets @ s @ sets.mT
                )
                for m, s in ((means, covariances), (0 * means, reference))
            )
        )
        assert abs(gains[0, : step + 1].sum() / (divergences @ counts).max() - 1) < 1e-4
