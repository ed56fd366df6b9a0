"""The log-mel spectrum that atoms are laid on."""

import math
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.module import Configured, full_precision, require_at_least

MEL_BREAK_HZ = 700.0
MIN_POWER = 1e-10
BANDS_AT_ONCE = 64


def mel_axis(bands: Tensor, n_mels: int, f_min: float, f_max: float) -> Tensor:
    """The frequency in Hz at band positions, which may be fractional. Band 0 is the first centre.

    >>> mel_axis(torch.tensor([-1.0, 3.0]), 3, 0, 4000).round().tolist()
    [0.0, 4000.0]
    """
    low, high = (math.log1p(edge / MEL_BREAK_HZ) for edge in (f_min, f_max))
    return MEL_BREAK_HZ * torch.expm1(low + (high - low) * (bands.double() + 1) / (n_mels + 1))


def mel_filters(n_fft: int, sample_rate: int, n_mels: int, f_min: float, f_max: float) -> Tensor:
    """SpeechBrain's triangles [bins, bands], but never narrower than a bin, so none is empty."""
    require_at_least(1, n_mels=n_mels)
    if not 0 <= f_min < f_max <= sample_rate / 2:
        raise InputError(
            f"The bands must lie between 0 Hz and half the sample rate of {sample_rate} Hz, "
            f"but f_min is {f_min} and f_max is {f_max}."
        )
    edges = mel_axis(torch.arange(-1, n_mels), n_mels, f_min, f_max)
    widths = edges.diff().clamp(min=sample_rate / n_fft)
    distances = torch.fft.rfftfreq(n_fft, 1 / sample_rate)[:, None] - edges[1:]
    return (1 - distances.abs() / widths).clamp(min=0).float()


def power_spectrum(windowed: Tensor, n_fft: int) -> Tensor:
    """|FFT|² [..., bins] of windowed frames [..., samples]."""
    real, imaginary = torch.view_as_real(torch.fft.rfft(windowed, n_fft)).unbind(-1)
    return torch.addcmul(real * real, imaginary, imaginary)


def require_floating(wavs: Tensor) -> None:
    """Refuse integer samples, whose scale would pass for a level some 90 dB too high."""
    if not wavs.is_floating_point():
        raise InputError(
            f"Waveforms must be floating point, from -1 to 1, not {wavs.dtype}. "
            "Divide by the full scale: for int16, give wavs / 32768."
        )


def in_float32(wavs: Tensor) -> AbstractContextManager:
    """`full_precision`, or as much of it as a trace can hold: TF32 is a global switch."""
    if torch.compiler.is_compiling():
        return torch.autocast(wavs.device.type, enabled=False)
    return full_precision()


class LogMel(Configured):
    """Decibels [batch, time, bands], framed and floored as by SpeechBrain's `Fbank`.

    It works at any sample rate and with more bands than the FFT resolves at low frequencies.

    >>> tone = torch.sin(2 * math.pi * 1000 * torch.arange(16000) / 16000)
    >>> mel = LogMel(n_mels=80)
    >>> round(mel.frequencies(mel(tone[None])[0, 50].argmax()).item(), -2)
    1000.0
    """

    window: Tensor
    filters: Tensor

    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int | None = None,
        n_mels: int = 40,
        f_min: float = 0.0,
        f_max: float | None = None,
        win_length: float = 25,
        hop_length: float = 10,
        top_db: float = 80.0,
    ) -> None:
        super().__init__()
        self.win, self.hop = (round(sample_rate * ms / 1000) for ms in (win_length, hop_length))
        require_at_least(1, win_length=self.win, hop_length=self.hop)
        self.n_fft = max(n_fft or 0, self.win + self.win % 2)
        self.axis = (n_mels, f_min, sample_rate / 2 if f_max is None else f_max)
        self.floor = 10 ** (-top_db / 10)
        left = (self.n_fft - self.win) // 2
        window = torch.nn.functional.pad(
            torch.hamming_window(self.win), (left, self.n_fft - self.win - left)
        )
        self.register_buffer("window", window, persistent=False)
        self.register_buffer("filters", mel_filters(self.n_fft, sample_rate, *self.axis), False)
        # A band covers few bins, so a product by blocks skips most of the filters' zeros.
        self.blocks = []
        for first in range(0, n_mels, BANDS_AT_ONCE):
            bands = slice(first, first + BANDS_AT_ONCE)
            used = self.filters[:, bands].any(1).nonzero()
            self.blocks.append((slice(int(used.min()), int(used.max()) + 1), bands))

    def frequencies(self, bands: Tensor) -> Tensor:
        """The frequency in Hz at band positions."""
        return mel_axis(bands, *self.axis)

    def forward(self, wavs: Tensor) -> Tensor:
        """The spectra of waveforms [batch, samples]."""
        return self.from_powers(self.powers(wavs))

    def powers(self, wavs: Tensor) -> Tensor:
        """The power spectra [batch, time, bins], before any bands are formed."""
        require_floating(wavs)
        padded = torch.nn.functional.pad(wavs.float(), (self.n_fft // 2, self.n_fft // 2))
        with in_float32(wavs):
            return power_spectrum(padded.unfold(-1, self.n_fft, self.hop) * self.window, self.n_fft)

    def from_powers(self, powers: Tensor) -> Tensor:
        """The mel spectra of `powers`."""
        with in_float32(powers):
            parts = [powers[..., bins] @ self.filters[bins, bands] for bins, bands in self.blocks]
        power = torch.cat(parts, -1) if len(parts) > 1 else parts[0]
        floor = (self.floor * power.amax((-2, -1), keepdim=True)).clamp(min=MIN_POWER)
        decibels = power.maximum(floor).log().mul(10 / math.log(10))
        return self.for_network(decibels)
