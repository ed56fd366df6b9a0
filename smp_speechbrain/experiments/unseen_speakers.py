"""The stages of `anomalies` and `units`, which train on some speakers and test on the others."""

from dataclasses import replace

from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.experiment import Experiment


def features(experiment: Experiment) -> None:
    """Data → OUT/work/features."""
    split = _split(experiment)
    for name in experiment.each_system("features"):
        brain = experiment.new_brain(name)
        experiment.store.check_audio(
            brain.system.front_end, *map(brain.clips, vars(split).values())
        )


def train(experiment: Experiment) -> None:
    """Training data → OUT/models/<system>."""
    split = _split(experiment)
    for name in experiment.each_system("train"):
        brain = experiment.new_brain(name)
        brain.fit(None, split.train)
        experiment.save(brain)


def score(experiment: Experiment) -> None:
    """The model and test data → OUT/scores/<system>.json."""
    split = _split(experiment)
    for name in experiment.each_system("score"):
        brain = experiment.load(name, "models", "train", split.train)
        brain.test_clips = brain.clips(split.test)
        brain.test()
        experiment.save_scores(name, brain.results)


def unseen_speaker_split(split: Split) -> Split:
    """Training clips without every fourth speaker, and those speakers' test clips.

    A corpus whose test speakers are new already keeps its own division.
    """
    train, test = map(_with_speakers, (split.train, split.test or split.train))
    speakers = sorted({clip.speaker for clip in train}, key=str.lower)
    if not {clip.speaker for clip in test} & set(speakers):
        return Split(train, test)
    held = set(speakers[::4])
    train = [clip for clip in train if clip.speaker not in held]
    test = [clip for clip in test if clip.speaker in held]
    if not train or not test:
        raise InputError("Testing on unseen speakers needs at least two, with test recordings.")
    return Split(train, test)


def _split(experiment: Experiment) -> Split:
    [split] = experiment.splits
    if not experiment.corpus.sample_rate:
        raise InputError("This experiment needs audio, but the corpus is a feats.scp.")
    if experiment.is_undivided:
        return Split(*[_with_speakers(split.train)] * 2)
    return unseen_speaker_split(split)


def _with_speakers(clips: list[Clip]) -> list[Clip]:
    return [replace(clip, speaker=clip.speaker or clip.id) for clip in clips]


STAGES = {"features": features, "train": train, "score": score}
