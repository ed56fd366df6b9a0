"""Diarization errors on assembled conversations, and the time and memory that an hour takes.

    python -m tools.diarization CORPUS [--model MODEL] [--embedding_source SOURCE] [--hours 1]

CORPUS is librispeech_other, timit_sample, or librispeech_dev for choosing settings. MODEL is
emptied in memory; by default it is the one that `init` writes. With a source, the usual clustering
of that embedding is measured instead. docs/results.md describes the table.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
import torch
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.identification import IdentificationErrorRate
from scipy.cluster.hierarchy import fcluster, linkage

from smp_speechbrain import Batch, PretrainedEmbedding, corpora
from smp_speechbrain.dataio.audio import read_audio
from smp_speechbrain.inference.diarization import diarize
from smp_speechbrain.inference.diarization.blocks import BLOCK, FRAME
from smp_speechbrain.inference.diarization.turns import turns_of
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.inference.storage import load_system, save_system
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.lobes.vad import STEP, speech_steps
from tools.conversations import RATE, conversations
from tools.trust import read_people

COLLAR_SECONDS = 0.25
WINDOW_BLOCKS, HOP_BLOCKS = 8, 3  # the baseline's windows of 1.6 s, 0.6 s apart
DISTANCES = (0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)  # at which the baseline may stop merging


def scored(metric, talks, found):
    """Each conversation's missed, falsely heard and confused seconds, and its seconds of speech."""

    def annotation(turns):
        made = Annotation()
        for start, end, label in turns:
            made[Segment(start, end)] = label
        return made

    rows = []
    for talk, turns in zip(talks, found, strict=True):
        whole, scores = (
            Timeline([Segment(0, len(talk.samples) / RATE)]),
            metric(collar=COLLAR_SECONDS),
        )
        scores(annotation(talk.turns), annotation(turns), uem=whole)
        rows.append([scores[k] for k in ("missed detection", "false alarm", "confusion", "total")])
    return np.array(rows)


def report(title, talks, found):
    """The pooled rate, with a 95% interval from resampling the conversations."""
    rows = scored(DiarizationErrorRate, talks, found)
    draws = rows[np.random.default_rng(0).integers(len(rows), size=(2000, len(rows)))].sum(1)
    low, high = 100 * np.quantile(draws[:, :3].sum(1) / draws[:, 3], [0.025, 0.975])
    counts = [len({label for *_, label in turns}) for turns in found]
    right = np.mean([n == len(talk.speakers) for n, talk in zip(counts, talks, strict=True)])
    rate = 100 * rows[:, :3].sum() / rows[:, 3].sum()
    print(f"{title:50}{rate:5.1f} [{low:.1f}, {high:.1f}]  count right: {right:.0%}", flush=True)


def with_only(system, recordings):
    """The system with these people enrolled, and nobody else."""
    for name in list(system.labels):
        system.remove(name)
    for name, own in recordings.items():
        system.enroll(name, Batch.cat([system.features([Excerpt(samples)]) for samples in own]))
    return system


def remember_features(system):
    """Each conversation is diarized three times, and a network need hear each voice only once."""
    compute, known = system.features, {}

    def features(excerpts):
        [excerpt] = excerpts
        if (key := hash(excerpt.samples.tobytes())) not in known:
            known[key] = compute(excerpts)
        return known[key]

    system.features = features


def measure_model(system, enrolment, talks, title):
    with_only(system, {})
    report(f"{title}, nobody enrolled", talks, [diarize(system, t.samples, RATE)[0] for t in talks])
    counted = [diarize(system, t.samples, RATE, len(t.speakers)).turns for t in talks]
    report(f"{title}, nobody enrolled, count given", talks, counted)
    everybody, names, named = with_only(system, enrolment).gallery, list(system.labels), []
    for talk in talks:
        rows = torch.tensor([names.index(name) for name in talk.speakers])
        system.gallery, system.labels = everybody.select(rows), talk.speakers
        named.append(diarize(system, talk.samples, RATE).turns)
    report(f"{title}, everyone enrolled", talks, named)
    only_named = [[turn for turn in turns if turn.label in names] for turns in named]
    unnamed, _, misnamed, total = scored(IdentificationErrorRate, talks, only_named).sum(0)
    print(f"  speech with no name: {unnamed / total:.1%}, with a wrong one: {misnamed / total:.1%}")


def without_scraps(vectors, labels):
    """Every window goes to the closest cluster, of those that have three windows or more."""
    kept = np.flatnonzero(np.bincount(labels) >= min(3, np.bincount(labels).max()))
    means = torch.stack([vectors[labels == own].mean(0) for own in kept])
    return torch.cosine_similarity(vectors[:, None], means, dim=2).argmax(1).numpy()


def one_chapter_each(corpus):
    """Each reader's recordings in test/, from the first chapter that they have there."""
    clips = corpora.utterances(corpus / "test").splits[0].train
    chapters, found = {}, defaultdict(list)
    for source, speaker in sorted({clip.source: clip.speaker for clip in clips}.items()):
        chapter = Path(source).stem.split("-")[1]
        if chapters.setdefault(speaker, chapter) == chapter:
            found[speaker].append(read_audio(source, RATE))
    return found


def measure_baseline(encoder, enrolment, talks, title):
    """Average-linkage clustering of sliding windows, with our speech detector and turn rules."""
    starts = [torch.from_numpy(own[0][None, : 2 * RATE]) for own in enrolment.values()]
    centre = torch.cat([encoder(own) for own in starts]).mean(0)  # what all voices share
    found = {stop: [] for stop in (*DISTANCES, "count given")}
    for talk in talks:
        samples = talk.samples[: len(talk.samples) // BLOCK * BLOCK]
        is_speech = speech_steps(samples, RATE)[np.arange(0, len(samples), FRAME) // STEP] > 0
        places = np.flatnonzero(is_speech.reshape(-1, BLOCK // FRAME).mean(1) >= 0.3)
        speech = torch.from_numpy(samples.reshape(-1, BLOCK)[places])
        windows = speech.flatten().unfold(0, WINDOW_BLOCKS * BLOCK, HOP_BLOCKS * BLOCK)
        vectors = torch.cat([encoder(part) for part in windows.split(16)]) - centre
        tree = linkage(vectors.numpy(), "average", "cosine")
        nearest = (np.arange(len(places)) + 0.5 - WINDOW_BLOCKS / 2) / HOP_BLOCKS
        nearest = nearest.round().astype(int).clip(0, len(vectors) - 1)
        for stop, turns in found.items():
            rule = (stop, "distance") if stop in DISTANCES else (len(talk.speakers), "maxclust")
            labels = fcluster(tree, *rule)
            labels = without_scraps(vectors, labels) if stop in DISTANCES else labels
            labels = list(map(str, labels[nearest]))
            turns.append(turns_of(is_speech, places, labels, len(samples) / RATE))
    for stop, turns in found.items():
        report(f"{title}, embedding clustered, {stop}", talks, turns)


def measure_speed(system, people, hours):
    """The whole command, from its start, on a FLAC file in which five people talk on and on."""
    five = dict(itertools.islice(people.other.items(), 5))
    script = (
        "import resource, sys; from smp_speechbrain.cli import main; main(); print(f'peak memory: "
        "{resource.getrusage(0).ru_maxrss / 2**20:.2f} GB', file=sys.stderr)"
    )
    with tempfile.TemporaryDirectory() as folder:
        save_system(with_only(system, {name: people.enrol[name] for name in five}), f"{folder}/m")
        with soundfile.SoundFile(f"{folder}/talk.flac", "w", RATE, 1) as file:
            for talk in conversations(five, 10_000, sizes=(5,)):
                if (missing := round(hours * 3600 * RATE) - file.frames) <= 0:
                    break
                file.write(talk.samples[:missing])
        command = ["diarize", f"{folder}/m", f"{folder}/talk.flac", "--allow_code"]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", script, *command], stdout=subprocess.DEVNULL)
        print(f"{hours:g} h took {time.perf_counter() - start:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--embedding_source")
    parser.add_argument("--conversations", type=int, default=40)
    parser.add_argument("--hours", type=float, help="measure only the speed, on so long a file")
    options = parser.parse_args()
    people, system = read_people(options.corpus), shipped_background("smp_malcomx")
    if options.model:
        system = load_system(options.model, allow_code=True)
    if options.hours:
        return measure_speed(system, people, options.hours)
    remember_features(system)
    if people.other:
        sets = {
            "same session": (people.enrol, people.same),
            "another session": (people.enrol, one_chapter_each(options.corpus)),
            "changing sessions": (people.enrol, people.other),
        }
    else:  # two test sentences make no conversation, so the sides change places
        sets = {"one room": (people.same, people.enrol)}
    for title, (enrolment, speech) in sets.items():
        talks = list(conversations(speech, options.conversations))
        if options.embedding_source:
            measure_baseline(PretrainedEmbedding(options.embedding_source), enrolment, talks, title)
        else:
            measure_model(system, enrolment, talks, title)


if __name__ == "__main__":
    main()
