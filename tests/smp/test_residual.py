import pytest
import torch
from torch.distributions import Normal
from torch.testing import assert_close

from smp_speechbrain import ResidualSMPClassifier
from smp_speechbrain.smp import equations
from tests.mixture.zoo import sequences

TOKENS = sequences().frames.double() + 2


def test_a_density_is_that_of_the_coefficients_times_that_of_the_residual():
    labels = torch.zeros(len(TOKENS), dtype=torch.long)
    model = ResidualSMPClassifier(1, 1, n_atoms=3).fit(TOKENS, labels)
    atoms = model.atom_shapes()[0, 0]
    coefficients = equations.pursuit_coefficients(TOKENS, atoms)
    energies = (TOKENS - coefficients @ atoms).square().sum(1)
    variance = energies.mean() / 5
    assert model.residual_variances.item() == pytest.approx(variance.item())
    gaussian = Normal(coefficients.mean(0), coefficients.std(0, correction=0))
    of_residual = -0.5 * (energies / variance + 5 * (2 * torch.pi * variance).log())
    assert_close(model.log_prob(TOKENS)[:, 0], gaussian.log_prob(coefficients).sum(1) + of_residual)
