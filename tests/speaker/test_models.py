"""`SpeakerModels` and `MalcomSpeakers` against release 0.2.0.

`release_0.2.0.pt` holds that release's state and scores, per frame, for five sets of arguments.
Each was trained as `built` and `test_training_gives_the_same_scores` train it here.
"""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

import smp_speechbrain as smp
from smp_speechbrain.mixture.stages import fit_stages
from smp_speechbrain.speaker.backend import as_back_end
from tests.mixture.zoo import sequences
from tests.speaker.oracle import assert_same, everybody

RELEASED = torch.load(Path(__file__).with_name("release_0.2.0.pt"))
TRAIN, TEST = (replace(b, weights=(b.time % 7 > 0).float()) for b in map(sequences, (0, 1)))
every_case = pytest.mark.parametrize("case", RELEASED.values(), ids=RELEASED)


def built(case):
    ubm = smp.GaussianMixture(4, case["covariance"], shrinkage=5)
    if not case["has_map"]:
        return smp.SpeakerModels(ubm, **case["settings"])
    malcom = smp.MalcomX(n_dimensions=2, acoustic_scale=0.25, mixture=ubm)
    return smp.MalcomSpeakers(malcom, **case["settings"])


def assert_behaves_as_released(model, case):
    back_end, candidates = as_back_end(model), everybody(TEST)
    found = {
        "identification": model.class_scores(TEST) / TEST.sum(TEST.weights)[:, None],
        "pairs": back_end.score_pairs(TEST, model.gallery, candidates),
        "newly_enrolled": back_end.score_pairs(TRAIN, back_end.enrol([TEST]), candidates),
        "embeddings": back_end.supervectors(TEST),
    }
    for name, values in found.items():
        assert_same(values, case[name], atol=2e-4)


@every_case
def test_released_state_loads_whole(case):
    model = built(case)
    nn.Sequential(model).load_state_dict({f"0.{k}": v for k, v in case["state"].items()})
    assert_behaves_as_released(model, case)


@every_case
def test_training_gives_the_same_scores(case):
    model = built(case)
    for stage in model.training_stages():
        stage.model.fit_batches([TRAIN], 2 if stage.name == "map" else 3, 0)
    assert_behaves_as_released(model, case)
    assert_same(model.history, case["state"]["history"])


@pytest.mark.parametrize("missing", ["shared_loadings", "usual_spread", "universal.slopes"])
def test_released_state_with_a_part_missing_is_refused(missing):
    case = RELEASED["malcomx"]
    with pytest.raises(RuntimeError, match="Missing key"):
        built(case).load_state_dict({k: v for k, v in case["state"].items() if k != missing})


def test_a_fitted_universal_model_is_not_trained_again():
    model = built(RELEASED["malcomx"])
    assert [stage.name for stage in model.training_stages()] == ["UBM", "map", "speakers"]
    fit_stages(model.training_stages()[:2], [TRAIN], 1)
    assert [stage.model for stage in model.training_stages()] == [model]


def test_an_argument_set_afterwards_reaches_its_term():
    ubm = smp.GaussianMixture(4).fit(TRAIN.frames)
    model = smp.SpeakerModels(ubm)
    with pytest.raises(smp.InputError, match="not fitted"):
        model.means()
    model.top_k, model.relevance, model.persistence = 1, 4.0, 0.2
    expected = smp.SpeakerModels(ubm, relevance=4.0, top_k=1, persistence=0.2)
    assert model.settings() == expected.settings() and model.universal is ubm
    for speakers in (model, expected):
        speakers.fit_batches([TRAIN])
    assert torch.equal(model.class_scores(TEST), expected.class_scores(TEST))
    assert torch.equal(model.means(), expected.means())
