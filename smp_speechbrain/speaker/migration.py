"""Reading the state that `SpeakerModels` and `MalcomSpeakers` saved in release 0.2.0 and before."""

import torch
from torch import Tensor

from smp_speechbrain.speaker.gmm import GMMBackEnd

GALLERY_NAMES = {
    "coefficients": "mean_coefficients",
    "biases": "log_weight_ratios",
    "spreads": "residual_coefficients",
    "own_loadings": "speaker_loadings",
    "own_components": "speaker_components",
}
"""Each former buffer with a row for every speaker, and its name in a gallery."""
FORMER_SHARED_NAMES = {
    "session_covariances": "session_covariances",
    "pooled_covariance": "usual_spread",
    "global_loadings": "shared_loadings",
}
"""Each buffer of a term, and its former name."""


def migrate_state(state: dict[str, Tensor], prefix: str, back_end: GMMBackEnd) -> None:
    """Rename, in place, the entries under `prefix`, if they are of model formats 1 or 2."""
    if prefix + "coefficients" not in state:
        return
    for key in [key for key in state if key.startswith(prefix + "universal.")]:
        state[f"{prefix}back_end.{key.removeprefix(prefix)}"] = state.pop(key)

    for place, term in enumerate(back_end.terms):
        for name, buffer in term.named_buffers():
            key, former_key = f"{prefix}back_end.terms.{place}.{name}", FORMER_SHARED_NAMES[name]
            if prefix + former_key in state:
                state[key] = state.pop(prefix + former_key)
            elif not (term.is_on and term.learns_shared):  # it had no buffer then
                state[key] = buffer.new_empty(0)

    coefficients = state[prefix + "coefficients"]
    is_fitted = coefficients.dim() == 3
    unknown = torch.empty(0, dtype=torch.long)
    state[prefix + "n_speakers"] = torch.tensor(len(coefficients)) if is_fitted else unknown
    for former_name, name in GALLERY_NAMES.items():
        rows = state.pop(prefix + former_name, None)
        if rows is not None and is_fitted:
            state[f"{prefix}gallery.{name}"] = rows
