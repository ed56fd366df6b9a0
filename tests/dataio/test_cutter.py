import numpy as np
import pytest
import soundfile

from smp_speechbrain.dataio.audio import clip_cutter, read_clip
from smp_speechbrain.dataio.clips import Clip


@pytest.mark.parametrize("channel", [None, 1])
@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg"])
def test_a_cut_stretch_equals_one_read_alone(tmp_path, suffix, channel):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, np.random.default_rng(0).uniform(-0.3, 0.5, (66150, 2)), 22050)
    times = [(0.31, 1.2), (0.0, 1.0), (1.7, None), (2.5, 3.001), (0.0, None)]
    clips = [Clip("a", str(path), "", "", *span, channel=channel) for span in times]
    cut = clip_cutter(clips[0], 16000)
    for clip in clips:
        np.testing.assert_array_equal(cut(clip), read_clip(clip, 16000))
