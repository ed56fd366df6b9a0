import kaldi_native_io
import numpy as np
import pytest

from smp_speechbrain.corpora import checked_clips
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.phonetics.context import Context
from smp_speechbrain.phonetics.groups import speaker_offsets
from smp_speechbrain.phonetics.measurements import Measurements, measure_tokens
from smp_speechbrain.phonetics.order import chart_order
from smp_speechbrain.phonetics.space import VowelSpace

FORMANTS = {"FLEECE": (280, 2250), "TRAP": (700, 1700), "LOT": (700, 1100), "GOOSE": (320, 900)}


def measured(n_each=8):
    rng = np.random.default_rng(0)
    tokens, hertz = [], []
    for speaker, scale in (("man", 1.0), ("child", 1.4)):
        for label, (f1, f2) in sorted(FORMANTS.items()) * n_each:
            tokens.append(Clip(str(len(tokens)), "a.wav", speaker, label))
            hertz.append(scale * np.array([f1, f2, 2600]) * rng.uniform(0.97, 1.03, 3))
    hertz = np.array(hertz)
    return Measurements(tokens, [Context()] * len(tokens), hertz, hertz, hertz, hertz[:, 0])


def test_labels_of_no_known_alphabet_are_ordered_by_their_formants():
    assert VowelSpace.of(measured()).labels == list(FORMANTS)


def test_hillenbrands_labels_are_not_read_as_arpabet():
    assert chart_order(["uw", "uh", "aw", "ah", "oa", "ei"]) == ["ei", "ah", "aw", "uh", "oa", "uw"]


def test_a_mistracked_and_a_missing_formant_are_left_out():
    tokens = measured()
    tokens.formants_hz[0, 1] /= 2
    tokens.formants_hz[1, 0] = np.nan
    space = VowelSpace.of(tokens)
    assert space.n_left_out == 2 and space.speaker_clouds.counts.sum() == 62
    assert np.sqrt(space.pooled_clouds.covariances.max()) < 0.03  # though the voices differ by 40%


def test_a_speakers_offset_does_not_depend_on_which_vowels_they_said():
    speakers, vowels = np.repeat([0, 1], 6), np.array([0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 1])
    values = (10.0 * vowels + speakers)[:, None]
    offsets = speaker_offsets(values, speakers, vowels)
    assert offsets[-1, 0] - offsets[0, 0] == pytest.approx(1, abs=0.001)


def test_stored_features_are_measured_and_give_a_space(tmp_path):
    rng, tokens = np.random.default_rng(0), []
    with kaldi_native_io.FloatMatrixWriter(f"ark,scp:{tmp_path}/a.ark,{tmp_path}/a.scp") as ark:
        for k in range(20):
            ark.write(f"t{k:02d}", rng.normal(9 * (k % 2), size=(4, 3)).astype(np.float32))
    for k, line in enumerate((tmp_path / "a.scp").read_text().splitlines()):
        tokens.append(Clip(*line.split(), "anna", ["iy", "aa"][k % 2], kind="features"))
    corpus = checked_clips(tokens, tokens=True)
    (tmp_path / "m.npz").write_bytes(
        measure_tokens(corpus.splits[0].train, corpus, None).to_bytes()
    )
    space = VowelSpace.of(Measurements.read(tmp_path / "m.npz"))
    assert not space.is_formants and space.labels == ["iy", "aa"]
    assert np.linalg.norm(np.diff(space.speaker_clouds.means, axis=0)) == pytest.approx(2, abs=0.05)
