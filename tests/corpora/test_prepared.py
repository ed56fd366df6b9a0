"""Prepared data gives back the corpus that it was prepared from."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from smp_speechbrain import corpora
from smp_speechbrain.dataio.clips import corpus_clips
from smp_speechbrain.dataio.kaldi_writing import write_features
from smp_speechbrain.dataio.manifests import manifest_paths, write_manifests
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.dataio.preparation import edited_tables, write_data_dirs
from smp_speechbrain.dataio.synthetic import synthetic_formants
from smp_speechbrain.errors import InputError

PREPARE = Outputs("prepare")
writers = pytest.mark.parametrize("write", [write_manifests, write_data_dirs])


@pytest.fixture
def made(tmp_path, record, synthetic_corpus):
    """Makes a small corpus of the given kind."""
    root = tmp_path / "a {data_root} {corpus}"

    def people():
        for name, n_takes in (("ann", 4), ("ann marie {王}", 4), ("Zoë", 1)):
            for take in range(n_takes):
                record(root / name / f"take {take}.flac")
        record(root / "loose.wav")

    def fsdd():
        for name in ("theo", "lucas"):
            for digit, take in np.ndindex(2, 2):
                record(root / f"{digit}_{name}_{5 * take}.wav")

    def hillenbrand():
        ids = [s + vowel for s in ("m01", "w01") for vowel in ("ae", "iy", "uw")]
        for id in ids:
            record(root / f"{id}.wav")
        (root / "timedata.dat").write_text("".join(f"{id} 10.03 90.51 50 50\n" for id in ids))
        numbers = " ".join(map(str, range(1, 30)))
        (root / "bigdata.dat").write_text("".join(f"{id} {numbers}\n" for id in ids))

    def dialogue():
        """Overlapping talkers in stereo, whose labels invite a second guess at the vowel set."""
        root.mkdir()
        samples = np.random.default_rng(0).uniform(-0.01, 0.01, (16000, 2))
        grid = textgrid.Textgrid()
        for channel, (name, first) in enumerate((("ann marie", 0.01003), ("bo", 0.31007))):
            phones = enumerate(("iy", "{", "t", "aa"))
            intervals = [(first + k / 10, first + k / 10 + 0.03, phone) for k, phone in phones]
            grid.addTier(textgrid.IntervalTier(f"{name} - phones", intervals, 0, 1))
            for start, end, _ in intervals:
                samples[round(start * 16000) : round(end * 16000), channel] *= 50
        soundfile.write(root / "a.wav", samples, 16000)
        grid.save(str(root / "a.TextGrid"), "long_textgrid", includeBlankSpaces=True)

    def features():
        rng = np.random.default_rng(0)
        ids = [f"{speaker}{take}" for speaker in "ab" for take in range(2)]
        write_features(root, [(id, rng.normal(size=(20, 3))) for id in ids], 0.02)
        (root / "utt2spk").write_text("".join(f"{id} {id[0]}\n" for id in ids))

    def streams():
        first, second = record(tmp_path / "a.wav"), record(tmp_path / "b.wav")
        root.mkdir()
        (root / "wav.ark").write_bytes(b"a " + first.read_bytes())
        (root / "wav.scp").write_text(f"a wav.ark:2\nb cat {second} |\n")
        (root / "utt2spk").write_text("a A\nb B\n")

    def make(kind):
        if kind == "synthetic":
            return synthetic_corpus
        makers = (people, fsdd, hillenbrand, dialogue, features, streams)
        {maker.__name__: maker for maker in makers}[kind]()
        return root

    return make


def contents(corpus):
    """Each side's clips, apart from what Kaldi spells otherwise: ids, and the end of a file."""

    def facts(clip):
        speaker = "itself" if clip.speaker == clip.id else clip.speaker
        times = clip.start, clip.end or corpus.seconds[clip.source]
        return clip.source, times, speaker, clip.label, clip.kind, clip.channel, clip.overlap

    return [[sorted(map(facts, side)) for side in vars(split).values()] for split in corpus.splits]


def assert_round_trip(task, folder, options, write, out):
    corpus = corpora.task_corpus(task, folder, options)
    write(corpus, out, PREPARE)
    again = corpora.task_corpus(task, out, options)
    assert contents(again) == contents(corpus)
    if write is write_manifests:
        assert again.splits == corpus.splits
    for field in ("name", "credit", "synthetic", "origin", "frame_seconds"):
        assert getattr(again, field) == getattr(corpus, field)
    assert again.notes[: len(corpus.notes)] == corpus.notes
    assert len(corpora.known_formants(again)) == len(corpora.known_formants(corpus))
    assert edited_tables(out) == []
    return corpus


CASES = {
    "synthetic": "vowels speakers atoms recordings",
    "people": "speakers atoms recordings",
    "fsdd": "speakers words atoms",
    "hillenbrand": "vowels speakers atoms",
    "features": "speakers",
    "streams": "speakers",
}


@writers
@pytest.mark.parametrize(("kind", "task"), [(k, t) for k in CASES for t in CASES[k].split()])
def test_every_corpus_and_task_survives(made, kind, task, write, tmp_path):
    assert_round_trip(task, made(kind), {"allow_pipes": True}, write, tmp_path / "out")


@writers
@pytest.mark.parametrize("names", ["anna_1 anna_2 bo_1 bo_2", "1 2 3 4"])
def test_words_survive_with_or_without_speakers(record, names, write, tmp_path):
    for word in ("go on", "stop"):
        for name in names.split():
            record(tmp_path / "words" / word / f"{name}.wav")
    assert_round_trip("words", tmp_path / "words", {}, write, tmp_path / "out")


@writers
@pytest.mark.parametrize("case", ["timit_sample vowels", "hillenbrand vowels", "fsdd words"])
def test_real_corpora_survive(case, write, tmp_path):
    name, task = case.split()
    folder = Path(os.environ.get("SMP_DATA", tmp_path), name)
    if not folder.is_dir():
        pytest.skip(f"needs SMP_DATA with {name}")
    assert assert_round_trip(task, folder, {}, write, tmp_path / "out").credit


@writers
def test_channels_overlaps_and_the_chosen_vowels_survive(made, write, tmp_path):
    options = {"labels": "iy,{,t,aa"}
    corpus = assert_round_trip("vowels", made("dialogue"), options, write, tmp_path / "out")
    clips = corpus_clips(corpus.splits)
    assert {clip.overlap for clip in clips} == {True, False}
    assert {clip.channel for clip in clips} == {0, 1}
    assert contents(corpora.vowel_corpus(tmp_path / "out")) == contents(corpus)


@writers
def test_a_speaker_pattern_is_applied_once(made, write, tmp_path):
    options, out = {"speaker_pattern": "_(.)"}, tmp_path / "out"
    assert_round_trip("speakers", made("fsdd"), options, write, out)
    with pytest.raises(InputError, match="leave out speaker_pattern"):
        corpora.speaker_corpus(out, speaker_pattern="(.)")


def test_formants_are_found_behind_a_speaker_prefix(synthetic_corpus, tmp_path):
    corpus = corpora.vowel_corpus(synthetic_corpus, speaker_pattern=r"[FM]AAA(\d)")
    write_data_dirs(corpus, tmp_path, PREPARE)
    one_side = corpora.utterances(tmp_path / "test", "text", tokens=True)
    known, truth = corpora.known_formants(one_side), synthetic_formants(synthetic_corpus)
    assert len(known) == len(corpus.splits[0].test)
    for id, formants in known.items():
        np.testing.assert_array_equal(formants, truth[id.split("-", 1)[1]])


def test_one_manifest_of_a_fold_keeps_its_credit_and_formants(made, tmp_path):
    corpus = corpora.vowel_corpus(made("hillenbrand"))
    paths = write_manifests(corpus, tmp_path / "out", PREPARE)
    assert paths == manifest_paths(tmp_path / "out") and len(paths) == 2
    fold = corpora.utterances(paths[1]["test"], "text")
    assert (fold.name, fold.credit) == ("hillenbrand", corpus.credit)
    assert corpora.known_formants(fold)["w01ae"].tolist() == [[18, 19, 20]]


def test_phone_labels_are_in_seconds(made):
    corpus = corpora.speaker_corpus(made("synthetic"))
    clip = corpus.splits[0].train[0]
    rows = [line.split() for line in Path(clip.source).with_suffix(".PHN").read_text().splitlines()]
    expected = [(int(start) / 16000, int(end) / 16000, phone) for start, end, phone in rows]
    assert corpora.phone_labels(clip, corpus) == expected
    digits = corpora.speaker_corpus(made("fsdd"))
    assert corpora.phone_labels(digits.splits[0].train[0], digits) == []
    assert corpora.known_formants(digits) == {}


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:60], lambda text: "", lambda text: "[]", lambda t: t.replace("false", "0")],
)
def test_a_damaged_corpus_json_is_reported(made, damage, tmp_path):
    write_manifests(corpora.speaker_corpus(made("fsdd")), tmp_path / "out", PREPARE)
    path = tmp_path / "out/corpus.json"
    path.write_text(damage(path.read_text()))
    assert edited_tables(tmp_path / "out") == [path]
    with pytest.raises(InputError, match=r"corpus\.json: is damaged"):
        corpora.speaker_corpus(tmp_path / "out")


def test_another_programs_corpus_json_is_ignored(made, tmp_path):
    write_data_dirs(corpora.speaker_corpus(made("fsdd")), tmp_path / "out", PREPARE)
    shutil.rmtree(tmp_path / "out/.smp")
    assert corpora.speaker_corpus(tmp_path / "out").name == "fsdd"
    (tmp_path / "out/corpus.json").write_bytes(b"\xff{}\n{}\n")
    assert corpora.speaker_corpus(tmp_path / "out").name == "out"


def test_an_edited_manifest_is_read_and_never_replaced_unasked(made, tmp_path):
    corpus, out = corpora.speaker_corpus(made("people")), tmp_path / "out"
    [paths] = write_manifests(corpus, out, PREPARE)
    entries = json.loads(paths["train"].read_text())
    del entries["ann/take 0"]
    paths["train"].write_text(json.dumps(entries))
    paths["test"].rename(out / "kept")
    assert edited_tables(out) == [paths["train"], paths["test"]]
    with pytest.raises(InputError, match="has been changed"):
        write_manifests(corpus, out, PREPARE)
    assert not paths["test"].exists()
    (out / "kept").rename(paths["test"])
    assert corpora.speaker_corpus(out).splits[0].train == [
        clip for clip in corpus.splits[0].train if clip.id != "ann/take 0"
    ]
    write_manifests(corpus, out, Outputs("prepare", overwrite=True))
    assert edited_tables(out) == []


@writers
def test_another_tasks_division_is_not_left_to_hide_ours(made, write, tmp_path):
    folder, out = made("fsdd"), tmp_path / "out"
    write(corpora.speaker_corpus(folder), out, PREPARE)
    words = corpora.word_corpus(folder)
    with pytest.raises(InputError, match="was written by `prepare`"):
        write(words, out, Outputs("other"))
    write(words, out, Outputs("other", overwrite=True))
    assert contents(corpora.word_corpus(out)) == contents(words)


def test_manifests_of_an_earlier_division_go(made, tmp_path):
    folder, out = made("fsdd"), tmp_path / "out"
    write_manifests(corpora.word_corpus(folder), out, PREPARE)
    write_manifests(corpora.speaker_corpus(folder), out, PREPARE)
    assert {path.name for path in out.glob("[!.]*")} == {"corpus.json", "test.json", "train.json"}


def test_manifests_prepared_inside_a_corpus_do_not_hide_it(made):
    folder = made("fsdd")
    words = corpora.word_corpus(folder)
    write_manifests(corpora.speaker_corpus(folder), folder / "results/data", PREPARE)
    assert corpora.word_corpus(folder).splits == words.splits


def test_data_directories_come_before_manifests_beside_them(made, tmp_path):
    corpus, out = corpora.speaker_corpus(made("fsdd")), tmp_path / "out"
    write_manifests(corpus, out, PREPARE)
    write_data_dirs(corpus, out, PREPARE)
    again = corpora.speaker_corpus(out)
    assert again.splits[0].train[0].id == "lucas-0_lucas_5"
    assert "Left out manifests" in again.notes[0]
