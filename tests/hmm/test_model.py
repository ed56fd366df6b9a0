import numpy as np
import pytest
import torch
from hmmlearn.hmm import GaussianHMM

from smp_speechbrain import Batch, GaussianClassifier, HMMClassifier, InputError, SMPClassifier
from tests.mixture.zoo import randn, sequences


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_baum_welch_and_viterbi_agree_with_hmmlearn(covariance):
    """hmmlearn may end anywhere, so it gets a fourth state that alone emits a closing frame."""
    batch = sequences().select(torch.arange(0, 12, 3))
    model = HMMClassifier(GaussianClassifier(1, covariance), 3).fit_batches([batch], 1)
    gaussians, stay = model.emissions, np.append(model.log_stay[0].exp(), 1)
    oracle = GaussianHMM(4, covariance[:4], covars_prior=0, n_iter=1, init_params="", params="tmc")
    oracle.startprob_, oracle.transmat_ = np.eye(4)[0], np.diag(stay) + np.diag(1 - stay[:3], 1)
    closing, covariances = np.full((1, 8), 100.0), gaussians.covariances[:, 0].numpy()
    oracle.means_ = np.concatenate([gaussians.means[:, 0], closing])
    oracle.covars_ = np.concatenate([covariances, covariances[:1]])
    parts = batch.frames.split(batch.n_frames.tolist())
    frames = np.concatenate([rows for part in parts for rows in (part, closing)])
    lengths = (batch.n_frames + 1).tolist()

    states = model.align(
        batch.pad(batch.frames), batch.labels, batch.n_frames / batch.n_frames.max()
    )
    expected = oracle.predict(frames, lengths)
    assert states[states >= 0].tolist() == expected[expected < 3].tolist()
    assert torch.equal((states >= 0).sum(1), batch.n_frames)

    oracle.fit(frames, lengths)
    model.update(model.accumulate(batch))
    found = gaussians.covariances if gaussians.full else gaussians.covariances.diag_embed()
    np.testing.assert_allclose(found[:, 0], oracle.covars_[:3], atol=1e-3)
    np.testing.assert_allclose(gaussians.means[:, 0], oracle.means_[:3], atol=1e-4)
    np.testing.assert_allclose(model.log_stay[0].exp(), oracle.transmat_.diagonal()[:3], atol=1e-5)


def test_smp_states_follow_a_moving_peak():
    labels, states = torch.arange(20) % 2, (torch.arange(30) >= 8).long()
    centres = 3 + 9 * (states ^ labels[:, None])
    feats = 5 * (-((torch.arange(16) - centres[..., None]) ** 2) / 8).exp() + randn(20, 30, 16)
    model = HMMClassifier(SMPClassifier(n_atoms=4), 2).fit(feats, labels)
    assert torch.equal(model(feats).argmax(1), labels)
    assert torch.equal(model.align(feats, labels), states.expand(20, -1))
    with pytest.raises(InputError, match="Label 2"):
        model.align(feats, labels + 1)
    assert model.class_scores(Batch.from_rows(feats[0])).isfinite().all()
