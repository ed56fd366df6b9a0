"""Timing two ways to do one thing."""

import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

HEADER = "| Work | Size | Against | Ours | Theirs | Theirs / ours |\n|---|---|---|---|---|---|"


class Timed(NamedTuple):
    seconds: float
    result: Any


def timed(work: Callable[[], Any], budget: float = 1.5) -> Timed:
    """The fastest of as many runs as fit in `budget` seconds, and the last run's result."""
    if torch.cuda.is_initialized():  # a first call loads kernels, and may use up the budget
        work()
        torch.cuda.synchronize()
    times: list[float] = []
    while sum(times) < budget and len(times) < 30:
        start = time.perf_counter()
        result = work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return Timed(min(times), result)


def fastest(ways: Iterable[Callable[[], Any]]) -> Timed:
    """The best of a peer's settings."""
    return min((timed(way, 0.7) for way in ways), key=lambda run: run.seconds)


def our_iteration(model: Any, batch: Any) -> Any:
    """One EM iteration, from the same start each time. An update replaces buffers, so a shallow
    record of them is enough."""
    start = [(module, dict(module._buffers)) for module in model.modules()]
    model.update(model.accumulate(batch))
    result = dict(model.named_buffers())
    for module, buffers in start:
        module._buffers.update(buffers)
    return result


def row(work: str, size: str, peer: str, ours: float, theirs: float) -> str:
    """A line of the table."""
    times = (f"{1000 * t:.3g} ms" if t < 0.9995 else f"{t:.3g} s" for t in (ours, theirs))
    return f"| {work} | {size} | {peer} | {' | '.join(times)} | {theirs / ours:.3g} |"


def agree(ours: Any, theirs: Any, tolerance: float, what: str) -> None:
    """Stop unless both sides reached the same answer."""
    ours, theirs = (torch.as_tensor(side).detach().double().cpu() for side in (ours, theirs))
    gap = float((ours - theirs).abs().max())
    if not gap <= tolerance:
        raise SystemExit(f"{what}: the two sides differ by {gap:.3g}, more than {tolerance:g}.")


def clustered(n_frames: int, size: int, n_clusters: int, seed: int = 0) -> torch.Tensor:
    """Frames from overlapping clusters."""
    generator = torch.Generator().manual_seed(seed)
    centres = torch.randn(n_clusters, size, generator=generator) * 4 / size**0.5
    chosen = torch.randint(n_clusters, (n_frames,), generator=generator)
    return centres[chosen] + torch.randn(n_frames, size, generator=generator)


def smooth_sequences(n_sequences: int, n_frames: int, size: int) -> torch.Tensor:
    """Features [sequences, frames, size] that wander at the pace of speech."""
    generator = torch.Generator().manual_seed(0)
    knots = torch.randn(n_sequences, 6, n_frames // 10 + 2, generator=generator)
    hidden = torch.nn.functional.interpolate(knots, n_frames, mode="linear").mT
    feats = hidden @ torch.randn(6, size, generator=generator)
    return feats + torch.randn(feats.shape, generator=generator)
