"""The enrolled speakers, kept apart from the back end that made them."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError
from smp_speechbrain.mixture.module import Configured


class Gallery(Configured):
    """Named tensors that each have one row for every speaker.

    A back end chooses the names and shapes. `Gallery()` has no speakers, and takes its names,
    sizes and dtypes from any `state_dict` that is loaded into it.

    >>> gallery = Gallery.of({"mean": torch.tensor([[0.0], [1.0], [2.0]])})
    >>> Gallery.cat([gallery.select(torch.tensor([2])), Gallery(), gallery])["mean"].tolist()
    [[2.0], [0.0], [1.0], [2.0]]
    >>> len(gallery), len(Gallery())
    (3, 0)
    """

    _device_marker: Tensor

    def __init__(self) -> None:
        super().__init__()
        # It follows `.to(device)` while the gallery is empty, and tells loading where to put rows.
        self.register_buffer("_device_marker", torch.empty(0), persistent=False)

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor]) -> Self:
        """A gallery of these tensors, whose first axis runs over the speakers."""
        shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
        if not all(shapes.values()) or len({shape[0] for shape in shapes.values()}) > 1:
            raise InputError(f"A gallery's tensors need one row for each speaker, not {shapes}.")
        gallery = cls()
        for name, tensor in tensors.items():
            if not name.isidentifier() or hasattr(gallery, name):
                raise InputError(f"{name!r} cannot name a gallery's tensor. Choose another word.")
            gallery.register_buffer(name, tensor.detach())
            gallery._device_marker = gallery._device_marker.to(tensor.device)
        return gallery

    @classmethod
    def cat(cls, galleries: Iterable["Gallery"]) -> Self:
        """A new gallery with the speakers of each of these in turn."""
        parts = [gallery.tensors() for gallery in galleries if len(gallery)]
        if not parts:
            return cls()
        layouts = [{name: rows.shape[1:] for name, rows in part.items()} for part in parts]
        if any(layout != layouts[0] for layout in layouts):
            raise InputError("These galleries came from different back ends, and cannot be joined.")
        return cls.of({name: torch.cat([part[name] for part in parts]) for name in parts[0]})

    def select(self, index: Tensor) -> Self:
        """A new gallery of the speakers that `index` gives, as row numbers or as a mask."""
        return self.of({name: rows[index.to(rows.device)] for name, rows in self.tensors().items()})

    def tensors(self) -> dict[str, Tensor]:
        """Every tensor, by its name."""
        return {
            name: rows
            for name, rows in self._buffers.items()
            if rows is not None and name != "_device_marker"
        }

    def __getitem__(self, name: str) -> Tensor:
        tensors = self.tensors()
        if name not in tensors:
            raise InputError(
                f"The gallery has no {name!r}. Enrol its speakers with the back end that scores "
                "them."
            )
        return tensors[name]

    def __len__(self) -> int:
        return next((len(rows) for rows in self.tensors().values()), 0)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        for name in self.tensors():
            delattr(self, name)
        for key, rows in state_dict.items():
            if key.startswith(prefix):
                empty = self._device_marker.new_empty(0, dtype=rows.dtype)
                self.register_buffer(key.removeprefix(prefix), empty)
        super()._load_from_state_dict(state_dict, prefix, *args)


def joined(**parts: Gallery) -> Gallery:
    """One gallery with the rows of several, each under its part's name."""
    return Gallery.of(
        {
            f"{part}_{name}": rows
            for part, own in parts.items()
            for name, rows in own.tensors().items()
        }
    )


def part_of(gallery: Gallery, part: str) -> Gallery:
    """One of the galleries that were `joined`."""
    prefix, tensors = f"{part}_", gallery.tensors()
    return Gallery.of(
        {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
    )
