"""Training, features and whole commands."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.fft
import torch
from sklearn.mixture import GaussianMixture as SklearnMixture
from speechbrain.lobes.features import MFCC, Fbank
from speechbrain.utils.epoch_loop import EpochCounter
from speechbrain.utils.train_logger import FileTrainLogger

import smp_speechbrain as smp
from benchmarks.timing import agree, clustered, row, smooth_sequences, timed
from smp_speechbrain.brains.checkpoints import AtomicCheckpointer
from smp_speechbrain.dataio.synthetic import write_corpus


def smp_training(_: Namespace) -> Iterator[str]:
    """Two different models, so the check is that ours classifies no worse."""

    def baseline(cepstra: np.ndarray, labels: np.ndarray) -> list[SklearnMixture]:
        peer = partial(SklearnMixture, 16, covariance_type="diag", max_iter=20, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            return [peer().fit(cepstra[labels == label]) for label in range(9)]

    for n_tokens in (2_000, 30_000):
        generator, labels = torch.Generator().manual_seed(0), torch.arange(2 * n_tokens) % 9
        formants = torch.rand(9, 3, generator=generator)[labels] * 20
        formants += torch.randn(formants.shape, generator=generator)
        spectra = 3 * torch.exp(-((torch.arange(20) - formants[..., None]) ** 2) / 4).sum(1)
        spectra += 0.5 * torch.randn(spectra.shape, generator=generator)
        cepstra = scipy.fft.dct(spectra.numpy(), norm="ortho")[:, 1:13]
        train, test = slice(n_tokens), slice(n_tokens, None)
        ours = timed(partial(smp.SMPClassifier().fit, spectra[train], labels[train], 4))
        theirs = timed(partial(baseline, cepstra[train], labels[train].numpy()))
        their_choice = np.argmax([model.score_samples(cepstra[test]) for model in theirs.result], 0)
        choices = ours.result(spectra[test]).argmax(1).numpy(), their_choice
        own, other = ((choice == labels[test].numpy()).mean() for choice in choices)
        agree(min(own, other), other, 0.03, "Vowel accuracy")
        yield row(
            "Training `smp`",
            f"{n_tokens:,} tokens",
            "scikit-learn, the paper's baseline",
            ours.seconds,
            theirs.seconds,
        )


def features(arguments: Namespace) -> Iterator[str]:
    """The bases differ, so the check is on the log-mel spectrum under both."""
    for n_rows, seconds, n_mels, n_out in ((1, 3, 40, 20), (32, 3, 40, 20), (8, 30, 80, 40)):
        wavs = torch.randn(n_rows, 16000 * seconds, device=arguments.device)
        own = smp.SMPFeatures(n_mels=n_mels, n_atoms=n_out).to(arguments.device)
        peer = MFCC(deltas=False, context=False, n_mels=n_mels, n_mfcc=n_out).to(arguments.device)
        agree(own.spectrum(wavs)[..., 20:], Fbank(n_mels=n_mels)(wavs)[..., 20:], 0.05, "Log-mel")
        ours, theirs = (timed(partial(lobe, wavs)).seconds for lobe in (own, peer))
        yield row(
            "`SMPFeatures`",
            f"{n_rows} × {seconds} s, {n_mels} bands",
            "SpeechBrain's `MFCC`",
            ours,
            theirs,
        )


def brain(arguments: Namespace) -> Iterator[str]:
    """With a checkpointer and a logger."""

    def through_brain(model: torch.nn.Module, batches: list[smp.Batch]) -> torch.Tensor:
        with tempfile.TemporaryDirectory() as folder:
            hparams = {"tolerance": 0.0, "train_logger": FileTrainLogger(Path(folder, "log"))}
            trainer = smp.EMBrain(
                {"model": model}, None, hparams, {"device": device}, AtomicCheckpointer(folder)
            )
            trainer.fit(EpochCounter(10), batches, progressbar=False)
        return model.history

    device = "cuda:0" if arguments.device == "cuda" else arguments.device
    cases = {
        "GMM, 20,000 frames": (
            smp.GaussianMixture(32),
            smp.Batch.from_rows,
            clustered(20_000, 39, 32),
            1,
        ),
        "GMM, 400,000 frames": (
            smp.GaussianMixture(128),
            smp.Batch.from_rows,
            clustered(400_000, 39, 128),
            20,
        ),
        "MALCOM X, 30,000 frames": (
            smp.MalcomX(),
            smp.Batch.from_padded,
            smooth_sequences(100, 300, 20),
            2,
        ),
    }
    for name, (model, pack, data, n_batches) in cases.items():
        batches = [pack(part.to(device)) for part in data.chunk(n_batches)]
        theirs = timed(partial(model.fit_batches, batches, 10, 0.0))
        history = model.history
        ours = timed(partial(through_brain, model, batches))
        agree(ours.result[-1], history[-1], 1e-2, name)
        yield row("Training through a Brain", name, "`fit`", ours.seconds, theirs.seconds)


def speakers_command(corpus: Path | str, *options: str, processes: int = 0) -> dict:
    """Run `speakers` in a new folder, and return its accuracy row."""
    launch = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={processes}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [
                sys.executable,
                *launch * bool(processes),
                "-m",
                "smp_speechbrain",
                "speakers",
                f"--data_folder={corpus}",
                f"--output_folder={folder}",
                *options,
            ],
            env=os.environ | ({"OMP_NUM_THREADS": "1"} if processes else {}),
            check=True,
            capture_output=True,
        )
        return json.loads(Path(folder, "results.json").read_text())[0]


def command(arguments: Namespace) -> Iterator[str]:
    """From the start of each process to its end. Ours must be no less accurate."""
    if arguments.data is None:
        return
    corpus = arguments.data / "speechocean125"
    script = [sys.executable, str(Path(__file__).with_name("user_script.py")), corpus]
    theirs = timed(partial(subprocess.check_output, script, text=True))
    accuracy = float(theirs.result)
    ours = timed(partial(speakers_command, corpus, "--systems=mfcc_ubm"))
    agree(min(ours.result["value"], accuracy), accuracy, 0.01, "Speaker accuracy")
    size = f"speechocean125 ({ours.result['value']:.1%} against {accuracy:.1%})"
    yield row("`speakers` with `mfcc_ubm`", size, "a user's script", ours.seconds, theirs.seconds)


def processes(_: Namespace) -> Iterator[str]:
    """The training time that results.json reports, with one thread in each process."""
    with tempfile.TemporaryDirectory() as folder:
        corpus = write_corpus(Path(folder, "corpus"), n_speakers=80)
        options = "--systems=mfcc_ubm", "--background=none", "--number_of_epochs=8", "--tolerance=0"
        one, two = (speakers_command(corpus, *options, processes=n) for n in (1, 2))
    agree(one["value"], two["value"], 0.01, "Speaker accuracy")
    yield row(
        "Training in two processes",
        "`mfcc_ubm`, 80 speakers",
        "one process",
        two["train_seconds"],
        one["train_seconds"],
    )
