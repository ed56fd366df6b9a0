"""Silence around a word, finding the word, and mixtures that grow with the data."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from smp_speechbrain import Batch, GaussianClassifier, SMPClassifier, WordDetector, WordHMM
from smp_speechbrain.mixture import em
from tests.mixture.zoo import fitted, randn, sequences


def test_scores_are_the_sum_over_every_path_with_optional_silences():
    model, frames = fitted("word_hmm", sequences()), sequences().frames[:5]
    emissions, expected = model.emissions.log_prob(frames), []
    for word, stay in enumerate(model.log_stay.exp()):
        of_states, paths = emissions[:, [-1, 2 * word, 2 * word + 1, -1]], []
        for states in combinations_with_replacement(range(4), len(frames)):
            counts = torch.bincount(torch.tensor(states), minlength=4)
            if counts[1] and counts[2]:
                stays = counts - torch.tensor([0, 1, 1, 0])  # a silence may have no frame
                durations = (stays * stay.log() + (1 - stay).log()).sum()
                paths.append(of_states[range(len(frames)), states].sum() + durations)
        expected.append(torch.stack(paths).logsumexp(0))
    assert_close(model(frames[None])[0], torch.stack(expected).float(), rtol=1e-4, atol=1e-3)


def test_the_silence_favours_no_word():
    labels, word = torch.arange(40) % 2, torch.zeros(30)
    word[5:25] = 1
    feats = (word * (4 + labels[:, None]))[..., None] + 0.3 * randn(40, 30, 1)
    model = WordHMM(GaussianClassifier(), 2).fit(feats, labels)
    longer = torch.cat([0.3 * randn(40, 60, 1, seed=1), feats], 1)
    margins = [model(own).diff(dim=1) for own in (feats, longer)]
    assert_close(*margins, atol=0.1, rtol=0.01)


@pytest.mark.parametrize(
    "make",
    [
        lambda: GaussianClassifier(8, frames_per_component=100),
        lambda: SMPClassifier(1, 8, n_atoms=2, tokens_per_component=100),
        lambda: WordHMM(GaussianClassifier(8, frames_per_component=44), 2),
    ],
)
def test_mixtures_grow_with_all_the_data_and_not_with_the_sample(make, monkeypatch):
    monkeypatch.setattr(em, "SAMPLE_FRAMES", 200)
    sizes = []
    for size in (20, 80):
        batch = Batch.from_padded(randn(size, 11, 8), labels=torch.arange(size) % 2)
        model = make().fit_batches([batch], 1)
        sizes.append(getattr(model, "emissions", model).weights.shape[1])
        loaded = make()
        loaded.load_state_dict(model.state_dict())
        assert_close(loaded.class_scores(batch), model.class_scores(batch))
    assert sizes == [1, 4]


def extent(*bursts, noise=0.0):
    """The seconds that the detector marks, in two seconds with tones from (start, end)."""
    time = np.arange(32000) / 16000
    is_on = sum((time >= start) & (time < end) for start, end in bursts)
    samples = np.sin(5000 * time) * is_on + noise * randn(32000).numpy()
    is_word = WordDetector(margin_seconds=0).find(samples.astype("f4"), 0, 200, 160, 16000, 30)[1]
    return pytest.approx(np.flatnonzero(is_word)[[0, -1]] / 100, abs=0.021)


def test_the_word_is_found_in_noise_and_beside_a_click():
    assert extent((0.8, 1.2), noise=0.1) == [0.8, 1.2]  # the noise is only 17 dB down
    assert extent((0.1, 0.12), (0.8, 1.2)) == [0.8, 1.2]


def test_a_phrase_keeps_both_words_and_a_word_its_final_stop():
    assert extent((0.2, 0.6), (1.3, 1.6)) == [0.2, 1.6]
    assert extent((0.8, 1.2), (1.3, 1.32)) == [0.8, 1.32]
    assert extent((0, 2)) == [0, 2]
