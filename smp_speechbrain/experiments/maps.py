"""The picture of a continuity map."""

from typing import Any

import torch

from smp_speechbrain.experiments import plots
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.malcom.continuity import ContinuityModel
from smp_speechbrain.mixture.batch import Batch

PATHS = 3
PATH_FRAMES = 100


def plot_map(model: ContinuityModel, batch: Batch) -> plots.Figure:
    """Where each component is used on average, and a few paths, on the map's two main axes.

    >>> from smp_speechbrain import Malcom
    >>> batch = Batch.from_padded((torch.arange(600) // 20 % 4).view(3, 200))
    >>> len(plot_map(Malcom(4, n_dimensions=2).fit_batches([batch]), batch).axes[0].lines) >= PATHS
    True
    """
    return plots.plot_continuity_map(*_map_arrays(model, batch))


def add_map(results: Results, name: str, model: Any, batch: Batch) -> None:
    """Put a model's map in the report, if it has one."""
    if isinstance(model, ContinuityModel):
        caption = f"The continuity map of {name}, with held-out paths"
        results.figures[caption] = "continuity_map", _map_arrays(model, batch)


def _map_arrays(model: ContinuityModel, batch: Batch) -> list[Any]:
    """The components' positions and shares, and the paths."""
    paths, posteriors = model.frame_paths(batch).cpu(), model.frame_posteriors(batch).cpu()
    counts = posteriors.sum(0)
    positions = posteriors.T @ paths / counts.clamp(min=1e-6)[:, None]
    axes = torch.linalg.svd(positions * counts.sqrt()[:, None]).Vh[:2].T
    axes = torch.nn.functional.pad(axes, (0, 2 - axes.shape[1]))
    shown = [
        (path[:PATH_FRAMES] @ axes).numpy() for path in paths.split(batch.n_frames.tolist())[:PATHS]
    ]
    return [(positions @ axes).numpy(), (counts / counts.sum()).numpy(), shown]
