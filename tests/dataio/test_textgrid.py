import unicodedata

import pytest
from praatio import textgrid

from smp_speechbrain.corpora import textgrid_tokens, vowel_corpus
from smp_speechbrain.errors import InputError

PHONES = ("ã", "t", "ɛ", "iː")


def annotate(audio, phones=PHONES, tier="Phones", format="long_textgrid"):
    grid = textgrid.Textgrid()
    entries = [(k / 10, (k + 1) / 10, phone) for k, phone in enumerate(phones)]
    grid.addTier(textgrid.IntervalTier("words", [(0, 0.4, "word")], 0, 0.4))
    grid.addTier(textgrid.IntervalTier(tier, entries, 0, 0.4))
    path = audio.with_suffix(".TextGrid")
    grid.save(str(path), format, includeBlankSpaces=True)
    return path


@pytest.fixture
def study(tmp_path, record):
    for speaker in ("José 王", "bo", "Al"):
        annotate(record(tmp_path / f"{speaker}_list1.wav"))
    return tmp_path


RESAVED = {
    "clean": str.encode,
    "utf-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "tabs": lambda text: text.replace("    ", "\t").replace(" = ", "\t=\t").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no blank line": lambda text: text.replace("\n\n", "\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}


@pytest.mark.parametrize("format", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("variant", RESAVED)
def test_textgrids_however_they_were_saved(tmp_path, record, format, variant):
    path = annotate(record(tmp_path / "a.wav"), format=format)
    path.write_bytes(RESAVED[variant](path.read_text(encoding="utf-8")))
    assert [(clip.start, clip.end, clip.label) for clip in textgrid_tokens(path, None, None)] == [
        (k / 10, (k + 1) / 10, phone) for k, phone in enumerate(PHONES)
    ]


@pytest.mark.parametrize("format", ["long_textgrid", "short_textgrid"])
def test_a_truncated_textgrid_loses_no_token_silently(tmp_path, record, format):
    path = annotate(record(tmp_path / "a.wav"), format=format)
    path.write_text(path.read_text(encoding="utf-8").partition("ɛ")[0] + 'ɛ"\n', encoding="utf-8")
    with pytest.raises(InputError, match="cut short"):
        textgrid_tokens(path)


def test_a_users_labels_and_speakers(study):
    corpus = vowel_corpus(study, labels=["a\u0303", "ɛ"])
    assert [[(c.speaker, c.label) for c in split.test] for split in corpus.splits] == [
        [(speaker, "ã"), (speaker, "ɛ")] for speaker in ("Al", "bo", "José 王")
    ]
    named = vowel_corpus(study, "ã,ɛ", "Phones", r"^(.)")
    assert [split.test[0].speaker for split in named.splits] == ["A", "b", "J"]
    assert len(textgrid_tokens(study, ["ɛ"], None)) == 3
    assert len(textgrid_tokens(study / "bo_list1.TextGrid", None, "words")) == 1


def test_stress_counts_only_when_asked_for(tmp_path, record):
    path = annotate(record(tmp_path / "a.wav"), ("AH0", "AH1", "I", "i"))
    assert [c.label for c in textgrid_tokens(path, ["ah", "i"])] == ["ah", "ah", "i"]
    assert [c.label for c in textgrid_tokens(path, ["AH1"])] == ["AH1"]


def test_a_label_that_one_fold_monopolises(study):
    annotate(study / "bo_list1.wav", ("ã", "t", "ɛ", "ø"))
    corpus = vowel_corpus(study)
    assert {clip.label for split in corpus.splits for clip in split.test} == set(PHONES)
    assert "too few speakers to both train and test: ø" in corpus.notes[-1]
    with pytest.raises(InputError, match="'ø' is tested but never trained on"):
        vowel_corpus(study, labels=["ã", "ɛ", "ø"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tier": "vowels"}, "one of: words, Phones"),
        ({"labels": ["o", "u"]}, "those found: iː, t, ã, ɛ"),
        ({"speaker_pattern": "("}, "unterminated"),
        ({"speaker_pattern": "bo"}, "has no group"),
        ({"speaker_pattern": "(bo|Al)"}, "José 王_list1.wav: does not match"),
    ],
)
def test_wrong_settings_say_what_is_there(study, options, cause):
    with pytest.raises(InputError, match=cause):
        vowel_corpus(study, **options)


def test_a_pattern_that_finds_one_speaker_says_so(study):
    corpus = vowel_corpus(study, speaker_pattern="(list)")
    assert any("only the speaker 'list'" in note for note in corpus.notes)


def test_bad_textgrids_come_together(study):
    (study / "bo_list1.wav").unlink()
    (study / "Al_list1.TextGrid").write_text("notes")
    with pytest.raises(InputError, match=r"(?s)not a readable TextGrid.*has no recording"):
        textgrid_tokens(study)
