import tracemalloc

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage

from smp_speechbrain import InputError
from smp_speechbrain.dataio.given import opened
from smp_speechbrain.dataio.spool import spooled
from smp_speechbrain.inference.classifiers import Decision
from smp_speechbrain.inference.diarization import clustering, diarize
from smp_speechbrain.inference.diarization.blocks import Blocks
from smp_speechbrain.inference.diarization.diarizer import voice_names
from smp_speechbrain.inference.diarization.turns import turns_of
from smp_speechbrain.inference.shipped import shipped_background
from tools import diarization as tool
from tools.conversations import RATE, conversations
from tools.trust import read_people


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


@given(st.integers(0, 1000), st.integers(1, 12))
def test_merging_without_drift_is_wards(seed, target):
    vectors = torch.randn(12, 3, generator=torch.Generator().manual_seed(seed))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clustering, "DRIFT", 0.0)
        found = clustering.merged(vectors, torch.ones(12), torch.arange(12), target)
    assert same_partition(found.tolist(), fcluster(linkage(vectors, "ward"), target, "maxclust"))


def test_somebody_who_speaks_once_in_half_an_hour_is_found():
    generator = torch.Generator().manual_seed(0)
    truth = (torch.arange(9000) // 25) % 2
    truth[4003:4023] = 2
    vectors = torch.randn(9000, 384, generator=generator)
    vectors += 0.5 * torch.randn(3, 384, generator=generator)[truth]
    blocks = Blocks(torch.arange(9000), vectors, torch.ones(9000), np.ones(90000, bool))
    assert same_partition(clustering.cluster(blocks).tolist(), truth.tolist())


@given(st.integers(0, 1000))
def test_turns_are_in_order_and_cover_the_speech(seed):
    generator = np.random.default_rng(seed)
    is_speech = np.resize([True, False], 20).repeat(generator.integers(10, 120, 20))[:800]
    places = np.unique(np.flatnonzero(is_speech) // 10)
    labels = list(generator.choice(["a", "b"], len(places)))
    turns = turns_of(is_speech, places, labels, 16.0)
    times = [time for turn in turns for time in turn[:2]]
    assert times == sorted(times) and all(turn.start < turn.end <= 16 for turn in turns)
    middles = 0.02 * np.flatnonzero(is_speech) + 0.01
    assert (np.searchsorted(times, middles) % 2 == 1).all()


def test_names():
    found = {
        voice: Decision(label, score, 1.0, "anna", label == "anna")
        for voice, label, score in ((5, "anna", 4.0), (2, "unknown", 0.0), (7, "anna", 9.0))
    }
    enrolled = ["anna", "unknown_1"]
    assert [*voice_names([5, 2, 7], found, enrolled, False).values()] == [
        "anna",
        "unknown_2",
        "anna",
    ]
    apart = voice_names([5, 2, 7], found, enrolled, True)
    assert apart == {5: "unknown_2", 2: "unknown_3", 7: "anna"}


def test_a_recording_is_never_held_whole(tmp_path):
    samples = np.random.default_rng(0).integers(-9999, 9999, (48000 * 120, 2), np.int16)
    soundfile.write(tmp_path / "long.wav", samples, 48000)
    tracemalloc.start()
    with opened(tmp_path / "long.wav") as sound, spooled(sound, RATE, RATE) as spool:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        stretch = spool.read(RATE * 100, RATE * 999)
    assert peak < samples.nbytes / 5
    expected = shipped_background("smp_ubm").read(tmp_path / "long.wav")[RATE * 100 :]
    np.testing.assert_allclose(stretch, expected, atol=1e-3)


@pytest.mark.parametrize("samples", [np.zeros(RATE), np.sin(np.arange(3 * RATE)), np.ones(900)])
def test_no_speech_gives_no_turns(samples):
    assert diarize(shipped_background("smp_ubm"), samples, RATE).turns == []


@pytest.mark.parametrize("count", [0, 1.5, "2", 101])
def test_a_bad_count_is_refused(count):
    with pytest.raises(InputError, match="n_speakers"):
        diarize(shipped_background("smp_ubm"), np.zeros(RATE), RATE, count)


@pytest.fixture(scope="module")
def readers(real_data):
    return read_people(real_data / "librispeech_other")


@pytest.fixture(scope="module")
def diarized(readers):
    """Everybody but the first is enrolled."""
    talks, system = list(conversations(readers.same, 4, 1)), shipped_background("smp_ubm")
    found = []
    for talk in talks:
        tool.with_only(system, {name: readers.enrol[name] for name in talk.speakers[1:]})
        found.append(diarize(system, talk.samples, RATE).turns)
    return talks, found


@pytest.mark.xfail(
    strict=True, reason="the error is 9.2%, and one conversation gets a voice too many"
)
def test_everybody_gets_their_name_and_nobody_is_split(diarized):
    talks, found = diarized
    truths = [
        talk._replace(
            turns=[(*t[:2], "unknown" if t[2] == talk.speakers[0] else t[2]) for t in talk.turns]
        )
        for talk in talks
    ]
    merged = [[(*turn[:2], turn.label.partition("_")[0]) for turn in turns] for turns in found]
    *errors, total = tool.scored(tool.IdentificationErrorRate, truths, merged).sum(0)
    assert sum(errors) / total <= 0.08
    for talk, turns in zip(talks, found, strict=True):
        assert {turn.label for turn in turns} == {"unknown_1", *talk.speakers[1:]}


def test_real_voices_are_told_apart_and_named(diarized):
    talks, found = diarized
    *errors, total = tool.scored(tool.DiarizationErrorRate, talks, found).sum(0)
    assert sum(errors) / total <= 0.08
    named = [[turn for turn in turns if "unknown" not in turn.label] for turns in found]
    unnamed, _, misnamed, _ = tool.scored(tool.IdentificationErrorRate, talks, named).sum(0)
    assert misnamed / total <= 0.01 and unnamed / total < 0.5  # strangers speak a third of it


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_given_count_is_kept(readers, count):
    [talk] = conversations(readers.same, 1, sizes=(3,))
    found = diarize(shipped_background("smp_ubm"), talk.samples, RATE, count)
    assert found.labels == [f"unknown_{number + 1}" for number in range(count)]
