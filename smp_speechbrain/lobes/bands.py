"""Features of the whole band and of the telephone band, side by side."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from smp_speechbrain.dataio.damage import TELEPHONE_RATE
from smp_speechbrain.lobes.floor import floor_noise, with_noise
from smp_speechbrain.lobes.frames import SpeechFrames
from smp_speechbrain.lobes.mel import LogMel
from smp_speechbrain.mixture.module import Configured

NARROW_HZ = (310.0, 3380.0)  # just inside what a telephone passes


class BandFeatures(Configured):
    """The `features` of `SpeechFrames` for a speaker background: [wide | narrow | others].

    Arguments
    ---------
    features : callable
        Makes a module such as `LogMel` or `MFCC`. It is made twice: for `f_min` to `f_max`, and for
        the telephone band.
    others : list of callables
        Further modules for the whole band, whose features follow. Each keeps its own `n_mels`,
        and hears no noise floor.
    noise_floor_db : float, default 35
        A fixed noise is added this far under the speech level. It hides whatever is fainter, such
        as a room's hiss and the holes that a codec leaves, which would otherwise pass for a voice.

    The other arguments are those that `SpeechFrames` gives to its `features`.

    >>> list(BandFeatures(LogMel, n_mels=8)(torch.zeros(1, 1600)).shape)
    [1, 11, 16]
    """

    noise: Tensor
    lowest_rate = TELEPHONE_RATE

    def __init__(
        self,
        features: Callable[..., nn.Module],
        others: Sequence[Callable[..., nn.Module]] = (),
        noise_floor_db: float = 35.0,
        sample_rate: int = 16000,
        n_fft: int = 400,
        n_mels: int = 40,
        f_min: float = 50.0,
        f_max: float = 7200.0,
        win_length: float = 25,
        hop_length: float = 10,
    ) -> None:
        super().__init__()
        framing: dict[str, Any] = {
            "sample_rate": sample_rate,
            "n_fft": n_fft,
            "win_length": win_length,
            "hop_length": hop_length,
        }
        bands = [
            features(n_mels=n_mels, f_min=low, f_max=high, **framing)
            for low, high in ((f_min, f_max), NARROW_HZ)
        ]
        bands += [other(f_min=f_min, f_max=f_max, **framing) for other in others]
        self.bands = nn.ModuleList(bands)
        self.deltas = any(getattr(band, "deltas", False) for band in bands)
        self.register_buffer("noise", floor_noise(noise_floor_db, sample_rate), persistent=False)

    def widths(self) -> list[int]:
        """The number of features that each band gives."""
        return [band(self.noise[None]).shape[2] for band in self.bands]

    def forward(self, wavs: Tensor) -> Tensor:
        """The features of waveforms [batch, samples], whose speech has unit power."""
        floored = with_noise(wavs, self.noise)
        wide, narrow, *others = self.bands
        if type(wide) is LogMel and type(narrow) is LogMel:  # they share one Fourier transform
            powers = wide.powers(floored)
            both = [wide.from_powers(powers), narrow.from_powers(powers)]
        else:
            both = [wide(floored), narrow(floored)]
        return torch.cat([*both, *(other(wavs) for other in others)], 2)


def with_bands(front_end: Configured) -> SpeechFrames:
    """A `SpeechFrames` like this one, with `BandFeatures` of its features."""
    settings = front_end.settings()
    settings["features"] = partial(BandFeatures, features=settings["features"])
    return SpeechFrames(**settings)


def with_others(banded: Configured, other: Configured) -> SpeechFrames:
    """A front end from `with_bands` that gives the features of an `other` one too."""
    settings, others = banded.settings(), other.settings()
    more = partial(others["features"], n_mels=others["n_mels"])
    settings["features"] = partial(settings["features"], others=[more])
    return SpeechFrames(**settings)
