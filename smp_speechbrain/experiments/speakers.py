"""The `speakers` experiment, stage by stage. Each stage reads what the one before wrote."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from smp_speechbrain.dataio.clips import OWN_SPLIT
from smp_speechbrain.dataio.preparation import edited_tables
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import adaptation, variants
from smp_speechbrain.experiments.experiment import TESTED_MODELS, Experiment
from smp_speechbrain.experiments.speaker_brain import SpeakerBrain
from smp_speechbrain.experiments.trials import TrialList
from smp_speechbrain.inference import storage


def features(experiment: Experiment) -> None:
    """Data → OUT/work/features."""
    [split] = experiment.splits
    variants.chosen(experiment.settings["variants"], bool(experiment.corpus.sample_rate))
    if path := experiment.settings["trials"]:
        TrialList(
            path, split, sorted({clip.label for clip in split.train}), experiment.trained_clips
        )
    for name in experiment.each_system("features"):
        brain = experiment.new_brain(name, given_background(experiment))
        if brain.option("shipped_background", ""):
            adaptation.start(brain, len({clip.label for clip in split.train}))
        experiment.store.check_audio(
            brain.system.front_end, *map(brain.clips, vars(split).values())
        )


def background(experiment: Experiment) -> None:
    """Training data → OUT/background/<system>: a calibrated model with nobody enrolled."""
    [split] = experiment.splits
    for name in experiment.each_system("background"):
        brain = new_brain(experiment, name)
        brain.begin_fit(None, split.train, split.valid)
        is_from_scratch = brain.system.model.takes_frames and not brain.option(
            "shipped_background", ""
        )
        if experiment.settings.wants_shipped_background and is_from_scratch:
            experiment.say(
                f"{name}: trains from scratch, as no shipped background has its settings."
            )
        brain.fit_background()
        experiment.save(brain, "background")


def enrol(experiment: Experiment) -> None:
    """The background model and training data → OUT/models/<system>."""
    [split] = experiment.splits
    for name in experiment.each_system("enrol"):
        brain = experiment.load(name, "background", "background")
        brain.train_clips = brain.clips(split.train)
        brain.enrol(brain.train_clips)
        if has_own_split(experiment):
            experiment.save(brain, TESTED_MODELS)
            brain = with_test_enrolled(brain, split.test)
        experiment.save(brain)


def score(experiment: Experiment) -> None:
    """The model and test data → OUT/scores/<system>.*"""
    [split] = experiment.splits
    for name in experiment.each_system("score"):
        folder = TESTED_MODELS if has_own_split(experiment) else "models"
        brain = experiment.load(name, folder, "enrol", split.train)
        brain.train_clips = brain.clips(experiment.trained_clips)
        brain.valid_clips, brain.test_clips = brain.clips(split.valid), brain.clips(split.test)
        brain.test()
        test_further(experiment, brain)
        experiment.save_scores(name, brain.results)


def has_own_split(experiment: Experiment) -> bool:
    """Whether the test side was set aside by this package, and not by a user or a protocol."""
    corpus = experiment.corpus
    is_marked = OWN_SPLIT.items() <= corpus.choices.items() and not experiment.is_undivided
    is_prepared = corpus.origin != corpus.folder  # and a user may have added to its test side
    return is_marked and not (is_prepared and edited_tables(corpus.folder))


def with_test_enrolled(brain: SpeakerBrain, test_set: Any) -> SpeakerBrain:
    """A copy of a trained Brain, whose speakers are enrolled from their test clips too."""
    whole = brain.sibling(system=brain.system)
    whole.train_clips, whole.seconds = brain.train_clips, brain.seconds
    whole.enrol(brain.train_clips + brain.clips(test_set))
    return whole


def new_brain(experiment: Experiment, name: str) -> SpeakerBrain:
    """An untrained Brain, which takes the model of --background instead of training its own."""
    given = given_background(experiment)
    experiment.hparams(name)["background_system"] = given
    return experiment.new_brain(name, deepcopy(given))


def test_further(experiment: Experiment, brain: SpeakerBrain) -> None:
    """Add the results of --trials and --variants to those of a Brain that has been tested."""
    settings = experiment.settings
    if path := settings["trials"]:
        split = variants.split_of(brain)
        TrialList(path, split, brain.system.labels, brain.train_clips).score(brain)
    for name in variants.chosen(settings["variants"], bool(brain.system.front_end.sample_rate)):
        experiment.say(f"{brain.name}: the variant {name}")
        variants.run(name, brain, brain.system if settings.given_model else None)


def given_background(experiment: Experiment) -> Any:
    """The model of --background, or None."""
    if not experiment.settings.given_model:
        return None
    folder = Path(experiment.settings.given_model).resolve()
    system = storage.load_system(folder, "cpu", experiment.settings["allow_code"])
    if system.task != "speakers":
        raise system.wrong_task("enrol speakers", "speakers")
    system.require_open_set()
    if (experiment.folder / "models" / folder.name).resolve() == folder:
        raise InputError(f"{folder}: this run would overwrite it. Choose another --output_folder.")
    experiment.require_suitable(system, folder)
    return system


STAGES = {"features": features, "background": background, "enrol": enrol, "score": score}
