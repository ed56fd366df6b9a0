"""Identifying a speaker while the audio is still arriving."""

import numpy as np
from torch import Tensor

from smp_speechbrain.dataio import given
from smp_speechbrain.dataio.audio import require_amplitudes, require_rate
from smp_speechbrain.dataio.limits import check_length
from smp_speechbrain.dataio.names import UNKNOWN
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import decisions
from smp_speechbrain.inference.classifiers import Classifying, Decision
from smp_speechbrain.lobes.frames import Excerpt

RECENT_SECONDS = 30.0  # that the running decision rests on, which bounds the cost of a chunk
UPDATE_SECONDS = 0.5  # the least new audio for which the decision is made again
UPDATE_SHARE = 0.1  # and the least share of the recent audio
NAME = "The stream"
NOTHING_HEARD = Decision(UNKNOWN, 0.0, 0.0, UNKNOWN, False, decisions.NO_SPEECH)


class Stream:
    """Takes one recording in chunks of any size. `Recognizer.stream` makes one.

    `decision` is the running decision, on the last `RECENT_SECONDS`.
    """

    def __init__(self, system: Classifying, sample_rate: int, threshold: float | None) -> None:
        self.system, self.threshold = system, threshold
        self.sample_rate = given.checked_rate(sample_rate)
        require_rate(self.sample_rate, system.front_end.lowest_rate, NAME)
        if threshold is not None:
            decisions.log_odds(threshold)
        self.decision = NOTHING_HEARD
        self._samples = bytearray()  # float32 [frames, channels]
        self._n_channels = self._n_frames = self._decided_at = 0

    @property
    def seconds(self) -> float:
        """How much audio has arrived."""
        return self._n_frames / self.sample_rate

    def add(self, chunk: np.ndarray | Tensor) -> Decision:
        """Take the next samples, and return the running decision. A refused chunk is not kept."""
        if not isinstance(chunk, np.ndarray | Tensor):
            raise InputError(
                f"A chunk is a numpy array or a tensor, not {type(chunk).__name__}. For raw 16-bit "
                "bytes, give numpy.frombuffer(chunk, numpy.int16)."
            )
        frames = given.as_float32(given.as_frames(chunk))
        if not len(frames):
            return self.decision
        n_channels = frames.shape[1]
        if self._n_channels not in (0, n_channels):
            raise InputError(f"{NAME} has {self._n_channels} channels, but a chunk {n_channels}.")
        require_amplitudes(frames.min(axis=0), frames.max(axis=0), NAME)
        check_length(self._n_frames + len(frames), n_channels, self.sample_rate, NAME, False)
        self._samples += frames.ravel().data
        self._n_channels, self._n_frames = n_channels, self._n_frames + len(frames)

        n_recent = min(self._n_frames, round(RECENT_SECONDS * self.sample_rate))
        wait = max(UPDATE_SECONDS * self.sample_rate, UPDATE_SHARE * n_recent)
        if self._n_frames - self._decided_at >= wait:
            self._decided_at, recent = self._n_frames, self._last(n_recent)
            is_muted = not np.ptp(recent, axis=0).any()
            self.decision = NOTHING_HEARD if is_muted else self._identify(recent)
        return self.decision

    def finish(self) -> Decision:
        """The decision on everything that has arrived, exactly as for one file of it."""
        if not self._n_frames:
            raise InputError(f"{NAME} has had no audio. Call add(chunk) first.")
        self.decision = self._identify(self._last(self._n_frames))
        return self.decision

    def _last(self, n_frames: int) -> np.ndarray:
        """A copy, since a bytearray cannot grow while an array looks into it."""
        samples = np.frombuffer(self._samples, np.float32).reshape(-1, self._n_channels)
        return samples[-n_frames:].copy()

    def _identify(self, frames: np.ndarray) -> Decision:
        batch = self.system.features([Excerpt(self.system.listen(frames, self.sample_rate))])
        return self.system.identify(batch, self.threshold)[0]
