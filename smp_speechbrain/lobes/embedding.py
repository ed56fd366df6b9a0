"""A pretrained SpeechBrain speaker embedding, computed beside a front end's frames."""

import hashlib
import math
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.ndimage import binary_dilation
from torch import Tensor
from torch.nn.functional import normalize

from smp_speechbrain.errors import CannotLoad, InputError
from smp_speechbrain.lobes import pretrained
from smp_speechbrain.lobes.consent import require_consent
from smp_speechbrain.lobes.frames import Excerpt, FrontEnd
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import Configured, full_precision

MOVED_FOLDER_VARIABLE = "SMP_EMBEDDING_FOLDER"
CODE_FILES = (pretrained.YAML_FILE, "*.py")
PIECE_SECONDS = 20.0  # longer speech is encoded in pieces, to bound the memory
LEAST_SECONDS = 0.5  # shorter speech is repeated, since a network's kernels need some length
MARGIN_SECONDS = 0.2  # kept on either side of the speech


class PretrainedEmbedding(Configured):
    """Maps waveforms [batch, samples] to speaker embeddings [batch, size] of length 1.

    The network is frozen, and is no part of this module's state. The module names it, and pins it:
    its YAML and Python files are checked before they run, and its weights once they are loaded.
    **Building this module runs the source's YAML**, so a saved system that holds it loads only with
    the user's consent.

    Arguments
    ---------
    source : str
        What SpeechBrain's `EncoderClassifier.from_hparams` takes: a name on the Hugging Face hub,
        or a folder. If the folder has moved since a system was saved, the environment variable
        SMP_EMBEDDING_FOLDER gives its new place.
    revision : str, optional
        A branch, tag or commit on the hub, or the hash of a folder's YAML and Python files. The
        constructor replaces it by the commit or hash that it finds.
    weights_hash : str, optional
        The same for the loaded weights.
    sample_rate : int, default 16000
        The rate of the waveforms, in Hz. It must be the one that the network was trained on.

    >>> encoder = PretrainedEmbedding(getfixture("embedding_source"))  # a folder with a small ECAPA
    >>> list(encoder(torch.randn(2, 16000)).shape), encoder.state_dict()
    ([2, 16], OrderedDict())
    """

    def __init__(
        self,
        source: str = "speechbrain/spkrec-ecapa-voxceleb",
        revision: str | None = None,
        weights_hash: str | None = None,
        sample_rate: int = 16000,
    ) -> None:
        super().__init__()
        source, revision = str(source), None if revision is None else str(revision)
        require_consent(source, revision)
        if pretrained.is_folder(source, revision):
            self.folder = pretrained.existing_folder(source, revision, MOVED_FOLDER_VARIABLE)
            code = sorted(path for pattern in CODE_FILES for path in self.folder.glob(pattern))
            self.source = str(self.folder)
            self.revision = pretrained.pinned_hash(self.folder, code, revision)
        else:
            self.folder = pretrained.hub_snapshot(source, revision)
            self.source, self.revision = source, self.folder.name
        self.stamp = pretrained.stamp(self.folder)
        network, self.weights_hash = _loaded(self.folder, self.stamp, "cpu")
        if weights_hash not in (None, self.weights_hash):
            raise pretrained.changed_files(self.source)
        if sample_rate != (own_rate := getattr(network.hparams, "sample_rate", 16000)):
            raise InputError(
                f"{source} takes audio at {own_rate} Hz, not {sample_rate} Hz. Give "
                f"--sample_rate {own_rate}, or choose another source."
            )
        self.sample_rate = sample_rate

    @torch.no_grad()
    @full_precision()
    def forward(self, wavs: Tensor) -> Tensor:
        """The waveforms must be equally long, since padding would count as audio."""
        network, weights_hash = _loaded(self.folder, self.stamp, str(wavs.device))
        if weights_hash != self.weights_hash:
            raise pretrained.changed_files(self.source)
        vectors = network.encode_batch(wavs).flatten(1).float()
        if not vectors.isfinite().all():
            raise InputError(f"{self.source}: gave NaN or infinity. Choose another embedding.")
        return normalize(vectors)


class EmbeddingFrames(FrontEnd):
    """Gives the batch of another front end, with each recording's `embedding` as an extra.

    The `encoder` hears what `frames` takes for speech, at a fixed level, without the long pauses.

    Arguments
    ---------
    frames : FrontEnd
        Such as `SpeechFrames` with a `SpeechDetector`.
    encoder : module
        From waveforms [1, samples] to an embedding [1, size], such as `PretrainedEmbedding`.

    >>> from smp_speechbrain import LogMel, SpeechFrames
    >>> encoder = PretrainedEmbedding(getfixture("embedding_source"))
    >>> noise = np.random.default_rng(0).standard_normal(16000).astype(np.float32)
    >>> batch = EmbeddingFrames(SpeechFrames(LogMel), encoder)([Excerpt(noise)])
    >>> list(batch.frames.shape), list(batch.extras["embedding"].shape)
    ([101, 40], [1, 16])
    """

    def __init__(self, frames: FrontEnd, encoder: Any) -> None:
        super().__init__(frames.sample_rate, in_context=False)
        if not frames.sample_rate or frames.in_context:
            raise InputError("An embedding needs whole recordings as audio. Give a wav.scp.")
        self.frames, self.encoder, self.frame_seconds = frames, encoder, frames.frame_seconds

    @property
    def lowest_rate(self) -> int:
        return self.frames.lowest_rate

    def forward(self, excerpts: Sequence[Excerpt]) -> Batch:
        batch = self.frames(excerpts)
        is_speech = (batch.frame_weights > 0).cpu().split(batch.n_frames.tolist())
        embeddings = [
            self._embedding(self._speech(excerpt, own.numpy()))
            for excerpt, own in zip(excerpts, is_speech, strict=True)
        ]
        return batch.with_extras(embedding=torch.stack(embeddings))

    def _speech(self, excerpt: Excerpt, is_speech: np.ndarray) -> np.ndarray:
        """The samples near the frames of speech."""
        start, end = excerpt.start, excerpt.end
        last = None if end is None else round(end * self.sample_rate)
        samples = excerpt.samples[round(start * self.sample_rate) : last]
        margin = math.ceil(MARGIN_SECONDS / self.frame_seconds)
        is_kept = binary_dilation(is_speech, iterations=margin) | ~is_speech.any()
        return samples[is_kept.repeat(-(-len(samples) // len(is_kept)))[: len(samples)]]

    def _embedding(self, speech: np.ndarray) -> Tensor:
        speech = np.resize(speech, max(len(speech), round(LEAST_SECONDS * self.sample_rate)))
        wav = torch.from_numpy(speech).to(self.anchor.device)
        wav = 0.5 * wav / wav.abs().max().clamp(min=1e-12)
        pieces = wav.tensor_split(math.ceil(len(wav) / (PIECE_SECONDS * self.sample_rate)))
        return normalize(torch.cat([self.encoder(piece[None]) for piece in pieces]).sum(0), dim=0)


@cache
def _loaded(folder: Path, stamp: Any, device: str) -> tuple[Any, str]:
    """A folder's network, which all callers in this process share, and the hash of its weights."""
    from speechbrain.inference.classifiers import EncoderClassifier

    if not (folder / pretrained.YAML_FILE).is_file():
        raise CannotLoad(
            f"{folder}: has no {pretrained.YAML_FILE}. Give a model in SpeechBrain's format."
        )
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # so that its YAML can name the Python files beside it
    try:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)  # a part that no file fills must hash alike every time
            network = EncoderClassifier.from_hparams(
                str(folder),
                # SpeechBrain's own models name the hub here, which would undo the pinning.
                overrides={"pretrained_path": str(folder)},
                overrides_must_match=False,
                run_opts={"device": device},
            )
        weights = network.mods.embedding_model.state_dict().values()
    except Exception as error:  # the YAML is somebody else's, and may construct anything
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise CannotLoad(
            f"{folder}: SpeechBrain cannot load it as an embedding ({cause})."
        ) from None
    digest = hashlib.sha256()
    for tensor in weights:
        digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return network, digest.hexdigest()
