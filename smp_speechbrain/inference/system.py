"""What the trained systems of every task share: the way from audio to the model's input."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio.given import Audio, read_given
from smp_speechbrain.errors import InputError
from smp_speechbrain.lobes.frames import Excerpt, FrontEnd, StoredFeatures
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import Configured

LABELS_KEY = "_extra_state"  # where torch puts `get_extra_state` in a state_dict


class System(Configured):
    """`front_end`, then `transform` if there is one, then `model`. Each task has a subclass.

    `task` is the command that trained it, and `labels` names the classes. `edited` says that
    speakers were enrolled or removed after training. `saved_as` has the digests of the files that
    this system was read from or saved to.
    """

    run_state = ("saved_as",)

    def __init__(
        self, task: str, front_end: FrontEnd, transform: Any = None, model: Any = None
    ) -> None:
        super().__init__()
        self.task, self.front_end, self.transform, self.model = task, front_end, transform, model
        self.labels: list[str] = []
        self.edited = False
        self.saved_as: set[str] = set()

    def get_extra_state(self) -> Tensor:
        """The labels, which go into every `state_dict` with the rows that they name."""
        return encode_labels(self.labels)

    def set_extra_state(self, state: Tensor) -> None:
        self.labels = json.loads(state.cpu().numpy().tobytes())

    @property
    def sample_rate(self) -> int:
        """The rate that audio is brought to."""
        self.require_audio()
        return self.front_end.sample_rate

    def require_audio(self) -> None:
        """Refuse a system that takes only stored features."""
        if isinstance(self.front_end, StoredFeatures):
            raise InputError(
                "This model was trained on a feats.scp, so it cannot make features from audio. "
                "Train on a data directory with wav.scp."
            )

    def read(self, audio: Audio, sample_rate: int | None = None) -> np.ndarray:
        """A path, clip or open file, or samples of that rate, as mono at the system's own rate."""
        return read_given(audio, sample_rate, self.sample_rate, self.front_end.lowest_rate)

    def listen(self, audio: Audio, sample_rate: int | None = None) -> np.ndarray:
        """As much of a recording as one decision needs: here, all that `read` gives."""
        return self.read(audio, sample_rate)

    def features(self, excerpts: Sequence[Excerpt]) -> Batch:
        """What the model sees of audio at `sample_rate`."""
        return self.transformed(self.front_end(excerpts))

    def transformed(self, batch: Batch) -> Batch:
        """What the model sees of the front end's output."""
        return batch if self.transform is None else self.transform.transform(batch)

    def modelled(self, batch: Batch) -> Batch:
        """The frames that are modelled, from the model's input, which is usually the same."""
        return batch

    def embed(self, batch: Batch) -> Tensor:
        """A vector for each sequence: the mean of its features, or of its one-hot codes."""
        if batch.frames.dim() == 1:
            codes = torch.nn.functional.one_hot(batch.frames, self.transform.n_components)
            batch = replace(batch, frames=codes.float())
        return batch.mean_frames()

    def supervectors(self, batch: Batch) -> Tensor:
        """The longer vectors that `embed` condenses. Only a speaker model has any."""
        return self.embed(batch)

    def wrong_task(self, action: str, *tasks: str) -> InputError:
        """The error for an action that this system was not trained for."""
        return InputError(
            f"This model came from `{self.task}`, so it cannot {action}. "
            f"Use one from `{'` or `'.join(tasks)}`."
        )


def encode_labels(labels: list[str]) -> Tensor:
    """Labels as the bytes of a JSON list, since checkpoints expect tensors."""
    return torch.frombuffer(bytearray(json.dumps(labels).encode()), dtype=torch.uint8)
