"""Normalising a token by the speech around it, and by a warp in doubt."""

import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression
from torch.testing import assert_close

from smp_speechbrain import Batch, GaussianClassifier, SharedAtoms, TokenSpectra, VoiceNormalizer
from smp_speechbrain.dataio.noise import filtered
from smp_speechbrain.inference.classifiers import ClassifierSystem
from smp_speechbrain.lobes.frames import Excerpt
from tests.mixture.zoo import randn

LABELS = torch.arange(30000) % 3
VOWELS = 2 * randn(3, 4, seed=1)[LABELS]
CHANNELS = randn(30000, 4, seed=2)
FRAMES = VOWELS + CHANNELS + 0.3 * randn(30000, 4, seed=3)
RATE = 16000


def with_voice(voices, confidence=1.0, size=30000):
    voice = torch.nn.functional.pad(voices, (1, 0), value=confidence)
    return Batch.from_rows(FRAMES, LABELS).with_extras(voice=voice).select(torch.arange(size))


def system_with(transform):
    return ClassifierSystem("vowels", None, transform, GaussianClassifier())


def class_means(frames):
    return frames.view(-1, 3, 4).mean(0)


def test_slopes_approach_least_squares_within_the_classes():
    voices = (CHANNELS + randn(30000, 4, seed=4)) @ (torch.eye(4) + 0.2 * randn(4, 4))
    design = torch.cat([voices, torch.nn.functional.one_hot(LABELS)], 1)
    expected = LinearRegression().fit(design, FRAMES).coef_[:, :4].T
    slopes = VoiceNormalizer().fit_batches([with_voice(voices)]).slopes
    np.testing.assert_allclose(slopes, expected, atol=0.02)


@pytest.mark.parametrize("size", [90, 30000])
@pytest.mark.parametrize("neighbour", [0, 1], ids=["repeated vowel", "list in a fixed order"])
def test_surroundings_that_tell_the_class_neither_erase_nor_leak_it(size, neighbour):
    batch = with_voice(CHANNELS + VOWELS.roll(neighbour, 0), size=size)
    before = class_means(batch.frames)
    moved = class_means(VoiceNormalizer().fit_batches([batch]).transform(batch).frames) - before
    assert (moved - moved.mean(0)).norm() < 0.15 * (before - before.mean(0)).norm()


def test_isolated_words_are_left_alone_in_training_and_in_use():
    alone, surrounded = with_voice(CHANNELS + 9, confidence=0.0), with_voice(CHANNELS + 9)
    for train, test in ((alone, surrounded), (surrounded, alone)):
        assert torch.equal(VoiceNormalizer().fit_batches([train]).transform(test).frames, FRAMES)


def test_noise_and_warps_move_with_the_frames():
    batch = with_voice(CHANNELS).with_extras(noise=FRAMES - 1, warps=FRAMES[:, None] + 1)
    moved = system_with(VoiceNormalizer().fit_batches([batch])).transformed(batch)
    assert (moved.frames - VOWELS).std() < 0.35
    assert_close(
        (moved.extras["noise"] + 1, moved.extras["warps"][:, 0] - 1), (moved.frames, moved.frames)
    )


def test_warps_pass_through_any_transform():
    batch = Batch.from_rows(FRAMES[:9]).with_extras(warps=FRAMES[:9, None].flip(0))
    moved = system_with(SharedAtoms(4, 2)).transformed(batch)
    assert_close(moved.extras["warps"][:, 0], moved.frames.flip(0))


def bursts(seconds, seed=0):
    """Bursts of 0.3 s in every half second, over a quiet background."""
    noise = np.random.default_rng(seed).standard_normal(int(seconds * RATE), np.float32)
    swell = np.sin(np.pi * (np.arange(len(noise)) % 8000 / 4800).clip(max=1)) ** 2
    return noise * (swell + 1e-3).astype(np.float32)


def test_the_voice_shows_the_channel_and_only_what_is_near():
    front_end, samples = TokenSpectra(pitch_warp=0, voice_seconds=2.0), bursts(12)
    tilted = filtered(samples, RATE, np.array([100.0, 8000]), np.array([10.0, -10]))
    far = np.concatenate([samples[: 6 * RATE], tilted[6 * RATE :]])
    batch = front_end([Excerpt(own, 3.05, 3.25) for own in (samples, tilted, far)])
    voice, token = (
        batch.extras["voice"][1, 1:] - batch.extras["voice"][0, 1:],
        batch.frames[1] - batch.frames[0],
    )
    assert_close(voice - voice.mean(), token - token.mean(), rtol=0, atol=0.2)
    assert voice[0] - voice[-1] > 3 and batch.extras["voice"][0, 0] > 0.8
    # Only the noise estimate comes from the whole recording.
    assert_close(batch.extras["voice"][2], batch.extras["voice"][0], rtol=0, atol=0.1)


@pytest.mark.parametrize("excerpt", [Excerpt(bursts(0.5), 0.0, 0.3), Excerpt(bursts(0.005))])
def test_a_word_on_its_own_has_no_voice(excerpt):
    voice = TokenSpectra(voice_seconds=3.0)([excerpt]).extras["voice"]
    assert voice[0, 0] == 0 and voice.isfinite().all()


def test_a_token_does_not_depend_on_which_others_are_asked_for():
    front_end, samples = TokenSpectra(voice_seconds=1.0, warp_doubt=0.06), bursts(40)
    excerpts = [Excerpt(samples, start + 0.05, start + 0.25) for start in np.arange(0, 40, 0.5)]
    index = torch.tensor([79, 3, 64])
    apart = Batch.cat([front_end([excerpts[i]]) for i in index])
    assert_close(front_end(excerpts).select(index).tensors(), apart.tensors(), rtol=0, atol=1e-3)


def test_warps_move_a_peak_and_are_averaged_over():
    front_end = TokenSpectra(n_mels=80, pitch_warp=0, warp_doubt=0.1)
    time = np.arange(8000, dtype=np.float32) / RATE
    tones = [np.sin(2 * np.pi * 2000 * math.exp(side) * time) for side in (0, 0.1, -0.1)]
    batch = front_end([Excerpt(tone, 0.1, 0.3) for tone in tones])
    assert torch.equal(batch.extras["warps"][0].argmax(1), batch.frames[1:].argmax(1))

    system = ClassifierSystem("vowels", front_end, None, GaussianClassifier().fit(FRAMES, LABELS))
    system.labels, system.log_priors = ["a", "b", "c"], torch.zeros(3)
    batch = Batch.from_rows(FRAMES[:5]).with_extras(warps=FRAMES[5:15].view(5, 2, 4))
    middle, low, high = (
        system.model.log_prob(x).exp() for x in (batch.frames, *batch.extras["warps"].unbind(1))
    )
    assert_close(system.class_scores(batch), (middle / 2 + low / 4 + high / 4).log())
