"""The Brains take what SpeechBrain's own do, and call the hooks that a user overrides."""

import pytest
import speechbrain as sb
import torch
from speechbrain.dataio.batch import PaddedBatch
from speechbrain.dataio.dataset import DynamicItemDataset
from speechbrain.lobes.features import Fbank
from speechbrain.utils.epoch_loop import EpochCounter
from torch.testing import assert_close
from torch.utils.data import DataLoader

import smp_speechbrain as smp
from smp_speechbrain.brains import loading
from smp_speechbrain.brains.checkpoints import AtomicCheckpointer
from tests.brains.training import CPU, DATA
from tests.mixture.zoo import randn

ROWS = DATA.frames.split(DATA.n_frames.tolist())
WAVS = [randn(1, 1600 + 333 * k)[0] * (1 + k % 2) for k in range(6)]


def dataset(**columns):
    entries = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    data = {f"u{k:02}": entry for k, entry in enumerate(entries)}
    return DynamicItemDataset(data, output_keys=["id", *columns])


FEATS = dataset(feats=ROWS, spk_id_encoded=[label[None] for label in DATA.labels])
LOADER = DataLoader(FEATS, batch_size=5, collate_fn=PaddedBatch)
FORMS = {"dataset": FEATS, "loader": LOADER, "padded batches": list(LOADER)}


def fit(model, data, brain_class=smp.EMBrain, folder=None, epochs=3, **modules):
    checkpointer = folder and AtomicCheckpointer(folder)
    hparams = {"tolerance": 0, "checkpoint_seconds": 0}
    brain = brain_class({"model": model, **modules}, None, hparams, CPU, checkpointer)
    brain.fit(EpochCounter(epochs), data, train_loader_kwargs={"batch_size": 4, "shuffle": True})
    return brain


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [smp.GaussianMixture, smp.GaussianClassifier])
def test_every_form_of_data_gives_the_model_of_fit(form, kind):
    expected = kind(2).fit_batches([smp.Batch(DATA.frames, DATA.n_frames, None, DATA.labels)], 3, 0)
    brain = fit(kind(2), FORMS[form])
    assert_close(brain.model.means, expected.means, atol=1e-4, rtol=1e-4)
    whole = smp.Batch(DATA.frames, DATA.n_frames, None, DATA.labels)
    assert brain.evaluate(FORMS[form]) == pytest.approx(brain.evaluate([whole]), abs=1e-4)


def test_waveforms_go_through_compute_features_without_their_padding():
    fbank = Fbank(n_mels=4)
    brain = fit(smp.GaussianMixture(1), dataset(sig=WAVS), compute_features=fbank)
    frames = torch.cat([fbank(wav[None])[0] for wav in WAVS])
    assert_close(brain.model.means[0].float(), frames.mean(0))
    with pytest.raises(smp.InputError, match="compute_features"):
        fit(smp.GaussianMixture(1), dataset(sig=WAVS))


def test_overridden_hooks_are_honoured():
    class Mine(smp.EMBrain):
        def compute_forward(self, batch, stage):
            feats, lengths = batch.feats
            return feats + 100, lengths

        def on_stage_end(self, stage, stage_loss, epoch=None):
            super().on_stage_end(stage, stage_loss, epoch)
            ended.append((stage, epoch))

    class Forgetful(smp.EMBrain):
        def on_stage_end(self, stage, stage_loss, epoch=None):
            pass

    ended = []
    brain, plain = fit(smp.GaussianMixture(2), FEATS, Mine), fit(smp.GaussianMixture(2), FEATS)
    assert_close(brain.model.means, plain.model.means + 100, atol=1e-2, rtol=0)
    assert ended == [(sb.Stage.TRAIN, epoch) for epoch in (1, 2, 3)]
    with pytest.raises(smp.InputError, match="without an M-step"):
        fit(smp.GaussianMixture(2), FEATS, Forgetful)


def test_a_composite_trains_in_stages_and_resumes(tmp_path):
    def back_end():
        terms = [smp.MapMeans(), smp.MeanPath(n_drift=2, drift_spacing=10)]
        return smp.GMMBackEnd(smp.GaussianMixture(2), terms)

    expected = fit(back_end(), FEATS, folder=tmp_path).model.state_dict()
    assert len(list(tmp_path.iterdir())) == 2
    other_data = dataset(feats=ROWS[:1], spk_id_encoded=[DATA.labels[:1]])
    resumed = fit(back_end(), other_data, folder=tmp_path)
    assert_close(resumed.model.state_dict(), expected)


def test_refinement_takes_a_dataset():
    batch = smp.Batch(DATA.frames, DATA.n_frames, None, DATA.labels)
    means = []
    for data in (FEATS, [batch]):
        model = smp.GaussianClassifier().fit_batches([batch])
        brain = smp.MMIBrain({"model": model}, lambda steps: torch.optim.SGD(steps, 1.0), None, CPU)
        brain.fit(range(1, 3), data, train_loader_kwargs={"batch_size": 5})
        means.append(model.means)
    assert_close(*means, atol=1e-4, rtol=0)
    assert not means[0].equal(smp.GaussianClassifier().fit_batches([batch]).means)


def test_a_large_loader_starts_from_a_sample_with_every_class(monkeypatch):
    monkeypatch.setattr(loading, "SAMPLE_BYTES", 40)
    batches = [smp.Batch.from_rows(torch.ones(1, 1), torch.tensor([k // 99])) for k in range(100)]
    sample = loading.evenly_thinned(batches)
    assert len(sample) < 14 and {int(batch.labels) for batch in sample} == {0, 1}
