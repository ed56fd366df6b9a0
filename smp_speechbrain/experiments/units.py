"""The `units` experiment: how few tokens a tokenizer needs, and how phonetic they are."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from smp_speechbrain.dataio.audio import recording_info
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.timit import phn_rate, read_phn
from smp_speechbrain.dataio.tree import recording_stem
from smp_speechbrain.experiments import metrics
from smp_speechbrain.experiments.anomalies import unseen_speaker_split
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.settings import Recipe
from smp_speechbrain.experiments.workspace import Workspace
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.malcom import collapse_runs
from smp_speechbrain.mixture.batch import Batch


def run(workspace: Workspace, recipes: list[Recipe]) -> Results:
    """Train each tokenizer, and measure it on unseen speakers."""
    results, (train, test) = Results(workspace), unseen_speaker_split(workspace)
    durations = np.array([workspace.corpus.duration(clip) for clip in test])
    is_timit = workspace.corpus.name in ("timit", "timit_sample")
    for recipe in workspace.progress(recipes, "units"):
        system = recipe.new_system().to(workspace.device)
        workspace.check_audio(system.front_end, train, test)
        tokenizer, data = system.model, workspace.features(system.front_end, train)
        trained = workspace.train(tokenizer.model, data, recipe)
        tokenizer.pieces.fit(
            _collapsed(workspace.score(partial(_frame_units, system), data).values)
        )
        workspace.save(system, recipe.name)
        results.add_curve(recipe.name, tokenizer.model)

        data = workspace.features(system.front_end, test)
        values, seconds = workspace.score(partial(_frame_units, system), data)
        times = {"train_seconds": trained.seconds, "score_seconds": seconds}
        units = _collapsed(values)
        for condition, tokens in (("units", units), ("pieces", tokenizer.pieces.encode(units))):
            rates = np.array([len(own) for own in tokens]) / durations
            results.add_rate(recipe.name, condition, "tokens_per_second", rates, test, **times)
        n_frames, step = values["n_frames"].tolist(), system.front_end.frame_seconds
        phones = _frame_phones(test, n_frames, step, is_timit)
        if len(set(phones) - {""}) > 1:
            labelled = phones != ""
            value = metrics.phone_normalised_mutual_information(
                values["units"].numpy()[labelled], phones[labelled]
            )
            estimate = metrics.Estimate(value, None, int(labelled.sum()))
            results.add(recipe.name, "units", "pnmi", estimate, **times)
    return results


def _frame_units(system: System, batch: Batch) -> dict[str, Tensor]:
    return {"units": system.model.model.frame_units(batch), "n_frames": batch.n_frames}


def _collapsed(values: dict[str, Tensor]) -> list[list[int]]:
    return collapse_runs(values["units"], values["n_frames"])


def _frame_phones(
    clips: Sequence[Clip], n_frames: Sequence[int], frame_seconds: float, is_timit: bool
) -> np.ndarray:
    """Each frame's phone from the .phn file beside its recording, or "" without one."""
    phones = []
    for clip, count in zip(clips, n_frames, strict=True):
        own = np.full(count, "", object)
        if path := _phn_file(clip):
            rows = read_phn(path)
            rate = phn_rate(rows, recording_info(clip), is_timit)
            samples = (clip.start + frame_seconds * np.arange(count)) * rate
            for start, end, phone in rows:
                own[(samples >= start) & ((samples < end) | (end == -1))] = phone
        phones.append(own)
    return np.concatenate(phones).astype(str)


def _phn_file(clip: Clip) -> Path | None:
    if clip.kind != "audio":
        return None
    source = Path(clip.source)
    paths = (source.with_name(recording_stem(source.name) + end) for end in (".phn", ".PHN"))
    return next(filter(Path.is_file, paths), None)
