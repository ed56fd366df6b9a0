"""What surrounds a token in its recording: the noise, and the local long-term spectrum."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.lobes.speech import AUDIBLE, frame_energies

NOISE_FRAMES = 8
NOISE_QUANTILE = 0.15
PAUSE = 0.25  # of the loudest frame's energy; quiet frames above it are speech, not background

VOICE_HOP_SECONDS = 0.04
VOICE_GAP_SECONDS = 0.1  # speech this close to a token is coloured by it
VOICE_RANGE_DB = 15.0
VOICE_OVER_NOISE = 2.0
VOICE_FLOOR = 0.1  # of a bin's power, however high the noise estimate
HALF_CONFIDENCE_FRAMES = 10
TOKENS_AT_ONCE = 64

Analyser = Callable[[np.ndarray, np.ndarray], Tensor]
"""Power spectra [frames, bins] of a recording around the samples [frames]."""


def by_recording(excerpts: Sequence[Excerpt]) -> list[tuple[np.ndarray, list[int]]]:
    """Each recording, and the places of its excerpts."""
    places = defaultdict(list)
    for i, excerpt in enumerate(excerpts):
        places[id(excerpt.samples)].append(i)
    return [(excerpts[own[0]].samples, own) for own in places.values()]


def noise_spectrum(analyse: Analyser, samples: np.ndarray, window: int, rate: int) -> Tensor:
    """The mean power [bins] of the quietest frames. It is zero if there is no pause."""
    hop, half = rate // 100, window // 2
    n_frames = max(1, (len(samples) - 2 * half) // hop)
    energy = frame_energies(samples, half, n_frames, hop, rate)
    order = np.argsort(np.where(energy >= AUDIBLE * energy.max(), energy, np.inf))
    quiet = order[(np.linspace(0, NOISE_QUANTILE, NOISE_FRAMES) * n_frames).astype(int)]
    has_pause = bool(energy[quiet].mean() < PAUSE * energy.max())
    return analyse(samples, half + hop * quiet).mean(0) * has_pause


def voice_spectra(
    analyse: Analyser,
    samples: np.ndarray,
    times: np.ndarray,
    noise: Tensor,
    seconds: float,
    rate: int,
) -> tuple[Tensor, Tensor]:
    """The typical power [tokens, bins] of the other speech within `seconds` of each token.

    `times` [tokens, 2] are their starts and ends. Also returns the confidence in each
    spectrum [tokens]: 0 with no other speech, and near 1 with some seconds of it.
    """
    grid = (
        np.arange(max(1, round(len(samples) / rate / VOICE_HOP_SECONDS))) + 0.5
    ) * VOICE_HOP_SECONDS
    spectra, counts = [], []
    for part in np.split(times, range(TOKENS_AT_ONCE, len(times), TOKENS_AT_ONCE)):
        distances = np.maximum(part[:, :1] - grid, grid - part[:, 1:])
        used = np.flatnonzero((distances <= seconds).any(0))
        used = used if len(used) else np.zeros(1, int)
        power = analyse(samples, (grid[used] * rate).round().astype(int))
        distance = torch.from_numpy(distances[:, used]).to(power.device)
        energy = power.sum(1) * (distance <= seconds)
        least = energy.amax(1, keepdim=True) * 10 ** (-VOICE_RANGE_DB / 10)
        speech = energy > least.clamp(min=VOICE_OVER_NOISE * noise.sum())
        speech = (speech & (distance > VOICE_GAP_SECONDS)).to(power)
        counts.append(speech.sum(1))
        spectra.append((speech @ (power + 1e-30).log() / counts[-1].clamp(min=1)[:, None]).exp())
    voice, count = torch.cat(spectra), torch.cat(counts)
    return (voice - noise).maximum(VOICE_FLOOR * voice), count / (count + HALF_CONFIDENCE_FRAMES)
