"""`full_precision` against each way of lowering the precision of float32 products."""

import pytest
import torch

from smp_speechbrain.mixture import precision
from smp_speechbrain.mixture.module import full_precision
from tests.mixture.zoo import fitted, scores, sequences

BACKENDS = torch.backends
GETTERS = {
    "matmul_precision": torch.get_float32_matmul_precision,
    "allow_tf32": lambda: BACKENDS.cuda.matmul.allow_tf32,
    "cudnn.allow_tf32": lambda: BACKENDS.cudnn.allow_tf32,
    "generic": lambda: BACKENDS.fp32_precision,
    "cudnn": lambda: BACKENDS.cudnn.fp32_precision,
    "cudnn.conv": lambda: BACKENDS.cudnn.conv.fp32_precision,
    "cuda.matmul": lambda: BACKENDS.cuda.matmul.fp32_precision,
    "mkldnn": lambda: BACKENDS.mkldnn.fp32_precision,
    "mkldnn.matmul": lambda: BACKENDS.mkldnn.matmul.fp32_precision,
}
WAYS = {
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "allow": lambda: setattr(BACKENDS.cuda.matmul, "allow_tf32", True),
    "forbid": lambda: setattr(BACKENDS.cuda.matmul, "allow_tf32", False),
    "generic": lambda: setattr(BACKENDS, "fp32_precision", "tf32"),
    "cudnn": lambda: setattr(BACKENDS.cudnn, "fp32_precision", "tf32"),
    "cuda": lambda: setattr(BACKENDS.cuda.matmul, "fp32_precision", "tf32"),
    "cpu": lambda: setattr(BACKENDS.mkldnn.matmul, "fp32_precision", "bf16"),
}
pytestmark = pytest.mark.skipif(not precision.HAS_NEW_SWITCHES, reason="needs torch 2.9")


def reset():
    torch.set_float32_matmul_precision("highest")
    for switch in (*precision.PARENTS, *precision.PRODUCTS):
        precision._write(*switch, "none")


@pytest.fixture(autouse=True)
def default_switches():
    reset()
    yield
    reset()


def readings():
    found = {}
    for name, getter in GETTERS.items():
        try:
            found[name] = getter()
        except RuntimeError:
            found[name] = "unreadable"
    return found


def readings_now_and_later():
    """Changing the parents shows which switches follow them."""
    now = readings()
    BACKENDS.fp32_precision, BACKENDS.cudnn.fp32_precision = "ieee", "none"
    return now, readings()


@pytest.mark.parametrize("second", WAYS)
@pytest.mark.parametrize("first", WAYS)
def test_every_switch_is_off_inside_and_restored_after(first, second):
    WAYS[first](), WAYS[second]()
    expected = readings_now_and_later()
    reset()
    WAYS[first](), WAYS[second]()
    with pytest.raises(KeyError), full_precision(), full_precision():
        inside = readings()
        raise KeyError
    assert readings_now_and_later() == expected
    assert (inside["matmul_precision"], inside["allow_tf32"]) == ("highest", False)
    assert {inside["cuda.matmul"], inside["mkldnn.matmul"]} <= {"ieee", "none"}


def test_medium_precision_changes_no_score():
    data = sequences()
    expected = scores("full", fitted("full", data), data)
    torch.set_float32_matmul_precision("medium")
    assert torch.equal(scores("full", fitted("full", data), data), expected)
    assert torch.get_float32_matmul_precision() == "medium"


def test_torch_with_only_the_old_switch(monkeypatch):
    monkeypatch.setattr(precision, "HAS_NEW_SWITCHES", False)
    torch.set_float32_matmul_precision("medium")
    with full_precision():
        assert torch.get_float32_matmul_precision() == "highest"
    assert torch.get_float32_matmul_precision() == "medium"
