import os
import subprocess
import sys

import pytest
import torch
from hyperpyyaml import load_hyperpyyaml
from speechbrain.utils import checkpoints
from torch.testing import assert_close

from smp_speechbrain import EMBrain
from tests.brains.training import CPU, DATA, batches, refined, train
from tests.mixture.zoo import MODELS, assert_same_scores, ready, scores

RECIPE = """
output_folder: !PLACEHOLDER
save_folder: !ref <output_folder>/save
train_log: !ref <output_folder>/train_log.txt
number_of_epochs: 3
model: !new:smp_speechbrain.GaussianMixture
    n_components: 3
modules:
    model: !ref <model>
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
    limit: !ref <number_of_epochs>
train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
    save_file: !ref <train_log>
checkpointer: !new:speechbrain.utils.checkpoints.Checkpointer
    checkpoints_dir: !ref <save_folder>
    recoverables:
        model: !ref <model>
        counter: !ref <epoch_counter>
"""


@pytest.mark.parametrize("name", MODELS)
def test_a_resumed_brain_gives_the_model_of_fit(name, tmp_path):
    expected = ready(name, DATA).fit_batches(batches(name), 3, 0).state_dict()
    train(name, epochs=2, folder=tmp_path)
    assert_close(train(name, folder=tmp_path).state_dict(), expected, rtol=0, atol=0)


def test_a_half_written_checkpoint_is_ignored(tmp_path, monkeypatch):
    def full_disk(_, path):
        path.write_bytes(b"PK")
        raise RuntimeError("no space")

    train("full", epochs=1, folder=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="Could not write"):
        patch.setitem(checkpoints.DEFAULT_SAVE_HOOKS, torch.nn.Module, full_disk)
        train("full", folder=tmp_path)
    assert_close(train("full", folder=tmp_path).state_dict(), train("full").state_dict())


def test_a_yaml_recipe_trains_and_evaluates(tmp_path):
    def load():
        hparams = load_hyperpyyaml(RECIPE, {"output_folder": str(tmp_path)})
        return EMBrain(hparams["modules"], None, hparams, CPU, hparams["checkpointer"])

    brain, data = load(), batches("diagonal")
    brain.fit(brain.hparams.epoch_counter, data, data[:1])
    assert load().evaluate(data) == pytest.approx(-brain.model.log_prob(DATA.frames).mean().item())
    log = (tmp_path / "train_log.txt").read_text()
    assert log.count("train objective") == log.count("valid loss") == 3


def test_two_processes_give_the_model_of_one(tmp_path, pytestconfig):
    """Three batches make uneven shards, and one batch leaves a process with none."""
    launch = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
    loopback = "--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 --rdzv-conf is_host=1"
    command = [sys.executable, *f"{launch} {loopback} -m tests.brains.training".split(), tmp_path]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": interface}
    subprocess.run(command, check=True, cwd=pytestconfig.rootpath, env=environment, timeout=600)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert_close(first, second, rtol=0, atol=0)
    expected = [refined(size) for size in (1, 5)]
    assert_close(torch.load(tmp_path / "refined1.pt"), expected, rtol=1e-4, atol=1e-3)
    for (name, n_batches), found in first.items():
        expected = ready(name, DATA).fit_batches(batches(name, n_batches), 3, 0)
        assert_same_scores(found, scores(name, expected, DATA))
