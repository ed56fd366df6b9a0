"""Speakers whose means move with a slow path."""

import torch
from torch import Tensor

from smp_speechbrain.malcom import drift
from smp_speechbrain.mixture.adaptation import SpeakerModels
from smp_speechbrain.mixture.alignment import Alignment, by_component
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.kernels import chunk_size, take
from smp_speechbrain.mixture.module import require_at_least


class DriftingSpeakers(SpeakerModels):
    """The part of `MalcomSpeakers` that learns and scores the loadings of `malcom.drift`."""

    shared_loadings: Tensor
    own_loadings: Tensor
    own_components: Tensor

    def declare_drift(self, n_drift: int, drift_spacing: int) -> None:
        """Give the path `n_drift` shared and `n_drift` own dimensions."""
        require_at_least(0, n_drift=n_drift)
        require_at_least(1, drift_spacing=drift_spacing)
        self.n_drift, self.drift_spacing = n_drift, drift_spacing
        if n_drift:
            self.declare_shared("shared_loadings")
            self.declare_own("own_loadings", dtype=torch.float16)
            self.declare_own("own_components", dtype=torch.long)

    @property
    def single_pass(self) -> bool:
        return self.enrols_only or not self.n_drift

    def _drift_ratios(self, batch: Batch, alignment: Alignment, speakers: Tensor) -> Tensor:
        """What moving the means gains for candidates [B, K], over the universal model's gain."""
        knots, shared = self._knots(batch, alignment), self.shared_loadings.float()
        root, whiten = self._roots()
        distinct, speakers = speakers.unique(return_inverse=True)
        offsets = by_component(root.mT.float(), take(self.coefficients, distinct)[..., 1:])
        own = drift.OwnLoadings(self.own_loadings[distinct], self.own_components[distinct])
        ratios = shared.new_zeros(speakers.shape)
        step = chunk_size(shared.numel() // 4, shared.device)
        for counts, sums, sequence in zip(*(part.split(step) for part in knots), strict=True):
            part = drift.Knots(counts, by_component(whiten.float(), sums), sequence)
            universal = drift.gains(*drift.shared_terms(counts, part.sums, shared))[0]
            gains = [
                drift.speaker_gains(part, s, offsets, shared, own) for s in speakers[sequence].T
            ]
            ratios.index_add_(0, sequence, torch.stack(gains, 1) - universal[:, None])
        return ratios

    def _knots(self, batch: Batch, alignment: Alignment) -> drift.Knots:
        sums, sequence = drift.knot_sums(batch, alignment, self.drift_spacing)
        return drift.Knots(*self._about_means(sums), sequence)

    def _roots(self) -> tuple[Tensor, Tensor]:
        """The covariances' Cholesky roots [C, D, D], and their inverses, which whiten."""
        covariances = self.covariances if self.mixture.full else self.covariances.diag_embed()
        root = torch.linalg.cholesky(covariances)
        identity = torch.eye(root.shape[-1]).to(root)
        return root, torch.linalg.solve_triangular(root, identity, upper=False)

    def _initialize(self, sample: Batch) -> None:
        super()._initialize(sample)
        if self.n_drift and not self.enrols_only:
            generator = torch.Generator().manual_seed(self.mixture.seed)
            start = torch.randn(*self.mixture.means.shape, self.n_drift, generator=generator)
            self.shared_loadings = drift.START_SIZE * start.to(self.mixture.means)

    def _statistics(
        self, batch: Batch, alignment: Alignment, present: Tensor
    ) -> tuple[Statistics, Statistics]:
        own, shared = super()._statistics(batch, alignment, present)
        if not self.n_drift:
            return own, shared
        knots, (root, whiten) = self._knots(batch, alignment), self._roots()
        speakers, slopes = batch.classes[knots.sequence], self.coefficients[present, :, 1:]
        offsets = by_component(root.mT.float(), slopes / self.offset_scale)
        white = knots._replace(sums=by_component(whiten.float(), knots.sums))
        sums = drift.residuals(white, take(offsets, speakers))
        pull, curvature = drift.shared_terms(knots.counts, sums, self.shared_loadings.float())
        gains, roots = drift.gains(pull, curvature)
        path = torch.cholesky_solve(pull[..., None], roots)[..., 0]
        shared["log_likelihood"] += gains.double().sum()
        # These sums are neither whitened nor centred, as the update changes covariances and means.
        if not self.enrols_only:
            shared |= drift.shared_statistics(knots, path, roots)
        return own | drift.own_statistics(knots, path, speakers, len(present)), shared

    def _update(self, statistics: Statistics) -> Tensor:
        objective = super()._update(statistics)
        if not self.n_drift:
            return objective
        offsets, whiten = self._offsets(statistics["sums"]), self._roots()[1]
        if not self.enrols_only:
            lean = statistics["lean"] - torch.einsum("scd,sqc->cdq", offsets, statistics["leans"])
            squares = statistics["squares"] / statistics["places"][:, 0, 0].sum().clamp(min=1)
            loadings = drift.shared_loadings(lean, statistics["curvature"], squares)
            self.shared_loadings = (whiten @ loadings).contiguous()
        used = statistics["sums"][..., 0].topk(min(drift.OWN_COMPONENTS, len(whiten))).indices
        moves = statistics["moves"].take_along_dim(used[:, None, :, None], 2)
        offsets = offsets.take_along_dim(used[..., None], 1)
        loadings = drift.own_loadings(moves, statistics["places"], offsets, len(whiten))
        self.own_components, self.own_loadings = used, (take(whiten, used) @ loadings).half()
        return objective
