import os

import numpy as np
import pytest
from scipy.linalg import solve_toeplitz

from smp_speechbrain.corpora import recordings, vowel_corpus
from smp_speechbrain.dataio import synthesiser
from smp_speechbrain.dataio.audio import read_clip
from smp_speechbrain.dataio.synthetic import synthetic_formants, write_corpus
from smp_speechbrain.errors import InputError

SMALL = {"n_speakers": 3, "n_sentences": 2, "seconds": 0.6}


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("[!.]*") if p.is_file()}


def test_linear_prediction_finds_the_saved_formants(synthetic_corpus):
    corpus, truth = vowel_corpus(synthetic_corpus), synthetic_formants(synthetic_corpus)
    assert corpus.synthetic
    saved, found = [], []
    for clip in corpus.splits[0].train:
        if clip.speaker.startswith("m"):  # a high pitch biases the estimate
            samples = read_clip(clip, 16000).astype(float)
            frame = samples[len(samples) // 2 - 320 :][:640] * np.hanning(640)
            lags = np.correlate(frame, frame, "full")[639:][:19]
            roots = np.roots(np.r_[1, -solve_toeplitz(lags[:-1], lags[1:])])
            poles = np.log(roots[roots.imag > 0]) * 16000 / np.pi
            nearest = poles[np.abs(poles.imag / 2 - truth[clip.id][0][:, None]).argmin(axis=1)]
            saved.append(truth[clip.id])
            found.append((nearest.imag / 2, -nearest.real))
    saved, found = np.array(saved), np.array(found)
    assert (np.median(np.abs(found[:, 0] / saved[:, 0] - 1), axis=0) < 0.03).all()
    assert np.corrcoef(saved[:, 1].ravel(), found[:, 1].ravel())[0, 1] > 0.6


@pytest.mark.parametrize("rate", [8000, 22050])
def test_other_rates(tmp_path, rate):
    corpus = vowel_corpus(write_corpus(tmp_path, 2, 4, sample_rate=rate))
    assert corpus.sample_rate == rate
    assert {clip.id for clip in corpus.splits[0].test} < synthetic_formants(tmp_path).keys()


def test_a_rerun_writes_nothing_and_new_settings_replace_all(tmp_path):
    first = files(write_corpus(tmp_path / "a", **SMALL))
    times = [path.stat().st_mtime_ns for path in tmp_path.rglob("*")]
    write_corpus(tmp_path / "a", **SMALL)
    assert [path.stat().st_mtime_ns for path in tmp_path.rglob("*")] == times
    other = files(write_corpus(tmp_path / "b", **SMALL | {"n_speakers": 5, "seed": 1}))
    assert all(other[path] != data for path, data in first.items() if path.suffix == ".WAV")
    assert files(write_corpus(tmp_path / "b", **SMALL)) == first


def test_an_interrupted_run_is_finished(tmp_path, monkeypatch):
    renders = iter([synthesiser.render] * 3)
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(synthesiser, "render", lambda *args: next(renders)(*args))
        write_corpus(tmp_path / "a", **SMALL)
    with pytest.raises(InputError, match="unfinished"):
        recordings(tmp_path / "a")
    finished, unbroken = (files(write_corpus(tmp_path / name, **SMALL)) for name in "ab")
    assert finished == unbroken


def test_another_folder_is_left_alone(timit):
    before = files(timit)
    with pytest.raises(InputError, match="already holds other files"):
        write_corpus(timit, **SMALL)
    assert files(timit) == before


@pytest.mark.parametrize("name", ["SX100.PHN", "SX100.TextGrid"])
def test_a_users_work_in_a_synthetic_corpus_is_left_alone(tmp_path, name):
    path = write_corpus(tmp_path, **SMALL) / "TRAIN/DR1/FAAA0" / name
    path.write_text("corrected")
    os.utime(path, (path.stat().st_mtime + 1,) * 2)
    before = files(tmp_path)
    with pytest.raises(InputError, match=rf"{name}: .*--overwrite"):
        write_corpus(tmp_path, **SMALL, seed=1)
    assert files(tmp_path) == before
    assert (
        b"corrected" not in files(write_corpus(tmp_path, **SMALL, seed=1, overwrite=True)).values()
    )
