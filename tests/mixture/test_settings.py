"""A setting changed after construction is either carried to a rebuilt module, or refused."""

import zipfile
from pathlib import Path

import pytest
import torch
from speechbrain.lobes.features import MFCC, Fbank

import smp_speechbrain as smp
from smp_speechbrain import InputError
from smp_speechbrain.inference.description import fingerprint
from smp_speechbrain.inference.storage import load_system, save_system
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.mixture.module import Configured
from smp_speechbrain.mixture.rebuilding import require_same_settings
from tests.mixture.every_module import DATA, MODULES, WAVS, instance, output
from tests.mixture.zoo import fitted

OTHER_CHOICE = {"diagonal": "full", "full": "diagonal", "pca": "lda", "lda": "pca"}
FORMATS = Path(__file__).parents[1] / "inference" / "formats"


def unfitted(value):
    if isinstance(value, list):
        return [unfitted(item) for item in value]
    if not isinstance(value, Configured):
        return value
    return type(value)(**{name: unfitted(own) for name, own in value.settings().items()})


def rebuilt(module):
    copy = unfitted(module)
    require_same_settings(module, copy)
    return copy


def other_values(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, 0] if value else [type(value)(1)]
    return [OTHER_CHOICE[value]] if isinstance(value, str) and value in OTHER_CHOICE else []


def changes(module):
    """Other values for each argument and plain attribute, of the module and of all its parts."""
    for path, part in module.named_modules():
        arguments = part.settings() if isinstance(part, Configured) else {}
        for name, value in (arguments | vars(part)).items():
            is_setting = not name.startswith("_") and name not in ("training", "first_call")
            if is_setting and name not in part._modules:
                yield from ((path, name, other) for other in other_values(value))


def behaviour(name, module):
    try:
        return output(name, module).nan_to_num().tolist()
    except Exception as error:  # a senseless value must break both modules alike
        return type(error)


def test_every_public_module_is_covered():
    public = {getattr(smp, name) for name in smp.__all__}
    configured = {
        kind for kind in public if isinstance(kind, type) and issubclass(kind, Configured)
    }
    assert configured <= {type(instance(name)) for name in MODULES}


@pytest.mark.parametrize("name", MODULES)
def test_an_unchanged_module_is_rebuilt_after_use(name):
    module = instance(name)
    expected = output(name, module)
    assert torch.equal(output(name, rebuilt(module.eval())), expected)


@pytest.mark.parametrize("name", MODULES)
def test_a_change_is_carried_or_refused(name):
    for path, attribute, value in changes(instance(name)):
        module = instance(name)
        setattr(module.get_submodule(path), attribute, value)
        try:
            copy = rebuilt(module)
        except InputError:
            continue
        assert behaviour(name, copy) == behaviour(name, module), (path, attribute, value)


@pytest.mark.parametrize(
    ("name", "path", "attribute", "value"),
    [
        ("ubm", "", "top_k", 3),
        ("ubm", "universal", "shrinkage", 2.0),
        ("smp", "", "noise_variance", 0.7),
        ("smp", "", "frames_per_component", 7),
        ("lda", "", "projection_ridge", 0.3),
        ("malcomx", "mixture", "variance_floor", 0.1),
        ("drift", "", "shortlist", 1),
        ("mfcc_frames", "", "remove_mean", True),
        ("stored", "", "frame_seconds", 0.02),
    ],
)
def test_stored_settings_are_carried(name, path, attribute, value):
    module = instance(name)
    setattr(module.get_submodule(path), attribute, value)
    assert getattr(rebuilt(module).get_submodule(path), attribute) == value


@pytest.mark.parametrize(
    ("name", "path", "attribute", "value"),
    [
        ("diagonal", "", "full", True),
        ("malcomx", "", "cutoff_hz", 4.0),
        ("malcomx", "", "n_components", 9),
        ("words", "words.1", "solver_steps", 2),
        ("atoms", "", "n_atoms", 2),
        ("mel_frames", "", "hop", 80),
        ("mel_frames", "", "features", Fbank()),
        ("spectra", "", "sample_rate", 8000),
        ("mfcc_frames", "features.compute_fbanks", "top_db", 40.0),
    ],
)
def test_the_refusal_names_what_would_be_lost(name, path, attribute, value):
    module = instance(name)
    setattr(module.get_submodule(path), attribute, value)
    with pytest.raises(InputError, match=attribute):
        rebuilt(module)


def test_a_replaced_part_is_carried():
    module = instance("surprise")
    module.model = fitted("full", DATA)
    assert torch.equal(output("surprise", rebuilt(module)), output("surprise", module))


def test_a_users_own_attribute_is_no_setting():
    module = smp.SpeechFrames(MFCC)
    module.note = "for the telephone corpus"
    assert not hasattr(rebuilt(module), "note")


@pytest.mark.parametrize("archive", sorted(FORMATS.glob("*.zip")), ids=lambda path: path.stem)
def test_released_models_raise_no_false_alarm(archive, tmp_path):
    with zipfile.ZipFile(archive) as models:
        models.extractall(tmp_path)
    for path in list(tmp_path.rglob("model.ckpt")):
        system = load_system(path.parent)
        system.features([Excerpt(WAVS[0].numpy())])
        copy = tmp_path / "copies" / path.parent.relative_to(tmp_path)
        save_system(system, copy)
        assert fingerprint(load_system(copy).model or system.transform) == fingerprint(
            system.model or system.transform
        )
