"""When a system names a speaker, and the reasons that it gives when it does not."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import Configured
from smp_speechbrain.speaker.backend import TELEPHONE_TOP_HZ

NO_SPEECH = "no speech"
TOO_LITTLE = "too little speech"
UNFAMILIAR = "unfamiliar channel"
NO_MATCH = "no match"

MIN_DECISION_SECONDS = 0.25
MIN_ENROLMENT_SECONDS = 1.0  # of detected speech, which three seconds of talk hold
MIN_FAMILIARITY = 0.5
# The detector takes some barks and engines for speech, but is less sure of them than of a voice.
# It is also less sure of a voice on the telephone.
MIN_CERTAINTY, MIN_TELEPHONE_CERTAINTY = 0.7, 0.6


class Verdict(NamedTuple):
    """Whether a claimed speaker is `accepted`: if the `score` reaches the `threshold`.

    Otherwise `reason` says why not.
    """

    accepted: bool
    score: float
    threshold: float
    reason: str | None


class OperatingPoint(Configured):
    """The least log odds at which `identify` names somebody, and at which `verify` accepts.

    >>> point = OperatingPoint()
    >>> point.set_probabilities(0.9, 0.95)
    >>> round(point.identify.item(), 2)  # log(0.9 / 0.1)
    2.2
    """

    identify: Tensor
    verify: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("identify", "verify"):
            self.register_buffer(name, torch.tensor(0.0))

    def set_probabilities(self, identify: float, verify: float) -> None:
        """Ask for at least these probabilities."""
        self.identify.fill_(log_odds(identify))
        self.verify.fill_(log_odds(verify))

    def probabilities(self) -> tuple[float, float]:
        """What `set_probabilities` would be given for the present thresholds."""
        return self.identify.double().sigmoid().item(), self.verify.double().sigmoid().item()

    def fit_strangers(self, identified: Tensor, verified: Tensor, rate: float) -> None:
        """From strangers' log odds for their closest speaker [B], and their highest ratios [B].

        At most a share `rate` of further such strangers is then expected to pass. Neither
        threshold falls under even odds.
        """
        for threshold, odds in ((self.identify, identified), (self.verify, verified)):
            n_passing = math.floor(rate * (len(odds) + 1)) - 1  # a new one is one more of them
            highest_refused = odds.sort(descending=True).values[n_passing]
            threshold.fill_(max(0.0, float(highest_refused) + 1e-3))


def fewest_strangers(rate: float) -> int:
    """The pieces of strangers' speech that `fit_strangers` needs for a rate.

    >>> fewest_strangers(0.05)
    19
    """
    if not 0 < rate < 1:
        raise InputError(f"The rate is a share above 0 and under 1, such as 0.02, not {rate}.")
    return math.ceil(1 / rate - 1e-9) - 1


def log_odds(probability: float) -> float:
    """log p / (1 − p), of a threshold that a user gave."""
    if not 0 < probability < 1:
        raise InputError(
            f"The threshold is a probability above 0 and under 1, such as 0.95, not {probability}."
        )
    return math.log(probability) - math.log1p(-probability)


def speech_seconds(batch: Batch) -> Tensor:
    """The speech [B] that the front end detected. Without a detector, there is always enough."""
    return batch.extras.get("speech_seconds", torch.full_like(batch.frame_counts(), math.inf))


def obstacles(batch: Batch, familiarity: Tensor) -> list[str | None]:
    """For each recording, why nothing can be said of it, or None."""
    found: list[str | None] = []
    for seconds, familiar in zip(speech_seconds(batch).tolist(), familiarity.tolist(), strict=True):
        if seconds < MIN_DECISION_SECONDS:
            found.append(TOO_LITTLE if seconds else NO_SPEECH)
        else:
            found.append(UNFAMILIAR if familiar < MIN_FAMILIARITY else None)
    return found


def require_enrollable(
    name: str, batch: Batch, familiarity: Tensor, sources: Sequence[Any] = ()
) -> None:
    """Refuse recordings that would not describe a voice. `sources` name them in the message."""
    complaints = {
        NO_SPEECH: "has no speech",
        UNFAMILIAR: "is unlike the speech that the model knows (an unfamiliar channel)",
    }
    for number, obstacle in enumerate(obstacles(batch, familiarity)):
        if obstacle in complaints:
            source = sources[number] if sources else f"Recording {number + 1}"
            raise InputError(
                f"{source}: {complaints[obstacle]}, so {name!r} was not enrolled. Leave it out, or "
                "record it again."
            )
    if (seconds := float(speech_seconds(batch).sum())) < MIN_ENROLMENT_SECONDS:
        raise InputError(
            f"There is too little speech to enrol {name!r}: {seconds:.2f} s was heard. Give three "
            "seconds of talk at least, and half a minute if you can."
        )
    if "certainty" in batch.extras:
        is_telephone = batch.extras["bandwidth"] <= TELEPHONE_TOP_HZ
        needed = torch.where(is_telephone, MIN_TELEPHONE_CERTAINTY, MIN_CERTAINTY)
        if speech_seconds(batch) @ (batch.extras["certainty"] - needed) < 0:
            raise InputError(
                f"There is no clear speech to enrol {name!r} from: the recordings may hold other "
                "sounds, or distant voices. Record them nearer the microphone, in a quieter place."
            )
