"""What the package's Brains share: how data reaches a model, and the log."""

from typing import Any

import speechbrain as sb
import torch
from torch.utils.data import DataLoader

from smp_speechbrain.brains import loading
from smp_speechbrain.mixture.batch import Batch


class BatchBrain(sb.Brain):
    """A Brain whose models take packed `Batch`es."""

    checkpointer: Any
    debug: bool

    shares_data = True
    """Whether each process of `torchrun` gets its own part of the data."""

    def __init__(
        self,
        modules: dict[str, Any] | None = None,
        opt_class: Any = None,
        hparams: dict[str, Any] | None = None,
        run_opts: Any = None,
        checkpointer: Any = None,
    ) -> None:
        super().__init__(modules, opt_class, hparams or {}, run_opts, checkpointer)
        # Resuming inside an epoch would lose the statistics or gradients gathered so far.
        self.ckpt_interval_minutes = self.ckpt_interval_steps = 0

    def compute_forward(self, batch: Any, stage: sb.Stage) -> Any:
        """A batch's features: its `feats`, or its `sig` through `modules["compute_features"]`.

        Your own may return a `Batch`, features [batch, time, D], (features, relative lengths), or
        those and the class indices. Otherwise the classes are the batch's `label_encoded` or
        `spk_id_encoded`.
        """
        return loading.features_of(loading.on_device(batch, self.device), self.modules)

    def packed(self, features: Any, batch: Any) -> Batch:
        """What `compute_forward` gave for a batch, as a `Batch` on this Brain's device."""
        return loading.packed(features, batch).to(self.device)

    @torch.no_grad()
    def features(self, batch: Any, stage: sb.Stage) -> Batch:
        """`compute_forward`, packed."""
        return self.packed(self.compute_forward(batch, stage), batch)

    def make_dataloader(
        self, dataset: Any, stage: sb.Stage, ckpt_prefix: str | None = None, **loader_kwargs: Any
    ) -> Any:
        """This process's batches. Unlike SpeechBrain's own, it never pads a share with repeats."""
        return loading.batches_of(dataset, self.shares_data, **loader_kwargs)

    def shared_loader(self, data: Any) -> Any:
        """Share out a DataLoader too, which SpeechBrain would give whole to every process."""
        return loading.batches_of(data, self.shares_data) if isinstance(data, DataLoader) else data

    def print_trainable_parameters(self) -> None:
        """EM's parameters are buffers, so SpeechBrain would warn that there are none."""

    def log(self, stage: sb.Stage, epoch: int | None, stats: dict[str, float]) -> None:
        """Give a line to the hparams' `train_logger`, if there is one."""
        if hasattr(self.hparams, "train_logger"):
            when = {} if epoch is None else {"epoch": epoch}
            meta = getattr(self.hparams, "log_meta", {}) | when
            self.hparams.train_logger.log_stats(meta, **{f"{stage.name.lower()}_stats": stats})
