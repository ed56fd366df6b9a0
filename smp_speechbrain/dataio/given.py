"""Audio as a caller may give it: a path, a clip, an open file, or samples with their rate."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import torch

from smp_speechbrain.dataio import audio
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.decoder import BLOCK_FRAMES
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.limits import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, check_length
from smp_speechbrain.dataio.pipes import MAX_OUTPUT_BYTES
from smp_speechbrain.errors import InputError

Audio = PathLike | Clip | BinaryIO | np.ndarray | torch.Tensor

MAX_ARRAY_CHANNELS = 8
COPY_BYTES = 2**20
ARRAY_NAME = "The array"


class Sound(NamedTuple):
    """What messages call a recording, its rate, and its float32 blocks [frames, channels]."""

    name: str
    rate: int
    blocks: Iterator[np.ndarray]


def read_given(
    given: Audio, given_rate: int | None, sample_rate: int, lowest_rate: int | None = None
) -> np.ndarray:
    """`read_audio` for any kind of audio. `given_rate` is that of samples; a file knows its own."""
    with opened(given, given_rate) as (name, rate, blocks):
        return audio.conform(audio.joined(blocks), rate, sample_rate, name, True, lowest_rate)


@contextmanager
def opened(given: Audio, given_rate: int | None = None) -> Iterator[Sound]:
    """Any kind of audio, to be read a block at a time."""
    name = name_of(given)
    if given_rate is not None:  # a file has its own, but this may be a misplaced threshold
        checked_rate(given_rate)
    if isinstance(given, np.ndarray | torch.Tensor):
        samples, rate = as_frames(given), checked_rate(given_rate)
        check_length(len(samples), samples.shape[1], rate, name)
        starts = range(0, len(samples), BLOCK_FRAMES)
        yield Sound(name, rate, (as_float32(samples[at : at + BLOCK_FRAMES]) for at in starts))
    elif hasattr(given, "read"):
        with _copy_of(given, name) as file, audio.decoding(file, name) as decoder:
            yield Sound(name, decoder.rate, decoder.blocks())
    else:
        clip = given if isinstance(given, Clip) else Clip("", os.fspath(given), "", "")
        with audio.clip_blocks(clip) as (rate, blocks):
            yield Sound(name, rate, blocks)


def name_of(given: Any) -> str:
    """What messages call it. Anything that is not audio is refused."""
    if isinstance(given, np.ndarray | torch.Tensor):
        return ARRAY_NAME
    if isinstance(given, Clip):
        return audio.clip_name(given)
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if hasattr(given, "read"):
        name = getattr(given, "name", None)
        return name if isinstance(name, str) else "The open file"
    raise InputError(
        f"Give a path, an open file, or a numpy array or tensor, not {type(given).__name__}. "
        "The bytes of a file go in io.BytesIO, and raw samples through numpy.frombuffer."
    )


def as_frames(samples: np.ndarray | torch.Tensor) -> np.ndarray:
    """[time, channels], from [time], from soundfile's [time, channels] or from [channels, time].

    >>> as_frames(np.zeros(800)).shape, as_frames(torch.zeros(2, 800)).shape
    ((800, 1), (800, 2))
    """
    if isinstance(samples, torch.Tensor):
        samples = samples.detach().cpu()
        samples = (samples.float() if samples.dtype == torch.bfloat16 else samples).numpy()
    if samples.dtype.kind not in "fiu":
        raise InputError(f"Samples must be floating point or integer, not {samples.dtype}.")
    if samples.ndim == 1:
        return samples[:, None]
    if samples.ndim == 2 and 1 <= samples.shape[1] <= MAX_ARRAY_CHANNELS:
        return samples
    if samples.ndim == 2 and 1 <= samples.shape[0] <= MAX_ARRAY_CHANNELS:
        return samples.T
    raise InputError(
        f"The samples of one recording are [time], [time, channels] or [channels, time], with at "
        f"most {MAX_ARRAY_CHANNELS} channels, not {list(samples.shape)}."
    )


def as_float32(samples: np.ndarray) -> np.ndarray:
    """A copy, since a caller may fill their buffer again. Integers are scaled as a file's are."""
    with np.errstate(over="ignore"):  # huge samples are refused later
        copy = np.array(samples, np.float32, order="C")
    if samples.dtype.kind in "iu":
        copy *= 2.0 ** (1 - 8 * min(4, samples.itemsize))
    return copy


def checked_rate(rate: Any) -> int:
    """The rate that came with samples. It is never guessed: a wrong one changes the voice."""
    if rate is None:
        raise InputError("Samples do not say how fast they were recorded. Give their sample_rate.")
    is_whole = isinstance(rate, Real) and float(rate).is_integer()
    if not is_whole or not MIN_SAMPLE_RATE <= float(rate) <= MAX_SAMPLE_RATE:
        raise InputError(
            f"sample_rate must be a whole number of Hz from {MIN_SAMPLE_RATE} to "
            f"{MAX_SAMPLE_RATE}, such as 16000, not {rate!r}."
        )
    return int(float(rate))


@contextmanager
def _copy_of(file: Any, name: str) -> Iterator[BinaryIO]:
    """All of an open file, in a temporary one. Decoding must seek, which a pipe cannot."""
    try:
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        is_binary = isinstance(file.read(0), bytes)
    except (ValueError, OSError):
        is_binary = False
    if not is_binary:
        raise InputError(f"{name}: is not open for reading bytes. Open it with the mode 'rb'.")
    with tempfile.TemporaryFile(prefix="smp-audio-") as copy:
        while data := file.read(COPY_BYTES):
            if copy.write(data) and copy.tell() > MAX_OUTPUT_BYTES:
                raise InputError(
                    f"{name}: passes the limit of {MAX_OUTPUT_BYTES // 10**9} GB. "
                    "Cut it into shorter recordings."
                )
        if not copy.tell():
            raise InputError(f"{name}: is empty. Check the program that should have written it.")
        yield cast(BinaryIO, copy)
