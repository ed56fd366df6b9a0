import runpy
from pathlib import Path

import numpy as np
import pytest
import soxr

from smp_speechbrain.corpora import known_formants, vowel_corpus
from smp_speechbrain.dataio.audio import read_recording
from smp_speechbrain.phonetics.columns import token_spans
from smp_speechbrain.phonetics.formants import measure_formants, measure_pitch

parselmouth = pytest.importorskip("parselmouth")
TOOL = Path(__file__).parents[2] / "tools/phonetics.py"


@pytest.fixture(scope="module")
def sentence(synthetic_corpus):
    """A synthetic man's sentence at 16 kHz, its tokens' spans, and their true formants."""
    corpus = vowel_corpus(synthetic_corpus)
    tokens = [token for token in corpus.splits[0].test if token.speaker.startswith("m")]
    tokens = [token for token in tokens if token.source == tokens[0].source]
    known = known_formants(corpus)
    truth = np.stack([known[token.id][0] for token in tokens])
    return read_recording(tokens[0], 16000), token_spans(tokens), truth


def test_windows_in_a_row_give_what_praat_finds_in_the_whole_recording(sentence):
    samples, spans, _ = sentence
    points = np.array([0.2, 0.5, 0.8])
    ours = measure_formants(samples, 16000, spans, points)
    sound = parselmouth.Sound(samples.astype(float), 16000)
    whole = sound.to_formant_burg(0.002, 5, ours.ceiling_hz, 0.025)
    times = spans[:, :1] + np.diff(spans) * points
    theirs = [[[whole.get_value_at_time(n, t) for n in (1, 2, 3)] for t in row] for row in times]
    assert np.quantile(np.abs(ours.hertz / theirs - 1), 0.9) < 0.02


@pytest.mark.parametrize("rate", [8000, 11025, 16000])
def test_the_synthesisers_formants_are_found_at_any_rate(sentence, rate):
    samples, spans, truth = sentence
    found = measure_formants(soxr.resample(samples, 16000, rate), rate, spans, [0.5])
    assert found.ceiling_hz <= rate / 2
    assert np.median(np.abs(found.hertz[:, 0] / truth - 1)) < 0.05
    wide_band = measure_formants(samples, 16000, spans, [0.5])
    assert np.median(np.abs(found.hertz / wide_band.hertz - 1), 0).max() < 0.02


def test_pitch_follows_a_glide_and_sets_the_ceiling():
    times = np.arange(16000) / 16000
    phase = 2 * np.pi * (100 * times + 100 * times**2)  # F0 = 100 + 200 t
    voice = sum(np.sin(k * phase) / k for k in range(1, 20))
    spans = np.array([[0.0, 0.2], [0.6, 1.0]])
    pitch = measure_pitch(voice, 16000, spans, [0.25, 0.5])
    np.testing.assert_allclose(pitch, [[110, 120], [240, 260]], rtol=0.01)
    low, high = (measure_formants(voice, 16000, span[None], [0.5]).ceiling_hz for span in spans)
    assert (low, high) == (5200, 6050)


def test_silence_and_a_token_of_a_millisecond_are_missing_values():
    samples, spans = np.zeros(1600, np.float32), np.array([[0, 0.001], [0.05, 0.1]])
    assert np.isnan(measure_pitch(samples, 16000, spans, [0.5])).all()
    assert np.isnan(measure_formants(samples, 16000, spans, [0.5]).hertz).all()


def test_hillenbrands_measurements(real_data):
    _, pitch, formants = runpy.run_path(TOOL)["formant_errors"](real_data / "hillenbrand", step=7)
    assert np.nanmedian(formants, (0, 1)).max() <= 0.05 and np.median(pitch) <= 0.05
