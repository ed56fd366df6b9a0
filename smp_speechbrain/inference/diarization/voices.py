"""Step 3: a speaker back end decides which clusters are one person's voice."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import soxr
import torch
from torch import Tensor

from smp_speechbrain.dataio.spool import Spool
from smp_speechbrain.inference.classifiers import Decision
from smp_speechbrain.inference.diarization.blocks import BLOCK, Blocks
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.speaker.backend import Gallery

PIECE_BLOCKS, MOST_PIECES = 10, 10  # a voice is heard in ten pieces of two seconds at most

# A short cluster is more likely a scrap of somebody's turn than a person of its own:
#     log odds of one voice = ratio + OFFSET + SLOPE × log(1/n_a + 1/n_b + FLOOR)
# with n blocks in a cluster. These come from a logistic regression on development data.
OFFSET, SLOPE, FLOOR = 4.8, 2.2, 0.02
BEYOND_DOUBT = 5.0  # log odds at which the names are not looked at, which saves time
TWO_PEOPLE = -1000.0  # the ratio of a pair with two names


def heard_by(system: SpeakerSystem, spool: Spool, places: Tensor) -> Batch:
    """What a system sees of a voice, from pieces that are spread evenly over its blocks."""
    pieces = places.split(PIECE_BLOCKS)
    chosen = np.linspace(0, len(pieces) - 1, min(MOST_PIECES, len(pieces))).round().astype(int)
    starts = BLOCK * torch.cat([pieces[number] for number in chosen])
    samples = np.concatenate([spool.read(start, start + BLOCK) for start in starts.tolist()])
    if system.sample_rate != spool.rate:
        samples = soxr.resample(samples, spool.rate, system.sample_rate)
    return system.features([Excerpt(samples)])


@torch.no_grad()
def join_clusters(
    judge: SpeakerSystem,
    spool: Spool,
    blocks: Blocks,
    labels: Tensor,
    n_speakers: int | None,
    identify: Callable[[Tensor], Decision] | None = None,
) -> Tensor:
    """Each block's voice [T]. The likeliest pair is joined while it is likelier one than two.

    With `n_speakers`, pairs are joined until that many are left. Two clusters whose blocks
    `identify` gives different names are kept apart, however alike they sound.
    """

    def enrolled(cluster: int) -> tuple[Batch, Gallery]:
        batch = heard_by(judge, spool, blocks.places[labels == cluster])
        return batch, judge.model.enrol([replace(batch, labels=torch.zeros_like(batch.n_frames))])

    def ratios_of(batch: Batch) -> Tensor:
        return judge.evidence(batch, Gallery.cat(galleries)).ratios[0].cpu()

    def are_two_people(*clusters: int) -> bool:
        if identify is None:
            return False
        first, second = (identify(blocks.places[labels == own]) for own in clusters)
        return first.known and second.known and first.label != second.label

    if (n_clusters := int(labels.max()) + 1) <= (n_speakers or 1):
        return labels
    batches, galleries = map(list, zip(*map(enrolled, range(n_clusters)), strict=True))
    ratios = torch.stack([ratios_of(batch) for batch in batches])
    ratios = (ratios + ratios.T) / 2
    while len(ratios) > (n_speakers or 1):
        odds = ratios + size_term(labels.bincount(blocks.weights))
        kept, gone = sorted(divmod(int(odds.fill_diagonal_(-torch.inf).argmax()), len(odds)))
        if n_speakers is None and odds[kept, gone] < 0:
            break
        if TWO_PEOPLE / 2 < odds[kept, gone] < BEYOND_DOUBT and are_two_people(kept, gone):
            ratios[kept, gone] = ratios[gone, kept] = TWO_PEOPLE
            continue
        labels = labels.where(labels != gone, kept).unique(return_inverse=True)[1]
        is_left = torch.arange(len(ratios)) != gone
        ratios = ratios[is_left][:, is_left]
        del galleries[gone]
        batch, galleries[kept] = enrolled(kept)
        ratios[kept] = ratios[:, kept] = ratios_of(batch)
    return labels


def size_term(sizes: Tensor) -> Tensor:
    """What the sizes [K] of the clusters, in blocks, add to the log odds [K, K] of each pair."""
    return OFFSET + SLOPE * (1 / sizes[:, None] + 1 / sizes + FLOOR).log()
