"""Edited copies of clips, as features, for training and testing detectors of anomalies."""

from collections.abc import Sequence

import numpy as np
import torch

from smp_speechbrain.dataio import disorder, noise
from smp_speechbrain.dataio.cache import Dataset, digest
from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.experiments.task_brain import TaskBrain
from smp_speechbrain.inference.description import fingerprint
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.mixture.batch import Batch

CONDITIONS = ("shuffle", "local_shuffle", "splice", "swap")
SHUFFLE_SECONDS = 0.3


def edited(brain: TaskBrain, clips: Sequence[Clip], condition: str, draw: int = 0) -> Dataset:
    """The clips' features after an edit. The frames that it touched have weight 1."""
    store, front_end, seed = brain.store, brain.system.front_end, brain.option("seed", 0)
    rate = front_end.sample_rate
    hop = rate * front_end.frame_seconds
    partners = _partners(clips)

    def extract(part: Sequence[Clip]) -> Batch:
        audio = [excerpt.samples for excerpt in store.excerpts(front_end, part)]
        generators = [noise.generator_for(f"{clip.id} {condition} {draw}", seed) for clip in part]
        joins: list[list[int]] = [[] for _ in part]
        if condition == "splice":
            others = store.excerpts(front_end, [partners[clip] for clip in part])
            for i, generator in enumerate(generators):
                other = others[i].samples
                if partners[part[i]] == part[i]:  # a lone recording jumps back by a fifth or more
                    other = other[: 4 * len(other) // 5]
                audio[i], joins[i] = disorder.splice(audio[i], other, rate, generator)
        elif condition == "swap":
            for i, generator in enumerate(generators):
                audio[i], joins[i] = disorder.swap(audio[i], rate, generator)
        batch = front_end([Excerpt(samples) for samples in audio])
        order, touched = np.arange(len(batch.frames)), np.zeros(len(batch.frames), np.float32)
        extents = zip(batch.starts.tolist(), batch.n_frames.tolist(), strict=True)
        for i, (start, count) in enumerate(extents):
            touched[[start + min(round(join / hop), count - 1) for join in joins[i]]] = 1
            if condition.endswith("shuffle"):
                size, first = count, 0
                if condition == "local_shuffle":
                    low, high = (int(edge / hop) for edge in disorder.active_span(audio[i], rate))
                    size = min(round(SHUFFLE_SECONDS / front_end.frame_seconds), high - low)
                    first = int(generators[i].integers(low, high - size + 1))
                span = slice(start + first, start + first + size)
                order[span], touched[span] = generators[i].permutation(order[span]), 1
        return Batch(batch.frames.cpu()[order], batch.n_frames.cpu(), torch.from_numpy(touched))

    partner_ids = [partners[clip].id for clip in clips]
    key = fingerprint(front_end), condition, draw, seed, store.identity(clips), partner_ids
    return store.cached(clips, digest(key), extract)


def _partners(clips: Sequence[Clip]) -> dict[Clip, Clip]:
    """Another clip of the same speaker for each, half the way round their clips."""
    return {
        clip: own[(i + len(own) // 2) % len(own)]
        for own in by_speaker(clips)
        for i, clip in enumerate(own)
    }
