import shutil
import struct
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smp_speechbrain.dataio import trigraphs
from smp_speechbrain.dataio.praat import TextGrid, Tier, parse_textgrid, read_textgrid
from smp_speechbrain.dataio.tokens import normalise
from smp_speechbrain.errors import InputError

PHONES = [(-0.2, -0.1, ""), (-0.1, 6.25e-05, "é"), (6.25e-05, 0.5, '"a" ! 3 <b>'), (0.5, 1.0, "iy")]
GRID = TextGrid(-0.2, 1.0, [Tier("words", [(-0.2, 1.0, "café")]), Tier("phones", PHONES)])


def quoted(text):
    return '"' + text.replace('"', '""') + '"'


def long_form(grid, point_time="number"):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    domain = [f"xmin = {grid.start}", f"xmax = {grid.end}"]
    lines += [*domain, "tiers? <exists>", f"size = {len(grid.tiers) + 1}", "item []:"]
    lines += ["item [1]:", 'class = "TextTier"', 'name = "tones"', *domain, "points: size = 1"]
    lines += ["points [1]:", f"{point_time} = 0.4", 'mark = "H*"']
    for number, (name, intervals) in enumerate(grid.tiers, 2):
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f"name = {quoted(name)}", *domain]
        lines.append(f"intervals: size = {len(intervals)}")
        for k, (start, end, label) in enumerate(intervals, 1):
            lines += [f"intervals [{k}]:", f"xmin = {start}", f"xmax = {end}"]
            lines.append(f"text = {quoted(label)}")
    return "\n".join(lines) + "\n"


def short_form(grid):
    words = ['File type = "ooTextFile short"', '"TextGrid"', grid.start, grid.end, "<exists>"]
    words.append(len(grid.tiers))
    for name, intervals in grid.tiers:
        words += ['"IntervalTier"', quoted(name), grid.start, grid.end, len(intervals)]
        words += [f"{start} {end} {quoted(label)} ! 1 more" for start, end, label in intervals]
    return "\n".join(map(str, words))


def chronological_form(grid):
    lines = ['"Praat chronological TextGrid text file"', f"{grid.start} {grid.end} ! Time domain."]
    lines.append(f"{len(grid.tiers) + 1} ! Number of tiers.")
    lines += [f'"IntervalTier" {quoted(name)} {grid.start} {grid.end}' for name, _ in grid.tiers]
    lines += [f'"TextTier" "tones" {grid.start} {grid.end}', f'{len(grid.tiers) + 1} 0.4 "H*"']
    entries = [(*own, n) for n, tier in enumerate(grid.tiers, 1) for own in tier.intervals]
    lines += [f"! tier 9:\n{n} {a} {b}\n  {quoted(label)}" for a, b, label, n in sorted(entries)]
    return "\n".join(lines)


def binary_form(grid):
    def text(value):
        if value.isascii():
            return struct.pack(">H", len(value)) + value.encode()
        return struct.pack(">HH", 0xFFFF, len(value)) + value.encode("utf-16-be")

    data = b"ooBinaryFile\x08TextGrid" + struct.pack(">dd?i", *grid[:2], True, len(grid.tiers))
    for name, intervals in grid.tiers:
        data += b"\x0cIntervalTier" + text(name) + struct.pack(">ddi", *grid[:2], len(intervals))
        data += b"".join(struct.pack(">dd", a, b) + text(label) for a, b, label in intervals)
    return data


FORMS = {
    "long": lambda grid: long_form(grid).encode(),
    "old point tier": lambda grid: long_form(grid, "time").encode(),
    "utf-16": lambda grid: long_form(grid).encode("utf-16"),
    "short": lambda grid: short_form(grid).encode(),
    "chronological": lambda grid: chronological_form(grid).encode(),
    "binary": binary_form,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_grid(form):
    assert parse_textgrid(FORMS[form](GRID)) == GRID


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_latin_1(line_end):
    assert parse_textgrid(short_form(GRID).replace("\n", line_end).encode("latin-1")) == GRID


@pytest.mark.parametrize("form", FORMS)
@given(
    times=st.lists(st.floats(-1e4, 1e4), min_size=2, max_size=6, unique=True).map(sorted),
    labels=st.lists(st.text(st.characters(exclude_categories=["Cs"])), min_size=5, max_size=5),
)
def test_any_times_and_labels_survive(form, times, labels):
    intervals = list(zip(times, times[1:], labels, strict=False))
    grid = parse_textgrid(FORMS[form](TextGrid(times[0], times[-1], [Tier("v", intervals)])))
    assert grid.tiers == [("v", [(a, b, normalise(label)) for a, b, label in intervals])]


@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"utf-16"}))
def test_a_cut_file_never_loses_intervals_silently(form):
    data, n_refused = FORMS[form](GRID), 0
    # A chronological file that stops before its first pause is a valid one without pauses.
    for size in range(data.index(b'""') + 2 if form == "chronological" else 0, len(data)):
        try:
            assert parse_textgrid(data[:size]) == GRID
        except ValueError:
            n_refused += 1
    assert n_refused > 50


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=200)
@given(place=st.floats(0, 1), removed=st.integers(0, 9), added=st.binary(max_size=4))
def test_damage_raises_nothing_but_value_errors(form, place, removed, added):
    data = FORMS[form](GRID)
    at = int(place * len(data))
    with suppress(ValueError):
        assert isinstance(parse_textgrid(data[:at] + added + data[at + removed :]), TextGrid)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("xmax = 0.5", "xmax = 0,5", r"line 44 has '0,5' in place of a time"),
        ("size = 4", "size = 3", "more tiers or intervals"),
        ("size = 4", "size = 99999999999", "cut short"),
        ('"TextGrid"', '"Pitch 1"', "holds a Pitch"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, cause):
    (tmp_path / "a.TextGrid").write_text(long_form(GRID).replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=rf"a\.TextGrid: .*{cause}"):
        read_textgrid(tmp_path / "a.TextGrid")


def test_trigraphs_become_symbols():
    labels = {r"\ae": "æ", r"i\:f": "iː", r"a\~^": "ã", r"\ic": "ɪ", "@\\": "@\\"}
    grid = GRID._replace(tiers=[Tier("v", [(0, 1, label) for label in labels])])
    [(_, intervals)] = parse_textgrid(FORMS["long"](grid)).tiers
    assert [label for _, _, label in intervals] == list(labels.values())


def test_grids_that_praat_saved(real_data):
    paths = list((real_data / "odd_files/textgrids").iterdir())
    assert len(paths) >= 9
    for path in paths:
        phones = [tier for tier in read_textgrid(path).tiers if tier.name.endswith("phones")]
        labelled = {own for tier in phones for own in tier.intervals if own[2]}
        assert labelled == {(0.3, 0.5, "ae"), (0.5, 0.8, "iy")}, path


@pytest.mark.skipif(not shutil.which("praat"), reason="Praat is not on PATH")
def test_praat_agrees(tmp_path):
    grid = GRID._replace(tiers=[*GRID.tiers, Tier("王 𝑥", [(-0.2, 1.0, "ɛ\nː 𝑥")])])
    codes = "".join(f"\\{code}" for code in trigraphs.SYMBOLS)
    (tmp_path / "ours").write_bytes(FORMS["long"](grid))
    forms = ("text", "short text", "chronological text", "binary")
    script = ['Read from file: "ours"', *(f'Save as {form} file: "{form}"' for form in forms)]
    script += [f'writeFile: "symbols", backslashTrigraphsToUnicode$({quoted(codes)})']
    (tmp_path / "script.praat").write_text("\n".join(script))
    subprocess.run(["praat", "--run", "--no-pref-files", tmp_path / "script.praat"], check=True)
    assert [read_textgrid(tmp_path / form) for form in forms] == [grid] * len(forms)
    assert (tmp_path / "symbols").read_text("utf-16") == trigraphs.to_unicode(codes)
