import pytest
import torch
from torch import nn

from smp_speechbrain import Gallery, InputError
from smp_speechbrain.mixture.rebuilding import require_same_settings

ROWS = {"vector": torch.arange(6.0).view(3, 2).half(), "count": torch.tensor([4, 5, 6])}


def assert_holds(gallery, tensors):
    torch.testing.assert_close(gallery.tensors(), tensors, rtol=0, atol=0)


@pytest.mark.parametrize("before", [{}, {"vector": torch.ones(1), "other": torch.ones(1, 5)}])
@pytest.mark.parametrize("after", [{}, ROWS])
def test_any_gallery_loads_into_any_other(before, after):
    owner = nn.ModuleDict({"gallery": Gallery.of(before), "gallery2": Gallery()})
    saved = nn.ModuleDict({"gallery": Gallery.of(after), "gallery2": Gallery.of(ROWS)})
    owner.load_state_dict(saved.state_dict())
    assert_holds(owner["gallery"], after)
    assert_holds(owner["gallery2"], ROWS)


def test_a_gallery_is_rebuilt_from_its_state():
    rebuilt = Gallery()
    require_same_settings(Gallery.of(ROWS), rebuilt)
    assert_holds(rebuilt, ROWS)


@pytest.mark.filterwarnings("ignore:.*meta")
def test_an_empty_gallery_remembers_its_device():
    gallery = Gallery().to("meta")
    gallery.load_state_dict(ROWS)
    assert gallery["count"].is_meta


def test_selecting_and_joining():
    gallery, nobody = Gallery.of(ROWS), torch.tensor([], dtype=torch.long)
    first, rest = gallery.select(torch.tensor([0])), gallery.select(torch.arange(3) > 0)
    empties = [gallery.select(nobody), Gallery().select(nobody), Gallery.cat([])]
    assert [len(part) for part in (first, rest, *empties)] == [1, 2, 0, 0, 0]
    assert_holds(Gallery.cat([*empties, first, rest]), ROWS)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Gallery.of({"a": torch.ones(2), "b": torch.ones(3)}), "one row for each"),
        (lambda: Gallery.of({"a": torch.tensor(1.0)}), "one row for each"),
        (lambda: Gallery.of({"select": torch.ones(2)}), "cannot name"),
        (lambda: Gallery.of({"a.b": torch.ones(2)}), "cannot name"),
        (lambda: Gallery.of(ROWS)["mean"], "has no 'mean'"),
        (lambda: Gallery.cat([Gallery.of(ROWS), Gallery.of({"a": torch.ones(1)})]), "different"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
