"""The `vowels` and `words` experiments: folds, noise levels and systems."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.brains.mmi import MMIBrain
from smp_speechbrain.dataio import noise
from smp_speechbrain.dataio.cache import Dataset, digest
from smp_speechbrain.dataio.clips import Clip, Split, corpus_clips
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import phonetics, plots
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.settings import Recipe
from smp_speechbrain.experiments.tables import snr_db, token_scores_csv
from smp_speechbrain.experiments.workspace import Degradation, Trained, Workspace
from smp_speechbrain.inference.system import System, frame_counts
from smp_speechbrain.mixture.batch import Batch

VALIDATION_SHARE = 5  # every fifth training speaker stops discriminative training


class Condition(NamedTuple):
    """Noise of a `kind` at `snr` dB, or none. Unless `matched`, training stays clean."""

    name: str
    kind: str = ""
    snr: float = math.inf
    matched: bool = True


def conditions(workspace: Workspace) -> list[Condition]:
    """The matched conditions of `snrs`, then two unseen noises at each of `unseen_snrs`."""

    def level(text: str, option: str) -> float:
        snr = snr_db(text)
        if snr is None or abs(snr) > 100:
            raise InputError(f"--{option} takes decibels such as 20,10, but has {text!r}.")
        return snr

    settings = workspace.settings
    found = [
        Condition(text) if text == "clean" else Condition(text, "speech", level(text, "snrs"))
        for text in settings.listed("snrs")
    ]
    for text in settings.listed("unseen_snrs"):
        snr = level(text, "unseen_snrs")
        found += [
            Condition(f"unseen_{kind}_{text}", kind, snr, False) for kind in ("speech", "narrow")
        ]
    if not found or (workspace.corpus.sample_rate == 0 and any(c.kind for c in found)):
        raise InputError("Give --snrs at least one level, and only `clean` for a feats.scp.")
    return found


class Classification:
    """One corpus, its labels, and the way to train and score a system on a fold of it."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.clips = sorted(
            corpus_clips(workspace.corpus.splits),
            key=lambda c: (c.source, c.channel or 0, c.start, c.id),
        )
        self.labels = sorted({clip.label for clip in self.clips})
        if len(self.labels) < 2:
            raise InputError(f"There is only the label {self.labels[0]!r}. Give at least two.")
        self._noise = cache(self._make_noise)

    def classes(self, chosen: Sequence[Clip]) -> Tensor:
        """The class of each of the corpus's clips, or −1 if it is not chosen."""
        ids, place = {clip.id for clip in chosen}, {label: i for i, label in enumerate(self.labels)}
        return torch.tensor([place[clip.label] if clip.id in ids else -1 for clip in self.clips])

    def features(self, system: System, fold: int, condition: Condition) -> Dataset:
        """Every clip's features. Speech-shaped noise is made from the fold's training speech."""
        workspace, seed = self.workspace, self.workspace.settings["seed"]
        if not condition.kind:
            return workspace.features(system.front_end, self.clips)
        fold = fold if condition.kind == "speech" else 0
        loop = self._noise(condition.kind, fold, system.sample_rate)

        def apply(samples: np.ndarray, _: int, name: str) -> np.ndarray:
            offset = int(noise.generator_for(name, seed).integers(len(loop)))
            return noise.add_noise(samples, loop, condition.snr, offset)

        speech = workspace.identity(workspace.corpus.splits[fold].train)
        key = digest(condition.kind, condition.snr, seed, speech)
        return workspace.features(system.front_end, self.clips, Degradation(key, apply))

    def _make_noise(self, kind: str, fold: int, rate: int) -> np.ndarray:
        workspace, seed = self.workspace, self.workspace.settings["seed"]
        if kind == "narrow":
            return noise.narrow_band_noise(rate, seed)
        return noise.speech_shaped_noise(
            workspace.training_speech(workspace.corpus.splits[fold], rate), rate, seed
        )

    def train(self, recipe: Recipe, data: Dataset, split: Split) -> tuple[System, Trained]:
        """The system after EM, and after refinement if its recipe asks for that."""
        system, trained = self._train_em(recipe, data, split.train)
        if "mmi_epochs" not in recipe.hparams:
            return system, trained
        start = time.perf_counter()
        train, valid = (split.train, split.valid) if split.valid else _validation_split(split.train)
        trial, tried = self._train_em(recipe, data, train)
        epochs, limit = 0, recipe.hparams["mmi_epochs"]
        if valid:
            epochs = self._refine(trial, tried, recipe, data, train, valid, limit)
        self._refine(system, trained, recipe, data, split.train, None, epochs)
        return system, trained._replace(seconds=trained.seconds + time.perf_counter() - start)

    def _train_em(
        self, recipe: Recipe, data: Dataset, clips: Sequence[Clip]
    ) -> tuple[System, Trained]:
        workspace, system, classes = self.workspace, recipe.new_system(), self.classes(clips)
        data = data.labelled(classes)
        first = workspace.train_transform(system, data, recipe)
        second = workspace.train(system.model, workspace.transformed(system, data, first), recipe)
        counts = torch.bincount(classes[classes >= 0]).double()
        system.labels, system.log_priors = self.labels, (counts / counts.sum()).log()
        return system.to(workspace.device), Trained(first.key, first.seconds + second.seconds)

    def _refine(
        self,
        system: System,
        trained: Trained,
        recipe: Recipe,
        data: Dataset,
        train: Sequence[Clip],
        valid: Sequence[Clip] | None,
        epochs: int,
    ) -> int:
        """Take up to `epochs` discriminative steps, and return how many were kept."""
        workspace = self.workspace
        data = workspace.transformed(system, data, trained)
        sets = [data.labelled(self.classes(clips)) if clips else None for clips in (train, valid)]
        hparams = {
            "patience": recipe.hparams["mmi_patience"] if valid else epochs + 1,
            "train_logger": workspace.logger,
            "log_meta": {"system": recipe.name, "model": "MMI"},
        }
        brain = MMIBrain(
            {"model": system.model}, recipe.hparams["mmi_optimizer"], hparams, workspace.run_opts
        )
        brain.fit(range(1, epochs + 1), *sets, progressbar=False)  # type: ignore[arg-type]
        return brain.best_epoch

    def score(self, system: System, data: Dataset, clips: Sequence[Clip]) -> dict[str, Any]:
        """The clips in the order scored, their `scores` and `frames`, and the `seconds` taken."""

        def score(batch: Batch) -> dict[str, Tensor]:
            batch = system.transformed(batch)
            return {"scores": system.class_scores(batch), "frames": frame_counts(batch)}

        data = data.labelled(self.classes(clips))
        values, seconds = self.workspace.score(score, data)
        return values | {
            "clips": [self.clips[i] for i in torch.cat(data.indices).tolist()],
            "seconds": seconds,
        }


def run(workspace: Workspace, recipes: list[Recipe]) -> Results:
    """Train and test every system in every condition, pooling the folds."""
    task, results, splits = Classification(workspace), Results(workspace), workspace.corpus.splits
    sides = ("test", "train") if workspace.settings["score_training_data"] else ("test",)
    held_out: dict[str, list[dict[str, Any]]] = {}
    clean_systems: dict[tuple[str, int], tuple[System, Trained]] = {}
    chosen = conditions(workspace)
    steps = workspace.progress(
        [(recipe, condition) for recipe in recipes for condition in chosen], workspace.settings.task
    )
    for recipe, condition in steps:
        steps.set_postfix_str(f"{recipe.name}, {condition.name}")
        scored, train_seconds, untrained = defaultdict(list), 0.0, recipe.new_system()
        for fold, split in enumerate(splits):
            data = task.features(untrained, fold, condition)
            if condition.kind and condition.matched:
                system, trained = task.train(recipe, data, split)
            else:
                if (recipe.name, fold) not in clean_systems:
                    clean = task.features(untrained, fold, Condition("clean"))
                    clean_systems[recipe.name, fold] = task.train(recipe, clean, split)
                system, trained = clean_systems[recipe.name, fold]
            train_seconds += trained.seconds
            for side in sides if condition.matched else ("test",):
                scored[side].append(task.score(system, data, getattr(split, side)))
        for side, folds in scored.items():
            clips = [clip for fold in folds for clip in fold["clips"]]
            best = torch.cat([fold["scores"] for fold in folds]).argmax(1).tolist()
            times = {
                "train_seconds": train_seconds,
                "score_seconds": sum(fold["seconds"] for fold in folds),
            }
            results.add_decisions(
                recipe.name,
                condition.name,
                clips,
                [task.labels[i] for i in best],
                split=side,
                **times,
            )
        if not condition.kind:
            held_out[recipe.name] = scored["test"]

    for recipe in recipes:
        data = task.features(recipe.new_system(), 0, Condition("clean"))
        if len(splits) > 1:
            system, _ = task.train(recipe, data, Split(task.clips, []))
        else:
            system, _ = clean_systems.get((recipe.name, 0)) or task.train(recipe, data, splits[0])
        if recipe.name in held_out:
            _write_scores(task, system, recipe.name, held_out[recipe.name])
        workspace.save(system, recipe.name)
        results.add_curve(recipe.name, system.model)
        if recipe.hparams.get("featured") or len(recipes) <= 2:
            results.add_confusion(recipe.name, task.labels)
        phonetics.describe_atoms(
            results, system, recipe.name, data.labelled(task.classes(task.clips))
        )
    if sum(condition.matched for condition in chosen) > 1:
        results.figures["Accuracy against SNR, retrained at each level"] = lambda: (
            plots.plot_accuracy_against_snr(results.rows)
        )
    return results


def _write_scores(
    task: Classification, system: System, name: str, folds: list[dict[str, Any]]
) -> None:
    """Write each held-out token's posteriors. A cross-validation's also calibrate the refit."""
    workspace, clips = task.workspace, [clip for fold in folds for clip in fold["clips"]]
    scores, frames = (
        torch.cat([fold[key] for fold in folds]).to(workspace.device)
        for key in ("scores", "frames")
    )
    if workspace.is_first:
        posteriors = system.calibration.log_posteriors(scores, frames).exp().tolist()
        table = token_scores_csv(clips, task.labels, posteriors)
        workspace.outputs.write_text(workspace.folder / "scores" / f"{name}.csv", table)
    if len(folds) > 1:
        truth = torch.tensor(
            [task.labels.index(clip.label) for clip in clips], device=scores.device
        )
        system.calibration.fit(scores, frames, truth)


def _validation_split(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Hold out speakers, unless that would leave a label without training data."""
    speakers = sorted({clip.speaker for clip in clips})
    held = set(speakers[::-VALIDATION_SHARE])
    train = [clip for clip in clips if clip.speaker not in held]
    if {clip.label for clip in train} != {clip.label for clip in clips}:
        return list(clips), []
    return train, [clip for clip in clips if clip.speaker in held]
