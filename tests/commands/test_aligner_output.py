"""Corpora as forced aligners leave them, through `classify` and `vowels`."""

import csv
import shutil

import numpy as np
import pytest
import soundfile

from smp_speechbrain.corpora import textgrid_tokens, vowel_corpus
from smp_speechbrain.dataio.phn import read_phn
from smp_speechbrain.errors import InputError

RATE = 16000
VOWELS = ("iy", "ae", "aa", "uw")


def phones(path, delay=0.0):
    rows = read_phn(path.with_suffix(".PHN"))
    return [(start / RATE + delay, end / RATE + delay, phone) for start, end, phone in rows]


def write_grid(path, seconds, *tiers):
    words = ['"ooTextFile" "TextGrid" 0', seconds, "<exists>", len(tiers)]
    for name, intervals in tiers:
        words += [f'"IntervalTier" "{name}" 0', seconds, len(intervals)]
        words += [f'{start} {end} "{label}"' for start, end, label in intervals]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(str, words)), encoding="utf-8")
    return path


def annotate(source, audio, grid=None):
    audio.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, audio)
    seconds = soundfile.info(source).duration
    return write_grid(grid or audio.with_suffix(".TextGrid"), seconds, ("phones", phones(source)))


def conversation(path, first, second, delay, mixing, names=("anna - phones", "ben - phones")):
    """Two sentences, the second `delay` seconds later, mixed into channels by [2, channels]."""
    signals = np.zeros((round((delay + 2.5) * RATE), 2))
    for talker, (source, start) in enumerate(((first, 0), (second, round(delay * RATE)))):
        samples = soundfile.read(source)[0]
        signals[start : start + len(samples), talker] = samples / 2
    soundfile.write(path.with_suffix(".wav"), signals @ np.array(mixing), RATE, "FLOAT")
    tiers = zip(names, (phones(first), phones(second, delay)), strict=True)
    words = ("anna - words", [(0, 1, "word")])
    return write_grid(path.with_suffix(".TextGrid"), len(signals) / RATE, words, *tiers)


@pytest.fixture
def pair(voices):
    return [paths[0] for paths in list(voices.values())[3:5]]


@pytest.fixture
def classify(cli, trained, tmp_path):
    def classify(*arguments, status=0):
        model, table = trained("vowels")[0] / "models/mfcc_best", tmp_path / "tokens.csv"
        outcome = cli.run("classify", model, *arguments, csv=table)
        assert outcome.status == status, outcome.err
        with table.open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file)), outcome.err

    return classify


@pytest.mark.parametrize("content", ["phones", "phone"])
def test_tiers_name_their_talkers_and_overlap_is_marked(pair, classify, tmp_path, content):
    names = [f"Ann-Marie - {content}", f"José 2 - {content}"]
    grid = conversation(tmp_path / "talk", *pair, 1.0, [[1], [1]], names)
    rows, _ = classify(grid)
    spoken = {"Ann-Marie": phones(pair[0]), "José 2": phones(pair[1], 1.0)}
    expected = [
        (name, start, any(a < end - 2e-3 and start + 2e-3 < b for a, b, p in other if p != "h#"))
        for (name, own), other in zip(spoken.items(), [*spoken.values()][::-1], strict=True)
        for start, end, phone in own
        if phone in VOWELS
    ]
    assert [(r["speaker"], float(r["start"]), r["overlap"] == "True") for r in rows] == expected
    assert {overlap for _, _, overlap in expected} == {True, False}
    assert {token.speaker for token in textgrid_tokens(grid, tier=names[1])} == {"José 2"}
    assert {token.speaker for token in textgrid_tokens(grid, tier=content)} == set(spoken)


def test_two_tiers_of_one_name_both_count(pair, tmp_path):
    grid = conversation(tmp_path / "talk", *pair, 0.0, [[1], [1]], ["phones", "phones"])
    assert len(textgrid_tokens(grid)) == sum(len(phones(path)) for path in pair)


@pytest.mark.parametrize("delay", [0.0, 1.0, 2.5])
@pytest.mark.parametrize("swapped", [False, True])
def test_each_talker_is_heard_on_their_own_channel(pair, classify, tmp_path, delay, swapped):
    mixing = np.array([[1, 0], [0, 0.3]])[:, :: -1 if swapped else 1]
    rows, _ = classify(conversation(tmp_path / "talk", *pair, delay, mixing))
    alone = []
    for number, source in enumerate(pair):
        alone += classify(annotate(source, tmp_path / f"{number}.wav"))[0]
    assert {(r["speaker"], int(r["channel"])) for r in rows} == {
        ("anna", swapped),
        ("ben", not swapped),
    }
    posteriors = [[[float(r[f"P({v})"]) for v in VOWELS] for r in own] for own in (rows, alone)]
    np.testing.assert_allclose(*posteriors, atol=0.02)


@pytest.mark.parametrize(
    ("mixing", "channels"),
    [([[0.2, 1], [1, 0.2]], {1}), ([[1, 0.6], [1, 0.6]], {None})],
    ids=["crosstalk", "ordinary stereo"],
)
def test_the_channel_of_the_only_annotated_talker(pair, tmp_path, mixing, channels):
    grid = conversation(tmp_path / "talk", *pair, 1.5, mixing, ["phones", "notes"])
    assert {token.channel for token in textgrid_tokens(grid, VOWELS)} == channels


def test_one_tier_for_the_talkers_of_two_channels(pair, voices, tmp_path):
    """The first talker says more, so their channel leads. The other's vowels are not on it."""
    grid = conversation(tmp_path / "talk", *pair, 2.5, [[1, 0], [0, 1]])
    second = phones(pair[1], 2.5)[:5]
    write_grid(grid, 5.0, ("phones", phones(pair[0]) + second))
    tokens = textgrid_tokens(grid, "iy,ih,eh,ae,aa,ah,ao,uh,uw")
    assert {(token.start > 2.5, token.channel) for token in tokens} == {(False, 0), (True, None)}


@pytest.mark.parametrize("mixing", [[[1], [1]], [[1, 0], [0, 1]]], ids=["mono", "stereo"])
def test_training_on_conversations(cli, voices, tmp_path, mixing):
    speakers, data = list(voices)[:4], tmp_path / "data"
    data.mkdir()
    for take in range(6):
        for k in (0, 2):
            sources = [voices[name][take] for name in speakers[k : k + 2]]
            names = [f"{name} - phones" for name in speakers[k : k + 2]]
            conversation(data / f"call{k}{take}", *sources, 1.0, mixing, names)
    corpus = vowel_corpus(data, VOWELS)
    assert [{clip.speaker for clip in split.test} for split in corpus.splits] == [
        {name} for name in speakers
    ]
    cli("prepare", "vowels", data, tmp_path / "kaldi", labels=",".join(VOWELS))
    options = {"systems": "mfcc_best", "snrs": "clean", "unseen_snrs": ""}
    direct = cli.experiment("vowels", data, tmp_path / "a", labels=",".join(VOWELS), **options)
    prepared = cli.experiment("vowels", tmp_path / "kaldi", tmp_path / "b", **options)
    assert direct.value("mfcc_best") == prepared.value("mfcc_best") > 0.5
    assert "overlap" in (tmp_path / "a/scores/mfcc_best.csv").read_text("utf-8").splitlines()[0]


@pytest.mark.parametrize(
    ("audio", "grids"),
    [
        ("audio/{}/{}", "aligned/{}/{}"),
        ("{}/wav/{}", "{}/grids/{}"),
        ("{}/{}", "out/mfa/{}/{}"),
        ("audio/{0}/{0}{1}", "aligned/{0}{1}"),
    ],
)
def test_grids_in_a_parallel_tree(voices, classify, tmp_path, audio, grids):
    root, expected = tmp_path / "corpus", set()
    for name in list(voices)[:2]:
        for take, source in enumerate(voices[name][:4]):
            path = root / f"{audio.format(name, take)}.wav"
            annotate(source, path, root / f"{grids.format(name, take)}.TextGrid")
            expected |= {(str(path), name, a) for a, _, phone in phones(source) if phone in VOWELS}
    (split, _) = vowel_corpus(root, VOWELS).splits
    assert {(c.source, c.speaker, c.start) for c in split.train + split.test} == expected
    assert len(classify(root)[0]) == len(expected)
    grid = root / f"{grids.format(name, 0)}.TextGrid"
    rows, _ = classify(grid, "--audio_folder", root)
    assert {row["file"] for row in rows} == {str(root / f"{audio.format(name, 0)}.wav")}


def test_a_grid_is_never_paired_with_another_speakers_recording(pair, tmp_path):
    annotate(pair[0], tmp_path / "audio/anna/1.wav", tmp_path / "grids/ben/1.TextGrid")
    annotate(pair[1], tmp_path / "audio/ben/2.wav", tmp_path / "grids/anna/2.TextGrid")
    with pytest.raises(InputError, match=r"(?s)2 problems.*has no recording"):
        textgrid_tokens(tmp_path)


def test_speakers_whom_only_one_tree_has_are_not_paired(pair, tmp_path):
    annotate(pair[0], tmp_path / "audio/anna/1.wav", tmp_path / "grids/anna/1.TextGrid")
    annotate(pair[1], tmp_path / "audio/ben/1.wav", tmp_path / "grids/cleo/1.TextGrid")
    with pytest.raises(InputError, match=r"^[^\n]*cleo/1.TextGrid: has no recording"):
        textgrid_tokens(tmp_path)


def test_bad_files_do_not_stop_the_rest_of_a_folder(voices, classify, tmp_path):
    data, source = tmp_path / "data", next(iter(voices.values()))[0]
    for name in ("good", "broken", "lone", "cut", "padded", "early", "slightly_long"):
        annotate(source, data / f"{name}.wav")
    samples, seconds = soundfile.read(source)[0], soundfile.info(source).duration
    (data / "broken.TextGrid").write_text("notes")
    (data / "lone.wav").unlink()
    (data / "cut.wav").write_bytes(source.read_bytes()[:9000])
    soundfile.write(data / "padded.wav", np.pad(samples, (RATE, 0)), RATE)
    soundfile.write(data / "slightly_long.wav", np.pad(samples, (0, 7000)), RATE)
    write_grid(data / "early.TextGrid", seconds, ("phones", [(-0.1, 0.3, "iy")]))
    rows, complaints = classify(data, status=1)
    assert {row["id"].partition("-")[0] for row in rows} == {"good", "slightly_long"}
    assert "5 problems" in complaints and "-0.1 s to 0.3 s" in complaints
    assert f"ends at {seconds:.2f} s" in complaints and f"lasts {seconds + 1:.2f} s" in complaints
