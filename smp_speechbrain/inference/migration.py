"""Systems that releases 0.1.0 (format 1) and 0.2.0 (format 2) saved, as today's."""

from typing import Any

import torch
from torch import Tensor

from smp_speechbrain.inference.description import build
from smp_speechbrain.speaker.backend import Gallery, as_back_end

SPEAKER_THRESHOLDS = ("identify", "verify", "pair", "familiarity", "typical")


def earlier_parts(content: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The arguments of the system's constructor, and its state under today's names."""
    description, old = content["system"], dict(content["state"])
    if content["format_version"] == 1:
        description = _with_former_constants(description)
        old["calibration.typical"] = old["calibration.typical"] - 6  # its margin was 12, not 6
    parts = {name: build(own, []) for name, own in description["settings"].items()}
    task = parts["task"]
    state = {k: v for k, v in old.items() if k.startswith(("front_end.", "transform.", "model."))}
    if task in ("vowels", "words", "speakers"):
        state |= {key: old[key] for key in ("calibration.scale", "calibration.exponent")}
    if task in ("vowels", "words"):
        state["log_priors"] = old["log_priors"]
    elif task == "anomalies":
        state["threshold"] = old["calibration.disorder"]
    elif task == "speakers":
        state |= {f"thresholds.{name}": old[f"calibration.{name}"] for name in SPEAKER_THRESHOLDS}
        zeros = ("thresholds.bandwidth", "operating_point.identify", "operating_point.verify")
        state |= {name: torch.tensor(0.0) for name in zeros}
        state["reports_frame_scores"] = torch.tensor(True)
        _separate_speakers(parts, state, len(content["labels"]))
    return parts, state


def _separate_speakers(parts: dict[str, Any], state: dict[str, Tensor], n_speakers: int) -> None:
    """One model then held what is now a back end and a gallery."""
    model, keys = parts["model"], [key for key in state if key.startswith("model.")]
    model.load_state_dict({key.removeprefix("model."): state.pop(key) for key in keys})
    back_end: Any = as_back_end(model)
    parts["model"] = back_end
    gallery: Gallery = model.gallery if back_end.can_enrol else back_end.trained_gallery(n_speakers)
    state |= back_end.state_dict(prefix="model.") | gallery.state_dict(prefix="gallery.")


def _with_former_constants(description: Any) -> Any:
    """A description of format 1, with the settings that were then constants."""
    if not isinstance(description, dict):
        return description
    settings = {name: _with_former_constants(own) for name, own in description["settings"].items()}
    if description.get("new") == "SMPClassifier":
        settings["noise_variance"] = 0.6
    return description | {"settings": settings}
