"""The rate of a dataset's `sig` is known, or else asked for."""

import numpy as np
import pytest
import soundfile
import torch
from speechbrain.dataio.dataset import DynamicItemDataset

from smp_speechbrain import InputError, LogMel, SpeechFrames
from smp_speechbrain.dataio.manifests import read_wav
from smp_speechbrain.experiments.datasets import ClipMaker
from smp_speechbrain.experiments.features import FeatureStore


def at_own_rate(wav):
    return torch.tensor(soundfile.read(wav, dtype="float32")[0])


@pytest.fixture
def seconds(tmp_path):
    """The duration that a 16 kHz system makes of 3 s at 48 kHz, after a pipeline."""
    path = tmp_path / "a.wav"
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, 144000), 48000)

    def seconds(pipeline, **more):
        dataset = DynamicItemDataset({"a": {"wav": str(path), "spk_id": "anna", **more}})
        dataset.add_dynamic_item(pipeline, takes="wav", provides="sig")
        dataset.set_output_keys(["id", "sig", *more])
        store = FeatureStore(tmp_path / "features")
        [clip] = ClipMaker(store, SpeechFrames(LogMel), "spk_id", False, False).clips(
            dataset, seed=0
        )
        return store.duration(clip)

    return seconds


def test_a_whole_sig_shows_its_rate(seconds):
    assert seconds(lambda wav: at_own_rate(wav) / 2) == pytest.approx(3)


def test_a_cropped_sig_needs_its_rate_stated(seconds):
    with pytest.raises(InputError, match="48000 Hz or at the system's 16000 Hz"):
        seconds(lambda wav: at_own_rate(wav)[:96000])
    assert seconds(lambda wav: at_own_rate(wav)[:96000], sample_rate=48000) == pytest.approx(2)


def test_read_wav_at_the_systems_rate_states_it(seconds):
    assert seconds(lambda wav: read_wav(wav, 16000)[:16000]) == pytest.approx(1)
    with pytest.raises(InputError, match="may be at"):  # cropped to 1 s, or resampled?
        seconds(lambda wav: read_wav(wav, 48000)[:48000])
