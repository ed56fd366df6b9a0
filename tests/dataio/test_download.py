import io
import tarfile
import threading
import zipfile
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import soundfile

from smp_speechbrain.corpora import speaker_corpus
from smp_speechbrain.dataio import download
from smp_speechbrain.dataio.download import content_digest, download_corpus
from smp_speechbrain.errors import InputError


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers["Range"]
        server.asked.append(asked)
        if server.failures:
            server.failures -= 1
            return self.send_error(503)
        start = int(asked[6:-1]) if asked and server.ranges else 0
        self.send_response(416 if start >= len(server.body) else 206 if start else 200)
        self.send_header("Content-Length", len(server.body) - start)
        self.end_headers()
        self.wfile.write(server.body[start : server.cut])

    def log_message(self, *args):
        pass


@pytest.fixture
def serve(monkeypatch):
    """Serves bytes on loopback as a corpus. No other address is left in the table."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.ranges, server.cut, server.failures = [], True, None, 0
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    sources = download.SOURCES
    monkeypatch.setattr(download, "SOURCES", {})
    monkeypatch.setattr(download, "RETRY", download.RETRY.new(backoff_factor=0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name, body, digest=None):
        server.body = body
        download.SOURCES[name] = sources[name]._replace(
            url=f"http://127.0.0.1:{server.server_port}/", digest=digest or sources[name].digest
        )
        return server

    yield publish
    server.shutdown()
    server.server_close()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.fixture
def server(serve, record, tmp_path):
    wav = record(tmp_path / "expected/wav/m01ae.wav", 8).read_bytes()
    (tmp_path / "expected/timedata.dat").write_text("m01ae 1 2 3 4\n")
    inner = {"men.zip": zipped({"M01AE.WAV": wav}), "../../timedata.dat": "m01ae  1 2 3 4\r\n"}
    body = zipped({"repo/all.zip": zipped(inner), "../outside.txt": "x", "._all.zip": "x"})
    return serve("hillenbrand", body, content_digest(tmp_path / "expected"))


def test_only_the_corpus_is_unpacked_and_only_once(server, tmp_path):
    for _ in range(2):
        assert download_corpus("hillenbrand", tmp_path / "d") == tmp_path / "d/hillenbrand"
    written = {p.relative_to(tmp_path).as_posix() for p in tmp_path.rglob("[!.]*.*")}
    assert {name for name in written if not name.startswith("expected")} == {
        "d/hillenbrand/timedata.dat",
        "d/hillenbrand/wav/m01ae.wav",
    }
    assert server.asked == [None]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes(server, tmp_path, ranges):
    server.cut, server.ranges = 2**17, ranges
    with pytest.raises(InputError, match="Run again to resume"):
        download_corpus("hillenbrand", tmp_path)
    server.cut = None
    assert (download_corpus("hillenbrand", tmp_path) / "wav/m01ae.wav").exists()
    assert server.asked == [None, f"bytes={2**17}-"]


def test_a_download_stopped_after_its_last_byte(server, tmp_path):
    (tmp_path / "hillenbrand.partial").write_bytes(server.body)
    assert (download_corpus("hillenbrand", tmp_path) / "wav/m01ae.wav").exists()


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b"<html>", "not the expected archive"), (zipped({"m01ae.wav": "x"}), "content is not")],
    ids=["page", "other audio"],
)
def test_wrong_content_is_refused_and_not_kept_for_the_retry(server, tmp_path, body, cause):
    good, server.body = server.body, body
    with pytest.raises(InputError, match=cause):
        download_corpus("hillenbrand", tmp_path)
    assert not (tmp_path / "hillenbrand").exists()
    server.body = good
    assert (download_corpus("hillenbrand", tmp_path) / "timedata.dat").exists()


def test_a_busy_server_is_asked_again(server, tmp_path):
    server.failures = 2
    assert (download_corpus("hillenbrand", tmp_path) / "wav/m01ae.wav").exists()
    assert len(server.asked) == 3


def test_github_archives_are_pinned_to_a_commit():
    urls = {name: source.url for name, source in download.SOURCES.items()}
    assert urls["hillenbrand"].endswith("/6dd44de.zip") and "/26eb9aa" in urls["fsdd"]


@pytest.mark.parametrize("good", [True, False])
def test_an_archive_that_the_user_fetched_is_kept(server, tmp_path, good):
    body = server.body if good else b"<html>"
    (tmp_path / "hillenbrand.archive").write_bytes(body)
    with nullcontext() if good else pytest.raises(InputError, match="Move it away"):
        download_corpus("hillenbrand", tmp_path)
    assert (tmp_path / "hillenbrand.archive").read_bytes() == body and not server.asked


def test_an_unverified_copy_in_use_is_kept(server, tmp_path):
    server.body = zipped({"m01ae.wav": "x"})
    for _ in range(2):
        with pytest.raises(InputError, match="content is not"):
            download_corpus("hillenbrand", tmp_path)
        with (tmp_path / "hillenbrand.unverified/notes").open("a") as file:
            file.write("mine")
    assert (tmp_path / "hillenbrand.unverified/notes").read_text() == "minemine"


def test_a_users_folder_is_left_alone(server, tmp_path):
    (tmp_path / "hillenbrand").mkdir()
    with pytest.raises(InputError, match="Move it away"):
        download_corpus("hillenbrand", tmp_path)


def test_speechocean_is_cut_into_whole_seconds(serve, tmp_path):
    buffer, rng = io.BytesIO(), np.random.default_rng(0)
    names = [f"SPEAKER000{s}/000{s}{k:05d}" for s in (1, 2, 3) for k in range(13)]
    members = {"train/wav.scp": "".join(f"{n[-9:]}\tWAVE/{n}.WAV\n" for n in names[:26]).encode()}
    for name in names:
        wav = io.BytesIO()
        level = np.repeat([0.001, 0.1, 0.001], [1000, 8000, 1000])
        soundfile.write(wav, level * rng.normal(size=10000), 4000, format="WAV")
        members[f"WAVE/{name}.WAV"] = wav.getvalue()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=0) as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(f"speechocean762/{name}")
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    serve("speechocean125", buffer.getvalue())
    with pytest.raises(InputError, match="content is not"):
        download_corpus("speechocean125", tmp_path)
    (split,) = speaker_corpus(tmp_path / "speechocean125.unverified").splits
    assert [clip.id for clip in split.train] == [
        f"s000{s}-000{s}{k:05d}" for s in (1, 2) for k in range(6)
    ]
    assert [(c.id, c.start, c.end) for c in split.test[:2]] == [
        ("s0001-000100007-0025", 0.25, 1.25),
        ("s0001-000100007-0125", 1.25, 2.25),
    ]


@pytest.mark.parametrize("name", ["timit_sample", "hillenbrand", "fsdd"])
def test_real_corpora_match_their_digests(serve, real_data, tmp_path, name):
    paths = filter(lambda path: path.is_file(), (real_data / name).rglob("*"))
    serve(name, zipped({str(path.relative_to(real_data)): path.read_bytes() for path in paths}))
    downloaded = speaker_corpus(download_corpus(name, tmp_path))
    assert downloaded.name == name
