"""The part of each speaker's speech that is kept out of training, to calibrate on."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.mixture.batch import Batch

HELD_OUT_EVERY = 6  # recordings of each speaker
HELD_OUT_FROM = 0.8  # of the last recording, for a speaker with fewer than three
CALIBRATION_CLIPS = 600
PIECE_SECONDS = 1.0


def starts(clips: Sequence[Clip]) -> Tensor:
    """The share of each clip's speech that comes before its held-out part."""
    shares = {
        clip: 0.0 if len(own) >= 3 else HELD_OUT_FROM
        for own in by_speaker(clips)
        for clip in own[::-HELD_OUT_EVERY]
    }
    return torch.tensor([shares.get(clip, 1.0) for clip in clips])


def thinned(classes: Tensor) -> Tensor:
    """At most `CALIBRATION_CLIPS` of the clips that have a class, evenly spread."""
    used = (classes >= 0).nonzero()[:, 0]
    kept = used[:: -(-len(used) // CALIBRATION_CLIPS)]
    return torch.full_like(classes, -1).index_copy(0, kept, classes[kept])


def portion(data: Dataset, held_from: Tensor, held: bool) -> Dataset:
    """The data with weight only on its held-out frames, or only on the others."""

    def weigh(batch: Batch, index: Tensor) -> Batch:
        weights = batch.frame_weights
        running = weights.cumsum(0) - weights
        before = running - running[batch.starts][batch.sequence]
        total, share = batch.sum(weights), held_from.to(index.device)[index]
        # A clip that is to give some speech gives at least a frame, however few it has.
        start = (share * total).ceil().where(share == 1, (share * total).ceil().minimum(total - 1))
        is_held = before >= start[batch.sequence]
        is_only_frame = ((total <= 1) & (share > 0) & (share < 1))[batch.sequence]
        return replace(batch, weights=weights * ((is_held == held) | is_only_frame))

    return data.mapped(weigh, (held, held_from.tolist()))


def with_pieces(data: Dataset, frame_seconds: float) -> Dataset:
    """The sequences that hold speech, and their one-second pieces that are mostly speech."""
    size = max(1, round(PIECE_SECONDS / frame_seconds))

    def add_pieces(batch: Batch, _: Tensor) -> Batch:
        firsts = (batch.time % size == 0).nonzero()[:, 0]
        n_frames = firsts.diff(append=firsts.new_tensor([len(batch.frames)]))
        wholes = batch.sequence[firsts]
        extras = {name: values[wholes] for name, values in batch.extras.items()}
        pieces = replace(batch, n_frames=n_frames, labels=batch.classes[wholes], extras=extras)
        return Batch.cat(
            [
                part.select((part.sum(part.frame_weights) >= least).nonzero()[:, 0])
                for part, least in ((batch, 1), (pieces, size / 2))
            ]
        )

    return data.mapped(add_pieces, size)
