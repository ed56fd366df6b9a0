"""An HMM for each word, with the silence and noise around it."""

from dataclasses import replace

import torch
from torch import Tensor

from smp_speechbrain.hmm.model import HMMClassifier
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import Statistics


class WordHMM(HMMClassifier):
    """An `HMMClassifier` whose chains start and end in an optional state of silence.

    All the words share that state, which is the last class of `emissions`. So what surrounds a word
    favours none of them, and all `n_states` are spent on the word itself. `align` gives 0 for the
    silence before, 1 to `n_states` for the word, and `n_states` + 1 for the silence after.

    >>> from smp_speechbrain import GaussianClassifier
    >>> labels, word = torch.arange(8) % 2, ((torch.arange(12) >= 2) & (torch.arange(12) < 9))
    >>> noise = 0.1 * torch.randn(8, 12, 1, generator=torch.Generator().manual_seed(0))
    >>> feats = (word * (2 + labels[:, None]))[..., None] + noise
    >>> WordHMM(GaussianClassifier(), 1).fit(feats, labels).align(feats, labels)[0].tolist()
    [0, 0, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2]
    """

    def emission_classes(self, n_classes: int) -> Tensor:
        of_words = super().emission_classes(n_classes)
        return torch.nn.functional.pad(of_words, (1, 1), value=of_words.numel())

    def class_scores(self, batch: Batch) -> Tensor:
        return super().class_scores(_with_free_ends(batch))

    def _best_states(self, batch: Batch) -> Tensor:
        return super()._best_states(_with_free_ends(batch))[_real_rows(batch)]

    def _accumulate(self, batch: Batch) -> Statistics:
        return super()._accumulate(_with_free_ends(batch))


def _with_free_ends(batch: Batch) -> Batch:
    """With a frame of weight 0 before and after each sequence.

    A path must start in its chain's first state and end in the last. It can do that in these
    frames at no cost, which is what makes the silence optional.
    """
    rows, size = _real_rows(batch), len(batch.frames) + 2 * len(batch)
    frames = batch.frames.new_zeros(size, *batch.frames.shape[1:]).index_copy_(
        0, rows, batch.frames
    )
    weights = batch.frame_weights.new_zeros(size).index_copy_(0, rows, batch.frame_weights)
    return replace(batch, frames=frames, weights=weights, n_frames=batch.n_frames + 2)


def _real_rows(batch: Batch) -> Tensor:
    """Where the batch's frames lie among those of `_with_free_ends`, [N]."""
    return torch.arange(len(batch.frames), device=batch.frames.device) + 2 * batch.sequence + 1
