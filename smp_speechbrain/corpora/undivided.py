"""New data to score or enrol: checked as a corpus is, but neither divided nor asked for labels."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from smp_speechbrain.corpora.checking import checked_corpus
from smp_speechbrain.corpora.layout import Layout, Survey
from smp_speechbrain.corpora.recognition import find_layout, survey
from smp_speechbrain.dataio.clips import Clip, Corpus, Split, corpus_clips
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.kaldi import collect_recordings, is_data_dir
from smp_speechbrain.dataio.manifest_reading import has_manifest_suffix
from smp_speechbrain.dataio.pipes import shared_output
from smp_speechbrain.dataio.tree import Tree, recording_stem
from smp_speechbrain.errors import InputError


def is_single_set(source: PathLike) -> bool:
    """Whether this is one Kaldi data directory or one manifest."""
    return is_data_dir(source) or (os.path.isfile(source) and has_manifest_suffix(source))


def utterances(
    source: PathLike,
    label_table: str = "utt2spk",
    allow_pipes: bool = False,
    data_root: PathLike | None = None,
    tokens: bool = False,
) -> Corpus:
    """All of a data directory, manifest, folder or audio file, in `splits[0].train`.

    Clips are labelled by speaker, or by class with `label_table="text"`. An unknown speaker or
    class is "". `tokens`, such as vowels, may be shorter than a recording may.
    """
    path = Path(os.path.abspath(source))
    if not path.exists():
        raise InputError(f"{source}: no such file or folder. Check the path.")
    if path.is_dir() or has_manifest_suffix(path):
        layout = find_layout(survey(source, label_table, allow_pipes, data_root))
        clips = corpus_clips(layout.divisions)
        if label_table != "utt2spk":
            clips = list(map(layout.as_word, clips))
    else:
        clips = [Clip(recording_stem(path.name) or path.name, str(path), "", "")]
        layout = Layout(Survey(Tree(path.parent), Findings(str(source))), [])
    return checked_corpus(layout, [Split(clips, [])], tokens, labelled=False)


def listed_clips(
    source: PathLike, allow_pipes: bool, data_root: PathLike | None, whole: bool = False
) -> list[Clip]:
    """What data directories or manifests list. Their tables are checked, but not their audio.

    With `whole`, each recording once: under its id in wav.scp, or else its entry's or file's name.
    """
    if whole and is_data_dir(source):
        findings = Findings(str(source))
        clips = [*collect_recordings(Path(os.path.abspath(source)), allow_pipes, findings).values()]
        findings.raise_problems()
        return clips
    layout = find_layout(survey(source, "utt2spk", allow_pipes, data_root))
    layout.findings.raise_problems()
    clips = corpus_clips(layout.divisions)
    if not whole:
        return clips
    recordings = {
        clip.recording: clip
        if clip == clip.whole()
        else replace(clip.whole(), id=Path(clip.source).stem)
        for clip in clips
    }
    return list(recordings.values())


def checked_clips(
    clips: Iterable[Clip], tokens: bool = False, frame_seconds: float | None = None
) -> Corpus:
    """Clips made in Python, checked as `utterances` checks its own, and sorted by id.

    `frame_seconds` is the frame shift of stored features, if it is not Kaldi's 10 ms.
    """
    findings = Findings("The list of clips", frame_seconds=frame_seconds)
    layout = Layout(Survey(Tree(Path("clips")), findings), [])
    split = Split(list(map(_located, clips)), [])
    corpus = checked_corpus(layout, [split], tokens, labelled=False)
    return replace(corpus, folder="", origin="")


def _located(clip: Clip) -> Clip:
    """The clip as a reader would give it: with an absolute path, or with its command's output."""
    if clip.kind == "command":
        return replace(clip, output=clip.output or shared_output(clip.source))
    if clip.kind == "features":
        return clip
    return replace(clip, source=os.path.join(os.getcwd(), clip.source))
