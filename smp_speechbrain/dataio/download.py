"""Fetches the open corpora: resumably, verified, and marked when complete."""

import gzip
import hashlib
import io
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import requests
import soundfile
from filelock import FileLock
from tqdm import tqdm

from smp_speechbrain.dataio.atomic import write_text
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.speechocean import build_speechocean125
from smp_speechbrain.errors import InputError

MAX_ARCHIVE_BYTES = 4 * 10**9  # for a download, and again for all that is unpacked from it
MAX_MEMBER_BYTES = 300 * 10**6
_MAX_NESTING = 2  # Hillenbrand's recordings are zips in a zip in the repository's zip
_COMPLETE = ".complete"


class Source(NamedTuple):
    """Where a corpus is, and the `content_digest` of its finished folder.

    `members` maps a pattern for the end of a member's path to the name that it is saved under.
    Names are built only from these patterns' groups, so no archive can write outside the folder.
    """

    url: str
    members: dict[str, str]
    digest: str


# The digests come from copies of the corpora. The addresses themselves are untested.
SOURCES = {
    "timit_sample": Source(
        "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/timit.zip",
        {r"(dr\d-[a-z]{4}\d/s[aix]\d+\.(?:wav|phn|wrd|txt))": r"\1"},
        "6956d621e2091e36290f9a0a18c29a60874f45cd271581d3b4ef8de84e3503c6",
    ),
    "hillenbrand": Source(
        "https://github.com/santiagobarreda/hillenbrand_et_al_1995/archive/HEAD.zip",
        {r"([mwbg]\d\d[a-z]{2}\.wav)": r"wav/\1", r"((?:time|big|id|vow)data\.dat)": r"\1"},
        "ef8b41dbd5706279393b470866c55191baf220be68fb5caeed9da8d5ce55e9dd",
    ),
    "fsdd": Source(
        "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/"
        "26eb9aaf76e81b692f806f9140c2d2777410d7a1.zip",
        {r"(recordings/\d_[a-z]+_\d+\.wav)": r"\1"},
        "5257bf1e6cea15e266d89cb6b39147319945dcf29beab927c5e0ff8260021ca2",
    ),
    "speechocean125": Source(
        "https://www.openslr.org/resources/101/speechocean762.tar.gz",
        {r"speaker(\d{4}/\d{9}\.wav)": r"audio/s\1", r"train/wav\.scp": "official.scp"},
        "64c5ce559c03b2a8e30d1be59e0745becbf01e23a1a2ae2941c6619f67e8499c",
    ),
}


def download_corpus(name: str, folder: PathLike) -> Path:
    """Fetch a corpus into `folder/name`, unless it is there already, and return that folder."""
    if name not in SOURCES:
        raise InputError(f"Unknown corpus {name!r}. Choose one of: {', '.join(SOURCES)}.")
    source, target = SOURCES[name], Path(folder, name)
    if (target / _COMPLETE).exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    archive, staging = Path(folder, f"{name}.archive"), Path(folder, f"{name}.unverified")
    with FileLock(Path(folder, f".{name}.lock")):
        if (target / _COMPLETE).exists():  # another process held the lock
            return target
        if target.exists():
            raise InputError(f"{target}: exists, but is not a finished download. Move it away.")
        if not archive.exists():
            _fetch(source.url, archive)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        _unpack(archive, source.members, staging)
        if name == "speechocean125":
            build_speechocean125(staging, staging / "official.scp")
        if content_digest(staging) != source.digest:
            archive.unlink()
            raise InputError(
                f"{source.url}: its content is not the expected {name}, so results may differ "
                f"from the documented ones. Run again to fetch it afresh, or check and use "
                f"{staging}."
            )
        write_text(staging / _COMPLETE, source.digest)
        staging.rename(target)
        archive.unlink()
    return target


def content_digest(folder: Path) -> str:
    """SHA-256 of names, samples and words: blind to containers, line ends and hidden files."""
    contents = []
    for path in filter(Path.is_file, folder.rglob("[!.]*")):
        name, data = path.relative_to(folder).as_posix(), path.read_bytes()
        if path.suffix in (".wav", ".flac"):
            name = name.removesuffix(path.suffix)
            try:
                samples, rate = soundfile.read(io.BytesIO(data), dtype="int16")
                data = f"{rate} ".encode() + np.asarray(samples, "<i2").tobytes()
            except soundfile.LibsndfileError:
                data = b"unreadable"
        else:
            data = b" ".join(data.split())
        contents.append(f"{name} {hashlib.sha256(data).hexdigest()}\n")
    return hashlib.sha256("".join(sorted(contents)).encode()).hexdigest()


def _fetch(url: str, archive: Path) -> None:
    """Download to `archive`, continuing from an earlier attempt if the server can."""
    partial = archive.with_suffix(".partial")
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with requests.get(url, headers=headers, stream=True, timeout=60) as response:
            if not (have and response.status_code == 416):  # 416: nothing is left to send
                response.raise_for_status()
                _save(response, partial, have if response.status_code == 206 else 0)
    except requests.RequestException as error:
        raise InputError(
            f"{url}: the download failed ({error}). Run again to resume, or fetch it yourself "
            f"and save it as {archive}."
        ) from None
    partial.replace(archive)


def _save(response: requests.Response, partial: Path, have: int) -> None:
    total = have + int(response.headers.get("Content-Length", 0))
    bar = tqdm(
        desc=partial.stem, total=total, initial=have, unit="B", unit_scale=True, disable=None
    )
    with bar, partial.open("ab" if have else "wb") as file:
        for chunk in response.iter_content(1 << 16):
            bar.update(file.write(chunk))
            if file.tell() > MAX_ARCHIVE_BYTES:
                raise InputError(f"{response.url}: is far larger than the corpus. Check it.")


def _unpack(archive: Path, members: dict[str, str], folder: Path) -> None:
    written = 0
    try:
        with archive.open("rb") as file:
            for name, stream in _members(file, _MAX_NESTING):
                for pattern, template in members.items():
                    if match := re.search(rf"(?:^|/){pattern}\Z", name.lower()):
                        path = folder / match.expand(template)
                        path.parent.mkdir(parents=True, exist_ok=True)
                        written += path.write_bytes(_read(stream))
                if written > MAX_ARCHIVE_BYTES:
                    raise EOFError("it unpacks to far more than the corpus")
    except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        archive.unlink()
        raise InputError(
            f"{archive}: was not the expected archive ({error}), and has been removed. "
            "Run again to fetch it afresh."
        ) from None


def _members(file: IO[bytes], nesting: int) -> Iterator[tuple[str, IO[bytes]]]:
    """The regular files of a tar.gz or zip, and of zips within a zip."""
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    if not is_zip:
        with tarfile.open(fileobj=file, mode="r:gz") as tar:
            for member in tar:
                if member.isfile() and (stream := tar.extractfile(member)):
                    yield member.name, stream
        return
    with zipfile.ZipFile(file) as zipped:
        for name in zipped.namelist():
            with zipped.open(name) as stream:
                if nesting and re.search(r"(^|/)[^./][^/]*\.zip$", name.lower()):
                    yield from _members(io.BytesIO(_read(stream)), nesting - 1)
                else:
                    yield name, stream


def _read(stream: IO[bytes]) -> bytes:
    data = stream.read(MAX_MEMBER_BYTES + 1)
    if len(data) > MAX_MEMBER_BYTES:
        raise EOFError("a member is far too large")
    return data
