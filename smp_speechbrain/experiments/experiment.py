"""One run of a task: its settings, its data, and the output folder through which stages talk."""

import hashlib
import json
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from speechbrain.utils.train_logger import FileTrainLogger

from smp_speechbrain import corpora
from smp_speechbrain.brains.checkpoints import STAGING_PREFIX
from smp_speechbrain.brains.distributed import from_first, rank_and_size
from smp_speechbrain.dataio import atomic
from smp_speechbrain.dataio.clips import Clip, Corpus, Split, corpus_clips
from smp_speechbrain.dataio.outputs import file_digest
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.destinations import require_free_folder
from smp_speechbrain.experiments.features import FeatureStore
from smp_speechbrain.experiments.hparams import load_hparams
from smp_speechbrain.experiments.processes import join_processes
from smp_speechbrain.experiments.progress import progress
from smp_speechbrain.experiments.reporting import MEASUREMENTS, write_report
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.experiments.suspect_report import AUDIO_CHOICES
from smp_speechbrain.experiments.task_brain import TaskBrain
from smp_speechbrain.inference import storage
from smp_speechbrain.mixture.module import require_choice
from smp_speechbrain.phonetics.measurements import measure_tokens

TESTED_MODELS = "work/tested"  # speaker models without the files that were set aside for the test
MADE_FROM = {"models": "background", TESTED_MODELS: "background", "scores": "models"}
LABEL_TABLES = {"vowels": "text", "words": "text"}
NOT_OF_THE_RESULT = (
    *("data_folder", "data_root", "output_folder", "systems", "stage"),
    *("overwrite", "allow_code", "allow_pipes", "checkpoint_seconds", "report_audio"),
)
OF_THE_TEST = ("variants", "trials", "impostors", "snrs", "unseen_snrs", "score_training_data")


class Experiment:
    """`brain_class` trains each system, unless its YAML names a `brain` of its own."""

    def __init__(self, settings: Settings, brain_class: type[TaskBrain]) -> None:
        self.settings, self.task, self.outputs = settings, settings.task, settings.outputs
        self.brain_class, self.run_opts = brain_class, join_processes(settings)
        self.folder = Path(settings["output_folder"], "debug" if self.run_opts["debug"] else "")
        self.is_first = rank_and_size()[0] == 0
        self.quiet = self.run_opts["noprogressbar"] or not self.is_first
        self.store = FeatureStore(
            self.folder / "work/features", self.run_opts["device"], self.quiet
        )
        self._hparams: dict[str, dict[str, Any]] = {}
        self._systems: dict[Path, Any] = {}
        self._savable: set[str] = set()
        self._log: Path | None = None
        self._has_measured = False

    @contextmanager
    def opened(self) -> Iterator["Experiment"]:
        """Check that nothing of the user's would be replaced, and hold the folder for this run."""
        if "report_audio" in self.settings.options:
            require_choice("--report_audio", self.settings["report_audio"], AUDIO_CHOICES)
        with_trials = bool(self.settings.options.get("trials"))
        names, stage = self.settings.names, self.settings["stage"]
        # Scoring a model that has been enrolled into is no threat to it.
        with_models = stage not in ("features", "score", "report")
        with ExitStack() as stack:
            from_first(
                lambda: require_free_folder(
                    self.folder, self.task, names, with_trials, self.outputs, with_models
                )
            )
            from_first(lambda: _claim(self.folder, stack))
            yield self

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Keep what is said during a stage, and its time or its error, in OUT/log/<name>.log."""
        self._log, start = self.folder / "log" / f"{name}.log", time.perf_counter()
        options = " ".join(f"--{key} {value!r}" for key, value in self.settings.arguments.items())
        self._write_log(f"# {time.strftime('%Y-%m-%d %H:%M:%S')} {self.task} {options}")
        try:
            yield
        except InputError as error:
            self._write_log(f"# Failed: {error}")
            raise
        self._write_log(f"# Done in {time.perf_counter() - start:.1f} s")

    def say(self, text: str) -> None:
        """Tell the user, and the stage's log."""
        if self.is_first and text:
            print(text, file=sys.stderr)
            self._write_log(text)

    def each_system(self, title: str) -> Iterator[str]:
        """The systems' names, with a progress bar."""
        steps = progress(self.settings.names, f"{self.task} {title}", self.quiet, leave=False)
        for name in steps:
            steps.set_postfix_str(name)
            self._write_log(f"System {name}")
            yield name

    @cached_property
    def is_undivided(self) -> bool:
        """A stage that runs alone on one data directory or manifest takes all of it."""
        return bool(self.settings["stage"]) and corpora.is_single_set(self.settings["data_folder"])

    @cached_property
    def corpus(self) -> Corpus:
        """The checked data."""
        folder, options = self.settings["data_folder"], self.settings.options
        if not folder:
            raise InputError("Give --data_folder.")
        if self.is_undivided:
            table, pipes = LABEL_TABLES.get(self.task, "utt2spk"), options["allow_pipes"]
            root, tokens = options["data_root"] or None, self.task == "vowels"
            read = partial(corpora.utterances, folder, table, pipes, root, tokens)
            return self.adopt(from_first(read))
        return self.adopt(from_first(lambda: corpora.task_corpus(self.task, folder, options)))

    def adopt(self, corpus: Corpus) -> Corpus:
        """Make this the run's data."""
        self.__dict__["corpus"] = corpus
        self.say(corpora.corpus_summary(corpus).rstrip())
        self.store.add(corpus)
        if self.task in LABEL_TABLES:
            self.store.pool(corpus_clips(corpus.splits))
        return corpus

    @property
    def splits(self) -> list[Split]:
        """The corpus's divisions. Undivided data is whichever side a stage asks for."""
        clips = self.corpus.splits[0].train
        return [Split(clips, clips)] if self.is_undivided else self.corpus.splits

    @property
    def trained_clips(self) -> list[Clip]:
        """The clips that the models were trained on, as far as this run's data shows."""
        return [] if self.is_undivided else self.corpus.splits[0].train

    def hparams(self, name: str, rate: int = 0) -> dict[str, Any]:
        """A system's loaded YAML and options, with all that its Brain needs."""
        if name not in self._hparams:
            own: dict[str, Any] = {"modules": {}}
            if not self.settings.given_model:
                own = load_hparams(self.settings, name, self.corpus, rate)
            hparams = self.settings.options | self._common_hparams(name) | own
            self._hparams[name] = hparams
        return self._hparams[name]

    def new_brain(self, name: str, system: Any = None) -> Any:
        """A Brain for a system: untrained, or around one that an earlier stage trained."""
        rate = 0 if system is None else system.front_end.sample_rate
        hparams = self.hparams(name, rate) | {"trained_system": system}
        kind = getattr(hparams["brain"], "func", hparams["brain"])
        if not (isinstance(kind, type) and issubclass(kind, self.brain_class)):
            base = self.brain_class.__name__
            raise InputError(f"System {name}: its brain must be the !name: of a {base} subclass.")
        try:
            brain = hparams["brain"](hparams["modules"], hparams=hparams, run_opts=self.run_opts)
            if system is None and name not in self._savable:
                storage.serialised(brain.system, checked=False)  # or else it is not worth training
                self._savable.add(name)
        except InputError as error:
            raise InputError(f"System {name}: {error}") from None
        return brain

    def save(self, brain: TaskBrain, folder: str = "models") -> None:
        """Write a Brain's system as the model OUT/<folder>/<system>."""
        path, system = self.folder / folder / brain.name, brain.system
        if folder.startswith("work/"):
            data = storage.serialised(system, checked=False)
            from_first(lambda: atomic.write_bytes(path / storage.MODEL_FILE, data))
        else:
            from_first(lambda: storage.write_system(system, path, self.outputs))
        self._systems[path] = system
        facts = {"seconds": brain.seconds, "data": _listing_digest(brain.train_clips)}
        self._record(folder, brain.name, facts | {"data_folder": self._data_folder})
        self._write_log(f"Wrote {path}, trained in {brain.seconds:.1f} s")

    def load(self, name: str, folder: str, stage: str, trained_on: Any = None) -> Any:
        """A Brain around OUT/<folder>/<system>, which `stage` wrote from `trained_on`."""
        path = self.folder / folder / name
        if not (path / storage.MODEL_FILE).exists():
            raise InputError(f"{path}: has no model yet. Run the stage `{stage}` first.")
        record = self._recorded(folder, name, stage)
        if trained_on is not None and not self.run_opts["debug"]:
            is_fold = folder.startswith("work/") and folder != TESTED_MODELS
            is_same_corpus = (
                record.get("data_folder") == self._data_folder and not self.is_undivided
            )
            if (is_fold or is_same_corpus) and record.get("data") != _listing_digest(trained_on):
                data = "another fold" if is_fold else "data that has changed since"
                raise InputError(f"{path}: was trained on {data}. Run the stage `{stage}` again.")
        system = self._systems.pop(path, None) or storage.load_system(
            path,
            self.run_opts["device"],
            self.settings["allow_code"],
            self.settings.embedding_sources,
        )
        if system.task != self.task:
            raise system.wrong_task(f"take part in `{self.task}`", self.task)
        self.require_suitable(system, path)
        brain = self.new_brain(name, system)
        brain.seconds = record.get("seconds", 0.0)
        return brain

    def require_suitable(self, system: Any, folder: Path) -> None:
        """Refuse a trained model that cannot take this run's data."""
        front_end, corpus = system.front_end, self.corpus
        if bool(front_end.sample_rate) != bool(corpus.sample_rate):
            raise InputError(
                f"{folder}: it and the corpus must both use audio, or both a feats.scp."
            )
        if not corpus.sample_rate and front_end.frame_seconds != corpus.frame_seconds:
            raise InputError(f"{folder}: needs a frame shift of {front_end.frame_seconds:g} s.")

    def save_scores(self, name: str, results: Results) -> None:
        """Write OUT/scores/<system>.json, and the files that go with it."""
        corpus, hparams = self.corpus, self.hparams(name)
        results.about = {
            "corpus": corpus.name,
            "synthetic": corpus.synthetic,
            "notes": list(filter(None, [corpus.credit, *corpus.notes])),
            "baselines": list(hparams.get("baselines", [])),
            "featured": bool(hparams.get("featured")),
        }
        files = results.files | {f"scores/{name}.json": results.to_json()}
        for path, text in files.items():
            from_first(partial(self.outputs.write_text, self.folder / path, text))
        trial_scores = f"scores/{name}.txt"
        is_stale = trial_scores not in files and self.outputs.owns(self.folder / trial_scores)
        if is_stale and self.is_first:
            self.outputs.remove(self.folder / trial_scores)
        self._record("scores", name, {})
        self._write_log("\n".join(f"Wrote {self.folder / path}" for path in files))

    def measure_vowels(self) -> None:
        """Write what the report needs to know of the tokens, once for all the systems."""

        def measure() -> None:
            tokens = [clip for clip in corpus_clips(self.corpus.splits) if clip.label]
            path = self.folder / MEASUREMENTS
            path.unlink(missing_ok=True)
            if tokens:
                measured = measure_tokens(tokens, self.corpus, self.store.recording, self.quiet)
                atomic.write_bytes(path, measured.to_bytes())

        if not self._has_measured:
            from_first(measure)
            self._has_measured = True

    def report(self) -> str:
        """The last stage of every task: compare the scored systems, and return the summary."""
        systems = {}
        for name in self.settings.names:
            path = self.folder / "scores" / f"{name}.json"
            if not path.exists():
                raise InputError(
                    f"{path}: does not exist yet. Run the stage `score` first, or give the "
                    "--systems that were scored."
                )
            self._recorded("scores", name, "score")
            systems[name] = Results.read(path) if self.is_first else Results()
        summary = from_first(lambda: write_report(self.settings, systems, self.folder))
        self._write_log(summary)
        return summary if self.is_first else ""

    def _common_hparams(self, name: str) -> dict[str, Any]:
        return {
            "task": self.task,
            "system_name": name,
            "brain": self.brain_class,
            "save_folder": self.folder / "work",
            "corpus": self.corpus,
            "feature_store": self.store,
            "train_logger": FileTrainLogger(self.folder / "train_log.txt", precision=4),
        }

    def _settings_digest(self, name: str, folder: str) -> str:
        """Of the YAML and options that shape what a stage writes to `folder`."""
        entries = self.settings.systems.get(name, {})
        ignored = NOT_OF_THE_RESULT + (OF_THE_TEST if folder != "scores" else ())
        options = {k: v for k, v in self.settings.options_of(name).items() if k not in ignored}
        content = [[e.text for e in entries.values()], self.settings.overrides.get(name), options]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @property
    def _data_folder(self) -> str:
        return str(Path(self.settings["data_folder"]).resolve())

    def _input_digest(self, folder: str, name: str) -> str | None:
        """Of the model that the contents of `folder` are made from, if there is one."""
        if folder not in MADE_FROM:
            return None
        path = self.folder / MADE_FROM[folder] / name / storage.MODEL_FILE
        return file_digest(path) if path.is_file() else None

    def _record_path(self, folder: str, name: str) -> Path:
        return self.folder / "work/stages" / folder.removeprefix("work/") / f"{name}.json"

    def _record(self, folder: str, name: str, facts: dict[str, Any]) -> None:
        settings, model = self._settings_digest(name, folder), self._input_digest(folder, name)
        text = json.dumps(facts | {"settings": settings, "input": model})
        from_first(lambda: atomic.write_text(self._record_path(folder, name), text))

    def _recorded(self, folder: str, name: str, stage: str) -> dict[str, Any]:
        """What an earlier stage noted. It must have had these settings, which would be ignored."""
        path = self._record_path(folder, name)
        record = json.loads(path.read_bytes()) if path.exists() else {}
        if record and record["settings"] != self._settings_digest(name, folder):
            raise InputError(
                f"{self.folder / folder / name}: was made with other options or another YAML. "
                f"Give those that log/{stage}.log shows, or run the stage `{stage}` again."
            )
        if record and self._input_digest(folder, name) not in (None, record.get("input")):
            raise InputError(
                f"{self.folder / folder / name}: is older than {MADE_FROM[folder]}/{name}. "
                f"Run the stage `{stage}` again."
            )
        return record

    def _write_log(self, text: str) -> None:
        if self.is_first and self._log is not None:
            self._log.parent.mkdir(exist_ok=True)
            with self._log.open("ab") as file:
                file.write(atomic.encoded(text + "\n"))


def _listing_digest(clips: Any) -> str:
    """Changes with the clips' ids, labels and places, but not with their order."""
    rows = (ascii([c.id, c.label, c.source, c.channel, c.start, c.end]) for c in clips)
    return hashlib.sha256("\n".join(sorted(rows)).encode()).hexdigest()


def _claim(folder: Path, stack: ExitStack) -> None:
    """Lock the folder, and clear what a killed run left half written."""
    work = folder / "work"
    work.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(work / ".lock", timeout=0))
    except Timeout:
        raise InputError(
            f"{folder}: another run is using it. Wait for that, or choose another --output_folder."
        ) from None
    for path in work.glob(f"checkpoints/*/{STAGING_PREFIX}*"):
        shutil.rmtree(path)
    for path in [
        *work.glob(f"features/{atomic.SCRATCH_PATTERN}"),
        *folder.glob(atomic.SCRATCH_PATTERN),
    ]:
        path.unlink()
