"""Any module can be a part of a system, and is saved and loaded."""

import itertools
import os
import sys

import pytest
import torch

from smp_speechbrain import Recognizer
from smp_speechbrain.inference.storage import load_system

CODE = """
import dataclasses
import torch
from torch import nn
import smp_speechbrain as smp

class Spectrogram(nn.Module):
    def __init__(self, hop):
        super().__init__()
        self.hop, self.mixing = hop, nn.Linear(65, 12)

    def forward(self, wavs):
        window = torch.hann_window(128)
        spectra = torch.stft(wavs, 128, self.hop, window=window, return_complex=True)
        return self.mixing((spectra.abs().mT + 0.01).log())

class Embedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = smp.SMPFeatures(n_mels=24)

    def forward(self, wavs):
        return self.features(wavs).mean(1)

class Centring(nn.Module):
    def fit_batches(self, batches):
        self.mean = torch.cat([batch.frames for batch in batches]).mean(0).numpy()

    def forward(self, feats):
        return feats - torch.from_numpy(self.mean)

class Subclass(smp.GaussianClassifier):
    pass

class Counting(smp.SpeakerBrain):
    stages = []

    def on_stage_start(self, stage, epoch=None):
        super().on_stage_start(stage, epoch)
        self.stages.append((stage.name, type(self.trainee).__name__))

class Scaling(smp.SpeakerBrain):
    def compute_forward(self, batch, stage):
        batch = super().compute_forward(batch, stage)
        return dataclasses.replace(batch, frames=batch.frames * self.hparams.gain)

class Transposed(Spectrogram):
    def forward(self, wavs):
        return super().forward(wavs).mT

class Unsavable(nn.Module):
    def __init__(self):
        super().__init__()
        self.forward = lambda feats: feats
"""
NUMBERS = itertools.count()
GMM = "include: [speakers/mfcc_gmm]\nn_mfcc: 24\n"
FOREIGN = {
    "front end": "include: [speakers/mfcc_ubm]\nfront_end: !new:MINE.Spectrogram [200]",
    "embedding": "include: [speakers/mfcc_gmm]\nfront_end: !new:MINE.Embedding",
    "fbank": "include: [speakers/mfcc_ubm]\nfront_end: !new:speechbrain.lobes.features.Fbank",
    "transform": GMM + "transform: !new:MINE.Centring",
    "subclass": GMM + "model: !new:MINE.Subclass {covariance: full, shrinkage: 200}",
    "network": GMM + "number_of_epochs: 300\nmodel: !new:torch.nn.LazyLinear [5]",
}


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes a system's YAML beside the user's code, which has a new name in each test."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    name = f"my_parts_{next(NUMBERS)}"

    def write(text):
        (tmp_path / "recipe").mkdir(exist_ok=True)
        (tmp_path / "recipe" / f"{name}.py").write_text(CODE)
        (tmp_path / "recipe/mine.yaml").write_text(text.replace("MINE", name))
        return tmp_path / "recipe/mine.yaml"

    write.module = name
    return write


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_part_trains_and_loads_with_consent(cli, system, people, tmp_path, kind):
    out, path = tmp_path / "out", people / "test/ben/3.wav"
    for own in sorted(people.glob("*/*.wav")):  # a test side of the user's, which is not enrolled
        os.renames(own, people / ("test" if own.stem == "3" else "train") / own.relative_to(people))
    assert cli.experiment("speakers", people, out, systems=system(FOREIGN[kind])).value("mine") == 1
    tested = (out / "scores/mine.csv").read_text().splitlines()[2].split(",")
    sys.modules.pop(system.module, None)
    sys.path.remove(str(tmp_path / "recipe"))

    assert "give --allow_code" in cli.refusal("identify", out / "models/mine", path)
    assert system.module not in sys.modules
    [record] = cli("identify", out / "models/mine", path, "--json", "--allow_code").records
    assert (record["best"], record["score"]) == ("ben", pytest.approx(float(tested[3]), abs=1e-3))
    decision = Recognizer.from_hparams(out / "models/mine").identify_file(path)
    assert decision.score == pytest.approx(record["score"], rel=1e-5)


def test_a_foreign_model_enrols_and_says_which_code_it_lacks(cli, system, people, tmp_path):
    yaml, model = system(FOREIGN["front end"]), tmp_path / "models/mine"
    cli.experiment("speakers", people, tmp_path, systems=yaml)
    assert load_system(model, allow_code=True).front_end.frame_seconds == 200 / 16000
    cli("enroll", model, "new", people / "ben/3.wav", "--allow_code")
    del sys.modules[system.module]
    code = yaml.with_name(f"{system.module}.py").rename(tmp_path / "code")
    assert f"No module named '{system.module}'" in cli.refusal("list", model, "--allow_code")
    code.rename(model / f"{system.module}.py")
    assert cli("list", model, "--allow_code").out.split()[-1] == "new"


@pytest.mark.parametrize("in_helper", [False, True])
def test_changed_code_reuses_no_features(cli, system, people, tmp_path, in_helper):
    from smp_speechbrain.inference.user_code import source_digest

    yaml, means = system(FOREIGN["front end"]), []
    code = yaml.with_name(f"{system.module}.py")
    for floor in ("0.01", "0.01", "10.0001"):
        helper = f"{system.module}_helper"
        code.with_stem(helper).write_text(f"FLOOR = {floor if in_helper else 0}")
        lazily = CODE.replace("window = torch", f"from {helper} import FLOOR; window = torch")
        code.write_text(lazily.replace("0.01", "FLOOR" if in_helper else floor))
        for name in (system.module, helper):
            sys.modules.pop(name, None)
        source_digest.cache_clear()
        cli.experiment("speakers", people, tmp_path, systems=yaml, allow_code=True)
        means.append(load_system(tmp_path / "models/mine", allow_code=True).model.mixture.means)
    assert means[0].equal(means[1]) and not torch.allclose(means[0], means[2], atol=0.1)


@pytest.mark.parametrize(
    "front_end",
    [
        "!new:smp_speechbrain.SMPFeatures {n_mels: 40, n_atoms: 20}",
        "!new:smp_speechbrain.SpeechFrames {features: !name:smp_speechbrain.SMPFeatures }",
    ],
)
def test_smp_features_need_no_consent(cli, system, people, tmp_path, front_end):
    yaml = system(f"include: [speakers/mfcc_ubm]\nfront_end: {front_end}")
    assert cli.experiment("speakers", people, tmp_path, systems=yaml).value("mine") == 1
    assert (
        cli("identify", tmp_path / "models/mine", people / "ben/0.wav").out.split("\t")[1] == "ben"
    )


@pytest.mark.parametrize("model", ["", "number_of_epochs: 40\nmodel: !new:torch.nn.LazyLinear [4]"])
def test_a_plain_front_end_serves_vowels(cli, system, synthetic_corpus, tmp_path, model):
    front_end = "front_end: !new:smp_speechbrain.SMPFeatures {n_mels: 24, n_atoms: 12}"
    yaml = system(f"include: [vowels/mfcc_best]\n{front_end}\nsnrs: clean\n{model}")
    options = {"systems": yaml, "labels": "iy,aa", "unseen_snrs": ""}
    rows = cli.experiment("vowels", synthetic_corpus, tmp_path, **options)
    assert rows.value("mine") > 0.9 and rows.column("condition") == {"clean"}


def test_a_yaml_chooses_the_brain_and_the_logger(cli, system, people, tmp_path):
    logger = "!new:speechbrain.utils.train_logger.FileTrainLogger [!ref <output_folder>/my.log]"
    yaml = system(
        f"include: [speakers/smp_ubm]\nbrain: !name:MINE.Counting\ntrain_logger: {logger}"
    )
    cli.experiment("speakers", people, tmp_path, systems=yaml, n_atoms=8)
    assert list(dict.fromkeys(sys.modules[system.module].Counting.stages)) == [
        ("TRAIN", "SharedAtoms"),
        ("TRAIN", "GaussianMixture"),
        ("TRAIN", "SharedTraining"),
        ("TEST", "GMMBackEnd"),
    ]
    assert "objective" in (tmp_path / "my.log").read_text()
    assert not (tmp_path / "train_log.txt").exists()


def test_a_part_that_cannot_be_saved_is_refused_before_training(cli, system, people, tmp_path):
    yaml = system(GMM + "transform: !new:MINE.Unsavable")
    message = cli.refusal("speakers", data_folder=people, output_folder=tmp_path, systems=yaml)
    assert "cannot be saved" in message and not (tmp_path / "work/features").exists()


def test_a_key_that_the_users_code_reads_is_an_option(cli, system, people, tmp_path):
    text = "include: [speakers/mfcc_ubm]\nn_mfcc: 12\nbrain: !name:MINE.Scaling\ngain: 1\n"
    yaml, means = system(text + "__seed: !apply:torch.manual_seed [1]"), []
    for gain in (1, 3):
        cli.experiment("speakers", people, tmp_path, systems=yaml, gain=gain)
        means.append(load_system(tmp_path / "models/mine").model.mixture.means)
    assert means[1].norm() / means[0].norm() == pytest.approx(3, rel=0.1)
    folders = {"data_folder": people, "output_folder": tmp_path}
    unread = system(text + "gian: 2")
    assert "nothing reads the key gian" in cli.refusal("speakers", systems=unread, **folders)


def test_the_command_obeys_an_epoch_counter(cli, system, people, tmp_path):
    counter = "!new:speechbrain.utils.epoch_loop.EpochCounter [1]"
    yaml = system(f"include: [speakers/mfcc_ubm]\ntolerance: 0\nepoch_counter: {counter}")
    cli.experiment("speakers", people, tmp_path, systems=yaml)
    assert len(load_system(tmp_path / "models/mine").model.mixture.history) == 1


def test_a_transposed_front_end_is_refused(cli, system, people, tmp_path):
    yaml = system(FOREIGN["front end"].replace("Spectrogram", "Transposed"))
    message = cli.refusal("speakers", data_folder=people, output_folder=tmp_path, systems=yaml)
    assert "transpose it" in message
