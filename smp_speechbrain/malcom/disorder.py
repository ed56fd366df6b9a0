"""Scores that locate temporal anomalies, such as edits, in a sequence. Higher is more suspect."""

from dataclasses import replace

import torch
from torch import Tensor

from smp_speechbrain.malcom.continuity import ContinuityModel
from smp_speechbrain.malcom.models import MalcomX
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.classifier import GaussianClassifier
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.kernels import log_sum_exp_
from smp_speechbrain.mixture.module import Configured, full_precision, require_at_least

ORDERLY, SHUFFLED, CUT, FADED = range(4)
LASTING_WEIGHT = 3.0  # a window of frames holds about this many independent looks
CHANGE_OFFSETS = (-3, -1, 0, 1, 3)
CHANGE_LAGS = (1, 2)
CHANGE_BANDS = (0, 1, 4, 13, 24)  # the first coefficient of each group: level, tilt, formants, ...


@torch.no_grad()
@full_precision()
def path_jitter(model: ContinuityModel, batch: Batch) -> Tensor:
    """How abruptly the gradient of Eq. 15 changes at each frame, less the path's speed: [N].

    That gradient is the direction in which a frame would move the path. In unedited speech it
    changes slowly, or changes while the path itself moves fast. Where frames are out of order, it
    flips from one to the next. The score is the norm of its second difference in time, less the
    distance that the path covers from one knot to the next at its present speed.
    """
    scores = []
    for part, _, problem, posterior in model.solutions(replace(batch, weights=None)):
        bound = problem.bound(posterior)
        gradient = (bound.posteriors - bound.priors) @ problem.slopes
        before, after = part.neighbours(torch.tensor([-1, 1])).T
        speed = (bound.path - bound.path[before]).norm(dim=1)
        second_difference = (gradient[before] - 2 * gradient + gradient[after]).norm(dim=1)
        scores.append(second_difference - model.spacing * speed)
    return torch.cat(scores)


class DisorderScorer(Configured):
    """A recording's score is that of its worst stretch of `2 × reach + 1` frames."""

    finds_joins = False  # whether it does better than chance at cuts and cross-fades

    def __init__(self, reach: int) -> None:
        super().__init__()
        require_at_least(0, reach=reach)
        self.reach = reach

    def frame_scores(self, batch: Batch) -> Tensor:
        """A score for each frame, [N]."""
        raise NotImplementedError

    def recording_scores(self, batch: Batch, frame_scores: Tensor) -> Tensor:
        """A score for each sequence, [B]."""
        return batch.pad(frame_scores, -torch.inf).amax(1)

    def _smoothed(self, batch: Batch, values: Tensor, reach: int | None = None) -> Tensor:
        ones = torch.ones_like(values[:, None])
        sums = batch.window_sums(
            torch.cat([values[:, None], ones], 1), self.reach if reach is None else reach
        )
        return sums[:, 0] / sums[:, 1]


class FrameDistance(DisorderScorer):
    """The untrained baseline: the distance between neighbouring frames.

    >>> batch = Batch.from_padded(torch.tensor([[[0.0], [0.0], [3.0], [3.0]]]))
    >>> FrameDistance(reach=0).frame_scores(batch).tolist()
    [0.0, 0.0, 3.0, 0.0]
    """

    def frame_scores(self, batch: Batch) -> Tensor:
        previous = batch.frames[batch.neighbours(torch.tensor([-1]))[:, 0]]
        return self._smoothed(batch, (batch.frames - previous).norm(dim=1))


class Surprise(DisorderScorer):
    """A MALCOM model's `path_jitter`.

    A plain mixture has no path. Its score is minus the mean log density, which order cannot change.

    >>> from smp_speechbrain import Malcom
    >>> codes = (torch.arange(600) // 20 % 4).view(3, 200)
    >>> scorer = Surprise(Malcom(4, n_dimensions=2).fit(codes), reach=5)
    >>> codes[0, 100:120] = torch.arange(20) % 4
    >>> 100 <= int(scorer.frame_scores(Batch.from_padded(codes[:1])).argmax()) < 120
    True
    """

    def __init__(self, model: ContinuityModel | GaussianMixture, reach: int = 15) -> None:
        super().__init__(reach)
        self.model = model

    def frame_scores(self, batch: Batch) -> Tensor:
        if isinstance(self.model, GaussianMixture):
            return -self.model.log_prob(batch.frames)
        return self._smoothed(batch, path_jitter(self.model, batch))

    def recording_scores(self, batch: Batch, frame_scores: Tensor) -> Tensor:
        if isinstance(self.model, GaussianMixture):
            return (batch.sum(frame_scores.double()) / batch.n_frames).float()
        return super().recording_scores(batch, frame_scores)


class DisorderDetector(DisorderScorer):
    """Weighs MALCOM X's `path_jitter` together with how abruptly the cepstrum changes.

    `model` sees the first `n_features` coefficients. `classifier` learns from the `cues` of frames
    that are orderly, shuffled, at a cut and at a cross-fade. A frame's score is the log odds of
    any of the last three.

    >>> generator = torch.Generator().manual_seed(0)
    >>> feats = torch.randn(8, 100, 2, generator=generator).cumsum(1)
    >>> detector = DisorderDetector(MalcomX(4, 2).fit(feats, max_iter=2), GaussianClassifier())
    >>> batch = Batch.from_padded(torch.cat([feats, feats[:, torch.randperm(100)]]))
    >>> _ = detector.classifier.fit(detector.cues(batch), batch.sequence // 8)
    >>> scores = detector.recording_scores(batch, detector.frame_scores(batch))
    >>> bool(scores[:8].max() < scores[8:].min())
    True
    """

    finds_joins = True

    def __init__(
        self, model: MalcomX, classifier: GaussianClassifier, n_features: int = 20, reach: int = 10
    ) -> None:
        super().__init__(reach)
        require_at_least(1, n_features=n_features)
        self.model, self.classifier, self.n_features = model, classifier, n_features

    def model_input(self, batch: Batch) -> Batch:
        """The part of the features that MALCOM X sees."""
        return replace(batch, frames=batch.frames[:, : self.n_features].contiguous())

    def cues(self, batch: Batch) -> Tensor:
        """What the classifier knows of each frame, [N, cues]."""
        frames, jitter = batch.frames, path_jitter(self.model, self.model_input(batch))
        order = torch.arange(frames.shape[1], device=frames.device)
        firsts = order.new_tensor([first for first in CHANGE_BANDS if first < len(order)])
        bands = torch.nn.functional.one_hot(torch.bucketize(order, firsts, right=True) - 1)

        def around(values: Tensor, *offsets: int) -> Tensor:
            return values[batch.neighbours(torch.tensor(offsets))]

        def size(differences: Tensor) -> Tensor:
            return (differences.square() @ bands.to(differences)).log1p()

        before, after = around(frames, -1, 1).unbind(1)
        lasting = [
            jitter / 10,
            size(frames - before).mean(1),
            size(2 * frames - before - after).mean(1),
        ]
        cues = [self._smoothed(batch, cue, reach)[:, None] for cue in lasting for reach in (1, 5)]
        for lag in CHANGE_LAGS:
            before, after = around(frames, -lag, lag).unbind(1)
            cues.append(around(size(after - before), *CHANGE_OFFSETS).flatten(1))
        before, after = around(frames, -2, 2).unbind(1)
        bump = frames - 0.5 * (before + after)
        cues += [size(bump), bump[:, :4] / 10, around(frames[:, 0], -3, 3) / 30]
        return torch.cat(cues, 1)

    def frame_scores(self, batch: Batch) -> Tensor:
        scores = self.classifier.log_prob(self.cues(batch)).float()
        odds = scores[:, 1:] - scores[:, :1]
        # Shuffling lasts, so it has to show in the frames around too.
        odds[:, SHUFFLED - 1] = LASTING_WEIGHT * self._smoothed(batch, odds[:, SHUFFLED - 1])
        return log_sum_exp_(odds)
