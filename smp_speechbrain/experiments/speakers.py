"""The `speakers` experiment: identification, verification and their variants."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.dataio import noise
from smp_speechbrain.dataio.clips import Clip, by_speaker
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import metrics, plots
from smp_speechbrain.experiments.enrolment import Enrolled, Enrolment
from smp_speechbrain.experiments.maps import add_map
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.settings import Recipe
from smp_speechbrain.experiments.trials import TrialList
from smp_speechbrain.experiments.workspace import Degradation, Trained, Workspace
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.system import frame_counts
from smp_speechbrain.malcom.speakers import MalcomSpeakers
from smp_speechbrain.mixture.adaptation import SpeakerModels
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import require_choice

VARIANTS = ("little", "few", "telephone", "mismatch", "strangers", "latecomers")
MAX_TRIALS = 5_000_000  # beyond it, each clip meets an even sample of the other speakers
TELEPHONE = Degradation(
    "telephone", lambda samples, rate, _: noise.band_pass(samples, rate, noise.TELEPHONE_HZ)
)
SESSION_NOTE = (
    "If each speaker was recorded in one session, the room and microphone help to identify them, "
    "and these figures flatter every system."
)


class SpeakerTask:
    """Trains one system, and adds its rows for the corpus and for each variant of it."""

    def __init__(self, results: Results, recipe: Recipe) -> None:
        self.results, self.workspace, self.recipe = results, results.workspace, recipe
        self.split = self.workspace.corpus.splits[0]
        self.speakers = sorted({clip.label for clip in self.split.train})
        self.strangers = set(self.speakers[::5])
        self.det: tuple[np.ndarray, np.ndarray] | None = None

    def train(self, clips: Sequence[Clip], *channel: Degradation) -> Enrolled:
        """The system for these clips, on the recipe's background model if it has one."""
        enrolment = Enrolment(self.workspace, self.recipe, clips, self.split.valid, channel)
        background = self.recipe.hparams.get("background")
        return enrolment.on(background) if background else enrolment.from_scratch()

    def run_variant(self, name: str, clean: Enrolled) -> None:
        """Add the rows of a variant."""
        train, test, seed = self.split.train, self.split.test, self.workspace.settings["seed"]
        if name == "little":
            self.test(self.train(_first_of_each(train, 2)), name, test)
        elif name == "few":
            train, test = (
                [c for c in side if c.label in self.speakers[:5]] for side in (train, test)
            )
            self.test(self.train(train), name, test)
        elif name == "telephone":
            self.test(self.train(train, TELEPHONE), name, test, TELEPHONE)
        elif name == "mismatch":

            def degrade(samples: np.ndarray, rate: int, clip: str) -> np.ndarray:
                return noise.mismatched(samples, rate, noise.generator_for(clip, seed))

            self.test(clean, name, test, Degradation((name, seed), degrade))
        else:
            without = self.train([clip for clip in train if clip.label not in self.strangers])
            if name == "strangers":
                self.test(without, name, test)
            elif isinstance(clean.system.model, SpeakerModels):
                late = [clip for clip in test if clip.label in self.strangers]
                self.test(Enrolment(self.workspace, self.recipe, train).on(without), name, late)
                self.test(clean, "latecomers_if_present", late)

    def test(
        self, enrolled: Enrolled, condition: str, clips: Sequence[Clip], *changes: Degradation
    ) -> None:
        """Identify each clip, and verify it against every speaker."""
        if not clips:  # a variant that chooses trained speakers, where all those tested are new
            return
        system, results, name = enrolled.system, self.results, self.recipe.name
        place = {label: i for i, label in enumerate(system.labels)}
        classes = torch.tensor([place.get(clip.label, len(place)) for clip in clips])
        data = self.workspace.features(system.front_end, clips, *changes).labelled(classes)
        data = self.workspace.transformed(system, data, enrolled.transform)
        n_others = min(len(place) - 1, max(1, MAX_TRIALS // len(clips)))
        steps = torch.arange(n_others + 1) * (len(place) - 1) // max(n_others, 1)

        def score(batch: Batch) -> dict[str, Tensor]:
            scores, frames = system.class_scores(batch), frame_counts(batch)
            confidence, best = system.calibration.log_posteriors(scores, frames).exp().max(1)
            scores = (scores / frames[:, None]).float()
            claimed = (batch.classes[:, None] + steps.to(best.device)) % len(place)
            known = scores.amax(1) >= system.calibration.identify
            return {
                "best": best,
                "confidence": confidence,
                "known": known,
                "trials": scores.gather(1, claimed),
            }

        values, seconds = self.workspace.score(score, data)
        times = {"train_seconds": enrolled.seconds, "score_seconds": seconds}
        is_enrolled = (classes < len(place)).numpy()
        own = [clip for clip in clips if clip.label in place]
        best, confidence, known, trials = (value.numpy()[is_enrolled] for value in values.values())
        truth = classes.numpy()[is_enrolled]
        if own:
            results.add_decisions(name, condition, own, [system.labels[i] for i in best], **times)
            error = metrics.expected_calibration_error(confidence, best == truth)
            calibration = metrics.Estimate(error, None, len(own))
            results.add(name, condition, "calibration_error", calibration, **times)
            results.add_rate(name, condition, "false_reject", ~known, own, **times)
        if strangers := [clip for clip in clips if clip.label not in place]:
            accepted = values["known"].numpy()[~is_enrolled]
            results.add_rate(name, condition, "false_accept", accepted, strangers, **times)
        if not own:
            return
        if n_others:
            is_target = np.broadcast_to(np.arange(n_others + 1) == 0, trials.shape).ravel()
            estimates = metrics.detection_estimates(
                trials.ravel(), is_target, truth.repeat(n_others + 1)
            )
            for metric, estimate in estimates.items():
                results.add(name, condition, metric, estimate, **times)
            if condition == "clean":
                self.det = metrics.thin_det(trials.ravel(), is_target)
        if condition == "clean" and isinstance(model := system.model, MalcomSpeakers):
            by_path, seconds = self.workspace.score(
                lambda batch: {"best": model.class_scores(batch, True).argmax(1)}, data
            )
            times["score_seconds"] = seconds
            agree = by_path["best"].numpy()[is_enrolled] == best
            results.add_rate(name, condition, "agreement", agree, own, **times)
            add_map(results, name, model.malcom, data[0])


def run(workspace: Workspace, recipes: list[Recipe]) -> Results:
    """Train, test and save every system."""
    results, settings, split = Results(workspace), workspace.settings, workspace.corpus.splits[0]
    variants = settings.listed("variants")
    for variant in variants:
        require_choice("Each of --variants", variant, VARIANTS)
        if variant in ("telephone", "mismatch") and not workspace.corpus.sample_rate:
            raise InputError(f"The {variant} variant needs audio, but the corpus is a feats.scp.")
    if settings["background"]:
        recipes[:] = [_background(workspace)]
    trial_list = TrialList(workspace) if settings["trials"] else None
    background = recipes[0].hparams.get("background")
    first = background.system if background else recipes[0].new_system()
    workspace.check_audio(first.front_end, split.train, split.valid, split.test)
    curves: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    steps = workspace.progress(recipes, "speakers")
    for recipe in steps:
        steps.set_postfix_str(recipe.name)
        task = SpeakerTask(results, recipe)
        clean = task.train(split.train)
        workspace.save(clean.system, recipe.name)
        task.test(clean, "clean", split.test)
        model = clean.system.model
        results.add_curve(recipe.name, getattr(model, "universal", model))
        curves |= {recipe.name: task.det} if task.det else {}
        if recipe.hparams.get("featured") or len(recipes) == 1:
            results.add_confusion(recipe.name, clean.system.labels)
        if trial_list:
            trial_list.score(results, recipe, clean)
        for variant in variants:
            steps.set_postfix_str(f"{recipe.name}, {variant}")
            task.run_variant(variant, clean)
    if curves:
        results.figures["Verification: DET curves"] = lambda: plots.plot_det(curves)
    results.notes.append(SESSION_NOTE)
    return results


def _background(workspace: Workspace) -> Recipe:
    """The recipe that enrols on the model of --background, and takes that folder's name."""
    folder = Path(workspace.settings["background"]).resolve()
    system = storage.load_system(folder, workspace.device)
    system.speaker_models()
    if bool(system.front_end.sample_rate) != bool(workspace.corpus.sample_rate):
        raise InputError(f"{folder}: it and the corpus must both use audio, or both a feats.scp.")
    shift = system.front_end.frame_seconds
    if not workspace.corpus.sample_rate and shift != workspace.corpus.frame_seconds:
        raise InputError(f"{folder}: needs features with a frame shift of {shift:g} s.")
    if workspace.model_folder(folder.name).resolve() == folder:
        raise InputError(f"{folder}: this run would overwrite it. Choose another --output_folder.")
    key = hashlib.sha256(storage.model_file(folder).read_bytes()).hexdigest()
    return Recipe(
        folder.name, "speakers", {"background": Enrolled(system, Trained(key, 0.0), key, 0.0)}
    )


def _first_of_each(clips: Sequence[Clip], count: int) -> list[Clip]:
    return [clip for own in by_speaker(clips) for clip in own[:count]]
