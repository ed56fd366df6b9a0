"""The report on the speakers' vowels, from synthetic speech with a planted merger and errors."""

import csv
import re
import shutil
import sys
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from bs4 import BeautifulSoup

from smp_speechbrain.corpora import vowel_corpus
from smp_speechbrain.dataio import synthesiser
from smp_speechbrain.dataio.praat import TextGrid, Tier
from smp_speechbrain.dataio.praat_writing import textgrid_text
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments import suspect_report, vowel_report

MERGER = "$x^$ <b>王"  # the speaker whose ao is their aa
QUICK = {"systems": "mfcc_best", "snrs": "clean", "unseen_snrs": "", "labels": "iy,ae,aa,ao,uw"}


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def page(out):
    return BeautifulSoup((out / "report.html").read_text("utf-8"), "html.parser")


@pytest.fixture(scope="module", autouse=True)
def few_suspects():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(suspect_report, "N_SHOWN", 2)
        yield


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Four speakers with one recording each. Anna's first iy is labelled uw."""
    root = tmp_path_factory.mktemp("study")
    for number, name in enumerate(["anna", "ben", "cleo", MERGER]):
        rng = np.random.default_rng(number)
        voice = synthesiser.draw_voice(rng, number % 2 == 0, 16000)
        if name == MERGER:
            ratio = np.divide(synthesiser.VOWELS["aa"], synthesiser.VOWELS["ao"])
            voice.scale["ao"] = voice.scale["aa"] * ratio
        segments = synthesiser.draw_sentence(rng, voice, 3000)
        intervals = [(own.start / 100, own.end / 100, own.name) for own in segments]
        if name == "anna":
            first = [own.name for own in segments].index("iy")
            intervals[first] = (*intervals[first][:2], "uw")
        (root / name).mkdir()
        soundfile.write(
            root / name / "1.wav", synthesiser.render(rng, voice, segments, 16000), 16000
        )
        grid = textgrid_text(TextGrid(0, 30, [Tier("phones", intervals)]))
        (root / name / "1.TextGrid").write_text(grid, "utf-8")
    return root


@pytest.fixture(scope="module")
def out(whole_cli, study, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    whole_cli.experiment("vowels", study, out, **QUICK)
    return out


def merged(out):
    rows = read_csv(out / "overlap.csv")
    assert len(rows) == 5 * 10  # each speaker's pairs, and those of all
    assert {row["verdict"] for row in rows} == {"merged", "distinct"}
    return [(r["speaker"], r["vowel_1"], r["vowel_2"]) for r in rows if r["verdict"] == "merged"]


def test_a_merger_shows_for_its_speaker_alone(out):
    assert merged(out) == [(MERGER, "aa", "ao")]
    first_row = page(out).find("h3", string="The pairs that overlap most").find_next("td").parent
    cells = [cell.get_text(strip=True) for cell in first_row("td")]
    assert (cells[0], cells[1], cells[-1]) == (MERGER, "aa–ao", "merged")


def test_without_praat_the_merger_shows_on_other_axes(whole_cli, study, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    monkeypatch.setattr(vowel_report, "SPEAKERS_A_SHEET", 3)
    monkeypatch.setattr(vowel_report, "SHEETS_SHOWN", 1)
    whole_cli.experiment("vowels", study, tmp_path, **QUICK, report_audio="none")
    assert merged(tmp_path) == [(MERGER, "aa", "ao")]
    report = page(tmp_path)
    assert "The axes are not formants" in report.text and "F2 (Hz)" not in report.text
    assert not report("audio") and not (tmp_path / "suspects").exists()
    assert report.find("a", string="Each speaker, from cleo to cleo")["href"].endswith("02.svg")


def test_the_wrong_label_is_first_and_can_be_heard(out, study):
    suspects = read_csv(out / "suspects.csv")
    assert {row["id"] for row in suspects} == {row["id"] for row in read_csv(out / "tokens.csv")}
    worst = suspects[0]
    assert (worst["speaker"], worst["label"], worst["predicted"]) == ("anna", "uw", "iy")
    figure = page(out).find("audio").parent
    assert figure.figcaption.text == "1. Labelled uw, sounds like iy"
    heard, rate = soundfile.read(out / figure.audio["src"])
    first = round(rate * max(0, float(worst["start"]) - suspect_report.MARGIN_SECONDS))
    spoken = soundfile.read(study / "anna/1.wav", len(heard), first)[0]
    assert np.corrcoef(heard, spoken)[0, 1] > 0.99
    assert "data:audio" not in (out / "report.html").read_text("utf-8")


def test_every_figure_says_how_to_read_it_and_is_saved_twice(out):
    report = page(out)
    assert len(report("figure")) >= 6 and not report("b")
    for figure in report("figure"):
        assert len(figure.p.contents[0]) > 60
        svg, pdf = (out / unquote(link["href"]) for link in figure.p("a"))
        assert ElementTree.parse(svg).getroot().tag.endswith("svg")
        assert re.match(rb"(?s)%PDF.*%%EOF", pdf.read_bytes())
    texts = [
        text.text for text in report.find("figcaption", string=re.compile("Conf")).parent("text")
    ]
    assert texts[:5] == ["iy", "ae", "aa", "ao", "uw"] and "Share of the true class (%)" in texts
    assert MERGER in [text.text for text in report("text")]


def test_a_rerun_spares_the_users_figures_and_embeds_audio_when_asked(
    cli, whole_cli, study, out, tmp_path
):
    again = shutil.copytree(out, tmp_path / "again")
    options = QUICK | {"output_folder": again, "stage": "report"}
    (again / "figures/mine.svg").write_text("mine")
    whole_cli("vowels", **options, report_audio="embedded")
    report = page(again)
    assert report.audio["src"].startswith("data:audio/wav") and not (again / "suspects").exists()
    assert "This page contains audio" in report.ul.text
    assert (again / "figures/mine.svg").read_text() == "mine"
    assert "linked" in cli.refusal("vowels", **options, report_audio="yes")
    (again / "figures/overlap.svg").write_text("edited")
    assert "overlap.svg: has been changed" in cli.refusal("vowels", **options)


def test_one_speaker_is_enough(whole_cli, study, tmp_path):
    rows = whole_cli.experiment("vowels", study / "ben", tmp_path, **QUICK | {"systems": "smp"})
    assert rows.value("smp") > 0.9 and rows.column("ci95") == {None}
    assert "only the speaker" in page(tmp_path).ul.text
    assert len(read_csv(tmp_path / "overlap.csv")) == 10
    splits = vowel_corpus(study / "ben").splits
    tested = [clip.id for split in splits for clip in split.test]
    assert len(splits) == 4 and len(tested) == len(set(tested)) == len(
        splits[0].train + splits[0].test
    )


def test_a_lone_speakers_lone_token_cannot_be_trained(study, tmp_path):
    data = shutil.copytree(study / "ben", tmp_path / "ben")
    grid = data / "1.TextGrid"
    grid.write_text(grid.read_text().replace('"iy"', '"oy"', 1))
    with pytest.raises(InputError, match=r"'oy' is tested but never trained on\. All its tokens"):
        vowel_corpus(data, "iy,aa,oy")
