"""Finds the phones of a LibriSpeech subset by forced alignment with PocketSphinx.

    python align.py LibriSpeech/dev-clean aligned

It writes aligned/SPEAKER/UTTERANCE.phn, each beside a link to its recording. The boundaries are
model-labelled. A recording with a word that the dictionary lacks is left out. A second run goes on
where the first one stopped.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from tqdm import tqdm

from smp_speechbrain import InputError
from smp_speechbrain.corpora.librispeech import transcribed_recordings
from smp_speechbrain.dataio.atomic import write_bytes
from smp_speechbrain.dataio.audio import read_audio

SAMPLE_RATE = 16000
SAMPLES_A_FRAME = 160
# PocketSphinx counts a frame from the start of its 25.6 ms window. Its middle 10 ms start here.
FRAME_OFFSET = 125


def phone_rows(decoder, samples, words):
    """`START END PHONE` rows, in samples. One pass finds the words, and a second the phones."""
    pcm = (samples * 32767).round().clip(-32768, 32767).astype(np.int16).tobytes()

    def decode():
        decoder.start_utt()
        decoder.process_raw(pcm, full_utt=True)
        decoder.end_utt()

    decoder.set_align_text(" ".join(words))
    decode()
    decoder.set_alignment()
    decode()
    rows = []
    for word in decoder.get_alignment():
        for phone in word:
            start = phone.start * SAMPLES_A_FRAME + FRAME_OFFSET
            end = min(start + phone.duration * SAMPLES_A_FRAME, len(samples))
            rows.append(f"{start} {end} {phone.name.lower()}\n")
    return rows


def align(subset_folder, output_folder):
    try:
        from pocketsphinx import Decoder
    except ImportError:
        raise InputError("Alignment needs PocketSphinx: pip install pocketsphinx") from None

    decoder = Decoder(samprate=SAMPLE_RATE, lm=None, bestpath=False, loglevel="FATAL")
    recordings, n_unknown, n_failed = transcribed_recordings(subset_folder), 0, 0
    for recording in tqdm(recordings, unit="recording", disable=None):
        link = output_folder / recording.speaker / recording.path.name
        if link.with_suffix(".phn").exists():
            continue
        words = recording.text.lower().split()
        if not all(map(decoder.lookup_word, words)):
            n_unknown += 1
            continue
        try:
            rows = phone_rows(decoder, read_audio(recording.path, SAMPLE_RATE), words)
        except RuntimeError:  # no path through the transcript survived the beam
            n_failed += 1
            continue
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(recording.path)
        write_bytes(link.with_suffix(".phn"), "".join(rows).encode())
    print(
        f"Aligned {len(recordings) - n_unknown - n_failed} of {len(recordings)} recordings. "
        f"{n_unknown} have a word that the dictionary lacks, and {n_failed} could not be aligned."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("subset_folder", type=Path, help="such as LibriSpeech/dev-clean")
    parser.add_argument("output_folder", type=Path)
    try:
        align(**vars(parser.parse_args()))
    except InputError as error:
        sys.exit(f"align.py: {error}")
