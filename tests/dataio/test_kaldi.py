import shutil
import subprocess

import kaldi_native_io
import numpy as np
import pytest
import soundfile

from smp_speechbrain.corpora import speaker_corpus
from smp_speechbrain.dataio.audio import read_audio, read_clip
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import MAX_TEXT_BYTES
from smp_speechbrain.dataio.kaldi import (
    Trial,
    read_data_dir,
    read_features,
    read_trials,
)
from smp_speechbrain.dataio.kaldi_writing import write_features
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


def test_recordings_in_an_archive(tmp_path, record):
    paths = {name: record(tmp_path / f"{name}.wav", 1) for name in "ab"}
    with kaldi_native_io.WaveWriter(f"ark,scp:{tmp_path}/wav.ark,{tmp_path}/wav.scp") as writer:
        for name, path in paths.items():
            writer.write(name, kaldi_native_io.read_wave(str(path)))
    write(tmp_path, segments="a1 a 0 -1\nb1 b 0.25 0.5\n")
    a, b = (read_clip(clip, 16000) for clip in read_data_dir(tmp_path))
    np.testing.assert_array_equal(a, read_audio(paths["a"], 16000))
    np.testing.assert_array_equal(b, read_clip(Clip("", str(paths["b"]), "", "", 0.25, 0.5), 16000))
    (tmp_path / "wav.ark").write_bytes((tmp_path / "wav.ark").read_bytes()[:20000])
    for clip, cause in zip(read_data_dir(tmp_path), ("truncated", "no recording"), strict=True):
        with pytest.raises(InputError, match=cause):
            read_clip(clip, 16000)


def test_the_channel_field_of_segments(tmp_path):
    stereo = np.random.default_rng(0).uniform(-0.3, 0.3, (16000, 2)).astype(np.float32)
    soundfile.write(tmp_path / "call.wav", stereo, 16000, "FLOAT")
    for side, times in (("train", "0 0.5"), ("test", "0.5 1")):
        write(
            tmp_path / side,
            wav_scp="call call.wav\n",
            segments=f"a{side} call {times} 0\nb{side} call {times} 1\n",
            utt2spk=f"a{side} a\nb{side} b\n",
        )
    for channel, clip in enumerate(speaker_corpus(tmp_path).splits[0].test):
        own = stereo[8000:, channel]
        np.testing.assert_allclose(read_clip(clip, 16000), own - own.mean(), atol=1e-6)
    write(tmp_path / "test", segments="atest call 0.5 1 0\nbtest call 0.5 1 2\n")
    with pytest.raises(InputError, match="has 2 channel"):
        speaker_corpus(tmp_path)


def test_dev_is_read_and_its_frame_shift_must_agree(tmp_path):
    for side in ("train", "test", "dev"):
        items = [(side + key, matrix + len(side)) for key, matrix in MATRICES.items()]
        write_features(tmp_path / side, items, frame_seconds=0.02)
        write(tmp_path / side, utt2spk=f"{side}a A\n{side}b B\n")
    corpus = speaker_corpus(tmp_path)
    assert [corpus.duration(clip) for clip in corpus.splits[0].valid] == [0.24, 0.6]
    (tmp_path / "dev/frame_shift").unlink()
    with pytest.raises(InputError, match=r"frame shift of 0\.01 s, and another .* 0\.02 s"):
        speaker_corpus(tmp_path)
    (tmp_path / "dev/frame_shift").write_text("20\n")
    with pytest.raises(InputError, match=r"seconds from 0\.001"):
        speaker_corpus(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "ffmpeg -nostdin -v error -i a.flac -map 0:a:0 -ac 1 -f wav - ; true",
        'ffmpeg -nostdin -v error -i "$(true)" -map 0:a:0 -ac 1 -f wav -',
        "ffmpeg -nostdin -v error -i a.flac -map 0:a:0 -ac 1 -ar 8000 -f wav -",
    ],
)
def test_only_our_own_form_of_command_needs_no_consent(tmp_path, command):
    with pytest.raises(InputError, match="--allow_pipes true"):
        read_data_dir(write(tmp_path, wav_scp=f"a {command} |\n"))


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
        (b"a target\n", "line 1"),
        (b"a b\na b target\n", "line 2"),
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
