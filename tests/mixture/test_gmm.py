import pytest
import torch
from sklearn import cluster, mixture
from torch.testing import assert_close

from smp_speechbrain import Batch, GaussianMixture, InputError, KMeans
from smp_speechbrain.mixture import em
from tests.mixture.zoo import randn, sequences

FRAMES = sequences().frames
BATCH = Batch.from_rows(FRAMES)
both = pytest.mark.parametrize("covariance", ["diagonal", "full"])


@both
@pytest.mark.parametrize("size", [1, 7, 8])
@pytest.mark.filterwarnings("ignore:Best performing initialization")
def test_em_agrees_with_scikit_learn(covariance, size):
    frames, gmm = FRAMES[:, :size], GaussianMixture(3, covariance)
    gmm.initialize(Batch.from_rows(frames))
    precisions = gmm.covariances.inverse() if gmm.full else 1 / gmm.covariances
    start = {"weights_init": gmm.weights, "means_init": gmm.means, "precisions_init": precisions}
    oracle = mixture.GaussianMixture(
        3, covariance_type=covariance[:4], reg_covar=0, max_iter=5, tol=0
    ).set_params(**{name: value.numpy().copy() for name, value in start.items()})
    oracle.fit(frames.double().numpy())
    for _ in range(5):
        gmm.update(gmm.accumulate(Batch.from_rows(frames)))
    for ours, theirs in [
        (gmm.weights, oracle.weights_),
        (gmm.means, oracle.means_),
        (gmm.covariances, oracle.covariances_),
        (gmm.history[-1], oracle.lower_bound_),
        (gmm.log_prob(frames), oracle.score_samples(frames.double().numpy())),
        (gmm.posteriors(frames), oracle.predict_proba(frames.double().numpy())),
    ]:
        assert_close(ours.double(), torch.tensor(theirs), rtol=1e-4, atol=1e-4)


@both
def test_weights_equal_repetition(covariance):
    gmm, counts = GaussianMixture(3, covariance).fit(FRAMES), torch.arange(len(FRAMES)) % 4
    weighted = gmm.accumulate(Batch.from_rows(FRAMES, weights=counts))
    repeated = gmm.accumulate(Batch.from_rows(FRAMES.repeat_interleave(counts, 0)))
    assert_close(weighted, repeated, rtol=1e-5, atol=1e-3)


@both
def test_the_floor_holds_in_every_direction(covariance):
    frames = randn(3, 4).repeat(30, 1)
    gmm = GaussianMixture(3, covariance, variance_floor=0.05).fit(frames)
    matrices = gmm.covariances if gmm.full else gmm.covariances.diag_embed()
    scale = frames.double().std(0, correction=0)
    values = torch.linalg.eigvalsh(matrices / scale / scale[:, None])
    assert_close(values, torch.full_like(values, 0.05))


@both
def test_an_empty_component_recovers(covariance):
    gmm = GaussianMixture(3, covariance).fit(FRAMES)
    gmm.means[0] += 1000
    for _ in range(10):
        gmm.update(gmm.accumulate(BATCH))
    assert gmm.weights.min() > 0.1 and gmm.means.abs().max() < 10


def test_training_stops_at_the_first_small_gain():
    gains = GaussianMixture(6).fit(FRAMES, max_iter=100, tol=3e-3).history.diff()
    assert len(gains) > 1 and gains[-1] < 3e-3 <= gains[:-1].min()
    assert len(GaussianMixture(6).fit(FRAMES, max_iter=4, tol=0).history) == 4


def test_kmeans_agrees_with_scikit_learn():
    model = KMeans(5)
    model.initialize(BATCH)
    oracle = cluster.KMeans(5, init=model.centres.numpy().copy(), n_init=1, tol=0).fit(FRAMES)
    model.fit_batches([BATCH], 100, 1e-9)
    assert_close(model.centres.double(), torch.tensor(oracle.cluster_centers_), atol=1e-5, rtol=0)
    assert model.frame_units(BATCH).tolist() == oracle.labels_.tolist()


def test_the_sample_has_weighted_frames_of_every_class(monkeypatch):
    monkeypatch.setattr(em, "SAMPLE_FRAMES", 1)
    batch = Batch.from_rows(randn(4, 1), torch.tensor([0, 1, 1, 2]), torch.tensor([1, 0, 1, 0]))
    sample = em.draw_sample([batch], every_class=True)
    assert sample.labels.tolist() == [0, 1, 2] and sample.weights.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Batch.from_rows(torch.ones(3)),
        lambda: Batch.from_rows(torch.ones(0, 2)),
        lambda: Batch.from_rows(FRAMES.log()),
        lambda: Batch.from_rows(FRAMES, weights=FRAMES[:, 0]),
        lambda: Batch.from_rows(FRAMES, labels=FRAMES[:, 0].abs()),
        lambda: Batch.from_padded(FRAMES),
        lambda: Batch.from_padded(FRAMES[None], torch.tensor([20])),
        lambda: Batch.from_padded(FRAMES[None], weights=torch.ones(3)),
        lambda: GaussianMixture(0),
        lambda: GaussianMixture(2, "tied"),
    ],
)
def test_bad_input_is_refused(build):
    with pytest.raises(InputError):
        build()
