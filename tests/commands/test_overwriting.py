"""A task replaces only what the same task wrote earlier and nobody has changed since."""

import os
import shutil

import pytest
import torch

from smp_speechbrain import InputError, Recognizer
from smp_speechbrain.corpora import speaker_corpus
from smp_speechbrain.dataio import atomic
from smp_speechbrain.dataio.outputs import RECEIPTS, Outputs
from smp_speechbrain.inference.storage import load_system
from tests.commands.test_aligner_output import annotate

SPEAKERS = {"systems": "mfcc_ubm", "n_components": 2, "number_of_epochs": 1}
UNITS = {"systems": "mfcc_kmeans", "n_components": 4, "vocab_size": 8, "number_of_epochs": 1}
ATOMS = {"n_mels": 16, "n_atoms": 4}


@pytest.fixture
def refuses(cli, snapshot, tmp_path):
    """Runs a command that must name a file, offer the option, and touch nothing at all."""

    def refuses(path, *words, **options):
        before = snapshot(tmp_path)
        message = cli.refusal(*words, **options)
        assert message.startswith(str(path)) and "--overwrite" in message
        assert snapshot(tmp_path) == before
        return message

    return refuses


@pytest.fixture
def model(speaker_model, tmp_path):
    return shutil.copytree(speaker_model, tmp_path / "model")


@pytest.fixture
def users_data(people, write_data_dir, tmp_path):
    """Data directories of the user's own, with transcripts."""
    split = speaker_corpus(people).splits[0]
    for side in ("train", "test"):
        folder = write_data_dir(tmp_path / "data" / side, getattr(split, side)[::-1])
        (folder / "text").write_text("".join(f"{c.id} HELLO\n" for c in getattr(split, side)))
    return tmp_path / "data"


def as_in_0_2_0(folder):
    for receipts in list(folder.rglob(RECEIPTS)):
        shutil.rmtree(receipts)
    for path in [*folder.glob("scores/*"), *folder.glob("background/*/*")]:
        path.unlink()  # that release wrote none of these for speakers


def test_prepare_spares_a_corpus_and_its_transcripts(cli, refuses, users_data, synthetic_corpus):
    refuses(users_data / "train", "prepare", "speakers", users_data, users_data)
    refuses(users_data / "train", "prepare", "speakers", synthetic_corpus, users_data)
    cli("prepare", "speakers", users_data, users_data, "--overwrite")
    assert "HELLO" in (users_data / "train/text").read_text()


def test_prepare_replaces_its_own_tables_alone(cli, refuses, people, word_folders, tmp_path):
    out = tmp_path / "out"
    cli("prepare", "words", word_folders, out)
    (out / "fold1/train/notes").write_text("mine")
    for side in ("train", "test"):
        shutil.copytree(people, tmp_path / "divided" / side)
    for path in (tmp_path / "divided").glob("train/*/[01].wav"):
        path.unlink()
    for path in (tmp_path / "divided").glob("test/*/[23].wav"):
        path.unlink()
    cli("prepare", "words", tmp_path / "divided", out)
    assert [p.name for p in out.glob("fold*/**/*") if p.is_file()] == ["notes"]
    assert not (out / "fold0").exists()
    assert "`prepare words`" in refuses(out / "train", "prepare", "speakers", people, out)
    (out / "test/text").write_text("corrected")
    assert cli("edits", out).out == f"{out / 'test/text'}\n"
    refuses(out / "test/text", "prepare", "words", tmp_path / "divided", out)


def test_prepare_resumes_in_a_folder_of_0_2_0(cli, refuses, people, write_data_dir, tmp_path):
    (people / "anna/0.wav").rename(people / "anna/0|.wav")  # so that the tables now differ
    split = speaker_corpus(people).splits[0]
    for name, dropped in (("same", 0), ("edited", 1)):
        folder = write_data_dir(tmp_path / name / "train", split.train[: 9 - dropped])
        (folder / "spk2utt").touch()
    cli("prepare", "speakers", people, tmp_path / "same")
    assert "ffmpeg" in (tmp_path / "same/train/wav.scp").read_text()
    refuses(tmp_path / "edited/train", "prepare", "speakers", people, tmp_path / "edited")


def test_features_spare_the_users_own(cli, refuses, speaker_model, users_data):
    folder = users_data / "test"
    for name in ("feats.scp", "feats.ark"):
        (folder / name).write_text("made by Kaldi")
    refuses(folder / "feats.scp", "features", speaker_model, folder, folder)
    cli("features", speaker_model, folder, folder, "--overwrite")
    cli("features", speaker_model, users_data / "train", folder)
    as_in_0_2_0(folder)
    refuses(folder / "feats.scp", "features", speaker_model, folder, folder)
    cli("features", speaker_model, users_data / "train", folder)
    assert len((folder / "feats.scp").read_text().splitlines()) == 9


def test_classify_spares_a_textgrid_and_an_edited_table(cli, refuses, trained, voices, tmp_path):
    model, table = trained("vowels")[0] / "models/mfcc_best", tmp_path / "tokens.csv"
    sources = next(iter(voices.values()))
    a, b = (annotate(sources[k], tmp_path / f"{name}.wav") for k, name in enumerate("ab"))
    grid = a.read_bytes()
    assert "after --csv" in cli.refusal("classify", model, "--csv", a, b, "--overwrite")
    assert a.read_bytes() == grid
    refuses(tmp_path / "a.wav", "classify", model, "--csv", tmp_path / "a.wav", b)
    cli("classify", model, a, csv=table)
    as_in_0_2_0(tmp_path)
    cli("classify", model, a, csv=table)
    refuses(table, "classify", model, b, csv=table)
    cli("classify", model, b, "--overwrite", csv=table)
    cli("classify", model, a, b, csv=table)
    table.write_bytes(table.read_bytes().replace(b",iy,", b",ih,"))
    assert "has been changed" in refuses(table, "classify", model, a, csv=table)


def test_inspect_spares_other_files(cli, refuses, trained, people, tmp_path):
    command = "inspect", trained("anomalies")[0] / "models/frame_distance", people / "anna/0.wav"
    for _ in range(2):
        cli(*command, plots=tmp_path)
    (tmp_path / "1-0.png").write_bytes((tmp_path / "1-0.png").read_bytes() + b"a note")
    refuses(tmp_path / "1-0.png", *command, plots=tmp_path)


@pytest.mark.parametrize("receipts", [True, False], ids=["today", "0.2.0"])
def test_an_experiment_replaces_only_its_own_run(cli, refuses, people, tmp_path, receipts):
    out = tmp_path / "out"
    options = {"data_folder": people, "output_folder": out}
    first = cli.experiment("speakers", people, out, **SPEAKERS).untimed()
    if not receipts:
        as_in_0_2_0(out)
    refuses(out, "units", **options, **UNITS)
    refuses(
        out / "models", "atoms", **options | {"output_folder": out / "models/mfcc_ubm"}, **ATOMS
    )
    assert cli.experiment("speakers", people, out, **SPEAKERS).untimed() == first
    cli("speakers", **options, **SPEAKERS, seed=1)
    cli("units", "--overwrite", **options, **UNITS)


@pytest.mark.parametrize("receipts", [True, False], ids=["today", "0.2.0"])
@pytest.mark.parametrize("name", ["decisions.csv", "results.json", "models/mfcc_ubm/model.ckpt"])
def test_an_experiment_spares_what_was_changed(cli, people, tmp_path, receipts, name):
    out = tmp_path / "out"
    options = SPEAKERS | {"data_folder": people, "output_folder": out}
    cli("speakers", **options)
    path = out / name
    if name.endswith("ckpt"):
        cli("enroll", path.parent, "late", people / "anna/0.wav")
    else:
        path.write_bytes(path.read_bytes() + b"\n")
        os.utime(path, (path.stat().st_mtime + 60,) * 2)
    if not receipts:
        as_in_0_2_0(out)
    changed, log = path.read_bytes(), (out / "train_log.txt").read_text()
    assert cli.refusal("speakers", **options, seed=1).startswith(str(path))
    assert path.read_bytes() == changed and (out / "train_log.txt").read_text() == log


def test_atoms_spare_an_enrolled_model_and_anothers_yaml(cli, refuses, model, people, tmp_path):
    cli("enroll", model, "late", people / "anna/0.wav")
    refuses(model / "model.ckpt", "atoms", data_folder=people, output_folder=model, **ATOMS)
    (tmp_path / "hyperparams.yaml").write_text("of a SpeechBrain run")
    options = ATOMS | {"data_folder": people}
    refuses(tmp_path / "hyperparams.yaml", "atoms", output_folder=tmp_path, **options)
    cli("atoms", output_folder=tmp_path / "atoms", **options)
    as_in_0_2_0(tmp_path / "atoms")
    cli("atoms", output_folder=tmp_path / "atoms", **options | {"n_atoms": 5})


def test_enrolling_keeps_an_edited_yaml(cli, model, people):
    text = (model / "hyperparams.yaml").read_text() + "# mine\n"
    (model / "hyperparams.yaml").write_text(text)
    cli("enroll", model, "late", people / "anna/0.wav")
    Recognizer.from_hparams(model).save(model)
    assert (model / "hyperparams.yaml").read_text() == text


@pytest.mark.parametrize("other", ["command", "python"])
def test_saving_loses_nobody_who_was_enrolled_meanwhile(cli, model, people, other):
    recognizer = Recognizer.from_hparams(model)
    for name in ("first", "second"):
        recognizer.enroll_files(name, [people / "anna/0.wav"])
        recognizer.save(model)
    if other == "command":
        cli("enroll", model, "meanwhile", people / "ben/0.wav")
    else:
        another = Recognizer.from_hparams(model)
        another.enroll_files("meanwhile", [people / "ben/0.wav"])
        another.save(model)
    with pytest.raises(InputError, match=r"model\.ckpt: .*overwrite=True"):
        recognizer.save(model)
    assert load_system(model).labels[-3:] == ["first", "second", "meanwhile"]
    recognizer.save(model, overwrite=True)
    assert load_system(model).labels[-1] == "second"


def test_a_script_that_saves_can_be_run_again(model, people, tmp_path):
    for _ in range(2):
        recognizer = Recognizer.from_hparams(model)
        recognizer.enroll_files("new", [people / "anna/0.wav"])
        recognizer.save(tmp_path / "copy")
    assert load_system(tmp_path / "copy").labels[-1] == "new"


def test_a_stop_between_the_receipt_and_the_file_blocks_no_rerun(tmp_path, monkeypatch):
    outputs, path, replace = Outputs("task"), tmp_path / "a", atomic.Path.replace

    def stop(scratch, target):
        if target == path:
            raise KeyboardInterrupt
        replace(scratch, target)

    outputs.write_text(path, "first")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(atomic.Path, "replace", stop)
        outputs.write_text(path, "second")
    assert path.read_text() == "first"
    outputs.write_text(path, "third")


def test_nothing_but_an_ordinary_file_is_ever_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    Outputs("task").write_text(tmp_path / "empty", "an empty file has nothing to lose")
    (tmp_path / "link").symlink_to(tmp_path / "empty")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "link"):
        with pytest.raises(InputError, match="not an ordinary file"):
            Outputs("task", overwrite=True).write_text(path, "text")


def test_a_state_dict_carries_the_names(model, people):
    source, target = Recognizer.from_hparams(model), Recognizer.from_hparams(model)
    source.system.remove(source.labels[0])
    source.enroll_files("José", [people / "anna/0.wav"])
    torch.save(source.state_dict(), model / "state.pt")
    target.load_state_dict(torch.load(model / "state.pt"))
    assert target.labels == source.labels
    assert target.identify_file(people / "anna/1.wav") == source.identify_file(
        people / "anna/1.wav"
    )


def test_saving_keeps_a_changed_setting_or_refuses(model, people, tmp_path):
    recognizer, path = Recognizer.from_hparams(model), people / "anna/1.wav"
    before = recognizer.identify_file(path)
    recognizer.system.front_end.speech_range_db = 10
    recognizer.save(tmp_path / "a")
    assert Recognizer.from_hparams(tmp_path / "a").identify_file(path) != before
    assert Recognizer.from_hparams(tmp_path / "a").identify_file(path) == recognizer.identify_file(
        path
    )
    recognizer.system.front_end.hop = 80
    with pytest.raises(InputError, match="hop does not follow"):
        recognizer.save(tmp_path / "b")
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("cast", ["float", "double", "half"])
def test_a_cast_recognizer_decides_and_saves_as_before(model, people, tmp_path, cast):
    recognizer, path = Recognizer.from_hparams(model), people / "anna/1.wav"
    before = recognizer.identify_file(path)
    getattr(recognizer, cast)().save(tmp_path / "a")
    assert recognizer.identify_file(path) == before
    assert Recognizer.from_hparams(tmp_path / "a").identify_file(path) == before
