"""A drop-in replacement for SpeechBrain's `Fbank` and `MFCC`."""

from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from speechbrain.processing.features import ContextWindow, Deltas
from speechbrain.utils.filter_analysis import FilterProperties
from torch import Tensor

from smp_speechbrain.dataio import saved
from smp_speechbrain.errors import InputError
from smp_speechbrain.lobes.frames import Excerpt, SpeechFrames
from smp_speechbrain.lobes.mel import LogMel, in_float32, require_floating
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import Configured, require_at_least
from smp_speechbrain.smp.projection import SharedAtoms, cepstral_bank

ANALYSIS = (
    "sample_rate",
    "n_fft",
    "win_length",
    "n_mels",
    "f_min",
    "f_max",
    "n_atoms",
    "n_frames",
    "frame_step",
)
"""The settings that atoms depend on."""

FBANK_BANDS, MFCC_BANDS = 40, 23  # the default `n_mels` of SpeechBrain's two classes


class SMPFeatures(Configured):
    """Coefficients of Gabor atoms on a log-mel spectrum: [batch, samples] → [batch, time, atoms].

    It takes the arguments of `Fbank` or of `MFCC`, and gives an output of the same shape. Whether
    `n_mfcc` is given decides which of them it stands for:

                             without `n_mfcc`         with `n_mfcc`
        `deltas`, `context`  off by default           on by default
        `n_mels`             40 by default            23 by default
        number of atoms      `n_atoms`, or `n_mels`   `n_mfcc`
        fixed bank           local atoms              wide atoms, nearly uncorrelated like cepstra

    The atoms are a fixed bank until `fit`, a checkpoint or `atoms_file` replaces them, and with
    `requires_grad` they train with the network. With `n_frames` above 1 they are time-frequency
    atoms, over a sliding window of frames `frame_step` apart; that fixed bank is always local.
    `filter_shape`, `param_change_factor` and `param_rand_factor` take only SpeechBrain's defaults.

    >>> noise = torch.randn(2, 16000, generator=torch.Generator().manual_seed(0))
    >>> features = SMPFeatures(n_mels=40, n_atoms=12).fit(noise)
    >>> feats = features(noise)
    >>> list(feats.shape), round(feats.std().item())
    ([2, 101, 12], 1)
    >>> list(SMPFeatures(n_mfcc=20)(noise).shape)  # 20 atoms × 3 with deltas × 11 with context
    [2, 101, 660]
    """

    analysis: Tensor
    stored_as: ClassVar = {"deltas": None, "context": None}  # those attributes are modules

    def __init__(
        self,
        deltas: bool | None = None,
        context: bool | None = None,
        requires_grad: bool = False,
        sample_rate: int = 16000,
        f_min: float = 0.0,
        f_max: float | None = None,
        n_fft: int | None = None,
        n_mels: int | None = None,
        n_atoms: int | None = None,
        n_frames: int = 1,
        frame_step: int = 2,
        left_frames: int = 5,
        right_frames: int = 5,
        win_length: float = 25,
        hop_length: float = 10,
        atoms_file: str | Path | None = None,
        n_mfcc: int | None = None,
        filter_shape: str = "triangular",
        param_change_factor: float = 1.0,
        param_rand_factor: float = 0.0,
    ) -> None:
        super().__init__()
        _require_default_filters(filter_shape, param_change_factor, param_rand_factor)
        replaces_mfcc = n_mfcc is not None
        deltas = replaces_mfcc if deltas is None else deltas
        context = replaces_mfcc if context is None else context
        if n_mels is None:
            n_mels = MFCC_BANDS if replaces_mfcc else FBANK_BANDS
        n_atoms = _number_of_atoms(n_atoms, n_mfcc, n_mels, n_frames)
        self.sample_rate = sample_rate
        self.spectrum = mel = LogMel(
            sample_rate, n_fft, n_mels, f_min, f_max, win_length, hop_length
        )
        self.atoms = SharedAtoms(n_mels, n_atoms, n_frames, frame_step, requires_grad=requires_grad)
        if replaces_mfcc and n_frames == 1:
            self.atoms.set_bank(cepstral_bank(n_mels, n_atoms))
        self.deltas = Deltas(input_size=n_atoms) if deltas else None
        if self.deltas is not None:  # so that atoms load with or without deltas
            self.deltas.register_buffer("kernel", self.deltas.kernel, persistent=False)
        self.context = ContextWindow(left_frames, right_frames) if context else None
        if self.context is not None:  # its first call builds its kernel, which a trace must not see
            self.context(torch.zeros(1, 1, n_atoms * (3 if deltas else 1)))
        analysis = (sample_rate, mel.n_fft, win_length, *mel.axis, n_atoms, n_frames, frame_step)
        self.register_buffer("analysis", torch.tensor([saved.FORMAT_VERSION, *analysis]).float())
        if atoms_file is not None:
            self.load_state_dict(saved.read_tensors(atoms_file))

    def forward(self, wavs: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Features in float32, under autocast too, unless the module was cast to another dtype.

        Channels [batch, samples, C] come last. With relative `lengths`, deltas and windows repeat
        each row's own last frame, so that a row's features do not depend on padding.
        """
        require_floating(wavs)
        if wavs.dim() == 3:
            return torch.stack([self(channel, lengths) for channel in wavs.unbind(2)], -1)
        if wavs.dim() != 2:
            raise InputError(f"Waveforms must be [batch, samples], not {list(wavs.shape)}.")
        with in_float32(wavs):
            last = None
            if lengths is not None:
                n_samples = (
                    (lengths.to(wavs.device).double()[:, None] * wavs.shape[1]).round().long()
                )
                wavs = wavs.where(torch.arange(wavs.shape[1], device=wavs.device) < n_samples, 0)
                last = n_samples // self.spectrum.hop
            spectra = self.spectrum(wavs)
            if self.atoms.n_frames > 1:
                spectra = torch.cat([_shifted(spectra, last, by) for by in self.atoms.offsets], -1)
            feats = [self.atoms(spectra)]
            if self.deltas is not None:
                for _ in range(2):
                    feats.append(self.deltas(_shifted(feats[-1], last, 0)))
            out = torch.cat(feats, -1) if len(feats) > 1 else feats[0]
            if self.context is None:
                return self.for_network(out)
            if last is not None:
                out = out * (torch.arange(out.shape[1], device=out.device) <= last)[..., None]
            return self.for_network(self.context(out))

    def fit(
        self, wavs: Tensor, lengths: Tensor | None = None, labels: Tensor | None = None
    ) -> Self:
        """Choose atoms from the speech in waveforms, to tell any `labels` [batch] apart."""
        require_floating(wavs)
        if wavs.dim() != 2:
            raise InputError(f"Waveforms must be [batch, samples], not {list(wavs.shape)}.")
        labels = torch.zeros(len(wavs), dtype=torch.long) if labels is None else labels
        audio = Batch.from_padded(wavs.detach()[..., None], lengths, labels=labels)
        rows = audio.frames[:, 0].float().cpu().split(audio.n_frames.tolist())
        spectra = self.front_end().to(wavs.device)([Excerpt(row.numpy()) for row in rows])
        self.atoms.fit_batches(
            [Batch(spectra.frames, spectra.n_frames, spectra.weights, audio.labels)]
        )
        return self

    def analysis_settings(self) -> dict[str, Any]:
        """The arguments with which another `SMPFeatures` can load these atoms."""
        settings = self.settings() | {"n_mels": self.atoms.n_bands, "n_atoms": self.atoms.n_atoms}
        return {name: settings[name] for name in ANALYSIS if settings[name] is not None}

    def front_end(self) -> SpeechFrames:
        """The speech frames that these atoms are fitted on."""
        mel = self.spectrum.settings()
        n_mels, f_min, f_max = self.spectrum.axis
        timing = {name: mel[name] for name in ("win_length", "hop_length")}
        return SpeechFrames(
            LogMel,
            self.sample_rate,
            n_mels,
            n_fft=self.spectrum.n_fft,
            f_min=f_min,
            f_max=f_max,
            **timing,
        )

    def get_filter_properties(self) -> FilterProperties:
        """The window and stride in samples, as `Fbank` gives them."""
        reach = (self.atoms.n_frames - 1) * self.atoms.frame_step * self.spectrum.hop
        return FilterProperties(window_size=self.spectrum.win + reach, stride=self.spectrum.hop)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """Refuse atoms from another analysis, where `Pretrainer` would only warn."""
        if prefix + "analysis" not in state_dict:
            raise InputError("This checkpoint holds no SMPFeatures. Give one that `atoms` wrote.")
        version, *theirs = state_dict[prefix + "analysis"].tolist()
        saved.check_version(int(version), "The atoms' checkpoint")
        pairs = zip(ANALYSIS, theirs, self.analysis[1:].tolist(), strict=True)
        wanted = [
            f"{name}: {value:g} (not {ours:g})" for name, value, ours in pairs if value != ours
        ]
        if wanted:
            raise InputError(
                f"These atoms were fitted with other settings. Set {', '.join(wanted)}."
            )
        super()._load_from_state_dict(state_dict, prefix, *args)


def _require_default_filters(shape: str, change_factor: float, rand_factor: float) -> None:
    """Refuse the settings with which SpeechBrain reshapes, trains or jitters its mel filters."""
    for name, value, default in (
        ("filter_shape", shape, "triangular"),
        ("param_change_factor", change_factor, 1.0),
        ("param_rand_factor", rand_factor, 0.0),
    ):
        if value != default:
            raise InputError(
                f"SMPFeatures has fixed triangular mel filters, so {name} must be {default!r}, "
                f"not {value!r}. Remove {name}."
            )


def _number_of_atoms(n_atoms: int | None, n_mfcc: int | None, n_mels: int, n_frames: int) -> int:
    if n_mfcc is None:
        return n_mels if n_atoms is None else n_atoms
    require_at_least(1, n_mfcc=n_mfcc, n_mels=n_mels, n_frames=n_frames)
    if n_atoms not in (None, n_mfcc):
        raise InputError(
            f"n_mfcc ({n_mfcc}) and n_atoms ({n_atoms}) both set the number of atoms. Remove one."
        )
    if n_mfcc > n_mels * n_frames:
        raise InputError(f"n_mfcc ({n_mfcc}) is too many for {n_mels} bands. Raise n_mels.")
    return n_mfcc


def _shifted(feats: Tensor, last: Tensor | None, offset: int) -> Tensor:
    """The frame `offset` after each, held at the start and at each row's `last` [batch, 1]."""
    if last is None and offset == 0:
        return feats
    time = (torch.arange(feats.shape[1], device=feats.device) + offset).clamp(0, feats.shape[1] - 1)
    index = time[None] if last is None else time.minimum(last)
    return feats.gather(1, index[..., None].expand_as(feats))
