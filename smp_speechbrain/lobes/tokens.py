"""From a labelled vowel in a recording to one vector."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.fft
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from smp_speechbrain.lobes.frames import MIN_SAMPLE_RATE, Excerpt, FrontEnd, cut, top_frequency
from smp_speechbrain.lobes.mel import mel_filters, power_spectrum
from smp_speechbrain.lobes.surroundings import by_recording, noise_spectrum, voice_spectra
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import full_precision, require_at_least

PITCH_RANGE_HZ = (75.0, 450.0)
REFERENCE_PITCH_HZ = 180.0
HARMONICS_BELOW_HZ = 2500.0
FLOOR = 1e-6  # of a frame's total power
# These put the log duration on the scale of the spectra and of the cepstra, for the ridge's sake.
SPECTRAL_DURATION_SCALE = 2.0
CEPSTRAL_DURATION_SCALE = 60.0


class TokenFrontEnd(FrontEnd):
    """Takes the centre frame of each excerpt, or `n_frames` spread over `span` of its duration.

    `pitch_warp` sets F0-based vocal tract length normalisation (VTLN): the frequency axis is
    stretched by (F0 / 180 Hz) to that power. Formants rise with F0 from men to children, by about
    its fourth root. The estimate is rough, so with `warp_doubt` the batch also gets each token
    stretched by that share less and more.

    With `voice_seconds`, it gets the local long-term spectrum, that of the other speech within that
    time of each token, for a `VoiceNormalizer`.

    These reach the models as the batch's extras:

    "warps"  [B, 2, D]   each token at the lesser and the greater stretch
    "voice"  [B, 1 + D]  a confidence from 0 to 1, then the local long-term spectrum
    "noise"  [B, D]      the recording's background spectrum, from `TokenSpectra(estimate_noise)`
    """

    window: Tensor
    estimate_noise = False

    def __init__(
        self,
        sample_rate: int,
        win_length: float,
        n_frames: int,
        span: float,
        pitch_warp: float,
        warp_doubt: float,
        voice_seconds: float,
    ) -> None:
        super().__init__(sample_rate, in_context=True)
        require_at_least(1, n_frames=n_frames)
        require_at_least(0.0, span=span, pitch_warp=pitch_warp, warp_doubt=warp_doubt)
        require_at_least(0.0, voice_seconds=voice_seconds)
        require_at_least(1.0, win_length=win_length)
        require_at_least(MIN_SAMPLE_RATE, sample_rate=sample_rate)
        size = round(sample_rate * win_length / 1000)
        self.n_fft = 2 ** math.ceil(math.log2(1.25 * size))
        self.n_frames, self.pitch_warp, self.warp_doubt = n_frames, pitch_warp, warp_doubt
        self.voice_seconds = voice_seconds
        self.places = 0.5 + span * np.linspace(-0.5, 0.5, n_frames) * (n_frames > 1)
        self.register_buffer("window", torch.hamming_window(size), persistent=False)

    def rows(self, power: Tensor, log_durations: Tensor) -> Tensor:
        """Features [B, D] of power spectra [B, frames, bins]."""
        raise NotImplementedError

    def noise_rows(self, power: Tensor, noise: Tensor) -> Tensor:
        """Noise [B, 1, bins] as features [B, D] on the scale of the tokens' `power`."""
        raise NotImplementedError

    @torch.no_grad()
    @full_precision()
    def forward(self, excerpts: Sequence[Excerpt]) -> Batch:
        """One row for each excerpt."""
        rate = self.sample_rate
        times = np.array(
            [(e.start, len(e.samples) / rate if e.end is None else e.end) for e in excerpts]
        )
        durations = np.diff(times)
        centres = ((times[:, :1] + durations * self.places) * rate).round().astype(int)
        windows = [self._windows(e.samples, at) for e, at in zip(excerpts, centres, strict=True)]
        raw = self._power(np.array(windows))
        log_durations = torch.from_numpy(np.log(durations[:, 0].clip(0.005))).to(raw)
        warps = raw.new_ones(len(raw))
        if self.pitch_warp:
            pitch = log_pitch(raw, rate).median(1).values
            warps = (self.pitch_warp * (pitch - math.log(REFERENCE_PITCH_HZ))).exp()
        power, extras = warped(raw, warps) if self.pitch_warp else raw, {}
        if self.warp_doubt:
            others = (warped(raw, warps * math.exp(side * self.warp_doubt)) for side in (-1, 1))
            extras["warps"] = torch.stack([self.rows(other, log_durations) for other in others], 1)
        if self.estimate_noise or self.voice_seconds:
            noise, voice, confidence = self._surroundings(excerpts, times)
            if self.estimate_noise:
                extras["noise"] = self.noise_rows(power, warped(noise[:, None], warps))
            if self.voice_seconds:
                voice = self.rows(warped(voice[:, None], warps).expand_as(power), 0 * log_durations)
                extras["voice"] = torch.cat([confidence[:, None], voice], 1)
        n_frames = torch.ones_like(warps, dtype=torch.long)
        return Batch(self.rows(power, log_durations), n_frames, extras=extras)

    def _surroundings(
        self, excerpts: Sequence[Excerpt], times: np.ndarray
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each excerpt's noise and long-term spectrum [B, bins], and its confidence [B]."""

        def analyse(samples: np.ndarray, centres: np.ndarray) -> Tensor:
            size, first = len(self.window), centres.min()
            stretch = cut(samples, first - size // 2, centres.max() - first + size)
            return self._power(sliding_window_view(stretch, size)[centres - first])

        noise, voice = self.window.new_zeros(2, len(excerpts), self.n_fft // 2 + 1)
        confidence, rate = noise.new_zeros(len(excerpts)), self.sample_rate
        for samples, own in by_recording(excerpts):
            noise[own] = background = noise_spectrum(analyse, samples, len(self.window), rate)
            if self.voice_seconds:
                voice[own], confidence[own] = voice_spectra(
                    analyse, samples, times[own], background, self.voice_seconds, rate
                )
        return noise, voice, confidence

    def _windows(self, samples: np.ndarray, centres: np.ndarray) -> np.ndarray:
        size = len(self.window)
        return np.array([cut(samples, at - size // 2, size) for at in centres.tolist()])

    def _power(self, windows: np.ndarray) -> Tensor:
        return power_spectrum(torch.from_numpy(windows).to(self.window) * self.window, self.n_fft)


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
        warp_doubt: float = 0.0,
        voice_seconds: float = 0.0,
    ) -> None:
        super().__init__(
            sample_rate, win_length, n_frames, span, pitch_warp, warp_doubt, voice_seconds
        )
        require_at_least(0.0, compression=compression)
        self.axis = (n_mels, f_min, top_frequency(f_max, sample_rate))
        self.compression = compression
        self.estimate_noise = estimate_noise and n_frames == 1 and not compression
        self.register_buffer("filters", mel_filters(self.n_fft, sample_rate, *self.axis), False)

    def rows(self, power: Tensor, log_durations: Tensor) -> Tensor:
        bands = self._bands(power, power)
        rows = bands**self.compression if self.compression else bands.log()
        if self.n_frames == 1:
            return rows
        return rows - rows.mean(1, keepdim=True) + SPECTRAL_DURATION_SCALE * log_durations[:, None]

    def noise_rows(self, power: Tensor, noise: Tensor) -> Tensor:
        return self._bands(noise, power).log()

    def _bands(self, power: Tensor, token: Tensor) -> Tensor:
        """Mel powers [B, frames × bands], on the scale that gives `token` a unit power a frame."""
        level = (token @ self.filters.sum(1)).mean(1, keepdim=True).clamp(min=1e-30)
        return (power @ self.filters).flatten(1) / level + FLOOR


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
        warp_doubt: float = 0.0,
        voice_seconds: float = 0.0,
    ) -> None:
        super().__init__(
            sample_rate, win_length, n_frames, span, pitch_warp, warp_doubt, voice_seconds
        )
        require_at_least(1, n_mfcc=n_mfcc, n_cosines=n_cosines)
        require_at_least(n_mfcc + 1, n_mels=n_mels)
        bands = {"n_mels": n_mels, "f_min": f_min, "f_max": top_frequency(f_max, sample_rate)}
        self.mfcc = features(sample_rate=sample_rate, n_fft=self.n_fft, n_mfcc=n_mfcc + 1, **bands)
        cosines = scipy.fft.dct(np.eye(n_frames), axis=0, norm="ortho")[:n_cosines]
        self.register_buffer("cosines", torch.from_numpy(cosines).float(), persistent=False)

    def rows(self, power: Tensor, log_durations: Tensor) -> Tensor:
        power = power / power.mean((1, 2), keepdim=True).clamp(min=1e-30)
        rows = (self.cosines @ self.mfcc.compute_dct(self.mfcc.compute_fbanks(power))).flatten(1)
        rows[:, 0] = CEPSTRAL_DURATION_SCALE * log_durations
        return rows if self.n_frames > 1 else rows[:, 1:]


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
