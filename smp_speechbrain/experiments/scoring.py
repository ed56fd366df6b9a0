"""Testing a saved model on new data: the score and report stages, without its YAML."""

from pathlib import Path
from typing import Any

from smp_speechbrain import corpora
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.experiment import Experiment
from smp_speechbrain.experiments.run import BRAINS, STAGES
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.inference import storage


class _GivenModel(Experiment):
    """All of the data is tested, and the model comes from outside the output folder."""

    is_undivided = True
    system: Any

    def load(self, name: str, folder: str, stage: str, trained_on: Any = None) -> Any:
        self.require_suitable(self.system, Path(self.settings.given_model))
        return self.new_brain(name, self.system)


def score_model(
    model: str | Path, data: str | Path, output_folder: str | Path, **options: Any
) -> str:
    """Score all of a data directory, manifest or folder, and return the summary.

    `options` are `trials`, `impostors`, `allow_pipes`, `allow_code`, `overwrite` and `device`.
    """
    for part in sorted(Path(data).glob("*")) if not corpora.is_single_set(data) else ():
        if part.stem.lower() in ("train", "fold0"):
            raise InputError(
                f"{data}: holds training data too, in {part.name}. Give only its test part."
            )
    system = storage.load_system(model, allow_code=options.get("allow_code", False))
    if system.task not in STAGES:
        raise system.wrong_task("be scored", *STAGES)
    given = {"data_folder": str(data), "output_folder": str(output_folder), "stage": "score"}
    settings = Settings(system.task, options | given)
    settings.given_model, settings.outputs = str(model), Outputs("score", settings["overwrite"])
    experiment = _GivenModel(settings, BRAINS[system.task])
    experiment.system = system
    with experiment.opened(), experiment.stage("score"):
        STAGES[system.task]["score"](experiment)
        return experiment.report()
