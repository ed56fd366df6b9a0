"""Path solving and Baum-Welch."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import smp_speechbrain as smp
from benchmarks.timing import agree, fastest, our_iteration, row, smooth_sequences, timed
from smp_speechbrain.malcom.basis import PathBasis
from smp_speechbrain.mixture.module import full_precision

PATH_TOLERANCE = 0.01  # nats a frame


@full_precision()
def autograd_paths(model: smp.MalcomX, feats: torch.Tensor, max_iter: int) -> torch.Tensor:
    """Each utterance's best-path score a frame, by L-BFGS on a dense basis."""
    batch = smp.Batch.from_padded(feats[:1])
    basis = PathBasis(batch, model.spacing, batch.time, feats.dtype)
    dense = basis.to_frames(torch.eye(len(basis), device=feats.device))
    biases, slopes, mean = model.biases.float(), model.slopes.float(), model.mean_path.float()

    def solve(evidence: torch.Tensor) -> torch.Tensor:
        knots = mean.repeat(len(basis), 1).requires_grad_()
        optimizer = torch.optim.LBFGS(
            [knots], max_iter=max_iter, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            log_weights = (biases + dense @ knots @ slopes.T).log_softmax(1)
            value = (
                0.5 * (knots - mean).square().sum() - (log_weights + evidence).logsumexp(1).sum()
            )
            value.backward()
            return value

        optimizer.step(loss)
        return -loss().detach() / len(evidence)

    evidence = model.log_emissions(feats.flatten(0, 1)).unflatten(0, feats.shape[:2])
    return torch.stack([solve(own) for own in evidence])


def paths(arguments: Namespace) -> Iterator[str]:
    """The peer gets the fewest iterations that come as close to the optimum as is asked of us."""
    for n_sequences, n_frames, n_components in ((200, 100, 64), (60, 300, 64), (20, 1000, 256)):
        feats = smooth_sequences(n_sequences, n_frames, 20).to(arguments.device)
        model = smp.MalcomX(n_components).fit(feats, max_iter=6)
        best = autograd_paths(model, feats[:8], 200).mean()
        close = (
            n
            for n in range(4, 200, 2)
            if autograd_paths(model, feats[:8], n).mean() > best - PATH_TOLERANCE
        )
        theirs = timed(partial(autograd_paths, model, feats, next(close)))
        ours = timed(partial(model.log_prob, feats, score="best_path"))
        agree(ours.result[:8].mean() / n_frames, best, PATH_TOLERANCE, "Best paths")
        size = f"{n_sequences} × {n_frames:,} frames × {n_components}"
        yield row("Path solving", size, "autograd and L-BFGS", ours.seconds, theirs.seconds)


def hmmlearn_iteration(
    model: smp.HMMClassifier, frames: np.ndarray, lengths: list[int], implementation: str
) -> np.ndarray:
    """hmmlearn gets one more state, which emits an end marker, so that the models are the same."""
    from hmmlearn.hmm import GaussianHMM

    stay, marker = (
        torch.cat([model.log_stay[0].exp(), torch.ones(1)]),
        torch.from_numpy(frames[-1:]),
    )
    peer = GaussianHMM(
        len(stay), n_iter=1, init_params="", params="tmc", implementation=implementation
    )
    peer.startprob_ = np.eye(len(stay))[0]
    peer.transmat_ = (stay.diag() + (1 - stay[:-1]).diag(1)).numpy()
    peer.means_ = torch.cat([model.emissions.means[:, 0], marker]).numpy()
    peer.covars_ = torch.cat([model.emissions.covariances[:, 0], marker]).numpy()
    return peer.fit(frames, lengths).means_[:-1]


def baum_welch(_: Namespace) -> Iterator[str]:
    for n_sequences, n_frames, size, n_states in (
        (300, 40, 13, 5),
        (3000, 45, 39, 8),
        (500, 200, 20, 10),
    ):
        feats = (
            smooth_sequences(n_sequences, n_frames, size) + torch.linspace(-2, 2, n_frames)[:, None]
        )
        batch = smp.Batch.from_padded(feats, labels=torch.zeros(n_sequences, dtype=torch.long))
        model = smp.HMMClassifier(smp.GaussianClassifier(), n_states).fit_batches([batch], 1)
        marked = torch.nn.functional.pad(feats, (0, 0, 0, 1), value=40.0).flatten(0, 1).numpy()
        peer = partial(hmmlearn_iteration, model, marked, [n_frames + 1] * n_sequences)
        theirs = fastest(partial(peer, kind) for kind in ("scaling", "log"))
        ours = timed(partial(our_iteration, model, batch))
        agree(ours.result["emissions.means"][:, 0], theirs.result, 0.01, "Baum-Welch")
        shape = f"{n_sequences:,} × {n_frames} frames × {size}, {n_states} states"
        yield row("Baum-Welch iteration", shape, "hmmlearn", ours.seconds, theirs.seconds)
