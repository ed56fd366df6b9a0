"""Random minibatches of training data, for gradient steps."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch

from smp_speechbrain.brains.loading import evenly_thinned
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import require_at_least


class Minibatches:
    """Each pass gives the sequences of `batches` in a new order, about `batch_size` at a time.

    The sequences are held in memory; of very many, an even sample is.

    max_batches  a pass ends after so many minibatches, and the next one takes other sequences
    noise        the standard deviation of white noise that is added anew in each pass, as a share
                 of the frames' own. It keeps a model from learning single sequences by heart

    >>> data = Minibatches([Batch.from_rows(torch.arange(10.0)[:, None])], batch_size=4)
    >>> [len(batch) for batch in data], sum(int(batch.frames.sum()) for batch in data)
    ([4, 3, 3], 45)
    """

    def __init__(
        self,
        batches: Iterable[Batch],
        batch_size: int,
        max_batches: int | None = None,
        noise: float = 0.0,
        seed: int = 0,
    ) -> None:
        require_at_least(1, batch_size=batch_size)
        require_at_least(0.0, noise=noise)
        self.pool = Batch.cat(evenly_thinned(own.without(*own.extras) for own in batches))
        self.n_parts = math.ceil(len(self.pool) / batch_size)
        self.max_batches = max_batches or self.n_parts
        self.noise_deviation = noise and noise * float(self.pool.frames.var(0).mean().sqrt())
        self.generator = torch.Generator().manual_seed(seed)  # on the CPU, so that devices agree

    def __len__(self) -> int:
        return min(self.n_parts, self.max_batches)

    def __iter__(self) -> Iterator[Batch]:
        order = torch.randperm(len(self.pool), generator=self.generator).to(self.pool.frames.device)
        for index in order.tensor_split(self.n_parts)[: len(self)]:
            batch = self.pool.select(index)
            if self.noise_deviation:
                noise = torch.randn(batch.frames.shape, generator=self.generator).to(batch.frames)
                batch = replace(batch, frames=batch.frames + self.noise_deviation * noise)
            yield batch
