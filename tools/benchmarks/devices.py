"""This package on a GPU, against itself on the same machine's CPU."""

import copy
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch

import smp_speechbrain as smp
from benchmarks.timing import agree, clustered, our_iteration, row, smooth_sequences, timed


class Case(NamedTuple):
    """`work(module, data)` gives a tensor that both devices must reach within `tolerance`."""

    name: str
    size: str
    module: torch.nn.Module
    data: Any
    work: Callable[[Any, Any], torch.Tensor]
    tolerance: float


def objective(model: Any, batch: smp.Batch) -> torch.Tensor:
    """One EM iteration's objective, in nats a frame."""
    return our_iteration(model, batch)["history"][-1]


def best_scores(model: Any, batch: smp.Batch) -> torch.Tensor:
    """Near ties may put other speakers at the end of a shortlist, so only the best counts."""
    return model.class_scores(batch).amax(1) / batch.n_frames


def em_cases() -> Iterator[Case]:
    for covariance, sizes in (
        ("diagonal", (20_000, 20, 32)),
        ("diagonal", (1_000_000, 60, 512)),
        ("full", (400_000, 96, 32)),
    ):
        batch = smp.Batch.from_rows(clustered(*sizes))
        mixture = smp.GaussianMixture(sizes[2], covariance).fit(batch.frames[:20_000], max_iter=1)
        size = "{:,} × {} × {}".format(*sizes)
        yield Case(f"EM iteration, {covariance}", size, mixture, batch, objective, 1e-3)

    for n_sequences in (20, 1000):
        feats = smooth_sequences(n_sequences, 300, 20)
        malcom, size = smp.MalcomX().fit(feats[:20], max_iter=1), f"{n_sequences:,} × 300 frames"
        batch = smp.Batch.from_padded(feats)
        yield Case("EM iteration, MALCOM X", f"{size} × 64", malcom, batch, objective, 1e-2)

    for n_sequences in (300, 10_000):
        labels = torch.arange(n_sequences) % 10
        batch = smp.Batch.from_padded(smooth_sequences(n_sequences, 45, 39), labels=labels)
        hmm = smp.HMMClassifier(smp.GaussianClassifier(), 8).fit_batches([batch], 1)
        size = f"{n_sequences:,} × 45 frames × 39, 8 states"
        yield Case("Baum-Welch iteration", size, hmm, batch, objective, 1e-3)

    for n_tokens in (2_000, 200_000):
        batch = smp.Batch.from_rows(clustered(n_tokens, 24, 9), torch.arange(n_tokens) % 9)
        classifier = smp.SMPClassifier().fit_batches([batch], 1)
        yield Case("EM iteration, SMP", f"{n_tokens:,} tokens", classifier, batch, objective, 1e-3)


def scoring_cases() -> Iterator[Case]:
    n_speakers = 630
    voices = torch.randn(n_speakers, 1, 39, generator=torch.Generator().manual_seed(1))
    feats = smooth_sequences(n_speakers, 600, 39) + voices
    enrol, test = feats[:, :300], feats[:, 300:]
    universal = smp.MalcomX(acoustic_scale=0.25, solver_steps=5).fit(enrol[:100], max_iter=2)
    models = {
        "Top-k scoring": smp.SpeakerModels(universal.mixture),
        "MALCOM X identification": smp.MalcomSpeakers(universal),
    }
    for name, model in models.items():
        model.fit(enrol, torch.arange(n_speakers))
        for n_tests in (1, 200):
            batch = smp.Batch.from_padded(test[:n_tests])
            size = f"{n_tests} × 300 frames, {n_speakers} speakers × 64"
            yield Case(name, size, model, batch, best_scores, 1e-2)


def against_cpu(arguments: Namespace) -> Iterator[str]:
    """The data are already on each device."""
    for cases in (em_cases, scoring_cases):
        for case in cases():
            module = copy.deepcopy(case.module).to(arguments.device)
            ours = timed(partial(case.work, module, case.data.to(arguments.device)))
            on_cpu = timed(partial(case.work, case.module, case.data))
            agree(ours.result, on_cpu.result, case.tolerance, case.name)
            yield row(case.name, case.size, "ours on the CPU", ours.seconds, on_cpu.seconds)
