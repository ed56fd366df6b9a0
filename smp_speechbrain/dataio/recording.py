"""An open recording: its rate, channels and length, and its samples."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from smp_speechbrain.dataio.containers import find_parts
from smp_speechbrain.dataio.containers.part import NotAudio, Part
from smp_speechbrain.dataio.decoder import ChangesMidway, Decoder
from smp_speechbrain.dataio.limits import MAX_SAMPLES, MAX_SECONDS, check_length, check_rate


class Recording:
    """A file that is complete and within the limits, as far as is known without decoding it.

    `frames` is None where only decoding can tell the length.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.file, self.name = file, name
        self._parts: list[tuple[Part, int | None]] = []
        for part in find_parts(file):
            with Decoder(file, part) as decoder:
                _, rate, channels = decoder.coding
                check_rate(rate, name)
                if self._parts and (rate, channels) != (self.rate, self.channels):
                    raise ChangesMidway
                self.rate: int = rate
                self.channels: int = channels
                self.seeks_exactly = decoder.seeks_exactly and not self._parts
                self.plain_wav = part.plain_wav and not self._parts
                self._parts.append((part, decoder.stated_frames()))
        if not self._parts:
            raise NotAudio

        lengths = [frames for _, frames in self._parts if frames is not None]
        self.frames = sum(lengths) if len(lengths) == len(self._parts) else None
        check_length(sum(lengths), self.channels, self.rate, name, is_whole=self.frames is not None)
        if self.frames is None:
            self._check_unstated_lengths(sum(lengths))

    def blocks(self) -> Iterator[np.ndarray]:
        """All the samples, as float32 blocks [frames, channels]."""
        count = 0
        for part, frames in self._parts:
            with Decoder(self.file, part) as decoder:
                for block in decoder.blocks(frames):
                    count += len(block)
                    check_length(count, self.channels, self.rate, self.name, is_whole=False)
                    yield block

    def stretch(self, first: int, last: int) -> Iterator[np.ndarray]:
        """Frames `first` to `last` of a recording that `seeks_exactly`."""
        [(part, _)] = self._parts
        with Decoder(self.file, part) as decoder:
            yield from decoder.stretch(first, last)

    def _check_unstated_lengths(self, frames: int) -> None:
        """Count packets, so that hours of sound are not decoded only to be refused."""
        most_seconds = min(MAX_SECONDS, MAX_SAMPLES / self.channels / self.rate)
        promised_frames = sum(part.promised_frames for part, _ in self._parts)
        check_length(promised_frames, self.channels, self.rate, self.name, is_whole=False)
        for part, stated_frames in self._parts:
            if stated_frames is None:
                with Decoder(self.file, part) as decoder:
                    seconds = decoder.rough_seconds(enough=most_seconds + 2)
                frames += round((seconds - 1) * self.rate)  # 1 s: it is only rough
                check_length(frames, self.channels, self.rate, self.name, is_whole=False)
            if part.duration_is_promised:
                with Decoder(self.file, part) as decoder:
                    decoder.check_promised_duration()
