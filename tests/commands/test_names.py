"""Who the speakers are, and other choices that must not be made silently."""

import re
import shutil
import unicodedata
from dataclasses import replace

import pytest
import soundfile
import soxr

from smp_speechbrain import InputError, Recognizer, corpora
from smp_speechbrain.corpora import speaker_corpus
from smp_speechbrain.inference.storage import load_system

DECOMPOSED = unicodedata.normalize("NFD", "José")
QUICK = {"systems": "mfcc_gmm", "number_of_epochs": 1, "background": "none"}


@pytest.fixture
def model(speaker_model, tmp_path):
    return shutil.copytree(speaker_model, tmp_path / "model")


def speakers(corpus):
    return sorted({clip.label for clip in corpus.splits[0].train})


@pytest.mark.parametrize("name", ["unknown", "Unknown ", "a.wav", "\u200b", "a\x1b[0m"])
def test_one_rule_refuses_a_name_wherever_it_enters(
    cli, model, people, write_data_dir, tmp_path, name
):
    recording = people / "ben/0.wav"
    assert "cannot be a name" in cli.refusal("enroll", model, name, recording)
    with pytest.raises(InputError, match="cannot be a name"):
        Recognizer.from_hparams(model).enroll_files(name, [recording])
    clips = speaker_corpus(people).splits[0].train
    clips = [replace(clip, speaker=name) if clip.speaker == "ben" else clip for clip in clips]
    with pytest.raises(InputError, match=r"cannot be a name|no label"):
        speaker_corpus(write_data_dir(tmp_path / "data", clips))
    (people / "anna").rename(people / name)
    with pytest.raises(InputError, match="cannot be a name"):
        speaker_corpus(people)


def test_a_forgotten_name_enrols_nobody(cli, model, people, snapshot):
    before = snapshot(model)
    message = cli.refusal("enroll", model, people / "anna/0.wav", people / "anna/1.wav")
    assert "name first" in message and snapshot(model) == before


@pytest.mark.parametrize("other", [DECOMPOSED, "José ", "\ufeffJosé"])
def test_names_that_look_alike_are_one_person(cli, model, people, write_data_dir, tmp_path, other):
    recording = people / "anna/0.wav"
    cli("enroll", model, other, recording)
    assert cli("list", model).out.splitlines()[-1] == "José"
    assert "enrolled already" in cli.refusal("enroll", model, "José", recording)
    cli("remove", model, other)

    (people / "anna").rename(people / "José")
    (people / "ben").rename(people / other)
    corpus = speaker_corpus(people)
    assert speakers(corpus) == ["José", "cleo"] and len(corpus.seconds) == 12

    data = tmp_path / "data"
    data.mkdir()
    names = {f"u{k}": name for k, name in enumerate(["José", other, "cleo", "cleo"])}
    paths = dict(zip(names, sorted((people / "cleo").iterdir()), strict=True))
    for table, values in (("utt2spk", names), ("wav.scp", paths)):
        (data / table).write_text("".join(f"{k} {v}\n" for k, v in values.items()), "utf-8")
    assert speakers(speaker_corpus(data)) == ["José", "cleo"]


def test_the_speakers_are_printed_with_their_seconds(cli, people, tmp_path):
    seconds = sum(soundfile.info(path).duration for path in (people / "ben").iterdir())
    training = cli("speakers", data_folder=people, output_folder=tmp_path / "out", **QUICK)
    for outcome in (training, cli("prepare", "speakers", people, tmp_path / "data")):
        assert f"ben ({seconds:.1f} s), cleo" in outcome.err and "Found 3 speakers" in outcome.err


def rearranged(people, form):
    root = people.with_name("rearranged")
    for number, folder in enumerate(sorted(people.iterdir())):
        for take, path in enumerate(sorted(folder.iterdir())):
            words = {"name": folder.name, "n": number, "take": take, "half": take % 2}
            target = root / f"{form.format(**words, word=['heed', 'hod'][take // 2])}.wav"
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
    return root


@pytest.mark.parametrize(
    "form",
    [
        "session{take}/{name}_{take}",
        "all/2024-05-0{half}/{name}-{take}",
        "Day {take}/{name}_1",
        "{word}/{name}_{take}",
        "session{take}/{name}{take}",
        "session{take}/{take}_{name}",
        "2024-05-0{take}/{name}",
        "session{half}/{name}/{take}",
    ],
)
def test_folders_and_file_names_that_disagree_need_a_pattern(people, form):
    root = rearranged(people, form)
    with pytest.raises(InputError, match=r"suggest anna, ben, cleo|look like sessions") as error:
        speaker_corpus(root)
    by_folder, by_name = re.findall(r"--speaker_pattern '(.*?)'", str(error.value))
    assert speakers(speaker_corpus(root, speaker_pattern=by_name)) == ["anna", "ben", "cleo"]
    folders = sorted(path.name for path in (root / "all" if "all/" in form else root).iterdir())
    assert speakers(speaker_corpus(root, speaker_pattern=by_folder)) == folders


@pytest.mark.parametrize(
    "form",
    [
        "{name}/take_{n}{take}",
        "{name}/{name}_{take}",
        "{name}/session{half}_{take}",
        "{name}/{word}_{take}",
        "{name}/2024-05-0{take}",
        "{name}/x{n}_{take}",
        "speaker{n}/{word}_{n}{take}",
    ],
)
def test_a_folder_for_each_person_needs_no_pattern(people, form):
    root = rearranged(people, form)
    assert speakers(speaker_corpus(root)) == sorted(path.name for path in root.iterdir())


def test_a_pattern_serves_a_flat_folder(cli, people, tmp_path):
    root = rearranged(people, "{name}.{take}")
    cli.experiment("speakers", root, tmp_path / "out", speaker_pattern=r"^(\w+)", **QUICK)
    assert cli("list", tmp_path / "out/models/mfcc_gmm").out.split() == ["anna", "ben", "cleo"]


def test_one_narrow_band_file_does_not_set_the_models_rate(cli, people, tmp_path):
    for path, rate in ((people / "ben/2.wav", 8000), (people / "ben/1.wav", 44100)):
        soundfile.write(path, soxr.resample(soundfile.read(path)[0], 16000, rate), rate)
    options = QUICK | {
        "data_folder": people,
        "output_folder": tmp_path / "out",
    }
    message = cli.refusal("speakers", **options)
    assert "1 of 12" in message and "ben/2.wav" in message and "--sample_rate 8000" in message
    cli("speakers", sample_rate=8000, **options)
    assert load_system(tmp_path / "out/models/mfcc_gmm").sample_rate == 8000


def test_recordings_that_tables_hide_are_named(cli, people):
    cli("prepare", "speakers", people, people)
    shutil.copy(people / "anna/0.wav", people / "ben/new.wav")
    assert "Left out recordings that no wav.scp lists: ben/new." in speaker_corpus(people).notes


def test_one_persons_vowels(voices, tmp_path):
    folder = shutil.copytree(next(iter(voices.values()))[0].parent, tmp_path / "anna")
    for pattern, expected in ((None, "anna"), ("all:Zoë", "Zoë")):
        splits = corpora.vowel_corpus(folder, "iy,aa", speaker_pattern=pattern).splits
        assert {clip.speaker for split in splits for clip in split.test} == {expected}
