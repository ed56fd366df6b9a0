"""Decoding with FFmpeg, which plays whatever it can, so the length that comes back is checked."""

import os
import sys
from collections.abc import Iterator
from typing import BinaryIO, cast

import av
import numpy as np
from av.audio.plane import AudioPlane
from av.container import InputContainer
from av.error import PatchWelcomeError

from smp_speechbrain.dataio.headers import (
    DAMAGED,
    Unreadable,
    flac_streams,
    mp3_packets,
    read_at,
    read_header,
)
from smp_speechbrain.dataio.limits import check_duration, check_length, check_rate

BLOCK_FRAMES = 2**16

_OPTIONS = {
    # Formats that hold their own sound. Playlists (hls, dash, concat, sdp) must never be added.
    "format_whitelist": "aac,ac3,aiff,amr,asf,au,avi,caf,eac3,flac,flv,ircam,matroska,mov,mp3,"
    "mpeg,mpegts,nistsphere,ogg,voc,w64,wav,wv",
    "protocol_whitelist": "none",
    "max_probe_packets": "1",  # searching a WAV for a hidden codec takes longer than decoding it
}
_CODEC_OPTIONS = {
    "flac": {"err_detect": "crccheck+explode"},
    # FFmpeg would cut sound off the end of a short Ogg. Untrimmed, the first piece is a warm-up.
    "vorbis": {"flags2": "skip_manual"},
}
_COUNT_SAMPLES = ("aiff", "au", "caf", "flac", "nistsphere", "w64", "wav")
_STATE_A_LENGTH = ("aiff", "caf", "mov", "ogg", "wv")  # even of a lossy codec
_LOSSY_SLACK_SECONDS = 0.15  # a stated length may include the encoder's delay and padding
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_NOT_AUDIO = (
    "is not audio in a known format, or its header is damaged. "
    "Convert it to WAV or FLAC: ffmpeg -i FILE out.wav"
)
_CHANGES_MIDWAY = (
    "its sample rate or channels change midway, as different recordings were joined. "
    "Convert it to one format: ffmpeg -i FILE out.wav"
)


class Decoder:
    """One pass over a recording's first sound track. Close it.

    `stated_frames` is the length that the file promises, or 0. `can_seek` means that any stretch
    decodes exactly by itself, which holds for PCM and FLAC of a stated length.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name, self._header = file, name, read_header(file)
        self._container = self._open()
        streams = self._container.streams
        if streams.video and not streams.audio:
            raise Unreadable("is a video with no sound track. Give a recording that has sound.")
        codec = streams.audio[0].codec_context if streams.audio else None
        if codec is None or not codec.sample_rate or not codec.channels:
            raise Unreadable(_NOT_AUDIO)
        is_big_endian = self._header.magic.startswith(b"RIFX")
        if codec.name == "pcm_f24le" or (is_big_endian and codec.name.endswith("le")):
            raise Unreadable(  # FFmpeg would give noise
                "stores its samples in a way that cannot be read. Convert it to WAV or FLAC "
                "with the program that wrote it, or: sndfile-convert -pcm24 in.wav out.flac"
            )
        self._format = self._container.format.name.split(",")[0]
        self.rate, self.channels = codec.sample_rate, codec.channels
        self.plain_wav = self._header.plain_wav and codec.name == "pcm_s16le"
        check_rate(self.rate, name)

        self._frames_per_tick = float((self._stream.time_base or 0) * self.rate)
        is_lossless = codec.name.startswith(("pcm_", "flac", "alac"))
        self._is_exact = is_lossless and self._format in _COUNT_SAMPLES
        self._slack = 0 if self._is_exact else _LOSSY_SLACK_SECONDS * self.rate
        if self._format == "mp3":
            self._slack = 1152  # one packet, as some encoders count the length header's own
        self.stated_frames = self._stated_frames()
        self.can_seek = self._is_exact and self.stated_frames > 0
        check_length(self.stated_frames, self.channels, self.rate, name, is_whole=self.can_seek)

    def close(self) -> None:
        self._container.close()

    def count_frames(self) -> int:
        """The decoded length. Where seeking is possible, only the end is decoded."""
        if self._format == "flac" and flac_streams(self._file, self._header.size) > 1:
            raise Unreadable(
                "holds several FLAC files, one after another. Join them with: sox a.flac b.flac "
                "out.flac"
            )
        first = self.stated_frames - 1 if self.can_seek else 0
        frames = first + sum(map(len, self.blocks(first)))
        check_duration(frames / self.rate, self._name)
        return frames

    def blocks(self, first: int = 0, last: int | None = None) -> Iterator[np.ndarray]:
        """float32 blocks [frames, channels]. Only a decoder that `can_seek` may start after 0."""
        try:
            if not self.can_seek:
                self._check_packets()
            self._seek(first)
            yield from self._gather(first, last)
        except av.FFmpegError as error:
            raise self._failure(error) from None

    def _seek(self, frame: int) -> None:
        """Go to this frame or before it. FFmpeg's search can fail near the end of a FLAC."""
        step = 2**13
        while frame > 0:
            try:
                return self._container.seek(frame, stream=self._stream)
            except av.FFmpegError:
                self.close()
                self._container = self._open()
                frame, step = frame - step, 2 * step

    def _gather(self, first: int, last: int | None) -> Iterator[np.ndarray]:
        """Join FFmpeg's small pieces into blocks, and check that they reach the stated end."""
        queue, position, stop = av.AudioFifo(), 0, sys.maxsize if last is None else last

        def empty_the_queue() -> np.ndarray:
            check_length(position, self.channels, self.rate, self._name, is_whole=False)
            start = position - queue.samples
            block = self._to_array(cast(av.AudioFrame, queue.read()))
            return block[max(0, first - start) : stop - start]

        for time, piece in self._unbroken_pieces():
            if self._is_exact and not queue.samples_written:  # a seek may land early, never late
                position = round(time)
                if not 0 <= position <= first:
                    raise Unreadable(DAMAGED)
            if queue.samples >= BLOCK_FRAMES:
                yield empty_the_queue()
            piece.pts = None  # the queue would insist on exact times, which WebM lacks
            try:
                queue.write(piece)
            except ValueError:
                raise Unreadable(_CHANGES_MIDWAY) from None
            position += piece.samples
            if position >= stop:
                break
        if not queue.samples or position < min(stop, self.stated_frames - self._slack):
            raise Unreadable(DAMAGED)
        if not self._is_exact and position - piece.samples < self.stated_frames:
            stop = self.stated_frames  # the rest of the last piece is padding
        yield empty_the_queue()

    @property
    def _stream(self) -> av.AudioStream:
        return self._container.streams.audio[0]

    def _open(self) -> InputContainer:
        source = _Nameless(self._file, self._header.size)
        try:
            return av.open(source, "r", container_options=_OPTIONS)
        except av.FFmpegError as error:
            raise self._failure(error, _NOT_AUDIO) from None

    def _failure(self, error: av.FFmpegError, usual_cause: str = DAMAGED) -> Unreadable:
        """FFmpeg calls Ogg streams of different kinds a feature that it lacks."""
        is_ogg, is_lacking = b"OggS" in self._header.magic, type(error) is PatchWelcomeError
        return Unreadable(_CHANGES_MIDWAY if is_ogg and is_lacking else usual_cause)

    def _stated_frames(self) -> int:
        """FFmpeg's duration, except where that is an estimate or is shortened to fit the file."""
        frames = round((self._stream.duration or 0) * self._frames_per_tick)
        if self._format == "mp3":
            return min(frames, mp3_packets(self._file) * (1152 if self.rate >= 32000 else 576))
        if self._is_exact and self._format == "wav":
            return self._header.pcm_frames or frames
        if self._format == "caf" and self._stream.codec_context.name.startswith("pcm_"):
            return self._stream.frames or frames
        return frames if self._is_exact or self._format in _STATE_A_LENGTH else 0

    def _check_packets(self) -> None:
        """Add up the packets, so that hours of sound are not decoded only to be refused."""
        index, ticks, end_seconds = self._stream.index, 0, 0.0
        with self._open() as container:
            for packet in container.demux():
                duration = packet.duration or 0
                if packet.stream_index == index and duration < 2**31:
                    ticks += duration  # a larger one is a negative number that has wrapped
                if packet.pts is not None and packet.time_base:
                    end = (packet.pts + duration) * float(packet.time_base)
                    end_seconds = max(end_seconds, end)
        frames = round(ticks * self._frames_per_tick - self._slack)
        check_length(frames, self.channels, self.rate, self._name, is_whole=False)
        # WebM states only the length of its longest track, which may be the picture.
        stated_seconds = (self._container.duration or 0) / av.time_base
        if self._stream.duration is None and end_seconds < stated_seconds - _LOSSY_SLACK_SECONDS:
            raise Unreadable(DAMAGED)

    def _unbroken_pieces(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """FFmpeg's pieces of sound and the frame at which each starts, with none left out."""
        codec = self._stream.codec_context
        codec.thread_count = 1  # callers read many files at once
        codec.options.update(_CODEC_OPTIONS.get(codec.name, {}))
        expected, has_failed, is_warm_up = None, False, codec.name == "vorbis"
        for packet in self._container.demux(self._stream):
            try:
                pieces = codec.decode(packet)
            except av.FFmpegError:
                if self._format not in ("mp3", "wav"):  # these may end in a tag or a pad byte
                    raise
                pieces, has_failed = [], True
            for piece in pieces:
                if is_warm_up:
                    is_warm_up = False
                    continue
                time = (expected or 0) if piece.pts is None else piece.pts * self._frames_per_tick
                gap = 0 if expected is None else time - expected  # joined Ogg streams go back to 0
                if has_failed or (abs(gap) if self._is_exact else gap) > self._slack:
                    raise Unreadable(DAMAGED)
                expected = time + piece.samples
                yield time, piece

    def _to_array(self, frame: av.AudioFrame) -> np.ndarray:
        """float32 [frames, channels], with integers scaled so that their range is -1 to 1."""
        if (frame.sample_rate, frame.layout.nb_channels) != (self.rate, self.channels):
            raise Unreadable(_CHANGES_MIDWAY)
        stored = np.dtype(_SAMPLE_TYPES[frame.format.name.removesuffix("p")])
        block = np.empty((frame.samples, self.channels), np.float32)
        # AudioFrame.to_ndarray cannot be trusted with eight planes or more.
        for index, plane in enumerate(block.T if frame.format.is_planar else [block.ravel()]):
            with np.errstate(over="ignore", invalid="ignore"):  # callers refuse huge samples
                plane[:] = np.frombuffer(cast(bytes, AudioPlane(frame, index)), stored, len(plane))
        if stored.kind == "u":
            block -= 128
        if stored.kind != "f":
            block *= 2.0 ** (1 - 8 * stored.itemsize)
        return block


class _Nameless:
    """A file with a position of its own, and no suffix from which FFmpeg would guess a format."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file, self.size, self.position = file, size, 0

    def read(self, count: int) -> bytes:
        data = read_at(self.file, min(self.position, self.size), count)
        self.position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = min(max(0, (0, self.position, self.size)[whence] + offset), 2**62)
        return self.position

    def tell(self) -> int:
        return self.position
