"""What a recipe's train.py needs around its Brain: options, manifests, and the report."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from smp_speechbrain import corpora
from smp_speechbrain.brains.distributed import from_first
from smp_speechbrain.dataio.clips import Corpus
from smp_speechbrain.dataio.manifest_entries import read_wav
from smp_speechbrain.dataio.manifests import manifest_paths, write_manifests
from smp_speechbrain.dataio.preparation import edited_tables
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.experiment import Experiment
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.run import BRAINS
from smp_speechbrain.experiments.settings import RUN_OPTIONS, Settings
from smp_speechbrain.experiments.speakers import given_background
from smp_speechbrain.experiments.unseen_speakers import unseen_speaker_split

__all__ = ["Recipe", "open_recipe", "read_wav"]

DEFAULT_OUTPUT_FOLDER = "exp/train"


class Recipe(Experiment):
    """An experiment of one system, whose stages a script calls itself."""

    @property
    def name(self) -> str:
        """The system's name, which is that of its YAML file."""
        return self.settings.names[0]

    def prepare_manifests(self, source: str | Path | None = None) -> list[dict[str, Path]]:
        """Check a corpus, by default the data_folder, and write OUT/manifests.

        Returns each fold's JSON files by side. Manifests that the user has edited are kept.
        """
        folder, options = self.folder / "manifests", self.settings.options
        source = source or options["data_folder"]
        if not source:
            raise InputError("Give --data_folder.")

        def prepare() -> list[Path]:
            corpus = corpora.task_corpus(self.task, source, options)
            if self.task in ("anomalies", "units"):
                corpus = replace(corpus, splits=[unseen_speaker_split(corpus.splits[0])])
            edited = [] if options["overwrite"] else edited_tables(folder)
            if edited and self._read(folder).origin != corpus.origin:
                raise self.outputs.refusal(edited[0], "was edited, and came from another corpus")
            if not edited:
                write_manifests(corpus, folder, replace(self.outputs, task=f"prepare {self.task}"))
            return edited

        for path in from_first(prepare):
            self.say(f"Using {path} as you edited it.")
        self.adopt(from_first(lambda: self._read(folder)))
        return manifest_paths(folder)

    def load_hparams(self) -> dict[str, Any]:
        """The YAML, with the options, `modules`, `epoch_counter`, `brain` and `lowest_rate`."""
        hparams = self.hparams(self.name)
        if self.settings.given_model:
            given = given_background(self)
            hparams |= {
                "background_system": given,
                "trained_system": deepcopy(given),
                "epoch_counter": None,
            }
            hparams["sample_rate"] = given.front_end.sample_rate
        brain = self.new_brain(self.name, hparams.get("trained_system"))  # which checks the parts
        hparams["lowest_rate"] = brain.system.front_end.lowest_rate
        return hparams

    def finish(self, results: Results) -> None:
        """Write the scores and the report, and print the summary."""
        self.save_scores(self.name, results)
        if summary := self.report():
            print(summary)

    def _read(self, folder: Path) -> Corpus:
        """The manifests, without the options that chose what went into them."""
        unset = {"labels": "", "tier": "", "speaker_pattern": "", "test_set": "full"}
        return corpora.task_corpus(self.task, folder, self.settings.options | unset)


@contextmanager
def open_recipe(task: str, hparams_file: str, run_opts: Any, overrides: str) -> Iterator[Recipe]:
    """Hold the output folder for a run, given what `sb.parse_arguments` returned.

    Bad input ends the script with a message, and not with a traceback.
    """
    try:
        arguments = _arguments(run_opts, overrides)
        if "," in hparams_file or {"systems", "stage"} & arguments.keys():
            raise InputError(
                "train.py trains the one system of a YAML file with no comma in its path. For "
                f"--systems or --stage, use `smp-speechbrain {task}`."
            )
        settings = Settings(task, arguments | {"systems": hparams_file}, Path(sys.argv[0]))
        settings.options["output_folder"] = settings["output_folder"] or DEFAULT_OUTPUT_FOLDER
        recipe = Recipe(settings, BRAINS[task])
        with recipe.opened(), recipe.stage("train.py"):
            yield recipe
    except InputError as error:
        sys.exit(f"train.py: {error}")


def _arguments(run_opts: Any, overrides: str) -> dict[str, Any]:
    """The run options that were given, and the overrides as text, which no YAML loader sees."""
    given = {name: run_opts[name] for name in run_opts.overridden_args}
    if unused := sorted(given.keys() - RUN_OPTIONS.keys()):
        raise InputError(f"The run option --{unused[0]} does not apply to these models.")
    lines = (line.partition(":") for line in overrides.splitlines() if line.strip())
    return given | {key.strip(): value.removeprefix(" ") for key, _, value in lines}
