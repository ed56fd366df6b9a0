"""The files that an experiment writes, which are checked before it starts."""

from collections.abc import Iterable
from pathlib import Path

from smp_speechbrain.dataio import saved
from smp_speechbrain.dataio.outputs import Outputs, has_receipt
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import storage
from smp_speechbrain.report import figures

ATOMS_FILE = "compute_features.ckpt"
SUMMARY_FILES = ("report.html", "comparisons.json", "results.md", "results.json")
VOWEL_TABLES = TOKENS_CSV, OVERLAP_CSV, SUSPECTS_CSV = "tokens.csv", "overlap.csv", "suspects.csv"
SUSPECT_AUDIO = "suspects"
_FORMER_SCORES = {"vowels": ".csv", "words": ".csv", "speakers": ".txt"}
WRITING_SECONDS = 10.0  # the files that end a run are written within this time of each other


def require_free_folder(
    folder: Path,
    task: str,
    systems: Iterable[str],
    with_trials: bool,
    outputs: Outputs,
    with_models: bool = True,
) -> None:
    """Refuse an output folder in which this run would destroy something."""
    _adopt_unreceipted_run(folder, task, outputs)
    kinds = ("background", "models") if task == "speakers" else ("models",)
    models = [folder / kind / name for kind in kinds for name in systems]
    for model in [folder] if task == "atoms" else models if with_models else []:
        storage.require_free_folder(model, outputs)
    outputs.require_free(_result_files(folder, task, systems, with_trials))
    tables = [folder / name for name in VOWEL_TABLES if task == "vowels"]
    # The figures' names are not known yet, and the user may keep other pictures among them.
    outputs.require_free([*tables, *filter(has_receipt, varying_files(folder, task))])


def varying_files(folder: Path, task: str) -> list[Path]:
    """The files that are where a report puts those which it has in one run and not in another."""
    patterns = [] if task == "atoms" else [f"{figures.FOLDER}/*.svg", f"{figures.FOLDER}/*.pdf"]
    if task == "vowels":
        patterns += [*VOWEL_TABLES, f"{SUSPECT_AUDIO}/*.wav"]
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def _result_files(folder: Path, task: str, systems: Iterable[str], with_trials: bool) -> list[Path]:
    if task == "atoms":
        return [folder / name for name in (ATOMS_FILE, "atoms.csv", "features.yaml")]
    names = list(SUMMARY_FILES)
    if task in ("vowels", "words", "speakers"):
        names.append("decisions.csv")
    for system in systems:
        names += [f"scores/{system}.json", f"scores/{system}.csv", f"atoms/{system}.csv"]
        if with_trials:
            names.append(f"scores/{system}.txt")
    return [folder / name for name in names]


def _adopt_unreceipted_run(folder: Path, task: str, outputs: Outputs) -> None:
    """Give receipts to what a run of this task left in release 0.2.0, which wrote none.

    A model says which task trained it, and whether it was edited. Any other file counts as
    unchanged if it is no newer than the run's end.
    """
    pattern = storage.MODEL_FILE if task == "atoms" else f"models/*/{storage.MODEL_FILE}"
    models = sorted((p for p in folder.glob(pattern) if not has_receipt(p)), key=_modified)
    own = [path for path in models if _trained_by(path) == task]
    if not own:
        return
    if own[-1] == models[-1]:  # otherwise the results are those of another task, run later
        last_files = [folder / "comparisons.json", folder / "results.json"]
        end = max(_modified(own[-1]), min(map(_modified, last_files)))
        for path in _result_files(folder, task, [model.parent.name for model in own], True):
            # Only the recipes wrote results.md then, so an older one may be the user's own.
            earliest = end - WRITING_SECONDS if path.name == "results.md" else 0
            is_new = path.parent.name == "scores" and path.suffix != _FORMER_SCORES.get(task)
            if not is_new and earliest <= _modified(path) <= end + WRITING_SECONDS:
                outputs.adopt(path)
    for path in own:
        outputs.adopt(path)


def _trained_by(path: Path) -> str | None:
    """The task of a model, unless speakers were enrolled or removed afterwards."""
    try:
        content = saved.read_tensors(path)
        task = content["task"] if "task" in content else content["system"]["settings"]["task"]
        return None if content["edited"] else task
    except (InputError, LookupError, TypeError):
        return None


def _modified(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0.0
