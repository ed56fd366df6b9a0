"""Running an experiment from Python, as the command line does."""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from smp_speechbrain.brains.distributed import from_first
from smp_speechbrain.dataio import corpora
from smp_speechbrain.dataio.speaker_names import corpus_summary
from smp_speechbrain.dataio.synthetic import write_corpus
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import anomalies, atoms, classification, speakers, units
from smp_speechbrain.experiments.destinations import require_free_folder
from smp_speechbrain.experiments.processes import join_processes
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.experiments.workspace import open_workspace
from smp_speechbrain.mixture.module import require_choice

EXPERIMENTS = {
    "vowels": classification.run,
    "words": classification.run,
    "speakers": speakers.run,
    "anomalies": anomalies.run,
    "units": units.run,
}
DEMO = {
    "vowels": {"systems": "mfcc_gmm,mfcc_best,smp_paper,smp,pca,lda,mfcc_segment,smp_segment"},
    "speakers": {},
}


def run_experiment(
    task: str, data_folder: str | Path, output_folder: str | Path, **options: Any
) -> str:
    """Run `vowels`, `speakers`, `words`, `anomalies`, `units` or `atoms`, and return its summary.

    `options` are the command's, without the dashes.

    >>> corpus, folder = getfixture("synthetic_corpus"), getfixture("tmp_path")
    >>> summary = run_experiment("vowels", corpus, folder, systems="smp", snrs="clean")
    >>> "| smp " in summary, (folder / "report.html").exists()
    (True, True)
    """
    require_choice("The task", task, (*EXPERIMENTS, "atoms"))
    settings = Settings(task, options | {"data_folder": str(data_folder)})
    run_opts = join_processes(settings)
    from_first(lambda: _check_output_folder(Path(output_folder), settings))
    corpus = from_first(lambda: corpora.task_corpus(task, data_folder, settings.options))
    recipes = settings.recipes(corpus)
    with open_workspace(Path(output_folder), corpus, settings, run_opts) as workspace:
        if workspace.is_first:
            print(corpus_summary(corpus), end="", file=sys.stderr)
        if task == "atoms":
            return atoms.run(workspace, recipes)
        return EXPERIMENTS[task](workspace, recipes).write(recipes)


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
    background = settings.options.get("background")
    systems = [Path(background).resolve().name] if background else list(settings.texts)
    with_trials = bool(settings.options.get("trials"))
    require_free_folder(folder, settings.task, systems, with_trials, settings.outputs)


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
