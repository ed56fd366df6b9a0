"""The speaker backgrounds that ship with the package, in one file.

Systems with one front end share their atoms, UBM and cohort, so equal tensors are stored once.
Large ones are rounded to half precision.
"""

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from torch import Tensor

from smp_speechbrain.dataio import saved
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.speakers import SpeakerSystem
from smp_speechbrain.mixture.module import require_choice

FILE = Path(__file__).parents[1] / "background.ckpt"
# The posterior that a name needs, which keeps strangers under 5% on each development corpus. MFCC
# tells people who share a microphone apart less well, so it has to be surer.
THRESHOLDS = {"mfcc_ubm": 0.98, "smp_ubm": 0.92, "mfcc_malcomx": 0.98, "smp_malcomx": 0.92}
VERIFY_THRESHOLD = 0.95
SYSTEMS = tuple(THRESHOLDS)
LARGE = 50_000  # values; the matrix that mixes the atoms has fewer, and rounding would ruin it


def shipped_background(name: str) -> SpeakerSystem:
    """A new system with nobody enrolled.

    >>> shipped_background("smp_ubm").labels
    []
    """
    require_choice("The system", name, SYSTEMS)
    system: Any = storage.system_of(_contents()[name], FILE)
    system.operating_point.set_probabilities(THRESHOLDS[name], VERIFY_THRESHOLD)
    return system


def packed(systems: Mapping[str, SpeakerSystem]) -> memoryview:
    """The bytes of `FILE` for these systems."""
    distinct: dict[Any, Tensor] = {}

    def shared(tensor: Tensor) -> Tensor:
        is_large = tensor.is_floating_point() and tensor.numel() >= LARGE
        tensor = (tensor.half() if is_large else tensor).contiguous().clone()
        key = tensor.dtype, tensor.shape, hashlib.sha256(tensor.numpy().tobytes()).digest()
        return distinct.setdefault(key, tensor)

    contents = {name: storage.content_of(system) for name, system in systems.items()}
    for content in contents.values():
        content["state"] = {key: shared(tensor) for key, tensor in content["state"].items()}
    return saved.serialised(contents)


@cache
def _contents() -> dict[str, Any]:
    return saved.read_tensors(FILE)
