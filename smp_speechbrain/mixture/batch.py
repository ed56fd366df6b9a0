"""Sequences packed end to end: the one form in which models see data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from smp_speechbrain.errors import InputError

PER_FRAME = ("frames", "weights")
FIELDS = (*PER_FRAME, "n_frames", "labels")


@dataclass(frozen=True)
class Batch:
    """Sequences without padding, so that no score can depend on it.

    frames    [N, D] features, or [N] integer codes
    n_frames  [B] each sequence's share of the N frames
    weights   [N] or None; a frame of weight 0 keeps its place in time but adds no likelihood
    labels    [B] class indices, or None
    extras    named values [B, ...] that a front end passes to the models that know the name;
              `select`, `cat` and `to` carry them along

    >>> batch = Batch.from_padded(torch.ones(2, 4, 1), torch.tensor([1.0, 0.5]))
    >>> batch.sum(batch.frames).tolist()
    [[4.0], [2.0]]
    """

    frames: Tensor
    n_frames: Tensor
    weights: Tensor | None = None
    labels: Tensor | None = None
    extras: Mapping[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, values in self.extras.items():
            if name in FIELDS:
                raise InputError(f"{name!r} is a field of Batch. Give the extra another name.")
            if values.shape[:1] != (len(self),):
                raise InputError(
                    f"The extra {name!r} must have one row for each of the {len(self)} sequences, "
                    f"but its shape is {list(values.shape)}."
                )
        for name in PER_FRAME:
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, _without_half_precision(values))
        extras = {name: _without_half_precision(values) for name, values in self.extras.items()}
        object.__setattr__(self, "extras", extras)

    @classmethod
    def from_rows(
        cls, frames: Tensor, labels: Tensor | None = None, weights: Tensor | None = None
    ) -> Self:
        """Frames [N, D], each a sequence of its own."""
        frames = torch.as_tensor(frames)
        if frames.dim() != 2:
            raise InputError(f"Frames must be [N, features], not {list(frames.shape)}.")
        n_frames = torch.ones(len(frames), dtype=torch.long, device=frames.device)
        return cls._checked(at_least_float32(frames), n_frames, weights, labels)

    @classmethod
    def from_padded(
        cls,
        feats: Tensor,
        lengths: Tensor | None = None,
        weights: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> Self:
        """Features [batch, time, D] or codes [batch, time], with relative lengths [batch]."""
        feats = torch.as_tensor(feats)
        if feats.dim() != 3 and (feats.dim() != 2 or feats.is_floating_point()):
            raise InputError(
                "Sequences must be [batch, time, features], or integer codes [batch, time], "
                f"not {feats.dtype} {list(feats.shape)}."
            )
        size, time = feats.shape[:2]
        n_frames = frames_from_lengths(lengths, size, time, feats.device)
        real = torch.arange(time, device=feats.device) < n_frames[:, None]
        if weights is not None:
            if weights.shape != real.shape:
                raise InputError(f"Weights must be {list(real.shape)}, not {list(weights.shape)}.")
            weights = weights.to(feats.device)[real]
        frames = at_least_float32(feats[real]) if feats.dim() == 3 else feats[real].long()
        return cls._checked(frames, n_frames, weights, labels)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """The inverse of `tensors`. A name that is not a field's becomes an extra."""
        extras = {name: value for name, value in tensors.items() if name not in FIELDS}
        return cls(**{name: tensors[name] for name in FIELDS if name in tensors}, extras=extras)

    @classmethod
    def _checked(
        cls, frames: Tensor, n_frames: Tensor, weights: Tensor | None, labels: Tensor | None
    ) -> Self:
        if not frames.numel():
            raise InputError("There are no frames. Give at least one.")
        if not frames.sum().isfinite():
            raise InputError("The features hold NaN or infinity. Floor energies before the log.")
        if weights is not None:
            weights = torch.as_tensor(weights).to(frames.device, torch.float32)
            if weights.shape != frames.shape[:1] or not (weights.isfinite() & (weights >= 0)).all():
                raise InputError(f"Weights must be {len(frames)} finite numbers, none negative.")
        if labels is not None:
            labels = torch.as_tensor(labels).to(frames.device)
            if labels.shape != n_frames.shape or labels.is_floating_point() or labels.min() < 0:
                raise InputError(f"Labels must be {len(n_frames)} class indices, counted from 0.")
            labels = labels.long()
        return cls(frames, n_frames, weights, labels)

    @classmethod
    def cat(cls, batches: Sequence[Self]) -> Self:
        """The batches' sequences, one after another. Missing weights count as ones."""
        if not len(batches):
            raise InputError("There are no batches to join. Give at least one.")
        if any(batch.weights is not None for batch in batches):
            batches = [replace(batch, weights=batch.frame_weights) for batch in batches]
        contents = [batch.tensors() for batch in batches]
        joined = {}
        for name in dict.fromkeys(name for tensors in contents for name in tensors):
            parts = [tensors[name] for tensors in contents if name in tensors]
            if len(parts) < len(batches):
                raise InputError(
                    f"Only {len(parts)} of the {len(batches)} batches have {name}. "
                    "Give that to all of them, or to none."
                )
            if len({part.shape[1:] for part in parts}) > 1:
                raise InputError(f"The batches' {name} differ in width. Compute them all alike.")
            joined[name] = torch.cat(parts)
        return cls.from_tensors(joined)

    def __len__(self) -> int:
        return len(self.n_frames)

    def tensors(self) -> dict[str, Tensor]:
        """The fields that are set and the extras, in one flat dictionary."""
        named = {name: getattr(self, name) for name in FIELDS}
        return {name: value for name, value in named.items() if value is not None} | {**self.extras}

    def with_extras(self, **extras: Tensor) -> Self:
        """The same batch with these extras added, or replaced."""
        return replace(self, extras={**self.extras, **extras})

    def without(self, *names: str) -> Self:
        """The same batch without the extras of these names, whether or not it has them."""
        kept = {name: value for name, value in self.extras.items() if name not in names}
        return replace(self, extras=kept)

    def to(self, device: torch.device | str) -> Self:
        """The same batch on a device."""
        return self.from_tensors({name: value.to(device) for name, value in self.tensors().items()})

    @cached_property
    def sequence(self) -> Tensor:
        """The sequence that each frame belongs to, [N]."""
        return torch.repeat_interleave(self.n_frames, output_size=len(self.frames))

    @cached_property
    def starts(self) -> Tensor:
        """The row of each sequence's first frame, [B]."""
        return self.n_frames.cumsum(0) - self.n_frames

    @cached_property
    def time(self) -> Tensor:
        """Each frame's index within its sequence, [N]."""
        rows = torch.arange(len(self.frames), device=self.frames.device)
        return rows - self.starts[self.sequence]

    @property
    def frame_weights(self) -> Tensor:
        """The weights, or ones, [N]."""
        if self.weights is None:
            return torch.ones(len(self.frames), device=self.frames.device)
        return self.weights

    @property
    def classes(self) -> Tensor:
        """The labels, for a model that cannot do without them."""
        if self.labels is None:
            raise InputError("This model trains on labelled data. Give a class for each item.")
        return self.labels

    def require_classes(self, n_classes: int) -> None:
        """Refuse labels that a model of `n_classes` does not have."""
        if (label := int(self.classes.max())) >= n_classes:
            raise InputError(f"Label {label} is not among the {n_classes} classes, counted from 0.")

    def sum(self, values: Tensor) -> Tensor:
        """Add up per-frame values [N, ...] within each sequence."""
        total = values.new_zeros(len(self), *values.shape[1:])
        return total.index_add_(0, self.sequence, values)

    def frame_counts(self) -> Tensor:
        """The sum of each sequence's frame weights [B], kept above 0 so that it can divide."""
        return self.sum(self.frame_weights).clamp(min=1e-12)

    def mean_frames(self) -> Tensor:
        """Each sequence's weighted mean frame, [B, D]."""
        return self.sum(self.frames * self.frame_weights[:, None]) / self.frame_counts()[:, None]

    @cached_property
    def padded_rows(self) -> Tensor:
        """Each frame's row in a padded [B × longest] layout, [N]."""
        return self.sequence * self.n_frames.max() + self.time

    def pad(self, values: Tensor, fill: float = 0) -> Tensor:
        """Per-frame values [N, ...] as [B, longest, ...]."""
        shape = (len(self), int(self.n_frames.max()))
        padded = values.new_full((shape[0] * shape[1], *values.shape[1:]), fill)
        return padded.index_copy_(0, self.padded_rows, values).unflatten(0, shape)

    def rows(self, index: Tensor) -> Tensor:
        """The rows that hold the sequences `index`, in that order."""
        n_frames = self.n_frames[index]
        shift = (self.starts[index] - (n_frames.cumsum(0) - n_frames)).repeat_interleave(n_frames)
        return shift + torch.arange(len(shift), device=shift.device)

    def select(self, index: Tensor) -> Self:
        """The sequences `index`, which may repeat."""
        rows = self.rows(index)
        return self.from_tensors(
            {
                name: value.index_select(0, rows if name in PER_FRAME else index)
                for name, value in self.tensors().items()
            }
        )

    def columns(self, start: int, stop: int) -> Self:
        """With only some of the features."""
        return replace(self, frames=self.frames[:, start:stop].contiguous())

    def only(self, is_kept: Tensor) -> Self:
        """With no weight on the sequences that are not kept [B]."""
        return replace(self, weights=self.frame_weights * is_kept[self.sequence])

    def observed(self) -> Self:
        """Without the frames of weight 0, for models that ignore time."""
        if self.weights is None:
            return self
        rows = self.weights.nonzero()[:, 0]
        return replace(
            self,
            frames=self.frames.index_select(0, rows),
            weights=self.weights[rows],
            n_frames=self.sum((self.weights > 0).long()),
        )

    def neighbours(self, offsets: Tensor) -> Tensor:
        """Rows [N, offsets] of the frames around each one. A sequence's ends repeat."""
        last = self.n_frames[self.sequence, None] - 1
        time = (self.time[:, None] + offsets.to(last.device)).clamp(min=0).minimum(last)
        return self.starts[self.sequence, None] + time

    def window_sums(self, values: Tensor, reach: int) -> Tensor:
        """Sums of values [N, K] over the frames within `reach` of each, in its own sequence."""
        ends = self.neighbours(torch.tensor([-reach, reach]))
        running = values.new_zeros(values.shape[1], len(values) + 1, dtype=torch.float64)
        torch.cumsum(values.T, 1, dtype=torch.float64, out=running[:, 1:])
        running = running.T.contiguous()
        sums = running.index_select(0, ends[:, 1] + 1) - running.index_select(0, ends[:, 0])
        return sums.to(values.dtype)


class Converted(Sequence[Batch]):
    """A sequence of batches, each converted when it is asked for."""

    def __init__(self, batches: Sequence[Any], convert: Callable[[Any], Batch]) -> None:
        self.batches, self.convert = batches, convert

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, i: int) -> Batch:  # type: ignore[override]
        return self.convert(self.batches[i])


def window_offsets(n_frames: int, frame_step: int) -> list[int]:
    """The frames of a sliding window, relative to its middle."""
    return [frame_step * (i - n_frames // 2) for i in range(n_frames)]


def frames_from_lengths(
    lengths: Tensor | None, size: int, time: int, device: torch.device
) -> Tensor:
    """SpeechBrain's relative lengths as counts, for `size` rows padded to `time`."""
    lengths = torch.as_tensor([1.0] * size if lengths is None else lengths).to(device)
    if lengths.shape != (size,) or not ((lengths > 0) & (lengths <= 1 + 1e-6)).all():
        raise InputError(
            f"Lengths must be {size} fractions of the padded length, above 0 and up to 1. "
            "Divide counts by the padded length."
        )
    return (lengths.double() * time).round().long().clamp(1, time)


def require_features(frames: Tensor, size: int | None = None) -> None:
    """Refuse codes, and frames [..., D] of another `size` than a model's."""
    if frames.dim() < 2:
        raise InputError("This model takes features [batch, time, D]. Use Malcom for codes.")
    if size not in (None, frames.shape[-1]):
        raise InputError(
            f"The model takes {size} features, but got {frames.shape[-1]}. "
            "Compute them as in training."
        )


def _without_half_precision(values: Tensor) -> Tensor:
    """Models compute in their input's dtype, and half precision is too coarse for them."""
    return values.float() if values.dtype in (torch.float16, torch.bfloat16) else values


def at_least_float32(frames: Tensor) -> Tensor:
    """Frames in float32, unless they are in float64."""
    return frames.to(torch.promote_types(frames.dtype, torch.float32))
