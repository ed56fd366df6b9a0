import json
import runpy
from pathlib import Path

import pytest
import torch
from speechbrain.lobes.features import Fbank

from smp_speechbrain import SMPFeatures
from smp_speechbrain.cli import main

XVECTOR = Path(__file__).parents[1] / "examples" / "xvector"


@pytest.fixture
def train(synthetic_corpus, tmp_path):
    """Trains the x-vector, checks that it has learnt, and returns its front end."""

    def train(*options):
        folders = ["--data_folder", str(synthetic_corpus), "--output_folder", str(tmp_path)]
        small = ["--number_of_epochs", "10", "--batch_size", "16", "--n_mels", "40"]
        brain = runpy.run_path(str(XVECTOR / "train.py"))["main"](
            [str(XVECTOR / "train.yaml"), "--device", "cpu", *folders, *small, *options]
        )
        (row,) = json.loads((tmp_path / "results.json").read_text())
        assert row["n"] == 16
        assert row["ci95"][0] <= row["value"] <= row["ci95"][1]
        assert row["value"] >= 0.75  # chance is 1 in 8
        return brain.modules.compute_features

    return train


def test_xvector_learns_from_fbank(train):
    assert isinstance(train(), Fbank)


def test_xvector_learns_from_the_fixed_bank(train):
    wavs = torch.randn(1, 4000)
    assert torch.allclose(train("--features", "smp")(wavs), SMPFeatures()(wavs), atol=1e-4)


def test_xvector_trains_fitted_atoms_further(train, synthetic_corpus, tmp_path):
    folders = ["--data_folder", str(synthetic_corpus), "--output_folder", str(tmp_path / "atoms")]
    assert main(["atoms", *folders, "--n_mels", "40", "--n_atoms", "20"]) == 0
    path = str(tmp_path / "atoms" / "compute_features.ckpt")
    options = ["--atoms_file", path, "--n_features", "20", "--requires_grad", "true"]
    trained, wavs = train("--features", "smp", *options), torch.randn(1, 4000)
    assert not torch.allclose(
        trained(wavs), SMPFeatures(n_atoms=20, atoms_file=path)(wavs), atol=0.01
    )
