import numpy as np
import pytest
import scipy.signal

from smp_speechbrain.dataio import damage

RATE = 16000
WHITE = np.random.default_rng(0).standard_normal(2 * RATE).astype(np.float32)


def gain_db(damaged, hertz):
    frequencies, (after, before) = scipy.signal.welch(np.stack([damaged, WHITE]), RATE)
    return 10 * np.log10(np.interp(hertz, frequencies, after / before))


def test_a_room_has_its_decay_and_its_share_of_echo():
    click = np.eye(1, RATE, dtype=np.float32)[0]
    response = damage.reverberated(click, RATE, np.random.default_rng(0), 0.5, 6.0)
    assert 10 * np.log10(response[0] ** 2 / np.square(response[1:]).sum()) == pytest.approx(6, 0.02)
    early, late = (np.square(response[start : start + 800]).sum() for start in (1, 4001))
    assert 10 * np.log10(early / late) == pytest.approx(30, abs=1.5)


def test_lines_pass_their_band_alone():
    assert gain_db(damage.telephone(WHITE, RATE), [500, 3000]) == pytest.approx(0, abs=0.5)
    assert (gain_db(damage.telephone(WHITE, RATE), [100, 5000]) < -25).all()
    assert gain_db(damage.low_passed(WHITE, RATE, 2000), 2000) == pytest.approx(-3, abs=0.7)


@pytest.mark.parametrize("codec", ["mp3", "opus"])
def test_codecs_keep_a_tone_and_the_length(codec):
    tone = np.sin(2 * np.pi * 500 * np.arange(RATE) / RATE).astype(np.float32)
    coded = damage.compressed(tone, RATE, codec, 24)
    assert 0 <= len(coded) - RATE < 0.1 * RATE
    amplitudes = np.abs(np.fft.rfft(coded[4000:12000])) / 4000  # MP3 delays it
    assert amplitudes[250] == pytest.approx(1, abs=0.1)
    assert np.delete(amplitudes, 250).max() < 0.05 and not np.allclose(coded[:RATE], tone)


@pytest.mark.parametrize(
    "kind", [damage.any_channel, damage.any_microphone, damage.any_narrow_line]
)
def test_equal_generators_give_equal_channels(kind):
    results = [kind(WHITE, RATE, np.random.default_rng(seed)) for seed in (1, 1, *range(2, 12))]
    assert np.array_equal(results[0], results[1])
    assert all(own.dtype == np.float32 and np.isfinite(own).all() for own in results)
    assert len({own.tobytes() for own in results}) > 3
