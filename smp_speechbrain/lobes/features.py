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
from smp_speechbrain.mixture.module import Configured
from smp_speechbrain.smp.projection import SharedAtoms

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


class SMPFeatures(Configured):
    """Coefficients of Gabor atoms on a log-mel spectrum: [batch, samples] → [batch, time, atoms].

    It takes `Fbank`'s arguments and gives as many frames. There are `n_mels` atoms unless
    `n_atoms` says otherwise. They are a fixed bank until `fit`, a checkpoint or `atoms_file`
    replaces them, and with `requires_grad` they train with the network. With `n_frames` above 1
    they are time-frequency atoms, over a sliding window of frames `frame_step` apart.

    >>> noise = torch.randn(2, 16000, generator=torch.Generator().manual_seed(0))
    >>> features = SMPFeatures(n_mels=40, n_atoms=12).fit(noise)
    >>> feats = features(noise)
    >>> list(feats.shape), round(feats.std().item())
    ([2, 101, 12], 1)
    """

    analysis: Tensor
    stored_as: ClassVar = {"deltas": None, "context": None}  # those attributes are modules

    def __init__(
        self,
        deltas: bool = False,
        context: bool = False,
        requires_grad: bool = False,
        sample_rate: int = 16000,
        f_min: float = 0.0,
        f_max: float | None = None,
        n_fft: int | None = None,
        n_mels: int = 40,
        n_atoms: int | None = None,
        n_frames: int = 1,
        frame_step: int = 2,
        left_frames: int = 5,
        right_frames: int = 5,
        win_length: float = 25,
        hop_length: float = 10,
        atoms_file: str | Path | None = None,
    ) -> None:
        super().__init__()
        n_atoms = n_mels if n_atoms is None else n_atoms
        self.sample_rate = sample_rate
        self.spectrum = mel = LogMel(
            sample_rate, n_fft, n_mels, f_min, f_max, win_length, hop_length
        )
        self.atoms = SharedAtoms(n_mels, n_atoms, n_frames, frame_step, requires_grad=requires_grad)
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


def _shifted(feats: Tensor, last: Tensor | None, offset: int) -> Tensor:
    """The frame `offset` after each, held at the start and at each row's `last` [batch, 1]."""
    if last is None and offset == 0:
        return feats
    time = (torch.arange(feats.shape[1], device=feats.device) + offset).clamp(0, feats.shape[1] - 1)
    index = time[None] if last is None else time.minimum(last)
    return feats.gather(1, index[..., None].expand_as(feats))
