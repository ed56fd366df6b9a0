"""From recordings to frames of features at a standard level, with their speech marked."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from smp_speechbrain.errors import InputError
from smp_speechbrain.lobes.speech import Speech, Stretch, cut, find_speech, frame_energies, muted
from smp_speechbrain.mixture.batch import Batch, window_offsets
from smp_speechbrain.mixture.module import Configured, full_precision, require_at_least

BANDWIDTH = 0.9  # of the Nyquist frequency; resamplers and codecs differ above it
MIN_SAMPLE_RATE = 1000.0  # Hz, at which a window of a millisecond still holds a sample
PIECE_FRAMES = 2048  # long recordings are analysed in pieces
GROUP_FRAMES = 4096
MARGIN_FRAMES = 4  # that deltas and double deltas need beyond a piece


class Excerpt(NamedTuple):
    """Mono float32 samples, and the stretch of them in seconds that is wanted."""

    samples: np.ndarray
    start: float = 0.0
    end: float | None = None


class FrontEnd(Configured):
    """Turns excerpts at `sample_rate` into a `Batch`, each excerpt on its own.

    One that works `in_context` wants whole recordings, with the stretch marked.
    """

    anchor: Tensor
    detector: Any
    frame_seconds = 0.01

    def __init__(self, sample_rate: int, in_context: bool) -> None:
        super().__init__()
        self.sample_rate, self.in_context = sample_rate, in_context
        self.register_buffer("anchor", torch.empty(0), persistent=False)  # follows `.to(device)`

    @property
    def lowest_rate(self) -> int:
        """The lowest sample rate that a recording may have."""
        return self.sample_rate

    def _find_speech(
        self, stretches: Sequence[Stretch], hop: int, range_db: float | None
    ) -> list[Speech]:
        """In each stretch, by the front end's `detector`, or without one by the frames' energy."""
        rate = self.sample_rate
        if self.detector is None:
            return [find_speech(frame_energies(*own, hop, rate), range_db) for own in stretches]
        if hasattr(self.detector, "find_all"):
            return self.detector.find_all(stretches, hop, rate, range_db)
        return [self.detector.find(*own, hop, rate, range_db) for own in stretches]


class StoredFeatures(FrontEnd):
    """Stands in for a front end when the features come from a Kaldi feats.scp.

    `frame_seconds` is the time from one row to the next, Kaldi's `frame_shift`.

    >>> matrices = [Excerpt(np.ones((size, 2), np.float32)) for size in (3, 1)]
    >>> StoredFeatures()(matrices).sequence.tolist()
    [0, 0, 0, 1]
    """

    def __init__(self, frame_seconds: float = 0.01) -> None:
        super().__init__(0, False)
        self.frame_seconds = frame_seconds

    def forward(self, excerpts: Sequence[Excerpt]) -> Batch:
        """Pack matrices [frames, D]."""
        matrices = [torch.from_numpy(excerpt.samples) for excerpt in excerpts]
        if len({matrix.shape[1] for matrix in matrices}) > 1:
            raise InputError("The matrices in feats.scp differ in width. Compute them all alike.")
        n_frames = torch.tensor([len(matrix) for matrix in matrices])
        return Batch(torch.cat(matrices), n_frames).to(self.anchor.device)


class SpeechFrames(FrontEnd):
    """Runs `features`, such as SpeechBrain's `MFCC`, on audio scaled to a standard speech level.

    Frames more than `speech_range_db` under the peak get weight 0; with `trim` they are cut off the
    ends instead. `remove_mean` is the share of the speech frames' mean that is subtracted, or True
    for all of it. With `n_frames` above 1, each frame is joined by its neighbours `frame_step`
    apart. With a `detector`, such as a `SpeechDetector` or a `WordDetector`, only what it takes for
    speech sets the level and gets any weight.

    >>> from smp_speechbrain.lobes.mel import LogMel
    >>> tone = np.sin(np.arange(16000, dtype=np.float32)) * (np.arange(16000) < 8000)
    >>> loud, quiet = (SpeechFrames(LogMel)([Excerpt(gain * tone)]) for gain in (1.0, 0.01))
    >>> int(loud.weights.sum()), torch.allclose(loud.frames, quiet.frames, atol=0.1)
    (51, True)
    """

    stored_as: ClassVar = {"features": None}  # the attribute is what the argument built

    def __init__(
        self,
        features: Callable[..., nn.Module],
        sample_rate: int = 16000,
        n_mels: int = 40,
        win_length: float = 25,
        hop_length: float = 10,
        n_fft: int | None = None,
        f_min: float = 50.0,
        f_max: float | None = None,
        speech_range_db: float | None = 25.0,
        trim: bool = False,
        remove_mean: float = False,
        n_frames: int = 1,
        frame_step: int = 2,
        in_context: bool = False,
        detector: Any = None,
    ) -> None:
        super().__init__(sample_rate, in_context)
        self.detector = detector
        require_at_least(1.0, win_length=win_length, hop_length=hop_length)
        require_at_least(1, n_mels=n_mels, n_frames=n_frames, frame_step=frame_step)
        require_at_least(MIN_SAMPLE_RATE, sample_rate=sample_rate)
        window, self.hop = (round(sample_rate * ms / 1000) for ms in (win_length, hop_length))
        self.frame_seconds = self.hop / sample_rate
        self.axis = (n_mels, f_min, top_frequency(f_max, sample_rate))
        self.features = features(
            sample_rate=sample_rate,
            n_fft=n_fft or window + window % 2,
            n_mels=n_mels,
            f_min=f_min,
            f_max=self.axis[2],
            win_length=win_length,
            hop_length=hop_length,
        )
        self.speech_range_db, self.trim, self.remove_mean = speech_range_db, trim, remove_mean
        self.offsets = window_offsets(n_frames, frame_step)
        uses_deltas = bool(getattr(self.features, "deltas", False))
        self.margin = (
            -(-window // (2 * self.hop)) + uses_deltas * MARGIN_FRAMES + max(map(abs, self.offsets))
        )

    @property
    def lowest_rate(self) -> int:
        """That of the `features`, if they can do without the upper frequencies."""
        return getattr(self.features, "lowest_rate", self.sample_rate)

    @torch.no_grad()
    @full_precision()
    def forward(self, excerpts: Sequence[Excerpt]) -> Batch:
        """The frames of each excerpt, the first centred on its start."""
        masks, all_measures, groups, row = [], [], defaultdict(list), 0
        stretches = []
        for samples, start, end in excerpts:
            first = round(start * self.sample_rate)
            last = len(samples) if end is None else round(end * self.sample_rate)
            stretches.append((samples, first, 1 + max(0, last - first) // self.hop))
        found = self._find_speech(stretches, self.hop, self.speech_range_db)
        for (samples, first, n_frames), own in zip(stretches, found, strict=True):
            gain, speech, measures, is_bang = own
            all_measures.append(measures)
            samples = muted(samples, first, self.hop, is_bang)
            if self.trim:
                low, high = np.flatnonzero(speech)[[0, -1]].tolist()
                first, n_frames = first + low * self.hop, high + 1 - low
                speech = np.ones(n_frames, bool)
            masks.append(speech)
            for done in range(0, n_frames, PIECE_FRAMES):
                size = min(PIECE_FRAMES, n_frames - done)
                # Lengths are rounded up, so that like pieces share a call.
                groups[-(-size // 8) * 8].append(
                    (row + done, size, samples, first + done * self.hop, gain)
                )
            row += n_frames
        frames = None
        for length, pieces in groups.items():
            step = max(1, GROUP_FRAMES // length)
            for group in (pieces[i : i + step] for i in range(0, len(pieces), step)):
                feats = self._analyse([piece[2:] for piece in group], length)
                frames = feats.new_empty(row, feats.shape[2]) if frames is None else frames
                for (at, size, *_), rows in zip(group, feats, strict=True):
                    frames[at : at + size] = rows[:size]
        assert frames is not None
        weights = torch.from_numpy(np.concatenate(masks)).float()
        counts = torch.tensor([len(mask) for mask in masks])
        batch = Batch(frames, counts, weights, extras=as_extras(all_measures)).to(frames.device)
        if self.remove_mean:
            batch.frames.sub_(batch.mean_frames()[batch.sequence], alpha=float(self.remove_mean))
        return replace(batch, weights=None) if self.speech_range_db is None else batch

    def _analyse(self, pieces: list[tuple[np.ndarray, int, float]], length: int) -> Tensor:
        """Features [pieces, length, D] of (samples, first sample, gain)."""
        margin = self.margin * self.hop
        wavs = np.empty((len(pieces), 2 * margin + length * self.hop), np.float32)
        for out, (samples, first, gain) in zip(wavs, pieces, strict=True):
            np.multiply(cut(samples, first - margin, len(out)), gain, out=out)
        feats = self.features(torch.from_numpy(wavs).to(self.anchor.device))
        shifts = [feats[:, self.margin + by : self.margin + by + length] for by in self.offsets]
        return torch.cat(shifts, 2) if len(shifts) > 1 else shifts[0]


def as_extras(measures: Sequence[dict[str, float]]) -> dict[str, Tensor]:
    """Each excerpt's measures as a batch's extras."""
    return {name: torch.tensor([own[name] for own in measures]) for name in measures[0]}


def top_frequency(f_max: float | None, sample_rate: int) -> float:
    """`f_max`, or the highest frequency that audio at this rate holds reliably."""
    return BANDWIDTH * sample_rate / 2 if f_max is None or f_max > sample_rate / 2 else f_max
