"""The `vowels` and `words` experiments, stage by stage. Each reads what the one before wrote."""

from collections.abc import Sequence

import torch

from smp_speechbrain.dataio.clips import Split, corpus_clips
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import phonetics
from smp_speechbrain.experiments.classifier_brain import ClassifierBrain, ClassScores, add_accuracy
from smp_speechbrain.experiments.conditions import Condition, added_noise, conditions
from smp_speechbrain.experiments.experiment import Experiment
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.report.tables import token_scores_csv


def features(experiment: Experiment) -> None:
    """Data → OUT/work/features."""
    _conditions(experiment)
    for name in experiment.each_system("features"):
        brain = experiment.new_brain(name)
        brain.extracted(brain.clips(corpus_clips(experiment.corpus.splits)))


def train(experiment: Experiment) -> None:
    """Training data → OUT/models/<system> and, with folds, a model for each in OUT/work/folds."""
    for name in experiment.each_system("train"):
        folds = []
        for number, split in enumerate(experiment.splits):
            brain = experiment.new_brain(name)
            brain.fit(None, split.train, split.valid)
            if len(experiment.splits) > 1:
                experiment.save(brain, f"work/folds/{number}")
                brain.test_clips = brain.clips(split.test)
                brain.held_out = brain.class_scores(brain.test_clips)
            folds.append(brain)
        experiment.save(final_model(folds))


def score(experiment: Experiment) -> None:
    """The models and test data → OUT/scores/<system>.* Matched noise trains models of its own."""
    splits = experiment.splits
    for name in experiment.each_system("score"):
        trained_on = splits[0].train if len(splits) == 1 else None
        final = experiment.load(name, "models", "train", trained_on)
        folds = [final]
        if len(splits) > 1:
            folds = [
                experiment.load(name, f"work/folds/{number}", "train", split.train)
                for number, split in enumerate(splits)
            ]
        for brain, split in zip(folds, splits, strict=True):
            brain.train_clips = [] if experiment.is_undivided else brain.clips(split.train)
            brain.valid_clips, brain.test_clips = brain.clips(split.valid), brain.clips(split.test)
            brain.held_out = brain.class_scores(brain.test_clips)
        experiment.save_scores(name, pooled_results(experiment, folds, final))


def final_model(folds: Sequence[ClassifierBrain]) -> ClassifierBrain:
    """The only fold's Brain; or else one trained on all the data, and calibrated on the folds."""
    if len(folds) == 1:
        return folds[0]
    final = folds[0].sibling()
    clips = {clip.id: clip for fold in folds for clip in corpus_clips([_split_of(fold)])}
    final.fit(None, list(clips.values()))
    if any(fold.system.labels != final.system.labels for fold in folds):
        raise InputError("The folds train on different labels. Give each of them every label.")
    held = _joined([fold.held_out for fold in folds])
    place = {label: i for i, label in enumerate(final.system.labels)}
    truth = torch.tensor([place[clip.label] for clip in held.clips])
    final.system.calibration.fit(held.scores, held.frames, truth)
    return final


def pooled_results(
    experiment: Experiment, folds: Sequence[ClassifierBrain], final: ClassifierBrain
) -> Results:
    """The accuracy of evaluated folds in every condition, and a description of the final model."""
    results, labels = Results(), final.system.labels
    with_training = experiment.settings["score_training_data"] and bool(folds[0].train_clips)
    for condition in _conditions(experiment) if folds[0].train_clips else [Condition("clean")]:
        tested, trained = [], []
        for brain in folds:
            if not condition.kind:
                tested.append(brain.held_out)
            elif condition.matched:
                clean, brain = brain, brain.sibling(added_noise(condition, brain))
                brain.fit(None, clean.train_clips, clean.valid_clips)
                tested.append(brain.class_scores(clean.test_clips))
            else:
                tested.append(brain.class_scores(brain.test_clips, added_noise(condition, brain)))
            if with_training and condition.matched:
                trained.append(brain.class_scores(brain.train_clips))
        add_accuracy(results, condition.name, tested, labels)
        if trained:
            add_accuracy(results, condition.name, trained, labels, "train")
    # The final model's calibration has seen the folds' labels, so theirs are left uncalibrated.
    held = _joined([fold.held_out for fold in folds])
    calibration = folds[0].system.calibration
    posteriors = calibration.log_posteriors(
        held.scores.to(final.device), held.frames.to(final.device)
    )
    table = token_scores_csv(held.clips, labels, posteriors.exp().tolist())
    results.files[f"scores/{final.name}.csv"] = table
    if experiment.task == "vowels":
        results.held_out = {
            "labels": labels,
            "ids": [clip.id for clip in held.clips],
            "log_posteriors": posteriors.double().clamp(min=-99).round(decimals=2).tolist(),
        }
        experiment.measure_vowels()
    results.add_curve(final.system.model)
    clips = list({c.id: c for fold in folds for c in corpus_clips([_split_of(fold)])}.values())
    if {clip.label for clip in clips} >= set(labels):
        phonetics.describe_atoms(results, final, clips, experiment.corpus)
    return results


def _conditions(experiment: Experiment) -> list[Condition]:
    return conditions(experiment.settings, bool(experiment.corpus.sample_rate))


def _split_of(brain: ClassifierBrain) -> Split:
    return Split(brain.train_clips, brain.test_clips, brain.valid_clips)


def _joined(folds: Sequence[ClassScores]) -> ClassScores:
    clips = [clip for fold in folds for clip in fold.clips]
    scores, frames = (torch.cat([fold[column] for fold in folds]) for column in (1, 2))  # type: ignore[misc]
    return ClassScores(clips, scores, frames, 0.0, 0.0)


STAGES = {"features": features, "train": train, "score": score}
