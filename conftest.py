import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "SMP_DATA" not in os.environ:
        pytest.skip("set SMP_DATA to the folder of real corpora")
    return Path(os.environ["SMP_DATA"]).resolve()


@pytest.fixture(scope="session")
def synthetic_corpus(tmp_path_factory):
    from smp_speechbrain.dataio.synthetic import write_corpus

    folder = tmp_path_factory.mktemp("synthetic") / "corpus"
    write_corpus(folder, n_speakers=8, seconds=2.0)
    return folder
