"""Reading audio: float32 mono at the model's rate, or an error that says what is wrong."""

import io
import os
import re
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.errors import InputError

MIN_SECONDS = 0.05
MAX_SECONDS = 4 * 3600
MIN_SAMPLE_RATE = 4_000
MAX_SAMPLE_RATE = 384_000
MAX_SAMPLES = 1_500_000_000  # over all channels; four hours of 48 kHz stereo fit
MAX_AMPLITUDE = 2.0**32  # float files on an integer scale fit
MAX_OVERSHOOT_SECONDS = 0.05  # how far a segment may end past its recording

# libsndfile shortens a cut file to what is there, and says so only in its log.
_CUT_CHUNK = re.compile(
    r"^ *(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
_PLACEHOLDER_BYTES = 0x7F000000  # programs that stream a WAV declare at least this much
_UNKNOWN_FRAMES = 2**62
_SPHERE_HEADER_BYTES = 1024


class AudioInfo(NamedTuple):
    """What a recording's header says."""

    rate: int
    seconds: float


def read_audio(path: PathLike, sample_rate: int) -> np.ndarray:
    """A whole file as float32 mono at `sample_rate`, with its mean removed."""
    return read_clip(_whole(path), sample_rate)


def read_recording(clip: Clip, sample_rate: int) -> np.ndarray:
    """The whole recording that a clip comes from."""
    return read_clip(Clip(clip.id, clip.source, "", "", kind=clip.kind), sample_rate)


def read_clip(clip: Clip, sample_rate: int) -> np.ndarray:
    """The clip's own stretch. Only that stretch of a file is decoded."""
    with _open(clip) as sound:
        rate = sound.samplerate
        first = round(clip.start * rate)
        last = round(clip_end(clip, sound.frames / rate) * rate)
        if first:
            sound.seek(first)
        samples = sound.read(last - first, dtype="float32")
        if len(samples) < last - first and first + len(samples) < _sure_frames(sound):
            raise _truncated(clip.source)
    whole = clip.start == 0 and clip.end is None
    return conform(samples, rate, sample_rate, clip.source if whole else describe(clip))


def audio_info(path: PathLike) -> AudioInfo:
    """A file's rate and duration, checked against its size without decoding it."""
    return recording_info(_whole(path))


def recording_info(clip: Clip) -> AudioInfo:
    """`audio_info` for a clip's source. A command has to run to give its header."""
    with _open(clip) as sound:
        if sound.format in ("FLAC", "MP3"):  # size says nothing here, so look for the end
            sound.seek(_sure_frames(sound) - 1)
            if not len(sound.read(1)):
                raise _truncated(clip.source)
        return AudioInfo(sound.samplerate, sound.frames / sound.samplerate)


def conform(samples: np.ndarray, rate: int, sample_rate: int, name: str) -> np.ndarray:
    """Check samples, [time] or [time, channel], then downmix, remove the mean and resample.

    >>> conform(np.sin(np.arange(48000.0)), 48000, 16000, "a tone").shape
    (16000,)
    """
    samples = np.asarray(samples, dtype=np.float32)
    _check_size(len(samples), samples.size, rate, name)
    if rate < sample_rate:
        raise InputError(
            f"{name}: sampled at {rate} Hz, but the model needs {sample_rate} Hz. "
            f"Record at a higher rate, or train a model at {rate} Hz."
        )
    low, high = samples.min(axis=0), samples.max(axis=0)
    if not (np.maximum(-low, high) <= MAX_AMPLITUDE).all():
        raise InputError(f"{name}: has NaN, infinite or huge samples. Export the audio again.")
    if (low == high).all():
        raise InputError(f"{name}: is digitally silent. Record it again, or leave it out.")
    if samples.ndim == 2:
        samples = samples.mean(axis=1)
        if np.ptp(samples) < 0.01 * (high - low).max() / len(low):
            raise InputError(
                f"{name}: its channels cancel when mixed, as one has inverted polarity. "
                "Keep one channel: sox in.wav out.wav remix 1"
            )
    samples = samples - np.float32(samples.mean(dtype=np.float64))
    return samples if rate == sample_rate else soxr.resample(samples, rate, sample_rate)


def clip_end(clip: Clip, seconds: float) -> float:
    """Where a clip ends in a recording of this duration, forgiving a slight overshoot."""
    end = seconds if clip.end is None else clip.end
    if not 0 <= clip.start < min(end, seconds) or end > seconds + MAX_OVERSHOOT_SECONDS:
        raise InputError(
            f"{describe(clip)}: is not a stretch of this {seconds:g} s recording. "
            "Correct the times, and check that they belong to this audio."
        )
    return min(end, seconds)


def check_duration(seconds: float, name: str) -> None:
    """Refuse audio that is too short to analyse."""
    if seconds < MIN_SECONDS - 1e-9:
        raise InputError(
            f"{name}: too short, at {1000 * seconds:.0f} ms. "
            f"Give at least {1000 * MIN_SECONDS:.0f} ms of audio, or leave it out."
        )


def describe(clip: Clip) -> str:
    """A clip as messages name it."""
    end = "the end" if clip.end is None else f"{clip.end:g} s"
    return f"{clip.source} ({clip.id}, {clip.start:g} s to {end})"


def _whole(path: PathLike) -> Clip:
    return Clip("", os.fspath(path), "", "")


@contextmanager
def _open(clip: Clip) -> Iterator[soundfile.SoundFile]:
    """Open a clip's source and check its header. A failure to decode becomes an InputError."""
    name = clip.source
    source, head = _run(name) if clip.kind == "command" else _peek(name)
    if not head:
        raise InputError(f"{name}: is empty (0 bytes). Copy it again, or leave it out.")
    if head.startswith(b"NIST_1A") and b"embedded-shorten" in head:
        raise InputError(
            f"{name}: is shorten-compressed SPHERE, which cannot be read. "
            "Convert it first: sph2pipe -f wav in.sph out.wav"
        )
    try:
        sound = soundfile.SoundFile(source)
    except (soundfile.LibsndfileError, TypeError):  # TypeError: a .raw file has no header
        raise InputError(
            f"{name}: is not audio in a known format, or its header is damaged. "
            "Convert it to WAV or FLAC: ffmpeg -i FILE out.wav"
        ) from None
    with sound:
        if sound.frames >= _UNKNOWN_FRAMES:
            raise InputError(f"{name}: its header gives no length. Convert it to WAV.")
        if _is_cut(sound, head):
            raise _truncated(name)
        _check_size(sound.frames, sound.frames * sound.channels, sound.samplerate, name)
        try:
            yield sound
        except soundfile.LibsndfileError:
            raise _truncated(name) from None


def _peek(path: str) -> tuple[bytes, bytes]:
    """A file's name for libsndfile, and its first bytes."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path}: is not a file. Give the path of a recording.")
        with open(path, "rb", buffering=0) as file:
            return os.fsencode(path), file.read(_SPHERE_HEADER_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeEncodeError:
        raise InputError(f"{path!a}: this locale cannot spell it. Set PYTHONUTF8=1.") from None


def _run(command: str) -> tuple[io.BytesIO, bytes]:
    """A wav.scp command's output, and its first bytes."""
    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-200:]
        raise InputError(
            f"{command}: failed with status {done.returncode} ({said}). Mend it in wav.scp."
        )
    return io.BytesIO(done.stdout), done.stdout[:_SPHERE_HEADER_BYTES]


def _is_cut(sound: soundfile.SoundFile, head: bytes) -> bool:
    """Whether the header promises more than the file holds."""
    if sound.format == "NIST":
        count = re.search(rb"sample_count -i (\d+)", head)
        return count is not None and int(count[1]) > sound.frames
    log = sound.extra_info
    return "lacks an end-of-stream bit" in log or any(
        int(present) + 1 < int(declared) < _PLACEHOLDER_BYTES  # 1: a missing pad byte
        for declared, present in _CUT_CHUNK.findall(log)
    )


def _sure_frames(sound: soundfile.SoundFile) -> int:
    """How many frames a complete file holds at least. An MP3's length may be an estimate."""
    return int(0.98 * sound.frames) if sound.format == "MP3" else sound.frames


def _truncated(name: str) -> InputError:
    return InputError(
        f"{name}: is truncated or damaged, with less audio than its header promises. "
        "Copy or download it again."
    )


def _check_size(frames: int, samples: int, rate: int, name: str) -> None:
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise InputError(
            f"{name}: sampled at {rate} Hz, outside the limits of {MIN_SAMPLE_RATE} to "
            f"{MAX_SAMPLE_RATE} Hz. Export it at 16000 Hz."
        )
    check_duration(frames / rate, name)
    if frames > MAX_SECONDS * rate or samples > MAX_SAMPLES:
        raise InputError(
            f"{name}: {frames / rate / 3600:.1f} hours and {samples:,} samples pass the limit of "
            f"{MAX_SECONDS // 3600} hours or {MAX_SAMPLES:,} samples. Cut it into shorter files."
        )
