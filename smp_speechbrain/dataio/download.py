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
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from smp_speechbrain.dataio.atomic import write_text
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.speechocean import build_speechocean125, read_raw
from smp_speechbrain.errors import InputError

MAX_ARCHIVE_BYTES = 4 * 10**9  # for a download, and again for all that is unpacked from it
MAX_MEMBER_BYTES = 300 * 10**6
_MAX_NESTING = 2  # Hillenbrand's recordings are zips in a zip in the repository's zip
_COMPLETE = ".complete"
ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)
RETRY = Retry(total=4, backoff_factor=0.5, status_forcelist=(408, 429, 500, 502, 503, 504))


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
        "https://github.com/santiagobarreda/hillenbrand_et_al_1995/archive/6dd44de.zip",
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
    supplied = Path(folder, f"{name}.archive")  # the user's own copy, which is never deleted
    fetched, staging = Path(folder, f"{name}.partial"), Path(folder, f".{name}.unpacking")
    with FileLock(Path(folder, f".{name}.lock")):
        if (target / _COMPLETE).exists():  # another process held the lock
            return target
        if target.exists():
            raise InputError(f"{target}: exists, but is not a finished download. Move it away.")
        archive = supplied if supplied.exists() else _fetch(source.url, fetched, supplied)
        origin, remedy = (
            (supplied, "Move it away, and run again to fetch it")
            if archive == supplied
            else (source.url, "Run again to fetch it afresh")
        )
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            _unpack(archive, source.members, staging)
        except ARCHIVE_ERRORS as error:
            fetched.unlink(missing_ok=True)
            raise InputError(
                f"{origin}: is not the expected archive ({error}). {remedy}."
            ) from None
        if name == "speechocean125":
            build_speechocean125(staging, staging / "official.scp")
        is_expected = content_digest(staging) == source.digest
        if is_expected:
            write_text(staging / _COMPLETE, source.digest)
        kept = staging.rename(target if is_expected else _unused_name(target, ".unverified"))
        fetched.unlink(missing_ok=True)
        if not is_expected:
            raise InputError(
                f"{origin}: its content is not the expected {name}, so results may differ from "
                f"the documented ones. {remedy}, or check and use {kept}."
            )
    return target


def content_digest(folder: Path) -> str:
    """SHA-256 of names, samples and words: blind to containers, line ends and hidden files."""
    contents = []
    for path in filter(Path.is_file, folder.rglob("[!.]*")):
        name, data = path.relative_to(folder).as_posix(), path.read_bytes()
        if path.suffix in (".wav", ".flac"):
            name = name.removesuffix(path.suffix)
            try:
                rate, samples = read_raw(path)
                data = f"{rate} ".encode() + (samples * 2**15).astype("<i2").tobytes()
            except InputError:
                data = b"unreadable"
        else:
            data = b" ".join(data.split())
        contents.append(f"{name} {hashlib.sha256(data).hexdigest()}\n")
    return hashlib.sha256("".join(sorted(contents)).encode()).hexdigest()


def _unused_name(target: Path, suffix: str) -> Path:
    """An earlier folder of that name may be in use by now."""
    names = (target.with_suffix(f"{suffix}{number if number > 1 else ''}") for number in count(1))
    return next(name for name in names if not name.exists())


def _fetch(url: str, partial: Path, supplied: Path) -> Path:
    """Download to `partial`, continuing from an earlier attempt if the server can."""
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=RETRY))
            with session.get(url, headers=headers, stream=True, timeout=60) as response:
                if not (have and response.status_code == 416):  # 416: nothing is left to send
                    response.raise_for_status()
                    _save(response, partial, have if response.status_code == 206 else 0)
    except requests.RequestException as error:
        raise InputError(
            f"{url}: the download failed ({error}). Run again to resume, or fetch it yourself "
            f"and save it as {supplied}."
        ) from None
    return partial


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
    with archive.open("rb") as file:
        for name, stream in _members(file, _MAX_NESTING):
            for pattern, template in members.items():
                if match := re.search(rf"(?:^|/){pattern}\Z", name.lower()):
                    path = folder / match.expand(template)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    written += path.write_bytes(_read(stream))
            if written > MAX_ARCHIVE_BYTES:
                raise EOFError("it unpacks to far more than the corpus")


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
