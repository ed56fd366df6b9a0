"""`init`, `enroll`, `identify`, `verify` and `calibrate` on the shipped background."""

import shutil

import numpy as np
import pytest
import soundfile
import soxr
import torch

from smp_speechbrain import InputError, Recognizer
from smp_speechbrain.dataio import damage
from smp_speechbrain.dataio.audio import read_audio
from smp_speechbrain.lobes.frames import Excerpt

RATE = 16000
TIME = np.arange(3 * RATE) / RATE


@pytest.fixture(scope="module")
def readers(real_data):
    """Each LibriSpeech reader's recordings to enrol from, and others of that chapter."""
    folder, found = real_data / "librispeech_dev", {}
    for number, side in enumerate(("train", "same")):
        for line in (folder / side / "wav.scp").read_text().splitlines():
            found.setdefault(line.split("-")[0], ([], []))[number].append(folder / line.split()[1])
    return found


@pytest.fixture(scope="module")
def enrolled(cli, voices, tmp_path_factory):
    model = tmp_path_factory.mktemp("trust") / "model"
    cli("init", model, system="smp_ubm")
    for name, paths in list(voices.items())[:3]:
        cli("enroll", model, name, *paths[:8])
    return model


@pytest.fixture
def model(enrolled, tmp_path):
    return shutil.copytree(enrolled, tmp_path / "model")


@pytest.fixture
def save(tmp_path):
    def save(name, samples, rate=RATE):
        soundfile.write(tmp_path / name, 0.5 * samples / np.abs(samples).max(), rate)
        return tmp_path / name

    return save


def test_a_new_model_has_nobody_and_never_replaces_one_that_has(cli, model, voices, tmp_path):
    cli("init", tmp_path / "new")
    assert cli("list", tmp_path / "new").out == ""
    assert "Enrol at least one" in cli.refusal("identify", tmp_path / "new", voices["faaa0"][0])
    assert "--overwrite" in cli.refusal("init", model)
    assert len(cli("list", model).out.split()) == 3
    assert "smp_ubm" in cli.refusal("init", tmp_path / "other", system="mfcc_gmm")


@pytest.mark.parametrize(
    "sound",
    [
        np.sin(2 * np.pi * 1000 * TIME),
        1.0 * (TIME == 1),
        np.random.default_rng(0).normal(size=48000).cumsum(),
    ],
    ids=["tone", "one sample", "rumble"],
)
def test_a_sound_is_nobody(cli, model, voices, save, snapshot, sound):
    path, before = save("sound.wav", sound), snapshot(model)
    [record] = cli("identify", model, path, "--json", threshold=0.001).records
    nobody = {"label": "unknown", "best": "unknown", "known": False, "reason": "no speech"}
    assert record == {"path": str(path), "score": 0, "posterior": 0} | nobody
    [verdict] = cli("verify", model, "faaa0", path, "--json").records
    assert (verdict["accepted"], verdict["reason"]) == (False, "no speech")
    assert f"{path}: has no speech" in cli.refusal("enroll", model, "x", voices["faaa0"][0], path)
    assert snapshot(model) == before
    recognizer = Recognizer.from_hparams(model)
    assert recognizer.classify_file(path)[3] == ["unknown"]
    assert not recognizer.verify_files(path, path)[1]


def test_a_syllable_is_too_little_and_a_muffled_voice_is_unfamiliar(cli, model, readers, save):
    speech = read_audio(readers["1272"][0][0], RATE)
    loudest = int(np.abs(speech).argmax())
    brief = save("brief.wav", speech[loudest - 1500 : loudest + 1500])
    muffled = save("muffled.wav", damage.low_passed(speech, RATE, 900))
    records = cli("identify", model, brief, muffled, "--json").records
    assert [record["reason"] for record in records] == ["too little speech", "unfamiliar channel"]
    assert "too little speech" in cli.refusal("enroll", model, "x", brief)
    assert "unfamiliar channel" in cli.refusal("enroll", model, "x", muffled)


def test_one_person_is_told_from_strangers_also_on_the_telephone(cli, readers, save, tmp_path):
    model, (enrolment, sentences) = tmp_path / "model", readers["1462"]
    cli("init", model)
    cli("enroll", model, "anna", *enrolment)
    call = damage.telephone(np.concatenate([read_audio(path, RATE) for path in sentences]), RATE)
    calls = [save(f"{rate}.wav", soxr.resample(call, RATE, rate), rate) for rate in (8000, 44100)]
    own = cli("identify", model, sentences[1], *calls, "--json").records
    assert [(record["label"], record["reason"]) for record in own] == [("anna", None)] * 3
    assert own[1]["score"] == pytest.approx(own[2]["score"], abs=0.5)
    others = [paths[1][0] for name, paths in readers.items() if name != "1462" and paths[1]]
    reasons = [record["reason"] for record in cli("identify", model, *others, "--json").records]
    assert reasons.count("no match") >= 0.95 * len(others)


def test_the_threshold_is_the_posterior_that_a_name_needs(cli, model, voices):
    paths = [own[-1] for own in voices.values()]
    for threshold in (0.01, 0.9, 0.9999):
        records = cli("identify", model, *paths, "--json", threshold=threshold).records
        assert [own["known"] for own in records] == [
            own["posterior"] >= threshold for own in records
        ]
    assert 0 < sum(own["known"] for own in cli("identify", model, *paths, "--json").records) < 8
    verdicts = cli("verify", model, "faaa0", *paths, "--json", threshold=0.99).records
    assert all(own["accepted"] == (own["score"] >= np.log(99)) for own in verdicts)
    assert verdicts[0]["threshold"] == pytest.approx(np.log(99))
    with pytest.raises(SystemExit):
        cli("identify", model, paths[0], threshold=95)


def test_early_and_late_speakers_share_one_scale(cli, people, voices, tmp_path):
    cli("speakers", data_folder=people, output_folder=tmp_path / "out", systems="smp_ubm")
    model = tmp_path / "out/models/smp_ubm"
    cli("enroll", model, "late", *sorted((people / "anna").iterdir()))
    paths = [own[-1] for own in voices.values()]
    early, late = (
        cli("verify", model, name, *paths, "--json").records for name in ("anna", "late")
    )
    assert [own["score"] for own in late] == pytest.approx(
        [own["score"] for own in early], abs=0.02
    )


def test_calibrating_on_strangers_keeps_them_out(cli, model, voices, snapshot):
    strangers, before = [path for own in list(voices.values())[3:] for path in own], snapshot(model)
    assert "needs 49 sentences" in cli.refusal("calibrate", model, *strangers[:20])
    assert snapshot(model) == before
    named = []
    for rate in (0.3, 0.02):
        assert "Of 50 sentences" in cli("calibrate", model, *strangers, rate=rate).out
        named.append(
            sum(own["known"] for own in cli("identify", model, *strangers, "--json").records)
        )
    assert named[1] == 0 < named[0] <= 15


def test_calibrating_on_an_enrolled_person_is_refused(cli, voices, tmp_path):
    cli("init", tmp_path, system="mfcc_ubm")
    cli("enroll", tmp_path, "anna", *voices["faaa0"])
    assert "by enrolled people" in cli.refusal("calibrate", tmp_path, *voices["faaa0"], rate=0.2)


def test_sound_that_is_only_doubtfully_speech_is_not_enrolled(model, voices):
    system = Recognizer.from_hparams(model).system
    batch = system.features([Excerpt(system.read(voices["maaa1"][0]))])
    doubtful = batch.with_extras(certainty=torch.tensor([0.65]))
    with pytest.raises(InputError, match="no clear speech"):
        system.enroll("x", doubtful)
    system.enroll("x", doubtful.with_extras(bandwidth=torch.tensor([4000.0])))
    system.enroll("y", batch)
    assert system.labels[-2:] == ["x", "y"]
