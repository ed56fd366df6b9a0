"""The `smp-speechbrain` command. It imports torch only once it knows that there is work to do."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.resources import files
from typing import Any, NamedTuple

from smp_speechbrain.errors import InputError


class Command(NamedTuple):
    """The `module` in commands/ that runs it, its line of help, and its `ARGUMENTS`."""

    module: str
    summary: str
    arguments: str


EXPERIMENTS = {
    "demo": "run vowels and speakers on a synthetic corpus",
    "vowels": "train and test vowel classifiers",
    "speakers": "train and test speaker identification and verification",
    "words": "train and test isolated-word recognisers",
    "anomalies": "train and test detectors of disorder in a recording",
    "units": "train and test speech tokenizers",
    "atoms": "fit SMPFeatures to your audio, labelled or not",
}


def _probability(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"give a probability above 0 and under 1, not {text!r}")
    return value


FLAG: dict[str, Any] = {"action": "store_true"}
# A key "NAME:COMMAND" is for an argument whose name means something else in another command.
ARGUMENTS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL", "help": "a model folder, such as OUT/models/smp_malcomx"},
    "name": {"metavar": "NAME", "help": "the speaker"},
    "names": {"metavar": "NAME", "nargs": "+"},
    "inputs": {
        "metavar": "INPUT",
        "nargs": "+",
        "help": "a recording, a folder of them, a Kaldi data directory, a manifest, or - for a "
        "recording on standard input",
    },
    "--rttm": {"metavar": "FILE", "help": "write all the turns there, in NIST's RTTM format"},
    "--n_speakers:diarize": {
        "type": int,
        "metavar": "N",
        "help": "how many people speak in each recording (default: it is worked out)",
    },
    "--supervectors": FLAG
    | {"help": "write a speaker model's full vectors, of thousands of values, not compact ones"},
    "tokens": {
        "metavar": "INPUT",
        "nargs": "+",
        "help": "TextGrids, recordings, folders, Kaldi data directories or manifests",
    },
    "data": {"metavar": "DATA_DIR", "help": "a Kaldi data directory, a manifest, or any corpus"},
    "out": {"metavar": "OUT", "help": "the folder to write"},
    "prepared": {"metavar": "FOLDER", "help": "a folder that `prepare` wrote"},
    "corpus": {"choices": ("fsdd", "hillenbrand", "speechocean125", "timit_sample")},
    "task": {"choices": ("speakers", "vowels", "words", "recordings")},
    "experiment": {"choices": [name for name in EXPERIMENTS if name != "demo"]},
    "system": {"metavar": "SYSTEM", "help": "a shipped system, or a YAML file"},
    "--allow_code": FLAG
    | {
        "help": "load a model that runs code from outside this package, such as an embedding's YAML"
    },
    "--impostors": {"type": int, "help": "other speakers that each clip is tried against"},
    "--data_root": {"metavar": "FOLDER", "help": "what {data_root} stands for in a manifest"},
    "--test_set": {"default": "full", "help": "for TIMIT vowels: full or core"},
    "--json": FLAG | {"dest": "as_json", "help": "print each line as JSON"},
    "--system": {
        "default": "smp_malcomx",
        "help": "smp_malcomx (the default), smp_ubm, mfcc_malcomx or mfcc_ubm",
    },
    "--threshold": {
        "type": _probability,
        "metavar": "T",
        "help": "how sure the model must be, as a probability such as 0.99; higher lets fewer "
        "strangers through, and leaves more speech unknown (default: the model's own)",
    },
    "--rate": {
        "type": _probability,
        "default": 0.02,
        "help": "the share of such strangers' sentences that may get a name (default: 0.02)",
    },
    "--replace": FLAG | {"help": "replace a speaker of the same name"},
    "--overwrite": FLAG | {"help": "replace files that this task did not write, or that changed"},
    "--audio_folder": {"metavar": "FOLDER", "help": "the recordings, if not with the TextGrids"},
    "--trials": {"metavar": "FILE", "help": "a Kaldi or VoxCeleb trial list"},
    "--plots": {"metavar": "FOLDER", "help": "write a picture of each recording there"},
    "--csv": {"metavar": "FILE", "help": "the table to write"},
    "--textgrids": {"metavar": "FOLDER", "help": "write a TextGrid of each recording there"},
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
READING = "--allow_pipes --data_root --device --allow_code"
ON_FILES = f"--json {READING}"
ON_DATA = f"model data out --overwrite {READING}"
COMMANDS = {
    "init": Command(
        "model", "start a speaker model that needs no training", "model --system --overwrite"
    ),
    "identify": Command(
        "model", "say who speaks, or which word", f"model inputs --threshold {ON_FILES}"
    ),
    "diarize": Command(
        "diarize",
        "say who spoke when in a conversation",
        "model inputs --rttm --textgrids --plots --n_speakers:diarize --threshold "
        f"--overwrite {ON_FILES}",
    ),
    "verify": Command(
        "model",
        "check recordings against an enrolled speaker",
        f"model name inputs --threshold {ON_FILES}",
    ),
    "enroll": Command(
        "model",
        "add a speaker, without retraining",
        f"model name inputs --replace {READING}",
    ),
    "calibrate": Command(
        "model",
        "set the thresholds on recordings of people who are not enrolled",
        f"model inputs --rate {READING}",
    ),
    "list": Command("model", "print a model's speakers or classes", "model --json --allow_code"),
    "remove": Command("model", "remove speakers", "model names --allow_code"),
    "classify": Command(
        "classify",
        "classify and measure vowels, into a table and copies of their TextGrids",
        "model tokens --csv --textgrids --tier --labels --speaker_pattern --audio_folder "
        "--allow_pipes --overwrite --device --allow_code",
    ),
    "inspect": Command(
        "model",
        "list the places in a recording that look out of order, which proves no edit",
        f"model inputs --plots --overwrite {ON_FILES}",
    ),
    "tokenize": Command("model", "print each recording's pieces", f"model inputs {ON_FILES}"),
    "score": Command(
        "data", "test a model on new data or a trial list", f"{ON_DATA} --trials --impostors"
    ),
    "embed": Command(
        "data", "write a vector for each utterance as Kaldi ark/scp", f"{ON_DATA} --supervectors"
    ),
    "features": Command("data", "write a model's features as Kaldi ark/scp", ON_DATA),
    "yaml": Command(
        "systems", "print a system's whole YAML, to copy and edit", "experiment system"
    ),
    "prepare": Command(
        "corpus",
        "check a corpus, and write Kaldi data directories",
        "task data out --protocol --test_set --labels --tier --speaker_pattern --trials "
        "--data_root --allow_pipes --overwrite",
    ),
    "edits": Command("corpus", "list the tables that were changed after `prepare`", "prepared"),
    "download": Command("corpus", "fetch an open corpus", "corpus out"),
    "synthesise": Command(
        "corpus",
        "write a synthetic corpus in TIMIT's layout",
        "out --n_speakers --n_sentences --seed --overwrite",
    ),
}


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
        if "inputs" in arguments:
            from smp_speechbrain.commands.inputs import Inputs

            reading = (arguments.pop(key) for key in ("inputs", "allow_pipes", "data_root"))
            arguments["inputs"] = Inputs(*reading)
        module = import_module(f"smp_speechbrain.commands.{COMMANDS[command].module}")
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
    from smp_speechbrain.experiments.run import run_demo, run_experiment

    if "task" in options:
        raise InputError("Unknown option --task.")
    summary = run_demo(**options) if task == "demo" else run_experiment(task, **options)
    if summary:
        print(summary)
    return 0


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
            command.add_argument("--data_folder", default="", metavar="D", help="the corpus")
        command.add_argument(
            "--output_folder", required=True, metavar="OUT", help="a rerun resumes there"
        )
    for name, (_, summary, arguments) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for argument in arguments.split():
            command.add_argument(argument.partition(":")[0], **ARGUMENTS[argument])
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
        "Also --device, --debug, --noprogressbar, --distributed_backend, and any plain key of a\n"
        f"system's YAML, as --key value or --system.key value. `smp-speechbrain yaml {task} SYSTEM`"
        f"\nprints those keys. The files are in {hparams / task}"
    )
