"""Paths, open files, arrays, tensors and streams all give one result."""

import io
import os
import threading

import numpy as np
import pytest
import soundfile
import soxr
import torch

from smp_speechbrain import InputError, Recognizer


@pytest.fixture(scope="module")
def recognizer(cli, voices, tmp_path_factory):
    cli("init", model := tmp_path_factory.mktemp("given") / "model", system="smp_ubm")
    recognizer = Recognizer.from_hparams(model)
    for name, paths in list(voices.items())[::4]:
        recognizer.enroll(name, paths[:4])
    return recognizer


@pytest.fixture(scope="module")
def call(voices, tmp_path_factory):
    """The speaker, a stereo file of theirs at 48 kHz, and its samples."""
    name, paths = next(iter(voices.items()))
    mono = soxr.resample(np.concatenate([soundfile.read(p)[0] for p in paths[-2:]]), 16000, 48000)
    path = tmp_path_factory.mktemp("call") / "call.wav"
    soundfile.write(path, np.stack([mono, mono / 2], 1) / np.abs(mono).max() / 2, 48000)
    return name, path, soundfile.read(path, dtype="float32")[0]


def piped(data):
    reading, writing = os.pipe()

    def write():
        with open(writing, "wb") as file:
            file.write(data)

    threading.Thread(target=write, daemon=True).start()
    return open(reading, "rb")


def read_to_its_end(data):
    file = io.BytesIO()
    file.write(data)
    return file


FORMS = {
    "file": lambda path, _: path.open("rb"),
    "pipe": lambda path, _: piped(path.read_bytes()),
    "just written": lambda path, _: read_to_its_end(path.read_bytes()),
    "soundfile": lambda _, x: x.astype(float),
    "torchaudio": lambda _, x: torch.tensor(x.T, requires_grad=True),
    "int16": lambda _, x: (32768 * x).astype(np.int16),
    "big-endian": lambda _, x: x.astype(">f4"),
    "mono": lambda _, x: x.mean(1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_files_result(recognizer, call, form):
    name, path, samples = call
    original, expected = samples.copy(), recognizer.identify(path)
    found = recognizer.identify(FORMS[form](path, samples), sample_rate=48000)
    assert found.label == name and found.score == pytest.approx(expected.score, abs=0.01)
    assert np.array_equal(samples, original)


@pytest.mark.parametrize("form", ["pipe", "torchaudio"])
def test_the_other_methods_take_them_too(recognizer, call, form):
    name, path, samples = call

    def given():
        return FORMS[form](path, samples)

    assert recognizer.verify(name, given(), 48000) == recognizer.verify(name, path)
    assert recognizer.diarize(given(), 48000) == recognizer.diarize(path)
    scores = []
    for audio in (path, given()):
        recognizer.enroll("new", audio, 48000, replace=True)
        scores.append(recognizer.verify("new", path).score)
    recognizer.system.remove("new")
    assert scores[0] == scores[1]


def test_batches_take_a_rate(recognizer, call):
    _, path, samples = call
    found = recognizer.classify_batch(samples.mean(1)[None], sample_rate=48000)[0]
    torch.testing.assert_close(found, recognizer.classify_file(path)[0], atol=0.01, rtol=0)


@pytest.mark.parametrize("method", ["identify", "diarize"])
@pytest.mark.parametrize(
    ("audio", "rate", "expected"),
    [
        (np.ones(9000), None, "Give their sample_rate"),
        (np.ones(9000), 44.1, "whole number of Hz"),
        (np.ones(9000), 16, "from 4000 to"),
        (np.arange(9000), 4000, "needs 8000 Hz"),
        (np.ones((20, 9000)), 16000, "of one recording"),
        (np.ones(9000, complex), 16000, "floating point or integer"),
        (np.full(9000, np.nan), 16000, "NaN"),
        (np.ones(0), 16000, "too short"),
        (np.arange(9000)[:, None] * [1, -1], 16000, "inverted polarity"),
        ("call.wav", 0.999, "not 0.999"),
        ([0.1, 0.2], 16000, "not list"),
        (b"RIFF", None, "io.BytesIO"),
        (io.StringIO("text"), None, "'rb'"),
        (io.BytesIO(), None, "is empty"),
        (io.BytesIO(b"some text" * 99), None, "not audio"),
    ],
)
def test_mistakes_are_explained(recognizer, method, audio, rate, expected):
    with pytest.raises(InputError, match=expected):
        getattr(recognizer, method)(audio, rate)


def test_a_stream_ends_on_the_files_result(recognizer, call):
    name, path, samples = call
    stream, buffer, labels = recognizer.stream(48000), np.empty((4800, 2), np.float32), []
    for first in range(0, len(samples), len(buffer)):  # one buffer, as a sound card's callback has
        chunk = buffer[: len(samples) - first]
        chunk[:] = samples[first : first + len(buffer)]
        labels.append(stream.add(chunk).label)
        with pytest.raises(InputError, match="NaN"):
            stream.add(np.full((9, 2), np.nan))
    assert labels[0] == "unknown" and labels[-1] == name
    assert stream.finish() == recognizer.identify(path)


def test_a_stream_decides_on_a_bounded_stretch(recognizer, monkeypatch):
    heard, stream = [], recognizer.stream(8000)
    monkeypatch.setattr(stream, "_identify", lambda frames: heard.append(len(frames) / 8000))
    assert stream.add(np.zeros(8000)).reason == "no speech"
    for _ in range(6000):
        stream.add(np.arange(800))
    assert max(heard) == 30 and sum(heard) < 11 * stream.seconds
