"""Single entries, and what SpeechBrain makes of the manifests that we write."""

import numpy as np
import pytest

from smp_speechbrain.corpora import checked_clips
from smp_speechbrain.dataio.audio import read_clip, read_recording
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.kaldi_writing import write_features
from smp_speechbrain.dataio.manifests import clip_of, read_wav, wav_of, write_manifests
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.errors import InputError


def test_speechbrain_loads_what_we_write(tmp_path, record):
    from speechbrain.dataio.dataio import read_audio
    from speechbrain.dataio.dataset import DynamicItemDataset

    path = str(record(tmp_path / "{data_root} }{/a.wav"))
    clips = [Clip("{a}", path, "Zoë {0}", "{", 0.10003, 0.30007), Clip("b", path, "bo", "}}")]
    [paths] = write_manifests(checked_clips(clips), tmp_path / "out", Outputs("prepare"))
    dataset = DynamicItemDataset.from_json(paths["train"])
    for clip in clips:
        entry = dataset.data[clip.id]
        assert clip_of(clip.id, entry, "label") == clip
        ours, theirs = read_wav(entry["wav"], 16000), read_audio(entry["wav"]).numpy()
        np.testing.assert_array_equal(ours, read_clip(clip, 16000))
        np.testing.assert_allclose(ours, theirs - theirs.mean(), atol=1e-6)
        whole = read_wav(entry["wav"], 8000, whole=True)
        np.testing.assert_array_equal(whole, read_recording(clip, 8000))


def test_an_edit_to_the_samples_overrules_the_exact_times(tmp_path, record):
    wav = {"file": record(tmp_path / "a.wav"), "start": 1600, "seconds": [0.10001, None]}
    assert clip_of("a", {"wav": wav}, "label").start == 0.10001
    assert clip_of("a", {"wav": wav | {"start": 3200}}, "label").start == 0.2


def test_samples_count_at_the_rate_of_the_file_as_it_is_now(tmp_path, record):
    entry = {"wav": str(tmp_path / "a.wav"), "start": "800", "stop": "2400.0"}
    for rate in (8000, 16000):
        record(tmp_path / "a.wav", rate=rate)
        assert clip_of("a", entry, "spk_id").end == 2400 / rate
        assert len(read_wav(wav_of(entry), rate)) == 1600
    assert clip_of("a", entry | {"stop": "800"}, "spk_id").end is None


def test_a_command_runs_only_if_allowed_and_once_for_its_segments(tmp_path, record):
    calls = tmp_path / "calls"
    command = f"echo ran >>{calls}; cat {record(tmp_path / 'a.wav')}"
    for wav in (f"{command} |", {"command": command, "stop": 800}, {"features": f"{command} |"}):
        with pytest.raises(InputError, match="allow_pipes"):
            read_wav(wav, 16000)
    assert not calls.exists()
    for start in (0, 1600, 3200):
        wav = {"command": command, "start": start, "stop": start + 1600}
        assert len(read_wav(wav, 16000, allow_pipes=True)) == 1600
    assert calls.read_text() == "ran\n"


def test_stored_features_are_read_as_their_matrix(tmp_path):
    matrix = np.arange(6.0).reshape(3, 2)
    write_features(tmp_path, [("a", matrix)])
    np.testing.assert_array_equal(read_wav({"features": f"{tmp_path}/feats.ark:2"}, 0), matrix)
