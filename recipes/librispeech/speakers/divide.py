"""Divides a LibriSpeech subset into the Kaldi data directories train/, test/ and same/.

    python divide.py LibriSpeech/test-other librispeech_other

Each speaker enrols on one chapter. test/ holds two-second segments of their other chapters, and
same/ holds such segments of that chapter. README.md has the protocol.
"""

import argparse
import sys
from itertools import groupby
from pathlib import Path

import numpy as np

from smp_speechbrain import InputError
from smp_speechbrain.corpora.librispeech import librispeech_recordings
from smp_speechbrain.dataio.audio import audio_info
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.dataio.speechocean import read_raw

SEGMENT_SECONDS = 2
LEAST_CHAPTER_SECONDS = 40
ENROL_SECONDS, SAME_SECONDS, TEST_SECONDS = 20, 12, 32
SPEECH_RANGE_DB = 25
FRAMES_A_SECOND = 100


def duration(recording):
    return audio_info(recording.path).seconds


def taken(recordings, seconds):
    """(recording, its first so many seconds), in whole segments, until there are `seconds`."""
    stretches = []
    for recording in recordings:
        length = int(min(duration(recording), seconds) // SEGMENT_SECONDS * SEGMENT_SECONDS)
        if length:
            stretches.append((recording, length))
            seconds -= length
    return stretches


def spoken_segments(stretches):
    """(recording, start, end) of the segments in which at least half of the frames are loud."""
    for recording, seconds in stretches:
        rate, samples = read_raw(recording.path)
        frames = samples[: seconds * rate].reshape(seconds * FRAMES_A_SECOND, -1)
        power = np.square(frames).mean(1)
        is_loud = power >= power.max() * 10 ** (-SPEECH_RANGE_DB / 10)
        loud_shares = is_loud.reshape(-1, SEGMENT_SECONDS * FRAMES_A_SECOND).mean(1)
        for number in np.flatnonzero(loud_shares >= 0.5):
            yield recording, number * SEGMENT_SECONDS, (number + 1) * SEGMENT_SECONDS


def divided(recordings):
    """Each side's list of (recording, start, end)."""
    sides = {"train": [], "test": [], "same": []}
    for _, own in groupby(recordings, lambda recording: recording.speaker):
        chapters = [list(found) for _, found in groupby(own, lambda recording: recording.chapter)]
        long = [own for own in chapters if sum(map(duration, own)) >= LEAST_CHAPTER_SECONDS]
        if not long:
            continue
        enrolment = taken(long[0], ENROL_SECONDS)
        sides["train"] += [(recording, 0, seconds) for recording, seconds in enrolment]
        unused = [recording for recording in long[0] if recording not in dict(enrolment)]
        sides["same"] += spoken_segments(taken(reversed(unused), SAME_SECONDS))
        others = [chapter for chapter in chapters if chapter is not long[0]]
        for chapter in others:
            sides["test"] += spoken_segments(taken(chapter, TEST_SECONDS / len(others)))
    return sides


def divide(subset_folder, output_folder):
    sides, outputs = divided(librispeech_recordings(subset_folder)), Outputs("divide")
    if not all(sides.values()):
        raise InputError(f"{subset_folder}: needs speakers with two chapters, one of them of 40 s.")
    for side, segments in sides.items():
        tables = {"wav.scp": set(), "segments": set(), "utt2spk": set()}
        for recording, start, end in segments:
            name = recording.path.stem
            tables["wav.scp"].add(f"{name} {recording.path}\n")
            tables["segments"].add(f"{name}-{start:02d} {name} {start} {end}\n")
            tables["utt2spk"].add(f"{name}-{start:02d} {recording.speaker}\n")
        for table, lines in tables.items():
            outputs.write_text(output_folder / side / table, "".join(sorted(lines)))
        print(f"{side}: {len(segments)} segments")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("subset_folder", type=Path, help="such as LibriSpeech/test-other")
    parser.add_argument("output_folder", type=Path)
    try:
        divide(**vars(parser.parse_args()))
    except InputError as error:
        sys.exit(f"divide.py: {error}")
