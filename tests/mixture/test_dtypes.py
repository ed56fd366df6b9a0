"""Casts round nothing that is stored, and inputs may have any floating dtype."""

import pytest
import torch
from torch import nn

import smp_speechbrain as smp
from smp_speechbrain.inference.description import describe
from tests.mixture.every_module import FEATS, MODULES, WAVS, instance, output

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
LOBES = ("log_mel", "features", "path")


def assert_same_state(module, expected):
    torch.testing.assert_close(module.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", MODULES)
def test_a_cast_changes_no_state_and_no_result(name):
    module = instance(name)
    expected = output(name, module)
    for dtype in DTYPES:
        nn.Sequential(module).to(dtype).cpu()
        assert_same_state(module, instance(name))
        wanted = expected.to(dtype) if name in LOBES else expected
        torch.testing.assert_close(output(name, module), wanted, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", MODULES)
def test_input_of_any_floating_dtype(name, dtype):
    module = instance(name).float()
    found = output(name, module, lambda values: values.to(dtype))
    expected = output(name, module, lambda values: values.to(dtype).float())
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-2, check_dtype=False)


@pytest.mark.parametrize("cast", ["half", "bfloat16", "float", "double"])
def test_a_cast_network_runs_and_trains_its_atoms(cast):
    features = smp.SMPFeatures(n_atoms=8, requires_grad=True)
    network = nn.Sequential(features, smp.PathFeatures(instance("malcomx"), True), nn.Linear(10, 1))
    getattr(network, cast)()
    found = network(WAVS)
    found.sum().backward()
    assert found.dtype == network[2].weight.dtype
    assert features.atoms.steps.grad.dtype == torch.float32
    assert features.atoms.steps.grad.any()


def test_a_cast_lobe_can_be_fitted_and_exported():
    expected = smp.SMPFeatures(n_atoms=6).fit(WAVS)
    features = smp.SMPFeatures(n_atoms=6).half().fit(WAVS)
    assert_same_state(features, expected)
    exported = torch.export.export(features, (WAVS,)).module()
    torch.testing.assert_close(exported(WAVS), expected(WAVS).half())


def test_atoms_and_densities_take_half_precision():
    atoms, mixture, frames = instance("ripples"), instance("full"), FEATS[0].half()
    assert torch.equal(mixture.log_densities(frames), mixture.log_densities(frames.float()))
    expected = atoms(frames.float()).half()
    torch.testing.assert_close(atoms.half()(frames), expected, rtol=0, atol=0)


def test_a_cast_may_come_with_a_move():
    mixture = instance("full").to("meta", torch.float16)
    assert (mixture.means.device.type, mixture.means.dtype) == ("meta", torch.float64)


def test_a_cast_recognizer_scores_and_saves_as_before(speaker_model, tmp_path):
    original, cast = (smp.Recognizer.from_hparams(speaker_model) for _ in range(2))
    cast.half().save(tmp_path)
    assert torch.equal(cast.classify_batch(WAVS)[0], original.classify_batch(WAVS)[0])
    saved = smp.Recognizer.from_hparams(tmp_path).system
    assert_same_state(saved, original.system)
    assert describe(saved, []) == describe(original.system, [])


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.uint8])
def test_integer_waveforms_are_refused(dtype):
    features, samples = smp.SMPFeatures(), (100 * WAVS.abs()).to(dtype)
    for call in (features, features.fit, smp.LogMel()):
        with pytest.raises(smp.InputError, match="wavs / 32768"):
            call(samples)
