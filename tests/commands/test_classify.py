"""What `classify` takes, and the tables and TextGrids that it writes."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from smp_speechbrain.corpora import known_formants, textgrid_tokens, vowel_corpus
from smp_speechbrain.dataio.praat import read_stored_grid, read_textgrid
from tests.commands.test_aligner_output import VOWELS, annotate, conversation, phones, write_grid

ODD_GRID = r'''"ooTextFile" "TextGrid" -0.5 2 <exists> 4
"TextTier" "tones \ep" -0.5 2 2   6.25e-05 "H*"   0.25 "say ""\as"""
"IntervalTier" "phones" -0.5 2 5
-0.5 0.2 ""   0.2 0.3 " \sh "   0.3 0.5 "IY1"   0.5 0.6 "王"   0.6 2 ""
"IntervalTier" "predicted" 0 1 1   0 1 "two
lines"
"IntervalTier" "words" -0.5 2 3   -0.5 0.2 ""   0.2 0.6 "=she"   0.6 2 ""
'''


@pytest.fixture
def model(trained):
    return trained("vowels")[0] / "models/mfcc_best"


@pytest.fixture
def classify(cli, model, tmp_path):
    """The table's rows. The copies are in `tmp_path / "copies"`."""

    def classify(*arguments):
        cli("classify", model, *arguments, csv=tmp_path / "t.csv", textgrids=tmp_path / "copies")
        with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    return classify


@pytest.fixture
def sentence(speaker_recording):
    return speaker_recording[1]


@pytest.fixture
def odd_grid(sentence, tmp_path):
    shutil.copy(sentence, tmp_path / "anna_1.wav")
    (tmp_path / "anna_1.TextGrid").write_text(ODD_GRID, "utf-16")
    return tmp_path / "anna_1.TextGrid"


def labelled(tier):
    return [interval for interval in tier.intervals if interval[2]]


def test_a_copy_loses_nothing_and_agrees_with_the_table(classify, odd_grid, tmp_path):
    [row] = classify(odd_grid)
    original, copy = map(read_stored_grid, (odd_grid, tmp_path / "copies/anna_1.TextGrid"))
    assert copy._replace(tiers=copy.tiers[:4]) == original
    assert original.tiers[0].entries[1] == (0.25, r'say "\as"')
    predicted, posterior = copy.interval_tiers().tiers[-2:]
    assert (predicted.name, posterior.name) == ("predicted 2", "posterior 2")
    assert labelled(predicted) == [(0.3, 0.5, row["predicted"])]
    best = float(row[f"P({row['predicted']})"])
    assert float(labelled(posterior)[0][2]) == pytest.approx(best, abs=0.001)
    columns = ("speaker", "word", "previous_phone", "next_phone", "duration")
    assert [row[name] for name in columns] == ["anna", "'=she", "ʃ", "王", "0.2"]
    assert list(row)[:8] == ["id", "file", "speaker", "start", "end", "label", "predicted", "P(aa)"]


@pytest.mark.skipif(not shutil.which("praat"), reason="Praat is not on PATH")
def test_praat_opens_the_copies(classify, odd_grid, voices, tmp_path):
    first, second = (paths[0] for paths in list(voices.values())[:2])
    talk = conversation(tmp_path / "talk", first, second, 1.0, [[1], [1]])
    for suffix in (".WAV", ".PHN", ".WRD"):
        shutil.copy(first.with_suffix(suffix), tmp_path / f"timit{suffix}")
    classify(odd_grid, talk, tmp_path / "timit.WAV")
    for name in ("anna_1", "talk", "timit"):
        script = f'Read from file: "copies/{name}.TextGrid"\nSave as binary file: "again"'
        (tmp_path / "script.praat").write_text(script)
        subprocess.run(["praat", "--run", "--no-pref-files", tmp_path / "script.praat"], check=True)
        copy = read_stored_grid(tmp_path / f"copies/{name}.TextGrid")
        assert read_stored_grid(tmp_path / "again") == copy


@pytest.mark.parametrize(
    ("names", "added"),
    [
        (["anna - phones", "ben - phones"], ["anna - predicted", "ben - predicted"]),
        (["phones", "phones"], ["predicted", "predicted 2"]),
    ],
)
def test_each_talker_has_their_own_tiers_and_neighbours(classify, voices, tmp_path, names, added):
    sources = [paths[0] for paths in list(voices.values())[:2]]
    rows = classify(conversation(tmp_path / "talk", *sources, 0.5, [[1], [1]], names))
    spoken = [phones(sources[0]), phones(sources[1], 0.5)]
    tiers = read_textgrid(tmp_path / "copies/talk.TextGrid").tiers[3::2]
    assert [tier.name for tier in tiers] == added
    for tier, own in zip(tiers, spoken, strict=True):
        assert [i[:2] for i in labelled(tier)] == [i[:2] for i in own if i[2] in VOWELS]
    before = [own[k - 1][2] for own in spoken for k in range(len(own)) if own[k][2] in VOWELS]
    assert [row["previous_phone"] for row in rows] == before
    assert {row["speaker"] for row in rows if row["word"]} <= {"anna"}


def test_grids_of_one_name_keep_their_folders_and_speakers(classify, sentence, tmp_path):
    grids = [annotate(sentence, tmp_path / name / "1.wav") for name in ("anna", "ben")]
    write_grid(annotate(sentence, tmp_path / "ben/2.wav"), 2.0, ("phones", [(0, 1, "s")]))
    assert {row["speaker"] for row in classify(*grids)} == {"anna", "ben"}
    # The second run's folder holds the first run's copies, which are no input.
    assert {row["speaker"] for row in classify(tmp_path)} == {"anna", "ben"}
    copies = sorted((tmp_path / "copies").rglob("*.TextGrid"))
    assert [f"{path.parent.name}/{path.stem}" for path in copies] == ["anna/1", "ben/1", "ben/2"]
    assert {row["speaker"] for row in classify(grids[0].with_suffix(".wav"))} == {"anna"}
    assert {row["speaker"] for row in classify(*grids, "--speaker_pattern", "^(.)")} == {"a", "b"}


def test_originals_and_edited_copies_are_kept(cli, model, odd_grid, snapshot, tmp_path):
    cli("classify", model, odd_grid, textgrids=tmp_path / "copies")
    (tmp_path / "copies/anna_1.TextGrid").write_text("corrected")
    (tmp_path / "link").symlink_to(tmp_path)
    before = snapshot(tmp_path)
    for cause, options in [
        ("is an original", {"textgrids": tmp_path}),
        ("is an original", {"textgrids": tmp_path / "link"}),
        ("is a file", {"textgrids": odd_grid}),
        ("Say what to write", {}),
    ]:
        assert cause in cli.refusal("classify", model, odd_grid, "--overwrite", **options)
    refusal = cli.refusal("classify", model, odd_grid, textgrids=tmp_path / "copies")
    assert "has been changed" in refusal and snapshot(tmp_path) == before


def test_every_kind_of_input_gives_the_same_tokens(classify, sentence, write_data_dir, tmp_path):
    grid = annotate(sentence, tmp_path / "audio/anna_1.wav")
    wav = grid.with_suffix(".wav")
    columns = ("speaker", "start", "label", "predicted", "P(iy)", "next_phone")

    def table(*inputs):
        return sorted([row[name] for name in columns] for row in classify(*inputs))

    expected = table(grid)
    entries = {
        f"t{start}": {
            "wav": {"file": str(wav), "start": round(16000 * start), "stop": round(16000 * end)}
        }
        | {"spk_id": "anna", "label": phone}
        for start, end, phone in phones(sentence)
        if phone in VOWELS
    }
    (tmp_path / "tokens.json").write_text(json.dumps(entries))
    (tmp_path / "whole.csv").write_text(f"ID,wav,spk_id\nu1,{wav},anna\n")
    tokens = [replace(t, speaker="anna") for t in textgrid_tokens(grid, VOWELS)]
    data_dir = write_data_dir(tmp_path / "data", tokens)
    for inputs in (
        [wav],
        [wav, grid, wav.parent],
        [data_dir],
        [tmp_path / "tokens.json"],
        [tmp_path / "whole.csv"],
    ):
        assert table(*inputs) == expected, inputs


def test_phn_files_give_words_and_praat_gives_formants(classify, sentence, synthetic_corpus):
    pytest.importorskip("parselmouth")
    rows = classify(sentence.parent)
    assert {row["speaker"] for row in rows} == {sentence.parent.name.lower()}
    assert all(row["word"] == row["previous_phone"] + row["label"] for row in rows)
    rows = [row for row in rows if not row["id"].startswith("SA")]  # which no corpus lists
    known = known_formants(vowel_corpus(synthetic_corpus))
    truth = [known[f"{row['speaker']}-{row['id'].lower()}"][0] for row in rows]
    found = [[float(row[f"F{n}_50"]) for n in (1, 2, 3)] for row in rows]
    assert np.median(np.abs(np.divide(found, truth) - 1)) < 0.05
    assert 85 < np.median([float(row["F0_20"]) for row in rows if row["F0_20"]]) < 150  # a man


def test_without_praat_the_table_lacks_only_its_columns(cli, model, odd_grid, monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    table = odd_grid.with_suffix(".csv")
    assert "[phonetics]" in cli("classify", model, odd_grid, csv=table).err
    assert table.read_text("utf-8").splitlines()[0].endswith(",next_phone,duration")


def test_a_bare_recording_is_one_token_or_gets_advice(cli, model, sentence, tmp_path):
    start, end, _ = next(own for own in phones(sentence) if own[2] == "iy")
    samples = soundfile.read(sentence)[0]
    soundfile.write(tmp_path / "cut.wav", samples[round(16000 * start) : round(16000 * end)], 16000)
    shutil.copy(sentence, tmp_path / "sentence.wav")
    write_grid(annotate(sentence, tmp_path / "long.wav"), 2.0, ("phones", [(0, 2, "aa")]))
    inputs = [tmp_path / f"{name}.wav" for name in ("sentence", "cut", "long")]
    message = cli.refusal("classify", model, *inputs, textgrids=tmp_path / "copies")
    assert message.startswith(f"{inputs[0]}: These 2.0 s of audio are more than one vowel")
    assert {path.stem for path in (tmp_path / "copies").glob("*.TextGrid")} == {"cut", "long"}
    predicted, _ = read_textgrid(tmp_path / "copies/cut.TextGrid").tiers
    assert predicted.intervals == [(0, pytest.approx(end - start), "iy")]


def test_listed_tokens_that_overlap_get_more_tiers(classify, sentence, tmp_path):
    wav = shutil.copy(sentence, tmp_path / "a.wav")
    (tmp_path / "m.csv").write_text(f"ID,wav,start,stop\nx,{wav},1600,4800\ny,{wav},3200,6400\n")
    classify(tmp_path / "m.csv")
    tiers = read_textgrid(tmp_path / "copies/a.TextGrid").tiers
    assert [[i[:2] for i in labelled(tier)] for tier in tiers[::2]] == [[(0.1, 0.3)], [(0.2, 0.4)]]
