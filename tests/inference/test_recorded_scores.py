"""Training gives every system the scores that are on record.

`recorded_scores.json` holds what models, trained as below on synthetic speech, made of one signal.
Change an entry only along with a deliberate change to that system.
"""

import json
from pathlib import Path

import pytest

from smp_speechbrain.dataio.synthetic import write_corpus
from smp_speechbrain.experiments.run import run_experiment
from tests.inference.test_formats import RUNS, outputs, words_from

RECORDED = json.loads(Path(__file__).with_name("recorded_scores.json").read_text())
OLD_DEFAULTS = {"vowels": {"warp_doubt": 0.06, "mfcc_segment.warp_doubt": 0}}


@pytest.mark.parametrize("task", RECORDED)
def test_training_gives_the_recorded_scores(task, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", n_speakers=4, seconds=1.0)
    data = words_from(corpus, tmp_path / "speech") if task == "words" else corpus
    options = RUNS[task] | OLD_DEFAULTS.get(task, {}) | {"systems": ",".join(RECORDED[task])}
    run_experiment(task, data, tmp_path / "out", **options)
    for name, expected in RECORDED[task].items():
        found = outputs(tmp_path / "out/models" / name)
        assert found == pytest.approx(expected, rel=1e-2, abs=2e-2), name
