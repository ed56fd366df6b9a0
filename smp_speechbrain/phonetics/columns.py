"""What is known of each token apart from its classification, as the columns of a table."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.phonetics.context import Context
from smp_speechbrain.phonetics.formants import measure_formants, measure_pitch

PERCENTS = (20, 35, 50, 65, 80)  # of a vowel's duration


def context_columns(token: Clip, context: Context) -> dict[str, Any]:
    """The word, the neighbouring phones, and the duration in seconds."""
    assert token.end is not None
    return {
        "word": context.word,
        "previous_phone": context.previous_phone,
        "next_phone": context.next_phone,
        "duration": round(token.end - token.start, 6),
    }


def praat_columns(
    tokens: Sequence[Clip], samples: np.ndarray, rate: int
) -> dict[Clip, dict[str, Any]]:
    """F0_20 to F3_80 and formant_ceiling in Hz, for tokens of one signal. None is not measured."""
    names = [f"F{number}_{percent}" for number in range(4) for percent in PERCENTS]
    points, columns = [percent / 100 for percent in PERCENTS], {}
    for own in by_speaker(tokens):
        spans = token_spans(own)
        formants = measure_formants(samples, rate, spans, points)
        pitch = measure_pitch(samples, rate, spans, points)
        rows = np.concatenate([pitch[:, None], formants.hertz.transpose(0, 2, 1)], 1)
        for token, row in zip(own, rows.reshape(len(own), -1).tolist(), strict=True):
            values = dict(zip(names, map(rounded_hertz, row), strict=True))
            columns[token] = values | {"formant_ceiling": formants.ceiling_hz}
    return columns


def token_spans(tokens: Sequence[Clip]) -> np.ndarray:
    """Seconds [tokens, (start, end)]."""
    return np.array([(token.start, token.end) for token in tokens], float)


def rounded_hertz(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 1)
