"""Every container and codec: whole, in segments, cut short and damaged."""

import io
import socket
import struct
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from functools import cache

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate

from smp_speechbrain.dataio import decoded, synthesiser
from smp_speechbrain.dataio.audio import audio_info, read_audio, read_clip, sample_blocks
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.decoder import Decoder
from smp_speechbrain.errors import InputError

RATE = 16000


@cache
def speech():
    """Four seconds, on the 16-bit grid."""
    rng = np.random.default_rng(0)
    voice = synthesiser.draw_voice(rng, False, RATE)
    sentence = synthesiser.draw_sentence(rng, voice, 4 * RATE // synthesiser.frame_samples(RATE))
    samples = np.resize(synthesiser.render(rng, voice, sentence, RATE), 4 * RATE)
    return (np.round(samples / np.abs(samples).max() * 16000) / 32768).astype(np.float32)


class Pipe:
    """An output in which a writer cannot go back to fill in a length."""

    def __init__(self):
        self.data = b""

    def write(self, data):
        self.data += data

    def getvalue(self):
        return self.data


def sndfile(format, subtype=None, samples=None, rate=RATE, endian=None):
    out = io.BytesIO()
    soundfile.write(out, speech() if samples is None else samples, rate, subtype, endian, format)
    return out.getvalue()


def ffmpeg(format, codec, samples=None, rate=RATE, piped=False, picture=0, title=None, **options):
    """`picture` is the seconds of video, and no `codec` means no sound."""
    samples = speech() if samples is None else samples
    out = Pipe() if piped else io.BytesIO()
    with av.open(out, "w", format, options=options) as container:
        if title:
            container.metadata["title"] = title
        if picture:
            video = container.add_stream("mpeg4", 5, width=32, height=32)
        if codec:
            audio = container.add_stream(codec, rate, layout="mono", bit_rate=64000)
            frame = av.AudioFrame.from_ndarray(
                soxr.resample(samples, RATE, rate)[None], "flt", "mono"
            )
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            container.mux([*audio.encode(frame), *audio.encode(None)])
        if picture:
            for _ in range(5 * picture):
                image = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                container.mux(video.encode(image))
            container.mux(video.encode(None))
    return out.getvalue()


def with_latin_1_title(format, codec):
    return ffmpeg(format, codec, title="Cafe?").replace(b"Cafe?", "Café?".encode("latin-1"))


def patched(data, position, new):
    return data[:position] + new + data[position + len(new) :]


def wav_of_size(size):
    return patched(patched(sndfile("WAV"), 4, struct.pack("<I", size)), 40, struct.pack("<I", size))


def streamed_wav_with_a_false_count():
    """As sox writes to a pipe: the `fact` chunk agrees with the placeholder."""
    data = sndfile("WAV", "FLOAT")
    data = patched(data, data.index(b"fact") + 8, struct.pack("<I", 0x7FFFF000 // 4))
    return patched(data, data.index(b"data") + 4, struct.pack("<I", 0x7FFFF000))


def joined(format, subtype=None, between=b""):
    pieces = speech()[:RATE], speech()[RATE:]
    return between.join(sndfile(format, subtype, piece) for piece in pieces)


def id3_tag():
    """A tag with a picture, in which some bytes look like MP3."""
    picture = b"\0image/jpeg\0\3\0\xff\xd8" + sndfile("MP3")[:5000]
    body = b"APIC" + struct.pack(">IH", len(picture), 0) + picture
    return b"ID3\3\0\0" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


def ape_tag():
    body = struct.pack("<II", 7, 0) + b"MP3GAIN_MINMAX\0" + b"100,200"
    return body + b"APETAGEX" + struct.pack("<IIII8x", 2000, len(body) + 32, 1, 0)


def browser_webm():
    """Its segment and clusters have no sizes, and it has no duration."""
    data = ffmpeg("webm", "libopus", rate=48000, piped=True, cluster_time_limit="1000")
    head, *clusters = data.split(b"\x1f\x43\xb6\x75")
    bodies = [cluster[9 - cluster[0].bit_length() :] for cluster in clusters]
    return b"\x1f\x43\xb6\x75\xff".join([head, *bodies])


def webm_streamed_with_duration():
    data = ffmpeg("webm", "libopus", rate=48000, cluster_time_limit="1000")
    return patched(data, data.index(b"\x18\x53\x80\x67") + 4, b"\1" + b"\xff" * 7)


ID3V1 = b"TAG" + bytes(125)
LOSSLESS = {
    **{
        name: lambda name=name: sndfile(name)
        for name in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC")
    },
    "ALAC in M4A": lambda: ffmpeg("ipod", "alac"),
    "WAV of size 0": lambda: wav_of_size(0),
    "WAV of size 0xFFFFFFFF": lambda: wav_of_size(0xFFFFFFFF),
    "WAV of size 0x7FFFF000": lambda: wav_of_size(0x7FFFF000),
    "WAV with a chunk after": lambda: sndfile("WAV") + b"LIST\0\x20\0\0" + b"x" * 0x2000,
    "WAV with padding after": lambda: sndfile("WAV") + bytes(9000),
    "WAV with a Latin-1 title": lambda: with_latin_1_title("wav", "pcm_s24le"),
    "streamed WAV with a false count": streamed_wav_with_a_false_count,
    "streamed WAV with half a sample more": lambda: wav_of_size(0) + b"\1",
    "streamed AU": lambda: ffmpeg("au", "pcm_s16be", piped=True),
    "streamed CAF": lambda: ffmpeg("caf", "pcm_s16be", piped=True),
    "streamed FLAC": lambda: ffmpeg("flac", "flac", piped=True),
    "tagged FLAC": lambda: id3_tag() + sndfile("FLAC") + ID3V1,
    "FLAC with a Latin-1 title": lambda: with_latin_1_title("flac", "flac"),
    "FLAC in Ogg": lambda: ffmpeg("ogg", "flac"),
}
LOSSY = {
    "GSM": lambda: sndfile("WAV", "GSM610"),
    "Vorbis": lambda: sndfile("OGG"),
    "Opus": lambda: sndfile("OGG", "OPUS"),
    "joined Opus": lambda: joined("OGG", "OPUS"),
    "tagged Vorbis": lambda: sndfile("OGG") + ID3V1,
    "MP3": lambda: sndfile("MP3"),
    "MP3 at 44.1 kHz": lambda: ffmpeg("mp3", "libmp3lame", rate=44100),
    "tagged MP3": lambda: id3_tag() + sndfile("MP3") + ape_tag() + ID3V1,
    "M4A": lambda: ffmpeg("ipod", "aac", rate=44100),
    "MP4 with a longer picture": lambda: ffmpeg("mp4", "aac", picture=7),
    "Matroska with a longer picture": lambda: ffmpeg("matroska", "libopus", rate=48000, picture=7),
    "WebM": lambda: ffmpeg("webm", "libopus", rate=48000),
    "WebM from 16 kHz": lambda: ffmpeg("webm", "libopus"),
    "browser WebM": browser_webm,
    "streamed WebM with a duration": webm_streamed_with_duration,
}
PADDED = {  # some of what the encoder added stays
    "joined Vorbis": lambda: joined("OGG"),
    "joined MP3": lambda: joined("MP3"),
    "MP3 without a length": lambda: ffmpeg("mp3", "libmp3lame", write_xing="0"),
    "variable MP3 without a length": lambda: sndfile("MP3").replace(b"Xing", bytes(4)),
    "fragmented MP4": lambda: ffmpeg("mp4", "aac", movflags="empty_moov", frag_duration="500000"),
    "bare AAC": lambda: ffmpeg("adts", "aac"),
    "MP3 in AVI": lambda: ffmpeg("avi", "libmp3lame"),
    "IMA ADPCM": lambda: sndfile("WAV", "IMA_ADPCM"),
    "FFmpeg's MS ADPCM": lambda: ffmpeg("wav", "adpcm_ms"),
    "MS ADPCM": lambda: sndfile("WAV", "MS_ADPCM"),
}
FORMATS = LOSSLESS | LOSSY | PADDED


@cache
def encoded(name):
    return FORMATS[name]()


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    """Saves bytes in a new file, whose suffix says nothing of its format."""

    def write(data):
        path = tmp_path_factory.mktemp("audio") / "sound.wav"
        path.write_bytes(data)
        return path

    return write


def clip(path, start=0.0, end=None):
    return Clip("a", str(path), "", "", start, end)


def stored(path, start=0.0, end=None):
    return np.concatenate(list(sample_blocks(clip(path, start, end))))


def lag_and_likeness(samples, reference):
    products = correlate(samples, reference)
    likeness = products.max() / np.linalg.norm(samples) / np.linalg.norm(reference)
    return products.argmax() - len(reference) + 1, likeness


def assert_refused(path, cause):
    for read in (audio_info, lambda path: read_audio(path, RATE)):
        with pytest.raises(InputError, match=rf"sound\.wav: .*{cause}") as error:
            read(path)
        said = str(error.value).removeprefix(f"{path}: ")
        assert ". " in said and "\n" not in said and len(said) < 200


@pytest.mark.parametrize("name", LOSSLESS)
def test_a_lossless_file_gives_every_sample(save, name):
    path = save(encoded(name))
    assert audio_info(path) == (RATE, 4.0, 1, name in ("WAV", "WAVEX"))
    np.testing.assert_array_equal(stored(path), speech()[:, None], strict=True)


@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_file_keeps_its_length_and_timing(save, name):
    path = save(encoded(name))
    samples = read_audio(path, RATE)
    assert audio_info(path).seconds == 4.0 and len(samples) == 4 * RATE
    lag, likeness = lag_and_likeness(samples, speech())
    assert lag == 0 and likeness > 0.9


@pytest.mark.parametrize("name", PADDED)
def test_a_padded_file_is_read_whole(save, name):
    path = save(encoded(name))
    samples = read_audio(path, RATE)
    assert audio_info(path).seconds == pytest.approx(len(samples) / RATE, abs=1 / RATE)
    assert 4 * RATE <= len(samples) < 4.2 * RATE
    for piece in np.split(speech(), [RATE]):  # a joint may add padding between the two
        start = lag_and_likeness(samples, piece)[0]
        assert lag_and_likeness(samples[start : start + len(piece)], piece)[1] > 0.9


@pytest.mark.parametrize("name", FORMATS)
def test_a_segment_is_its_slice_of_the_whole(save, name):
    path = save(encoded(name))
    whole, rate = stored(path), audio_info(path).rate

    @given(st.lists(st.integers(0, len(whole)), min_size=2, max_size=2, unique=True).map(sorted))
    def check(ends):
        first, last = ends
        np.testing.assert_array_equal(stored(path, first / rate, last / rate), whole[first:last])

    check()


@pytest.mark.parametrize("frames", [1000, 8000, 20000, 64000])
def test_a_flac_segment_may_start_anywhere(save, frames):
    path = save(sndfile("FLAC", samples=speech()[:frames]))
    for first in range(1, frames, 1000):
        np.testing.assert_array_equal(stored(path, first / RATE)[:, 0], speech()[first:frames])


@pytest.mark.parametrize("frames", [1000, 8000, 8191, 65536 + 300])
@pytest.mark.parametrize("format", ["OGG", "MP3", "FLAC"])
def test_any_length_is_kept(save, format, frames):
    path = save(sndfile(format, samples=np.resize(speech()[RATE:], frames)))
    expected = soundfile.read(io.BytesIO(path.read_bytes()), always_2d=True)[0]
    assert audio_info(path).seconds == frames / RATE
    np.testing.assert_allclose(stored(path), expected, atol=1e-4)


@pytest.mark.parametrize("channels", [1, 2, 9])
@pytest.mark.parametrize(
    ("format", "subtype", "endian"),
    [
        *(
            (format, subtype, None)
            for format in ("WAV", "WAVEX", "W64", "RF64", "AIFF", "AU", "CAF", "NIST")
            for subtype in soundfile.available_subtypes(format)
            if subtype.startswith("PCM") or subtype in ("FLOAT", "DOUBLE", "ULAW", "ALAW")
        ),
        ("NIST", "PCM_16", "BIG"),
        *((format, "PCM_16", "LITTLE") for format in ("AIFF", "CAF")),
        *(("FLAC", subtype, None) for subtype in ("PCM_S8", "PCM_16", "PCM_24")),
    ],
)
def test_samples_are_those_of_libsndfile(save, format, subtype, endian, channels):
    channels = min(channels, 8) if format == "FLAC" else channels
    noise = np.random.default_rng(0).uniform(-1, 1, (1002, channels))
    data = sndfile(format, subtype, noise, endian=endian)
    expected = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0]
    np.testing.assert_array_equal(stored(save(data)), expected, strict=True)


@pytest.mark.parametrize("channels", [2, 8])
def test_channels_that_are_decoded_apart(save, channels):
    levels = np.linspace(0.3, 1, channels)
    samples = stored(save(sndfile("OGG", samples=speech()[:, None] * levels)))
    found = samples.std(axis=0) / speech().std()
    np.testing.assert_allclose(found if channels == 2 else np.sort(found), levels, atol=0.03)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("GSM", 0), ("FFmpeg's MS ADPCM", 0), ("IMA ADPCM", 2e-3)]
)
def test_telephone_codecs_agree_with_libsndfile(save, name, tolerance):
    """How IMA ADPCM is rounded depends on the version of FFmpeg."""
    with soundfile.SoundFile(io.BytesIO(encoded(name))) as sound:
        expected = sound.read(sound.frames, always_2d=True)
    segment = stored(save(encoded(name)), 1, 2)
    np.testing.assert_allclose(segment, expected[RATE : 2 * RATE], rtol=0, atol=tolerance)


def test_gsm_with_its_pad_byte_counted(save):
    data = sndfile("WAV", "GSM610", speech()[: 101 * 320])
    size = data.index(b"data") + 4
    path = save(patched(data, size, struct.pack("<I", 101 * 65 + 1)))
    assert len(stored(path)) == 101 * 320


def index_first(data):
    """An MP4 as servers keep it, with `moov` before `mdat`."""
    media, index = data.index(b"mdat") - 4, data.rindex(b"moov") - 4
    moov = data[index:]
    table = moov.index(b"stco") + 12
    offset = struct.unpack_from(">I", moov, table)[0] + len(moov)
    return data[:media] + patched(moov, table, struct.pack(">I", offset)) + data[media:index]


@pytest.mark.parametrize("kept", [0.3, 0.75, 0.97])
@pytest.mark.parametrize(
    "name",
    [
        *("WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "GSM"),
        *("FLAC", "streamed FLAC", "Vorbis", "Opus", "joined Vorbis", "MP3"),
        *("MP3 at 44.1 kHz", "M4A", "MP4 with a longer picture", "WebM"),
        *("fragmented MP4", "streamed WebM with a duration"),
    ],
)
def test_a_truncated_file_is_an_error(save, name, kept):
    data = encoded(name)
    assert_refused(save(data[: round(kept * len(data)) | 1]), "is truncated")


def test_a_truncated_mp4_with_its_index_first(save):
    data = index_first(encoded("M4A"))
    assert audio_info(save(data)).seconds == 4
    assert_refused(save(data[:-3000]), "is truncated")


@pytest.mark.parametrize(
    ("name", "boundary"),
    [
        ("Vorbis", b"OggS"),
        ("FLAC", b"\xff\xf8\xc5\x08"),
        ("streamed WebM with a duration", b"\x1f\x43\xb6\x75"),
    ],
)
def test_a_file_cut_between_its_blocks_is_an_error(save, name, boundary):
    data = encoded(name)
    assert_refused(save(data[: data.rindex(boundary, 0, -2000)]), "is truncated")


@pytest.mark.parametrize("damage", [bytes(2000), np.random.default_rng(0).bytes(2000), b""])
@pytest.mark.parametrize(
    "name",
    [
        *("FLAC", "streamed FLAC", "Vorbis", "Opus", "MP3", "MP3 without a length", "M4A"),
        *("WebM", "browser WebM", "bare AAC"),
    ],
)
def test_damage_in_the_middle_is_an_error(save, name, damage):
    data = encoded(name)
    middle = len(data) // 2
    with pytest.raises(InputError, match="damaged"):
        read_audio(save(data[:middle] + damage + data[middle + 2000 :]), RATE)


@pytest.mark.parametrize("name", FORMATS)
def test_a_broken_header_gives_samples_or_one_message(save, name, capfd):
    rng = np.random.default_rng(0)
    data, path = encoded(name), save(b"")
    for _ in range(30):
        position = int(rng.integers(200))
        broken = patched(data, position, rng.choice([b"\xff" * 4, b"\1", rng.bytes(3)]))
        path.write_bytes(data[:position] if rng.random() < 0.2 else broken)
        try:
            assert np.isfinite(read_audio(path, 8000)).all()
        except InputError as error:
            assert str(error).startswith(f"{path}: ")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("format", ["OGG", "MP3"])
@pytest.mark.parametrize(("rate", "channels"), [(22050, 1), (RATE, 2)])
def test_joined_files_of_different_kinds(save, format, rate, channels):
    other = sndfile(format, samples=np.tile(speech()[:, None], channels), rate=rate)
    assert_refused(save(sndfile(format) + other), "change midway")


def test_a_video_with_no_sound(save):
    assert_refused(save(ffmpeg("mp4", None, picture=1)), "no sound")


ODD = {
    "WAV of an outdated size": lambda: wav_of_size(32000),
    "joined WAV": lambda: joined("WAV"),
    "understated FLAC": lambda: patched(sndfile("FLAC"), 22, struct.pack(">I", 9000)),
    "24 bits in 32": lambda: patched(sndfile("WAVEX", "PCM_32"), 38, b"\x18"),
    "big-endian WAV": lambda: sndfile("WAV", endian="BIG"),
    "ALAC in CAF": lambda: sndfile("CAF", "ALAC_16"),
    "streamed AIFF": lambda: ffmpeg("aiff", "pcm_s16be", piped=True),
    "streamed W64": lambda: ffmpeg("w64", "pcm_s16le", piped=True),
}


@pytest.mark.parametrize("start", [0, 0.25])
@pytest.mark.parametrize("name", ODD)
def test_an_odd_file_gives_every_sample_or_an_error(save, name, start):
    path = save(ODD[name]())
    with suppress(InputError):
        np.testing.assert_array_equal(stored(path, start)[:, 0], speech()[round(start * RATE) :])
    with suppress(InputError):
        assert audio_info(path).seconds == 4


@pytest.mark.parametrize(
    ("name", "decodes"),
    [("WAV", 0), ("FLAC", 0), ("GSM", 1), ("joined Vorbis", 1), ("browser WebM", 1)],
)
def test_all_the_segments_cost_one_decode_at_most(save, name, decodes, monkeypatch):
    path, calls, decode = save(encoded(name)), [], decoded._decode
    monkeypatch.setattr(decoded, "_decode", lambda decoder: calls.append(1) or decode(decoder))
    clips = [clip(path, tenth / 10, (tenth + 1) / 10) for tenth in range(40)]
    with ThreadPoolExecutor(8) as pool:
        lengths = {len(samples) for samples in pool.map(read_clip, clips, [RATE] * 40)}
    assert lengths == {RATE // 10} and len(calls) == decodes


def test_a_decoded_copy_does_not_outlive_its_file(save):
    path = save(encoded("Vorbis"))
    before = stored(path, 1, 2)
    path.write_bytes(sndfile("OGG", samples=-speech()))
    np.testing.assert_allclose(stored(path, 1, 2), -before, atol=0.02)


@pytest.mark.parametrize(("limit", "value"), [("MAX_COPIES", 2), ("MAX_BYTES", 600_000)])
def test_few_decoded_copies_are_kept(save, monkeypatch, limit, value):
    monkeypatch.setattr(decoded, limit, value)
    for _ in range(4):
        stored(save(encoded("GSM")), 1, 2)
    assert len(decoded._copies) == 2


def test_blocks_take_little_memory(save):
    path = save(sndfile("FLAC", samples=np.tile(speech(), 60)))
    tracemalloc.start()
    frames = sum(map(len, sample_blocks(clip(path))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames == 240 * RATE and peak < 2e6


def test_five_hours_without_a_length_are_refused_undecoded(save, monkeypatch):
    silent_packet = b"\xff\xe3\x18\xc0".ljust(72, b"\0")  # 72 ms at 8 kHz
    cluster = b"\x1f\x43\xb6\x75\xff\xe7\x81\0"
    block = b"\xa3\x86\x81\0\0\x80\x1b\x02"  # two empty Opus frames of 60 ms
    header = encoded("browser WebM").partition(cluster[:4])[0]
    # The track may state its packets' duration, in nanoseconds.
    stated, own = (b"\x23\xe3\x83\x84" + (ms * 10**6).to_bytes(4) for ms in (20, 120))
    webm = header.replace(stated, own) + cluster + block * 150_000
    monkeypatch.delattr(Decoder, "_gather")
    for data in (silent_packet * 250_000, webm):
        assert_refused(save(data), "pass the limit of 4 hours")


@pytest.fixture
def server():
    """A port on this machine, at which any connection waits to be noticed."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


PLAYLISTS = {
    "hls": "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{target}\n#EXT-X-ENDLIST\n",
    "m3u": "#EXTM3U\n{target}\n",
    "concat": "ffconcat version 1.0\nfile '{target}'\n",
    "dash": '<?xml version="1.0"?><MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="static" '
    'profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" mediaPresentationDuration="PT4S">'
    '<Period><AdaptationSet mimeType="audio/mp4"><Representation id="1" bandwidth="1">'
    "<BaseURL>{target}</BaseURL></Representation></AdaptationSet></Period></MPD>",
    "sdp": "v=0\no=- 0 0 IN IP4 127.0.0.1\ns=a\nc=IN IP4 127.0.0.1\nt=0 0\n"
    "m=audio {port} RTP/AVP 0\n",
}


@pytest.mark.parametrize("suffix", [".wav", ".m3u8"])
@pytest.mark.parametrize("target", ["other.aac", "{folder}/other.aac", "{address}/other.aac"])
@pytest.mark.parametrize("kind", PLAYLISTS)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, server, kind, target, suffix):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.aac").write_bytes(encoded("bare AAC"))
    port = server.getsockname()[1]
    target = target.format(folder=tmp_path, address=f"http://127.0.0.1:{port}")
    path = tmp_path / f"list{suffix}"
    path.write_text(PLAYLISTS[kind].format(target=target, port=port))
    with pytest.raises(InputError, match="not audio"):
        read_audio(path, RATE)
    with pytest.raises(BlockingIOError):
        server.accept()


def test_a_movie_that_refers_to_another_file(tmp_path, monkeypatch):
    """Its index names `other.m4a` as the home of its samples, by a Macintosh alias."""
    monkeypatch.chdir(tmp_path)
    data = encoded("M4A")
    (tmp_path / "other.m4a").write_bytes(data)
    alias = bytes(10) + bytes(28) + bytes(12) + b"\x09other.m4a".ljust(64, b"\0") + bytes(16)
    alias += struct.pack(">HH", 1, 1) + bytes(16) + b"\0\2\0\x0a/other.m4a\xff\xff\0\0"
    entry = data.rindex(b"url ") - 4
    movie = data[:entry] + struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    for name in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        box = movie.rindex(name) - 4
        size = struct.unpack_from(">I", movie, box)[0] + len(alias)
        movie = patched(movie, box, struct.pack(">I", size))
    path = tmp_path / "sound.wav"
    path.write_bytes(movie + data[entry + 12 :])
    with av.open(str(path), options={"enable_drefs": "1"}) as trusting:
        assert sum(frame.samples for frame in trusting.decode(audio=0)) >= 4 * 44100
    assert_refused(path, "damaged")


def test_reading_needs_neither_torch_nor_libsndfile():
    code = (
        "import sys, smp_speechbrain.dataio.audio; print({'torch', 'soundfile'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_real_odd_files(real_data):
    folder = real_data / "odd_files" / "audio"
    plain, paths = read_audio(folder / "plain.wav", 8000), sorted(folder.iterdir())
    assert len(paths) == 9
    for path in paths:
        samples = read_audio(path, 8000)
        lag, likeness = lag_and_likeness(samples, plain)
        assert likeness > 0.9
        assert lag >= 0 and 32000 + lag <= len(samples) < 32500
        assert audio_info(path).seconds == pytest.approx(len(samples) / 8000, abs=1e-3)
        np.testing.assert_array_equal(
            stored(path, 2, 3), np.split(stored(path), np.array([2, 3]) * audio_info(path).rate)[1]
        )
