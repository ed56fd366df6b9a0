import pytest
import torch

from smp_speechbrain import InputError
from smp_speechbrain.experiments.processes import own_device


def test_each_process_has_a_gpu_of_its_own(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    for rank in range(2):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        monkeypatch.setenv("RANK", str(rank))
        found = [own_device(name) for name in ("cpu", "cuda", "cuda:1")]
        assert found == ["cpu", f"cuda:{rank}", f"cuda:{1 + rank}"]
        with pytest.raises(InputError, match="2 processes need as many GPUs"):
            own_device("cuda:2")
