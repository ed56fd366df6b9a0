"""Datasets, DataLoaders and `PaddedBatch`es, as the packed batches that the models take."""

from collections.abc import Iterable
from typing import Any

import torch
from speechbrain.dataio.batch import PaddedBatch
from speechbrain.dataio.dataloader import make_dataloader
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from smp_speechbrain.brains.distributed import Share, rank_and_size
from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch

LABEL_KEYS = ("label_encoded", "spk_id_encoded", "label", "labels", "spk_id")
SAMPLE_BYTES = 2**28  # of the features that are held to start a model from a DataLoader


def batches_of(data: Any, shared_out: bool, **loader_kwargs: Any) -> Iterable[Any]:
    """The batches of a dataset, a DataLoader or a sequence of batches.

    If `shared_out`, each process of `torchrun` gets its own items. SpeechBrain's distributed
    sampler would pad the shares with duplicates, which biases EM's statistics.
    """
    rank, size = rank_and_size() if shared_out else (0, 1)
    if isinstance(data, PaddedBatch | Batch):
        data = [data]
    if isinstance(data, DataLoader):
        if rank_and_size()[1] == 1:
            return data
        loader_kwargs = {"batch_size": data.batch_size or 1, "collate_fn": data.collate_fn}
        data, loader_kwargs = data.dataset, loader_kwargs | {"num_workers": data.num_workers}
    if not isinstance(data, Dataset):
        if not hasattr(data, "__getitem__"):
            raise InputError("EM reads its data once an epoch. Give a dataset, loader or list.")
        return Share(data) if size > 1 else data
    loader_kwargs.pop("shuffle", None)  # a sum does not depend on the order
    if size > 1:
        if isinstance(data, IterableDataset) or {"sampler", "batch_sampler"} & loader_kwargs.keys():
            raise InputError("Under torchrun, give a dataset that has a length, and no sampler.")
        loader_kwargs["sampler"] = range(rank, len(data), size)  # type: ignore[arg-type]
    return make_dataloader(data, **loader_kwargs)


def packed(features: Any, source: Any) -> Batch:
    """What `compute_forward` returned for the batch `source`, as a `Batch`.

    That is a `Batch`, or features, or (features, relative lengths), or those and the labels.
    """
    if isinstance(features, Batch):
        return features
    given: Any = features if _is_tuple(features) else [features]
    feats = given[0]
    lengths, labels = (*given[1:], None, None)[:2]
    labels = labels_of(source) if labels is None else labels
    if feats.dim() == 2 and feats.is_floating_point():
        return Batch.from_rows(feats.detach(), labels)
    lengths = _padded_input(source)[1] if lengths is None and _has_input(source) else lengths
    return Batch.from_padded(feats.detach(), lengths, labels=labels)


def features_of(batch: Any, modules: Any) -> Any:
    """A batch's `feats`, or its `sig` through the module `compute_features`, with the lengths."""
    if isinstance(batch, Batch | Tensor) or _is_tuple(batch):
        return batch
    if not _has_input(batch):
        raise InputError(
            "A batch needs the output key `sig` or `feats`. Set the dataset's output keys, or "
            "override compute_forward."
        )
    values, lengths = _padded_input(batch)
    if _field(batch, "feats") is not None:
        return values, lengths
    if "compute_features" not in modules:
        raise InputError("Waveforms need a module called compute_features, such as SMPFeatures.")
    # Each row is analysed alone, as padding would change its last frames and their number.
    counts = (lengths.double() * values.shape[1]).round().long().tolist()
    rows = [
        modules.compute_features(row[None, :n])[0] for row, n in zip(values, counts, strict=True)
    ]
    n_frames = lengths.new_tensor([len(row) for row in rows], dtype=torch.float64)
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), n_frames / n_frames.max()


def labels_of(batch: Any) -> Tensor | None:
    """A batch's class indices, under one of the usual keys."""
    for key in LABEL_KEYS:
        value = _field(batch, key)
        value = value[0] if _is_tuple(value) and value else value  # PaddedData
        if isinstance(value, Tensor):
            return value.reshape(-1)
    return None


def on_device(batch: Any, device: str) -> Any:
    """A batch of any of the accepted kinds, moved."""
    if isinstance(batch, dict):
        return {key: on_device(value, device) for key, value in batch.items()}
    if _is_tuple(batch):
        return [on_device(value, device) for value in batch]
    return batch.to(device) if hasattr(batch, "to") else batch


def evenly_thinned(batches: Iterable[Batch]) -> list[Batch]:
    """From one pass, as many batches as fit in `SAMPLE_BYTES`, and a sequence of every class."""
    kept: list[Batch] = []
    firsts: dict[int, Batch] = {}
    step, n_bytes = 1, 0
    for number, batch in enumerate(batches):
        for place, label in enumerate([] if batch.labels is None else batch.labels.tolist()):
            if label not in firsts:
                firsts[label] = batch.select(batch.n_frames.new_tensor([place]))
        if number % step == 0:
            kept.append(batch)
            n_bytes += batch.frames.nbytes
        if n_bytes > SAMPLE_BYTES and len(kept) > 1:
            kept, step = kept[::2], 2 * step
            n_bytes = sum(own.frames.nbytes for own in kept)
    return kept if step == 1 else [*kept, *firsts.values()]


def _is_tuple(value: Any) -> bool:
    return isinstance(value, tuple | list)


def _field(batch: Any, key: str) -> Any:
    if isinstance(batch, dict):
        return batch.get(key)
    return getattr(batch, key, None) if isinstance(batch, PaddedBatch) else None


def _has_input(batch: Any) -> bool:
    return any(_field(batch, key) is not None for key in ("feats", "sig"))


def _padded_input(batch: Any) -> tuple[Tensor, Tensor]:
    value = _field(batch, "sig" if _field(batch, "feats") is None else "feats")
    if isinstance(value, Tensor):
        return value, torch.ones(len(value), device=value.device)
    return value[0], value[1]
