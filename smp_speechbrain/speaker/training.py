"""Learning the parameters of the score terms that all speakers share."""

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel, Statistics, add_up
from smp_speechbrain.speaker.gallery import Gallery
from smp_speechbrain.speaker.terms.base import merged

if TYPE_CHECKING:
    from smp_speechbrain.speaker.gmm import GMMBackEnd


class SharedTraining(EMModel):
    """The last training stage of a `GMMBackEnd`, which it changes in place.

    Each epoch estimates the shared parameters, and with them a `gallery` of the training speakers,
    about whose means the next epoch measures residuals. That gallery belongs to this stage and its
    checkpoints, and not to the back end.

    Arguments
    ---------
    back_end : GMMBackEnd
        Its UBM must be trained already.

    >>> from smp_speechbrain import GaussianMixture, GMMBackEnd, ResidualCovariance
    >>> batch = Batch.from_rows(torch.tensor([[-1.0], [1.0]]), torch.tensor([0, 1]))
    >>> term = ResidualCovariance()
    >>> back_end = GMMBackEnd(GaussianMixture().fit(batch.frames), [term])
    >>> len(SharedTraining(back_end).fit_batches([batch]).gallery)
    2
    >>> round(term.pooled_covariance.item(), 2)
    1.0
    """

    n_speakers: Tensor
    supervised = True

    def __init__(self, back_end: "GMMBackEnd") -> None:
        super().__init__()
        self.back_end = back_end
        self.gallery = Gallery()
        self.declare("n_speakers", dtype=torch.long)

    @property
    def initialized(self) -> bool:
        return self.n_speakers.numel() > 0

    @property
    def single_pass(self) -> bool:
        return not any(term.iterates for term in self.back_end.active_terms)

    def _initialize(self, sample: Batch) -> None:
        context = self.back_end.context()
        context.mixture.require_fitted()
        self.n_speakers = sample.classes.max() + 1
        self.gallery = Gallery().to(sample.frames.device)
        for term in context.terms:
            if term.learns_shared:
                term.start(context)

    def _accumulate(self, batch: Batch) -> Statistics:
        n_speakers, context = int(self.n_speakers), self.back_end.context()
        batch.require_classes(n_speakers)
        present, labels = batch.classes.unique(return_inverse=True)
        alignment = self.back_end.align(replace(batch, labels=labels))
        previous = self.gallery.select(present)
        parts = [
            term.training_statistics(context, alignment, len(present), previous)
            for term in context.terms
        ]
        weights = batch.frame_weights.double()
        frame_scores = kernels.log_sum_exp_(alignment.log_joints).double()
        ubm = {"log_likelihood": frame_scores @ weights, "weight": weights.sum()}
        statistics = add_up([ubm, *(_as_double(part.pooled) for part in parts)])
        # Sparse tensors spare a batch of few speakers the rows of all the others.
        for name, rows in merged(part.per_speaker for part in parts).items():
            statistics[name] = torch.sparse_coo_tensor(
                present[None], rows.double(), (n_speakers, *rows.shape[1:]), check_invariants=False
            )
        return statistics

    def _update(self, statistics: Statistics) -> Tensor:
        context = self.back_end.context()
        for term in context.terms:
            if term.learns_shared:
                term.update_shared(context, statistics)
        self.gallery = self.back_end.gallery_from(statistics)
        return statistics["log_likelihood"]


def _as_double(statistics: Statistics) -> Statistics:
    return {name: values.double() for name, values in statistics.items()}
