"""How far a shipped speaker background can be trusted: strangers, damaged audio and other sounds.

    python tools/trust.py DATA [--system smp_malcomx] [--sounds ESC-10] [--development]

DATA holds timit_sample, speechocean125 and librispeech_other. With --development, held-out training
sentences and librispeech_dev stand in for the test data. docs/results.md describes the tables.
"""

import argparse
import io
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import torch

from smp_speechbrain import InputError, corpora
from smp_speechbrain.dataio import damage
from smp_speechbrain.dataio.audio import read_audio, read_recording
from smp_speechbrain.dataio.noise import add_noise
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.lobes.frames import Excerpt

RATE = 16000
N_GALLERIES = {1: 48, 3: 32, 8: 16, 20: 8}
STRANGERS_A_GALLERY = 24  # sentences
N_PAIRS = 150
WITH_A_VOICE = ("Baby cry", "Person sneeze")  # classes of ESC-10


class People(NamedTuple):
    """Each person's recordings to `enrol` from, and sentences of the `same` or `other` session."""

    enrol: dict[str, list[np.ndarray]]
    same: dict[str, list[np.ndarray]]
    other: dict[str, list[np.ndarray]]


def read_people(folder: Path, development: bool = False) -> People:
    def recordings(clips):
        found = defaultdict(list)
        for clip in {clip.source: clip for clip in clips}.values():
            found[clip.speaker].append(read_recording(clip, RATE))
        return dict(found)

    if (folder / "same").exists():
        sides = (corpora.utterances(folder / side) for side in ("train", "same", "test"))
        return People(*(recordings(side.splits[0].train) for side in sides))
    [split] = corpora.speaker_corpus(folder).splits
    train = recordings(split.train)
    if development:
        return People(*({k: v[part] for k, v in train.items()} for part in np.s_[:-1, -1:]), {})
    return People(train, recordings(split.test), {})


def with_beep(samples, generator):
    beep = np.sin(2 * np.pi * 1000 * np.arange(RATE // 2) / RATE)
    return np.concatenate([3 * np.abs(samples).max() * beep, samples])


def with_slam(samples, generator):
    slam = generator.standard_normal(RATE // 2) * np.exp(-np.arange(RATE // 2) / (0.06 * RATE))
    slam = damage.low_passed(slam, RATE, 1500, 2)
    return np.concatenate([samples, 10 * np.abs(samples).max() * slam / np.abs(slam).max()])


def with_noisy_pauses(samples, generator):
    """Nine times as much room noise as speech, 15 dB under the speech."""
    noise = damage.coloured_noise(9 * len(samples), RATE, np.random.default_rng(1))
    noise = np.roll(noise, generator.integers(len(noise))) * samples.std() / noise.std() / 10**0.75
    return np.concatenate([noise[: len(noise) // 2], samples, noise[len(noise) // 2 :]])


def in_a_room(samples, generator):
    """The same for everybody: an RT60 of 0.6 s, with as much echo as direct sound."""
    return damage.reverberated(samples, RATE, np.random.default_rng(1))


DAMAGE = {
    "none": lambda samples, _: samples,
    "beep": with_beep,
    "slam": with_slam,
    "noisy pauses": with_noisy_pauses,
    "telephone": lambda samples, _: damage.telephone(samples, RATE),
    "low-pass 2 kHz": lambda samples, _: damage.low_passed(samples, RATE, 2000),
    "reverberation": in_a_room,
    "10 dB white noise": lambda samples, own: add_noise(samples, own.standard_normal(RATE * 4), 10),
    "MP3 24 kbit/s": lambda samples, _: damage.compressed(samples, RATE, "mp3", 24),
}


def saved_as(samples, format):
    file = io.BytesIO()
    soundfile.write(file, 0.5 * samples / np.abs(samples).max(), RATE, format=format)
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]


def synthetic_sounds():
    """Tones, chords, sweeps, hum, clicks and noise."""
    generator, time = np.random.default_rng(0), np.arange(4 * RATE) / RATE
    for hertz in np.geomspace(60, 5000, 10):
        yield np.sin(2 * np.pi * hertz * time)
        yield np.sin(2 * np.pi * hertz * time) * (time % 0.5 < 0.25)
        yield np.sin(2 * np.pi * hertz * (time + time**2 / 20))
    for hertz in (50, 60, 100, 120, 150, 220):
        for decay in (0.5, 1, 2):
            yield sum(np.sin(2 * np.pi * k * hertz * time) / k**decay for k in range(1, 30))
    for period in (80, 160, 800, 4000, 16000, 64000):
        yield (np.arange(len(time)) % period == period // 2).astype(float)
    for _ in range(13):
        noise = damage.coloured_noise(len(time), RATE, generator)
        yield noise
        yield noise * (1 + np.sin(2 * np.pi * generator.uniform(1, 6) * time))


def features(system, recordings):
    return system.features([Excerpt(np.asarray(samples, np.float32)) for samples in recordings])


def sentences(system, by_person, names):
    """Everybody's sentences as one batch, labelled with the places of their `names`."""
    people = [names.index(name) for name, own in by_person.items() for _ in own]
    batch = features(system, [samples for own in by_person.values() for samples in own])
    return replace(batch, labels=torch.tensor(people))


def enrol_everybody(system, by_person):
    """The gallery of those who can be enrolled. Their names are left in `system.labels`."""
    for name in list(system.labels):
        system.remove(name)
    for name, recordings in by_person.items():
        try:
            system.enroll(name, features(system, recordings))
        except InputError as refusal:
            print(f"Not enrolled: {refusal}")
    return system.gallery, list(system.labels)


def labels(system, batch):
    parts = (batch.select(rows) for rows in torch.arange(len(batch)).split(32))
    return np.array([decision.label for part in parts for decision in system.identify(part)])


def stranger_rates(system, people, size, enrolled, n_galleries=None):
    """% of strangers' sentences named, and of the enrolled people's named rightly, by session."""
    names, generator = list(people.enrol), np.random.default_rng(size)
    gallery, members = enrolled
    sessions = {"same": people.same, "other": people.other}
    sessions = {session: sentences(system, own, names) for session, own in sessions.items() if own}
    found = defaultdict(list)
    for turn in range(n_galleries or N_GALLERIES[size]):
        rows = [turn % len(members)] if size == 1 else generator.permutation(len(members))[:size]
        system.gallery = gallery.select(torch.tensor(rows))
        system.labels = [members[row] for row in rows]
        for session, batch in sessions.items():
            truth = np.array(names)[batch.classes]
            own = np.flatnonzero(np.isin(truth, system.labels))
            if len(own):
                given = labels(system, batch.select(torch.from_numpy(own)))
                found[session].extend(given == truth[own])
        batch = sessions["same"]
        others = np.flatnonzero(~np.isin(np.array(names)[batch.classes], system.labels))
        others = torch.from_numpy(generator.permutation(others)[:STRANGERS_A_GALLERY])
        found["strangers"].extend(labels(system, batch.select(others)) != "unknown")
    system.gallery, system.labels = gallery, list(members)
    return {key: 100 * np.mean(values) for key, values in found.items()}


def damage_rates(system, people, kind, n_pairs=N_PAIRS):
    """% of enrolled people's damaged sentences named rightly and wrongly, and of pairs passed."""
    generator, names = np.random.default_rng(0), list(system.labels)
    damaged = {
        name: [DAMAGE[kind](samples, generator) for samples in people.same.get(name, [])]
        for name in names
    }
    batch = sentences(system, damaged, names)
    given, truth = labels(system, batch), np.array(names)[batch.classes]
    pairs = (batch.classes[:, None] < batch.classes).nonzero()
    pairs = pairs[generator.permutation(len(pairs))[:n_pairs]]
    passed = [system.compare(*map(batch.select, part.T))[1] for part in pairs.split(32)]
    return {
        "right": 100 * np.mean(given == truth),
        "wrong": 100 * np.mean((given != truth) & (given != "unknown")),
        "pairs": 100 * torch.cat(passed).float().mean().item(),
    }


def changed_labels(system, people, format):
    """% of everybody's sentences, strangers' too, whose label changes when saved in a format."""
    recordings = [samples for own in people.same.values() for samples in own][:300]
    before = labels(system, features(system, recordings))
    after = labels(system, features(system, [saved_as(own, format) for own in recordings]))
    return 100 * np.mean(before != after)


def sounds_taken_for_people(system, sounds):
    """The numbers of the sounds that get a name, and of those that can be enrolled."""
    named, enrolled = [], []
    for number, samples in enumerate(sounds):
        batch = features(system, [samples - samples.mean()])
        named += [number] * system.identify(batch)[0].known
        try:
            system.enroll("sound", batch)
        except InputError:
            continue
        system.remove("sound")
        enrolled.append(number)
    return named, enrolled


def report(system, folder, development, parts):
    people = read_people(folder, development)
    largest = 8 if len(people.enrol) < 21 else 20
    brief = {name: [np.concatenate(own)[: 3 * RATE]] for name, own in people.enrol.items()}
    print(f"\n{folder.name}: {sum(map(len, people.same.values()))} sentences of the same session")
    for title, enrolment in (("all", people.enrol), ("3 s", brief)) if "strangers" in parts else ():
        enrolled = enrol_everybody(system, enrolment)
        for size in (1, 3, largest):
            rates = stranger_rates(system, people, size, enrolled)
            print(f"  {size:2} enrolled from {title}:", show(rates), flush=True)
    enrol_everybody(system, dict(list(people.enrol.items())[:20]))
    for kind in DAMAGE if "damage" in parts else ():
        print(f"  {kind:18}", show(damage_rates(system, people, kind)), flush=True)
    if "formats" in parts:
        changes = {format: changed_labels(system, people, format) for format in ("MP3", "OGG")}
        print("  labels changed:", show(changes))


def show(rates):
    return "  ".join(f"{key} {value:5.1f}" for key, value in rates.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--system", default="smp_malcomx")
    parser.add_argument("--sounds", type=Path, help="a folder of ESC-10's clips, by class")
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--parts", default="strangers,damage,formats,sounds")
    arguments = parser.parse_args()
    system, parts = shipped_background(arguments.system), arguments.parts.split(",")
    librispeech = "librispeech_dev" if arguments.development else "librispeech_other"
    for name in ("timit_sample", "speechocean125", librispeech):
        report(system, arguments.data / name, arguments.development, parts)
    if "sounds" in parts:
        paths = sorted(arguments.sounds.rglob("*.ogg")) if arguments.sounds else []
        paths = [path for path in paths if not path.parent.name.endswith(WITH_A_VOICE)]
        sounds = [*(read_audio(path, RATE) for path in paths), *synthetic_sounds()]
        named, enrolled = sounds_taken_for_people(system, sounds)
        print(f"\nOf {len(sounds)} sounds, {len(named)} are named and {len(enrolled)} enrolled.")
        for number in sorted({*named, *enrolled}):
            print(" ", paths[number] if number < len(paths) else f"synthetic sound {number}")


if __name__ == "__main__":
    main()
