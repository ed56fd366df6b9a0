"""Coverage-guided fuzz of the label, table and manifest parsers. Only InputError may escape them.

    pip install atheris
    python tools/fuzz.py -max_total_time=30

A finding is saved as crash-*; pass that file to run it again, and then make it a test.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np
import soundfile

with atheris.instrument_imports(include=["smp_speechbrain"]):
    from smp_speechbrain.corpora import hillenbrand_formants, speaker_corpus, vowel_corpus
    from smp_speechbrain.dataio.kaldi import read_data_dir, read_trials
    from smp_speechbrain.errors import InputError

HEADER = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
SHORT = HEADER + '0\n1\n<exists>\n1\n"IntervalTier"\n"v"\n0\n1\n2\n0\n.1\n"a"\n.1\n.2\n"e"\n'
LONG = HEADER + (
    'xmin = 0\nxmax = 1\ntiers? <exists>\nsize = 1\nitem []:\nitem [1]:\nclass = "IntervalTier"\n'
    'name = "v"\nxmin = 0\nxmax = 1\nintervals: size = 2\nintervals [1]:\nxmin = 0\nxmax = 0.1\n'
    'text = "a"\nintervals [2]:\nxmin = 0.1\nxmax = 0.2\ntext = "e"\n'
)
PHN = "0 800 iy\n800 -1 AA1\n"
KALDI = {
    "wav.scp": "a m01ae.wav\nb w01ae.wav\n",
    "segments": "a1 a 0 0.1\na2 a 0.1 -1\nb1 b 0 0.3\n",
    "utt2spk": "a1 A\na2 A\nb1 B\n",
}
JSON = (
    '{"a1": {"wav": {"file": "{data_root}/m01ae.wav", "start": 0, "stop": 800, "channel": 0, '
    '"seconds": [0, 0.1]}, "spk_id": "A", "overlap": true}, '
    '"b1": {"wav": "w01ae.wav", "spk_id": 2}}'
)
CSV = "ID,wav,start,stop,spk_id\na1,$data_root/m01ae.wav,0,800,A\nb1,w01ae.wav,,,B\n"
PROVENANCE = (
    '{"format": "smp_speechbrain corpus 1", "name": "a", "credit": "", "synthetic": false, '
    '"notes": ["a"], "origin": "", "choices": {}, "speaker_names": {}, '
    '"has_unknown_speakers": false}'
)
TIMES = "File Start\n" + "".join(f"{s}01{v} 10 90.5 50 50\n" for s in "mw" for v in ("ae", "iy"))

# Each target is a reader and a valid folder, whose first file is fuzzed.
TARGETS = [
    (vowel_corpus, {"m01ae.phn": PHN, "w01ae.phn": PHN}),
    (vowel_corpus, {"m01ae.TextGrid": SHORT, "w01ae.TextGrid": SHORT}),
    (vowel_corpus, {"m01ae.TextGrid": LONG, "w01ae.TextGrid": LONG}),
    (vowel_corpus, {"timedata.dat": TIMES}),
    (hillenbrand_formants, {"bigdata.dat": "m01ae" + " 1" * 29}),
    *((speaker_corpus, {name: KALDI[name]} | KALDI) for name in KALDI),
    (speaker_corpus, {"train.json": JSON}),
    (speaker_corpus, {"train.csv": CSV}),
    (speaker_corpus, {"corpus.json": PROVENANCE, "train.csv": CSV}),
    (speaker_corpus, {"utt2overlap": "a1 1\nb1 0\n"} | KALDI),
    (read_data_dir, {"feats.scp": "a feats.ark:2[0:1]\nb cat x |\n"}),
    (lambda folder: read_trials(folder / "trials"), {"trials": "a b target\nc d nontarget\n"}),
    (lambda folder: read_trials(folder / "trials"), {"trials": "1 a b\n0 c d\n"}),
]


def prepare(root: Path) -> None:
    """Write each target's folder, and a seed input for it."""
    rng = np.random.default_rng(0)
    (root / "seeds").mkdir()
    for index, (_, files) in enumerate(TARGETS):
        folder = root / str(index)
        folder.mkdir()
        for name in ("m01ae", "m01iy", "w01ae", "w01iy"):
            soundfile.write(folder / f"{name}.wav", rng.uniform(-0.5, 0.5, 3200), 8000)
        for name, text in files.items():
            (folder / name).write_text(text)
        (root / "seeds" / str(index)).write_bytes(
            bytes([index]) + files[next(iter(files))].encode()
        )


def run_one(root: Path, data: bytes) -> None:
    """The first byte picks the target, and the rest is its file."""
    index = data[0] % len(TARGETS) if data else 0
    read, files = TARGETS[index]
    (root / str(index) / next(iter(files))).write_bytes(data[1:])
    with contextlib.suppress(InputError):
        read(root / str(index))


if __name__ == "__main__":
    scratch = Path(tempfile.mkdtemp(prefix="smp-fuzz-"))  # libFuzzer exits without cleaning up
    prepare(scratch)
    replay = any(map(os.path.isfile, sys.argv[1:]))
    seeds = [] if replay else [str(scratch / "seeds")]
    atheris.Setup([*sys.argv, *seeds], lambda data: run_one(scratch, data))
    atheris.Fuzz()
