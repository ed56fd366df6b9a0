"""What users wait for, on real speech: whole commands, scoring, and long or many files."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import torch

import smp_speechbrain as smp
from benchmarks.timing import agree, row, timed
from smp_speechbrain import corpora
from smp_speechbrain.dataio.praat import TextGrid, Tier
from smp_speechbrain.dataio.praat_writing import textgrid_text
from smp_speechbrain.dataio.synthetic import write_corpus
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.inference.storage import load_system
from smp_speechbrain.lobes.frames import Excerpt

SEVEN_SYSTEMS = "mfcc_gmm,mfcc_best,mfcc_warped,smp_paper,smp,mfcc_segment,smp_segment"
CLIPS_AT_ONCE = 100


class Run(NamedTuple):
    seconds: float
    gigabytes: float


def command(*words: object, release: str | None = None) -> Run:
    """`smp-speechbrain`, from its start to its end; or that of the `release` in a folder."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "smp_speechbrain", *map(str, words)],
            cwd=release,  # `-m` looks there first
            stdout=subprocess.DEVNULL,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            raise SystemExit(output.read().decode()[-2000:])
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    return Run(time.perf_counter() - start, usage.ru_maxrss * bytes_a_unit / 1e9)


def experiment(task: str, data: Path, *options: str, release: str | None = None):
    """The seconds that it takes in a new folder, and each system's clean accuracy."""
    with tempfile.TemporaryDirectory() as out:
        folders = f"--data_folder={data.resolve()}", f"--output_folder={out}"
        seconds = command(task, *folders, *options, release=release).seconds
        rows = json.loads(Path(out, "results.json").read_text())
    wanted = {"condition": "clean", "metric": "accuracy", "split": "test"}.items()
    return seconds, {own["system"]: own["value"] for own in rows if wanted <= own.items()}


def speakers(arguments: Namespace) -> Iterator[str]:
    if not (arguments.release and arguments.data):
        return
    run = partial(
        experiment, "speakers", arguments.data / "speechocean125", "--systems=smp_malcomx"
    )
    theirs, old = run(release=arguments.release)
    for name, options in (("defaults", []), ("`--background none`", ["--background=none"])):
        ours, new = run(*options)
        size = f"speechocean125, {name} ({new['smp_malcomx']:.1%} against {old['smp_malcomx']:.1%})"
        yield row("`speakers` with `smp_malcomx`", size, "0.2.0", ours, theirs)


def vowels(arguments: Namespace) -> Iterator[str]:
    """Without discriminative refinement, which 0.2.0 did not do by default."""
    if not (arguments.release and arguments.vowels):
        return
    options = f"--systems={SEVEN_SYSTEMS}", "--snrs=clean,10", "--unseen_snrs="
    ours, new = experiment("vowels", arguments.vowels, *options, "--mmi_epochs=0")
    theirs, old = experiment("vowels", arguments.vowels, *options, release=arguments.release)
    means = [np.mean(list(own.values())) for own in (new, old)]
    size = "seven systems, two noise levels ({:.1%} against {:.1%})".format(*means)
    yield row("`vowels`", size, "0.2.0", ours, theirs)


def features_of(system, clips) -> list[smp.Batch]:
    parts = (clips[at : at + CLIPS_AT_ONCE] for at in range(0, len(clips), CLIPS_AT_ONCE))
    return [system.features([Excerpt(system.read(clip)) for clip in part]) for part in parts]


def enrolled(system: SpeakerSystem, clips) -> SpeakerSystem:
    system.labels = sorted({clip.speaker for clip in clips})
    labels = torch.tensor([system.labels.index(clip.speaker) for clip in clips])
    batch = replace(smp.Batch.cat(features_of(system, clips)), labels=labels)
    system.gallery = system.model.enrol([batch])
    return system


def identification(arguments: Namespace) -> Iterator[str]:
    """librispeech_other's two-second clips among its 33 speakers, on the shipped background."""
    if not arguments.data:
        return
    train, test = (
        corpora.utterances(arguments.data / "librispeech_other" / side).splits[0].train
        for side in ("train", "test")
    )
    systems = {
        name: enrolled(shipped_background(name), train) for name in ("smp_malcomx", "smp_ubm")
    }
    batches, size = features_of(systems["smp_ubm"], test), f"{len(test)} clips"
    ours, theirs = (
        timed(lambda s=own: list(map(s.identify, batches)), 4) for own in systems.values()
    )
    yield row("Scoring with `smp_malcomx`", size, "`smp_ubm`", ours.seconds, theirs.seconds)
    if not arguments.embedding_source:
        return

    encoder, fused = (
        smp.PretrainedEmbedding(arguments.embedding_source),
        shipped_background("smp_ubm"),
    )
    fused.front_end = smp.EmbeddingFrames(fused.front_end, encoder)
    known = smp.Batch.cat(features_of(fused, train))
    names = sorted({clip.speaker for clip in train})
    known = replace(known, labels=torch.tensor([names.index(clip.speaker) for clip in train]))
    fused.model = smp.FusedBackEnd(smp.EmbeddingBackEnd().fit_batches([known]), fused.model)
    fused.labels, fused.gallery = names, fused.model.enrol([known])

    def from_files(system: SpeakerSystem) -> float:
        return timed(lambda: list(map(system.identify, features_of(system, test))), 4).seconds

    def read_and_embed() -> None:
        for clip in test:
            encoder(torch.from_numpy(fused.read(clip))[None])

    network, peer = timed(read_and_embed).seconds, "the embedding's network alone"
    yield row(
        "From file to decision, `smp_malcomx`",
        size,
        peer,
        from_files(systems["smp_malcomx"]),
        network,
    )
    yield row("From file to decision, `smp_fusion`", size, peer, from_files(fused), network)


def words(arguments: Namespace) -> Iterator[str]:
    """The first fold of Speech Commands. Refinement is left out, as it changes no model's size."""
    if not arguments.words:
        return
    split, seconds = corpora.word_corpus(arguments.words).splits[0], []
    with tempfile.TemporaryDirectory() as out:
        command("prepare", "words", arguments.words.resolve(), f"{out}/data")
        fold = min(Path(out, "data").rglob("train")).parent
        folders = f"--data_folder={fold}", f"--output_folder={out}/run"
        command("words", *folders, "--systems=mfcc_malcomx,mfcc_gmm", "--mmi_epochs=0")
        systems = [load_system(f"{out}/run/models/{name}") for name in ("mfcc_malcomx", "mfcc_gmm")]
    for system in systems:
        batches = features_of(system, split.test)
        seconds.append(timed(lambda s=system, b=batches: list(map(s.class_scores, b)), 4).seconds)
    yield row("Scoring with `mfcc_malcomx`", f"{len(split.test):,} words", "`mfcc_gmm`", *seconds)


def many_files(_: Namespace) -> Iterator[str]:
    """Synthetic sentences, each named on the command line, with one token in each."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = write_corpus(folder / "corpus", n_speakers=8, seconds=2.0)
        options = "--systems=smp", "--snrs=clean", "--unseen_snrs="
        command("vowels", f"--data_folder={corpus}", f"--output_folder={folder}/run", *options)
        sentence, grids = min(corpus.rglob("*.WAV")), []
        grid = TextGrid(0, soundfile.info(sentence).duration, [Tier("phones", [(0.5, 0.6, "iy")])])
        for number in range(2000):
            grids.append(folder / f"{number}.TextGrid")
            grids[-1].write_text(textgrid_text(grid))
            shutil.copy(sentence, grids[-1].with_suffix(".wav"))
        many, few = (
            command("classify", folder / "run/models/smp", *own, f"--csv={folder}/{len(own)}.csv")
            for own in (grids, grids[:200])
        )
        agree(len((folder / "2000.csv").read_text().splitlines()), 2001, 0, "The table's rows")
    yield row("`classify`", "2,000 named files", "200 of them", many.seconds, few.seconds)


def long_files(arguments: Namespace) -> Iterator[str]:
    """One reader's sentences over and over, for four hours. The last cell is the peak memory."""
    if not arguments.data:
        return
    corpus = arguments.data / "librispeech_other/audio"
    reader = min(corpus.iterdir())
    with tempfile.TemporaryDirectory() as folder:
        speech = np.concatenate([soundfile.read(own, dtype="int16")[0] for own in reader.iterdir()])
        with soundfile.SoundFile(f"{folder}/long.wav", "w", 16000, 1) as file:
            while missing := 4 * 3600 * 16000 - file.frames:
                file.write(speech[:missing])
        command("init", f"{folder}/identify")
        command("enroll", f"{folder}/identify", "reader", reader)
        sample = (arguments.data / "timit_sample").resolve()
        command(
            "anomalies",
            f"--data_folder={sample}",
            f"--output_folder={folder}/run",
            "--systems=detector",
        )
        for name, model in (("identify", "identify"), ("inspect", "run/models/detector")):
            run = command(name, f"{folder}/{model}", f"{folder}/long.wav")
            yield f"| `{name}` | four hours | | {run.seconds:.0f} s | | {run.gigabytes:.2f} GB |"
