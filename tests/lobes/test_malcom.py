import pytest
import torch

from smp_speechbrain import KMeans, MalcomX, PathFeatures, SpeechTokenizer
from tests.mixture.zoo import randn, sequences


def test_paths_follow_wide_features():
    slow = (torch.arange(800) / 8).sin().view(8, 100, 1)
    feats, lengths = slow * randn(768) + 0.3 * randn(8, 100, 768), torch.tensor([1.0, 0.7] * 4)
    model = MalcomX(8, 1, frame_rate_hz=50).fit(feats, lengths, max_iter=4)
    assert (model(feats) > model(feats[:, randn(100).argsort()])).all()
    out = PathFeatures(model, append=True)(feats, lengths)
    assert torch.equal(out[..., :768], feats) and not out[1, 70:, 768].any()
    assert torch.cosine_similarity(out[0, :, 768], slow[0, :, 0], 0).abs() > 0.9


@pytest.mark.parametrize("build", [lambda: MalcomX(5, 2), lambda: KMeans(5)])
def test_tokens_survive_a_round_trip_and_a_reload(build):
    batch = sequences()
    inputs = batch.pad(batch.frames), batch.n_frames / batch.n_frames.max()
    tokenizer, loaded = SpeechTokenizer(build(), 16).fit(*inputs), SpeechTokenizer(build(), 16)
    loaded.load_state_dict(tokenizer.state_dict())
    pieces, units = loaded(*inputs), tokenizer.units(*inputs)
    assert tokenizer.decode(pieces) == units and sum(map(len, pieces)) < sum(map(len, units))
