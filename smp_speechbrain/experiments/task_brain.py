"""The Brain of a whole system: it takes audio, trains every part in turn, and tests the result."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, Self

import speechbrain as sb
import torch
from speechbrain.utils.epoch_loop import EpochCounter
from torch import Tensor

from smp_speechbrain.brains.checkpoints import AtomicCheckpointer
from smp_speechbrain.brains.distributed import Share, from_first, gather_in_order
from smp_speechbrain.brains.em import EMBrain, as_epoch_counter
from smp_speechbrain.dataio.cache import Dataset, digest
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.manifest_entries import LabelKey
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.datasets import ClipMaker
from smp_speechbrain.experiments.features import Degradation, FeatureStore
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.description import fingerprint
from smp_speechbrain.inference.user_code import source_digest
from smp_speechbrain.lobes.adapters import as_front_end, as_transform
from smp_speechbrain.lobes.detection import SpeechDetector
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.em import EMModel
from smp_speechbrain.mixture.stages import Stage, stages_of

Scorer = Callable[[Batch], dict[str, Tensor]]
"""Named results of a batch, each with a row for each sequence."""

DEBUG_CLIPS_A_BATCH = 4  # of each class


class Scored(NamedTuple):
    """A `Scorer`'s results, joined over the batches, and the `seconds` that they took."""

    values: dict[str, Tensor]
    seconds: float


class TaskBrain(EMBrain):
    """Trains a copy of `modules`: a `front_end`, perhaps a `transform`, and a `model`.

    `fit` and `evaluate` take a `DynamicItemDataset` or a DataLoader whose items have an `id`, the
    audio as `sig` or a manifest's `wav`, and a `spk_id` or `label`. Features are extracted once,
    into `save_folder`, where each part's checkpoints also go. Both are named by all that they
    depend on, so a rerun reuses exactly what it would compute again.

    `EMBrain`'s hooks are called for every part that is trained and for the test. Their batches are
    packed features, as the `trainee` is about to see them.

    system   the trained system
    results  what `evaluate` has measured
    """

    task = ""
    label_key: LabelKey = "label"

    def __init__(
        self,
        modules: dict[str, Any],
        opt_class: Any = None,
        hparams: dict[str, Any] | None = None,
        run_opts: Any = None,
        checkpointer: Any = None,
    ) -> None:
        self._arguments = modules, opt_class, dict(hparams or {}), run_opts, checkpointer
        super().__init__({}, opt_class, hparams, run_opts or {"device": "cpu"})
        self.task, self.name = self.option("task", self.task), self.option("system_name", "system")
        folder = checkpointer.checkpoints_dir if checkpointer else self.option("save_folder", None)
        if folder is None:
            raise InputError("The hparams need a save_folder, for features and checkpoints.")
        self.save_folder = Path(folder)
        self.store: FeatureStore = self.option("feature_store", None) or FeatureStore(
            self.save_folder / "features", self.device
        )
        # SpeechBrain would stop after a few batches, which may hold only some of the classes.
        self.is_debugging, self.debug = self.debug, False
        self.degradations: tuple[Degradation, ...] = ()
        counter = self.option("epoch_counter", None)
        self.epochs = self.option("number_of_epochs", 20) if counter is None else counter.limit
        self.results = Results()
        self.train_clips: list[Clip] = []
        self.valid_clips: list[Clip] = []
        self.test_clips: list[Clip] = []
        self._scorer: Scorer | None = None
        self._trained_parts: list[str] = []
        self.use(self.option("trained_system", None) or self._new_system(deepcopy(dict(modules))))

    def option(self, key: str, default: Any) -> Any:
        """One of the hparams."""
        return getattr(self.hparams, key, default)

    def use(self, system: Any) -> None:
        """Work with this system from now on."""
        self.system = system.to(self.device)
        parts = {name: getattr(system, name) for name in storage.PARTS}
        self.modules = torch.nn.ModuleDict({k: v for k, v in parts.items() if v is not None})

    def sibling(self, *degradations: Degradation, system: Any = None, **changes: Any) -> Self:
        """A Brain like this one, which hears all its audio through `degradations`.

        It is untrained, unless it is given a `system` to copy. `changes` are to its hparams.
        """
        modules, opt_class, hparams, *rest = self._arguments
        hparams = (
            hparams | changes | {"feature_store": self.store, "trained_system": deepcopy(system)}
        )
        brain = type(self)(modules, opt_class, hparams, *rest)
        brain.degradations, brain.epochs = degradations, self.epochs
        return brain

    def fit(
        self, epoch_counter: Any, train_set: Any, valid_set: Any = None, *_: Any, **__: Any
    ) -> None:
        """Train every part, each for at most the counter's epochs unless it has its own limit."""
        self.begin_fit(epoch_counter, train_set, valid_set)
        self.train_system()

    def evaluate(self, test_set: Any, *_: Any, **__: Any) -> float:
        """Add the test's metrics to `results`, and return the first of them."""
        n_rows = len(self.results.rows)
        self.test_clips = self.clips(test_set)
        self.test()
        clean = [row for row in self.results.rows[n_rows:] if row["split"] == "test"]
        self.log(sb.Stage.TEST, None, {row["metric"]: row["value"] for row in clean})
        return clean[0]["value"] if clean else float("nan")

    def begin_fit(self, epoch_counter: Any, train_set: Any, valid_set: Any = None) -> None:
        """Take the data and the number of epochs. None keeps the hparams' number."""
        if epoch_counter is not None:
            self.epochs = as_epoch_counter(epoch_counter).limit
        self.train_clips = self.clips(train_set)
        self.valid_clips = [] if valid_set is None else self.clips(valid_set)
        self.seconds, self._trained_parts = 0.0, []

    def as_model(self, module: Any) -> Any:
        """The YAML's `model`, inside whatever adapter the task needs."""
        return module

    def train_system(self) -> None:
        """Train on `train_clips`."""
        raise NotImplementedError

    def test(self) -> None:
        """Measure on `test_clips`, into `results`."""
        raise NotImplementedError

    def clips(self, data: Any) -> list[Clip]:
        """A dataset as clips. Under --debug, only the first few of each class."""
        front_end, allow_pipes = self.system.front_end, self.option("allow_pipes", False)
        tokens = self.task == "vowels"
        maker = ClipMaker(self.store, front_end, self.label_key, tokens, allow_pipes)
        clips, counts = maker.clips(data, self.option("seed", 0)), Counter[str]()
        if not self.is_debugging:
            return clips
        most = self.debug_batches * DEBUG_CLIPS_A_BATCH
        return [clip for clip in clips if counts.update([clip.label]) or counts[clip.label] <= most]

    def extracted(self, clips: Sequence[Clip], *degradations: Degradation) -> Dataset:
        """The front end's output."""
        return self.store.features(self.system.front_end, clips, *self.degradations, *degradations)

    def transformed(self, data: Dataset) -> Dataset:
        """The front end's output as the model sees it."""
        system = self.system
        if system.transform is None:
            return data
        return data.mapped(
            lambda batch, _: system.transformed(batch), fingerprint(system.transform)
        )

    def train_transform(self, data: Dataset) -> None:
        """Fit the system's atoms, codebook or other transform, if it has one that can be fitted."""
        for stage in stages_of(self.system.transform, "transform"):
            self.train_part(stage, data)

    def train_part(self, stage: Stage, data: Dataset) -> None:
        """Train one part, or recover it from its checkpoint."""
        limit = self.epoch_limit(stage, self.epochs)
        limit = min(limit, self.debug_epochs) if self.is_debugging else limit
        checkpointer, key = None, ""
        if isinstance(stage.model, EMModel):
            hooks = [
                (kind.__qualname__, source_digest(kind.__module__)) for kind in type(self).mro()
            ]
            tolerance = self.option("tolerance", 1e-3)
            own_keys = self.option("own_keys", None)  # which overridden hooks may read
            inputs = data.key, self._trained_parts, limit, tolerance, hooks, own_keys, stage.name
            key = from_first(lambda: digest(fingerprint(stage.model), *inputs))
            checkpointer = AtomicCheckpointer(self.save_folder / "checkpoints" / key)
        self.hparams.log_meta = {"system": self.name, "part": stage.name, "checkpoint": key}
        self.fit_stage(stage, EpochCounter(limit), checkpointer, data, progressbar=False)
        self._trained_parts.append(key or fingerprint(stage.model))
        self.hparams.log_meta = {"system": self.name}

    def collect(self, scorer: Scorer, data: Dataset) -> Scored:
        """Score training data, each process its own share."""
        start = time.perf_counter()
        with torch.no_grad():
            parts = [_on_cpu(scorer(self.features(batch, sb.Stage.VALID))) for batch in Share(data)]
        return Scored(_joined(parts), time.perf_counter() - start)

    def score(self, scorer: Scorer, data: Dataset) -> Scored:
        """Score test data, through SpeechBrain's `evaluate` and its hooks."""
        start, self._scorer = time.perf_counter(), scorer
        self._scored: list[dict[str, Tensor]] = []
        sb.Brain.evaluate(self, data, progressbar=False)
        return Scored(_joined(self._scored), time.perf_counter() - start)

    def compute_objectives(self, predictions: Any, batch: Any, stage: sb.Stage) -> Tensor:
        """In the test, keep the batch's scores, and return its error rate if it has one."""
        if stage != sb.Stage.TEST:
            return super().compute_objectives(predictions, batch, stage)
        assert self._scorer is not None
        self._scored.append(_on_cpu(self._scorer(self.packed(predictions, batch))))
        return self._scored[-1].get("wrong", torch.zeros(1)).float().mean()

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        if stage != sb.Stage.TEST:
            super().on_stage_end(stage, stage_loss, epoch)

    def _new_system(self, modules: dict[str, Any]) -> Any:
        rate, tokens = self.option("sample_rate", 16000), self.task == "vowels"
        detector = SpeechDetector() if self.task == "speakers" else None
        front_end = as_front_end(modules["front_end"], rate, tokens, detector)
        parts = (
            front_end,
            as_transform(modules.get("transform")),
            self.as_model(modules.get("model")),
        )
        return storage.SYSTEMS[self.task](self.task, *parts)


def _on_cpu(values: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: value.cpu() for name, value in values.items()}


def _joined(own_parts: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    parts = gather_in_order(own_parts)
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
