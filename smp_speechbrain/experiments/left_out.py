"""What to expect of strangers, measured by taking enrolled speakers out of the gallery."""

import math
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from smp_speechbrain.dataio.cache import Dataset
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.experiments.speaker_scores import Tested
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.speaker.backend import Gallery

if TYPE_CHECKING:
    from smp_speechbrain.experiments.speaker_brain import SpeakerBrain

N_ROUNDS = 5  # each leaves out every fifth speaker
ENOUGH_CLIPS = 200

MEASURED = (
    "Strangers: the table of strangers named shows how often a person's test speech got another's "
    "name while that person was left out. A few clips say little, so docs/results.md has the rates "
    "on public corpora. `smp-speechbrain calibrate MODEL FILE...` sets the rate on recordings of "
    "your own strangers."
)
UNMEASURED = (
    "Strangers: a system that is trained from scratch has heard no voices but these, so its test "
    "says nothing of strangers, and with few speakers it names many of them. Use the shipped "
    "background, or `smp-speechbrain calibrate MODEL FILE...` on recordings of strangers."
)


def add_strangers(
    brain: "SpeakerBrain", data: Dataset, tested: Tested, times: dict[str, float]
) -> None:
    """Add the rate `strangers_named` and a word of advice to the Brain's results."""
    system, classes = brain.system, torch.from_numpy(tested.classes)
    if not system.model.gives_ratios:
        brain.results.advice = [UNMEASURED]
        return
    rows, named, clips = torch.arange(len(system.labels)), [], list[Clip]()
    for turn in range(min(N_ROUNDS, len(rows))):
        absent = ((classes >= 0) & (classes % N_ROUNDS == turn)).nonzero()[:, 0]
        present = rows[rows % N_ROUNDS != turn]
        if not len(absent) or not len(present) or len(clips) >= ENOUGH_CLIPS:
            continue
        absent = absent[:: math.ceil(len(absent) / ENOUGH_CLIPS)]
        strangers = data.labelled(torch.full_like(classes, -1).index_fill(0, absent, 0))
        is_named = partial(_is_named, system, system.gallery.select(present))
        named.append(brain.collect(is_named, strangers).values["named"])
        clips += [tested.clips[i] for i in strangers.order]
    if clips:
        brain.results.add_rate("clean", "strangers_named", torch.cat(named), clips, **times)
        brain.results.advice = [MEASURED]


def _is_named(system: SpeakerSystem, gallery: Gallery, batch: Batch) -> dict[str, Tensor]:
    found = system.decide(batch, system.evidence(batch, gallery))
    return {"named": torch.tensor([decision.known for decision in found])}
