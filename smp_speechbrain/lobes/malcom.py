"""MALCOM X in a pipeline: its path as features, and its components as tokens."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from smp_speechbrain.lobes.pieces import UnitPieces
from smp_speechbrain.malcom.models import MalcomX
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.kmeans import KMeans
from smp_speechbrain.mixture.module import Configured


class PathFeatures(Configured):
    """A fitted model's smooth path [batch, time, map dimensions], after the input if `append`.

    No gradient flows through the path.

    >>> feats = torch.sin(torch.arange(800) / 12).view(4, 200, 1)
    >>> lobe = PathFeatures(MalcomX(6, n_dimensions=1).fit(feats), append=True)
    >>> bool(lobe(feats).flatten(0, 1).T.corrcoef()[0, 1].abs() > 0.9)
    True
    """

    def __init__(self, model: MalcomX, append: bool = False) -> None:
        super().__init__()
        self.model, self.append = model, append

    def forward(self, feats: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The path through features [batch, time, D] with relative lengths."""
        path = self.model.path(feats, lengths)
        feats = self.for_network(feats)
        path = path.to(feats.dtype) if feats.is_floating_point() else path
        return torch.cat([feats, path], -1) if self.append else path


class SpeechTokenizer(Configured):
    """Features → each frame's component in context → runs collapsed → SentencePiece pieces.

    >>> feats = (torch.arange(800) // 20 % 4).float().view(4, 200, 1)
    >>> tokenizer = SpeechTokenizer(MalcomX(4, n_dimensions=2), vocab_size=8).fit(feats)
    >>> units, pieces = tokenizer.units(feats)[0], tokenizer(feats)[0]
    >>> len(units), len(pieces) < len(units), tokenizer.decode([pieces]) == [units]
    (10, True, True)
    """

    def __init__(self, model: MalcomX | KMeans, vocab_size: int = 512) -> None:
        super().__init__()
        self.model = model
        n_units = (model.mixture if isinstance(model, MalcomX) else model).n_components
        self.pieces = UnitPieces(n_units, vocab_size)

    def fit(self, feats: Tensor, lengths: Tensor | None = None) -> Self:
        """Train the model, unless it is trained already, and then the pieces."""
        if not self.model.initialized:
            self.model.fit_batches([Batch.from_padded(feats, lengths)])
        self.pieces.fit(self.units(feats, lengths))
        return self

    def forward(self, feats: Tensor, lengths: Tensor | None = None) -> list[list[int]]:
        """The pieces of each sequence, numbered from 1."""
        return self.pieces.encode(self.units(feats, lengths))

    def units(self, feats: Tensor, lengths: Tensor | None = None) -> list[list[int]]:
        """The units of each sequence, with runs collapsed."""
        return self.batch_units(Batch.from_padded(feats, lengths))

    def batch_units(self, batch: Batch) -> list[list[int]]:
        """`units` for a packed batch."""
        return collapse_runs(self.model.frame_units(batch), batch.n_frames)

    def decode(self, pieces: Sequence[Sequence[int]]) -> list[list[int]]:
        """Exactly the units that the pieces came from."""
        return self.pieces.decode(pieces)


def collapse_runs(units: Tensor, n_frames: Tensor) -> list[list[int]]:
    """Packed frames' units [N] as a list for each sequence, without repeats."""
    return [own.unique_consecutive().tolist() for own in units.cpu().split(n_frames.tolist())]
