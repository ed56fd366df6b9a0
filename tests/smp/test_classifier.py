import pytest
import torch
from torch.testing import assert_close

from smp_speechbrain import Batch, MMIBrain, PaperSMPClassifier, SharedAtoms, SMPClassifier
from smp_speechbrain.smp.dictionary import gabor_atoms
from smp_speechbrain.smp.projection import fixed_bank
from tests.mixture.zoo import randn

LABELS = torch.arange(900) % 3


@pytest.mark.parametrize("refined", [False, True])
def test_the_density_integrates_to_one(refined):
    batch = Batch.from_rows(randn(900, 3) + randn(3, 3, seed=1)[LABELS], LABELS)
    model = SMPClassifier(2, 2, n_atoms=2, tokens_per_cluster=50).fit_batches([batch], 3)
    if refined:
        brain = MMIBrain({"model": model}, run_opts={"device": "cpu"})
        brain.fit(range(1, 6), [batch], progressbar=False)
    axis = torch.arange(-10, 10, 0.5)
    mass = model.log_prob(torch.cartesian_prod(axis, axis, axis)).exp().sum(0) * 0.5**3
    assert_close(mass, torch.ones(3).double(), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("n_frames", "rate"), [(1, 0.0), (5, 0.6), (5, -0.6)])
def test_planted_atoms_are_recovered(n_frames, rate):
    parameters = torch.tensor([9.0, 3, 0.7, 0, (n_frames - 1) / 2, n_frames / 2, rate])
    atom, signs = gabor_atoms(parameters, 20, n_frames), torch.arange(2000) % 2
    batch = Batch.from_rows(randn(2000, 20 * n_frames) + 4 * signs[:, None] * atom, signs)
    model = SMPClassifier(n_atoms=2, n_frames=n_frames).fit_batches([batch])
    assert (model.atom_shapes()[:, 0, 0] @ atom.double()).abs().min() > 0.97
    assert (model.atoms[:, 0, 0, 6] - rate).abs().max() < 0.1


def test_the_paper_stops_at_five_percent_of_the_variance():
    x = randn(300, 16).double().cumsum(1) + 3
    model = PaperSMPClassifier(1, 1).fit(x, torch.zeros(300, dtype=torch.long))
    limit, energies = 0.05 * x.var(0, correction=0).sum(), []
    for atom in model.atom_shapes()[model.active]:
        energies.append((x @ atom).square().mean())
        x = x - (x @ atom)[:, None] * atom
    assert energies[-1] <= limit < min(energies[:-1])


def test_noise_compensation_is_continuous_and_helps():
    def spectra(power):
        return (power / power.sum(1, keepdim=True)).log()

    shapes = 1.5 * randn(3, 12, seed=3)
    train, test = (spectra((shapes[LABELS] + 0.5 * randn(900, 12, seed=s)).exp()) for s in (1, 2))
    quiet = torch.full_like(train, -25)
    model = SMPClassifier().fit_batches([Batch.from_rows(train, LABELS).with_extras(noise=quiet)])
    clean = Batch.from_rows(test)
    barely = model.class_scores(clean.with_extras(noise=quiet + 2))
    assert_close(barely, model.class_scores(clean), rtol=1e-4, atol=1e-3)

    noise = 3 * shapes[0].softmax(0)
    power = test.exp() + noise * (0.5 * randn(900, 12, seed=4)).exp()
    noisy = Batch.from_rows(spectra(power))
    known = noisy.with_extras(noise=(noise / power.sum(1, keepdim=True)).log())
    before, after = (
        (model.class_scores(b).argmax(1) == LABELS).float().mean() for b in (noisy, known)
    )
    assert after > before + 0.2


@pytest.mark.parametrize("n_frames", [1, 2, 3, 5])
def test_the_fixed_bank_is_well_conditioned(n_frames):
    for n_bands in (1, 2, 5, 13, 23, 24, 40, 41, 64, 80, 96):
        for n_atoms in {1, (n_bands + 1) // 2, n_bands, n_bands * n_frames}:
            bank = gabor_atoms(fixed_bank(n_bands, n_atoms, n_frames), n_bands, n_frames)
            assert torch.linalg.cond(bank.double()) < 100, (n_bands, n_atoms)


def test_shared_atoms_decorrelate_within_classes():
    spectra = randn(900, 12).cumsum(1) + randn(3, 12, seed=1)[LABELS]
    batch = Batch.from_rows(spectra, LABELS)
    feats = SharedAtoms(12, 5, ridge=0).fit_batches([batch]).transform(batch).frames.view(-1, 3, 5)
    assert_close((feats - feats.mean(0)).flatten(0, 1).T.cov(), torch.eye(5), rtol=0, atol=0.03)
