"""Manifests as users write them, and new data that is not divided."""

import json
import shutil

import pytest

from smp_speechbrain import corpora
from smp_speechbrain.dataio.clips import Clip, all_clips
from smp_speechbrain.errors import InputError


@pytest.fixture
def root(tmp_path, record):
    for id in ("a0", "a1", "b0", "b1"):
        record(tmp_path / f"audio/{id}.wav")
    return tmp_path


def write_json(path, ids, wav="{data_root}/audio/ID.wav", key="spk_id"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({id: {"wav": wav.replace("ID", id), key: id[0]} for id in ids}))
    return path


@pytest.mark.parametrize("key", ["spk_id", "speaker", "spkID"])
@pytest.mark.parametrize("start", ["{data_root}/", "{data_folder}/", "$data_root/", ""])
def test_json_and_csv_give_the_same_clips(root, start, key):
    write_json(root / "train.json", ["b0", "a0"], start + "audio/ID.wav", key)
    (root / "test.csv").write_text(f"ID, wav, {key}\na1, {start}audio/a1.wav, a\n")
    write_json(root / "dev.json", ["b1"])
    [split] = corpora.speaker_corpus(root).splits
    a0, b0, a1, b1 = (
        Clip(id, str(root / f"audio/{id}.wav"), id[0], id[0]) for id in ("a0", "b0", "a1", "b1")
    )
    assert (split.train, split.test, split.valid) == ([a0, b0], [a1], [b1])


def test_one_csv_with_segments_is_divided(root, resave):
    rows = [
        f"{s}{k},0.2,audio/{s}0.wav,{3200 * k},{3200 * k + 3200},{s}" for s in "ab" for k in (0, 1)
    ]
    path = root / "all.csv"
    path.write_text("\n".join(rows) + "\n")
    resave(path)
    path.write_text("ID,duration,wav,start,stop,spk_id\n" + path.read_text("utf-8-sig"))
    [split] = corpora.speaker_corpus(path).splits
    assert [(clip.id, clip.start, clip.end) for clip in split.test] == [
        ("a1", 0.2, 0.4),
        ("b1", 0.2, 0.4),
    ]


@pytest.mark.parametrize("key", ["label", "command", "words", "wrd"])
def test_the_class_has_several_names(root, key):
    write_json(root / "train.json", ["a0", "b0"], key=key)
    write_json(root / "test.json", ["a1", "b1"], key=key)
    assert [clip.label for clip in corpora.word_corpus(root).splits[0].test] == ["a", "b"]
    with pytest.raises(InputError, match="A manifest needs spk_id"):
        corpora.speaker_corpus(root)


def test_a_given_root_replaces_the_manifests_folder(root):
    path = write_json(root / "lists/all.json", ["a0", "a1", "b0", "b1"])
    with pytest.raises(InputError, match="set data_root"):
        corpora.speaker_corpus(path)
    assert len(corpora.task_corpus("speakers", path, {"data_root": root}).headers) == 4


A0 = '"a0": {"wav": "audio/a0.wav", "spk_id": "a"}'
BAD = {
    "duplicate id a0": f"{{{A0}, {A0}}}",
    "has a key twice": '{"x": {"wav": "audio/a0.wav", "wav": "audio/b0.wav"}}',
    "not valid JSON": f"{{{A0},",
    'has no "wav"': f'{{{A0}, "x": {{"path": "b"}}}}',
    "both training and test": f'{{{A0}, "x": {{"wav": "audio/b1.wav", "spk_id": "b"}}}}',
    "cannot be a name": f'{{{A0}, "x": {{"wav": "audio/b0.wav", "spk_id": "unknown"}}}}',
    "not seconds": '{"x": {"wav": {"file": "audio/a0.wav", "start": 0.1, "stop": 0.3}}}',
    "before its start": '{"x": {"wav": {"file": "audio/a0.wav", "start": 9, "stop": 3}}}',
    "not a stretch": '{"x": {"wav": {"file": "audio/a0.wav", "start": 99999}}}',
    "allow_pipes": '{"x": {"wav": "cat audio/a0.wav |"}}',
}


@pytest.mark.parametrize("message", BAD)
def test_bad_json_is_reported(root, message):
    (root / "train.json").write_text(BAD[message])
    write_json(root / "test.json", ["a1", "b1"])
    with pytest.raises(InputError, match=message):
        corpora.speaker_corpus(root)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID;wav\na;audio/a0.wav\n", "with commas between"),
        ("ID,wav,spk_id\na,audio/a0.wav,Li, Jo\n", "line 2: has 4 values"),
        ("ID,wav,wav\na,b,c\n", "column wav twice"),
        ("ID,wav\na,audio/a0.wav\na,audio/b0.wav\n", "duplicate id a"),
        ("ID,wav\n", "lists nothing"),
    ],
)
def test_bad_csv_is_reported(root, text, message):
    (root / "train.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        corpora.speaker_corpus(root)


def test_other_json_and_csv_files_are_not_manifests(root):
    expected = corpora.recordings(root)
    (root / "train.csv").write_text("fname,label\na0.wav,a\n")
    (root / "train.json").write_text('{"formats": {"wav": true}}')
    (root / "test.json").write_text("not even JSON")
    write_json(root / "scores.json", ["a0"])
    assert corpora.recordings(root) == expected


def test_utterances_are_all_of_any_source(root):
    manifest = write_json(root / "new.json", ["a0", "a1"])
    (root / "dir").mkdir()
    (root / "dir/wav.scp").write_text("x audio/a0.wav\n")
    shutil.copytree(root / "audio", root / "sides/train/anna")
    shutil.copytree(root / "audio", root / "sides/test/anna")
    speakers = {
        manifest: ["a", "a"],
        root / "dir": [""],
        root / "audio": [""] * 4,
        root / "audio/a0.wav": [""],
        root / "sides": ["anna"] * 8,
    }
    for source, expected in speakers.items():
        [split] = corpora.utterances(source).splits
        assert [clip.speaker for clip in split.train] == expected
        assert all_clips(split) == split.train
        assert corpora.is_single_set(source) == (source in (manifest, root / "dir"))
    with pytest.raises(InputError, match="no such file or folder"):
        corpora.utterances(root / "missing")


def test_clips_made_in_python_are_checked(root, monkeypatch):
    monkeypatch.chdir(root)
    token = Clip("x", "audio/a0.wav", "a", "iy", 0.1, 0.12)
    corpus = corpora.checked_clips([token], tokens=True)
    assert corpus.seconds == {str(root / "audio/a0.wav"): 0.4}
    with pytest.raises(InputError, match=r"(?s)too short.*duplicate id"):
        corpora.checked_clips([token, token])
