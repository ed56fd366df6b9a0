"""Where an isolated word starts and ends, in a recording that may also hold noise and clicks."""

import numpy as np

from smp_speechbrain.lobes.speech import (
    LEVEL_RANGE_DB,
    Speech,
    find_speech,
    frame_energies,
    peak_energy,
)
from smp_speechbrain.mixture.module import Configured, require_at_least

NOISE_QUANTILE = 0.1
ABOVE_NOISE_DB = 6.0
LEAST_RANGE_DB = 15.0  # a recording that is all word has no noise to measure
LEAST_SHARE = 0.3  # of the strongest burst; a weaker one far from it is a click or a breath


class WordDetector(Configured):
    """Marks one stretch of a recording as the word. Give it to `SpeechFrames` as the `detector`.

    A frame is loud if it is near the peak and above the recording's noise. Loud frames form bursts,
    and the word runs from the first strong burst to the last, so a phrase keeps its pauses.

    Arguments
    ---------
    pause_seconds : float, default 0.2
        The longest quiet within a burst, such as the closure of a stop.
    margin_seconds : float, default 0.08
        Kept on either side of the word. It holds weak consonants, and some silence.

    >>> time = np.arange(16000) / 16000
    >>> word, click = (time > 0.5) & (time < 0.8), time < 0.01
    >>> samples = (np.sin(5000 * time) * (word + click)).astype(np.float32)
    >>> is_word = WordDetector().find(samples, 0, 100, 160, 16000, 30).is_speech
    >>> np.flatnonzero(is_word)[[0, -1]].tolist()
    [42, 88]
    """

    def __init__(self, pause_seconds: float = 0.2, margin_seconds: float = 0.08) -> None:
        super().__init__()
        require_at_least(0.0, pause_seconds=pause_seconds, margin_seconds=margin_seconds)
        self.pause_seconds, self.margin_seconds = pause_seconds, margin_seconds

    def find(
        self,
        samples: np.ndarray,
        first: int,
        n_frames: int,
        hop: int,
        rate: int,
        range_db: float | None,
    ) -> Speech:
        """Of frames centred `hop` apart from sample `first`, those of the word."""
        energies = frame_energies(samples, first, n_frames, hop, rate)
        decibels = 10 * np.log10(energies)
        peak = 10 * np.log10(peak_energy(energies))
        above_noise = np.quantile(decibels, NOISE_QUANTILE) + ABOVE_NOISE_DB
        range_db = LEVEL_RANGE_DB if range_db is None else range_db
        threshold = max(peak - range_db, min(above_noise, peak - LEAST_RANGE_DB))

        loud = np.flatnonzero(decibels >= threshold)
        is_pause = (np.diff(loud) - 1) * hop > self.pause_seconds * rate
        bursts = np.split(loud, np.flatnonzero(is_pause) + 1)
        strengths = np.array([(decibels[burst] - threshold).sum() for burst in bursts])
        strong = np.flatnonzero(strengths >= LEAST_SHARE * strengths.max())
        margin = round(self.margin_seconds * rate / hop)
        word = slice(max(0, bursts[strong[0]][0] - margin), bursts[strong[-1]][-1] + 1 + margin)

        is_word = np.zeros(n_frames, bool)
        is_word[word] = True
        return Speech(find_speech(energies[word], range_db).gain, is_word, {})
