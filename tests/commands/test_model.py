import json
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch

from smp_speechbrain import Recognizer
from smp_speechbrain.commands.inputs import Inputs
from smp_speechbrain.commands.model import run_enroll
from smp_speechbrain.corpora import speaker_corpus
from smp_speechbrain.dataio.synthetic import write_corpus
from smp_speechbrain.inference import storage


@pytest.fixture
def model(speaker_model, tmp_path):
    return shutil.copytree(speaker_model, tmp_path / "model")


@pytest.fixture(scope="module")
def newcomer(tmp_path_factory):
    folder = write_corpus(tmp_path_factory.mktemp("newcomer"), n_speakers=1, seed=7, seconds=2.0)
    return sorted(folder.rglob("*.WAV"))


def resampled(rate):
    return lambda x: ("wav", soxr.resample(x, 16000, rate), rate, "PCM_16")


RESAVED = {
    **{f"{rate} Hz": resampled(rate) for rate in (22050, 44100, 48000)},
    "stereo": lambda x: ("wav", np.stack([x, x / 2], 1), 16000, "PCM_16"),
    "24-bit": lambda x: ("wav", x, 16000, "PCM_24"),
    "float": lambda x: ("wav", x, 16000, "FLOAT"),
    **{suffix: lambda x, s=suffix: (s, x, 16000, None) for suffix in ("flac", "ogg", "mp3")},
    "+20 dB": lambda x: ("wav", 10 * x, 16000, "FLOAT"),
    "-20 dB": lambda x: ("wav", x / 10, 16000, "PCM_16"),
    "offset": lambda x: ("wav", x + 0.1, 16000, "FLOAT"),
    "silence": lambda x: ("wav", np.pad(x, (16077, 32000)), 16000, "PCM_16"),
}


@pytest.fixture(scope="module", params=["synthetic", "timit_sample"])
def decided(request, cli, tmp_path_factory):
    """A default model, its test sentences, and its decisions on them."""
    if request.param == "synthetic":
        data = request.getfixturevalue("synthetic_corpus")
    else:
        data = request.getfixturevalue("real_data") / request.param
    out = tmp_path_factory.mktemp("defaults")
    cli.experiment("speakers", data, out, systems="smp_malcomx")
    model, files = (
        out / "models/smp_malcomx",
        [c.source for c in speaker_corpus(data).splits[0].test],
    )
    return model, files, cli("identify", model, *files, "--json").records


@pytest.mark.parametrize("form", RESAVED)
def test_resaved_audio_gets_the_same_decision(cli, decided, tmp_path, form):
    model, files, expected = decided
    copies = []
    for i, path in enumerate(files):
        suffix, *audio = RESAVED[form](soundfile.read(path)[0])
        copies.append(tmp_path / f"{i}.{suffix}")
        soundfile.write(copies[-1], *audio)
    pairs = list(zip(cli("identify", model, *copies, "--json").records, expected, strict=True))
    assert len({record["label"] for record in expected}) >= 8
    assert np.mean([a["best"] == b["best"] for a, b in pairs]) >= 0.98
    clear = [(a, b) for a, b in pairs if b["posterior"] > 0.98]
    assert len(clear) >= len(pairs) / 2 and all(a["label"] == b["label"] for a, b in clear)
    assert np.mean([a["label"] == b["label"] for a, b in pairs]) >= 0.85
    assert not [a for a, b in pairs if a["known"] and a["label"] != b["best"]]
    # A score that lies at the threshold may cross it.
    assert np.mean([a["known"] == b["known"] for a, b in pairs]) >= 0.95


def write_bad(kind, path, good):
    samples = soundfile.read(good)[0]
    match kind:
        case "empty":
            path.touch()
        case "truncated":
            path.write_bytes(good.read_bytes()[:20000])
        case "not audio":
            path.write_text("words")
        case "shorten":
            path.write_bytes(b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\n")
        case "NaN":
            soundfile.write(path, np.append(samples, np.nan), 16000, "FLOAT")
        case "silent":
            soundfile.write(path, 0 * samples, 16000)
        case "too short":
            soundfile.write(path, samples[:100], 16000)
        case "8000 Hz" | "768000 Hz":
            soundfile.write(path, samples, int(kind.split()[0]))
        case "hours":  # a sparse file, whose header leaves the length open
            path.write_bytes(good.read_bytes()[:40] + b"\xff" * 4)
            with path.open("r+b") as file:
                file.truncate(5 * 3600 * 32000)


@pytest.mark.parametrize(
    "cause",
    [
        *("No such file", "empty", "truncated", "not audio", "shorten", "NaN", "silent"),
        *("too short", "8000 Hz", "768000 Hz", "hours"),
    ],
)
def test_a_bad_file_is_reported_and_the_rest_are_done(
    cli, speaker_model, speaker_recording, tmp_path, cause
):
    (name, good), bad = speaker_recording, tmp_path / "bad.wav"
    write_bad(cause, bad, good)
    tracemalloc.start()
    outcome = cli.run("identify", speaker_model, bad, good, "--json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outcome.status == 1 and peak < 100e6
    assert [(r["path"], r["label"]) for r in outcome.records] == [(str(good), name)]
    [line] = outcome.err.splitlines()
    said, remedy = line.removeprefix(f"smp-speechbrain: {bad}: ").split(". ", 1)
    assert cause in said and remedy and len(said + remedy) < 200


def test_enrol_verify_and_remove(cli, model, newcomer, speaker_recording):
    name, (other, recording) = "../!new:José 王 $(x)", speaker_recording
    probe = "identify", model, newcomer[-1], recording, "--json"
    before, labels = cli(*probe).records, json.loads(cli("list", model, "--json").out)
    assert before[1]["label"] == other
    files = set(model.parent.rglob("*"))

    cli("enroll", model, name, *newcomer[:6])
    assert [record["label"] for record in cli(*probe).records] == [name, other]
    assert cli("list", model).out.splitlines() == Recognizer.from_hparams(model).labels
    verdicts = cli("verify", model, name, newcomer[-1], recording, "--json").records
    assert [verdict["accepted"] for verdict in verdicts] == [True, False]
    assert set(model.parent.rglob("*")) == files

    assert "--replace" in cli.refusal("enroll", model, name, recording)
    cli("enroll", model, name, newcomer[0], "--replace")
    assert "not enrolled" in cli.refusal("remove", model, name, "nobody")
    assert "absent.wav" in cli.refusal("enroll", model, "half", recording, "absent.wav")
    assert "cannot be a name" in cli.refusal("enroll", model, "unknown", recording)
    assert cli("list", model).out.splitlines() == [*labels, name]
    cli("remove", model, name)
    assert cli(*probe).records == before


def test_a_stranger_is_unknown(cli, model, voices):
    names = [name for name in voices if name.startswith("m")]
    cli("remove", model, *names)
    [record] = cli("identify", model, voices[names[0]][-1], "--json").records
    assert (record["label"], record["known"]) == ("unknown", False)


def test_everyone_can_be_removed_and_one_enrolled(cli, model, newcomer):
    cli("remove", model, *cli("list", model).out.split())
    assert "no speakers" in cli.refusal("identify", model, newcomer[0])
    cli("enroll", model, "only", *newcomer[:6])
    assert cli("identify", model, newcomer[-1]).out.split("\t")[1] == "only"


def test_enrolments_at_once_all_count(cli, model, newcomer):
    names, inputs = ["w", "x", "y", "z"], Inputs(list(map(str, newcomer[:2])))
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: run_enroll(model, name, inputs, False, "cpu", False), names))
    assert sorted(cli("list", model).out.split()[8:]) == names


def test_inspect_finds_a_scrambled_stretch(cli, trained, speaker_recording, tmp_path):
    good, bad = speaker_recording[1], tmp_path / "$x^$ 王.wav"
    samples, rate = soundfile.read(good)
    pieces = samples[12000:20000].reshape(-1, 400)
    np.random.default_rng(0).shuffle(pieces)
    soundfile.write(bad, samples, rate)
    model = trained("anomalies")[0] / "models/detector"
    orderly, scrambled = cli("inspect", model, good, bad, "--json", plots=tmp_path / "p").records
    assert scrambled["score"] > orderly["score"]
    assert any(start < 1.25 and end > 0.75 for start, end in scrambled["spans"])
    assert len(scrambled["frame_scores"]) * scrambled["frame_seconds"] == pytest.approx(2, abs=0.1)
    assert Path(scrambled["plot"]).read_bytes().startswith(b"\x89PNG")


def test_tokenize_agrees_with_python(cli, trained, speaker_recording):
    model, path = trained("units")[0] / "models/mfcc_malcomx", speaker_recording[1]
    [record] = cli("tokenize", model, path, "--json").records
    recognizer = Recognizer.from_hparams(model)
    assert record["pieces"] and [record["pieces"]] == recognizer.tokenize_batch(
        recognizer.load_audio(path)
    )


def test_a_model_of_the_wrong_kind_is_refused(cli, trained, speaker_model, speaker_recording):
    out, path = trained("speakers")[0], speaker_recording[1]
    assert "`anomalies`" in cli.refusal("inspect", speaker_model, path)
    assert "`units`" in cli.refusal("tokenize", speaker_model, path)
    assert "universal background" in cli.refusal("enroll", out / "models/mfcc_gmm", "new", path)
    assert f"Give {out / 'models'}" in cli.refusal("identify", out, path)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        *((fault, "damaged") for fault in ("cut", "flipped", "no state", "foreign class")),
        ("newer", "Upgrade"),
        ("unfitted", "not fitted"),
    ],
)
def test_a_bad_model_is_refused(cli, model, speaker_recording, fault, expected):
    path = model / "model.ckpt"
    data, content = bytearray(path.read_bytes()), torch.load(path)
    parts = {name: storage.build(own, []) for name, own in content["parts"].items()}
    blank = storage.SYSTEMS["speakers"]("speakers", **parts).state_dict()
    changes = {
        "no state": {"state": {}},
        "foreign class": {
            "parts": content["parts"] | {"model": {"new": "os.system", "settings": {}}}
        },
        "newer": {"format_version": 1000},
        "unfitted": {"state": blank},
    }
    if fault in changes:
        torch.save(content | changes[fault], path)
    else:
        data[len(data) // 2 :: 97] = bytes(byte ^ 1 for byte in data[len(data) // 2 :: 97])
        path.write_bytes(data[:1000] if fault == "cut" else data)
    message = cli.refusal("identify", model, speaker_recording[1])
    assert str(model) in message and expected in message and message.count("\n") == 1


def test_commands_run_nothing_from_a_model_folder(cli, model, speaker_recording, tmp_path):
    marker = tmp_path / "marker"

    class Marker:
        def __reduce__(self):
            return open, (str(marker), "w")

    (model / "hyperparams.yaml").write_text(f"x: !apply:io.open ['{marker}', w]")
    cli("identify", model, speaker_recording[1])
    cli("enroll", model, "new", speaker_recording[1])
    torch.save({"system": Marker()}, model / "model.ckpt")
    assert "not a saved model" in cli.refusal("identify", model, speaker_recording[1])
    assert not marker.exists()
