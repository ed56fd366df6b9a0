"""The fast SMP/EM code against the paper's equations, and those against each other."""

import itertools

import pytest
import torch
from torch.distributions import MultivariateNormal, Normal
from torch.testing import assert_close

from smp_speechbrain import Batch, PaperSMPClassifier, SMPClassifier
from smp_speechbrain.smp import equations
from smp_speechbrain.smp.dictionary import GaborDictionary, gabor_atoms
from smp_speechbrain.smp.pursuit import pursue_energy, pursuit_filters
from tests.mixture.zoo import randn

BANDS = 12
TOKENS = randn(400, BANDS).double().cumsum(1) + 3
BATCH = Batch.from_rows(TOKENS, torch.zeros(400, dtype=torch.long))
MODELS = {
    "paper": lambda: PaperSMPClassifier(n_clusters=2, n_components=2),
    "default": lambda: SMPClassifier(2, 2, n_atoms=4, ridge=0.0, tokens_per_cluster=50),
}


def dense(dictionary):
    return dictionary.atoms(torch.arange(len(dictionary))) * (dictionary.scale > 0)[:, None]


def cluster_log_density(model, cluster):
    """log pᵢ(x) of every token, from the stored atoms and Gaussians of the model's only class."""
    own, active = slice(2 * cluster, 2 * cluster + 2), model.active[0, cluster]
    log_weights = (model.weights[0, own] / model.weights[0, own].sum()).log()
    means, covariances = model.means[0, own][:, active], model.covariances[0, own][:, active]
    if isinstance(model, PaperSMPClassifier):
        features = equations.pursuit_coefficients(TOKENS, model.atom_shapes()[0, cluster, active])
        components = Normal(means, covariances.sqrt()).log_prob(features[:, None]).sum(2)
        return (log_weights + components).logsumexp(1)
    filters = model.filters(model.atoms, model.active)[0, cluster, active]
    features = (TOKENS - model.centre) @ filters.T
    components = MultivariateNormal(means, covariances[..., active]).log_prob(features[:, None])
    reference = MultivariateNormal(model.centre, model.reference).log_prob(TOKENS)
    reference_on_atoms = Normal(0.0, 1.0).log_prob(features).sum(1)
    return reference + (log_weights + components).logsumexp(1) - reference_on_atoms


def clusters(model):
    """The arguments of Eqs. 1 and 3."""
    log_densities = torch.stack([cluster_log_density(model, i) for i in range(2)], 1)
    return model.cluster_weights()[0], log_densities


@pytest.mark.parametrize("name", MODELS)
def test_class_scores_are_eq_1(name):
    model = MODELS[name]().fit_batches([BATCH], 2)
    assert_close(model.log_prob(TOKENS)[:, 0], equations.class_log_likelihoods(*clusters(model)))


@pytest.mark.parametrize("name", MODELS)
def test_an_epoch_uses_the_posteriors_of_eq_3(name):
    model = MODELS[name]().fit_batches([BATCH], 2)
    posteriors = equations.cluster_posteriors(*clusters(model))
    statistics = model.accumulate(BATCH)
    by_cluster = statistics["sums"][0].unflatten(0, (2, 2)).sum(1)
    assert_close(by_cluster[:, 0], posteriors.sum(0))
    assert_close(by_cluster[:, 1 : 1 + BANDS], posteriors.T @ (TOKENS - model.centre))
    model.update(statistics)
    assert_close(model.cluster_weights()[0], equations.updated_cluster_weights(posteriors))


def test_an_epoch_of_the_default_model_raises_eq_2():
    model = MODELS["default"]().fit_batches([BATCH], 1)
    posteriors = equations.cluster_posteriors(*clusters(model))
    before = equations.expected_log_likelihood(posteriors, *clusters(model)) + model.log_prior()
    model.update(model.accumulate(BATCH))
    after = equations.expected_log_likelihood(posteriors, *clusters(model)) + model.log_prior()
    assert after > before


def test_eq_2_is_the_mean_over_every_assignment_of_tokens_to_clusters():
    weights, log_densities = randn(3).softmax(0), randn(4, 3, seed=1)
    posteriors, tokens = randn(4, 3, seed=2).softmax(1), torch.arange(4)
    expected = 0
    for assignment in map(torch.tensor, itertools.product(range(3), repeat=4)):
        log_joint = (weights[assignment].log() + log_densities[tokens, assignment]).sum()
        expected += posteriors[tokens, assignment].prod() * log_joint
    assert_close(equations.expected_log_likelihood(posteriors, weights, log_densities), expected)


def test_the_updated_weights_maximise_eq_2():
    posteriors = randn(50, 3).softmax(1)
    logits = equations.updated_cluster_weights(posteriors).log().requires_grad_()
    equations.expected_log_likelihood(posteriors, logits.softmax(0), randn(50, 3)).backward()
    assert logits.grad.abs().max() < 1e-4


def test_pursuit_on_moments_takes_the_papers_steps():
    dictionary, shares = GaborDictionary(BANDS), randn(400).double().softmax(0)
    expected = equations.matching_pursuit(TOKENS, shares, dense(dictionary), 0.0, max_atoms=6)
    index, energies = pursue_energy(dictionary, (TOKENS.T * shares) @ TOKENS, 6)
    assert torch.equal(index, expected)
    atoms = dictionary.atoms(index)
    coefficients = equations.pursuit_coefficients(TOKENS, atoms)
    assert_close(TOKENS @ pursuit_filters(atoms).T, coefficients)
    assert_close(energies.double(), shares @ coefficients.square(), rtol=1e-4, atol=0)


def test_the_papers_model_pursues_each_cluster_under_its_posteriors():
    model = MODELS["paper"]().fit_batches([BATCH], 2)
    posteriors = equations.cluster_posteriors(*clusters(model))
    model.update(model.accumulate(BATCH))
    dictionary = dense(model.dictionary)
    for cluster, own in enumerate(posteriors.T):
        threshold = 0.05 * TOKENS.T.cov(correction=0, aweights=own).trace()
        index = equations.matching_pursuit(TOKENS, own, dictionary, threshold, model.n_atoms)
        assert_close(model.atom_shapes()[0, cluster, model.active[0, cluster]], dictionary[index])


def test_an_atom_of_one_frame_is_the_papers_gabor_function():
    parameters = torch.tensor([7.3, 2.5, 0.8, 1.1, 0, 1, 0], dtype=torch.float64)
    assert_close(gabor_atoms(parameters, 20), equations.gabor_atom(20, 7.3, 2.5, 0.8, 1.1))
