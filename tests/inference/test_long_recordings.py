"""Here a recording is long from a few seconds on."""

from functools import partial

import numpy as np
import pytest
import torch

from smp_speechbrain import FrameDistance, LogMel, SpeechFrames
from smp_speechbrain.dataio.audio import read_audio
from smp_speechbrain.inference import long_recordings
from smp_speechbrain.inference.anomalies import AnomalySystem
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.lobes.frames import Excerpt

RATE = 16000


@pytest.fixture
def sentences(voices, monkeypatch):
    for name, seconds in (("LONG", 6), ("PIECE", 1), ("SECTION", 3), ("MARGIN", 0.5)):
        monkeypatch.setattr(long_recordings, f"{name}_SECONDS", seconds)
    return [read_audio(path, RATE) for path in next(iter(voices.values()))]


@pytest.mark.parametrize("n_sentences", [0, 1, 10])
def test_the_sample_is_of_the_speech_wherever_that_is(sentences, n_sentences):
    system, silence = shipped_background("smp_ubm"), np.zeros(20 * RATE, np.float32)
    heard = system.listen(np.concatenate([silence, *sentences[:n_sentences], silence]), RATE)
    speech = float(system.features([Excerpt(heard)]).extras["speech_seconds"])
    assert len(heard) <= 6 * RATE and (speech > min(n_sentences, 4) if n_sentences else not speech)


@pytest.mark.parametrize("n_samples", [7 * RATE, 9 * RATE, 10 * RATE + 77])
def test_sections_give_every_frame_its_own_score(sentences, n_samples):
    front_end = SpeechFrames(partial(LogMel, top_db=200))  # no floor that follows the peak
    system = AnomalySystem("anomalies", front_end, None, FrameDistance(reach=3))
    samples = np.concatenate(sentences)[:n_samples]
    [whole] = system.inspect(system.features([Excerpt(system.read(samples, RATE))]))
    found = system.inspect_sections(system.sections(samples, RATE))
    assert len(list(system.sections(samples, RATE))) > 1
    torch.testing.assert_close(found.frame_scores, whole.frame_scores, rtol=0.02, atol=0)
