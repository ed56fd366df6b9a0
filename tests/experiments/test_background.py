"""Building a background, and how `speakers` starts from the shipped one."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from smp_speechbrain import InputError, SpeakerBrain, corpora
from smp_speechbrain.dataio import saved
from smp_speechbrain.experiments import adaptation
from smp_speechbrain.experiments.experiment import Experiment
from smp_speechbrain.experiments.scenes import scenes
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.inference import shipped, storage
from smp_speechbrain.inference.description import describe
from smp_speechbrain.lobes.bands import with_bands

ROOT = Path(__file__).parents[2]


def enrolled_frames(model):
    gallery = storage.load_system(model).gallery.tensors()
    return next(v for k, v in gallery.items() if k.endswith("narrow_conditions"))[:, 0].exp()


@pytest.mark.parametrize("name", shipped.SYSTEMS)
def test_the_shipped_file_was_built_from_todays_yaml(name, synthetic_corpus, tmp_path):
    options = {"systems": name, "background": "none", "output_folder": str(tmp_path)}
    experiment = Experiment(Settings("speakers", options), SpeakerBrain)
    experiment.adopt(corpora.speaker_corpus(synthetic_corpus))
    own, background = experiment.new_brain(name).system, shipped.shipped_background(name)
    assert describe(background.front_end, []) == describe(with_bands(own.front_end), [])
    for band in (background.model.wide, background.model.narrow):
        assert describe([band.transform, band.back_end], []) == describe(
            [own.transform, own.model], []
        )
    assert shipped.FILE.stat().st_size <= 15e6


@pytest.mark.parametrize(
    ("options", "background"),
    [
        ({}, "smp_ubm"),
        ({"seed": 3, "n_atoms": "96", "number_of_epochs": 9}, "smp_ubm"),
        ({"systems": "mfcc_gmm"}, "mfcc_ubm"),
        ({"systems": str(ROOT / "hparams/speakers/smp_malcomx.yaml")}, "smp_malcomx"),
        ({"background": "none"}, ""),
        ({"n_atoms": 24}, ""),
        ({"sample_rate": 8000}, ""),
        ({"systems": "mfcc_malcomx_paper"}, ""),
    ],
)
def test_only_a_system_with_the_shipped_parts_starts_from_the_background(options, background):
    settings = Settings("speakers", {"systems": "smp_ubm"} | options)
    assert settings.shipped_background_of(settings.names[0]) == background


def test_scenes_never_test_on_what_they_enrol(synthetic_corpus):
    corpus = corpora.utterances(synthetic_corpus)
    for scene in scenes(corpus.splits[0].train, corpus.duration, 5, seed=0):
        enrolled, tested = (
            {(c.label, c.source) for c in side} for side in (scene.enrol, scene.test)
        )
        assert enrolled and tested and not enrolled & tested
        assert len(set(scene.readers)) < len(scene.readers)  # some people are doubles


def test_the_recipe_builds_a_background_that_tells_new_voices_apart(cli, voices, tmp_path):
    for number, paths in enumerate(voices.values()):
        folder = tmp_path / ("train" if number < 3 else "calibration") / str(number)
        folder.mkdir(parents=True)
        audio = [soundfile.read(path)[0] for path in paths]
        for take, samples in enumerate([np.concatenate(audio[:4])] if number < 3 else audio):
            soundfile.write(folder / f"{number}-1-{take}.flac", samples, 16000)
    (tmp_path / "tiny.yaml").write_text("include: [speakers/mfcc_ubm]\nn_mels: 24\nn_mfcc: 12\n")
    build = runpy.run_path(str(ROOT / "recipes/librispeech/background/build.py"))["build"]
    arguments = tmp_path / "exp", str(tmp_path / "tiny.yaml"), 6, False
    with pytest.raises(InputError, match="no LibriSpeech recordings"):
        build(tmp_path / "nothing", [tmp_path / "calibration"], *arguments)
    build(tmp_path / "train", [tmp_path / "calibration"], *arguments)

    packed = saved.read_tensors(tmp_path / "exp" / shipped.FILE.name)["tiny"]
    storage.save_system(storage.system_of(packed, "packed"), tmp_path / "model")
    for name in ("faaa0", "maaa1"):
        cli("enroll", tmp_path / "model", name, *voices[name][4:8])
    paths = [voices[name][-1] for name in ("faaa0", "maaa1")]
    records = cli("identify", tmp_path / "model", *paths, "--json").records
    assert [record["best"] for record in records] == ["faaa0", "maaa1"]


def test_our_own_test_files_are_enrolled_afterwards_and_a_users_never(cli, people, tmp_path):
    def run(data, name):
        rows = cli.experiment("speakers", data, tmp_path / name, systems="smp_ubm")
        scores = (tmp_path / name / "scores/smp_ubm.csv").read_text("utf-8").splitlines()[1:]
        return (
            enrolled_frames(tmp_path / name / "models/smp_ubm"),
            [own.split(",")[1:4] for own in scores],
            rows,
        )

    for path in people.glob("*/*.wav"):
        folder = tmp_path / "divided" / ("test" if path.stem == "3" else "train") / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    cli("prepare", "speakers", people, tmp_path / "prepared")
    all_frames, our_scores, rows = run(people, "ours")
    train_frames, their_scores, _ = run(tmp_path / "divided", "theirs")
    assert our_scores == their_scores
    assert (all_frames / train_frames).tolist() == pytest.approx([4 / 3] * 3, rel=0.1)
    assert run(tmp_path / "prepared", "again")[0].tolist() == pytest.approx(all_frames.tolist())
    assert 0 <= rows.value("smp_ubm", metric="strangers_named") <= 1
    assert "smp-speechbrain calibrate" in (tmp_path / "ours/results.md").read_text("utf-8")

    with (tmp_path / "prepared/test/utt2spk").open("a") as table:
        table.write("\n")  # an edit makes the test side the user's
    assert run(tmp_path / "prepared", "edited")[0].tolist() == pytest.approx(train_frames.tolist())


def test_a_large_corpus_adds_its_own_system(cli, synthetic_corpus, voices, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "MANY_SPEAKERS", len(voices))
    rows = cli.experiment("speakers", synthetic_corpus, tmp_path, systems="smp_ubm")
    assert rows.value("smp_ubm") == 1
    model = tmp_path / "models/smp_ubm"
    assert storage.load_system(model).model.own.back_end.mixture.initialized
    cli("remove", model, "faaa0")
    cli("enroll", model, "again", *voices["faaa0"][:8])
    assert cli("identify", model, voices["faaa0"][-1], "--json").records[0]["best"] == "again"


def test_mixed_rates_train_and_a_person_without_speech_is_refused(cli, people, tmp_path):
    for path in (people / "ben").iterdir():
        soundfile.write(path, soundfile.read(path)[0][::2], 8000)
    assert (
        cli.experiment("speakers", people, tmp_path / "out", systems="smp_ubm").value("smp_ubm")
        == 1
    )
    for take, path in enumerate((people / "cleo").iterdir(), 1):
        soundfile.write(path, 0.1 * np.sin(np.arange(32000) / take), 16000)
    refusal = cli.refusal(
        "speakers", data_folder=people, output_folder=tmp_path / "b", systems="smp_ubm"
    )
    assert "no speech, or too little, in the recordings of cleo" in refusal
