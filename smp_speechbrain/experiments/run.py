"""Running an experiment from Python, as the command line does."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from smp_speechbrain.brains.distributed import from_first
from smp_speechbrain.dataio.synthetic import write_corpus
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import atoms, classification, speakers, unseen_speakers
from smp_speechbrain.experiments.anomalies import AnomalyBrain
from smp_speechbrain.experiments.classifier_brain import ClassifierBrain
from smp_speechbrain.experiments.destinations import require_free_folder
from smp_speechbrain.experiments.experiment import Experiment
from smp_speechbrain.experiments.processes import join_processes
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.experiments.speaker_brain import SpeakerBrain
from smp_speechbrain.experiments.task_brain import TaskBrain
from smp_speechbrain.experiments.units import UnitBrain
from smp_speechbrain.mixture.module import require_choice

BRAINS: dict[str, type[TaskBrain]] = {
    "vowels": ClassifierBrain,
    "words": ClassifierBrain,
    "speakers": SpeakerBrain,
    "anomalies": AnomalyBrain,
    "units": UnitBrain,
    "atoms": TaskBrain,
}
STAGES = {
    "vowels": classification.STAGES,
    "words": classification.STAGES,
    "speakers": speakers.STAGES,
    "anomalies": unseen_speakers.STAGES,
    "units": unseen_speakers.STAGES,
}
"""Each task's stages in order. The report follows them."""

DEMO = {
    "vowels": {"systems": "mfcc_gmm,mfcc_best,smp_paper,smp,pca,lda,mfcc_segment,smp_segment"},
    "speakers": {},
}


def run_experiment(
    task: str, data_folder: str | Path, output_folder: str | Path, **options: Any
) -> str:
    """Run `vowels`, `speakers`, `words`, `anomalies`, `units` or `atoms`, and return its summary.

    `options` are the command's, without the dashes. With `stage`, only that stage runs.

    >>> corpus, folder = getfixture("synthetic_corpus"), getfixture("tmp_path")
    >>> summary = run_experiment("vowels", corpus, folder, systems="smp", snrs="clean")
    >>> "| smp " in summary, (folder / "report.html").exists()
    (True, True)
    """
    require_choice("The task", task, tuple(BRAINS))
    folders = {"data_folder": str(data_folder), "output_folder": str(output_folder)}
    settings = Settings(task, options | folders)
    stages = [*STAGES[task], "report"] if task in STAGES else ["atoms"]
    if settings["stage"]:
        require_choice("--stage", settings["stage"], tuple(stages))
    summary = ""
    with Experiment(settings, BRAINS[task]).opened() as experiment:
        for name in [settings["stage"]] if settings["stage"] else stages:
            with experiment.stage(name):
                if name == "report":
                    summary = experiment.report()
                elif name == "atoms":
                    summary = atoms.run(experiment)
                else:
                    STAGES[task][name](experiment)
    return summary


def run_demo(output_folder: str | Path, **options: Any) -> str:
    """Write a synthetic corpus, and run `vowels` and `speakers`, each with its own options."""
    if "data_folder" in options:
        raise InputError(
            "`demo` makes its own corpus. Give --data_folder to `vowels` or `speakers`."
        )
    folder = Path(output_folder)
    shares = _demo_options(options)
    settings = Settings("speakers", shares["speakers"])
    join_processes(settings)
    for task, own in shares.items():
        from_first(partial(_check_output_folder, folder / task, Settings(task, own)))
    corpus = from_first(
        lambda: write_corpus(
            folder / "corpus", seed=settings["seed"], overwrite=settings["overwrite"]
        )
    )
    summaries = (run_experiment(task, corpus, folder / task, **own) for task, own in shares.items())
    return "\n\n".join(filter(None, summaries))


def _check_output_folder(folder: Path, settings: Settings) -> None:
    with_trials = bool(settings.options.get("trials"))
    require_free_folder(folder, settings.task, settings.names, with_trials, settings.outputs)


def _demo_options(options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Give each task the systems and other options that it knows. Some task must know each."""
    shares: dict[str, dict[str, Any]] = {task: dict(preset) for task, preset in DEMO.items()}
    chosen = defaultdict(list)
    for name in str(options["systems"]).split(",") if "systems" in options else ():
        for task in _takers(shares, "systems", name):
            chosen[task].append(name)
    for task, names in chosen.items():
        shares[task]["systems"] = ",".join(names)
    for key in sorted(options.keys() - {"systems"}):
        for task in _takers(shares, key, options[key]):
            shares[task][key] = options[key]
    return shares


def _takers(shares: dict[str, dict[str, Any]], key: str, value: Any) -> list[str]:
    takers, complaints = [], []
    for task, own in shares.items():
        try:
            Settings(task, own | {key: value})
            takers.append(task)
        except InputError as complaint:
            complaints.append(complaint)
    if not takers:
        raise complaints[0]
    return takers
