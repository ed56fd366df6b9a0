"""A long recording on disk, from which any stretch can be read without holding the rest."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np
import soxr

from smp_speechbrain.dataio.audio import require_amplitudes, require_mixable, require_rate
from smp_speechbrain.dataio.given import Sound
from smp_speechbrain.dataio.limits import check_duration

SAMPLE_BYTES = 4


class Spool(NamedTuple):
    """`n_samples` of float32 mono at `rate`, in a temporary `file`."""

    file: IO[bytes]
    rate: int
    n_samples: int
    mean: float = 0.0

    @property
    def seconds(self) -> float:
        return self.n_samples / self.rate

    def read(self, first: int, last: int) -> np.ndarray:
        """The samples from `first` up to `last`, or to the end, less the recording's `mean`."""
        samples = np.empty(min(last, self.n_samples) - first, np.float32)
        self.file.seek(SAMPLE_BYTES * first)
        self.file.readinto(samples.data)  # type: ignore[attr-defined]
        return samples - self.mean


@contextmanager
def spooled(sound: Sound, sample_rate: int, lowest_rate: int) -> Iterator[Spool]:
    """Check, downmix and resample a sound as `conform` does, a block at a time."""
    require_rate(sound.rate, lowest_rate, sound.name)
    resampler = soxr.ResampleStream(sound.rate, sample_rate, 1)
    widest_channel = widest_mix = total = 0.0
    n_channels, n_frames = 1, 0
    with tempfile.TemporaryFile(prefix="smp-audio-") as file:
        for block in filter(len, sound.blocks):
            low, high, n_channels = block.min(axis=0), block.max(axis=0), block.shape[1]
            require_amplitudes(low, high, sound.name)
            mix = block.mean(axis=1)
            widest_channel = max(widest_channel, float((high - low).max()))
            widest_mix = max(widest_mix, float(np.ptp(mix)))
            total, n_frames = total + float(mix.sum(dtype=float)), n_frames + len(mix)
            file.write(resampler.resample_chunk(mix).data)
        file.write(resampler.resample_chunk(np.empty(0, np.float32), last=True).data)
        require_mixable(widest_mix, widest_channel, n_channels, sound.name)
        spool = Spool(file, sample_rate, file.tell() // SAMPLE_BYTES, total / max(1, n_frames))
        check_duration(spool.seconds, sound.name)
        yield spool
