import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch

from smp_speechbrain import LogMel, SpeechDetector, SpeechFrames
from smp_speechbrain.dataio import damage
from smp_speechbrain.dataio.audio import read_audio
from smp_speechbrain.dataio.noise import add_noise
from smp_speechbrain.lobes import vad
from smp_speechbrain.lobes.bands import with_bands
from smp_speechbrain.lobes.frames import Excerpt

RATE = 16000
TIME = np.arange(2 * RATE) / RATE
NOISE = np.random.default_rng(0).standard_normal(len(TIME))
FRONT_END = SpeechFrames(LogMel, n_mels=24, hop_length=20, detector=SpeechDetector())


@pytest.fixture(scope="module")
def speech(speaker_recording):
    return read_audio(speaker_recording[1], RATE)


@pytest.fixture(scope="module")
def sentence(real_data):
    return read_audio(real_data / "timit_sample/dr1-fvmh0/sa1.wav", RATE)


def frames(samples, front_end=FRONT_END):
    return front_end([Excerpt(np.asarray(samples, np.float32))])


def test_probabilities_are_those_of_the_librarys_own_loop(speech, monkeypatch):
    gains = np.ones(-(-len(speech) // vad.STEP))
    [ours] = vad.speech_probabilities([speech], [gains])
    import silero_vad  # only now, so that the product has restored the number of threads

    with warnings.catch_warnings(action="ignore"):
        theirs = silero_vad.load_silero_vad().audio_forward(torch.tensor(speech)[None], RATE)[0]
    assert theirs.max() > 0.9
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    monkeypatch.setattr(vad, "MEMORY_STEPS", 20)
    _, among_others = vad.speech_probabilities([speech[::-1][:999], speech], [gains[:2], gains])
    monkeypatch.setattr(vad, "STRETCHES_AT_ONCE", 1)
    [alone] = vad.speech_probabilities([speech], [gains])
    np.testing.assert_allclose(alone, among_others, atol=1e-4)


def test_a_voice_that_repeats_itself_stays_speech(real_data):
    paths = [real_data / f"fsdd/recordings/{i % 10}_jackson_{i // 10}.wav" for i in range(40)]
    words = [read_audio(path, RATE, 8000) for path in paths]
    digits = np.concatenate([np.pad(word, (0, RATE // 10)) for word in words])
    assert frames(digits).extras["speech_seconds"] > 0.6 * sum(map(len, words)) / RATE


def test_loading_the_detector_leaves_threads_and_random_numbers_alone():
    code = (
        "import torch, numpy; torch.set_num_threads(3); state = torch.get_rng_state()\n"
        "from smp_speechbrain.lobes.vad import speech_steps\n"
        "speech_steps(numpy.ones(800, 'f'), 16000)\n"
        "assert torch.get_num_threads() == 3 and torch.equal(state, torch.get_rng_state())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "sound",
    [
        np.sin(2 * np.pi * 1000 * TIME),
        sum(np.sin(2 * np.pi * 50 * k * TIME) / k for k in range(1, 9)),
        np.arange(len(TIME)) % 4000 == 0,
        np.arange(len(TIME)) == 9000,
        NOISE,
        NOISE.cumsum(),
    ],
    ids=["tone", "hum", "clicks", "one sample", "hiss", "rumble"],
)
def test_other_sounds_hold_no_speech_but_still_give_finite_frames(sound):
    batch = frames(sound)
    assert batch.extras["speech_seconds"] == 0
    assert batch.frames.isfinite().all() and batch.weights.sum() > 0


@pytest.mark.parametrize("gain", [1e-4, 1e3])
def test_the_gain_changes_nothing(speech, gain):
    plain, scaled = frames(speech), frames(gain * speech)
    assert plain.extras["speech_seconds"] > 1
    torch.testing.assert_close(scaled.tensors(), plain.tensors(), atol=0.01, rtol=0)


@pytest.mark.parametrize("sound", ["beep", "noise"])
def test_other_sounds_set_neither_the_level_nor_the_floor(sentence, sound):
    beep = 30 * np.abs(sentence).max() * np.sin(2 * np.pi * 1000 * TIME[:8000])
    before = beep if sound == "beep" else np.resize(NOISE, 10 * RATE) * sentence.std() / 3
    plain, joined = frames(sentence), frames(np.concatenate([before, sentence]))
    assert joined.weights[: len(before) // 320 - 1].sum() == 0
    assert (joined.mean_frames() - plain.mean_frames()).abs().max() < 1.5  # dB


def test_bandwidth_follows_the_sound_and_not_the_rate(sentence):
    def bandwidth(samples):
        return frames(samples).extras["bandwidth"].item()

    telephone = damage.telephone(sentence, RATE)
    assert bandwidth(sentence) >= 7000 and bandwidth(add_noise(sentence, NOISE, 10)) >= 7000
    assert bandwidth(telephone) in (3500, 4000)
    assert bandwidth(add_noise(telephone, NOISE, 28)) in (3500, 4000)  # hiss does not widen it
    assert bandwidth(damage.low_passed(sentence, RATE, 1000)) <= 2000


def test_narrow_features_hardly_notice_a_telephone(sentence):
    banded = with_bands(FRONT_END)
    change = frames(damage.telephone(sentence, RATE), banded).mean_frames()
    wide, narrow = (change - frames(sentence, banded).mean_frames())[0].abs().chunk(2)
    assert narrow.max() < 2 and wide.max() > 10  # dB
