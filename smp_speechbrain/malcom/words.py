"""A MALCOM or MALCOM X model for each word."""

import copy
from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from smp_speechbrain.errors import InputError
from smp_speechbrain.malcom.continuity import ContinuityModel
from smp_speechbrain.malcom.models import Malcom, MalcomX
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel, Statistics, part_of, prefixed
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.module import require_at_least


class WordModels(EMModel):
    """Trains a copy of `template` on each class. Give the template a mean path.

    With a `beam`, in nats a frame, a MALCOM X word's path is solved only if its plain mixture comes
    that close to the best word's. Any other word gains as much from its path as that one does.

    >>> rising = torch.arange(60).repeat(8, 1) // 15
    >>> batch = Batch.from_padded(torch.cat([rising, rising.flip(1)]), labels=torch.arange(16) // 8)
    >>> words = WordModels(Malcom(4, n_dimensions=2, n_mean_points=4)).fit_batches([batch])
    >>> words.class_scores(batch).argmax(1)[[0, -1]].tolist()
    [0, 1]
    """

    supervised = True
    stored_as: ClassVar = {"template": None}

    def __init__(self, template: MalcomX | Malcom, beam: float | None = None) -> None:
        super().__init__()
        if beam is not None:
            require_at_least(0.0, beam=beam)
            if not isinstance(template, MalcomX):
                raise InputError("A beam needs MalcomX words, whose mixtures rank them.")
        self.beam = beam
        self.words = nn.ModuleList()

    @property
    def initialized(self) -> bool:
        return len(self.words) > 0

    @property
    def n_classes(self) -> int:
        """The number of words, once fitted."""
        return len(self.words)

    def class_scores(self, batch: Batch) -> Tensor:
        """The log evidence [B, classes]."""
        self.require_fitted()
        if self.beam is not None and not self._mixtures()[0].means.requires_grad:
            return self._scores_in_beam(batch, self.beam)
        return torch.stack([word.class_score(batch) for _, word in self._numbered()], 1)

    @torch.no_grad()
    def _scores_in_beam(self, batch: Batch, beam: float) -> Tensor:
        heard = batch.observed()
        plain = torch.stack([mixture.sequence_scores(heard) for mixture in self._mixtures()], 1)
        plain *= self.words[0].acoustic_scale  # type: ignore[arg-type]
        highest, best = plain.max(1, keepdim=True)
        in_beam, gains = plain >= highest - beam * batch.frame_counts()[:, None], 0 * plain
        for label, word in self._numbered():
            if len(own := in_beam[:, label].nonzero()[:, 0]):
                gains[own, label] = word.class_score(batch.select(own)) - plain[own, label]
        return plain + gains.where(in_beam, gains.gather(1, best))

    def zero_steps(self) -> dict[str, Tensor]:
        """Steps for `perturbed` that change nothing, with a row for each Gaussian of each word."""
        steps = [mixture.zero_steps() for mixture in self._mixtures()]
        return {name: torch.cat([own[name] for own in steps]) for name in ("means", "covariances")}

    def perturbed(self, steps: dict[str, Tensor]) -> dict[str, Tensor]:
        """The words' Gaussians after unconstrained steps. The paths set their weights."""
        moved: dict[str, Tensor] = {}
        first = 0
        for label, mixture in enumerate(self._mixtures()):
            rows = slice(first, first := first + len(mixture.weights))
            own = mixture.perturbed(mixture.zero_steps() | {k: v[rows] for k, v in steps.items()})
            moved |= {f"words.{label}.mixture.{name}": own[name] for name in steps}
        return moved

    def converged(self, tol: float) -> bool:
        """A word that is taking a step back leaves the objective as it was, but is not done."""
        retrying = any(word.retries and not word.converged(tol) for _, word in self._numbered())
        return not retrying and super().converged(tol)

    def _numbered(self) -> Iterator[tuple[int, ContinuityModel]]:
        return enumerate(self.words)  # type: ignore[arg-type]

    def _mixtures(self) -> list[GaussianMixture]:
        mixtures = [word.mixture for word in self.words if isinstance(word, MalcomX)]
        if not mixtures:
            raise InputError("Malcom has no discriminative refinement, as it has no Gaussians.")
        return mixtures

    def _resize(self, n_words: int) -> None:
        copies = (copy.deepcopy(self.settings()["template"]) for _ in range(n_words))
        self.words = nn.ModuleList(copies).to(self.history.device)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        self._resize(sum(key.startswith(prefix) and key.endswith(".slopes") for key in state_dict))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _initialize(self, sample: Batch) -> None:
        self._resize(int(sample.classes.max()) + 1)
        for label, word in self._numbered():
            own = (sample.classes == label).nonzero()[:, 0]
            if not len(own):
                raise InputError(
                    f"Class {label} has no training data. Number classes without gaps."
                )
            word.initialize(sample.select(own))

    def _accumulate(self, batch: Batch) -> Statistics:
        batch.require_classes(len(self.words))
        statistics = {"weight": batch.frame_weights.double().sum()}
        for label in batch.classes.unique().tolist():
            own = batch.select((batch.classes == label).nonzero()[:, 0])
            statistics |= prefixed(str(label), self.words[label].accumulate(own))  # type: ignore[operator]
        scores = [value for name, value in statistics.items() if name.endswith("log_likelihood")]
        return statistics | {"log_likelihood": torch.stack(scores).sum()}

    def _update(self, statistics: Statistics) -> Tensor:
        objective = torch.zeros_like(statistics["weight"])
        for label, word in self._numbered():
            own = part_of(str(label), statistics)
            if not word.converged(0):
                word.update(own)
            objective += word.history[-1] * own["weight"]
        return objective
