"""The path of the MALCOM X paper, which moves the mixture weights: P(c | x) = softmax(b + m·x).

A speaker has the universal map, with their own biases b_c + bias_scale × log P_s(c) / P(c). With
L the log evidence of Eq. 5, or the best path's score of Eq. 11, the ratio is

    [L(speaker) − L(universal)] / (acoustic_scale × path_weight)

where densities are raised to `acoustic_scale`, and frames' weights multiplied by `path_weight`.
"""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.kernels import grouped_products
from smp_speechbrain.mixture.module import require_at_least
from smp_speechbrain.speaker.alignment import Alignment
from smp_speechbrain.speaker.gallery import Gallery
from smp_speechbrain.speaker.terms.base import Context, ScoreTerm, TermClasses
from smp_speechbrain.speaker.terms.means import MapMeans
from smp_speechbrain.speaker.terms.top_k import TopKMixture
from smp_speechbrain.speaker.terms.weights import MapWeights


class WeightPath(ScoreTerm):
    """Scores each speaker's weights along a smooth path, in place of `MapWeights`.

    Every speaker keeps the UBM's densities here, so `MapMeans` still scores the means, under the
    UBM's posteriors. The ratio counts as much as the `weight_scale` of `MapWeights` says.

    Arguments
    ---------
    bias_scale : float, default 0.5
        The share of a speaker's log weight ratios that is added to the map's biases. With 0 every
        speaker has the universal map.
    path_weight : float, default 1
        Multiplies the frames' weights against the path's prior. Above 1 it makes up for burstiness
        weighting, which the map was trained without.

    >>> from smp_speechbrain import GMMBackEnd, MalcomX
    >>> noise = torch.randn(2, 100, 1, generator=torch.Generator().manual_seed(0))
    >>> batch = Batch.from_padded(noise + torch.tensor([[[0.0]], [[4.0]]]), labels=torch.arange(2))
    >>> back_end = GMMBackEnd(MalcomX(2, 1), [MapWeights(), WeightPath()]).fit_batches([batch], 2)
    >>> back_end.identification_scores(batch, back_end.enrol([batch])).argmax(1).tolist()
    [0, 1]
    """

    needs: ClassVar[TermClasses] = (MapWeights,)
    replaces: ClassVar[TermClasses] = (MapWeights, TopKMixture)
    is_costly = needs_map = True

    def __init__(self, bias_scale: float = 0.5, path_weight: float = 1.0) -> None:
        super().__init__()
        require_at_least(0.0, bias_scale=bias_scale)
        require_at_least(1e-3, path_weight=path_weight)
        self.bias_scale = bias_scale
        self.path_weight = path_weight

    def score_candidates(
        self, context: Context, alignment: Alignment, gallery: Gallery, candidates: Tensor
    ) -> Tensor:
        weight_scale = context.term(MapWeights).weight_scale
        if not weight_scale or not self.bias_scale:
            return alignment.weights.new_zeros(candidates.shape)
        return weight_scale * self._ratios(context, alignment, gallery, candidates)

    def _emission_ratios(
        self, alignment: Alignment, rows: Tensor, gallery: Gallery, speakers: Tensor
    ) -> Tensor | None:
        """log p_s(x | c) − log p(x | c), [n, C], for frames `rows` and each one's speaker.

        The speaker after the gallery's last is the universal model.
        """
        return None

    def _ratios(
        self, context: Context, alignment: Alignment, gallery: Gallery, candidates: Tensor
    ) -> Tensor:
        """Solve the universal model's path and each candidate's, and compare them: [B, K]."""
        malcom, batch = context.malcom, alignment.batch
        assert malcom is not None
        malcom.require_fitted()
        log_weights = context.mixture.weights.log().float()
        universal = len(gallery)  # as one more speaker, who has no offsets
        bias_offsets = pad(self.bias_scale * gallery["log_weight_ratios"], (0, 0, 0, 1))
        biases = malcom.biases.float() + bias_offsets
        models = pad(candidates, (0, 1), value=universal)
        # The parts carry row numbers as their frames, and recordings' numbers as their labels.
        numbered = Batch(
            torch.arange(len(batch.frames), device=models.device),
            batch.n_frames,
            self.path_weight * alignment.weights,
            torch.arange(len(batch), device=models.device),
        )
        scores = []
        for recordings in malcom.parts(numbered):
            each_model = torch.arange(len(recordings), device=models.device)
            pairs = recordings.select(each_model.repeat_interleave(models.shape[1]))
            for part in malcom.parts(replace(pairs, labels=models[recordings.classes].flatten())):
                observed = part.frame_weights.nonzero()[:, 0]
                rows, speakers = part.frames[observed], part.classes[part.sequence[observed]]
                emissions = alignment.log_joints.index_select(0, rows).sub_(log_weights)
                emission_ratios = self._emission_ratios(alignment, rows, gallery, speakers)
                if emission_ratios is not None:
                    emissions.add_(emission_ratios, alpha=context.acoustic_scale)
                problem = malcom.problem(
                    part, observed, emissions, biases.index_select(0, speakers)
                )
                scores.append(malcom.score(problem, context.best_path))
        evidence = torch.cat(scores).view(models.shape)
        ratios = evidence[:, :-1] - evidence[:, -1:]
        return (ratios / (context.acoustic_scale * self.path_weight)).float()


class RealignedPath(WeightPath):
    """Scores each speaker as a whole MALCOM X, with their own means as well as their own biases.

    The frames are aligned anew for every speaker, so the term stands in for `MapMeans` too, and
    counts in full. Its arguments are those of `WeightPath`.

    >>> from smp_speechbrain import GMMBackEnd, MalcomX
    >>> noise = torch.randn(2, 100, 1, generator=torch.Generator().manual_seed(0))
    >>> batch = Batch.from_padded(noise + torch.tensor([[[0.0]], [[1.0]]]), labels=torch.arange(2))
    >>> terms = [MapMeans(), MapWeights(), RealignedPath()]
    >>> back_end = GMMBackEnd(MalcomX(2, 1), terms).fit_batches([batch], 2)
    >>> back_end.identification_scores(batch, back_end.enrol([batch])).argmax(1).tolist()
    [0, 1]
    """

    needs = (MapMeans, MapWeights)
    replaces = (MapMeans, MapWeights, TopKMixture)

    def score_candidates(
        self, context: Context, alignment: Alignment, gallery: Gallery, candidates: Tensor
    ) -> Tensor:
        return self._ratios(context, alignment, gallery, candidates)

    def _emission_ratios(
        self, alignment: Alignment, rows: Tensor, gallery: Gallery, speakers: Tensor
    ) -> Tensor:
        frames = alignment.frames.index_select(0, rows)
        coefficients = pad(gallery["mean_coefficients"].mT, (0, 0, 0, 0, 0, 1))
        return grouped_products(frames, speakers, coefficients)


def path_term(
    realign: bool = False, bias_scale: float = 0.5, path_weight: float = 1.0
) -> WeightPath:
    """A `RealignedPath` if `realign` is true, or else a `WeightPath`, for YAML's `!apply:`.

    >>> type(path_term(realign=True)).__name__
    'RealignedPath'
    """
    if not isinstance(realign, bool):
        raise InputError(f"realign must be true or false, not {realign!r}.")
    return (RealignedPath if realign else WeightPath)(bias_scale, path_weight)
