"""The `anomalies` experiment: can a system tell a disordered recording from its original?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio import disorder, noise
from smp_speechbrain.dataio.cache import Dataset, digest
from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import metrics
from smp_speechbrain.experiments.maps import add_map
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.settings import Recipe
from smp_speechbrain.experiments.workspace import Trained, Workspace
from smp_speechbrain.inference.storage import describe
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.malcom.continuity import ContinuityModel
from smp_speechbrain.malcom.disorder import (
    CUT,
    FADED,
    ORDERLY,
    SHUFFLED,
    DisorderDetector,
    Surprise,
)
from smp_speechbrain.mixture.batch import Batch

CONDITIONS = ("shuffle", "local_shuffle", "splice", "swap")
SHUFFLE_SECONDS = 0.3
JOIN_SECONDS = 0.05  # a join is located if the worst frame is this close
FALSE_ALARMS = 0.05  # the share of orderly training recordings with a suspect span
TAUGHT = {"local_shuffle": SHUFFLED, "splice": CUT, "swap": FADED}
TEACHING_SECONDS = 20_000  # of disordered copies, over all the rounds
MAX_ROUNDS = 4
CONTEXT_FRAMES = 30


def unseen_speaker_split(workspace: Workspace) -> tuple[list[Clip], list[Clip]]:
    """Training clips without every fourth speaker, and those speakers' test clips.

    A corpus whose test speakers are new already keeps its own division.
    """
    split = workspace.corpus.splits[0]
    if not workspace.corpus.sample_rate:
        raise InputError("This experiment needs audio, but the corpus is a feats.scp.")
    train, test = (
        [replace(c, speaker=c.speaker or c.id) for c in side]
        for side in (split.train, split.test or split.train)
    )
    speakers = sorted({clip.speaker for clip in train}, key=str.lower)
    if not {clip.speaker for clip in test} & set(speakers):
        return train, test
    held = set(speakers[::4])
    train = [clip for clip in train if clip.speaker not in held]
    test = [clip for clip in test if clip.speaker in held]
    if not train or not test:
        raise InputError("Testing on unseen speakers needs at least two, with test recordings.")
    return train, test


def disordered(
    workspace: Workspace, system: System, clips: Sequence[Clip], condition: str, draw: int = 0
) -> Dataset:
    """The clips' features after a disorder. The frames that it touched have weight 1."""
    front_end, seed = system.front_end.to(workspace.device), workspace.settings["seed"]
    rate = system.sample_rate
    hop = rate * front_end.frame_seconds
    partners = _partners(clips)

    def extract(part: Sequence[Clip]) -> Batch:
        audio = [excerpt.samples for excerpt in workspace.excerpts(front_end, part)]
        generators = [noise.generator_for(f"{clip.id} {condition} {draw}", seed) for clip in part]
        joins: list[list[int]] = [[] for _ in part]
        if condition == "splice":
            others = workspace.excerpts(front_end, [partners[clip] for clip in part])
            for i, generator in enumerate(generators):
                other = others[i].samples
                if partners[part[i]] == part[i]:  # a lone recording jumps back by a fifth or more
                    other = other[: 4 * len(other) // 5]
                audio[i], joins[i] = disorder.splice(audio[i], other, rate, generator)
        elif condition == "swap":
            for i, generator in enumerate(generators):
                audio[i], joins[i] = disorder.swap(audio[i], rate, generator)
        batch = front_end([Excerpt(samples) for samples in audio])
        order, touched = np.arange(len(batch.frames)), np.zeros(len(batch.frames), np.float32)
        extents = zip(batch.starts.tolist(), batch.n_frames.tolist(), strict=True)
        for i, (start, count) in enumerate(extents):
            touched[[start + min(round(join / hop), count - 1) for join in joins[i]]] = 1
            if condition.endswith("shuffle"):
                size, first = count, 0
                if condition == "local_shuffle":
                    low, high = (int(edge / hop) for edge in disorder.active_span(audio[i], rate))
                    size = min(round(SHUFFLE_SECONDS / front_end.frame_seconds), high - low)
                    first = int(generators[i].integers(low, high - size + 1))
                span = slice(start + first, start + first + size)
                order[span], touched[span] = generators[i].permutation(order[span]), 1
        return Batch(batch.frames.cpu()[order], batch.n_frames.cpu(), torch.from_numpy(touched))

    partner_ids = [partners[clip].id for clip in clips]
    key = describe(front_end), condition, draw, seed, workspace.identity(clips), partner_ids
    return workspace.cached(clips, digest(key), extract)


def _partners(clips: Sequence[Clip]) -> dict[Clip, Clip]:
    """Another clip of the same speaker for each, half the way round their clips."""
    return {
        clip: own[(i + len(own) // 2) % len(own)]
        for own in by_speaker(clips)
        for i, clip in enumerate(own)
    }


def train(workspace: Workspace, recipe: Recipe, clips: Sequence[Clip]) -> tuple[System, float]:
    """The trained system with its threshold, and the seconds that training took."""
    system = recipe.new_system().to(workspace.device)
    scorer, data = system.model, workspace.features(system.front_end, clips)
    stages = [workspace.train_transform(system, data, recipe)]
    data = workspace.transformed(system, data, stages[0])
    if isinstance(scorer, Surprise):
        stages.append(workspace.train(scorer.model, data, recipe))
    elif isinstance(scorer, DisorderDetector):
        inputs = data.mapped(lambda batch, _: scorer.model_input(batch), scorer.n_features)
        stages.append(workspace.train(scorer.model, inputs, recipe))
        examples = _examples(workspace, system, clips, data, stages[-1])
        stages.append(workspace.train(scorer.classifier, examples, recipe))
    peaks = workspace.score(
        lambda b: {"peak": b.pad(scorer.frame_scores(b), -torch.inf).amax(1)}, data
    )
    threshold = np.quantile(peaks.values["peak"].numpy(), 1 - FALSE_ALARMS)
    system.calibration.disorder.fill_(float(threshold))
    return system, sum(stage.seconds for stage in stages)


def _examples(
    workspace: Workspace, system: System, clips: Sequence[Clip], clean: Dataset, after: Trained
) -> Dataset:
    """The cues of orderly frames, and of touched frames in disordered copies of the clips."""
    detector = system.model

    def cues(data: Dataset, kind: int) -> Dataset:
        def pick(batch: Batch, _: Tensor) -> Batch:
            wanted = batch.time % (1 if kind in (CUT, FADED) else 4) == 0
            wanted &= batch.frame_weights > 0
            # Cues are local, so only the frames near those wanted need a path.
            near = batch.window_sums(wanted[:, None].float(), CONTEXT_FRAMES)[:, 0] > 0.5
            short = replace(batch, weights=near.float()).observed()
            context = Batch(short.frames, short.n_frames[short.n_frames > 0])
            rows = detector.cues(context)[wanted[near]]
            return Batch.from_rows(rows, torch.full((len(rows),), kind, device=rows.device))

        return data.mapped(pick, (after.key, kind, detector.reach))

    examples = cues(clean, ORDERLY)
    seconds = sum(workspace.corpus.duration(clip) for clip in clips)
    for draw in range(max(1, min(MAX_ROUNDS, int(TEACHING_SECONDS / len(TAUGHT) / seconds)))):
        for condition, kind in TAUGHT.items():
            if not draw or kind != SHUFFLED:
                copies = disordered(workspace, system, clips, condition, draw)
                examples = examples + cues(copies, kind)
    return examples


def run(workspace: Workspace, recipes: list[Recipe]) -> Results:
    """Train on orderly speech, and test on unseen speakers in each condition."""
    results, (train_clips, clips) = Results(workspace), unseen_speaker_split(workspace)
    speakers, steps = [clip.speaker for clip in clips], workspace.progress(recipes, "anomalies")
    for recipe in steps:
        steps.set_postfix_str(recipe.name)
        workspace.check_audio(recipe.new_system().front_end, train_clips, clips)
        system, seconds = train(workspace, recipe, train_clips)
        workspace.save(system, recipe.name)
        data = workspace.features(system.front_end, clips)
        clean, _ = workspace.score(partial(_scores, system), data)
        for condition in CONDITIONS:
            changed = disordered(workspace, system, clips, condition)
            values, taken = workspace.score(partial(_scores, system, condition=condition), changed)
            times = {"train_seconds": seconds, "score_seconds": taken}
            estimate = metrics.auc(clean["score"].numpy(), values["score"].numpy(), speakers)
            results.add(recipe.name, condition, "auc", estimate, **times)
            if condition != "shuffle":
                results.add_rate(
                    recipe.name, condition, "located", values["located"], clips, **times
                )
        if "log_likelihood" in clean:
            fit = clean["log_likelihood"]
            results.add_rate(
                recipe.name, "clean", "log_likelihood", fit, clips, train_seconds=seconds
            )
            results.add_curve(recipe.name, system.model.model)
            if isinstance(system.model.model, ContinuityModel):
                add_map(results, recipe.name, system.model.model, system.transformed(data[0]))
    results.notes.append(
        "These detect disorder in a recording, not lies. MALCOM's log-likelihoods are lower "
        "bounds, and that of mfcc_malcom is of codes, so it does not compare with the others."
    )
    return results


def _scores(system: System, batch: Batch, condition: str = "") -> dict[str, Tensor]:
    """Each recording's score, and whether its worst frame is one that the disorder touched."""
    scorer, features = system.model, system.transformed(replace(batch, weights=None))
    frame_scores = scorer.frame_scores(features)
    values = {"score": scorer.recording_scores(features, frame_scores)}
    if condition:
        slack = 0.0 if condition.endswith("shuffle") else JOIN_SECONDS
        reach = round(slack / system.front_end.frame_seconds)
        near = batch.window_sums(batch.frame_weights[:, None], reach)[:, 0] > 0.5
        values["located"] = near[batch.starts + batch.pad(frame_scores, -torch.inf).argmax(1)]
    elif isinstance(scorer, Surprise):
        values["log_likelihood"] = scorer.model.sequence_scores(features) / batch.n_frames
    return values
