"""Sharing work between the processes of `torchrun`. Alone, each function does nothing special."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import torch
import torch.distributed as dist

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.em import Statistics

T = TypeVar("T")


def rank_and_size() -> tuple[int, int]:
    """This process's number, and how many there are."""
    active = dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if active else (0, 1)


class Share(Generic[T]):
    """This process's items. Unlike a distributed sampler, it never pads with duplicates."""

    def __init__(self, items: Sequence[T]) -> None:
        rank, size = rank_and_size()
        self.items, self.own = items, range(rank, len(items), size)

    def __len__(self) -> int:
        return len(self.own)

    def __iter__(self) -> Iterator[T]:
        return (self.items[i] for i in self.own)


def gather_in_order(own: list[T]) -> list[T]:
    """All the processes' results, one for each item of a `Share`, in the items' order."""
    _, size = rank_and_size()
    if size == 1:
        return own
    parts: list[Any] = [None] * size
    dist.all_gather_object(parts, own)
    return [parts[i % size][i // size] for i in range(sum(map(len, parts)))]


def from_first(compute: Callable[[], T]) -> T:
    """Run `compute` in the first process, and give all of them its result or its complaint."""
    rank, size = rank_and_size()
    if size == 1:
        return compute()
    message: list[Any] = [None]
    if rank == 0:
        try:
            message[0] = compute()
        except (InputError, OSError) as error:
            message[0] = error
    dist.broadcast_object_list(message)
    if isinstance(message[0], Exception):
        raise message[0]
    return message[0]


def add_across(statistics: Statistics, device: str) -> Statistics:
    """The sum of every process's statistics, in one all-reduce. A process may have none."""
    _, size = rank_and_size()
    if size == 1:
        return statistics
    layouts = gather_in_order([{name: value.shape for name, value in statistics.items()}])
    shapes = dict(sorted(item for layout in layouts for item in layout.items()))
    sizes = [shape.numel() for shape in shapes.values()]
    flat = torch.zeros(sum(sizes), dtype=torch.float64, device=device)
    total = {
        name: part.view(shapes[name]) for name, part in zip(shapes, flat.split(sizes), strict=True)
    }
    for name, value in statistics.items():
        total[name].copy_(value)
    dist.all_reduce(flat)
    return total
