import random
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from smp_speechbrain.corpora import TIMIT_VOWELS
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.experiments.reporting import MEASUREMENTS
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.suspect_report import ranked_suspects
from smp_speechbrain.phonetics import suspects
from smp_speechbrain.phonetics.context import Context
from smp_speechbrain.phonetics.measurements import Measurements

LABELS = ["i", "a", "u"]
N = 300


def worst(vowels, sounds, contexts=None, prominence=None):
    """The worst three tokens, when a system hears the vowels `sounds` with these margins."""
    rng = np.random.default_rng(0)
    tokens = [Clip(str(k), "a.wav", f"s{k % 4}", LABELS[own]) for k, own in enumerate(vowels)]
    features = sounds + rng.normal(size=(N, 3))
    prominence = np.zeros(N) if prominence is None else prominence
    measured = Measurements(
        tokens, contexts or [Context()] * N, features, features, features, prominence
    )
    useless = log_softmax(9 * rng.normal(size=(N, 3)), 1)
    systems = [log_softmax(features, 1), useless]
    judged = suspects.judge_labels(measured, LABELS, np.arange(N), systems)
    return set(np.argsort(-judged.suspicion)[:3].tolist())


def test_wrong_labels_come_first_despite_a_useless_system():
    spoken = np.arange(N) % 3
    labelled = spoken.copy()
    labelled[[5, 50, 100]] = (spoken[[5, 50, 100]] + 1) % 3
    assert worst(labelled, 5 * np.eye(3)[spoken]) == {5, 50, 100}


def test_words_reveal_wrong_labels_that_the_sound_does_not():
    spoken = np.arange(N) % 3
    contexts = [Context(["heed", "hod", "who'd"][vowel]) for vowel in spoken]
    labelled = spoken.copy()
    labelled[[5, 50, 100]] = (spoken[[5, 50, 100]] + 1) % 3
    assert worst(labelled, np.zeros((N, 3)), contexts) == {5, 50, 100}


def test_a_label_that_suits_its_word_is_still_judged_by_its_sound_and_level():
    labelled = np.arange(N) % 3
    contexts = [Context(["heed", "hod", "who'd"][vowel]) for vowel in labelled]
    sounds, prominence = 5 * np.eye(3)[labelled], np.zeros(N)
    sounds[[7, 8]] = sounds[[8, 7]]
    prominence[200] = -25
    assert worst(labelled, sounds, contexts, prominence) == {7, 8, 200}


def test_a_tokens_own_label_is_no_evidence_for_it():
    is_vowel = np.eye(2)[[0, 0, 1, 1]]
    scores = suspects.shared_context_scores(["had", "had", "had", "rare"], is_vowel, 2.0)
    np.testing.assert_allclose(np.exp(scores), [[2, 2], [2, 2], [3, 1], [1, 1]])


def test_stacking_recovers_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(3, 4000, 4))
    truth = log_softmax(2 * evidence[0] + 0.5 * evidence[1], 1)
    vowels = (truth + rng.gumbel(size=truth.shape)).argmax(1)
    assert np.abs(np.exp(suspects.stacked(evidence, vowels)) - np.exp(truth)).mean() < 0.02


def test_labels_changed_in_the_timit_sample(whole_cli, real_data, tmp_path):
    """To train only once, this changes them after training. tools/phonetics.py does it before."""
    options = {"data_folder": real_data / "timit_sample", "output_folder": tmp_path}
    options |= {"systems": "smp_segment", "snrs": "clean", "unseen_snrs": ""}
    for stage in ("train", "score"):
        whole_cli("vowels", **options, stage=stage)
    measured = Measurements.read(tmp_path / MEASUREMENTS)
    systems = {"smp_segment": Results.read(tmp_path / "scores/smp_segment.json")}
    rng, n_tokens, found = random.Random(0), len(measured.tokens), []
    for _ in range(10):
        wrong = {
            token.id: replace(token, label=rng.choice(sorted({*TIMIT_VOWELS} - {token.label})))
            for token in rng.sample(measured.tokens, round(0.03 * n_tokens))
        }
        spoilt = replace(measured, tokens=[wrong.get(own.id, own) for own in measured.tokens])
        top = ranked_suspects(spoilt, systems)[: round(0.05 * n_tokens)]
        found.append(sum(suspect.token.id in wrong for suspect in top) / len(wrong))
    assert np.mean(found) >= 0.8
