"""From a labelled vowel in a recording to one vector."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from smp_speechbrain.lobes.frames import (
    AUDIBLE,
    Excerpt,
    FrontEnd,
    cut,
    frame_energies,
    top_frequency,
)
from smp_speechbrain.lobes.mel import mel_filters, power_spectrum
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import full_precision, require_at_least

PITCH_RANGE_HZ = (75.0, 450.0)
REFERENCE_PITCH_HZ = 180.0
HARMONICS_BELOW_HZ = 2500.0
NOISE_FRAMES = 8
NOISE_QUANTILE = 0.15
PAUSE = 0.25  # of the loudest frame's energy; quiet frames above it are speech, not background
FLOOR = 1e-6  # of a frame's total power
# These put the log duration on the scale of the spectra and of the cepstra, for the ridge's sake.
SPECTRAL_DURATION_SCALE = 2.0
CEPSTRAL_DURATION_SCALE = 60.0


class TokenFrontEnd(FrontEnd):
    """Takes the centre frame of each excerpt, or `n_frames` spread over `span` of its duration.

    With `pitch_warp`, the frequency axis is stretched by (pitch / 180 Hz) to that power: formants
    rise with pitch from men to children, by about its fourth root.
    """

    window: Tensor

    def __init__(
        self, sample_rate: int, win_length: float, n_frames: int, span: float, pitch_warp: float
    ) -> None:
        super().__init__(sample_rate, in_context=True)
        require_at_least(1, n_frames=n_frames)
        require_at_least(0.0, span=span, pitch_warp=pitch_warp)
        require_at_least(1.0, win_length=win_length)
        size = round(sample_rate * win_length / 1000)
        self.n_fft = 2 ** math.ceil(math.log2(1.25 * size))
        self.n_frames, self.pitch_warp = n_frames, pitch_warp
        self.places = 0.5 + span * np.linspace(-0.5, 0.5, n_frames) * (n_frames > 1)
        self.register_buffer("window", torch.hamming_window(size), persistent=False)

    def spectra(self, excerpts: Sequence[Excerpt]) -> tuple[Tensor, Tensor, Tensor]:
        """Power spectra [B, frames, bins], their warps [B], and log durations [B]."""
        times = np.array(
            [
                (e.start, len(e.samples) / self.sample_rate if e.end is None else e.end)
                for e in excerpts
            ]
        )
        durations = np.diff(times)
        centres = ((times[:, :1] + durations * self.places) * self.sample_rate).round().astype(int)
        power = self.power([e.samples for e in excerpts], centres.tolist())
        warps = power.new_ones(len(power))
        if self.pitch_warp:
            pitch = log_pitch(power, self.sample_rate).median(1).values
            warps = (self.pitch_warp * (pitch - math.log(REFERENCE_PITCH_HZ))).exp()
            power = warped(power, warps)
        return power, warps, torch.from_numpy(np.log(durations[:, 0].clip(0.005))).to(power)

    def power(self, recordings: Sequence[np.ndarray], centres: Sequence[Sequence[int]]) -> Tensor:
        """Power spectra [recordings, frames, bins] around samples of each recording."""
        size = len(self.window)
        pairs = zip(recordings, centres, strict=True)
        frames = np.array(
            [[cut(samples, at - size // 2, size) for at in own] for samples, own in pairs]
        )
        return power_spectrum(torch.from_numpy(frames).to(self.window) * self.window, self.n_fft)


class TokenSpectra(TokenFrontEnd):
    """Mel spectra [frames × bands] of unit power, as logs or raised to the power `compression`.

    Over several frames, the level that normalising frees carries the log duration. With
    `estimate_noise`, the batch also gets the spectrum of each recording's quietest frames.

    >>> tone = np.sin(2 * np.pi * 1000 * np.arange(8000) / 16000).astype(np.float32)
    >>> batch = TokenSpectra(n_mels=24, pitch_warp=0)([Excerpt(tone, 0.1, 0.3)])
    >>> int(batch.frames.argmax()), round(batch.frames.exp().sum().item(), 2)
    (9, 1.0)
    """

    filters: Tensor

    def __init__(
        self,
        sample_rate: int = 16000,
        n_mels: int = 24,
        win_length: float = 50,
        f_min: float = 50.0,
        f_max: float | None = 5500.0,
        n_frames: int = 1,
        span: float = 0.8,
        pitch_warp: float = 0.25,
        compression: float = 0.0,
        estimate_noise: bool = False,
    ) -> None:
        super().__init__(sample_rate, win_length, n_frames, span, pitch_warp)
        require_at_least(0.0, compression=compression)
        self.axis = (n_mels, f_min, top_frequency(f_max, sample_rate))
        self.compression = compression
        self.estimate_noise = estimate_noise and n_frames == 1 and not compression
        self.register_buffer("filters", mel_filters(self.n_fft, sample_rate, *self.axis), False)

    @torch.no_grad()
    @full_precision()
    def forward(self, excerpts: Sequence[Excerpt]) -> Batch:
        """One row for each excerpt."""
        power, warps, log_durations = self.spectra(excerpts)
        bands = (power @ self.filters).flatten(1)
        level = bands.sum(1, keepdim=True).clamp(min=1e-30) / self.n_frames
        bands = bands / level + FLOOR
        rows = bands**self.compression if self.compression else bands.log()
        if self.n_frames > 1:
            rows = (
                rows - rows.mean(1, keepdim=True) + SPECTRAL_DURATION_SCALE * log_durations[:, None]
            )
        noise = None
        if self.estimate_noise:
            background = (warped(self._noise(excerpts), warps) @ self.filters)[:, 0]
            noise = (background / level + FLOOR).log()
        return Batch(rows, torch.ones_like(warps, dtype=torch.long), noise=noise)

    def _noise(self, excerpts: Sequence[Excerpt]) -> Tensor:
        """The mean power [B, 1, bins] of each recording's quietest frames.

        A recording with no pause has no estimate, since its quietest frames are speech.
        """
        recordings = {id(excerpt.samples): excerpt.samples for excerpt in excerpts}
        hop, half, centres, has_pause = self.sample_rate // 100, len(self.window) // 2, [], []
        for samples in recordings.values():
            n_frames = max(1, (len(samples) - 2 * half) // hop)
            energy = frame_energies(samples, half, n_frames, hop, self.sample_rate)
            order = np.argsort(np.where(energy >= AUDIBLE * energy.max(), energy, np.inf))
            quiet = order[(np.linspace(0, NOISE_QUANTILE, NOISE_FRAMES) * n_frames).astype(int)]
            centres.append((half + hop * quiet).tolist())
            has_pause.append(bool(energy[quiet].mean() < PAUSE * energy.max()))
        power = self.power(list(recordings.values()), centres).mean(1, keepdim=True)
        power = power * power.new_tensor(has_pause)[:, None, None]
        place = {key: i for i, key in enumerate(recordings)}
        return power[[place[id(excerpt.samples)] for excerpt in excerpts]]


class TokenCepstra(TokenFrontEnd):
    """The filter bank and DCT of SpeechBrain's `MFCC`, on a token's frames, without c0.

    Over several frames, each coefficient's trajectory (c0's too) becomes `n_cosines` cosine
    weights, and the log duration takes the place of the mean level.

    >>> from speechbrain.lobes.features import MFCC
    >>> noise = np.random.default_rng(0).standard_normal(8000).astype(np.float32)
    >>> ours = TokenCepstra(MFCC)([Excerpt(noise, 0.1, 0.3)]).frames[0]
    >>> mfcc = MFCC(False, False, n_fft=512, n_mels=24, n_mfcc=13, f_min=50, f_max=7200)
    >>> torch.allclose(ours, mfcc(torch.from_numpy(noise)[None])[0, 20, 1:], atol=1e-2)
    True
    """

    cosines: Tensor

    def __init__(
        self,
        features: Callable[..., Any],
        sample_rate: int = 16000,
        n_mels: int = 24,
        n_mfcc: int = 12,
        win_length: float = 25,
        f_min: float = 50.0,
        f_max: float | None = None,
        n_frames: int = 1,
        span: float = 0.8,
        n_cosines: int = 3,
        pitch_warp: float = 0.0,
    ) -> None:
        super().__init__(sample_rate, win_length, n_frames, span, pitch_warp)
        require_at_least(1, n_mfcc=n_mfcc, n_cosines=n_cosines)
        require_at_least(n_mfcc + 1, n_mels=n_mels)
        bands = {"n_mels": n_mels, "f_min": f_min, "f_max": top_frequency(f_max, sample_rate)}
        self.mfcc = features(sample_rate=sample_rate, n_fft=self.n_fft, n_mfcc=n_mfcc + 1, **bands)
        cosines = scipy.fft.dct(np.eye(n_frames), axis=0, norm="ortho")[:n_cosines]
        self.register_buffer("cosines", torch.from_numpy(cosines).float(), persistent=False)

    @torch.no_grad()
    @full_precision()
    def forward(self, excerpts: Sequence[Excerpt]) -> Batch:
        """One row for each excerpt."""
        power, warps, log_durations = self.spectra(excerpts)
        power = power / power.mean((1, 2), keepdim=True).clamp(min=1e-30)
        rows = (self.cosines @ self.mfcc.compute_dct(self.mfcc.compute_fbanks(power))).flatten(1)
        rows[:, 0] = CEPSTRAL_DURATION_SCALE * log_durations
        return Batch(
            rows if self.n_frames > 1 else rows[:, 1:], torch.ones_like(warps, dtype=torch.long)
        )


def log_pitch(power: Tensor, sample_rate: int) -> Tensor:
    """The log of the pitch in Hz, from the autocorrelation of flattened spectra [..., bins].

    The peak is picked softly, so a small change in the audio makes a small change in the warp.
    """
    n_fft = 2 * (power.shape[-1] - 1)
    hertz = torch.fft.rfftfreq(n_fft, 1 / sample_rate, device=power.device)
    hertz = hertz[: int(HARMONICS_BELOW_HZ * n_fft / sample_rate)]
    lags = torch.arange(
        1 / PITCH_RANGE_HZ[1], 1 / PITCH_RANGE_HZ[0], 1 / 32000, device=power.device
    )
    taper = torch.cos(math.pi / 2 * hertz / HARMONICS_BELOW_HZ)
    flat = (power[..., : len(hertz)] + 1e-30) ** 0.3 * taper
    correlation = flat @ torch.cos(2 * math.pi * hertz[:, None] * lags) / flat.sum(-1, keepdim=True)
    return (60 * correlation).softmax(-1) @ -lags.log()


def warped(power: Tensor, warps: Tensor) -> Tensor:
    """Spectra [B, frames, bins] read at `warps` [B] times each frequency."""
    n_bins = power.shape[-1]
    bins = torch.arange(n_bins, device=power.device)
    places = (bins * warps[:, None, None]).clamp(max=n_bins - 2)
    below = places.long().expand_as(power)
    return power.gather(2, below).lerp(power.gather(2, below + 1), places.frac())
