"""A front end of one's own: any module from waveforms to frames will do."""

import torch
from speechbrain.processing.features import DCT, STFT, spectral_magnitude


class LinearCepstra(torch.nn.Module):
    """Cepstra on a linear frequency axis, which keeps the detail that mel bands blur."""

    def __init__(self, sample_rate: int, n_cepstra: int, n_fft: int = 512) -> None:
        super().__init__()
        self.stft = STFT(sample_rate, win_length=25, hop_length=10, n_fft=n_fft)
        self.dct = DCT(input_size=n_fft // 2 + 1, n_out=n_cepstra)

    def forward(self, wavs: torch.Tensor) -> torch.Tensor:
        """[batch, samples] to [batch, time, n_cepstra]."""
        power = spectral_magnitude(self.stft(wavs))
        return self.dct((power + 1e-6).log())
