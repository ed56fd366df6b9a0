"""A seeded synthetic corpus of any size, in TIMIT's layout."""

import io
import json
import re
import shutil
from itertools import pairwise
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import soundfile
from filelock import FileLock
from tqdm import tqdm

from smp_speechbrain.dataio import synthesiser
from smp_speechbrain.dataio.atomic import write_text
from smp_speechbrain.dataio.audio import MAX_SAMPLE_RATE
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.dataio.synthetic_files import (
    FORMANTS,
    SYNTHETIC_MARKER,
    read_marker,
    synthetic_formants,
)
from smp_speechbrain.dataio.tokens import token_id
from smp_speechbrain.errors import InputError

__all__ = ["FORMANTS", "synthetic_formants", "write_corpus"]

VERSION = 2  # raise it when the same arguments give other audio
_OWN_FILE = re.compile(rf"\w+/DR\d/[FM][A-Z]{{3}}\d/(S[AIX]\d+\.(WAV|PHN|WRD|TXT)|{FORMANTS})")
_LIMITS = {
    "n_speakers": (1, 10 * 26**3),
    "n_sentences": (1, 10_000),
    "seed": (0, 2**64),
    "sample_rate": (8000, MAX_SAMPLE_RATE),
    "seconds": (0.5, 600),
}


def write_corpus(
    folder: PathLike,
    n_speakers: int = 24,
    n_sentences: int = 10,
    seed: int = 0,
    sample_rate: int = 16000,
    seconds: float = 3.0,
    overwrite: bool = False,
) -> Path:
    """Write the corpus, or finish it, and return its folder. A quarter of the speakers are TEST.

    An earlier synthetic corpus with other arguments is replaced, unless someone has changed or
    added files in it; `overwrite` replaces it even so. A folder with other content is refused.
    """
    folder = Path(folder)
    values = (n_speakers, n_sentences, seed, sample_rate, seconds)
    settings = {"version": VERSION, **dict(zip(_LIMITS, values, strict=True))}
    for name, (low, high) in _LIMITS.items():
        if not low <= settings[name] <= high:
            raise InputError(f"{name} is {settings[name]}. Choose between {low} and {high}.")
    marker = folder / SYNTHETIC_MARKER
    if read_marker(marker) == {**settings, "complete": True}:
        return folder
    if folder.is_file() or (any(folder.glob("[!.]*")) and not marker.exists()):
        raise InputError(f"{folder}: already holds other files. Give a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if {**read_marker(marker), "complete": False} != {**settings, "complete": False}:
            if not overwrite:
                _require_untouched(folder)
            write_text(marker, "{}")  # ours, but none of it is valid
            for side in filter(Path.exists, (folder / "TRAIN", folder / "TEST")):
                shutil.rmtree(side)
            write_text(marker, json.dumps(settings))
        for index in tqdm(range(n_speakers), "Synthesising", unit="speaker", disable=None):
            _write_speaker(folder, index, n_sentences, seed, sample_rate, seconds)
        write_text(marker, json.dumps({**settings, "complete": True}))
    return folder


def _require_untouched(root: Path) -> None:
    """Refuse files that we did not write, and those changed after their speaker was finished.

    There are too many files for a receipt each, so this goes by names and times.
    """
    for path in sorted(
        path for side in ("TRAIN", "TEST") for path in root.glob(f"{side}/**/[!.]*")
    ):
        if path.is_dir():
            continue
        last = path.with_name(FORMANTS)
        finished = last if last.exists() and path != last else root / SYNTHETIC_MARKER
        is_settled = last.exists() and (path != last or read_marker(finished).get("complete"))
        if not _OWN_FILE.fullmatch(path.relative_to(root).as_posix()):
            raise Outputs("synthesise").refusal(path, "was added to the synthetic corpus")
        if is_settled and path.stat().st_mtime_ns > finished.stat().st_mtime_ns:
            raise Outputs("synthesise").refusal(path, "has been changed since it was written")


def _write_speaker(
    root: Path, index: int, n_sentences: int, seed: int, sample_rate: int, seconds: float
) -> None:
    female = (index + index // 4) % 2 == 0  # both sexes on both sides
    initials = "".join(ascii_uppercase[index // 10 // 26**place % 26] for place in (2, 1, 0))
    speaker = f"{'F' if female else 'M'}{initials}{index % 10}"
    folder = root / ("TEST" if index % 4 == 1 else "TRAIN") / f"DR{index // 4 % 8 + 1}" / speaker
    if (folder / FORMANTS).exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng([seed, index])
    voice = synthesiser.draw_voice(rng, female, sample_rate)
    hop = synthesiser.frame_samples(sample_rate)
    rows = []
    for sentence in _sentence_names(index, n_sentences):
        segments = synthesiser.draw_sentence(rng, voice, round(seconds * sample_rate / hop))
        wav = io.BytesIO()  # so that a full disk is an OSError
        samples = synthesiser.render(rng, voice, segments, sample_rate)
        soundfile.write(wav, samples, sample_rate, "PCM_16", format="WAV")
        (folder / f"{sentence}.WAV").write_bytes(wav.getbuffer())
        for suffix, spans in _transcriptions(segments).items():
            text = "".join(f"{hop * start} {hop * end} {name}\n" for start, end, name in spans)
            (folder / f"{sentence}.{suffix}").write_bytes(text.encode())
        for name, start, _, phone in segments:
            if name in synthesiser.VOWELS:
                id = token_id(f"{speaker}-{sentence}".lower(), hop * start / sample_rate)
                rows.append("\t".join([id, *(f"{hz:.1f}" for hz in phone.tract)]) + "\n")
    write_text(folder / FORMANTS, "".join(rows))


def _sentence_names(speaker_index: int, count: int) -> list[str]:
    """SA, SI and SX as 2 to 3 to 5. As in TIMIT, SA and SX names recur between speakers."""
    n_sa, n_si = count // 5, round(0.3 * count)
    n_sx = count - n_sa - n_si
    return [
        *(f"SA{1 + k}" for k in range(n_sa)),
        *(f"SI{500 + speaker_index * n_si + k}" for k in range(n_si)),
        *(f"SX{100 + speaker_index % 7 * n_sx + k}" for k in range(n_sx)),
    ]


def _transcriptions(segments: list[synthesiser.Segment]) -> dict[str, list[tuple[int, int, str]]]:
    """Phones, words (one a syllable) and the sentence, in frames."""
    words = [
        (onset.start, vowel.end, onset.name + vowel.name)
        for onset, vowel in pairwise(segments)
        if vowel.name in synthesiser.VOWELS
    ]
    return {
        "PHN": [(s.start, s.end, s.name) for s in segments],
        "WRD": words,
        "TXT": [(0, segments[-1].end, " ".join(word for _, _, word in words).capitalize() + ".")],
    }
