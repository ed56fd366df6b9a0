"""Conversations that are assembled from people's separate recordings, with the true turns.

Nobody speaks over anybody else, and each person keeps their own room and microphone. Both make
these easier than a real conversation.
"""

from typing import NamedTuple

import numpy as np

RATE = 16000
TURN_SECONDS = (1.0, 8.0)
LONGEST_GAP_SECONDS = 0.6  # half of the turns follow the last one with no gap at all
FRAME = RATE // 100
SPEECH_RANGE_DB = 30  # under the peak; a turn starts and ends with a frame as loud as that


class Conversation(NamedTuple):
    """The `samples`, and each turn's start, end (in seconds) and speaker."""

    samples: np.ndarray
    turns: list[tuple[float, float, str]]

    @property
    def speakers(self) -> list[str]:
        return sorted({speaker for _, _, speaker in self.turns})


def conversations(
    people: dict[str, list[np.ndarray]], count: int, seed: int = 0, sizes=(2, 3, 4, 5)
):
    """`count` conversations among random people, whose number goes round the `sizes`."""
    generator = np.random.default_rng(seed)
    for number in range(count):
        names = generator.choice(sorted(people), sizes[number % len(sizes)], replace=False)
        yield assemble({str(name): people[name] for name in names}, generator)


def assemble(people: dict[str, list[np.ndarray]], generator: np.random.Generator) -> Conversation:
    """People take turns at random, until fewer than two of them have any speech left."""
    waiting = {name: _turns(recordings, generator) for name, recordings in people.items()}
    parts, turns, position, last = [], [], 0, None
    while others := [name for name, own in waiting.items() if own and name != last]:
        last = others[generator.integers(len(others))] if len(people) > 1 else None
        speaker = last or others[0]
        gap = round(RATE * max(0.0, generator.uniform(-LONGEST_GAP_SECONDS, LONGEST_GAP_SECONDS)))
        speech = waiting[speaker].pop(0)
        parts += [np.zeros(gap, np.float32), speech]
        turns.append(((position + gap) / RATE, (position + gap + len(speech)) / RATE, speaker))
        position += gap + len(speech)
    return Conversation(np.concatenate(parts), turns)


def _turns(recordings: list[np.ndarray], generator: np.random.Generator) -> list[np.ndarray]:
    """One person's speech, at the same level as everybody's, cut into turns of random length."""
    speech = np.concatenate([_trimmed(own, _loud_power(own)) for own in recordings])
    speech = (0.05 * speech / speech.std()).astype(np.float32)
    least_power, turns = _loud_power(speech), []
    while len(speech):
        size = round(RATE * generator.uniform(*TURN_SECONDS))
        turn, speech = _trimmed(speech[:size], least_power), speech[size:]
        if len(turn) >= RATE * TURN_SECONDS[0]:
            turns.append(turn)
    return turns


def _powers(samples: np.ndarray) -> np.ndarray:
    return samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME).var(1)


def _loud_power(samples: np.ndarray) -> float:
    return float(np.quantile(_powers(samples), 0.98)) * 10 ** (-SPEECH_RANGE_DB / 10)


def _trimmed(samples: np.ndarray, least_power: float) -> np.ndarray:
    loud = np.flatnonzero(_powers(samples) >= least_power)
    return samples[loud[0] * FRAME : (loud[-1] + 1) * FRAME] if len(loud) else samples[:0]
