"""Joining batches, and the extras that they carry."""

from dataclasses import replace

import pytest
import torch

from smp_speechbrain import Batch, InputError

PLAIN = Batch.from_rows(torch.ones(2, 3))
WEIGHTED = replace(PLAIN, weights=torch.tensor([0.5, 0.0]))
LABELLED = replace(PLAIN, labels=torch.tensor([7, 8]))


def test_missing_weights_are_ones():
    assert Batch.cat([PLAIN, WEIGHTED]).weights.tolist() == [1, 1, 0.5, 0]
    assert Batch.cat([WEIGHTED, PLAIN]).weights.tolist() == [0.5, 0, 1, 1]
    assert Batch.cat([PLAIN, PLAIN]).weights is None


def test_fields_are_joined_by_name():
    joined = Batch.cat([LABELLED, replace(WEIGHTED, labels=torch.tensor([1, 2]))])
    assert joined.labels.tolist() == [7, 8, 1, 2]
    assert joined.weights.tolist() == [1, 1, 0.5, 0]


def test_extras_follow_their_sequences():
    pitch = torch.tensor([100.0, 200.0], dtype=torch.float16)
    batch = Batch(torch.ones(5, 3), torch.tensor([2, 3]), extras={"pitch": pitch})
    joined = Batch.cat([batch, batch.select(torch.tensor([1, 1, 0]))])
    assert joined.extras["pitch"].tolist() == [100, 200, 200, 200, 100]
    assert joined.extras["pitch"].dtype == torch.float32
    assert joined.to("meta").extras["pitch"].is_meta


def test_a_batch_is_rebuilt_from_its_tensors():
    batch = LABELLED.with_extras(pitch=torch.ones(2), age=torch.tensor([30, 40]))
    assert set(batch.tensors()) == {"frames", "n_frames", "labels", "pitch", "age"}
    rebuilt = Batch.from_tensors(batch.tensors())
    assert rebuilt.labels.tolist() == [7, 8] and rebuilt.weights is None
    assert rebuilt.extras["age"].tolist() == [30, 40]
    assert list(rebuilt.without("age", "absent").extras) == ["pitch"]
    assert list(rebuilt.extras) == ["pitch", "age"]


@pytest.mark.parametrize(("name", "rows", "message"), [("labels", 2, "field"), ("age", 3, "row")])
def test_extras_that_do_not_fit_are_refused(name, rows, message):
    with pytest.raises(InputError, match=message):
        PLAIN.with_extras(**{name: torch.ones(rows)})


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([WEIGHTED, LABELLED], "1 of the 2 batches have labels"),
        (
            [PLAIN.with_extras(noise=PLAIN.frames), PLAIN.with_extras(voice=PLAIN.frames)],
            "have noise",
        ),
        ([PLAIN, Batch.from_rows(torch.ones(2, 4))], "frames differ in width"),
        ([], "no batches"),
    ],
)
def test_unlike_batches_are_refused(batches, message):
    with pytest.raises(InputError, match=message):
        Batch.cat(batches)
