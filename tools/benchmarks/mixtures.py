"""EM iterations and speaker scoring."""

import os
import re
import shutil
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.mixture import GaussianMixture as SklearnMixture

import smp_speechbrain as smp
from benchmarks.timing import (
    Timed,
    agree,
    clustered,
    fastest,
    our_iteration,
    row,
    smooth_sequences,
    timed,
)
from benchmarks.workloads import features_of
from smp_speechbrain import corpora
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.mixture.em import draw_sample
from smp_speechbrain.mixture.module import full_precision
from smp_speechbrain.mixture.products import product

DIAGONAL_SIZES = [
    (200_000, 39, 16),
    (20_000, 20, 32),
    (200_000, 39, 64),
    (150_000, 24, 160),
    (100_000, 60, 512),
    (30_000, 60, 2048),
]
GPU_SIZES = [(200_000, 39, 64), (4_000_000, 39, 64), (1_000_000, 60, 512), (500_000, 60, 2048)]
FULL_SIZES = [(20_000, 13, 8), (100_000, 39, 32), (40_000, 96, 32)]


def started(
    frames: torch.Tensor, n_components: int, covariance: str
) -> tuple[smp.GaussianMixture, smp.Batch]:
    batch, model = smp.Batch.from_rows(frames), smp.GaussianMixture(n_components, covariance)
    model.initialize(draw_sample([batch], False))
    model.update(model.accumulate(batch))
    return model, batch


def as_sklearn(model: smp.GaussianMixture) -> SklearnMixture:
    """The same parameters in float32, scikit-learn's fastest."""
    peer = SklearnMixture(len(model.weights), covariance_type="full" if model.full else "diag")
    covariances = model.covariances.cpu()
    root = (
        torch.linalg.inv(torch.linalg.cholesky(covariances)).mT if model.full else covariances**-0.5
    )
    parts = (part.float().cpu().numpy() for part in (model.weights, model.means, root))
    peer.weights_, peer.means_, peer.precisions_cholesky_ = parts
    return peer


def sklearn_iteration(model: smp.GaussianMixture, frames: np.ndarray) -> np.ndarray:
    """The two steps alone, without the checks and the extra E-step of `fit`."""
    peer = as_sklearn(model)
    peer._m_step(frames, peer._e_step(frames)[1])
    return peer.means_


def torchgmm_iteration(model: smp.GaussianMixture, frames: torch.Tensor) -> Timed:
    """Its training step without Lightning's loop, whole or in batches, whichever is faster."""
    from torchgmm.bayes.gmm import metrics
    from torchgmm.bayes.gmm.model import GaussianMixtureModel, GaussianMixtureModelConfig

    shape = model.means.shape
    peer = GaussianMixtureModel(GaussianMixtureModelConfig(*shape, "diag")).to(frames.device)
    peer.component_probs.copy_(model.weights)
    peer.means.copy_(model.means)
    peer.precisions_cholesky.copy_(model.covariances**-0.5)

    @full_precision()
    def iterate(size: int) -> torch.Tensor:
        # In batches it really takes two passes; one is timed here, in its favour.
        priors = metrics.PriorAggregator(shape[0]).to(frames.device)
        means = metrics.MeanAggregator(*shape).to(frames.device)
        covariances = metrics.CovarianceAggregator(*shape, "diag", 1e-6).to(frames.device)
        for batch in frames.split(size):
            posteriors = peer(batch)[0].exp()
            priors.update(posteriors)
            means.update(batch, posteriors)
            covariances.update(batch, posteriors, peer.means)
        covariances.compute()
        return means.compute()

    sizes = (len(frames), (2**20 if frames.is_cpu else 2**27) // shape[0])
    return fastest(partial(iterate, size) for size in sizes)


def bare_products(frames: torch.Tensor, n_components: int) -> float:
    """An E-step's two products alone, by the fastest of `@`, oneDNN and numpy."""
    design = torch.cat([frames, frames**2, frames[:, :1]], 1)
    coefficients = design[:n_components].clone()

    @full_precision()
    def products(multiply: Callable, chunks: list) -> None:
        for by_row, by_column, weights in chunks:
            multiply(multiply(weights, by_row.T), by_column.T)

    ways = []
    for size in (512, 2048, 8192) if frames.is_cpu else (2**27 // n_components, len(frames)):
        chunks = [(own, own.T.contiguous(), coefficients) for own in design.split(size)]
        ways.append(partial(products, torch.matmul, chunks))
        if frames.is_cpu:
            ways.append(partial(products, partial(product, shape_recurs=True), chunks))
            ways.append(partial(products, np.matmul, [[t.numpy() for t in c] for c in chunks]))
    return min(timed(way, 0.3).seconds for way in ways)


def kaldi_statistics(model: smp.GaussianMixture, frames: torch.Tensor) -> Timed:
    """gmm-global-acc-stats in one job a core. Its result is the mean log-likelihood."""
    from smp_speechbrain.dataio.kaldi_writing import write_features

    def text(values: torch.Tensor) -> str:
        return "[ " + "\n".join(" ".join(map(str, line)) for line in values.tolist()) + " ]"

    n_jobs, precisions = torch.get_num_threads(), 1 / model.covariances
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "text.dubm").write_text(
            f"<DiagGMM> <WEIGHTS> {text(model.weights[None])} <MEANS_INVVARS> "
            f"{text(model.means * precisions)} <INV_VARS> {text(precisions)} </DiagGMM> "
        )
        subprocess.run(
            ["gmm-global-copy", "text.dubm", "0.dubm"], cwd=name, check=True, capture_output=True
        )
        for job, part in enumerate(frames.chunk(n_jobs)):
            write_features(
                folder / str(job),
                ((f"u{i:06d}", x.numpy()) for i, x in enumerate(part.split(1000))),
            )
        single = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

        def accumulate() -> float:
            commands = (
                ["gmm-global-acc-stats", "0.dubm", f"ark:{j}/feats.ark", f"{j}.acc"]
                for j in range(n_jobs)
            )
            jobs = [
                subprocess.Popen(c, cwd=name, env=single, stderr=subprocess.PIPE, text=True)
                for c in commands
            ]
            found = (
                re.search(r"Overall likelihood per frame = (\S+)", job.communicate()[1])
                for job in jobs
            )
            return float(np.mean([float(match[1]) for match in found]))

        return timed(accumulate)


def diagonal(arguments: Namespace) -> Iterator[str]:
    on_cpu = arguments.device == "cpu"
    for sizes in DIAGONAL_SIZES if on_cpu else GPU_SIZES:
        frames = clustered(*sizes).to(arguments.device)
        model, batch = started(frames, sizes[2], "diagonal")
        ours = timed(partial(our_iteration, model, batch))
        line = partial(
            row, "Diagonal EM iteration", "{:,} × {} × {}".format(*sizes), ours=ours.seconds
        )
        peers = {"torchgmm": torchgmm_iteration(model, frames)}
        if on_cpu:
            peers["scikit-learn"] = timed(partial(sklearn_iteration, model, frames.numpy()))
            double = partial(sklearn_iteration, model, frames.double().numpy())
            peers["scikit-learn, float64"] = timed(double)
        for name, theirs in peers.items():
            agree(ours.result["means"], theirs.result, 0.02, name)
            yield line(name, theirs=theirs.seconds)
        if on_cpu and shutil.which("gmm-global-acc-stats"):
            theirs = kaldi_statistics(model, frames)
            agree(ours.result["history"][-1], theirs.result, 0.01, "Kaldi")
            yield line("Kaldi", theirs=theirs.seconds)
        yield line("bare products", theirs=bare_products(frames, sizes[2]))


def full(arguments: Namespace) -> Iterator[str]:
    """The synthetic clusters overlap far more than a speaker system's components do."""
    cases = [(clustered(*sizes), sizes[2], "") for sizes in FULL_SIZES]
    if arguments.data:
        system = shipped_background("smp_ubm")
        clips = corpora.utterances(arguments.data / "librispeech_other/train").splits[0].train
        speech = system.modelled(smp.Batch.cat(features_of(system, clips))).observed()
        cases.append((speech.frames, 32, ", real speech"))
    for frames, n_components, kind in cases:
        model, batch = started(frames, n_components, "full")
        ours = timed(partial(our_iteration, model, batch))
        theirs = timed(partial(sklearn_iteration, model, frames.numpy()))
        agree(ours.result["means"], theirs.result, 0.02, "Full covariances")
        size = "{:,} × {} × {}{}".format(*frames.shape, n_components, kind)
        yield row(
            "Full-covariance EM iteration", size, "scikit-learn", ours.seconds, theirs.seconds
        )


def one_by_one(models: list[SklearnMixture], feats: np.ndarray) -> np.ndarray:
    frames = feats.reshape(-1, feats.shape[2])
    return np.stack([m.score_samples(frames).reshape(len(feats), -1).sum(1) for m in models], 1)


def scoring(_: Namespace) -> Iterator[str]:
    """Speakers differ by an offset, small enough that some decisions are wrong."""
    for n_speakers, n_components, n_tests in ((50, 64, 200), (630, 512, 200)):
        n_frames, generator = 30, torch.Generator().manual_seed(1)
        voices = torch.randn(n_speakers, 1, 39, generator=generator)
        feats = smooth_sequences(n_speakers, 300 + n_frames, 39) + voices
        enrol, test = feats[:, :300], feats[torch.arange(n_tests) % n_speakers, 300:]
        test = test + 0.1 * torch.randn(test.shape, generator=generator)
        mixture = smp.GaussianMixture(n_components).fit(enrol.flatten(0, 1), max_iter=3)
        speakers = smp.SpeakerModels(mixture).fit(enrol, torch.arange(n_speakers))
        malcom = smp.MalcomX(acoustic_scale=0.25, solver_steps=5, mixture=mixture)  # as shipped
        malcom.fit(enrol[:100], max_iter=3)
        paths = smp.MalcomSpeakers(malcom).fit(enrol, torch.arange(n_speakers))
        models = [as_sklearn(mixture) for _ in range(n_speakers)]
        for model, means in zip(models, speakers.means().float().numpy(), strict=True):
            model.means_ = means
        theirs = timed(partial(one_by_one, models, test.numpy()))
        ours, chosen = timed(partial(speakers, test)), theirs.result.argmax(1)
        same = (ours.result.argmax(1).numpy() == chosen).mean()
        agree(same, 1.0, 0.005 + 1e-9, "Top-k decisions")
        size = f"{n_speakers} speakers × {n_components}"
        yield row(
            "Top-k scoring",
            f"{size}, {same:.1%} the same",
            "scikit-learn",
            ours.seconds,
            theirs.seconds,
        )

        # MALCOM X is another model, so its decisions may differ, but must not be worse.
        ours, truth = timed(partial(paths, test)), np.arange(n_tests) % n_speakers
        own, other = ((side == truth).mean() for side in (ours.result.argmax(1).numpy(), chosen))
        agree(min(own, other), other, 0.03, f"MALCOM X's accuracy ({own} against {other})")
        size = f"{size}, {own:.1%} right against {other:.1%}"
        yield row("MALCOM X identification", size, "scikit-learn", ours.seconds, theirs.seconds)
