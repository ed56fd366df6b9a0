"""A model made of several parts lists the order in which they train, so one trainer serves all."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel


class Stage(NamedTuple):
    """One step of training.

    name         what the logs call it
    model        an `EMModel`, or any module with `fit_batches(batches)`, which is called once
    epochs_key   the hyperparameter that limits its epochs; `number_of_epochs` if that is not set
    max_classes  the most classes that it needs to see, or None for all of them
    """

    name: str
    model: Any
    epochs_key: str = "number_of_epochs"
    max_classes: int | None = None


def stages_of(model: Any, name: str = "model") -> list[Stage]:
    """A composite's own `training_stages()`; one stage for a model that can be fitted; or none."""
    if hasattr(model, "training_stages"):
        return list(model.training_stages())
    return [Stage(name, model)] if hasattr(model, "fit_batches") else []


def fit_stages(
    stages: Sequence[Stage], batches: Sequence[Batch], max_iter: int = 20, tol: float = 1e-3
) -> None:
    """Train each stage in turn on the same batches, without a Brain."""
    for stage in stages:
        if isinstance(stage.model, EMModel):
            stage.model.fit_batches(batches, max_iter, tol)
        else:
            stage.model.fit_batches(batches)
