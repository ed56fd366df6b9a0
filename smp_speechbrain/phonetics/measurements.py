"""A corpus's vowel tokens, measured once for all the systems that are trained on them."""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from scipy.signal import butter, lfilter
from speechbrain.lobes.features import MFCC
from tqdm import tqdm

from smp_speechbrain.dataio.annotations import label_file_of, read_annotation
from smp_speechbrain.dataio.audio import AudioInfo
from smp_speechbrain.dataio.clips import Clip, Corpus, by_speaker
from smp_speechbrain.dataio.kaldi import read_features
from smp_speechbrain.errors import InputError
from smp_speechbrain.lobes.frames import Excerpt, top_frequency
from smp_speechbrain.lobes.tokens import TokenCepstra
from smp_speechbrain.phonetics import formants
from smp_speechbrain.phonetics.columns import token_spans
from smp_speechbrain.phonetics.context import Context, token_contexts

_CLIP_FIELDS = ("id", "source", "speaker", "label", "start", "end", "kind", "channel")
_ARRAYS = ("trajectories", "middles", "formants_hz", "prominence_db")
SURROUNDINGS_SECONDS = 0.1  # on each side of a token
VOWEL_BAND_HZ = (300, 3000)


@dataclass
class Measurements:
    """A row for each of the `tokens`.

    trajectories   cepstra across the vowel, and its duration
    middles        cepstra of its middle half; for stored features, both are the mean of its frames
    formants_hz    F1 to F3 at its midpoint; NaN where Praat found none, or is not installed
    prominence_db  the level of its middle half, above that of the token with its surroundings
    """

    tokens: list[Clip]
    contexts: list[Context]
    trajectories: np.ndarray
    middles: np.ndarray
    formants_hz: np.ndarray
    prominence_db: np.ndarray

    def with_labels(self, labels: Sequence[str]) -> "Measurements":
        """Those of the tokens that have one of these labels."""
        kept = [index for index, token in enumerate(self.tokens) if token.label in labels]
        tokens, contexts = [self.tokens[i] for i in kept], [self.contexts[i] for i in kept]
        return Measurements(tokens, contexts, *(getattr(self, name)[kept] for name in _ARRAYS))

    def to_bytes(self) -> bytes:
        clips = [[getattr(token, name) for name in _CLIP_FIELDS] for token in self.tokens]
        text = np.frombuffer(json.dumps([clips, self.contexts]).encode(), np.uint8)
        file = io.BytesIO()
        np.savez(file, text=text, **{name: getattr(self, name) for name in _ARRAYS})
        return file.getvalue()

    @classmethod
    def read(cls, path: Path) -> Self:
        """The measurements that `to_bytes` gave."""
        try:
            with np.load(path) as saved:
                clips, contexts = json.loads(saved["text"].tobytes())
                arrays = [saved[name] for name in _ARRAYS]
            return cls([Clip(*own) for own in clips], [Context(*own) for own in contexts], *arrays)
        except (ValueError, TypeError, KeyError, EOFError, BadZipFile):
            raise InputError(f"{path}: is damaged. Run the score stage again.") from None


def measure_tokens(
    tokens: Iterable[Clip],
    corpus: Corpus,
    read_recording: Callable[[Clip, int], np.ndarray],
    quiet: bool = True,
) -> Measurements:
    """Measure tokens of a corpus, in one pass over its recordings."""
    voices = defaultdict(list)
    for token in tokens:
        voices[token.recording].append(token)
    rate = min(corpus.sample_rate, formants.SAMPLE_RATE)
    analyse = _Analyser(rate) if rate else None
    ordered, contexts, parts = [], [], []
    steps = tqdm(voices.values(), "Measuring", unit="recording", leave=False, disable=quiet or None)
    for own in steps:
        samples = read_recording(own[0], rate) if analyse else np.empty(0)
        groups = by_speaker(own)
        parts += [analyse(group, samples) if analyse else _stored(group) for group in groups]
        own = [token for group in groups for token in group]
        ordered += own
        contexts += _contexts(own, corpus.headers[own[0].source])
    arrays = (np.concatenate(column).astype(np.float32) for column in zip(*parts, strict=True))
    return Measurements(ordered, contexts, *arrays)


class _Analyser:
    """Gives the arrays of `Measurements` for one speaker's tokens in one recording."""

    def __init__(self, rate: int) -> None:
        self.rate, self.with_praat = rate, formants.has_praat()
        top_hz = top_frequency(None, rate)
        self.trajectory = TokenCepstra(
            MFCC, rate, f_max=min(5500, top_hz), n_frames=7, span=1.2, pitch_warp=0.2
        )
        self.middle = TokenCepstra(
            MFCC, rate, f_min=200, f_max=min(3500, top_hz), n_frames=3, span=0.5, n_cosines=1
        )
        band_hz = np.minimum(VOWEL_BAND_HZ, top_hz)
        self.band_pass = butter(2, band_hz, "bandpass", fs=rate)

    def __call__(self, tokens: Sequence[Clip], samples: np.ndarray) -> tuple[np.ndarray, ...]:
        excerpts = [Excerpt(samples, token.start, token.end) for token in tokens]
        spans, hertz = token_spans(tokens), np.full((len(tokens), 3), np.nan)
        if self.with_praat:
            hertz = formants.measure_formants(samples, self.rate, spans, [0.5]).hertz[:, 0]
        middles = self.middle(excerpts).frames[:, 1:]  # the first column is the duration
        prominence = np.array([self._prominence_db(samples, *span) for span in spans])
        return self.trajectory(excerpts).frames.numpy(), middles.numpy(), hertz, prominence

    def _prominence_db(self, samples: np.ndarray, start: float, end: float) -> float:
        quarter = (end - start) / 4
        times = (
            start - SURROUNDINGS_SECONDS,
            start + quarter,
            end - quarter,
            end + SURROUNDINGS_SECONDS,
        )
        first, inner_first, inner_last, last = (max(0, int(time * self.rate)) for time in times)
        power = lfilter(*self.band_pass, samples[first:last]) ** 2 + 1e-12
        return 10 * np.log10(
            power[inner_first - first : inner_last - first + 1].mean() / power.mean()
        )


def _stored(tokens: Sequence[Clip]) -> tuple[np.ndarray, ...]:
    means = np.stack([read_features(token).mean(0) for token in tokens])
    return means, means, np.full((len(tokens), 3), np.nan), np.zeros(len(tokens))


def _contexts(tokens: Sequence[Clip], info: AudioInfo) -> list[Context]:
    """Empty if the annotation cannot be read: it may just lie beside audio that a table lists."""
    try:
        grid = read_annotation(label_file_of(tokens[0]), info, tokens)
    except InputError:
        return [Context()] * len(tokens)
    return token_contexts(tokens, grid.interval_tiers())
