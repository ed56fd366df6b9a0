import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import smp_speechbrain
from smp_speechbrain.cli import COMMANDS, EXPERIMENTS

LAYERS = [
    {"errors"},
    {"mixture", "hmm", "smp", "malcom"},
    *({name} for name in ("speaker", "dataio", "corpora", "lobes", "brains", "inference")),
    *({name} for name in ("phonetics", "report", "experiments", "commands")),
    {"cli", "__init__", "__main__"},
]
NEVER_CALLED = {"InputError", "StoredFeatures"}
HELP = """
import sys
from contextlib import suppress
from smp_speechbrain.cli import COMMANDS, EXPERIMENTS, main
for command in [[], *([name] for name in COMMANDS | EXPERIMENTS)]:
    with suppress(SystemExit):
        main([*command, "--help"])
assert not {"torch", "speechbrain"} & sys.modules.keys()
"""


def test_help_imports_neither_torch_nor_speechbrain():
    text = subprocess.check_output([sys.executable, "-c", HELP], text=True)
    assert text.count("usage:") == 1 + len(COMMANDS) + len(EXPERIMENTS)
    assert "snrs" in text


def test_imports_point_up_the_layout():
    level = {name: i for i, names in enumerate(LAYERS) for name in names}
    root = Path(smp_speechbrain.__file__).parent
    for path in root.rglob("*.py"):
        own = level.get(path.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for top, *rest in ((prefix + alias.name).split(".") for alias in node.names):
                    assert not (top == "speechbrain" and own <= level["mixture"]), path
                    if top == "smp_speechbrain" and rest:
                        assert level[rest[0]] <= own, (path, rest)


def test_only_the_speaker_package_knows_the_kinds_of_speaker_model():
    root = Path(smp_speechbrain.__file__).parent
    builders = {root / f"experiments/{name}.py" for name in ("background", "adaptation", "fusion")}
    for path in root.rglob("*.py"):
        if path.relative_to(root).parts[0] not in ("speaker", "__init__.py"):
            text = path.read_text("utf-8")
            imported = set(re.findall(r"smp_speechbrain\.speaker\.(\w+)", text))
            assert path in builders or imported <= {"backend"}, path
            assert not re.search(r"isinstance\(.*(BackEnd|Speakers|SpeakerModels)", text), path


@pytest.mark.parametrize("name", sorted({*smp_speechbrain.__all__} - NEVER_CALLED))
def test_every_public_class_has_an_example(name):
    assert ">>>" in getattr(smp_speechbrain, name).__doc__


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("vowels --systems smpp", "Unknown system 'smpp'. Choose among lda"),
        ("vowels --systems=", "--systems is empty"),
        ("vowels --systems absent.yaml", "absent.yaml"),
        ("vowels --snr 10", "Did you mean --snrs?"),
        ("vowels --smp.n_atom 3", "Did you mean --smp.n_atoms?"),
        ("vowels --snrs 10 20", "join lists with commas"),
        ("vowels --snrs loud", "decibels"),
        ("vowels --seed x", "--seed must be a whole number"),
        ("vowels --seed 99999999999999999999999", "--seed"),
        ("vowels --systems smp --n_atoms 0", "n_atoms must be"),
        ("vowels --systems smp --n_atoms !apply:os.getcwd", "a number or a plain word"),
        ("vowels --systems smp --number_of_epochs many", "number_of_epochs must be"),
        ("vowels --systems pca_mmi --mmi_epochs many", "mmi_epochs must be"),
        ("vowels --systems pca_mmi --mmi_learning_rate fast", "mmi_learning_rate must be"),
        ("vowels --labels iy", "at least two"),
        ("vowels --device tpu", "--device must be one of cpu"),
        ("vowels --sample_rate 22050", "recordings have 16000 Hz"),
        ("vowels --sample_rate 16", "--sample_rate"),
        ("speakers --systems mfcc_ubm_mmi", "Unknown system"),
        ("speakers --variants phone", "telephone"),
        ("speakers --background absent", "absent: is not a model"),
        ("words", "no word task"),
        ("demo", "makes its own corpus"),
    ],
)
def test_mistaken_options_are_explained(cli, synthetic_corpus, tmp_path, words, expected):
    message = cli.refusal(*words.split(), data_folder=synthetic_corpus, output_folder=tmp_path)
    assert expected in message and message.count("\n") == 1


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("smp", "include: [vowels/lda]", "Two of --systems are called smp"),
        ("mine", "", "has no keys"),
        ("mine", "a: 1\n\tb: 2", "cannot be read at line 2"),
        ("mine", "a: 1", "needs a front_end and a model"),
        ("mine", "include: [vowels/lda]\nmodel: !new:smp_speechbrain.Absent", "Absent"),
        ("mine", "include: [vowels/lda]\nshrinkge: 3", "nothing reads the key shrinkge"),
        ("mine", "include: [vowels/lda]\ncheckpointer: 3", "nothing reads the key checkpointer"),
        ("mine", "include: [vowels/lda]\nsnrs: '10'", "applies to the whole run"),
        (
            "mine",
            "include: [vowels/lda]\nbrain: !name:speechbrain.Brain",
            "ClassifierBrain subclass",
        ),
        ("mine", "include: [vowels/lda]\nmodel: 3", "must be a torch module"),
        ("mine", "include: [vowels/ldaa]", "ldaa.yaml: no such file"),
        ("mine", "include: [mine.yaml]", "includes itself"),
    ],
)
def test_mistaken_yaml_is_explained(cli, synthetic_corpus, tmp_path, name, text, expected):
    path = tmp_path / f"{name}.yaml"
    path.write_text(text)
    folders = {"data_folder": synthetic_corpus, "output_folder": tmp_path}
    assert expected in cli.refusal("vowels", systems=f"smp,{path}", **folders)


def test_demo_shares_its_options_and_logs_plain_lines(cli, synthetic_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "smp_speechbrain.experiments.run.write_corpus", lambda *_, **__: synthetic_corpus
    )
    options = {"systems": "mfcc_gmm", "snrs": "clean", "unseen_snrs": "", "n_components": 2}
    _, out, err = cli("demo", output_folder=tmp_path, **options)
    for task in ("vowels", "speakers"):
        assert str(tmp_path / task / "report.html") in out and f"{task} score 1/1: mfcc_gmm" in err
    assert "\r" not in err and "\x1b" not in err


def test_demo_takes_the_systems_of_both_tasks():
    from smp_speechbrain.experiments.run import _demo_options

    assert _demo_options({"n_states": "2", "systems": "smp_hmm,mfcc_gmm,smp_ubm"}) == {
        "vowels": {"systems": "smp_hmm,mfcc_gmm", "n_states": "2"},
        "speakers": {"systems": "mfcc_gmm,smp_ubm"},
    }
