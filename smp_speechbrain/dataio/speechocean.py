"""speechocean125: a speaker-identification task cut from speechocean762's training half."""

import shutil
from pathlib import Path

import numpy as np

from smp_speechbrain.dataio.atomic import write_text
from smp_speechbrain.dataio.audio import audio_info, sample_blocks
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.files import read_lines

N_SENTENCES = 6  # each speaker's first six train, and the last six test
SPEECH_RANGE_DB = 25
FRAMES_A_SECOND = 100


def build_speechocean125(folder: Path, official_scp: Path) -> None:
    """Turn `audio/sNNNN/*.wav` into data directories with relative paths, and drop the rest."""
    official = {line.split()[0] for _, line in read_lines(official_scp)}
    official_scp.unlink()
    names = ("train/wav.scp", "train/utt2spk", "test/wav.scp", "test/utt2spk", "test/segments")
    tables: dict[str, list[str]] = {name: [] for name in names}
    for speaker in sorted(folder.glob("audio/*")):
        paths = sorted(path for path in speaker.iterdir() if path.stem in official)
        if not paths:
            shutil.rmtree(speaker)
            continue
        train, test = paths[:N_SENTENCES], paths[-N_SENTENCES:]
        for path in set(speaker.iterdir()) - {*train, *test}:
            path.unlink()
        for path in train + test:
            recording = f"{speaker.name}-{path.stem}"
            scp_line = f"{recording} {path.relative_to(folder).as_posix()}"
            if path in train:
                tables["train/wav.scp"].append(scp_line)
                tables["train/utt2spk"].append(f"{recording} {speaker.name}")
            elif starts := whole_seconds(path):
                tables["test/wav.scp"].append(scp_line)
                for frame in starts:
                    key, start = f"{recording}-{frame:04d}", frame / FRAMES_A_SECOND
                    tables["test/segments"].append(f"{key} {recording} {start:.2f} {start + 1:.2f}")
                    tables["test/utt2spk"].append(f"{key} {speaker.name}")
    for name, lines in tables.items():
        write_text(folder / name, "".join(f"{line}\n" for line in lines))


def whole_seconds(path: Path) -> range:
    """The first frame of each whole second between the first and last loud 10 ms frame."""
    rate, samples = read_raw(path)  # the protocol measures power with the mean left in
    hop = rate // FRAMES_A_SECOND
    power = np.mean(samples[: len(samples) // hop * hop].reshape(-1, hop) ** 2, axis=1)
    loud = np.flatnonzero(power >= power.max() * 10 ** (-SPEECH_RANGE_DB / 10))
    return range(loud[0], loud[-1] + 2 - FRAMES_A_SECOND, FRAMES_A_SECOND)


def read_raw(path: Path) -> tuple[int, np.ndarray]:
    """A file's rate and its samples [time, channels], just as they are stored."""
    blocks = sample_blocks(Clip("", str(path), "", ""))
    return audio_info(path).rate, np.concatenate(list(blocks), dtype=float)
