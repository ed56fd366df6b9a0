"""What every EM model promises."""

from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from smp_speechbrain import Batch, InputError
from smp_speechbrain.mixture.em import add_up
from tests.mixture.zoo import MODELS, assert_same_scores, fitted, ready, scores, sequences, suited

DATA, HELD_OUT = sequences(), sequences(1)
every_model = pytest.mark.parametrize("name", MODELS)
SPEAKERS = ("ubm", "linear", "malcom_speakers", "variation", "drift")
TRANSFORMS = ("atoms", "ripples", "voice")
# These take back a bad step, so their history cannot fall. See tests/malcom/test_training.py.
PAPER = ("paper", "residual")  # their pursuit takes energy about zero, and not likelihood
BACKTRACKING = ("malcom", "malcomx", "words")
SUPERVISED = [name for name, build in MODELS.items() if build().supervised]


@cache
def trained(name):
    return fitted(name, DATA)


def with_frames(frames):
    return replace(DATA, frames=frames)


def only(kept, batch=DATA):
    """The batch with weight 0 outside the sequences `kept`."""
    return replace(batch, weights=kept[batch.sequence].float())


@pytest.mark.parametrize(
    "name", [n for n in MODELS if n not in (*PAPER, *TRANSFORMS, *SPEAKERS, *BACKTRACKING)]
)
def test_the_objective_does_not_fall(name):
    history = fitted(name, DATA, 8).history
    assert history.diff().min() > -1e-5 and history[-1] > history[0]


@every_model
@settings(max_examples=3)
@given(order=st.permutations(range(12)), cut=st.integers(1, 11))
def test_statistics_add_and_scores_hold_in_any_batching(name, order, cut):
    model, order = trained(name), torch.tensor(order)
    parts = [HELD_OUT.select(index) for index in order.tensor_split([cut])]
    whole = add_up([model.accumulate(suited(name, HELD_OUT))])
    summed = add_up(model.accumulate(suited(name, part)) for part in parts)
    torch.testing.assert_close(summed, whole, rtol=1e-4, atol=5e-3)
    apart = torch.cat([scores(name, model, part) for part in parts])
    assert_same_scores(apart, scores(name, model, HELD_OUT)[order])


@every_model
def test_nan_padding_changes_nothing(name):
    padded = torch.nn.functional.pad(
        DATA.pad(DATA.frames, torch.nan), (0, 0, 0, 9), value=torch.nan
    )
    batch = Batch.from_padded(padded, DATA.n_frames / padded.shape[1])
    assert torch.equal(scores(name, trained(name), batch), scores(name, trained(name), DATA))


AWKWARD = {
    "one frame a class": Batch.from_rows(DATA.frames[:3], torch.arange(3)),
    "one frame in all": Batch.from_rows(DATA.frames[:1], torch.tensor([0])),
    "constant feature": with_frames(DATA.frames.index_fill(1, torch.tensor([2]), 7)),
    "all constant": with_frames(torch.ones_like(DATA.frames)),
    "duplicated features": with_frames(DATA.frames[:, :4].repeat(1, 2)),
    "weightless sequences": only(torch.arange(12) > 3),
}


@every_model
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_stay_finite(name, case):
    model = fitted(name, AWKWARD[case], 2)
    assert model.history.isfinite().all()
    assert scores(name, model, AWKWARD[case]).isfinite().all()
    assert scores(name, model, HELD_OUT).isfinite().all()


@pytest.mark.parametrize("name", [n for n in SUPERVISED if n not in ("paper", *TRANSFORMS)])
def test_a_class_with_one_token_is_recognised(name):
    batch = DATA.select(torch.tensor([0, 1, 2, 3, 4, 6, 7]))
    assert torch.equal(scores(name, fitted(name, batch), batch).argmax(1), batch.labels)


@pytest.mark.parametrize("name", [n for n in SUPERVISED if n not in (*TRANSFORMS, "words")])
@pytest.mark.parametrize("batch", [replace(DATA, labels=DATA.labels * 2), only(DATA.labels < 2)])
def test_a_class_without_data_keeps_its_column(name, batch):
    found = scores(name, fitted(name, batch), batch)
    assert found.isfinite().all() and found.shape[1] == batch.labels.max() + 1
    seen = batch.sum(batch.frame_weights) > 0
    if name in SPEAKERS:  # one without data does no better than the universal model
        assert found[:, 1 if found.shape[1] > 3 else 2].max() < 0.01
    else:
        assert torch.equal(found.argmax(1)[seen], batch.labels[seen])


@pytest.mark.parametrize("name", [n for n in MODELS if n not in (*PAPER, "malcom", "voice")])
def test_an_offset_of_10000_changes_nothing(name):
    far = with_frames(DATA.frames + 10_000)
    near = with_frames(far.frames - 10_000)
    actual, expected = (scores(name, fitted(name, batch), batch) for batch in (far, near))
    # Float32 parameters at 10,000 are rounded to 0.001, and a score sums forty frames.
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=0.04)


@every_model
def test_frames_without_weight_give_no_evidence(name):
    model, silent = trained(name), only(torch.zeros(12))
    batches = [suited(name, batch) for batch in (only(torch.ones(12)), silent)]
    total, expected = (add_up(map(model.accumulate, part)) for part in (batches, batches[:1]))
    if "hmm" in name:  # durations still count
        assert torch.equal(total["sums"], expected["sums"])
        assert scores(name, model, silent).isfinite().all()
    else:
        torch.testing.assert_close(total, expected)
        assert scores(name, model, silent).abs().max() < 1e-6
    with pytest.raises(InputError, match="weight 0"):
        ready(name, DATA).fit_batches(batches[1:])


@every_model
def test_training_ignores_what_weightless_frames_hold(name):
    clean = replace(DATA, weights=(DATA.time % 5 > 0).float())
    dirty = replace(clean, frames=DATA.frames + 30 * (1 - clean.weights[:, None]))
    assert_same_scores(*(scores(name, fitted(name, batch), DATA) for batch in (clean, dirty)))


@every_model
def test_misuse_is_refused(name):
    with pytest.raises(InputError, match="not fitted"):
        MODELS[name]().accumulate(suited(name, DATA))
    if name not in ("atoms", "ripples"):  # which start as a fixed bank
        with pytest.raises(InputError, match="not fitted"):
            scores(name, MODELS[name](), DATA)
    codes = with_frames(DATA.time % 4)
    for wrong in (DATA, with_frames(DATA.time)) if name == "malcom" else (codes,):
        with pytest.raises(InputError):
            ready(name, DATA).fit_batches([wrong])
    if name != "malcom":
        for wrong in (with_frames(DATA.frames[:, :5]), with_frames(DATA.frames[:, :1]), codes):
            with pytest.raises(InputError):
                scores(name, trained(name), wrong)


@pytest.mark.parametrize("name", SUPERVISED)
@pytest.mark.parametrize("labels", [None, DATA.labels + 1])
def test_missing_or_unknown_labels_are_refused(name, labels):
    with pytest.raises(InputError, match=r"(?i)label"):
        trained(name).accumulate(replace(DATA, labels=labels))


@every_model
def test_state_loads_afresh_and_refitting_forgets_it(name):
    model = MODELS[name]()
    model.load_state_dict(trained(name).state_dict())
    assert torch.equal(scores(name, model, DATA), scores(name, trained(name), DATA))
    other = HELD_OUT.select((HELD_OUT.labels < 2).nonzero()[:, 0])
    for refit in (model, fresh := ready(name, DATA)):
        refit.fit_batches([suited(name, other)], 2)
    torch.testing.assert_close(model.state_dict(), fresh.state_dict(), rtol=0, atol=0)


@every_model
def test_gradients_and_autocast_do_no_harm(name):
    batch = with_frames(DATA.frames.clone().requires_grad_())
    with torch.autocast("cpu", torch.bfloat16):
        model = fitted(name, batch)
        found = scores(name, model, batch)
    assert torch.equal(found, scores(name, trained(name), DATA))
    assert not any(buffer.requires_grad for buffer in model.buffers())
