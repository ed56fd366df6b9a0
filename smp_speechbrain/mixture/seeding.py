"""Seeded k-means++ for many groups at once."""

import torch
from torch import Tensor

from smp_speechbrain.mixture.kernels import blocks_by_group, take

MAX_ROUNDS = 32  # larger mixtures draw several seeds in a round
CANDIDATES_PER_SEED = 32
REFINEMENTS = 3


def nearest_seeds(frames: Tensor, groups: Tensor, n_groups: int, size: int, seed: int) -> Tensor:
    """Divide each group's frames [N, D] into `size` cells, and return each frame's cell [N]."""
    cells = torch.zeros_like(groups)
    if size == 1:
        return cells
    generator = torch.Generator().manual_seed(seed)  # on the CPU, so that all devices agree

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator).to(frames.device)

    counts = torch.bincount(groups, minlength=n_groups)
    n_candidates = max(size, min(max(CANDIDATES_PER_SEED * size, 512), 2 * int(counts.max())))
    places = (uniform(n_groups, n_candidates) * counts[:, None]).long()
    places = (places + (counts.cumsum(0) - counts)[:, None]).clamp(max=len(frames) - 1)
    candidates = frames[groups.argsort(stable=True)[places]]
    norms = candidates.square().sum(-1)

    seeds, distance = [], torch.full_like(norms, 1e30)
    for drawn in torch.arange(size).tensor_split(min(size, MAX_ROUNDS)):
        # The largest of distance / Exp(1) are a draw in proportion to distance.
        chosen = (distance / -uniform(n_groups, n_candidates).log()).topk(len(drawn)).indices
        seeds.append(candidates.take_along_dim(chosen[..., None], 1))
        nearest = norms - 2 * _closeness(candidates, seeds[-1]).amax(-1)
        distance = distance.minimum(nearest.clamp(min=0))
    centres = torch.cat(seeds, 1)

    blocks = list(blocks_by_group(groups, n_groups, size + frames.shape[1]))
    for _ in range(REFINEMENTS):
        assigned = torch.zeros_like(cells)
        for rows, real, group in blocks:
            nearest = _closeness(take(frames, rows), centres[group]).max(-1).indices
            assigned.index_add_(0, rows.flatten(), (nearest * real).flatten())
        cells = assigned
        flat = groups * size + cells
        sums = torch.zeros_like(centres).flatten(0, 1).index_add_(0, flat, frames)
        members = torch.bincount(flat, minlength=len(sums)).view(n_groups, size, 1)
        centres = torch.where(members > 0, sums.view_as(centres) / members, centres)
    return cells


def _closeness(frames: Tensor, centres: Tensor) -> Tensor:
    """½(|x|² − |x − centre|²), [groups, frames, centres]."""
    return torch.baddbmm(-0.5 * centres.square().sum(-1)[:, None], frames, centres.mT)
