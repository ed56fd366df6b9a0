"""The shipped background keeps its promises on real speakers whom it never heard."""

import numpy as np
import pytest

from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.lobes.frames import Excerpt
from tools import trust


@pytest.fixture(scope="module")
def timit(real_data):
    system, people = shipped_background("smp_ubm"), trust.read_people(real_data / "timit_sample")
    return system, people, trust.enrol_everybody(system, people.enrol)


@pytest.mark.parametrize("size", [1, 3, 8])
def test_people_who_share_a_microphone_are_told_from_strangers(timit, size):
    system, people, enrolled = timit
    rates = trust.stranger_rates(system, people, size, enrolled, n_galleries=16)
    assert rates["strangers"] <= 5 and rates["same"] >= 90


@pytest.mark.parametrize("kind", ["beep", "noisy pauses", "telephone", "reverberation"])
def test_damage_gives_no_wrong_names(timit, kind):
    system, people, _ = timit
    rates = trust.damage_rates(system, people, kind, n_pairs=40)
    assert rates["wrong"] <= 2 and rates["pairs"] <= 5
    if kind in ("beep", "noisy pauses"):
        assert rates["right"] >= 90
    if kind == "telephone":
        assert rates["right"] >= 45  # a little under the figure in the docs


def test_no_tone_hum_or_noise_is_a_person(timit):
    assert trust.sounds_taken_for_people(timit[0], trust.synthetic_sounds()) == ([], [])


def test_more_of_the_same_speech_does_not_turn_a_speaker_away(real_data):
    system, folder = shipped_background("smp_ubm"), real_data / "librispeech_other"
    people = trust.read_people(folder)
    system.enroll("her", system.features([Excerpt(own) for own in people.enrol["1998"]]))
    speech = np.concatenate(people.same["1998"])
    batch = system.features([Excerpt(np.resize(speech, trust.RATE * s)) for s in (12, 120)])
    short, long = system.verify(batch, "her")
    assert short.accepted and long.accepted
