"""The `smp-speechbrain` command. It imports torch only once it knows that there is work to do."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.resources import files
from typing import Any

from smp_speechbrain.errors import InputError

EXPERIMENTS = {
    "demo": "run vowels and speakers on a synthetic corpus",
    "vowels": "train and test vowel classifiers",
    "speakers": "train and test speaker identification and verification",
    "words": "train and test isolated-word recognisers",
    "anomalies": "train and test detectors of disorder in a recording",
    "units": "train and test speech tokenizers",
    "atoms": "fit SMPFeatures to your audio, labelled or not",
}
FLAG: dict[str, Any] = {"action": "store_true"}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL", "help": "a model folder, such as OUT/models/smp_malcomx"},
    "name": {"metavar": "NAME", "help": "the speaker"},
    "names": {"metavar": "NAME", "nargs": "+"},
    "files": {"metavar": "FILE", "nargs": "+", "help": "recordings"},
    "textgrids": {"metavar": "TEXTGRID", "nargs": "+", "help": "TextGrids or folders of them"},
    "data": {"metavar": "DATA_DIR", "help": "a Kaldi data directory, or any corpus"},
    "out": {"metavar": "OUT", "help": "the folder to write"},
    "prepared": {"metavar": "FOLDER", "help": "a folder that `prepare` wrote"},
    "corpus": {"choices": ("fsdd", "hillenbrand", "speechocean125", "timit_sample")},
    "task": {"choices": ("speakers", "vowels", "words", "recordings")},
    "--json": FLAG | {"dest": "as_json", "help": "print one JSON line a file"},
    "--replace": FLAG | {"help": "replace a speaker of the same name"},
    "--overwrite": FLAG | {"help": "replace files that this task did not write, or that changed"},
    "--audio_folder": {"metavar": "FOLDER", "help": "the recordings, if not with the TextGrids"},
    "--trials": {"metavar": "FILE", "help": "a trial list: test speakers may then be new"},
    "--plots": {"metavar": "FOLDER", "help": "write a picture of each recording there"},
    "--csv": {"required": True, "metavar": "FILE", "help": "the table to write"},
    "--tier": {"help": "the TextGrid tier that holds the vowels"},
    "--labels": {"help": "the vowels, with commas (default: those of the model or corpus)"},
    "--speaker_pattern": {"help": "a regular expression whose first group finds the speaker"},
    "--protocol": {"default": "reynolds", "help": "for TIMIT speakers: reynolds or sincnet"},
    "--allow_pipes": {
        "choices": ("true", "false"),
        "default": "false",
        "help": "run wav.scp commands",
    },
    "--device": {"default": "cpu", "help": "cpu or cuda"},
    "--n_speakers": {"type": int, "default": 24},
    "--n_sentences": {"type": int, "default": 10},
    "--seed": {"type": int, "default": 0},
}
COMMANDS = {
    "identify": ("say who speaks, or which word", "model files --json --device"),
    "verify": ("check recordings against an enrolled speaker", "model name files --json --device"),
    "enroll": ("add a speaker, without retraining", "model name files --replace --device"),
    "list": ("print a model's speakers or classes", "model --json"),
    "remove": ("remove speakers", "model names"),
    "classify": (
        "classify the vowels of TextGrids",
        "model textgrids --csv --tier --labels --audio_folder --overwrite --device",
    ),
    "inspect": (
        "find where a recording is out of order",
        "model files --json --plots --overwrite --device",
    ),
    "tokenize": ("print each recording's pieces", "model files --json --device"),
    "features": (
        "write a model's features as Kaldi ark/scp",
        "model data out --allow_pipes --overwrite --device",
    ),
    "prepare": (
        "check a corpus, and write Kaldi data directories",
        "task data out --protocol --labels --tier --speaker_pattern --trials --allow_pipes "
        "--overwrite",
    ),
    "edits": ("list the tables that were changed after `prepare`", "prepared"),
    "download": ("fetch an open corpus", "corpus out"),
    "synthesise": (
        "write a synthetic corpus in TIMIT's layout",
        "out --n_speakers --n_sentences --seed --overwrite",
    ),
}
CORPUS_COMMANDS = ("prepare", "edits", "download", "synthesise")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    parser = _parser()
    parsed, rest = parser.parse_known_args(argv)
    arguments = vars(parsed)
    command = arguments.pop("command")
    if rest and command not in EXPERIMENTS:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        if command in EXPERIMENTS:
            return _run_experiment(command, arguments | _options(rest))
        if "allow_pipes" in arguments:
            arguments["allow_pipes"] = arguments["allow_pipes"] == "true"
        module = import_module(
            f"smp_speechbrain.commands.{'corpus' if command in CORPUS_COMMANDS else 'model'}"
        )
        return getattr(module, f"run_{command}")(**arguments) or 0
    except InputError as error:
        print(f"smp-speechbrain: {error}", file=sys.stderr)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(
            f"smp-speechbrain: {error}. Check the path and the free space, then run it again.",
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        print("smp-speechbrain: stopped. The same command resumes.", file=sys.stderr)
        return 130
    return 1


def _run_experiment(task: str, options: dict[str, Any]) -> int:
    # SpeechBrain warns on import that it cannot save figures, which we never ask of it.
    logging.getLogger("speechbrain.utils.train_logger").addFilter(_is_relevant)
    from smp_speechbrain.experiments.run import run_demo, run_experiment

    if "task" in options:
        raise InputError("Unknown option --task.")
    summary = run_demo(**options) if task == "demo" else run_experiment(task, **options)
    if summary:
        print(summary)
    return 0


def _is_relevant(record: logging.LogRecord) -> bool:
    return "torchvision" not in record.getMessage()


def _options(words: Sequence[str]) -> dict[str, str]:
    """`--key value`, `--key=value` and a bare `--flag` as text."""
    options: dict[str, str] = {}
    open_key = None
    for word in words:
        if word.startswith("--"):
            key, equals, value = word[2:].partition("=")
            options[key], open_key = (value, None) if equals else ("true", key)
        elif open_key is None:
            raise InputError(
                f"{word!r} follows no option. Quote values with spaces, and join lists with commas."
            )
        else:
            options[open_key], open_key = word, None
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="smp-speechbrain", description="SMP/EM and MALCOM X for SpeechBrain."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in EXPERIMENTS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=_option_help(name),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        if name != "demo":
            command.add_argument("--data_folder", required=True, metavar="D", help="the corpus")
        command.add_argument(
            "--output_folder", required=True, metavar="OUT", help="a rerun resumes there"
        )
    for name, (summary, arguments) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for argument in arguments.split():
            command.add_argument(argument, **ARGUMENTS[argument])
    return parser


def _option_help(task: str) -> str:
    if task == "demo":
        return "It also takes the options of `vowels` and `speakers`, and the --systems of both."
    hparams = files("smp_speechbrain.hparams")
    text = "\n".join(
        (hparams / name / "experiment.yaml").read_text("utf-8") for name in (task, "common")
    )
    return (
        f"More options, as --key value:\n\n{text}\n"
        "Also --device, --noprogressbar, --distributed_backend, and any key of a system's YAML,\n"
        f"as --key value or --system.key value. Those files are in {hparams / task}"
    )
