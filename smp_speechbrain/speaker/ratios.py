"""From similarities to log-likelihood ratios (LLRs) of "this speaker" against "somebody else".

Both calibrations here are logistic regressions, fitted on speakers whom the models never heard.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from smp_speechbrain.mixture.module import Configured, require_at_least
from smp_speechbrain.speaker.backend import log_odds_to_stranger

TARGET_PRIOR = 0.1  # of the trials that the fit imagines, which puts its care on false accepts
USUAL_RANGE = 0.002  # the share of the calibration's recordings beyond each end of that range
STRANGENESS_ALLOWED = 1.0  # standard deviations beyond the usual range, at no cost
FIT_STEPS = 300


class Trials(NamedTuple):
    """Pairs of a recording and a speaker. All the fields have the same leading axes.

    scores    [..., K] several measures of how alike the two are
    tested    [..., Q] the conditions of the recording, the last of which is its fit to the UBM
    enrolled  [..., Q] those of the speaker
    """

    scores: Tensor
    tested: Tensor
    enrolled: Tensor


class PairCalibration(Configured):
    """LLR = offset(q) + slopes(q) · scores, where q holds the conditions of both sides.

    The conditions tell of the duration, the channel and the likeness to the cohort. A network with
    one hidden layer gives the offset and the slopes. It sees the conditions clamped to the range
    that it was fitted on, and does not see the fit to the UBM. Where that fit is worse than any it
    has met, a positive LLR is multiplied by a `familiarity` that falls to 0: "cannot tell".

    Arguments
    ---------
    n_hidden : int, default 12
        The hidden units.
    weight_decay : float, default 1e-3
        The penalty on the squared weights. More makes the LLR depend less on the conditions.

    >>> is_target = torch.arange(400) % 2 == 0
    >>> conditions = torch.randn(400, 3, generator=torch.Generator().manual_seed(0))
    >>> trials = Trials(is_target[:, None].float(), conditions, conditions)
    >>> bool(((PairCalibration().fit(trials, is_target).ratios(trials) > 0) == is_target).all())
    True
    """

    score_moments: Tensor
    condition_moments: Tensor
    usual_range: Tensor
    hidden: Tensor
    output: Tensor

    def __init__(self, n_hidden: int = 12, weight_decay: float = 1e-3) -> None:
        super().__init__()
        require_at_least(1, n_hidden=n_hidden)
        require_at_least(0.0, weight_decay=weight_decay)
        self.n_hidden, self.weight_decay = n_hidden, weight_decay
        names = ("score_moments", "condition_moments", "usual_range", "hidden", "output")
        self.declare(*names, dtype=torch.float32)

    def ratios(self, trials: Trials) -> Tensor:
        """The LLRs. The leading axes of the trials' fields need only broadcast."""
        familiarity = self.familiarity(trials.tested) * self.familiarity(trials.enrolled)
        ratios = self._regression(trials)
        return ratios.minimum(familiarity * ratios)

    def familiarity(self, conditions: Tensor) -> Tensor:
        """1 for audio like the calibration's, and towards 0 as the UBM fits it worse than any."""
        strangeness = (self.usual_range[0, -1] - conditions[..., -1]) / self.condition_moments[
            1, -1
        ]
        return torch.exp(-0.5 * (strangeness - STRANGENESS_ALLOWED).clamp(min=0).square())

    def fit(self, trials: Trials, is_target: Tensor, weights: Tensor | None = None) -> Self:
        """From a list of trials [n]. `weights` [n] says how much each counts within its kind."""
        conditions = torch.cat([trials.tested, trials.enrolled])
        self.score_moments = _moments(trials.scores)
        self.condition_moments = _moments(conditions)
        self.usual_range = conditions.quantile(
            conditions.new_tensor([USUAL_RANGE, 1 - USUAL_RANGE]), 0
        )
        generator = torch.Generator().manual_seed(0)
        hidden = 0.1 * torch.randn(
            2 * (conditions.shape[1] - 1) + 1, self.n_hidden, generator=generator
        )
        self.hidden = hidden.to(conditions)
        self.output = conditions.new_zeros(self.n_hidden + 1, trials.scores.shape[1] + 1)

        weights = torch.ones_like(is_target).float() if weights is None else weights
        weights = torch.where(
            is_target,
            TARGET_PRIOR * weights / weights[is_target].sum(),
            (1 - TARGET_PRIOR) * weights / weights[~is_target].sum(),
        )
        prior = torch.tensor(TARGET_PRIOR).logit()

        def loss() -> Tensor:
            logits = self._regression(trials) + prior
            errors = binary_cross_entropy_with_logits(logits, is_target.float(), reduction="none")
            penalty = self.hidden[:-1].square().sum() + self.output[:-1].square().sum()
            return weights @ errors + self.weight_decay * penalty

        _minimise(loss, [self.hidden, self.output])
        return self

    def _regression(self, trials: Trials) -> Tensor:
        tested, enrolled = (
            _standardised(own.clamp(*self.usual_range), self.condition_moments)[..., :-1]
            for own in (trials.tested, trials.enrolled)
        )
        on_tested, on_enrolled, bias = self.hidden.split(tested.shape[-1])
        hidden = torch.tanh(tested @ on_tested + (enrolled @ on_enrolled + bias[0]))
        coefficients = hidden @ self.output[:-1] + self.output[-1]
        scores = _standardised(trials.scores, self.score_moments)
        return (coefficients[..., 1:] * scores).sum(-1) + coefficients[..., 0]


class Lineup(NamedTuple):
    """Recordings against all the speakers of a gallery.

    ratios    [B, S] the LLR of each pair
    cosines   [B, S] of the supervectors of each pair
    likeness  [S] each speaker's mean cosine to the other speakers
    """

    ratios: Tensor
    cosines: Tensor
    likeness: Tensor


class GalleryCalibration(Configured):
    """Corrects LLRs for who else is enrolled.

    People who share a room or a microphone all look alike, and so does a stranger who is recorded
    there. The other enrolled speakers show how much of a likeness is of that kind. The correction
    is linear in their mean cosines, and grows from nothing for one speaker as (S − 1) / (S + 1).

    >>> lineup = Lineup(torch.tensor([[3.0, -2.0]]), torch.zeros(1, 2), torch.zeros(2))
    >>> GalleryCalibration().ratios(lineup).tolist()  # until it is fitted
    [[3.0, -2.0]]
    """

    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(6))

    def ratios(self, lineup: Lineup) -> Tensor:
        """The corrected LLRs [B, S]."""
        return lineup.ratios + _gallery_terms(lineup) @ self.weights

    def fit(self, lineups: Sequence[Lineup], answers: Sequence[Tensor]) -> Self:
        """`answers` [B] has each recording's speaker in its lineup, or −1 for a stranger."""
        groups = []  # of lineups with as many speakers
        for size in sorted({len(own.likeness) for own in lineups}):
            chosen = [i for i, own in enumerate(lineups) if len(own.likeness) == size]
            ratios = torch.cat([lineups[i].ratios for i in chosen])
            terms = torch.cat([_gallery_terms(lineups[i]) for i in chosen])
            groups.append((ratios, terms, torch.cat([answers[i] for i in chosen]) + 1))

        def loss() -> Tensor:
            total = 1e-4 * self.weights.square().sum()
            for ratios, terms, answer in groups:
                logits = pad(log_odds_to_stranger(ratios + terms @ self.weights), (1, 0))
                errors = cross_entropy(logits, answer, reduction="none")
                total = total + sum(
                    errors[own].mean() for own in (answer == 0, answer > 0) if own.any()
                )
            return total

        _minimise(loss, [self.weights])
        return self


def mean_likeness(vectors: Tensor) -> Tensor:
    """Each supervector's mean cosine to the others [S], without comparing every pair."""
    to_others = vectors @ vectors.sum(0) - vectors.square().sum(1)
    return to_others / max(1, len(vectors) - 1)


def _gallery_terms(lineup: Lineup) -> Tensor:
    """[B, S, 6]. The rivals of a speaker are the others who are enrolled."""
    ratios, cosines, likeness = lineup
    size = len(likeness)
    recording_to_rivals = (cosines.sum(1, keepdim=True) - cosines) / max(1, size - 1)
    terms = (ratios, cosines, recording_to_rivals, likeness, likeness.mean(), ratios.new_ones(()))
    return torch.stack(torch.broadcast_tensors(*terms), 2) * (size - 1) / (size + 1)


def _moments(values: Tensor) -> Tensor:
    return torch.stack([values.mean(0), values.std(0).clamp(min=1e-6)])


def _standardised(values: Tensor, moments: Tensor) -> Tensor:
    return (values - moments[0]) / moments[1]


@torch.enable_grad()
def _minimise(loss: Callable[[], Tensor], parameters: Iterable[Tensor]) -> None:
    parameters = [own.requires_grad_() for own in parameters]
    optimizer = torch.optim.LBFGS(parameters, max_iter=FIT_STEPS, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    optimizer.step(step)
    for own in parameters:
        own.requires_grad_(False).grad = None
