"""The last recordings that were decoded whole, because seeking in them is not exact."""

import tempfile
import threading
from collections.abc import Hashable

import numpy as np

from smp_speechbrain.dataio.decoder import Decoder
from smp_speechbrain.dataio.headers import Unreadable

MAX_COPIES = 64  # each holds a file open
MAX_BYTES = 4 * 10**9  # of all the copies; the one last used stays whatever its size

_copies: dict[Hashable, np.ndarray] = {}  # the last used comes last
_lock = threading.Lock()


def decoded_copy(key: Hashable, decoder: Decoder) -> np.ndarray:
    """The recording's samples [frames, channels], kept in a temporary file to spare memory."""
    with _lock:
        samples = _copies[key] = _copies.pop(key) if key in _copies else _decode(decoder)
        while len(_copies) > 1 and (
            len(_copies) > MAX_COPIES or sum(copy.nbytes for copy in _copies.values()) > MAX_BYTES
        ):
            del _copies[next(iter(_copies))]
        return samples


def _decode(decoder: Decoder) -> np.ndarray:
    try:
        with tempfile.TemporaryFile(prefix="smp-audio-") as file:
            file.writelines(block.data for block in decoder.blocks())
            file.flush()
            return np.memmap(file, np.float32, "r").reshape(-1, decoder.channels)
    except OSError as error:
        raise Unreadable(
            f"its decoded copy cannot be written ({error.strerror}). "
            "Set TMPDIR to a folder with more room, or convert it to FLAC."
        ) from None
