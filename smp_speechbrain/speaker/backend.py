"""What every speaker back end offers, and how any model is made into one."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import Configured
from smp_speechbrain.mixture.stages import Stage
from smp_speechbrain.speaker.gallery import Gallery

__all__ = ["ClassifierBackEnd", "Gallery", "SpeakerBackEnd", "as_back_end"]

TELEPHONE_TOP_HZ = 4000.0  # the widest bandwidth that is measured on a telephone
CLASSES_PER_RUNNER_UP = 10  # a classifier's cohort grows by one for every so many classes


class SpeakerBackEnd(Configured):
    """Turns recordings into a gallery of speakers, and scores recordings against that gallery.

    A back end is trained once, on any speakers, and is then fixed. It holds no speakers itself.
    A subclass gives `enrol` and `score_pairs`. One that learns something, such as PLDA's matrices,
    also gives `fit_batches(batches)`, and keeps the result in buffers made by `declare`.

    >>> class Cosine(SpeakerBackEnd):
    ...     def enrol(self, batches):
    ...         pairs = [(self.embed(batch), batch.classes) for batch in batches]
    ...         vectors, labels = map(torch.cat, zip(*pairs))
    ...         membership = torch.nn.functional.one_hot(labels).float()
    ...         return Gallery.of({"vector": membership.T @ vectors})
    ...
    ...     def score_pairs(self, batch, gallery, candidates):
    ...         enrolled = gallery["vector"][candidates]
    ...         return torch.cosine_similarity(self.embed(batch)[:, None], enrolled, dim=2)
    >>> batch = Batch.from_rows(torch.eye(2), labels=torch.tensor([0, 1]))
    >>> Cosine().identification_scores(batch, Cosine().enrol([batch])).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    gives_ratios: ClassVar[bool] = False  # see `RatioBackEnd`
    enrols_copies: ClassVar[bool] = True  # whether the copies that `augment` makes are enrolled too
    takes_frames: ClassVar[bool] = True  # False for one that reads only a pretrained embedding

    def __init__(self) -> None:
        """Without this, `settings` would find the `*args` and `**kwargs` of torch's module."""
        super().__init__()

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        """A gallery whose row i is the speaker of the recordings with label i.

        It must not change the back end. Batches may be read from disk when they are asked for, so
        go through them once and do not keep them.
        """
        raise NotImplementedError(f"{type(self).__name__} must define enrol.")

    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        """Scores [B, K] of each recording against its `candidates` [B, K], rows of the gallery.

        A score depends on that speaker and that recording alone. Higher means more alike. Scores
        are compared with one threshold, so they must not grow with a recording's length.
        """
        raise NotImplementedError(f"{type(self).__name__} must define score_pairs.")

    def training_stages(self) -> list[Stage]:
        """What to train, in order, before anybody is enrolled: itself, if it has `fit_batches`."""
        return [Stage("back end", self)] if hasattr(self, "fit_batches") else []

    def enrolment_stages(self) -> list[Stage]:
        """What must be trained again on all the enrolled speakers before `enrol`: nothing."""
        return []

    @property
    def can_enrol(self) -> bool:
        """Whether a speaker can be added without the other speakers' recordings."""
        return not self.enrolment_stages()

    @property
    def identifies_by_pairs(self) -> bool:
        """Whether `identification_scores` are those of `score_pairs`, and can serve as trials."""
        return type(self).identification_scores is SpeakerBackEnd.identification_scores

    def identification_scores(self, batch: Batch, gallery: Gallery) -> Tensor:
        """Scores [B, speakers] for choosing the best speaker: by default, those of all the pairs.

        Only these may depend on who else is enrolled, as they do when a shortlist saves time.
        """
        if not len(gallery):
            return batch.frame_weights.new_zeros(len(batch), 0)
        everybody = torch.arange(len(gallery), device=batch.frames.device)
        return self.score_pairs(batch, gallery, everybody.expand(len(batch), -1))

    def evidence(self, batch: Batch, gallery: Gallery) -> "Evidence":
        """Of a back end that `gives_ratios`: every recording against every speaker."""
        raise NotImplementedError(f"{type(self).__name__} must define evidence.")

    def familiarity(self, batch: Batch) -> Tensor:
        """Of a back end that `gives_ratios`: `Evidence.familiarity`, without any speakers."""
        raise NotImplementedError(f"{type(self).__name__} must define familiarity.")

    def features(self, batch: Batch) -> Batch:
        """The frames that it models, for a back end that transforms its input: here, the input."""
        return batch

    def core(self, gallery: Gallery) -> tuple["SpeakerBackEnd", Gallery]:
        """The back end that takes those `features`, with its part of a gallery: here, itself."""
        return self, gallery

    def embed(self, batch: Batch) -> Tensor:
        """A vector for each recording, [B, size]: by default, its weighted mean frame."""
        return batch.mean_frames()

    def supervectors(self, batch: Batch) -> Tensor:
        """The longer vectors that `embed` condenses, if there are any: by default, the same."""
        return self.embed(batch)

    def background_fit(self, batch: Batch) -> Tensor | None:
        """Each recording's log-likelihood a frame [B] under a model of all speech, or None."""
        return None

    def alternative_scores(self, batch: Batch, gallery: Gallery) -> dict[str, Tensor]:
        """Other ways to compute `identification_scores`, by name, for a report to compare."""
        return {}


class Evidence(NamedTuple):
    """What recordings say of each enrolled speaker, as log-likelihood ratios to somebody else.

    ratios       [B, S], each of which depends on that speaker and that recording alone
    in_gallery   [B, S], the same after allowing for who else is enrolled
    familiarity  [B], from 1 for audio of a known kind to 0 where nothing can be told
    """

    ratios: Tensor
    in_gallery: Tensor
    familiarity: Tensor


class RatioBackEnd(SpeakerBackEnd):
    """A back end whose `score_pairs` are calibrated log-likelihood ratios already.

    A system uses them as they are, and fits no thresholds. They do grow with a recording's length.
    A subclass also gives `evidence` and `familiarity`.
    """

    gives_ratios = True
    enrols_copies: ClassVar[bool] = False

    def identification_scores(self, batch: Batch, gallery: Gallery) -> Tensor:
        return self.evidence(batch, gallery).in_gallery


class ClassifierBackEnd(SpeakerBackEnd):
    """A closed-set classifier with one class for each speaker, such as a GMM for each.

    It has no background model, so a cohort stands in for one: the mean log-likelihood of the
    classes just below the best is subtracted from every score. The cohort is drawn from all the
    trained classes, whichever of them a gallery holds. Scores are in nats a frame.

    Arguments
    ---------
    classifier : torch.nn.Module
        Its `class_scores(batch)` gives log-likelihoods [B, classes], summed over frames.

    >>> from smp_speechbrain import GaussianClassifier
    >>> batch = Batch.from_rows(torch.tensor([[0.0], [1], [10], [11]]), torch.tensor([0, 0, 1, 1]))
    >>> back_end = ClassifierBackEnd(GaussianClassifier().fit_batches([batch]))
    >>> back_end.identification_scores(batch, back_end.enrol([batch])).argmax(1).tolist()
    [0, 0, 1, 1]
    """

    def __init__(self, classifier: Any) -> None:
        super().__init__()
        self.classifier = classifier

    def enrolment_stages(self) -> list[Stage]:
        return [Stage("speakers", self.classifier)]

    def enrol(self, batches: Sequence[Batch]) -> Gallery:
        """The class of each speaker. The classifier must have been trained on these labels."""
        last_label = max((int(batch.classes.max()) for batch in batches), default=-1)
        return self.trained_gallery(last_label + 1)

    def trained_gallery(self, n_speakers: int) -> Gallery:
        """The classifier's first `n_speakers` classes, on its device."""
        tensors = (*self.classifier.buffers(), *self.classifier.parameters())
        device = tensors[0].device if tensors else None
        return Gallery.of({"classes": torch.arange(n_speakers, device=device)})

    @torch.no_grad()
    def score_pairs(self, batch: Batch, gallery: Gallery, candidates: Tensor) -> Tensor:
        require_candidates(batch, gallery, candidates)
        scores = self.classifier.class_scores(batch)
        n_classes = scores.shape[1]
        if n_classes < 2:
            raise InputError("A classifier needs at least two speakers, to compare each with.")
        runners_up = scores.topk(2 + n_classes // CLASSES_PER_RUNNER_UP).values[:, 1:]
        classes = gallery["classes"].to(scores.device)[candidates]
        ratios = scores.gather(1, classes) - runners_up.mean(1, keepdim=True)
        return (ratios / batch.frame_counts()[:, None]).float()


def log_odds_to_stranger(ratios: Tensor) -> Tensor:
    """From ratios [B, S], if a stranger is as likely beforehand as all the S speakers together."""
    return ratios - ratios.new_tensor(ratios.shape[1]).log()


def reranked(ratios: Tensor, ranking: Tensor) -> Tensor:
    """Ratios [B, S] in the order of `ranking` [B, S], in nats. Its best speaker keeps their ratio.

    The score that best tells who is closest need not be the one that best keeps out strangers.

    >>> reranked(torch.tensor([[3.0, 2.0]]), torch.tensor([[5.0, 9.0]])).tolist()
    [[-2.0, 2.0]]
    """
    highest, best = ranking.max(1, keepdim=True)
    return ratios.gather(1, best) + (ranking - highest)


def fills_band(batch: Batch, hertz: float | Tensor) -> Tensor:
    """Whether each recording [B] reaches so high. Without a detector, all of them do."""
    return batch.extras.get("bandwidth", torch.full_like(batch.frame_counts(), torch.inf)) >= hertz


def originals(batch: Batch) -> Batch:
    """Without the degraded copies, which the extra `is_copy` marks."""
    is_copy = batch.extras.get("is_copy")
    return batch if is_copy is None else batch.select((~is_copy).nonzero()[:, 0])


def as_back_end(model: Any) -> SpeakerBackEnd:
    """A back end as it is, the one that a model holds, or one that wraps a classifier.

    >>> from smp_speechbrain import GaussianClassifier
    >>> as_back_end(GaussianClassifier()).can_enrol
    False
    """
    if isinstance(model, SpeakerBackEnd):
        return model
    if isinstance(held := getattr(model, "back_end", None), SpeakerBackEnd):
        return held
    if isinstance(model, nn.Module) and hasattr(model, "class_scores"):
        return ClassifierBackEnd(model)
    raise InputError(
        f"{type(model).__name__} cannot model speakers. Give a SpeakerBackEnd, such as GMMBackEnd, "
        "or a module with class_scores(batch)."
    )


def require_candidates(batch: Batch, gallery: Gallery, candidates: Tensor) -> None:
    """Refuse candidates that are not [B, K] rows of the gallery."""
    if candidates.dim() != 2 or len(candidates) != len(batch) or candidates.dtype != torch.long:
        raise InputError(
            f"Candidates must be torch.int64 [{len(batch)}, K], one row for each recording, "
            f"not {candidates.dtype} {list(candidates.shape)}."
        )
    if ((candidates < 0) | (candidates >= len(gallery))).any():
        raise InputError(f"Candidates must be among the {len(gallery)} speakers, counted from 0.")
