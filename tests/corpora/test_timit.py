import shutil
from collections import Counter
from dataclasses import replace

import pytest
import soundfile
import soxr

from smp_speechbrain.corpora import (
    TIMIT_VOWELS,
    recordings,
    speaker_corpus,
    task_corpus,
    vowel_corpus,
)
from smp_speechbrain.dataio.manifests import write_manifests
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.errors import InputError


def contents(corpus):
    return [
        [replace(clip, source="") for clip in side]
        for split in corpus.splits
        for side in (split.train, split.test)
    ]


@pytest.fixture(scope="module")
def clean(synthetic_corpus):
    return contents(vowel_corpus(synthetic_corpus)), contents(speaker_corpus(synthetic_corpus))


def lower_case(root):
    for path in sorted(root.rglob("*"), reverse=True):
        path.rename(path.with_name(path.name.lower()))


def half_sphere(root):
    for path in sorted(root.rglob("*.WAV"))[::2]:
        soundfile.write(path, *soundfile.read(path), format="NIST")


def converted_copies(root):
    for path in list(root.rglob("*.WAV")):
        shutil.copy(path, f"{path}.wav")


def nested_under_odd_names(root):
    inner = root / "sa1 José 王" / "test" / "train"
    inner.mkdir(parents=True)
    for side in ("TRAIN", "TEST"):
        (root / side).rename(inner / side)


def finder_litter(root):
    for path in list(root.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        path.with_name(".DS_Store").touch()


def stress_marks(root):
    for path in root.rglob("*.PHN"):
        path.write_text(path.read_text().replace("uw", "ux").upper().replace("IY", "IY1"))


def audio_resampled_without_its_labels(root):
    for path in root.rglob("SX100.WAV"):
        soundfile.write(path, soxr.resample(*soundfile.read(path), 48000), 48000)


def link_back_up(root):
    (root / "TRAIN" / "again").symlink_to(root)


@pytest.mark.parametrize(
    "change",
    [
        lower_case,
        half_sphere,
        converted_copies,
        nested_under_odd_names,
        finder_litter,
        stress_marks,
        audio_resampled_without_its_labels,
        link_back_up,
    ],
)
def test_layouts_give_the_clean_result(timit, clean, change):
    change(timit)
    assert (contents(vowel_corpus(timit)), contents(speaker_corpus(timit))) == clean


def test_label_files_however_they_were_saved(timit, clean, resave):
    for path in timit.rglob("*.PHN"):
        resave(path)
    assert contents(vowel_corpus(timit)) == clean[0]


def test_full_timit_vowels(timit):
    corpus = vowel_corpus(timit)
    (split,) = corpus.splits
    assert {clip.speaker for clip in split.test} == {p.name.lower() for p in timit.glob("TEST/*/*")}
    assert len({clip.speaker for clip in split.train}) == 6
    assert {clip.label for clip in split.train} == set(TIMIT_VOWELS)
    assert not any("-sa" in clip.id for clip in split.train + split.test)
    assert (corpus.name, corpus.synthetic, corpus.sample_rate) == ("timit", False, 16000)
    assert "Garofolo" in corpus.credit
    assert "SA sentences" in corpus.notes[0]


def test_the_sample_keeps_sa_and_uses_folds(timit, tmp_path):
    sample = tmp_path / "sample" / "train"
    for folder in timit.glob("*/*/*"):
        shutil.copytree(folder, sample / f"{folder.parent.name}-{folder.name}".lower())
    speakers = sorted(folder.name[4:] for folder in sample.iterdir())
    splits = vowel_corpus(sample.parent).splits
    assert [sorted({c.speaker for c in s.test}) for s in splits] == [
        speakers[k::4] for k in range(4)
    ]
    assert all(not {c.speaker for c in s.train} & {c.speaker for c in s.test} for s in splits)
    assert any("-sa1" in clip.id for clip in splits[0].train)


def test_speaker_protocols(timit):
    def kinds(clips):
        return Counter(clip.id.split("-")[1][:2] for clip in clips)

    (reynolds,) = speaker_corpus(timit).splits
    assert kinds(reynolds.train) == {"sa": 16, "si": 24, "sx": 24}
    assert [c.id for c in reynolds.test if c.label == "faaa0"] == ["faaa0-sx103", "faaa0-sx104"]
    (sincnet,) = speaker_corpus(timit, "sincnet").splits
    assert (kinds(sincnet.train), kinds(sincnet.test)) == ({"sx": 30}, {"si": 18})
    (sides,) = recordings(timit).splits
    assert (len(sides.train), len(sides.test)) == (60, 20)
    with pytest.raises(InputError, match="reynolds or sincnet"):
        speaker_corpus(timit, "reynold")


@pytest.mark.parametrize("end", [-1, 32005])
def test_a_vowel_may_run_to_the_end(timit, end):
    (timit / "TRAIN/DR1/FAAA0/SX100.PHN").write_text(f"16000 {end} iy\n")
    tokens = [clip for clip in vowel_corpus(timit).splits[0].train if "faaa0-sx100" in clip.id]
    assert [(clip.start, clip.end) for clip in tokens] == [(1, 2)]


def test_problems_come_together(timit):
    folder = timit / "TRAIN/DR1/FAAA0"
    (folder / "SX100.WAV").write_bytes((folder / "SX100.WAV").read_bytes()[:9000])
    (folder / "SX101.PHN").write_text("0 0.5 iy\n")
    (folder / "SX102.PHN").write_text("0 99000 iy\n")
    (folder / "SX103.PHN").write_text("0 900 iy\n0 900 iy\n")
    with pytest.raises(InputError, match="has 4 problems") as error:
        vowel_corpus(timit)
    for cause in ("SX100.WAV: is truncated", "SX101.PHN, line 1", "not a stretch", "duplicate id"):
        assert cause in str(error.value)


def test_what_is_left_out_is_noted(timit):
    (timit / "TRAIN/DR1/FAAA0/SX100.PHN").unlink()
    (timit / "TRAIN/DR1/FAAA0/SX101.WAV").unlink()
    notes = " ".join(vowel_corpus(timit, labels=["iy", "aa", "oy"]).notes)
    assert "no .phn file: TRAIN/DR1/FAAA0/SX100" in notes
    assert "no recording: TRAIN/DR1/FAAA0/SX101" in notes
    assert "No token has these labels: oy" in notes


def test_the_core_test_set_tests_only_its_speakers(timit, tmp_path):
    full = vowel_corpus(timit).splits[0]
    with pytest.raises(InputError, match="none of the 24 speakers"):
        vowel_corpus(timit, test_set="core")
    speaker = sorted(timit.glob("TEST/*/*"))[0]
    speaker.rename(speaker.with_name("MDAB0"))
    corpus = task_corpus("vowels", timit, {"test_set": "core"})
    [core] = corpus.splits
    assert core.train == full.train
    assert {clip.speaker for clip in core.test} == {"mdab0"}
    assert len(core.test) == sum(clip.speaker == speaker.name.lower() for clip in full.test)
    assert not any("-sa" in clip.id for clip in core.test)
    assert any("lacks 23 of its 24" in note for note in corpus.notes)
    write_manifests(corpus, tmp_path / "out", Outputs("prepare"))
    assert vowel_corpus(tmp_path / "out", test_set="core").splits == corpus.splits


@pytest.mark.parametrize(
    ("task", "part", "test_set", "message"),
    [
        ("vowels", "TRAIN", "core", "not the full TIMIT"),
        ("vowels", "", "dev", "Choose full or core"),
        ("speakers", "", "core", "only to vowels"),
    ],
)
def test_a_test_set_that_does_not_apply_is_refused(timit, task, part, test_set, message):
    with pytest.raises(InputError, match=message):
        task_corpus(task, timit / part, {"test_set": test_set})
