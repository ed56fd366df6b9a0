"""Simulated uses of a speaker model, on which a background is calibrated.

In a scene, a dozen people are enrolled and tested in one random channel, as colleagues would be in
one office. Audiobook readers each have their own microphone, which would make strangers too easy to
tell. So some people in a scene are doubles: another's reader, played faster or slower, who has a
different voice in the same room.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smp_speechbrain.dataio import damage
from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.experiments.features import Degradation

N_READERS, N_DOUBLES = 9, 4
SPEEDS = (0.95, 1.0, 1.0, 1.0, 1.1, 1.2)
DOUBLE_SPEEDS = (1.06, 1.16)  # the range of a double's speed, relative to the original's
ENROLMENT_SECONDS = (2, 3, 3, 6, 12, 24, 30)
TEST_SECONDS = (1, 2, 2, 3, 3, 3, 5, 12)
N_TESTS = 3  # of each person; the last is from another session, if the reader has one
SHORTEST_SECONDS = 1.0

# The share of scenes in which
ELSEWHERE = 0.2  # people were enrolled in another channel
NARROW = 0.25  # the tests come over a narrow line, and in half of those the enrolments too


@dataclass(frozen=True)
class Scene:
    """Clips to `enrol` and to `test`, labelled with their people's numbers from 0.

    `damage` gives each clip its person's speed and its channel. `readers` has each person's real
    speaker, whom a double shares.
    """

    enrol: list[Clip]
    test: list[Clip]
    readers: list[str]
    damage: Degradation


def scenes(
    clips: Sequence[Clip], duration: Callable[[Clip], float], count: int, seed: int
) -> Iterator[Scene]:
    """Scenes drawn from these speakers. The recordings in one folder are taken as one session."""
    readers = []
    for own in by_speaker(clips):
        sessions = defaultdict(list)
        for clip in own:
            sessions[Path(clip.source).parent].append(clip)
        readers.append(sorted(sessions.values(), key=len, reverse=True))
    for number in range(count):
        yield _scene(readers, duration, (seed, number))


def _scene(
    all_readers: list[list[list[Clip]]], duration: Callable[[Clip], float], seed: tuple[int, int]
) -> Scene:
    generator = np.random.default_rng(seed)
    chosen = generator.permutation(len(all_readers))[:N_READERS]
    people = [(all_readers[i], float(generator.choice(SPEEDS))) for i in chosen]
    people += [
        (sessions, speed * generator.uniform(*DOUBLE_SPEEDS) ** (-1 if speed > 1 else 1))
        for sessions, speed in people[:N_DOUBLES]
    ]

    def stretches(session: list[Clip], seconds: float, name: str, person: int) -> Iterator[Clip]:
        """So many seconds, from recordings that the scene has not used yet."""
        for i in generator.permutation(len(session)):
            clip = session[i]
            if seconds < SHORTEST_SECONDS:
                return
            if clip.id not in used and duration(clip) >= SHORTEST_SECONDS:
                used.add(clip.id)
                length = min(seconds, duration(clip))
                start = clip.start + round(generator.uniform(0, duration(clip) - length), 2)
                id = f"{name} {person} {clip.id}"
                yield replace(clip, id=id, label=str(person), start=start, end=start + length)
                seconds -= length

    enrol: list[Clip] = []
    test: list[Clip] = []
    for person, (sessions, _) in enumerate(people):
        used: set[str] = set()
        enrol += stretches(sessions[0], generator.choice(ENROLMENT_SECONDS), "enrol", person)
        for take in range(N_TESTS):
            session = sessions[-1] if take == N_TESTS - 1 else sessions[0]
            test += [*stretches(session, generator.choice(TEST_SECONDS), "test", person)][:1]

    is_elsewhere, narrowness = generator.uniform() < ELSEWHERE, generator.uniform()

    def apply(samples: np.ndarray, rate: int, id: str) -> np.ndarray:
        side, person, _ = id.split(" ", 2)
        is_enrolment = side == "enrol"
        samples = damage.sped_up(samples, rate, people[int(person)][1])
        place = np.random.default_rng([*seed, 1 + (is_enrolment and is_elsewhere)])
        samples = _any_place(samples, rate, place)
        if narrowness < (NARROW / 2 if is_enrolment else NARROW):
            samples = damage.any_narrow_line(samples, rate, np.random.default_rng([*seed, 3]))
        return samples

    readers = [sessions[0][0].speaker for sessions, _ in people]
    return Scene(enrol, test, readers, Degradation(("scene", seed), apply))


def _any_place(samples: np.ndarray, rate: int, generator: np.random.Generator) -> np.ndarray:
    """The recording as it is, or with any microphone, or in any channel."""
    kind = generator.choice(3, p=(0.2, 0.3, 0.5))
    if kind == 0:
        return samples
    return (damage.any_microphone if kind == 1 else damage.any_channel)(samples, rate, generator)
