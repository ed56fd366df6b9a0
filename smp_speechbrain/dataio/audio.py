"""Reading audio: float32 mono at the model's rate, or an error that says what is wrong."""

import math
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO, NamedTuple

import numpy as np
import soxr

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.decoded import decoded_copy
from smp_speechbrain.dataio.decoder import BLOCK_FRAMES, Decoder
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.headers import Unreadable
from smp_speechbrain.dataio.limits import (
    MAX_AMPLITUDE,
    MAX_OVERSHOOT_SECONDS,
    MAX_SAMPLE_RATE,
    MAX_SAMPLES,
    MAX_SECONDS,
    MIN_SAMPLE_RATE,
    MIN_SECONDS,
    check_duration,
    check_length,
    check_rate,
)
from smp_speechbrain.dataio.sources import open_source
from smp_speechbrain.errors import InputError

__all__ = [
    "MAX_AMPLITUDE",
    "MAX_OVERSHOOT_SECONDS",
    "MAX_SAMPLES",
    "MAX_SAMPLE_RATE",
    "MAX_SECONDS",
    "MIN_SAMPLE_RATE",
    "MIN_SECONDS",
    "AudioInfo",
    "audio_info",
    "check_duration",
    "clip_cutter",
    "clip_end",
    "conform",
    "describe",
    "read_audio",
    "read_clip",
    "read_recording",
    "recording_info",
    "sample_blocks",
]


class AudioInfo(NamedTuple):
    """A recording's rate, decoded length and channels.

    `plain_wav` means a little-endian WAV of 16-bit PCM with correct sizes, which Kaldi reads.
    """

    rate: int
    seconds: float
    channels: int = 1
    plain_wav: bool = False


def read_audio(path: PathLike, sample_rate: int, lowest_rate: int | None = None) -> np.ndarray:
    """A whole file as float32 mono at `sample_rate`, with its mean removed.

    A file under `lowest_rate`, which by default is `sample_rate`, is refused.
    """
    return read_clip(_whole(path), sample_rate, lowest_rate)


def read_recording(clip: Clip, sample_rate: int) -> np.ndarray:
    """The whole recording that a clip comes from, in the clip's channel."""
    return read_clip(clip.whole(), sample_rate)


def read_clip(clip: Clip, sample_rate: int, lowest_rate: int | None = None) -> np.ndarray:
    """The clip's own stretch, of its channel or of the mix."""
    samples, rate = _stored_samples(clip)
    return conform(samples, rate, sample_rate, clip_name(clip), True, lowest_rate)


def clip_cutter(
    clip: Clip, sample_rate: int, lowest_rate: int | None = None
) -> Callable[[Clip], np.ndarray]:
    """Decode a clip's whole recording once. Returns a `read_clip` for any of its stretches."""
    samples, rate = _stored_samples(clip.whole())

    def cut(clip: Clip) -> np.ndarray:
        end = clip_end(clip, len(samples) / rate)
        stretch = samples[round(clip.start * rate) : round(end * rate)]
        return conform(stretch, rate, sample_rate, clip_name(clip), lowest_rate=lowest_rate)

    return cut


def sample_blocks(clip: Clip) -> Iterator[np.ndarray]:
    """The clip's stretch as it is stored: float32 blocks [frames, channels] at the file's rate.

    Every channel is given, whichever the clip names. The blocks' lengths depend on the format.
    """
    with _open(clip) as (file, decoder):
        yield from _stretch(clip, file, decoder)


def audio_info(path: PathLike) -> AudioInfo:
    """Check that a file is complete, and describe it. Of PCM and FLAC only the end is decoded."""
    return recording_info(_whole(path))


def recording_info(clip: Clip) -> AudioInfo:
    """`audio_info` for a clip's source. A command has to run to give its header."""
    with _open(clip) as (_, decoder):
        seconds = decoder.count_frames() / decoder.rate
        return AudioInfo(decoder.rate, seconds, decoder.channels, decoder.plain_wav)


def conform(
    samples: np.ndarray,
    rate: int,
    sample_rate: int,
    name: str,
    overwrite: bool = False,
    lowest_rate: int | None = None,
) -> np.ndarray:
    """Check samples, [time] or [time, channel], then downmix, remove the mean and resample.

    `overwrite` allows the input to be changed, which saves a copy.

    >>> conform(np.sin(np.arange(48000.0)), 48000, 16000, "a tone").shape
    (16000,)
    """
    samples = np.asarray(samples, dtype=np.float32)
    check_rate(rate, name)
    check_length(len(samples), math.prod(samples.shape[1:]), rate, name)
    require_rate(rate, lowest_rate or sample_rate, name)
    low, high = samples.min(axis=0), samples.max(axis=0)
    require_amplitudes(low, high, name)
    if (low == high).all():
        raise InputError(f"{name}: is digitally silent. Record it again, or leave it out.")
    if samples.ndim == 2:
        samples = samples.mean(axis=1)
        require_mixable(np.ptp(samples), (high - low).max(), len(low), name)
    mean = np.float32(samples.mean(dtype=np.float64))
    samples = np.subtract(samples, mean, out=samples if overwrite else None)
    return samples if rate == sample_rate else soxr.resample(samples, rate, sample_rate)


def require_rate(rate: int, lowest_rate: int, name: str) -> None:
    """Refuse audio that lacks frequencies which a model needs."""
    if rate < lowest_rate:
        raise InputError(
            f"{name}: sampled at {rate} Hz, but the model needs {lowest_rate} Hz. "
            f"Record at a higher rate, or train a model at {rate} Hz."
        )


def require_amplitudes(low: np.ndarray, high: np.ndarray, name: str) -> None:
    """Refuse samples whose least and greatest values, by channel, are not those of audio."""
    if not (np.maximum(-low, high) <= MAX_AMPLITUDE).all():
        raise InputError(f"{name}: has NaN, infinite or huge samples. Export the audio again.")


def require_mixable(mix_range: float, channel_range: float, n_channels: int, name: str) -> None:
    """Refuse a mix whose samples span far less than those of the loudest channel."""
    if mix_range < 0.01 * channel_range / n_channels:
        raise InputError(
            f"{name}: its channels cancel when mixed, as one has inverted polarity. "
            "Keep one channel: sox in.wav out.wav remix 1"
        )


def clip_end(clip: Clip, seconds: float) -> float:
    """Where a clip ends in a recording of this duration, forgiving a slight overshoot."""
    end = seconds if clip.end is None else clip.end
    if not 0 <= clip.start < min(end, seconds) or end > seconds + MAX_OVERSHOOT_SECONDS:
        raise InputError(
            f"{describe(clip)}: is not a stretch of this {seconds:g} s recording. "
            "Correct the times, and check that they belong to this audio."
        )
    return min(end, seconds)


def describe(clip: Clip) -> str:
    """A clip as messages name it."""
    end = "the end" if clip.end is None else f"{clip.end:g} s"
    channel = "" if clip.channel is None else f"channel {clip.channel}, "
    return f"{clip.source} ({clip.id}, {channel}{clip.start:g} s to {end})"


def clip_name(clip: Clip) -> str:
    """`describe`, or only the source for a whole recording."""
    return clip.source if _is_whole(clip) and clip.channel is None else describe(clip)


@contextmanager
def clip_blocks(clip: Clip) -> Iterator[tuple[int, Iterator[np.ndarray]]]:
    """The rate, and the blocks [frames, channels] of the clip's stretch and channel."""
    with _open(clip) as (file, decoder):
        blocks = _stretch(clip, file, decoder)
        if (channel := clip.channel) is not None:
            _check_channel(clip, channel, decoder.channels)
            blocks = (block[:, channel, None] for block in blocks)
        yield decoder.rate, blocks


@contextmanager
def decoding(file: BinaryIO, name: str) -> Iterator[Decoder]:
    """A seekable file's decoder. A failure to decode becomes an InputError."""
    try:
        with closing(Decoder(file, name)) as decoder:
            yield decoder
    except Unreadable as error:
        raise InputError(f"{name}: {error}") from None


def joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Blocks as [time, channel], or [time] for mono. Unlike concatenation, it holds them once."""
    content, n_channels = bytearray(), 1
    for block in blocks:
        content += block.ravel().data
        n_channels = block.shape[1]
    samples = np.frombuffer(content, np.float32)
    return samples.reshape(-1, n_channels) if n_channels > 1 else samples


def _stored_samples(clip: Clip) -> tuple[np.ndarray, int]:
    """The clip's stretch, [time] or [time, channel], and its rate."""
    with clip_blocks(clip) as (rate, blocks):
        return joined(blocks), rate


def _whole(path: PathLike) -> Clip:
    return Clip("", os.fspath(path), "", "")


def _is_whole(clip: Clip) -> bool:
    return clip.start == 0 and clip.end is None


@contextmanager
def _open(clip: Clip) -> Iterator[tuple[BinaryIO, Decoder]]:
    with open_source(clip) as file, decoding(file, clip.source) as decoder:
        yield file, decoder


def _stretch(clip: Clip, file: BinaryIO, decoder: Decoder) -> Iterator[np.ndarray]:
    """The clip's blocks, from a seek where that is exact and otherwise from a decoded copy."""
    if _is_whole(clip):
        return decoder.blocks()
    copy = None if decoder.can_seek else decoded_copy(_identity(clip, file), decoder)
    rate, frames = decoder.rate, decoder.stated_frames if copy is None else len(copy)
    end = clip_end(clip, frames / rate)
    first, last = round(clip.start * rate), round(end * rate)
    if copy is None:  # the file may hold more than it states, so `last` is no limit
        return decoder.blocks(first, None if clip.end is None else round(clip.end * rate))
    starts = range(first, last, BLOCK_FRAMES)
    return (np.array(copy[start : min(start + BLOCK_FRAMES, last)]) for start in starts)


def _identity(clip: Clip, file: BinaryIO) -> Hashable:
    """What tells this recording from others, and from what its file held earlier."""
    is_archive = clip.kind == "archive"
    status = os.stat(clip.source.rpartition(":")[0] if is_archive else file.fileno())
    return clip.source, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _check_channel(clip: Clip, channel: int, channels: int) -> None:
    if not 0 <= channel < channels:
        present = "only channel 0" if channels == 1 else f"channels 0 to {channels - 1}"
        raise InputError(
            f"{clip.source}: has no channel {channel}, but {present}. "
            "Choose one of its channels, counting from 0."
        )
