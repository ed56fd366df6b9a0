"""Joining batches."""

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


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([WEIGHTED, LABELLED], "1 of the 2 batches have labels"),
        ([replace(PLAIN, noise=PLAIN.frames), replace(PLAIN, voice=PLAIN.frames)], "have noise"),
        ([PLAIN, Batch.from_rows(torch.ones(2, 4))], "frames differ in width"),
        ([], "no batches"),
    ],
)
def test_unlike_batches_are_refused(batches, message):
    with pytest.raises(InputError, match=message):
        Batch.cat(batches)
