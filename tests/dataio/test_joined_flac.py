import numpy as np
import pytest
import soundfile

from smp_speechbrain import InputError
from smp_speechbrain.dataio.audio import audio_info, read_audio


@pytest.mark.parametrize("seconds", [(1, 3), (3, 1), (2, 2)])
def test_flac_files_joined_with_cat_are_refused(tmp_path, seconds):
    path, data = tmp_path / "a.flac", b""
    for length in seconds:
        soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, 16000 * length), 16000)
        assert audio_info(path).seconds == length
        data += path.read_bytes()
    path.write_bytes(data)
    with pytest.raises(InputError, match="several FLAC files"):
        audio_info(path)
    with pytest.raises(InputError):
        read_audio(path, 16000)
