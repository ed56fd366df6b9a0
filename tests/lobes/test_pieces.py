import copy
import random

import pytest
import torch

from smp_speechbrain.errors import InputError
from smp_speechbrain.lobes.pieces import TextPieces, UnitPieces

SENTENCES = ["the cat sat on the mat", "José 王 said ʃiː", "the dog sat"]


def corpus():
    rng = random.Random(0)
    words = [rng.choices(range(40), k=4) for _ in range(10)]
    return [[unit for word in rng.choices(words, k=20) for unit in word] for _ in range(20)]


@pytest.mark.parametrize("training", [corpus(), [[3]], [[]], []])
@pytest.mark.parametrize("vocab_size", [301, 5000])
def test_round_trip_is_exact(training, vocab_size):
    pieces = UnitPieces(300, vocab_size).fit(training)
    sequences = [[], list(range(300)), [7] * 50, random.Random(1).choices(range(40), k=20_000)]
    assert pieces.decode(pieces.encode(sequences)) == sequences
    assert pieces.n_codes <= vocab_size


def test_pieces_are_learnt_from_one_very_long_sequence():
    units = [unit for sequence in corpus() for unit in sequence] * 50
    [encoded] = UnitPieces(40, 80).fit([units]).encode([units])
    assert len(encoded) < len(units) / 3


def test_fitting_is_quiet_and_repeatable(capfd):
    first, second = (UnitPieces(40, 80).fit(corpus()) for _ in range(2))
    assert torch.equal(first.model, second.model)
    assert capfd.readouterr() == ("", "")


def test_checkpoint_loads_into_fresh_and_used_instances(tmp_path):
    fitted = UnitPieces(40, 80).fit(corpus())
    torch.save(torch.nn.Sequential(fitted).state_dict(), tmp_path / "pieces.ckpt")
    used = UnitPieces(40, 80).fit([[1, 2] * 9])
    assert used.encode(corpus()) != fitted.encode(corpus())
    for pieces in (UnitPieces(40, 80), used):
        state = torch.load(tmp_path / "pieces.ckpt", weights_only=True)
        torch.nn.Sequential(pieces).load_state_dict(state)
        assert copy.deepcopy(pieces).encode(corpus()) == fitted.encode(corpus())


def test_checkpoint_for_fewer_units_is_refused():
    pieces = UnitPieces(9, 20)
    pieces.load_state_dict(UnitPieces(4, 20).fit([[1]]).state_dict())
    with pytest.raises(InputError, match="fewer than 9"):
        pieces.encode([[8]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: UnitPieces(4, 9).encode([[1]]), "not fitted"),
        (lambda: TextPieces(9)(["a"]), "not fitted"),
        (lambda: UnitPieces(0, 9), "n_units"),
        (lambda: UnitPieces(4, 4).fit([[1]]), "Raise it to 5"),
        (lambda: UnitPieces(4, 9).fit([[4]]), "Unit 4"),
        (lambda: UnitPieces(4, 9).fit([[1]]).encode([[-1]]), "Unit -1"),
        (lambda: UnitPieces(4, 9).fit([[1]]).decode([[0]]), "Piece 0"),
        (lambda: TextPieces(9).fit([]), "more text"),
        (lambda: TextPieces(9).fit(["ab"])("ab"), "list"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_text_is_padded_with_relative_lengths():
    pieces = TextPieces(40).fit(SENTENCES)
    texts = [*SENTENCES, "", "unseen Ω"]
    codes, lengths = pieces(texts)
    assert codes.dtype == torch.long and codes.max() < pieces.n_codes
    for text, row, length in zip(texts, codes, lengths * codes.shape[1], strict=True):
        assert torch.equal(row[: int(length.round())], pieces([text])[0][0])


def test_model_file_is_read_from_a_path_with_spaces(tmp_path):
    fitted, path = TextPieces(40).fit(SENTENCES), tmp_path / "my pieces.model"
    path.write_bytes(fitted.model.numpy().tobytes())
    assert torch.equal(TextPieces.from_file(path)(SENTENCES)[0], fitted(SENTENCES)[0])


@pytest.mark.parametrize("content", [None, b"", b"not a model"])
def test_bad_model_file_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.model").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.model"):
        TextPieces.from_file(tmp_path / "bad.model")
