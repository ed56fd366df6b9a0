"""Step 2: the blocks, sorted into clusters that each hold one voice. A voice may have several.

Ward's merging of the closest clusters alternates with a Viterbi pass that moves their boundaries.
"""

import torch
from torch import Tensor

from smp_speechbrain.hmm.switching import viterbi
from smp_speechbrain.inference.diarization.blocks import Blocks

WINDOW_BLOCKS = 6  # the first clusters are windows of 1.2 s
WINDOWS_AT_ONCE = 100  # they are first merged within two minutes, to keep the cost linear
BLOCKS_A_CLUSTER = 12  # on average, at the first Viterbi pass
MOST_CLUSTERS = 24  # that are left at the end, unless more speakers were asked for
KEPT_SHARE = 0.7  # of the clusters, from one Viterbi pass to the next

DRIFT = 0.01  # the variance between two stretches of one voice, however long they are
CLEARLY_ONE_VOICE = 2.5  # the `merge_costs` under which no back end need be asked
PRIOR_BLOCKS = 5.0  # imagined at the recording's mean, in each cluster
SWITCH_COST = 60.0  # in nats; a change of speaker in a pause costs half as much


def cluster(blocks: Blocks, fewest: int = 1) -> Tensor:
    """Each block's cluster [T], counted from 0. At least `fewest`, if the speech allows."""
    most = max(MOST_CLUSTERS, fewest)
    labels = _first_clusters(blocks, most, fewest)
    labels = merged(blocks.vectors, blocks.weights, labels, 2 * most)
    while True:
        for _ in range(2):
            if count(moved := resegmented(blocks, labels)) >= fewest:
                labels = moved
        before = count(labels)
        least, highest_cost = (most, torch.inf) if before > most else (fewest, CLEARLY_ONE_VOICE)
        target = max(least, int(KEPT_SHARE * before))
        labels = merged(blocks.vectors, blocks.weights, labels, target, highest_cost)
        if count(labels) == before:
            return labels


def count(labels: Tensor) -> int:
    return int(labels.max()) + 1


def merged(
    vectors: Tensor, weights: Tensor, labels: Tensor, target: int, highest_cost: float = torch.inf
) -> Tensor:
    """Merge the cheapest pair of clusters, until `target` are left or it costs too much.

    >>> vectors = torch.tensor([[0.0], [9], [1], [7]])
    >>> merged(vectors, torch.ones(4), torch.arange(4), 2).tolist()
    [0, 1, 0, 1]
    """
    sums, sizes = _totals(vectors, weights, labels)
    means, parents = sums / sizes[:, None], torch.arange(len(sizes))
    costs = merge_costs(means, sizes, means, sizes).fill_diagonal_(torch.inf)
    for _ in range(len(sizes) - target):
        kept, gone = sorted(divmod(int(costs.argmin()), len(costs)))
        if costs[kept, gone] > highest_cost:
            break
        sizes[kept] += sizes[gone]
        means[kept].lerp_(means[gone], sizes[gone] / sizes[kept])
        parents[parents == gone] = kept
        to_kept = merge_costs(means[kept, None], sizes[kept, None], means, sizes)[0]
        to_kept[parents != torch.arange(len(parents))] = to_kept[kept] = torch.inf
        costs[kept] = costs[:, kept] = to_kept
        costs[gone] = costs[:, gone] = torch.inf
    return parents.unique(return_inverse=True)[1][labels]


def merge_costs(means: Tensor, sizes: Tensor, other_means: Tensor, other_sizes: Tensor) -> Tensor:
    """[A, B]: the mean squared difference of two means, over what one voice would give.

    That is 1/n_a + 1/n_b + DRIFT for clusters of n_a and n_b blocks. With no DRIFT, it is Ward's.
    """
    squares = torch.cdist(means, other_means).square() / means.shape[1]
    return squares / (1 / sizes[:, None] + 1 / other_sizes + DRIFT)


def resegmented(blocks: Blocks, labels: Tensor) -> Tensor:
    """The best path through the clusters, as Gaussians of variance 1. Some may lose all blocks."""
    sums, sizes = _totals(blocks.vectors, blocks.weights, labels)
    means = sums / (sizes[:, None] + PRIOR_BLOCKS)
    log_emissions = blocks.weights[:, None] * (blocks.vectors @ means.T - means.square().sum(1) / 2)
    follows_pause = blocks.places.diff(prepend=blocks.places[:1]) > 1
    costs = torch.where(follows_pause, SWITCH_COST / 2, SWITCH_COST)
    return viterbi(log_emissions, costs).states.unique(return_inverse=True)[1]


def _first_clusters(blocks: Blocks, most: int, fewest: int) -> Tensor:
    """Windows, merged with others that are near them in time."""
    parts, n_clusters, size = [], 0, WINDOW_BLOCKS * WINDOWS_AT_ONCE
    for vectors, weights in zip(
        blocks.vectors.split(size), blocks.weights.split(size), strict=True
    ):
        windows = torch.arange(len(weights)) // WINDOW_BLOCKS
        target = max(2, fewest, min(most, len(weights) // BLOCKS_A_CLUSTER))
        labels = merged(vectors, weights, windows, target)
        parts.append(labels + n_clusters)
        n_clusters += count(labels)
    return torch.cat(parts)


def _totals(vectors: Tensor, weights: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each cluster's weighted sum of vectors [K, D], and of weights [K]."""
    order, n_blocks = labels.argsort(stable=True), labels.bincount()
    sums = torch.nn.functional.embedding_bag(
        order, vectors, n_blocks.cumsum(0) - n_blocks, mode="sum", per_sample_weights=weights[order]
    )
    return sums, labels.bincount(weights).float()
