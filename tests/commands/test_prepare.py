"""What `prepare` writes is what Kaldi reads."""

import os
import shutil
import subprocess
from pathlib import Path

import kaldi_native_io
import numpy as np
import pytest
import soundfile

from smp_speechbrain import corpora
from smp_speechbrain.dataio import kaldi, pipes
from smp_speechbrain.dataio.audio import read_clip
from smp_speechbrain.dataio.clips import all_clips

KALDI_EGS = Path(os.environ.get("KALDI_ROOT", "/"), "egs/wsj/s5")
HAS_KALDI = (KALDI_EGS / "utils").is_dir() and all(map(shutil.which, ("wav-copy", "ffmpeg")))
NAMES = ("ann", "ann-marie", "ann marie 王", "Zoë")
FORMS = [("wav", "PCM_16"), ("flac", "PCM_16"), ("nist", "PCM_16"), ("wav", "FLOAT")]
CASES = ["speakers fsdd", "words fsdd", "speakers people", "vowels timit", "recordings people"]


@pytest.fixture(scope="module")
def corpus_folders(synthetic_corpus, voices, tmp_path_factory):
    root = tmp_path_factory.mktemp("corpora") / "it's a | $(folder)"
    shutil.copytree(synthetic_corpus, root / "timit")
    (root / "fsdd").mkdir()
    for name, fsdd_name, paths in zip(NAMES, "abcd", voices.values(), strict=False):
        (root / "people" / name).mkdir(parents=True)
        for take, path in enumerate(paths[:8]):
            samples, rate = soundfile.read(path)
            soundfile.write(root / "fsdd" / f"{take % 2}_{fsdd_name}_{take}.wav", samples, rate)
            if take < (1 if name == "Zoë" else 5):  # a lone recording is cut, up to its end
                suffix, subtype = FORMS[take % 4]
                samples = np.c_[samples, samples / 2] if take == 4 else samples
                soundfile.write(root / f"people/{name}/z{take}.{suffix}", samples, rate, subtype)
    return root


@pytest.fixture(params=CASES)
def prepared(request, cli, corpus_folders, tmp_path):
    """Each data directory that was written, with the corpus's clips that it stands for."""
    task, name = request.param.split()
    cli("prepare", task, corpus_folders / name, tmp_path)
    options = {"allow_pipes": False, "labels": "", "tier": "", "protocol": "reynolds"}
    splits = corpora.task_corpus(task, corpus_folders / name, options).splits
    return {
        tmp_path / (f"fold{fold}" if len(splits) > 1 else "") / side: clips
        for fold, split in enumerate(splits)
        for side, clips in vars(split).items()
        if clips
    }


def table(path):
    return [line.split(maxsplit=1) for line in path.read_bytes().splitlines()]


def test_tables_follow_kaldis_rules(prepared):
    for folder in prepared:
        for path in folder.glob("[!.]*"):
            keys = [key for key, _ in table(path)]
            assert keys == sorted(set(keys)), path
        by_speaker = [[u, s] for s, own in table(folder / "spk2utt") for u in own.split()]
        assert by_speaker == table(folder / "utt2spk")
        for _, value in table(folder / "segments") if (folder / "segments").exists() else ():
            _, start, end = value.split()
            assert float(end) > float(start)


def test_we_read_our_own_tables_without_a_shell(prepared, monkeypatch):
    monkeypatch.delattr(pipes.subprocess, "Popen")
    for folder, clips in prepared.items():
        found = sorted(kaldi.read_data_dir(folder), key=lambda clip: (clip.source, clip.start))
        expected = sorted(clips, key=lambda clip: (clip.source, clip.start))
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.speaker == theirs.speaker.replace(" ", "_")
            np.testing.assert_array_equal(read_clip(ours, 16000), read_clip(theirs, 16000))


def test_only_what_kaldi_can_open_is_written_bare(cli, corpus_folders, tmp_path):
    cli(
        "prepare",
        "recordings",
        shutil.copytree(corpus_folders / "people", tmp_path / "p"),
        tmp_path,
    )
    bare = [entry.decode() for _, entry in table(tmp_path / "train/wav.scp") if entry[-1:] != b"|"]
    assert [Path(path).name for path in bare] == ["z0.wav"] * len(NAMES)
    for path in bare:
        samples = kaldi_native_io.read_wave(path).data.numpy()
        np.testing.assert_array_equal(samples, [soundfile.read(path, dtype="int16")[0]])


@pytest.mark.skipif(not HAS_KALDI, reason="needs KALDI_ROOT, and Kaldi and ffmpeg on PATH")
def test_kaldi_validates_and_reads_them(prepared, tmp_path):
    for folder in list(prepared)[:2]:
        flags = ["--no-feats", *["--no-text"] * (not (folder / "text").exists())]
        subprocess.run(["utils/validate_data_dir.sh", *flags, folder], cwd=KALDI_EGS, check=True)
        scp, ark = f"scp:{folder}/wav.scp", f"ark:{tmp_path}/wav.ark"
        command = ["wav-copy", scp, ark]
        if (folder / "segments").exists():
            command = ["extract-segments", "--min-segment-length=0", scp, folder / "segments", ark]
        subprocess.run(command, check=True)
        with kaldi_native_io.SequentialWaveReader(ark) as reader:
            theirs = {key: wave.data.numpy()[0] / 2**15 for key, wave in reader}
        for clip in kaldi.read_data_dir(folder):
            ours, own = read_clip(clip, 16000), theirs[clip.id]
            assert abs(len(own) - len(ours)) <= 1
            size = min(len(own), len(ours))
            assert np.corrcoef(own[:size], ours[:size])[0, 1] > 0.9999, clip


def test_speakers_that_kaldi_would_merge_are_refused(cli, people, tmp_path):
    (people / "anna").rename(people / "a b")
    (people / "ben").rename(people / "a_b")
    assert "Rename it" in cli.refusal("prepare", "speakers", people, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_piped_command_runs_once_for_a_recording(cli, people, tmp_path):
    calls, data = tmp_path / "calls", tmp_path / "data"
    paths = {f"{path.parent.name}{path.stem}": path for path in sorted(people.rglob("*.wav"))}
    for side, starts in (("train", (0, 0.6)), ("test", (1.2,))):
        (data / side).mkdir(parents=True)
        cuts = [(f"{key}-{start}", key, start) for key in paths for start in starts]
        tables = {
            "wav.scp": [f"{key} echo {key} >>{calls}; cat {path} |" for key, path in paths.items()],
            "segments": [f"{name} {key} {start} {start + 0.6}" for name, key, start in cuts],
            "utt2spk": [f"{name} {key[:-1]}" for name, key, _ in cuts],
        }
        for name, lines in tables.items():
            (data / side / name).write_text("\n".join(lines))
    options = {"systems": "mfcc_gmm,smp_ubm", "n_atoms": 6, "allow_pipes": True}
    assert cli.experiment("speakers", data, tmp_path / "out", **options).value("mfcc_gmm") > 0.8
    assert sorted(calls.read_text().split()) == sorted(paths)


def test_a_commands_output_is_removed_with_its_corpus(people, tmp_path):
    (tmp_path / "wav.scp").write_text(f"a cat {people}/anna/0.wav |")
    corpus = corpora.recordings(tmp_path, allow_pipes=True)
    path = all_clips(corpus.splits[0])[0].output.path()
    assert path.read_bytes() == (people / "anna/0.wav").read_bytes()
    del corpus
    assert not path.exists()


@pytest.mark.parametrize("seconds", [0.01, 0.02])
def test_a_model_takes_the_frame_rate_of_stored_features(cli, people, tmp_path, seconds):
    from smp_speechbrain.inference.storage import load_system

    data = tmp_path / "data"
    cli("atoms", data_folder=people, output_folder=tmp_path / "atoms", n_mels=16, n_atoms=8)
    cli("prepare", "speakers", people, data)
    for side in ("train", "test"):
        cli("features", tmp_path / "atoms", data / side, data / side)
        assert (data / side / "frame_shift").read_text() == "0.01\n"
        (data / side / "wav.scp").unlink()
        (data / side / "frame_shift").unlink()
        if seconds != 0.01:
            (data / side / "frame_shift").write_text(f"{seconds}\n")
    options = {"systems": "mfcc_malcomx", "number_of_epochs": 1}
    cli.experiment("speakers", data, tmp_path / "out", **options)
    system = load_system(tmp_path / "out/models/mfcc_malcomx")
    assert system.front_end.frame_seconds == seconds
    assert system.model.malcom.settings()["frame_rate_hz"] == 1 / seconds
    assert system.model.reach * seconds == 0.5
    folders = {"data_folder": data, "output_folder": tmp_path / "out"}
    assert "frame_shift" in cli.refusal("speakers", hop_length=30, **folders, **options)
