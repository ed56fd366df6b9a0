"""The LibriSpeech recipes' own first stages, on a synthetic tree in that corpus's layout."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from smp_speechbrain import InputError, corpora

RECIPES = Path(__file__).parents[1] / "recipes/librispeech"
CHAPTERS = {"11": {"1": [5], "2": [15, 9, 9, 9]}, "12": {"3": [41], "4": [21], "5": [3, 21]}}


@pytest.fixture(scope="module")
def subset(tmp_path_factory):
    root, generator = tmp_path_factory.mktemp("subset"), np.random.default_rng(0)
    for speaker, chapters in CHAPTERS.items():
        for chapter, lengths in chapters.items():
            folder = root / speaker / chapter
            folder.mkdir(parents=True)
            names = [f"{speaker}-{chapter}-{number:04d}" for number in range(len(lengths))]
            for name, seconds in zip(names, lengths, strict=True):
                samples = 0.1 * generator.standard_normal(16000 * seconds)
                samples[32000:52000] *= 0.001 if name == "11-1-0000" else 1
                soundfile.write(folder / f"{name}.flac", samples, 16000)
            words = "SEE" if chapter != "4" else "XQZ"
            lines = "".join(f"{name} {words}\n" for name in names)
            (folder / f"{speaker}-{chapter}.trans.txt").write_text(lines)
    return root


def test_speakers_are_divided_by_chapter(subset, tmp_path):
    runpy.run_path(RECIPES / "speakers/divide.py")["divide"](subset, tmp_path)
    found = {}
    for side in ("train", "test", "same"):
        corpus, found[side] = corpora.utterances(tmp_path / side), {}
        for clip in corpus.splits[0].train:
            name = Path(clip.source).stem
            found[side][name] = found[side].get(name, 0) + clip.end - clip.start
    assert found == {
        "train": {"11-2-0000": 14, "11-2-0001": 6, "12-3-0000": 20},
        "same": {"11-2-0003": 8, "11-2-0002": 4},
        "test": {"11-1-0000": 2, "12-4-0000": 16, "12-5-0000": 2, "12-5-0001": 14},
    }
    assert "Panayotov" in corpus.credit


def test_a_folder_without_librispeech_is_refused(tmp_path):
    with pytest.raises(InputError, match="no LibriSpeech recordings"):
        runpy.run_path(RECIPES / "speakers/divide.py")["divide"](tmp_path, tmp_path)


def test_alignments_become_model_labelled_vowels(subset, tmp_path, monkeypatch, capsys):
    """PocketSphinx is replaced by a mock that finds the same two phones everywhere."""
    phones = [
        SimpleNamespace(name=name, start=at, duration=9) for name, at in (("IY", 10), ("AA", 19))
    ]

    class Decoder:
        def __init__(self, **_): ...
        def __getattr__(self, _):
            return lambda *_, **__: [phones]

        def lookup_word(self, word):
            return word == "see"

    monkeypatch.setitem(sys.modules, "pocketsphinx", SimpleNamespace(Decoder=Decoder))
    runpy.run_path(RECIPES / "vowels/align.py")["align"](subset, tmp_path)
    assert "Aligned 8 of 9 recordings" in capsys.readouterr().out
    corpus = corpora.vowel_corpus(tmp_path, "iy,aa")
    tokens = [clip for split in corpus.splits for clip in split.test]
    assert {clip.speaker for clip in tokens} == set(CHAPTERS) and len(tokens) == 16
    assert min(clip.start for clip in tokens) == pytest.approx(0.1078, abs=1e-4)
    assert "model-labelled" in corpus.credit


def test_the_peers_and_ablations_train(cli, synthetic_corpus, tmp_path):
    paths = [*RECIPES.glob("vowels/*.yaml"), *RECIPES.glob("vowels/ablations/*.yaml")]
    options = {"labels": "iy,aa", "snrs": "clean", "unseen_snrs": "", "number_of_epochs": 2}
    systems = ",".join(map(str, paths))
    rows = cli.experiment("vowels", synthetic_corpus, tmp_path, systems=systems, **options)
    assert len(paths) == 9 and all(rows.value(path.stem) > 0.8 for path in paths)
