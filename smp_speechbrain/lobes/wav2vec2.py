"""Early hidden layers of a pretrained wav2vec 2.0 encoder, as features for the speaker back ends.

`Wav2Vec2Layers` is a plain module from waveforms to frames, which a system's YAML gives as its
`front_end`. Those frames are too wide for Gaussians, so `DiscriminantProjection` is its
`transform`. The encoder needs the extra `smp_speechbrain[wav2vec2]`.
"""

import inspect
import json
import math
import pickle
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from smp_speechbrain.errors import CannotLoad, InputError
from smp_speechbrain.lobes import pretrained
from smp_speechbrain.mixture.module import Configured, full_precision, require_at_least

CONFIG_FILE = "config.json"
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # in order of preference
PREPROCESSING_FILES = ("preprocessor_config.json", "processor_config.json")
MOVED_FOLDER_VARIABLE = "SMP_WAV2VEC2_FOLDER"
VARIANCE_FLOOR = 1e-7  # of a waveform, as in transformers' Wav2Vec2FeatureExtractor


class Wav2Vec2Layers(Configured):
    """Maps waveforms [batch, samples] to hidden layers, side by side: [batch, time, features].

    The encoder is frozen, and is no part of this module's state or of its copies. The module only
    names it, by `source` and `revision`. The constructor finds or downloads its files, and the
    first call reads the weights, once for each process and device. Layers above `last_layer` are
    never built. No code from the source is run.

    The waveforms of one batch must be equally long, since padding would count as audio. Each layer
    of a base model gives 768 features every 20 ms, which fill 0.55 GB of a run's feature cache for
    each hour of audio.

    Arguments
    ---------
    source : str
        A model's name on the Hugging Face hub, or a folder that `save_pretrained` wrote. A folder
        is kept as an absolute path. If it has moved since a system was saved, the environment
        variable SMP_WAV2VEC2_FOLDER gives its new place.
    first_layer : int, default 2
        The lowest layer that is used. Layer n is transformers' `hidden_states[n]`: the output of
        the n-th transformer block, or for 0 the input of the first.
    last_layer : int, default 4
        The highest layer that is used. Higher layers say more about words and less about speakers.
    piece_seconds : float or None, default 2
        A longer waveform is encoded in equal pieces of at most this length, which do not hear each
        other. The encoder normalises and attends over all that it hears, so without pieces the
        frames of a long enrolment differ from those of a short test. None encodes it whole.
    revision : str, optional
        A branch, tag or commit on the hub, or the hash of a folder. The constructor replaces it by
        the commit or hash that it finds, so a saved system refuses any other weights.
    sample_rate : int, default 16000
        The rate of the waveforms, in Hz. It must be the one that the encoder was trained on.
    hop_length : float, optional
        The ms between frames that the rest of a system counts on. An encoder's own cannot be
        changed, so any other value is refused.

    >>> import tempfile
    >>> from transformers import Wav2Vec2Config, Wav2Vec2Model
    >>> folder = tempfile.TemporaryDirectory()
    >>> tiny = Wav2Vec2Config(hidden_size=48, intermediate_size=8, conv_dim=[8] * 7)
    >>> Wav2Vec2Model(tiny).save_pretrained(folder.name)
    >>> layers = Wav2Vec2Layers(folder.name, first_layer=1, last_layer=2)
    >>> list(layers(torch.randn(1, 16000)).shape), layers.frame_seconds, layers.state_dict()
    ([1, 49, 96], 0.02, OrderedDict())
    >>> folder.cleanup()
    """

    def __init__(
        self,
        source: str = "facebook/wav2vec2-base-960h",
        first_layer: int = 2,
        last_layer: int = 4,
        piece_seconds: float | None = 2.0,
        revision: str | None = None,
        sample_rate: int = 16000,
        hop_length: float | None = None,
    ) -> None:
        super().__init__()
        require_at_least(0, first_layer=first_layer)
        require_at_least(first_layer, last_layer=last_layer)
        if piece_seconds is not None:
            require_at_least(0.1, piece_seconds=piece_seconds)
        encoder = find_encoder(str(source), None if revision is None else str(revision))
        if last_layer > encoder.n_layers:
            raise InputError(
                f"last_layer is {last_layer}, but {source} has {encoder.n_layers} layers. Lower it."
            )
        if sample_rate != encoder.sample_rate:
            raise InputError(
                f"{source} takes audio at {encoder.sample_rate} Hz, not {sample_rate} Hz. For "
                "recordings at a lower rate, choose a system without wav2vec 2.0, such as mfcc_ubm."
            )
        own_hop_length = 1000 * encoder.hop / sample_rate
        if hop_length not in (None, own_hop_length):
            raise InputError(
                f"{source} gives a frame every {own_hop_length:g} ms, so hop_length must be that, "
                f"not {hop_length}."
            )
        self.source, self.revision = encoder.source, encoder.revision
        self.first_layer, self.last_layer = first_layer, last_layer
        self.piece_seconds, self.sample_rate = piece_seconds, sample_rate
        self.frame_seconds = encoder.hop / sample_rate

    @torch.no_grad()
    @full_precision()
    def forward(self, wavs: Tensor) -> Tensor:
        """The layers' frames, on the device of `wavs`. Even the shortest waveform gets one."""
        encoder, network = load_encoder(self.source, self.revision, self.last_layer, wavs.device)
        frames = []
        for piece in self._pieces(wavs.float(), encoder):
            if encoder.normalises:
                variance, mean = torch.var_mean(piece, dim=1, correction=0, keepdim=True)
                piece = (piece - mean) / (variance + VARIANCE_FLOOR).sqrt()
            layers = network(piece, output_hidden_states=True).hidden_states
            frames.append(torch.cat(layers[self.first_layer : self.last_layer + 1], dim=2))
        return torch.cat(frames, dim=1)

    def _pieces(self, wavs: Tensor, encoder: "Encoder") -> list[Tensor]:
        """Stretches that overlap just enough to give the same frame times as the whole."""
        window, hop = encoder.window, encoder.hop
        wavs = nn.functional.pad(wavs, (0, max(0, window - wavs.shape[1])))
        if self.piece_seconds is None:
            return [wavs]
        n_frames = 1 + (wavs.shape[1] - window) // hop
        n_pieces = math.ceil(n_frames / max(1, round(self.piece_seconds / self.frame_seconds)))
        starts = [hop * (n_frames * i // n_pieces) for i in range(n_pieces)]
        ends = [start + window - hop for start in starts[1:]] + [wavs.shape[1]]
        return [wavs[:, start:end] for start, end in zip(starts, ends, strict=True)]


class Encoder(NamedTuple):
    """A pretrained encoder whose files are on this computer.

    source       its name on the hub, or its folder as an absolute path
    revision     the hub's commit, or the hash of the folder's files
    weights      the file that holds its parameters
    config       the arguments of transformers' `Wav2Vec2Config`
    n_layers     its number of transformer blocks
    sample_rate  of its input, in Hz
    normalises   whether each waveform is brought to zero mean and unit variance first
    window, hop  the samples that one frame covers, and those between frames
    """

    source: str
    revision: str
    weights: Path
    config: dict[str, Any]
    n_layers: int
    sample_rate: int
    normalises: bool
    window: int
    hop: int


class EncoderFiles(NamedTuple):
    """The files that decide an encoder's output. Without `preprocessing`, the defaults hold."""

    config: Path
    weights: Path
    preprocessing: Path | None


def find_encoder(source: str, revision: str | None) -> Encoder:
    """Find an encoder in a folder or on the hub, without reading its weights into memory."""
    if find_spec("transformers") is None:
        raise CannotLoad(
            f"The encoder {source} needs the package transformers. "
            "Install it with: pip install 'smp_speechbrain[wav2vec2]'"
        )
    if pretrained.is_folder(source, revision):
        folder = pretrained.existing_folder(source, revision, MOVED_FOLDER_VARIABLE)
        source = str(folder)
        files = _encoder_files(source, lambda name: _file_in(folder, name))
        found = pretrained.pinned_hash(folder, filter(None, files), revision)
    else:
        # The hub's cache keeps each commit's files in a folder that is named after the commit.
        config = _download(source, CONFIG_FILE, revision)
        if config is None:
            raise _missing(source, CONFIG_FILE)
        found = config.parent.name
        files = _encoder_files(source, lambda name: _download(source, name, found))
    return _read_encoder(source, found, files)


@cache
def load_encoder(
    source: str, revision: str, last_layer: int, device: torch.device
) -> tuple[Encoder, nn.Module]:
    """An encoder and its network up to `last_layer`, which all callers in this process share.

    The network is built from the architecture's own arguments and filled with plain tensors.
    `from_pretrained` would also obey keys and files that name further things to load.
    """
    encoder = find_encoder(source, revision)
    from safetensors import SafetensorError
    from transformers import PretrainedConfig, Wav2Vec2Config, Wav2Vec2Model

    own, general = (
        inspect.signature(kind.__init__).parameters for kind in (Wav2Vec2Config, PretrainedConfig)
    )
    arguments = {key: encoder.config[key] for key in encoder.config.keys() & own.keys() - general}
    n_blocks = max(1, last_layer)  # layer 0 is recorded as it enters the first block
    arguments |= {"num_hidden_layers": n_blocks, "add_adapter": False}
    arguments |= {"mask_time_prob": 0.0, "mask_feature_prob": 0.0}
    with torch.device("meta"):  # spares the random initialisation
        network = Wav2Vec2Model(Wav2Vec2Config(**arguments))
    if network.config.do_stable_layer_norm and n_blocks < encoder.n_layers:
        network.encoder.layer_norm = nn.Identity()  # it belongs after the top block
    try:
        state = _read_weights(encoder.weights)
        missing = network.load_state_dict(state, strict=False, assign=True).missing_keys
    except (EOFError, OSError, RuntimeError, SafetensorError, pickle.UnpicklingError):
        raise CannotLoad(
            f"{encoder.weights}: is damaged, holds more than tensors, or does not fit its "
            f"{CONFIG_FILE}. Download or save it again."
        ) from None
    if missing:
        raise CannotLoad(f"{encoder.weights}: lacks {missing[0]}. Download or save it again.")
    for parameter in network.requires_grad_(False).parameters():
        # A copy, because the tensors may be mapped from a file that somebody later replaces.
        parameter.data = parameter.data.to(device, torch.float32, copy=True)
    return encoder, network.eval()


def _read_weights(path: Path) -> dict[str, Tensor]:
    """A file's tensors, under the names that they have in an encoder without a task's head."""
    from safetensors.torch import load_file

    if path.suffix == ".safetensors":
        state = load_file(path)
    else:
        state = torch.load(path, map_location="cpu", weights_only=True)
    return {name.removeprefix("wav2vec2."): tensor for name, tensor in state.items()}


def _read_encoder(source: str, revision: str, files: EncoderFiles) -> Encoder:
    config = _read_json(files.config)
    needed = {"num_hidden_layers", "conv_kernel", "conv_stride"}
    if config.get("model_type") != "wav2vec2" or not needed <= config.keys():
        raise CannotLoad(
            f"{source}: its {CONFIG_FILE} does not describe a wav2vec 2.0 model (model_type is "
            f"{config.get('model_type')!r}). Choose one such as facebook/wav2vec2-base-960h."
        )
    preprocessing = _read_json(files.preprocessing) if files.preprocessing else {}
    preprocessing = preprocessing.get("feature_extractor", preprocessing)
    kernels, strides = config["conv_kernel"], config["conv_stride"]
    return Encoder(
        source,
        revision,
        files.weights,
        config,
        n_layers=config["num_hidden_layers"],
        sample_rate=preprocessing.get("sampling_rate", 16000),
        normalises=preprocessing.get("do_normalize", True),
        window=1 + sum((size - 1) * math.prod(strides[:i]) for i, size in enumerate(kernels)),
        hop=math.prod(strides),
    )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise CannotLoad(f"{path}: cannot be read ({error}). Download or save it again.") from None


def _encoder_files(source: str, fetch: Callable[[str], Path | None]) -> EncoderFiles:
    """`fetch(name)` gives the path of one of the source's files, or None if it has no such file."""

    def first_of(*names: str) -> Path | None:
        return next(filter(None, map(fetch, names)), None)

    if (config := first_of(CONFIG_FILE)) is None:
        raise _missing(source, CONFIG_FILE)
    if (weights := first_of(*WEIGHT_FILES)) is None:
        raise _missing(source, " or ".join(WEIGHT_FILES))
    return EncoderFiles(config, weights, first_of(*PREPROCESSING_FILES))


def _missing(source: str, name: str) -> CannotLoad:
    return CannotLoad(f"{source}: has no {name}. Give a model as `save_pretrained` writes it.")


def _file_in(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _download(source: str, name: str, revision: str | None) -> Path | None:
    """A hub model's file, or None if it has none. A commit seen before needs no network."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(source, name, revision=revision)
        is_known_absent = cached is not None and not isinstance(cached, str)
        if is_known_absent:
            return None
        with pretrained.quiet_hub():
            return Path(hf_hub_download(source, name, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the hub's client passes on those of its HTTP library
        raise pretrained.cannot_download(source, revision, error) from None
