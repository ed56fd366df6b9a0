import shutil
import subprocess
from dataclasses import replace

import kaldi_native_io
import numpy as np
import pytest

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.corpora import speaker_corpus
from smp_speechbrain.dataio.files import MAX_TEXT_BYTES
from smp_speechbrain.dataio.kaldi import (
    Trial,
    read_data_dir,
    read_features,
    read_trials,
    write_data_dir,
    write_features,
)
from smp_speechbrain.errors import InputError

MATRICES = {
    name: np.random.default_rng(rows).normal(size=(rows, 5)).astype(np.float32)
    for name, rows in (("b", 30), ("a", 12))
}


def write(folder, **tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in tables.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


def assert_holds_matrices(folder, atol=0.0):
    clips = read_data_dir(folder)
    assert [clip.id for clip in clips] == ["a", "b"]
    for clip in clips:
        np.testing.assert_allclose(read_features(clip), MATRICES[clip.id], atol=atol, rtol=0)


def test_tables_however_they_were_saved(tmp_path, record, resave):
    a, b = (str(record(tmp_path / "audio" / name)) for name in ("a.wav", "b.wav"))
    folder = write(
        tmp_path / "train",
        wav_scp="a audio/a.wav\nb audio/b.wav\n",
        segments="a1 a 0 0.2\na2 a 0.2 -1\nb1 b 0.1 0.3\n",
        utt2spk="a1 José\na2 José\nb1 王\n",
    )
    for path in folder.iterdir():
        resave(path)
    assert read_data_dir(folder) == [
        Clip("a1", a, "José", "José", 0, 0.2),
        Clip("a2", a, "José", "José", 0.2, None),
        Clip("b1", b, "王", "王", 0.1, 0.3),
    ]


@pytest.mark.parametrize("base", ["corpus", "corpus/train", "cwd"])
def test_relative_paths(tmp_path, record, monkeypatch, base):
    monkeypatch.chdir(write(tmp_path / "cwd"))
    path = record(tmp_path / base / "my audio/a.wav")
    folder = write(tmp_path / "corpus/train", wav_scp="a my audio/a.wav\n")
    assert read_data_dir(folder) == [Clip("a", str(path), "", "")]


@pytest.mark.parametrize(
    ("table", "ending"),
    [("wav_scp", "|"), ("feats_scp", "|"), ("feats_scp", "|[0:1]"), ("feats_scp", "|/.")],
)
def test_commands_do_not_run_unasked(tmp_path, table, ending):
    folder = write(tmp_path / "data", **{table: f"a true; touch {tmp_path}/ran {ending}\n"})
    for read in (read_data_dir, speaker_corpus):
        with pytest.raises(InputError, match="--allow_pipes true"):
            read(folder)
    assert not (tmp_path / "ran").exists()


def test_allowed_commands(tmp_path, record):
    a, b = record(tmp_path / "a.wav", 1), record(tmp_path / "b.wav", 2)
    folder = write(tmp_path / "d", wav_scp=f"a cat {a} |\nb cat {b}|\n", utt2spk="a A\nb B\n")
    assert speaker_corpus(folder, allow_pipes=True).seconds == {f"cat {a}": 1, f"cat {b}": 2}


def test_table_problems_come_together(tmp_path):
    folder = write(
        tmp_path,
        wav_scp="a a.wav\na b.wav\nlonely\n",
        segments="u1 a 0 1\nu2 gone 0 1\nu3 a 0,5 1\nu4 a 0 nan\n",
        utt2spk="u9 s\n",
    )
    with pytest.raises(InputError) as error:
        read_data_dir(folder)
    for cause in ("line 2: duplicate id a", "line 3", "use u2", "use u3", "use u4", "for u1", "u9"):
        assert cause in str(error.value)


def test_data_dirs_round_trip(tmp_path):
    clips = [
        Clip("a 1", "/x/a b.wav", "José 王", "yes", 0, 1.25),
        Clip("a2", "/x/a b.wav", "José 王", "no", 1.25),
        Clip("b", "cat b.wav", "$(x)", "no", kind="command"),
    ]
    write_data_dir(tmp_path, clips)
    assert read_data_dir(tmp_path, allow_pipes=True) == [
        replace(clips[1], speaker="José_王", label="José_王"),
        replace(clips[0], id="a_1", speaker="José_王", label="José_王"),
        replace(clips[2], label="$(x)"),
    ]
    assert (tmp_path / "text").read_text() == "a2 no\na_1 yes\nb no\n"
    write_data_dir(tmp_path, [Clip("c", "/c.wav", "s", "s")])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["spk2utt", "utt2spk", "wav.scp"]


@pytest.mark.parametrize(
    "other",
    [Clip("b", "/b.wav", "x_y", ""), Clip("a", "/b.wav", "s", ""), Clip("b", "/b |", "s", "")],
)
def test_clips_that_kaldi_would_misread_are_refused(tmp_path, other):
    with pytest.raises(InputError, match="Rename it"):
        write_data_dir(tmp_path, [Clip("a", "/a.wav", "x y", ""), other])


@pytest.mark.parametrize("name", ["José 王", "ark,t:x", "a | b |", "$(x)[1]:2"])
def test_features_round_trip_in_awkward_folders(tmp_path, name):
    write_features(tmp_path / name, MATRICES.items())
    assert_holds_matrices(tmp_path / name)


def test_a_failed_write_keeps_the_old_features(tmp_path):
    write_features(tmp_path, MATRICES.items())
    with pytest.raises(InputError, match="duplicate"):
        write_features(tmp_path, [("a", np.ones((2, 2)))] * 2)
    assert_holds_matrices(tmp_path)
    assert not list(tmp_path.glob("*partial*"))


def test_compressed_features_and_ranges(tmp_path):
    specifier = f"ark,scp:{tmp_path}/c.ark,{tmp_path}/feats.scp"
    with kaldi_native_io.CompressedMatrixWriter(specifier) as writer:
        for key, matrix in MATRICES.items():
            writer.write(key, matrix, kaldi_native_io.CompressionMethod.kSpeechFeature)
    assert_holds_matrices(tmp_path, atol=0.05)
    write(tmp_path, feats_scp="b c.ark:2[3:5]\n")
    np.testing.assert_allclose(
        read_features(read_data_dir(tmp_path)[0]), MATRICES["b"][3:6], atol=0.05
    )


def test_bad_features(tmp_path):
    write_features(tmp_path, [("a", np.full((2, 2), np.nan)), ("b", MATRICES["b"])])
    ark = tmp_path / "feats.ark"
    ark.write_bytes(ark.read_bytes()[:-9])
    for clip, cause in zip(read_data_dir(tmp_path), ("NaN", "truncated"), strict=True):
        with pytest.raises(InputError, match=cause):
            read_features(clip)


def test_a_corpus_of_features(tmp_path):
    for side in ("train", "test"):
        write_features(tmp_path / side, [(side + k, m + len(side)) for k, m in MATRICES.items()])
        write(tmp_path / side, utt2spk=f"{side}a A\n{side}b B\n")
    corpus = speaker_corpus(tmp_path)
    assert corpus.sample_rate == 0
    assert [corpus.seconds[clip.source] for clip in corpus.splits[0].test] == [0.12, 0.3]


@pytest.mark.skipif(not shutil.which("copy-feats"), reason="Kaldi's copy-feats is not on PATH")
@pytest.mark.parametrize(("compress", "atol"), [("false", 0), ("true", 0.05)])
def test_kaldi_reads_ours_and_we_read_kaldis(tmp_path, compress, atol):
    write_features(tmp_path / "our features", MATRICES.items())
    tables = [f"scp:{tmp_path}/our features/feats.scp", "ark,scp:k.ark,feats.scp"]
    subprocess.run(["copy-feats", f"--compress={compress}", *tables], cwd=tmp_path, check=True)
    assert_holds_matrices(tmp_path, atol)


@pytest.mark.parametrize("text", ["1 b target\n0 c nontarget\n", "1 1 b\n0 0 c\n"])
def test_trials(tmp_path, resave, text):
    resave(write(tmp_path, trials=text) / "trials")
    assert sorted(read_trials(tmp_path / "trials")) == [("0", "c", False), Trial("1", "b", True)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a b target\n1 a b\n", "line 2"),
        (b"a b\n", "line 1"),
        (b"\n", "no trials"),
        ("1 a b\n".encode("utf-16"), "Save it as UTF-8"),
        ("1 a b\n".encode("utf-16-le"), "Save it as UTF-8"),
    ],
)
def test_bad_trials(tmp_path, data, cause):
    (tmp_path / "trials").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_trials(tmp_path / "trials")


def test_a_huge_table_is_refused_unread(tmp_path):
    with open(tmp_path / "trials", "wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="limit of 200 MB"):
        read_trials(tmp_path / "trials")
