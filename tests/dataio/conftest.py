import shutil
import zlib

import numpy as np
import pytest
import soundfile


@pytest.fixture
def record():
    """Writes noise that differs with the file's name and folder."""

    def write(path, seconds=0.4, rate=16000):
        path.parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(zlib.crc32(str(path).encode()))
        soundfile.write(path, rng.uniform(-0.3, 0.3, round(seconds * rate)), rate)
        return path

    return write


@pytest.fixture
def timit(synthetic_corpus, tmp_path):
    """A copy of the synthetic corpus that passes for TIMIT."""
    ignore = shutil.ignore_patterns("*.json", "*.WRD", "*.TXT", "*.TSV")
    return shutil.copytree(synthetic_corpus, tmp_path / "TIMIT", ignore=ignore)


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "unsorted": lambda text: "".join(reversed(text.splitlines(keepends=True))),
    "no last newline": str.rstrip,
}


@pytest.fixture(params=RESAVED)
def resave(request):
    """Saves a table again as another editor would."""
    return lambda path: path.write_bytes(RESAVED[request.param](path.read_text()).encode())
