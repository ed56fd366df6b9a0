"""Decoding one part of a file with FFmpeg, which gets its bytes and can open nothing else."""

import os
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import BinaryIO, cast

import av
import numpy as np
from av.audio.plane import AudioPlane
from av.container import InputContainer

from smp_speechbrain.dataio.containers.part import (
    Coding,
    Damaged,
    NotAudio,
    Part,
    Unreadable,
    read_at,
)

BLOCK_FRAMES = 2**16

# Formats that hold their own sound. Playlists (hls, dash, concat, sdp) must never be added.
_DEMUXERS = (
    "aac,ac3,aiff,amr,asf,au,avi,caf,eac3,flac,flv,ircam,matroska,mov,mp3,mpeg,mpegts,"
    "nistsphere,ogg,voc,w64,wav,wv"
)
_CONTAINER_OPTIONS = {
    "format_whitelist": _DEMUXERS,
    "protocol_whitelist": "none",
    "ignore_length": "1",  # a WAV's part ends where its sound does
}
_PCM_CODEC = re.compile(r"pcm_(?:[su](8|16|24|32)|f(32|64)|alaw|mulaw)(?:le|be)?")
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_MAX_PADDING_FRAMES = 8192  # the longest packet of any lossy codec
_OPUS_PACKET_UNIT = 120  # every Opus packet has a multiple of this many frames
_READ_BYTES = 2**16
_DURATION_SLACK_SECONDS = 0.15  # a stated duration may include the encoder's delay and padding


class ChangesMidway(Unreadable):
    def __init__(self) -> None:
        super().__init__(
            "its sample rate or channels change midway, as different recordings were joined. "
            "Convert it to one format: ffmpeg -i FILE out.wav"
        )


class Decoder:
    """One pass over one part. Use it in a `with` block."""

    def __init__(self, file: BinaryIO, part: Part) -> None:
        self.file, self.part = file, part

    def __enter__(self) -> "Decoder":
        return self

    def __exit__(self, *error: object) -> None:
        if "_container" in vars(self):
            self._container.close()

    @cached_property
    def coding(self) -> Coding:
        if self.part.coding:
            return self.part.coding
        codec = self._stream.codec_context
        if codec is None or not codec.sample_rate or not codec.layout.nb_channels:
            raise NotAudio
        return Coding(codec.name, codec.sample_rate, codec.layout.nb_channels)

    @property
    def seeks_exactly(self) -> bool:
        """Whether any stretch decodes by itself. Lossy codecs remember what came before."""
        is_flac = self.part.demuxer == "flac" and self.part.frames is not None
        return is_flac or self._pcm_frame_bytes > 0

    def stated_frames(self) -> int | None:
        """The exact length, or None if only decoding can tell. It may use up the pass."""
        part = self.part
        frames = part.frames
        if self._pcm_frame_bytes and part.data_start is not None:
            frames = max(0, part.end - part.data_start) // self._pcm_frame_bytes
        elif part.duration_is_exact:
            frames = self._demuxers_frames()
        if frames is not None and frames < part.promised_frames:
            raise Damaged
        return frames

    def rough_seconds(self, enough: float) -> float:
        """The sum of the packets' durations, which is quick. It stops once past `enough`."""
        stream = self._stream
        time_base = stream.time_base or Fraction(1, self.coding.rate)
        ticks, enough_ticks = 0, int(enough / time_base)
        for packet in self._container.demux(stream):
            ticks += packet.duration or 0
            if ticks > enough_ticks:
                break
        return float(ticks * time_base)

    def check_promised_duration(self) -> None:
        """Refuse a file in which neither sound nor picture lasts as long as stated."""
        last_seconds = 0.0
        for packet in self._container.demux():
            if packet.pts is not None and packet.time_base:
                end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                last_seconds = max(last_seconds, end)
        stated_seconds = (self._container.duration or 0) / av.time_base
        if last_seconds < stated_seconds - _DURATION_SLACK_SECONDS:
            raise Damaged

    def stretch(self, first: int, last: int) -> Iterator[np.ndarray]:
        """Frames `first` to `last` of a part that seeks exactly, as [frames, channels] blocks."""
        if self._pcm_frame_bytes:
            return map(_to_array, self._pcm_frames(first, last))
        return self._flac_stretch(first, last)

    def blocks(self, frames: int | None) -> Iterator[np.ndarray]:
        """All of the part, which must have `frames` frames if that is known."""
        if self.seeks_exactly and frames is not None:
            yield from self.stretch(0, frames)
            return
        decoded, delay = self._frames_and_delay(is_cut_to_length=frames is not None)
        count = -delay
        for block in self._gather(decoded):
            first = max(0, -count)
            last = len(block) if frames is None else max(0, frames - count)
            count += len(block)
            if first < min(last, len(block)):
                yield block[first:last]
        if count < max(1, self.part.promised_frames):
            raise Damaged
        if frames is not None and not frames <= count <= frames + _MAX_PADDING_FRAMES:
            raise Damaged

    @cached_property
    def _container(self) -> InputContainer:
        try:
            return av.open(
                _Window(self.file, self.part.start, self.part.end),
                "r",
                format=self.part.demuxer,
                container_options=_CONTAINER_OPTIONS,
                metadata_errors="replace",
            )
        except av.FFmpegError:
            raise NotAudio from None

    @cached_property
    def _stream(self) -> av.AudioStream:
        streams = self._container.streams
        if streams.audio:
            return streams.audio[0]
        if streams.video:
            raise Unreadable("is a video with no sound track. Give a recording that has sound.")
        raise NotAudio

    @cached_property
    def _pcm_frame_bytes(self) -> int:
        """The size of a frame if the part is a plain row of samples, and otherwise 0."""
        if self.part.data_start is None:
            return 0
        pcm = _PCM_CODEC.fullmatch(self.coding.codec)
        return int(pcm[1] or pcm[2] or 8) // 8 * self.coding.channels if pcm else 0

    def _demuxers_frames(self) -> int | None:
        """The demuxer's duration in frames, in the cases where decoding gives exactly that."""
        stream, (codec, rate, _) = self._stream, self.coding
        frames = self._duration_in_frames()
        if not frames or stream.start_time or stream.time_base != Fraction(1, rate):
            return None
        if self.part.demuxer == "ogg":
            if codec == "opus":
                return frames - self._opus_delay()
            return frames if codec in ("vorbis", "flac") else None
        # MP4 may edit its sound or leave gaps in it. Without those, the packets just cover it.
        packet_frames = stream.codec_context.frame_size
        delay = -(next(self._container.demux(stream)).pts or 0)
        padding = stream.frames * packet_frames - delay - frames
        return frames if codec == "aac" and 0 <= padding < packet_frames else None

    def _duration_in_frames(self) -> int:
        stream = self._stream
        return round((stream.duration or 0) * (stream.time_base or 0) * self.coding.rate)

    def _opus_delay(self) -> int:
        """The frames that precede the sound, by the codec's own header."""
        header = self._stream.codec_context.extradata or b""
        return int.from_bytes(header[10:12], "little")

    def _pcm_frames(self, first: int, last: int) -> Iterator[av.AudioFrame]:
        """Plain samples go straight to their decoder, in far larger packets than a demuxer's."""
        codec = self._new_codec()
        codec.sample_rate = self.coding.rate
        codec.layout = f"{self.coding.channels} channels"
        frame_bytes, data_start = self._pcm_frame_bytes, self.part.data_start or 0
        for frame in range(first, last, BLOCK_FRAMES):
            count = min(BLOCK_FRAMES, last - frame) * frame_bytes
            data = read_at(self.file, data_start + frame * frame_bytes, count)
            if len(data) < count:
                raise Damaged
            yield from codec.decode(av.Packet(data))

    def _flac_stretch(self, first: int, last: int) -> Iterator[np.ndarray]:
        if first:
            self._container.seek(first, stream=self._stream)
        position = None
        for frame in (frames := self._decode()):
            position = frame.pts
            if position is None or position > first:
                raise Damaged
            if position + frame.samples > first:
                break
        if position is None:
            raise Damaged
        run = _unbroken(frame, frames, last, to_the_end=last == self.part.frames)
        for block in self._gather(run):
            yield block[max(0, first - position) : last - position]
            position += len(block)

    def _frames_and_delay(self, is_cut_to_length: bool) -> tuple[Iterator[av.AudioFrame], int]:
        """All that the codec gives, and how many frames of it precede the sound."""
        if self.part.demuxer == "mp3":
            return self._mp3_frames(), self.part.delay
        container, codec = (self.part.demuxer, self.coding.codec)
        if (container, codec) == ("ogg", "vorbis") and is_cut_to_length:
            # FFmpeg misplaces the end of a stream whose sound fits on one page.
            frames = self._decode(trim=False)
            warm_up = next(frames, None)
            if warm_up is None:
                raise Damaged
            return frames, max(0, -(warm_up.pts or 0) - warm_up.samples)
        if (container, codec) == ("caf", "alac"):
            return self._decode(trim=False), 0  # FFmpeg would trim padding that is not there
        if (container, codec) == ("matroska", "opus"):
            return self._webm_opus_frames_and_delay()
        return self._decode(), 0

    def _webm_opus_frames_and_delay(self) -> tuple[Iterator[av.AudioFrame], int]:
        """FFmpeg may skip only the container's delay, which older writers stated too low."""
        container_delay = self._stream.codec_context.delay  # decoding overwrites it
        frames = self._decode()
        first = next(frames, None)
        if first is None:
            raise Damaged
        delay = self._opus_delay()
        is_skipped = (first.samples + delay) % _OPUS_PACKET_UNIT == 0
        remaining = 0 if is_skipped else max(0, delay - container_delay)
        return chain([first], frames), remaining

    def _mp3_frames(self) -> Iterator[av.AudioFrame]:
        """The part is a bare row of packets, so it needs no demuxer."""
        codec = self._new_codec()
        window = _Window(self.file, self.part.start, self.part.end)
        while True:
            data = window.read(_READ_BYTES)
            for packet in codec.parse(data):  # no data flushes the parser
                yield from codec.decode(packet)
            if not data:
                return

    def _new_codec(self) -> av.AudioCodecContext:
        return cast(av.AudioCodecContext, av.CodecContext.create(self.coding.codec, "r"))

    def _decode(self, trim: bool = True) -> Iterator[av.AudioFrame]:
        """The demuxer's packets from where it stands. FFmpeg may `trim` delay and padding."""
        codec = self._stream.codec_context
        codec.thread_count = 1  # callers read many files at once
        if codec.name == "flac":
            codec.options["err_detect"] = "crccheck+explode"
        if not trim:
            codec.options["flags2"] = "skip_manual"
        is_indexed = self.part.demuxer == "mov"  # so that a short packet is a cut one
        for packet in self._container.demux(self._stream):
            if is_indexed and packet.is_corrupt:
                raise Damaged
            yield from codec.decode(packet)

    def _gather(self, frames: Iterable[av.AudioFrame]) -> Iterator[np.ndarray]:
        """Join the codec's small frames into blocks, and drop the padding of an MP4's last."""
        queue, frame = av.AudioFifo(), None
        for frame in frames:
            if queue.samples >= BLOCK_FRAMES:
                yield self._checked_array(queue.read())
            frame.pts = None  # the queue would insist on exact times, which WebM lacks
            try:
                queue.write(frame)
            except ValueError:
                raise ChangesMidway from None
        if frame is None or not queue.samples:
            return
        padding = 0
        if self.part.demuxer == "mov":
            excess = queue.samples_written - self._duration_in_frames()
            padding = excess if 0 < excess < frame.samples else 0
        yield self._checked_array(queue.read(queue.samples - padding))

    def _checked_array(self, frame: av.AudioFrame | None) -> np.ndarray:
        assert frame is not None
        if (frame.sample_rate, frame.layout.nb_channels) != self.coding[1:]:
            raise ChangesMidway
        return _to_array(frame)


def _unbroken(
    frame: av.AudioFrame, following: Iterator[av.AudioFrame], last: int, to_the_end: bool
) -> Iterator[av.AudioFrame]:
    """FLAC's blocks up to frame `last`, each of which must start where the one before ended."""
    position = frame.pts or 0
    while True:
        position += frame.samples
        yield frame
        if position >= last:
            break
        next_frame = next(following, None)
        if next_frame is None or next_frame.pts != position:
            raise Damaged
        frame = next_frame
    if to_the_end and next(following, None) is not None:
        raise Damaged


def _to_array(frame: av.AudioFrame) -> np.ndarray:
    """float32 [frames, channels], with integers scaled so that their range is -1 to 1."""
    stored = np.dtype(_SAMPLE_TYPES[frame.format.name.removesuffix("p")])
    count, channels = frame.samples, frame.layout.nb_channels
    block = np.empty((count, channels), np.float32)
    if frame.format.is_planar:
        for channel in range(channels):
            block[:, channel] = _plane(frame, channel, stored, count)
    else:
        with np.errstate(over="ignore", invalid="ignore"):  # callers refuse huge samples
            block.ravel()[:] = _plane(frame, 0, stored, count * channels)
    if stored.kind == "u":
        block -= 128
    if stored.kind != "f":
        block *= 2.0 ** (1 - 8 * stored.itemsize)
    return block


def _plane(frame: av.AudioFrame, index: int, stored: np.dtype, count: int) -> np.ndarray:
    return np.frombuffer(cast(bytes, AudioPlane(frame, index)), stored, count)


class _Window:
    """A stretch of a file, without the name from whose suffix FFmpeg would guess a format."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self.file, self.start, self.size, self.position = file, start, max(0, end - start), 0

    def read(self, count: int) -> bytes:
        count = min(count, self.size - self.position)
        data = read_at(self.file, self.start + self.position, count) if count > 0 else b""
        self.position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (0, self.position, self.size)[whence]
        self.position = min(max(0, origin + offset), 2**62)
        return self.position

    def tell(self) -> int:
        return self.position
