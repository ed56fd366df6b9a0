import ast
import itertools
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from smp_speechbrain.dataio import cache

QUICK = {
    **{"systems": "smp_malcomx", "n_mels": 16, "n_atoms": 6, "n_components": 2, "hop_length": 40},
    **{"number_of_epochs": 2, "map_epochs": 2, "tolerance": 0, "checkpoint_seconds": 0},
    "frames_per_component": 20,
}
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")


@pytest.fixture
def run(cli, people, monkeypatch):
    """Runs `speakers`, without drawing, and returns the rows and the model's state."""
    monkeypatch.setattr("smp_speechbrain.experiments.reporting.drawn", lambda *_: {})

    def run(out, **options):
        rows = cli.experiment("speakers", people, out, **QUICK | options)
        state = torch.load(out / "models/smp_malcomx/model.ckpt")["state"]
        return rows.untimed(), {name: value.tolist() for name, value in state.items()}

    return run


def in_child(work):
    """The exit code of `work` in a fork, which needs no time for imports."""

    def main():
        torch.set_num_threads(1)  # a thread pool does not survive a fork
        sys.exit(work())

    child = multiprocessing.get_context("fork").Process(target=main)
    child.start()
    child.join()
    return child.exitcode


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@posix
def test_a_killed_run_resumes(run, tmp_path, one_thread):
    def watched(out, moment):
        """Run until file operation number `moment` in `out`, or else note how many there were."""
        count = itertools.count()

        def watch(event, arguments):
            changes = event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")
            inside = changes and (
                str(out) in str(arguments[0]) or event in ("os.remove", "os.rmdir")
            )
            if inside and next(count) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        run(out)
        (tmp_path / "count").write_text(str(next(count)))

    expected = run(tmp_path / "unbroken")
    assert in_child(lambda: watched(tmp_path / "counted", None)) == 0
    for moment in random.Random(0).sample(range(int((tmp_path / "count").read_text())), 20):
        out = tmp_path / f"killed{moment}"
        assert in_child(lambda: watched(out, moment)) == -signal.SIGKILL  # noqa: B023
        assert run(out) == expected, moment


@posix
@pytest.mark.parametrize("name", ["features", "checkpoints", "model.ckpt", "results.json"])
def test_a_run_out_of_disk_resumes(cli, run, people, tmp_path, one_thread, name):
    import resource

    out = tmp_path / "out"

    def fill_disk(event, arguments):
        if event in ("os.mkdir", "open") and str(out) in str(arguments[0]):
            late = {"model.ckpt": "hyperparams.yaml", "results.json": "comparisons.json"}
            if any(out.rglob(late.get(name, name))):
                resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    def work():
        sys.addaudithook(fill_disk)
        outcome = cli.run("speakers", data_folder=people, output_folder=out, **QUICK)
        return 3 * (outcome.status == 1 and "free space" in outcome.err)

    assert in_child(work) == 3
    assert not (out / "results.json").exists()
    assert run(out) == run(tmp_path / "unbroken")


def test_a_rerun_trains_nothing(run, tmp_path):
    first, log = run(tmp_path / "out"), (tmp_path / "out/train_log.txt").read_text()
    assert run(tmp_path / "out") == first
    assert (tmp_path / "out/train_log.txt").read_text() == log


def test_changes_reuse_nothing_stale(run, people, voices, tmp_path):
    out, path, options = tmp_path / "out", people / "anna/0.wav", {}
    settings = {"seed": 1, "n_mels": 20, "n_atoms": 5, "number_of_epochs": 1, "relevance": 1.5}
    result = run(out)
    for change in (*settings, "audio", "labels"):
        if change == "audio":  # with the same name, size and modification time
            status = path.stat()
            shutil.copyfile(list(voices.values())[5][0], path)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        elif change == "labels":
            shutil.move(path, people / "ben/00.wav")
        else:
            options[change] = settings[change]
        before, result = result, run(out, **options)
        assert before != result == run(tmp_path / change, **options), change


def test_a_second_run_in_one_folder_is_refused(cli, run, people, tmp_path, monkeypatch):
    from smp_speechbrain.experiments.experiment import Experiment

    save, messages, out = Experiment.save, [], tmp_path / "out"

    def interrupted(*arguments):
        messages.append(cli.refusal("speakers", data_folder=people, output_folder=out, **QUICK))
        save(*arguments)

    expected = run(tmp_path / "alone")
    monkeypatch.setattr(Experiment, "save", interrupted)
    assert run(out) == expected
    assert "another run is using it" in messages[0]


def test_retraining_spares_later_enrolments(cli, run, people, speaker_recording, tmp_path):
    out = tmp_path / "out"
    run(out)
    cli("enroll", out / "models/smp_malcomx", "late", speaker_recording[1])
    assert "would undo" in cli.refusal("speakers", data_folder=people, output_folder=out, **QUICK)
    assert "late" in cli("list", out / "models/smp_malcomx").out


@posix
def test_two_processes_give_the_results_of_one(cli, tmp_path):
    data, two = tmp_path / "data", tmp_path / "two"
    cli("synthesise", data, n_speakers=18)  # three training shards, and one to test
    rows = cli.experiment("speakers", data, tmp_path / "one", **QUICK)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    command += ["--master_addr=127.0.0.1", f"--master_port={port}", "-m", "smp_speechbrain"]
    options = QUICK | {"data_folder": data, "output_folder": two}
    command += ["speakers", *(f"--{key}={value}" for key, value in options.items())]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    printed = subprocess.check_output(command, env=environment, text=True, stderr=subprocess.STDOUT)
    assert printed.count("Report:") == 1 and "torchvision" not in printed
    values = [row["value"] for row in json.loads((two / "results.json").read_text())]
    assert values == pytest.approx([row["value"] for row in rows], abs=1e-3)
    states = (torch.load(f / "models/smp_malcomx/model.ckpt") for f in (two, tmp_path / "one"))
    torch.testing.assert_close(*(s["state"] for s in states), atol=1e-3, rtol=1e-3)


def test_only_comments_leave_the_digest_of_the_code_alone():
    root = Path(cache.__file__).parents[1]
    for path in [*root.glob("dataio/*.py"), root / "report/page.py"]:
        source = path.read_text("utf-8")
        bare = cache.without_comments(source)
        assert cache.without_comments(f"# it's new\n{source}\n\n# \"so is this") == bare
        # Blank lines go from long strings too, so their white space is not compared.
        trees = [re.sub(r"\\n|\s", "", ast.dump(ast.parse(text))) for text in (source, bare)]
        assert trees[0] == trees[1], path
