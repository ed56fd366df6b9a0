import shlex
import struct
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from smp_speechbrain.dataio.audio import (
    audio_info,
    conform,
    describe,
    read_audio,
    read_clip,
    read_recording,
    recording_info,
    sample_blocks,
)
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.errors import InputError


def chord(rate=16000, seconds=2.0):
    time = np.arange(round(rate * seconds)) / rate
    return sum(0.1 * np.sin(2 * np.pi * hz * time) for hz in (220, 931, 2417))


@pytest.fixture
def wav(tmp_path):
    path = tmp_path / "José 王.wav"
    soundfile.write(path, chord(), 16000)
    return path


@pytest.mark.parametrize(
    ("format", "subtype", "rate", "channels", "tolerance"),
    [
        ("WAV", "PCM_24", 22050, 1, 1e-3),
        ("WAV", "FLOAT", 44100, 2, 1e-3),
        ("FLAC", "PCM_16", 48000, 2, 1e-3),
        ("NIST", "PCM_16", 16000, 1, 1e-4),
        ("OGG", "VORBIS", 16000, 1, 0.01),
        ("MP3", "MPEG_LAYER_III", 44100, 2, 0.01),
    ],
)
def test_formats_give_the_same_samples(tmp_path, format, subtype, rate, channels, tolerance):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.tile(chord(rate) + 0.2, (channels, 1)).T, rate, subtype, format=format)
    samples = read_audio(path, 16000)
    assert samples.dtype == np.float32
    assert np.sqrt(np.mean((samples - chord()) ** 2)) < tolerance
    assert audio_info(path) == (rate, 2.0, channels, False)


@pytest.mark.parametrize("kind", ["audio", "command"])
@pytest.mark.parametrize(("end", "last"), [(1.5, 24000), (None, 32000), (2.001, 32000)])
def test_a_clip_is_its_stretch(wav, kind, end, last):
    source = str(wav) if kind == "audio" else f"cat {shlex.quote(str(wav))}"
    clip = Clip("a", source, "", "", 0.5, end, kind)
    np.testing.assert_allclose(read_clip(clip, 16000), chord()[8000:last], atol=2e-4)
    np.testing.assert_allclose(read_recording(clip, 16000), chord(), atol=2e-4)


def test_a_clip_decodes_nothing_else(tmp_path):
    path = tmp_path / "a.flac"
    soundfile.write(path, chord(seconds=10), 16000)
    data = bytearray(path.read_bytes())
    data[-3000:-1000] = bytes(2000)
    path.write_bytes(data)
    assert len(read_clip(Clip("a", str(path), "", "", 1, 2), 16000)) == 16000
    with pytest.raises(InputError, match="damaged"):
        read_audio(path, 16000)


@pytest.mark.parametrize(("start", "end"), [(1, 1), (1, 3), (2.5, None), (-1, 1)])
def test_a_clip_outside_its_recording(wav, start, end):
    with pytest.raises(InputError, match="not a stretch of this 2 s"):
        read_clip(Clip("a", str(wav), "", "", start, end), 16000)


@pytest.mark.parametrize("format", ["WAV", "RF64", "AIFF", "NIST", "FLAC", "OGG", "MP3"])
def test_truncation_is_noticed(tmp_path, format):
    path = tmp_path / "cut.wav"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 48000), 16000, format=format)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"cut\.wav: is truncated"):
        audio_info(path)
    with pytest.raises(InputError, match=r"cut\.wav: is truncated"):
        read_audio(path, 16000)


@pytest.mark.parametrize("length", [0xFFFFFFFF, 0x7FFFF000])
def test_a_streamed_wav_is_whole(wav, length):
    data = bytearray(wav.read_bytes())
    data[4:8] = data[40:44] = struct.pack("<I", length)
    wav.write_bytes(data)
    assert len(read_audio(wav, 16000)) == 32000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"<html>Not found</html>", "not audio"),
        (b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\n", "sph2pipe"),
    ],
)
def test_unreadable_files(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav", 16000)


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.r_[chord(), np.nan], 16000, "NaN"),
        (np.r_[chord(), -np.inf], 16000, "infinite"),
        (np.full(16000, 0.25), 16000, "silent"),
        (chord(seconds=0.04), 16000, "too short, at 40 ms"),
        (chord(8000), 8000, "8000 Hz, but the model needs 16000 Hz"),
        (chord(), 400_000, "outside the limits"),
        (np.c_[chord(), -chord()], 16000, "channels cancel"),
    ],
)
def test_unusable_samples(tmp_path, samples, rate, cause):
    soundfile.write(tmp_path / "bad.wav", samples, rate, "FLOAT")
    with pytest.raises(InputError, match=rf"bad\.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav", 16000)


def test_a_long_recording_is_refused_from_its_header(wav):
    size = 2 * 16000 * 5 * 3600
    with wav.open("r+b") as file:
        file.seek(40)
        file.write(struct.pack("<I", size))
        file.truncate(44 + size)  # sparse
    with pytest.raises(InputError, match=r"5\.0 hours"):
        read_audio(wav, 16000)


def test_a_failing_command_gives_its_own_message():
    with pytest.raises(InputError, match=r"status 3 \(no tape\)"):
        read_clip(Clip("a", "echo no tape >&2; exit 3", "", "", kind="command"), 16000)


def test_conform_keeps_its_input_and_a_lone_live_channel():
    stereo = np.c_[chord() + 0.5, np.zeros(32000)].astype(np.float32)
    np.testing.assert_allclose(conform(stereo, 16000, 16000, "a"), chord() / 2, atol=1e-6)
    conform(stereo[:, 0], 16000, 16000, "a")
    assert stereo[:, 0].mean() == pytest.approx(0.5)


@pytest.mark.parametrize("format", ["WAV", "FLAC"])
def test_a_clip_picks_its_channel(tmp_path, format):
    path = tmp_path / "call.wav"
    soundfile.write(path, np.c_[chord(), -chord() / 2], 16000, format=format)
    clip = Clip("a", str(path), "", "", 0.5, 1.5, channel=1)
    np.testing.assert_allclose(read_clip(clip, 16000), -chord()[8000:24000] / 2, atol=2e-4)
    np.testing.assert_allclose(read_recording(clip, 16000), -chord() / 2, atol=2e-4)
    assert np.concatenate(list(sample_blocks(clip))).shape == (16000, 2)
    assert describe(clip) == f"{path} (a, channel 1, 0.5 s to 1.5 s)"
    with pytest.raises(InputError, match="has no channel 2, but channels 0 to 1"):
        read_clip(replace(clip, channel=2), 16000)


def test_a_segment_may_overshoot_by_half_a_second(wav):
    assert len(read_clip(Clip("a", str(wav), "", "", 1, 2.5), 16000)) == 16000
    with pytest.raises(InputError, match="not a stretch"):
        read_clip(Clip("a", str(wav), "", "", 1, 2.51), 16000)


def test_a_recording_in_an_archive(wav, tmp_path):
    (tmp_path / "wav.ark").write_bytes(b"a " + wav.read_bytes() + b"b " + wav.read_bytes())
    clip = Clip("a", f"{tmp_path}/wav.ark:2", "", "", 0.5, 1.5, "archive")
    assert recording_info(clip) == (16000, 2.0, 1, True)
    np.testing.assert_allclose(read_clip(clip, 16000), chord()[8000:24000], atol=2e-4)


def test_sample_blocks_are_not_conformed(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full(4410, 0.25), 44100)
    [block] = sample_blocks(Clip("a", str(tmp_path / "a.wav"), "", ""))
    np.testing.assert_array_equal(block, np.full((4410, 1), 0.25, np.float32), strict=True)
