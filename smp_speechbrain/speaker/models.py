"""A GMM back end and its speakers in one module, built from flat arguments."""

from typing import Any, Self

from torch import Tensor, nn

from smp_speechbrain.malcom.models import MalcomX
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.stages import Stage
from smp_speechbrain.speaker.gmm import GMMBackEnd
from smp_speechbrain.speaker.migration import migrate_state
from smp_speechbrain.speaker.terms.mean_path import MeanPath
from smp_speechbrain.speaker.terms.means import MapMeans
from smp_speechbrain.speaker.terms.residual import ResidualCovariance
from smp_speechbrain.speaker.terms.top_k import TopKMixture
from smp_speechbrain.speaker.terms.weight_path import path_term
from smp_speechbrain.speaker.terms.weights import MapWeights
from smp_speechbrain.speaker.training import SharedTraining


class EnrolledBackEnd(SharedTraining):
    """A `back_end`, and the `gallery` of the speakers that its shared parameters were trained on.

    A subclass's arguments live in the back end and its terms. Reading or setting one here, as in
    `model.top_k = 3`, reaches it there.

    >>> import torch
    >>> feats = torch.tensor([[[0.0], [1.0]], [[4.0], [5.0]]])
    >>> back_end = GMMBackEnd(GaussianMixture().fit(feats.flatten(0, 1)), [MapMeans()])
    >>> EnrolledBackEnd(back_end).fit(feats, torch.arange(2))(feats).argmax(1).tolist()
    [0, 1]
    """

    def fit(self, feats: Tensor, speakers: Tensor, lengths: Tensor | None = None) -> Self:
        """Enrol speakers from padded sequences and each sequence's speaker index."""
        return self.fit_batches([Batch.from_padded(feats, lengths, labels=speakers)])

    def training_stages(self) -> list[Stage]:
        """The parts of the universal model that are not fitted yet, and then the speakers."""
        universal = self.back_end.universal_stages()
        unfitted = [stage for stage in universal if not stage.model.initialized]
        return [*unfitted, Stage("speakers", self, "drift_epochs")]

    def forward(self, feats: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Log-likelihood ratios [batch, speakers]. Their softmax is the posterior of Eq. 12."""
        return self.class_scores(Batch.from_padded(feats, lengths))

    def class_scores(self, batch: Batch, best_path: bool = False) -> Tensor:
        """The back end's identification scores [B, speakers], summed over the frames."""
        self.require_fitted()
        scores = self.back_end.identification_scores(batch, self.gallery, best_path)
        return scores * batch.sum(batch.frame_weights)[:, None]

    def means(self) -> Tensor:
        """The adapted means, [speakers, C, D]."""
        self.require_fitted()
        context = self.back_end.context()
        return context.term(MapMeans).adapted_means(context.mixture, self.gallery)

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        return settings | {name: getattr(self, name) for name in settings if self._holder(name)}

    def __getattr__(self, name: str) -> Any:
        holder = self._holder(name)
        return super().__getattr__(name) if holder is None else getattr(holder, name)

    def __setattr__(self, name: str, value: Any) -> None:
        holder = self._holder(name)
        if holder is None:
            super().__setattr__(name, value)
        else:
            setattr(holder, name, value)

    def _holder(self, name: str) -> nn.Module | None:
        """The back end or the term that has an argument of this name."""
        back_end = vars(self).get("_modules", {}).get("back_end")
        if back_end is None or name in self._modules or name in self._buffers:
            return None
        parts = (back_end, *back_end.terms)
        return next((part for part in parts if name in part.settings()), None)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        migrate_state(state_dict, prefix, self.back_end)
        super()._load_from_state_dict(state_dict, prefix, *args)


class SpeakerModels(EnrolledBackEnd):
    """A GMM-UBM with its speakers. The defaults are the textbook's.

    `fit` needs a fitted `universal` mixture. Each other argument is described where it goes:

    relevance, offset_scale, session_share   `MapMeans`
    weight_scale                             `MapWeights`
    top_k                                    `TopKMixture`
    spread_scale                             `ResidualCovariance`
    acoustic_scale, persistence, reach       `GMMBackEnd`

    >>> import torch
    >>> generator = torch.Generator().manual_seed(0)
    >>> feats = torch.randn(3, 200, 2, generator=generator) + torch.arange(3.0)[:, None, None]
    >>> universal = GaussianMixture(4).fit(feats.flatten(0, 1))
    >>> speakers = SpeakerModels(universal).fit(feats[:, :150], torch.arange(3))
    >>> speakers(feats[:, 150:]).argmax(1).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        universal: GaussianMixture,
        relevance: float = 16.0,
        top_k: int = 5,
        acoustic_scale: float = 1.0,
        weight_scale: float = 0.0,
        persistence: float = 0.0,
        reach: int = 50,
        offset_scale: float = 1.0,
        session_share: float = 0.0,
        spread_scale: float = 0.0,
    ) -> None:
        terms = [
            MapMeans(relevance, offset_scale, session_share),
            MapWeights(weight_scale),
            TopKMixture(top_k),
            ResidualCovariance(spread_scale),
        ]
        super().__init__(GMMBackEnd(universal, terms, acoustic_scale, persistence, reach))


class MalcomSpeakers(EnrolledBackEnd):
    """Speakers as adaptations of a universal MALCOM X, with a path solved for each.

    `fit` needs a fitted `universal`, whose `acoustic_scale` is used. The arguments are those of
    `SpeakerModels`, and these, each described where it goes:

    shortlist                          `GMMBackEnd`
    realign, bias_scale, path_weight   `path_term`, which makes a `RealignedPath` or a `WeightPath`
    n_drift, drift_spacing             `MeanPath`

    >>> import torch
    >>> generator = torch.Generator().manual_seed(0)
    >>> feats = torch.randn(3, 200, 2, generator=generator) + torch.arange(3.0)[:, None, None]
    >>> universal = MalcomX(4, n_dimensions=2).fit(feats, max_iter=3)
    >>> speakers = MalcomSpeakers(universal).fit(feats[:, :150], torch.arange(3))
    >>> speakers(feats[:, 150:]).argmax(1).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        universal: MalcomX,
        relevance: float = 16.0,
        top_k: int = 5,
        weight_scale: float = 0.0,
        persistence: float = 0.0,
        reach: int = 50,
        shortlist: int = 5,
        bias_scale: float = 0.0,
        path_weight: float = 1.0,
        offset_scale: float = 1.0,
        session_share: float = 0.0,
        spread_scale: float = 0.0,
        n_drift: int = 0,
        drift_spacing: int = 50,
        realign: bool = True,
    ) -> None:
        terms = [
            MapMeans(relevance, offset_scale, session_share),
            MapWeights(weight_scale),
            TopKMixture(top_k),
            ResidualCovariance(spread_scale),
            path_term(realign, bias_scale, path_weight),
            MeanPath(n_drift, drift_spacing),
        ]
        acoustic_scale = getattr(universal, "acoustic_scale", 1.0)
        super().__init__(
            GMMBackEnd(universal, terms, acoustic_scale, persistence, reach, shortlist)
        )
        self.realign = realign
