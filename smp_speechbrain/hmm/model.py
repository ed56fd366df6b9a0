"""A left-to-right HMM for each class, trained by Baum-Welch."""

from collections.abc import Iterator
from typing import Self

import torch
from torch import Tensor

from smp_speechbrain.hmm import chain
from smp_speechbrain.mixture import kernels
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.classifier import GaussianClassifier
from smp_speechbrain.mixture.em import EMModel, Statistics, add_up, data_scale, with_data_scale
from smp_speechbrain.mixture.module import full_precision, require_at_least

STAY_RANGE = (1e-3, 1 - 1e-6)
CHAIN_CHUNKS = 3  # cachefuls at a time: the recursions pay a fixed price for each frame of a part


class HMMClassifier(EMModel):
    """Each of a class's `n_states` is one class of `emissions`.

    With a `GaussianClassifier` this is the usual GMM-HMM. With an `SMPClassifier`, state, cluster
    and component are all hidden, and every M-step pursues each state's atoms anew.

    >>> noise = 0.1 * torch.randn(8, 20, 1, generator=torch.Generator().manual_seed(0))
    >>> step = (torch.arange(20) >= 5).float()[:, None]
    >>> feats, labels = torch.stack([step, 1 - step] * 4) + noise, torch.arange(8) % 2
    >>> model = HMMClassifier(GaussianClassifier(), n_states=2).fit(feats, labels)
    >>> model(feats).argmax(1).tolist() == labels.tolist()
    True
    >>> model.align(feats, labels)[0, 3:7].tolist()
    [0, 0, 1, 1]
    """

    log_stay: Tensor
    supervised = True

    def __init__(self, emissions: GaussianClassifier, n_states: int = 3) -> None:
        super().__init__()
        require_at_least(1, n_states=n_states)
        self.emissions, self.n_states = emissions, n_states
        self.declare("log_stay")  # [classes, states]

    @property
    def initialized(self) -> bool:
        return self.log_stay.numel() > 0

    @property
    def n_classes(self) -> int:
        """The number of classes, once fitted."""
        return len(self.log_stay)

    def emission_classes(self, n_classes: int) -> Tensor:
        """The class of `emissions` at each place in each chain, [classes, states]."""
        return torch.arange(n_classes * self.n_states, device=self.log_stay.device).view(
            n_classes, -1
        )

    def fit(
        self,
        feats: Tensor,
        labels: Tensor,
        lengths: Tensor | None = None,
        max_iter: int = 10,
        tol: float = 1e-3,
    ) -> Self:
        """Train on padded sequences [batch, time, D] and their class indices [batch]."""
        return self.fit_batches([Batch.from_padded(feats, lengths, labels=labels)], max_iter, tol)

    def forward(self, feats: Tensor, lengths: Tensor | None = None) -> Tensor:
        """log p(sequence | class), [batch, classes]."""
        return self.class_scores(Batch.from_padded(feats, lengths)).float()

    @torch.no_grad()
    @full_precision()
    def align(self, feats: Tensor, labels: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The Viterbi states [batch, time] under each sequence's own class; −1 on padding."""
        self.require_fitted()
        batch = Batch.from_padded(feats, lengths, labels=labels)
        states = batch.pad(self._best_states(batch), -1)
        return torch.nn.functional.pad(states, (0, feats.shape[1] - states.shape[1]), value=-1)

    @full_precision()
    def class_scores(self, batch: Batch) -> Tensor:
        """log p(sequence | class), [B, classes]."""
        self.require_fitted()
        coefficients = self.emissions.coefficients().to(batch.frames.dtype)
        n_classes = len(self.log_stay)
        emission_classes = self.emission_classes(n_classes).flatten()
        scores = self.log_stay.new_empty(len(batch), n_classes)
        for index in self._parts(batch, coefficients.shape[:2].numel() + coefficients.shape[2]):
            part = batch.select(index)
            frames = self.emissions.frame_class_scores(part.frames, coefficients)
            frames = frames.index_select(1, emission_classes)
            frames = part.pad(frames * part.frame_weights[:, None]).unflatten(2, (n_classes, -1))
            chains = frames.transpose(1, 2).flatten(0, 1), self.log_stay.repeat(len(part), 1)
            score = chain.forward_score(*chains, part.n_frames.repeat_interleave(n_classes))
            scores[index] = score.view(len(part), n_classes).double()
        return scores

    def perturbed(self, steps: dict[str, Tensor]) -> dict[str, Tensor]:
        """The emissions' parameters after unconstrained steps."""
        return {
            f"emissions.{name}": value for name, value in self.emissions.perturbed(steps).items()
        }

    def zero_steps(self) -> dict[str, Tensor]:
        """Steps for `perturbed` that change nothing."""
        return self.emissions.zero_steps()

    def _best_states(self, batch: Batch) -> Tensor:
        """Each frame's place [N] on the Viterbi path through its sequence's own chain."""
        states = torch.empty_like(batch.sequence)
        for index, part, _, joint in self._own_joints(batch):
            scores = part.pad(kernels.log_sum_exp_(joint) * part.frame_weights[:, None])
            path = chain.viterbi(scores, self.log_stay[part.classes], part.n_frames).states
            states[batch.rows(index)] = path.flatten()[part.padded_rows]
        return states

    def _parts(self, batch: Batch, width: int) -> tuple[Tensor, ...]:
        """Indices of sequences of like length, so that padding stays small."""
        n_frames, order = batch.n_frames.sort(stable=True)
        capacity = CHAIN_CHUNKS * kernels.chunk_size(width, order.device)
        part = (n_frames.cumsum(0) - n_frames) // capacity + len(order) * (n_frames // 256)
        return order.split(part.unique_consecutive(return_counts=True)[1].tolist())

    def _own_joints(
        self, batch: Batch, blurred: bool = False
    ) -> Iterator[tuple[Tensor, Batch, list[Tensor], Tensor]]:
        """Parts, sorted by class, with each class's `frame_stats` and log joints [N, states, C]."""
        batch.require_classes(self.n_classes)
        coefficients = self.emissions.coefficients(blurred=blurred).to(batch.frames.dtype)
        by_class = coefficients[self.emission_classes(self.n_classes)].flatten(1, 2)
        for index in self._parts(batch, sum(by_class.shape[1:])):
            index = index[batch.classes[index].argsort(stable=True)]
            part = batch.select(index)
            sizes = index.new_zeros(len(by_class)).index_add_(0, part.classes, part.n_frames)
            class_stats = [
                self.emissions.sufficient_statistics(frames)
                for frames in part.frames.split(sizes.tolist())
            ]
            joint = torch.cat(
                [
                    frame_stats @ own.T
                    for frame_stats, own in zip(class_stats, by_class, strict=True)
                ]
            )
            yield index, part, class_stats, joint.view(len(joint), self.log_stay.shape[1], -1)

    def _initialize(self, sample: Batch) -> None:
        """Start from an even division of each sequence, stretched to a frame a state at least."""
        emission_classes = self.emission_classes(int(sample.classes.max()) + 1)
        n_states = emission_classes.shape[1]
        n_frames = sample.n_frames.clamp(min=n_states)
        even = Batch(n_frames.new_empty(int(n_frames.sum())), n_frames)
        place = (even.time + 0.5) / n_frames[even.sequence]
        rows = sample.starts[even.sequence] + (place * sample.n_frames[even.sequence]).long()
        states = sample.classes[even.sequence] * n_states + (place * n_states).long()
        labels, weights = emission_classes.flatten()[states], sample.frame_weights[rows]
        divided = Batch.from_rows(sample.frames[rows], labels, weights)
        self.emissions.initialize(with_data_scale(divided, data_scale(sample)))
        visits = torch.bincount(sample.classes)[:, None].double()
        self._update_stay(torch.bincount(states).view(-1, n_states).double(), visits)

    def _accumulate(self, batch: Batch) -> Statistics:
        return add_up(self._statistics(*part[1:]) for part in self._own_joints(batch, blurred=True))

    def _statistics(self, batch: Batch, class_stats: list[Tensor], joint: Tensor) -> Statistics:
        weights, several = batch.frame_weights[:, None], joint.shape[2] > 1
        scores = kernels.normalize_(joint) if several else joint[..., 0]
        log_stay = self.log_stay[batch.classes]
        posterior = chain.forward_backward(batch.pad(scores * weights), log_stay, batch.n_frames)
        occupancy = posterior.occupancy.flatten(0, 1).index_select(0, batch.padded_rows)
        shares = occupancy * weights
        shares = joint.mul_(shares[..., None]).flatten(1) if several else shares
        by_class = zip(
            shares.split([len(frame_stats) for frame_stats in class_stats]),
            class_stats,
            strict=True,
        )
        by_state = torch.stack([own.T @ frame_stats for own, frame_stats in by_class]).double()
        sums = by_state.new_zeros(*self.emissions.weights.shape, by_state.shape[2])
        emission_classes = self.emission_classes(self.n_classes).flatten()
        sums.index_add_(0, emission_classes, by_state.view(-1, *sums.shape[1:]))
        # A sequence with fewer frames than states visits at most as many states as it has frames.
        dwell = posterior.occupancy.sum(1).double()
        short = batch.n_frames[:, None] < log_stay.shape[1]
        visits = torch.where(short, dwell.clamp(max=1), 1)
        zeros = torch.zeros_like(self.log_stay)
        return {
            "sums": sums,
            "dwell": zeros.index_add(0, batch.classes, dwell),
            "visits": zeros.index_add(0, batch.classes, visits),
            "log_likelihood": posterior.log_likelihood.double().sum(),
            "weight": weights.double().sum(),
        }

    def _update(self, statistics: Statistics) -> Tensor:
        objective = statistics["log_likelihood"] + self.emissions.log_prior()
        self.emissions.maximize(statistics["sums"])
        self._update_stay(statistics["dwell"], statistics["visits"])
        return objective

    def _update_stay(self, dwell: Tensor, visits: Tensor) -> None:
        self.log_stay = (1 - visits / dwell.clamp(min=1e-12)).clamp(*STAY_RANGE).log()
