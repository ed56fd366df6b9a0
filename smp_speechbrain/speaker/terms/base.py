"""What a score term is."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.malcom.models import MalcomX
from smp_speechbrain.mixture.em import Statistics
from smp_speechbrain.mixture.gmm import GaussianMixture
from smp_speechbrain.mixture.module import Configured
from smp_speechbrain.speaker.alignment import Alignment
from smp_speechbrain.speaker.gallery import Gallery

Term = TypeVar("Term", bound="ScoreTerm")
TermClasses = tuple[type["ScoreTerm"], ...]


class Context(NamedTuple):
    """What a term may read of the back end that holds it.

    mixture         the UBM
    malcom          the MALCOM X whose mixture that is, or None
    acoustic_scale  the power to which densities were raised in the alignment
    terms           all the terms
    best_path       whether this call asks for Eq. 11 in place of Eq. 5
    """

    mixture: GaussianMixture
    malcom: MalcomX | None
    acoustic_scale: float
    terms: Sequence["ScoreTerm"]
    best_path: bool = False

    def term(self, kind: type[Term]) -> Term:
        """The back end's term of a class that the caller `needs`."""
        return next(term for term in self.terms if isinstance(term, kind))


class TrainingStatistics(NamedTuple):
    """Sums with a row for each speaker of the batch, and sums over all of them."""

    per_speaker: Statistics
    pooled: Statistics


class ScoreTerm(Configured):
    """One part of a log-likelihood ratio between a speaker and the UBM.

    To enrol, a term adds up `speaker_statistics`, and turns them into `gallery_rows`. To score, it
    gives `score_all` if it is cheap, or else `score_candidates`. Scores are summed over frames with
    the alignment's weights, and include the term's own weight. A term that `learns_shared`
    parameters also gives `start`, `training_statistics` and `update_shared`.

    needs       the terms whose statistics or gallery rows it reads; they come earlier in the list
    replaces    the earlier terms whose ratios its own includes; they are then left out of the sum
    is_costly   whether identification computes it only for a shortlist
    needs_map   whether the universal model must be a `MalcomX`
    iterates    whether its shared parameters take several epochs to learn

    >>> import torch
    >>> from smp_speechbrain import Batch, GaussianMixture, GMMBackEnd
    >>> class FramesHeard(ScoreTerm):
    ...     def speaker_statistics(self, context, alignment, n_speakers):
    ...         return {"heard": alignment.frame_speakers.bincount(alignment.weights, n_speakers)}
    ...
    ...     def gallery_rows(self, context, statistics):
    ...         return {"heard": statistics["heard"].float()}
    ...
    ...     def score_all(self, context, alignment, gallery):
    ...         return alignment.batch.sum(alignment.weights)[:, None] * gallery["heard"]
    >>> batch = Batch.from_rows(torch.tensor([[0.0], [1], [2]]), torch.tensor([0, 1, 1]))
    >>> back_end = GMMBackEnd(GaussianMixture().fit(batch.frames), [FramesHeard()])
    >>> back_end.identification_scores(batch, back_end.enrol([batch]))[0].tolist()
    [1.0, 2.0]
    """

    needs: ClassVar[TermClasses] = ()
    replaces: ClassVar[TermClasses] = ()
    is_costly: ClassVar[bool] = False
    needs_map: ClassVar[bool] = False
    iterates: ClassVar[bool] = False

    def __init__(self) -> None:
        """Without this, `settings` would find the `*args` and `**kwargs` of torch's module."""
        super().__init__()

    @property
    def is_on(self) -> bool:
        """False if a setting of 0 has switched the term off; the back end then ignores it."""
        return True

    @property
    def learns_shared(self) -> bool:
        """Whether it has parameters that all speakers share, and that training must learn."""
        return False

    def speaker_statistics(
        self, context: Context, alignment: Alignment, n_speakers: int
    ) -> Statistics:
        """Addable sums with a row for each speaker. The batch's labels are those rows."""
        return {}

    def gallery_rows(self, context: Context, statistics: Statistics) -> dict[str, Tensor]:
        """The speakers' parameters, from the totals of every term's statistics."""
        return {}

    def score_all(self, context: Context, alignment: Alignment, gallery: Gallery) -> Tensor:
        """The ratios [B, speakers] of every pair."""
        raise NotImplementedError(f"{type(self).__name__} must define score_all.")

    def score_candidates(
        self, context: Context, alignment: Alignment, gallery: Gallery, candidates: Tensor
    ) -> Tensor:
        """The ratios [B, K] of each recording's `candidates` [B, K]."""
        return self.score_all(context, alignment, gallery).gather(1, candidates)

    def start(self, context: Context) -> None:
        """Give the shared parameters the values that training starts from."""

    def training_statistics(
        self, context: Context, alignment: Alignment, n_speakers: int, previous: Gallery
    ) -> TrainingStatistics:
        """The E-step. `previous` holds the last epoch's speakers, and is empty in the first."""
        return TrainingStatistics(self.speaker_statistics(context, alignment, n_speakers), {})

    def update_shared(self, context: Context, statistics: Statistics) -> None:
        """The M-step of the shared parameters, from the totals of every term's statistics."""


def merged(parts: Iterable[dict[str, Tensor]]) -> dict[str, Tensor]:
    """The named tensors of several terms in one dictionary."""
    whole: dict[str, Tensor] = {}
    for part in parts:
        if repeated := whole.keys() & part.keys():
            raise InputError(f"Two terms both make {min(repeated)!r}. List each term once.")
        whole |= part
    return whole
