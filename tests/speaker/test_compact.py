import kaldi_native_io
import numpy as np
import pytest
import scipy.linalg
import torch

import smp_speechbrain as smp
from smp_speechbrain import corpora
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.speaker import compact
from tests.speaker import oracle
from tests.speaker.oracle import TEST, assert_same, trained


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_the_formula(covariance, monkeypatch):
    ubm = oracle.ubm(covariance)
    n_features = ubm.means.shape[1]
    monkeypatch.setattr(compact, "SIZE", 2 * n_features)
    monkeypatch.setattr(compact, "_projection", compact._projection.__wrapped__)
    found = trained(ubm, [smp.MapMeans()])[0].embed(TEST)

    inverses = oracle.matrices(ubm.covariances).inverse()
    roots = torch.tensor(np.array([scipy.linalg.sqrtm(own.numpy()) for own in inverses]))
    spread = (ubm.means - ubm.weights @ ubm.means) * ubm.weights.sqrt()[:, None]
    gram = spread @ torch.tensordot(ubm.weights, inverses, 1) @ spread.T
    second = torch.linalg.eigh(gram).eigenvectors[:, -1]
    patterns = torch.stack([ubm.weights.sqrt(), second * second[second.abs().argmax()].sign()])
    for vector, own in zip(found, oracle.recordings(ubm, TEST), strict=True):
        shares = own.weights[:, None] * own.posteriors
        offsets = [
            root @ (shares[:, c] @ (own.frames - ubm.means[c])) / (shares[:, c].sum() + 3).sqrt()
            for c, root in enumerate(roots)
        ]
        assert_same(vector, (patterns @ torch.stack(offsets)).flatten())


def test_speechbrains_plda_trains_on_them(real_data):
    from speechbrain.processing.PLDA_LDA import PLDA, Ndx, fast_PLDA_scoring

    from examples.plda.plda_back_end import _statistics

    system = shipped_background("smp_ubm")
    clips = corpora.utterances(real_data / "librispeech_dev/test").splits[0].train
    names = sorted({clip.speaker for clip in clips})
    speakers = torch.tensor([names.index(clip.speaker) for clip in clips])
    vectors = system.embed(system.features([Excerpt(system.read(clip)) for clip in clips]))
    assert vectors.shape == (len(clips), 192)
    plda, is_new = PLDA(rank_f=20), speakers >= len(names) - 5
    plda.plda(_statistics(vectors[~is_new], speakers[~is_new]))
    tried = _statistics(vectors[is_new])
    scores = fast_PLDA_scoring(
        tried, tried, Ndx(), plda.mean, plda.F, plda.Sigma, check_missing=False
    ).scoremat
    np.fill_diagonal(scores, -np.inf)
    assert (speakers[is_new][scores.argmax(1)] == speakers[is_new]).float().mean() > 0.6


def test_embed_writes_either_form(cli, speaker_recording, tmp_path):
    cli("init", tmp_path / "model", system="smp_ubm")
    recognizer, path = smp.Recognizer.from_hparams(tmp_path / "model"), speaker_recording[1]
    for flags, size in (((), 192), (("--supervectors",), 3072)):
        cli("embed", tmp_path / "model", path, tmp_path / str(size), *flags)
        location = (tmp_path / str(size) / "embeddings.scp").read_text().split()[1]
        stored = kaldi_native_io.FloatVector.read(location).numpy()
        vector = recognizer.encode_batch(recognizer.load_audio(path), supervectors=bool(flags))
        assert stored.shape == (size,) and np.allclose(stored, vector[0, 0], atol=1e-4)
