"""A cohort of other people's voices, against which a voice print is measured."""

from typing import Self

import torch
from torch import Tensor

from smp_speechbrain.mixture.module import Configured, require_at_least

N_NEAREST = 100


class Cohort(Configured):
    """Many people's supervectors of length 1, each in several channels, kept as two subspaces.

    Arguments
    ---------
    n_voice_directions : int, default 128
        The principal directions of the speakers' mean vectors. Each vector is kept by its
        coordinates along them.
    n_channel_directions : int, default 48
        The principal directions in which a vector changes with the channel.

    >>> prints = torch.nn.functional.normalize(torch.randn(6, 10), dim=1)
    >>> cohort = Cohort(2, 1).fit(prints, torch.tensor([0, 0, 1, 1, 2, 2]))
    >>> list(cohort.similarities(prints[:4], prints[4:]).shape)
    [4, 2, 2]
    """

    voice_basis: Tensor
    channel_basis: Tensor
    voices: Tensor

    def __init__(self, n_voice_directions: int = 128, n_channel_directions: int = 48) -> None:
        super().__init__()
        require_at_least(1, n_voice_directions=n_voice_directions)
        require_at_least(1, n_channel_directions=n_channel_directions)
        self.n_voice_directions = n_voice_directions
        self.n_channel_directions = n_channel_directions
        self.declare("voice_basis", "channel_basis", "voices", dtype=torch.float32)

    def fit(self, vectors: Tensor, speakers: Tensor) -> Self:
        """From vectors [n, C × D], and the speaker [n] of each."""
        membership = torch.nn.functional.one_hot(speakers.unique(return_inverse=True)[1]).float()
        means = (membership.T @ vectors) / membership.sum(0)[:, None]
        self.voice_basis = _principal_directions(means, self.n_voice_directions)
        changes = vectors - membership @ means
        self.channel_basis = _principal_directions(changes, self.n_channel_directions)
        self.voices = vectors @ self.voice_basis.T
        return self

    def measures(self, vectors: Tensor) -> Tensor:
        """[n, 3]: how alike the closest voices are, and the length in each of the subspaces."""
        in_voices, in_channels = vectors @ self.voice_basis.T, vectors @ self.channel_basis.T
        closest = (in_voices @ self.voices.T).topk(min(N_NEAREST, len(self.voices))).values
        return torch.stack([closest.mean(1), in_voices.norm(dim=1), in_channels.norm(dim=1)], 1)

    def similarities(self, first: Tensor, second: Tensor) -> Tensor:
        """[n, m, 2]: the parts of each pair's cosine that lie along the voices and the channels."""
        bases = self.voice_basis, self.channel_basis
        return torch.stack([(first @ basis.T) @ (second @ basis.T).T for basis in bases], 2)


def _principal_directions(rows: Tensor, count: int) -> Tensor:
    return (
        torch.linalg.svd(rows, full_matrices=False)
        .Vh[:count]
        .clone(memory_format=torch.contiguous_format)
    )
