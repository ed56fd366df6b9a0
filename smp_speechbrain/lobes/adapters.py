"""Any `nn.Module` as a system's front end, transform or classifier.

Systems pass packed `Batch`es from part to part. These classes stand between those and modules
that take plain tensors. They never pad, so no result depends on what else is in a batch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from smp_speechbrain.errors import InputError
from smp_speechbrain.lobes.frames import Excerpt, FrontEnd, as_extras
from smp_speechbrain.lobes.speech import cut, muted
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import Configured, require_at_least
from smp_speechbrain.mixture.stages import Stage, stages_of

PIECE_SECONDS = 20.0  # longer recordings are analysed in pieces, to bound the memory
CONTEXT_SECONDS = 0.25  # on either side of a token
PROBE_SECONDS = (1, 5)


class ModuleFrames(FrontEnd):
    """Runs a `module` from waveforms [1, samples] to frames [1, time, features].

    A system's YAML may give such a module as its `front_end`, and gets this class around it. The
    module hears audio at `sample_rate` and at a standard speech level, and is not trained.

    frame_seconds    the time between frames. By default the module's own attribute of that name,
                     or else it is measured
    speech_range_db  frames this far under the peak get weight 0. None keeps all
    in_context       analyse each token with the audio around it, as vowels need
    detector         a `SpeechDetector`, or None to tell speech by its energy alone

    >>> from speechbrain.lobes.features import Fbank
    >>> front_end = ModuleFrames(Fbank(n_mels=8))
    >>> tone = np.sin(np.arange(16000, dtype=np.float32)) * (np.arange(16000) < 8000)
    >>> batch = front_end([Excerpt(tone)])
    >>> front_end.frame_seconds, list(batch.frames.shape), int(batch.weights.sum())
    (0.01, [101, 8], 51)
    """

    def __init__(
        self,
        module: nn.Module,
        sample_rate: int = 16000,
        frame_seconds: float | None = None,
        speech_range_db: float | None = 25.0,
        in_context: bool = False,
        detector: Any = None,
    ) -> None:
        super().__init__(sample_rate, in_context)
        self.detector = detector
        if (own_rate := getattr(module, "sample_rate", sample_rate)) != sample_rate:
            raise InputError(
                f"{type(module).__name__} takes audio at {own_rate} Hz, but the system has "
                f"{sample_rate} Hz. Give it `sample_rate: !ref <sample_rate>`."
            )
        self.module, self.speech_range_db = module.eval(), speech_range_db
        stated = frame_seconds or getattr(module, "frame_seconds", None)
        self.frame_seconds = stated or self._measured_frame_seconds()

    def train(self, mode: bool = True) -> Self:
        """Dropout and running statistics stay off, so that features are repeatable."""
        return super().train(False)

    @torch.no_grad()
    def forward(self, excerpts: Sequence[Excerpt]) -> Batch:
        """The frames of each excerpt."""
        frames, masks, measures = zip(*map(self._analyse, excerpts), strict=True)
        n_frames = torch.tensor([len(own) for own in frames])
        weights = None if self.speech_range_db is None else torch.cat(masks).float()
        batch = Batch(torch.cat(frames), n_frames, weights, extras=as_extras(measures))
        return batch.to(self.anchor.device)

    def _analyse(self, excerpt: Excerpt) -> tuple[Tensor, Tensor, dict[str, float]]:
        """One excerpt's frames [T, D], which of them hold speech [T], and its measures."""
        samples, start, end = excerpt
        rate, hop = self.sample_rate, max(1, round(self.frame_seconds * self.sample_rate))
        first = round(start * rate)
        size = max(1, (len(samples) if end is None else round(end * rate)) - first)
        step = min(hop, rate // 50)  # of the speech detector
        [(gain, is_speech, measures, is_bang)] = self._find_speech(
            [(samples, first, 1 + size // step)], step, self.speech_range_db
        )
        samples = muted(samples, first, step, is_bang)
        margin = self.in_context * round(CONTEXT_SECONDS / self.frame_seconds) * hop
        audio = gain * cut(samples, first - margin, size + 2 * margin)
        frames, centres, done = [], [], -margin
        for piece in np.array_split(audio, -(-len(audio) // round(PIECE_SECONDS * rate))):
            frames.append(self._run(piece))
            span = min((len(frames[-1]) - 1) * hop, len(piece))
            centres.append(done + (len(piece) - span) / 2 + np.linspace(0, span, len(frames[-1])))
            done += len(piece)
        places = np.concatenate(centres)
        outside = np.maximum(-places, places - size).clip(min=0)
        kept = np.flatnonzero(outside == outside.min())  # a very short token gets the nearest
        mask = is_speech[(places[kept] / step).round().astype(int).clip(0, len(is_speech) - 1)]
        return torch.cat(frames)[kept], torch.from_numpy(mask | ~mask.any()), measures

    def _run(self, samples: np.ndarray) -> Tensor:
        feats = self.module(torch.from_numpy(samples).float()[None].to(self.anchor.device))
        if not isinstance(feats, Tensor) or feats.dim() not in (2, 3) or not feats.numel():
            raise InputError(
                f"{type(self.module).__name__} must turn waveforms [batch, samples] into features "
                "[batch, time, features], to be a front end."
            )
        return _finite(feats.reshape(-1, feats.shape[-1]), self.module)

    @torch.no_grad()
    def _measured_frame_seconds(self) -> float:
        """From how many more frames a longer noise gives. One vector a recording counts as 1 s."""
        generator = np.random.default_rng(0)
        noises = (generator.standard_normal(n * self.sample_rate) for n in PROBE_SECONDS)
        (fewer, width), (more, other_width) = (self._run(noise).shape for noise in noises)
        if width != other_width:
            raise InputError(
                f"The last axis of {type(self.module).__name__}'s output grows with the audio. "
                "A front end gives [batch, time, features], so transpose it."
            )
        return (PROBE_SECONDS[1] - PROBE_SECONDS[0]) / (more - fewer) if more > fewer else 1.0


class ModuleTransform(Configured):
    """Runs a `module` from frames [batch, time, features] to as many frames of other features.

    A system's YAML may give such a module as its `transform`, and gets this class around it. If
    the module has `fit_batches(batches)`, that is called on the training features first.

    >>> batch = Batch.from_padded(torch.ones(2, 4, 3), torch.tensor([1.0, 0.5]))
    >>> list(ModuleTransform(nn.Linear(3, 5)).transform(batch).frames.shape)
    [6, 5]
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module.eval()

    def train(self, mode: bool = True) -> Self:
        """Dropout and running statistics stay off, so that features are repeatable."""
        return super().train(False)

    def training_stages(self) -> list[Stage]:
        """Those of the module, if it can be fitted."""
        return stages_of(self.module, "transform")

    @torch.no_grad()
    def transform(self, batch: Batch) -> Batch:
        """The same sequences, with the module's features."""
        frames = None
        for _, rows in _equally_long(batch):
            feats = self.module(batch.frames[rows])
            if feats.shape[:2] != rows.shape or feats.dim() != 3:
                raise InputError(
                    f"{type(self.module).__name__} must keep [batch, time] to be a transform, but "
                    f"turned {list(rows.shape)} into {list(feats.shape)}."
                )
            frames = (
                feats.new_empty(len(batch.frames), feats.shape[2]) if frames is None else frames
            )
            frames[rows] = feats
        assert frames is not None
        return replace(batch.without("noise", "voice"), frames=_finite(frames, self.module))


class NetworkClassifier(Configured):
    """Trains a `network` on cross-entropy with Adam, and gives its outputs as class scores.

    A system's YAML may give a network as its `model`, and gets this class around it. The network
    turns features [batch, time, D] into logits [batch, classes], or into logits for each frame,
    which are averaged. It may have more outputs than there are classes.

    n_epochs       passes over the data
    learning_rate  Adam's
    batch_size     sequences a step
    seed           of their order

    >>> feats = torch.randn(40, 5, 2) + 4 * (torch.arange(40) % 2)[:, None, None]
    >>> batch = Batch.from_padded(feats, labels=torch.arange(40) % 2)
    >>> model = NetworkClassifier(nn.Linear(2, 2), 200, learning_rate=0.1).fit_batches([batch])
    >>> bool((model.class_scores(batch).argmax(1) == batch.labels).all())
    True
    """

    log_priors: Tensor

    def __init__(
        self,
        network: nn.Module,
        n_epochs: int = 20,
        learning_rate: float = 0.003,
        batch_size: int = 16,
        seed: int = 0,
    ) -> None:
        super().__init__()
        require_at_least(1, n_epochs=n_epochs, batch_size=batch_size)
        require_at_least(0.0, learning_rate=learning_rate)
        self.network, self.n_epochs, self.seed = network, n_epochs, seed
        self.learning_rate, self.batch_size = learning_rate, batch_size
        self.declare("log_priors")

    def fit_batches(self, batches: Sequence[Batch]) -> Self:
        """Train on labelled batches, from the network's present weights."""
        counts = torch.bincount(torch.cat([batch.classes for batch in batches])).clamp(min=1)
        self.log_priors = (counts / counts.sum()).double().log()
        optimizer = None
        self.network.train()
        with torch.random.fork_rng([]), torch.enable_grad():
            torch.manual_seed(self.seed)
            for _ in range(self.n_epochs):
                for part in self._minibatches(batches):
                    loss = nn.functional.nll_loss(self._log_posteriors(part), part.classes)
                    # Made after the first pass, which gives lazy layers their weights.
                    optimizer = optimizer or torch.optim.Adam(self.parameters(), self.learning_rate)
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
        self.network.zero_grad()
        return self.eval()

    @torch.no_grad()
    def class_scores(self, batch: Batch) -> Tensor:
        """Log-likelihoods [B, classes] up to a constant, counted once for each frame."""
        self.network.eval()
        log_likelihoods = self._log_posteriors(batch) - self.log_priors
        return log_likelihoods * batch.sum(batch.frame_weights)[:, None]

    def _minibatches(self, batches: Sequence[Batch]) -> Iterator[Batch]:
        """Shuffled over many batches at a time, since each may hold only a few classes."""
        for group in torch.randperm(len(batches)).split(32):
            pool = Batch.cat([batches[i] for i in group.tolist()])
            order = torch.randperm(len(pool)).to(pool.frames.device)
            yield from map(pool.select, order.split(self.batch_size))

    def _log_posteriors(self, batch: Batch) -> Tensor:
        n_classes = len(self.log_priors)
        result = torch.zeros(len(batch), n_classes, device=batch.frames.device)
        for sequences, rows in _equally_long(batch):
            logits = self.network(batch.frames[rows])
            if logits.shape[-1] < n_classes or logits.dim() not in (2, 3):
                raise InputError(
                    f"{type(self.network).__name__} gives {list(logits.shape)}, but a classifier "
                    f"needs logits [batch, classes] for at least {n_classes} classes."
                )
            logits = logits[..., :n_classes].reshape(len(rows), -1, n_classes)
            weights = batch.frame_weights[rows] + 1e-9
            if logits.shape[1] != rows.shape[1]:  # the network has pooled over time
                weights = torch.ones_like(logits[..., 0])
            mean_logits = (logits * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)
            result[sequences] = mean_logits.float().log_softmax(1)
        return result


def as_front_end(module: Any, sample_rate: int, in_context: bool, detector: Any = None) -> FrontEnd:
    """The module itself if it is a front end already, and otherwise inside `ModuleFrames`."""
    if isinstance(module, FrontEnd):
        return module
    speech_range_db = None if in_context else 25.0
    return ModuleFrames(
        _module(module, "front_end"), sample_rate, None, speech_range_db, in_context, detector
    )


def as_transform(module: Any) -> Any:
    """The module itself if it takes a `Batch`, and otherwise inside `ModuleTransform`."""
    if module is None or hasattr(_module(module, "transform"), "transform"):
        return module
    return ModuleTransform(module)


def as_classifier(module: Any, n_epochs: int, seed: int) -> Any:
    """A plain network inside `NetworkClassifier`. A model that takes a `Batch` stays as it is."""
    _module(module, "model")
    if isinstance(module, Configured) or hasattr(module, "class_scores"):
        return module
    return NetworkClassifier(module, n_epochs, seed=seed)


def _module(value: Any, key: str) -> nn.Module:
    if not isinstance(value, nn.Module):
        raise InputError(f"{key} must be a torch module, made with !new:, not {value!r}.")
    return value


def _equally_long(batch: Batch) -> Iterator[tuple[Tensor, Tensor]]:
    """The sequences [B] of each length, and their frames' rows [B, length]."""
    for length in batch.n_frames.unique().tolist():
        sequences = (batch.n_frames == length).nonzero()[:, 0]
        yield sequences, batch.rows(sequences).view(-1, length)


def _finite(frames: Tensor, module: nn.Module) -> Tensor:
    if not frames.isfinite().all():
        raise InputError(
            f"{type(module).__name__} gave NaN or infinity. Floor energies before taking their log."
        )
    return frames.float()
