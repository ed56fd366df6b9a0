"""Step 1: where the speech is, and a vector for the voice in each fifth of a second of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.ndimage import binary_dilation
from torch import Tensor
from torch.nn.functional import normalize

from smp_speechbrain.dataio.spool import Spool
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.lobes.frames import Excerpt, SpeechFrames
from smp_speechbrain.lobes.vad import STEP, VAD_RATE, speech_steps

RATE = VAD_RATE
FRAME, FRAMES_A_BLOCK = 320, 10  # the background's frames are 20 ms apart
BLOCK = FRAME * FRAMES_A_BLOCK
BLOCKS_AT_ONCE = 200  # 40 s, and a whole number of the detector's steps
FEWEST_FRAMES = 3  # of speech, for a block to count
MARGIN_FRAMES = 3  # that the analysis window reaches beyond the speech


class Blocks(NamedTuple):
    """The T blocks that hold speech.

    places     [T] each block's number in the recording
    vectors    [T, D] scaled so that a value's variance within one voice is about 1
    weights    [T] the share of the block that is speech
    is_speech  for every frame of the recording
    """

    places: Tensor
    vectors: Tensor
    weights: Tensor
    is_speech: np.ndarray


def speech_blocks(
    spool: Spool, background: SpeakerSystem, on_progress: Callable[[float], Any]
) -> Blocks:
    """Go through the recording once. `on_progress` hears of each number of seconds that is done."""
    # The background's own detector would mute a speaker who is much louder than the rest.
    settings: dict[str, Any] = background.front_end.settings() | {"detector": None}
    front_end = SpeechFrames(**settings).to(background.front_end.anchor.device)
    n_blocks = -(-spool.n_samples // BLOCK)
    is_speech, weights = np.zeros(n_blocks * FRAMES_A_BLOCK, bool), torch.zeros(n_blocks)
    vectors = torch.empty(0)
    for first in range(0, n_blocks, BLOCKS_AT_ONCE):
        samples = spool.read(first * BLOCK, (first + BLOCKS_AT_ONCE) * BLOCK)
        seconds = len(samples) / RATE
        samples = np.pad(samples, (0, -len(samples) % BLOCK))
        heard = speech_steps(samples, RATE)[np.arange(0, len(samples), FRAME) // STEP] > 0
        if heard.any():
            own_vectors, own_weights = _described(samples, heard, front_end, background.model)
            if not len(vectors):
                vectors = torch.zeros(n_blocks, own_vectors.shape[1])
            is_speech[first * FRAMES_A_BLOCK :][: len(heard)] = heard
            vectors[first:][: len(own_vectors)] = own_vectors
            weights[first:][: len(own_weights)] = own_weights
        on_progress(seconds)
    places = (weights >= FEWEST_FRAMES / FRAMES_A_BLOCK).nonzero()[:, 0]
    vectors = vectors[places]
    return Blocks(places, _standardised_(vectors), weights[places], is_speech)


def _described(
    samples: np.ndarray, is_speech: np.ndarray, front_end: SpeechFrames, back_end: Any
) -> tuple[Tensor, Tensor]:
    """Each block's embedding in both bands, of length 1, and its share of speech."""
    # Silenced, music and noise between the words cannot set the level.
    near_speech = binary_dilation(is_speech, iterations=MARGIN_FRAMES).repeat(FRAME)
    batch = front_end([Excerpt((samples * near_speech)[:-1])])
    weights = batch.frame_weights * torch.from_numpy(is_speech).to(batch.frames.device)
    n_frames = batch.n_frames.new_full((len(samples) // BLOCK,), FRAMES_A_BLOCK)
    blocks = replace(batch, n_frames=n_frames, weights=weights)
    return normalize(back_end.embed_bands(blocks)).cpu(), blocks.sum(weights).cpu() / FRAMES_A_BLOCK


def _standardised_(vectors: Tensor) -> Tensor:
    """Neighbouring blocks mostly have one voice, so their differences show its variance."""
    if len(vectors) < 2:
        return vectors
    # Between vectors of length 1, half of the squared distance is 1 − cosine.
    cosine = torch.einsum("td,td->t", vectors[1:], vectors[:-1]).mean()
    variance = (1 - cosine).clamp(min=1e-6) / vectors.shape[1]
    return vectors.sub_(vectors.mean(0)).mul_(variance.rsqrt())
