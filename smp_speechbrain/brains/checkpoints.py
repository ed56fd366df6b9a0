"""Checkpoints that survive a kill."""

import uuid
from pathlib import Path
from typing import Any

from speechbrain.utils.checkpoints import Checkpointer
from speechbrain.utils.distributed import ddp_barrier

STAGING_PREFIX = "unfinished-"


class AtomicCheckpointer(Checkpointer):
    """SpeechBrain's `Checkpointer`, except that a checkpoint appears only when it is whole.

    >>> import tempfile, torch
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     checkpointer = AtomicCheckpointer(folder, {"model": torch.nn.Linear(1, 1)})
    ...     _ = checkpointer.save_checkpoint({"epoch": 3})
    ...     checkpointer.find_checkpoint().meta["epoch"]
    3
    """

    def save_checkpoint(self, *args: Any, **kwargs: Any) -> Any:
        """Save under a name that recovery ignores, then rename."""
        try:
            checkpoint = super().save_checkpoint(*args, **kwargs)
        except RuntimeError as error:  # torch reports a failed write so
            raise OSError(f"Could not write to {self.checkpoints_dir}: {error}") from error
        if checkpoint is not None and checkpoint.path.name.startswith(STAGING_PREFIX):
            path = checkpoint.path.rename(super()._new_checkpoint_dirpath())
            files = {name: path / file.name for name, file in checkpoint.paramfiles.items()}
            checkpoint = checkpoint._replace(path=path, paramfiles=files)
        ddp_barrier()
        return checkpoint

    def _new_checkpoint_dirpath(self) -> Path:
        return self.checkpoints_dir / f"{STAGING_PREFIX}{uuid.uuid4().hex}"
