import pytest
from praatio import textgrid as praatio

from smp_speechbrain.dataio.praat import TextGrid, Tier, parse_textgrid
from smp_speechbrain.dataio.praat_writing import textgrid_text


def written_intervals(intervals, end=2.0):
    text = textgrid_text(TextGrid(0, end, [Tier("turns", intervals)]))
    return parse_textgrid(text.encode()).tiers[0].intervals


def test_another_reader_finds_the_gaps_filled(tmp_path):
    tiers = [Tier("Zoë", [(1.25, 2.0, "b"), (0.1, 0.5, "a")]), Tier("nobody", [])]
    (tmp_path / "a.TextGrid").write_text(textgrid_text(TextGrid(0, 2, tiers)), "utf-8")
    grid = praatio.openTextgrid(tmp_path / "a.TextGrid", includeEmptyIntervals=True)
    assert {tier.name: list(map(tuple, tier.entries)) for tier in grid.tiers} == {
        "Zoë": [(0, 0.1, ""), (0.1, 0.5, "a"), (0.5, 1.25, ""), (1.25, 2, "b")],
        "nobody": [(0, 2, "")],
    }


@pytest.mark.parametrize("text", ['"a" ""', r"lab\ash", r"r\` \\bs", "a\nb ! c", "unknown_1", "𝄞"])
def test_text_stays_text(text):
    grid = TextGrid(0, 1, [Tier(text, [(0, 1, text)])])
    assert parse_textgrid(textgrid_text(grid).encode()) == grid


def test_rounding_leaves_no_slivers_and_real_overlap_is_refused():
    assert written_intervals([(0, 0.1 + 0.2, "a"), (0.3, 2.5, "b")]) == [
        (0, 0.1 + 0.2, "a"),
        (0.1 + 0.2, 2.5, "b"),
    ]
    with pytest.raises(ValueError, match="overlap"):
        written_intervals([(0, 1, "a"), (0.5, 2, "b")])
