"""SentencePiece models over speech units and text, kept in memory and in `state_dict`."""

import io
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import torch
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from torch import Tensor, nn

from smp_speechbrain.errors import InputError

# A unit is one character of a private-use plane, which has no spaces and no normal forms.
FIRST_CHARACTER = 0xF0000
MAX_UNITS = 0xFFFE
# The trainer skips or overflows on long sentences, so it gets them in parts.
MAX_TRAINING_CHARACTERS = 4096


@lru_cache(maxsize=8)
def _parse(model: bytes) -> SentencePieceProcessor:
    return SentencePieceProcessor(model_proto=model)


class _Pieces(nn.Module):
    """A serialised SentencePiece model in a buffer, so that checkpoints carry it."""

    model: Tensor

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.vocab_size = vocab_size
        self.register_buffer("model", torch.empty(0, dtype=torch.uint8))

    @property
    def n_codes(self) -> int:
        """The number of pieces: at most `vocab_size`, and fewer after a small corpus."""
        return self._processor().get_piece_size()

    def _processor(self) -> SentencePieceProcessor:
        if not len(self.model):
            raise InputError(
                f"{type(self).__name__} is not fitted. Call fit, or load a checkpoint."
            )
        return _parse(self.model.cpu().numpy().tobytes())

    def _store(self, model: bytes) -> Self:
        self.model = torch.frombuffer(bytearray(model), dtype=torch.uint8).to(self.model.device)
        return self

    def _train(self, texts: Sequence[str], **options: Any) -> Self:
        """Fit byte-pair merges, with a piece for every character in `texts`."""
        needed = len(set("".join(texts))) + 1
        if self.vocab_size < needed:
            raise InputError(
                f"vocab_size is {self.vocab_size}, but the {needed - 1} single symbols and the "
                f"unknown piece must fit. Raise it to {needed} or more."
            )
        step, model = MAX_TRAINING_CHARACTERS, io.BytesIO()
        try:
            SentencePieceTrainer.train(
                sentence_iterator=(t[i : i + step] for t in texts for i in range(0, len(t), step)),
                model_writer=model,
                model_type="bpe",
                vocab_size=self.vocab_size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                max_sentence_length=4 * step,  # in bytes
                bos_id=-1,
                eos_id=-1,
                num_threads=1,
                minloglevel=2,
                **options,
            )
        except RuntimeError as error:
            raise InputError(
                f"SentencePiece could not fit {self.vocab_size} pieces. "
                f"Give it more text, or raise vocab_size. It said: {error}"
            ) from error
        return self._store(model.getvalue())

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        if prefix + "model" in state_dict:
            self.model = self.model.new_empty(state_dict[prefix + "model"].shape)
        super()._load_from_state_dict(state_dict, prefix, *args)


class UnitPieces(_Pieces):
    """Merges frequent stretches of integer units into pieces, and back without loss.

    `vocab_size` must exceed `n_units`: each unit keeps a piece of its own, seen or not.

    >>> pieces = UnitPieces(n_units=5, vocab_size=8).fit([[0, 1, 2] * 20])
    >>> [encoded] = pieces.encode([[0, 1, 2, 4]])
    >>> len(encoded), pieces.decode([encoded])
    (2, [[0, 1, 2, 4]])
    """

    def __init__(self, n_units: int, vocab_size: int) -> None:
        super().__init__(vocab_size)
        if not 0 < n_units <= MAX_UNITS:
            raise InputError(f"n_units must be from 1 to {MAX_UNITS}, not {n_units}.")
        self.n_units = n_units

    def fit(self, sequences: Sequence[Sequence[int]]) -> Self:
        """Learn the pieces from sequences of units in `range(n_units)`."""
        alphabet = self._spell(range(self.n_units))
        return self._train(
            [*map(self._spell, sequences), *alphabet],
            required_chars=alphabet,
            add_dummy_prefix=False,
            normalization_rule_name="identity",
            split_by_unicode_script=False,
        )

    def encode(self, sequences: Sequence[Sequence[int]]) -> list[list[int]]:
        """Each sequence of units as pieces in `range(1, n_codes)`; 0 is free for padding."""
        processor = self._processor()
        encoded = [processor.encode(self._spell(units)) for units in sequences]
        if any(processor.unk_id() in pieces for pieces in encoded):
            raise InputError(
                f"The loaded pieces cover fewer than {self.n_units} units. "
                "Use the n_units that they were fitted with."
            )
        return encoded

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[list[int]]:
        """Each sequence of pieces as units: the inverse of `encode`."""
        processor = self._processor()
        codes = range(1, processor.get_piece_size())
        texts = (processor.decode(_within(codes, pieces, "Piece")) for pieces in sequences)
        return [[ord(character) - FIRST_CHARACTER for character in text] for text in texts]

    def _spell(self, units: Sequence[int]) -> str:
        units = _within(range(self.n_units), units, "Unit")
        return "".join(chr(FIRST_CHARACTER + unit) for unit in units)


class TextPieces(_Pieces):
    """Turns text into padded codes for a categorical sequence model.

    >>> pieces = TextPieces(vocab_size=30).fit(["the cat sat", "the cat ran"])
    >>> codes, lengths = pieces(["the cat", "cat"])
    >>> lengths.tolist(), bool(codes[0, 1] == codes[1, 0])
    ([1.0, 0.5], True)
    """

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        """Wrap a `.model` file that SentencePiece or SpeechBrain trained."""
        try:
            model = Path(path).read_bytes()
            size = _parse(model).get_piece_size() if model else 0
        except (OSError, RuntimeError) as error:
            raise InputError(f"Cannot read {path} as a SentencePiece model: {error}") from error
        if not size:
            raise InputError(f"{path} is empty. Give the .model file that SentencePiece wrote.")
        return cls(size)._store(model)

    def fit(self, texts: Sequence[str]) -> Self:
        """Learn the pieces from sentences."""
        return self._train(texts)

    def forward(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Codes [batch, time] and relative lengths [batch]. Empty text is one unknown piece."""
        if isinstance(texts, str) or not len(texts):
            raise InputError("TextPieces takes a list of one or more strings, such as [text].")
        processor = self._processor()
        rows = [torch.tensor(processor.encode(text) or [processor.unk_id()]) for text in texts]
        codes = nn.utils.rnn.pad_sequence(rows, batch_first=True)
        lengths = torch.tensor([len(row) for row in rows]) / codes.shape[1]
        return codes.to(self.model.device), lengths.to(self.model.device)


def _within(allowed: range, values: Sequence[int], kind: str) -> list[int]:
    integers = [int(value) for value in values]
    for value in integers:
        if value not in allowed:
            raise InputError(f"{kind} {value} is outside {allowed.start} to {allowed.stop - 1}.")
    return integers
