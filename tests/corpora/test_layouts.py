import os
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
import soundfile

from smp_speechbrain.corpora import (
    atom_corpus,
    hillenbrand_formants,
    recordings,
    speaker_corpus,
    vowel_corpus,
    word_corpus,
)
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.errors import InputError


def ids(clips):
    return [clip.id for clip in clips]


def test_a_folder_for_each_person(tmp_path, record):
    root = tmp_path / "test" / "people"
    for name, count in ((unicodedata.normalize("NFD", "José 王"), 8), ("$(x)", 2), ("=1+1", 1)):
        for k in range(count):
            record(root / name / f"{k}.wav", rate=44100 if k else 8000)
    record(root / "stray.wav")
    corpus = speaker_corpus(tmp_path)
    (split,) = corpus.splits
    assert ids(split.test) == ["$(x)/1", "=1+1/0-test", "José 王/3", "José 王/7"]
    assert len(split.train) == 8
    lone = [(c.start, c.end) for c in split.train + split.test if c.label == "=1+1"]
    assert lone == [(0, 0.3), (0.3, None)]
    assert corpus.sample_rate == 8000
    assert list(corpus.seconds.values()) == [0.4] * 11
    assert "stray" in corpus.notes[0]
    assert "=1+1" in corpus.notes[1]


@pytest.fixture
def divided(tmp_path, record):
    for side in ("train", "test", "valid"):
        for name in ("al", "bo"):
            record(tmp_path / side / name / "1.wav")
    return tmp_path


def test_a_users_own_division(divided):
    (split,) = speaker_corpus(divided).splits
    assert ids(split.valid) == ["valid/al/1", "valid/bo/1"]
    assert [clip.label for clip in split.train] == ["al", "bo"]
    (sides,) = recordings(divided).splits
    assert (sides.train, sides.test) == (split.train, split.test + split.valid)


@pytest.mark.parametrize("copy", [shutil.copy, os.link, os.symlink])
def test_problems_come_together(divided, record, copy):
    copy(divided / "train/al/1.wav", divided / "test/al/2.wav")
    record(divided / "test/cy/1.wav")
    (divided / "train/bo/2.m4a").write_bytes(b"<html>Not found</html>")
    with pytest.raises(InputError, match="has 3 problems") as error:
        speaker_corpus(divided)
    for cause in ("same audio is in both", "'cy' is tested but never", "2.m4a: is not audio"):
        assert cause in str(error.value)


@pytest.mark.parametrize("form", ["FLAC", "NIST", "AIFF", "stereo", "24-bit"])
def test_the_same_samples_in_another_container_are_a_leak(divided, form):
    samples, rate = soundfile.read(divided / "train/al/1.wav", dtype="int16")
    options = {"stereo": {}, "24-bit": {"subtype": "PCM_24"}}.get(form, {"format": form})
    copy = np.c_[samples, samples] if form == "stereo" else samples
    soundfile.write(divided / "test/bo/2.wav", copy, rate, **options)
    with pytest.raises(InputError, match=r"test/bo/2.wav .*train/al/1.wav .*same audio"):
        speaker_corpus(divided)


def test_dev_is_the_validation_set(divided):
    (divided / "valid").rename(divided / "dev")
    assert ids(speaker_corpus(divided).splits[0].valid) == ["dev/al/1", "dev/bo/1"]


def test_nobody_vanishes_without_a_note(tmp_path, record):
    for name in ("al/1", "al/2", "bo/1", "bo/2", "cy/1", "cy/2"):
        record(tmp_path / f"{name}.wav")
    for path in (tmp_path / "bo").iterdir():
        path.rename(path.with_suffix(".mp4"))
    for path in (tmp_path / "cy").iterdir():
        path.rename(path.with_suffix(".dss"))
    corpus = speaker_corpus(tmp_path)
    assert [clip.label for clip in corpus.splits[0].test] == ["al", "bo"]
    assert corpus.notes == ["Left out folders with no recording in a known format: cy."]


def test_a_lossless_copy_is_preferred(divided):
    (divided / "train/al/1.webm").write_bytes(b"what the WAV was made from")
    assert speaker_corpus(divided).splits[0].train[0].source.endswith("1.wav")


@pytest.mark.parametrize(
    ("names", "tested"),
    [
        ([f"recordings/{d}_theo_{k}" for d in "01" for k in (4, 5)], ["0_theo_4", "1_theo_4"]),
        (["m01ae", "m01iy", "m01oa", "w01uw"], ["m01oa", "w01uw"]),
        ([f"dr1-fvmh0/s{n}" for n in ("a1", "i1", "x1", "x2")], ["fvmh0-sx2"]),
        (["al/1", "al/2", "bo/1", "bo/2"], []),
    ],
)
def test_atoms_are_not_fitted_on_a_fixed_test_part(tmp_path, record, names, tested):
    for name in names:
        record(tmp_path / f"{name}.wav")
    (split,) = atom_corpus(tmp_path).splits
    assert ids(split.test) == tested and len(split.train) == len(names) - len(tested)


@pytest.mark.parametrize("protocol", ["reynolds", "sincnet"])
def test_atoms_leave_out_timits_test_speakers_and_sentences(timit, protocol):
    fitted = atom_corpus(timit, protocol).splits[0].train
    assert fitted and all("/TRAIN/" in clip.source for clip in fitted)
    assert not set(ids(fitted)) & set(ids(speaker_corpus(timit, protocol).splits[0].test))


def test_a_flood_of_one_problem_hides_no_other(divided, record):
    for k in range(40):
        (divided / f"train/al/empty{k}.wav").touch()
    record(divided / "test/cy/1.wav")
    with pytest.raises(InputError, match=r"(?s)15 more with unreadable files.*'cy'"):
        speaker_corpus(divided)


def test_files_alike_in_the_middle_are_not_copies(divided):
    data = (divided / "train/al/1.wav").read_bytes()
    (divided / "test/al/2.wav").write_bytes(data[:-2] + bytes(2))
    assert len(speaker_corpus(divided).splits[0].test) == 3


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [(0.2, 0.89, None), (0.15, None, "same audio"), (0.2, 0.91, "stretch"), (0.2, 0.22, "short")],
)
def test_segments_of_one_recording(tmp_path, record, write_data_dir, start, end, cause):
    paths = {name: str(record(tmp_path / f"{name}.wav")) for name in ("al", "bo")}
    for side, times in (("train", (0, 0.2)), ("test", (start, end))):
        clips = [Clip(name + side, path, name, name, *times) for name, path in paths.items()]
        write_data_dir(tmp_path / "data" / side, clips)
    if cause:
        with pytest.raises(InputError, match=cause):
            speaker_corpus(tmp_path)
    else:
        assert [clip.end for clip in speaker_corpus(tmp_path).splits[0].test] == [0.4, 0.4]


def test_flat_audio_has_no_labels(tmp_path, record):
    record(tmp_path / "b.flac")
    record(tmp_path / "a.wav")
    assert [(c.id, c.label) for c in recordings(tmp_path).splits[0].train] == [("a", ""), ("b", "")]
    with pytest.raises(InputError, match="a folder for each person"):
        speaker_corpus(tmp_path)
    with pytest.raises(InputError, match="no vowel labels"):
        vowel_corpus(tmp_path)


@pytest.mark.parametrize("read", [vowel_corpus, speaker_corpus, word_corpus, recordings])
def test_no_corpus(tmp_path, read):
    with pytest.raises(InputError, match="has no recordings"):
        read(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        read(tmp_path / "missing")


@pytest.mark.parametrize("name", ["recordings/{w}_{s}_0", "{w}/{s}_take", "{w}/{s}/take"])
def test_words_hold_speakers_out(tmp_path, record, name):
    for word in "01":
        for speaker in ("al", "bo", "cy"):
            record(tmp_path / f"{name.format(w=word, s=speaker)}.wav")
    corpus = word_corpus(tmp_path)
    assert not corpus.credit
    assert [[(c.speaker, c.label) for c in split.test] for split in corpus.splits] == [
        [(speaker, "0"), (speaker, "1")] for speaker in ("al", "bo", "cy")
    ]


def test_words_without_speakers(tmp_path, record):
    for word in ("no", "yes"):
        for k in range(4):
            record(tmp_path / word / f"{word}_{k}.wav")
    corpus = word_corpus(tmp_path)
    assert [ids(split.test) for split in corpus.splits] == [["no/no_3", "yes/yes_3"]]
    assert "same voices" in corpus.notes[0]


@pytest.mark.parametrize("read", [word_corpus, vowel_corpus])
def test_labels_from_kaldi_text(tmp_path, record, write_data_dir, read):
    for side in ("train", "test"):
        path = str(record(tmp_path / f"{side}.wav"))
        clips = [Clip(side + w, path, side, w, t, t + 0.2) for w, t in (("aa", 0), ("iy", 0.2))]
        write_data_dir(tmp_path / side, clips)
    assert read(tmp_path).splits[0].test == clips
    for side in ("train", "test"):
        (tmp_path / side / "text").unlink()
    with pytest.raises(InputError, match="text"):
        read(tmp_path)


def test_hillenbrand_tables(tmp_path, record, resave):
    names = [speaker + vowel for speaker in ("b01", "w02") for vowel in ("ae", "uw")]
    for name in names:
        record(tmp_path / "wav" / f"{name}.wav")
    tables = {"timedata.dat": "100.0 250.0 150 160", "bigdata.dat": "1 1 1 1 1 0" + " 500" * 23}
    for table, row in tables.items():
        (tmp_path / table).write_text("File Start\n" + "".join(f"{n} {row}\n" for n in names))
        resave(tmp_path / table)
    assert [(c.id, c.label, c.start, c.end) for c in vowel_corpus(tmp_path).splits[1].test] == [
        ("w02ae", "ae", 0.1, 0.25),
        ("w02uw", "uw", 0.1, 0.25),
    ]
    assert ids(speaker_corpus(tmp_path).splits[0].test) == ["b01uw", "w02uw"]
    expected = np.r_[np.nan, [500] * 23].reshape(8, 3)
    np.testing.assert_array_equal(hillenbrand_formants(tmp_path)["b01uw"], expected)


@pytest.mark.parametrize(
    ("read", "name", "folds", "tested", "credit"),
    [
        (vowel_corpus, "hillenbrand", 4, 1668, "Hillenbrand"),
        (vowel_corpus, "timit_sample", 4, 1102, "Garofolo"),
        (vowel_corpus, "speechocean125/audio", 4, 8845, "model-labelled"),
        (speaker_corpus, "speechocean125", 1, 1948, "Zhang"),
        (speaker_corpus, "timit_sample", 1, 32, "Garofolo"),
        (speaker_corpus, "hillenbrand", 1, 556, "Hillenbrand"),
        (speaker_corpus, "fsdd", 1, 300, "Jackson"),
        (word_corpus, "fsdd", 6, 3000, "Jackson"),
    ],
)
def test_real_corpora(real_data, read, name, folds, tested, credit):
    corpus = read(real_data / name)
    assert (len(corpus.splits), sum(len(split.test) for split in corpus.splits)) == (folds, tested)
    assert credit in corpus.credit


def test_reading_needs_no_torch():
    code = "import sys, smp_speechbrain.corpora; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
