"""Kaldi data directories: one alone, or train/ and test/ side by side at any depth."""

import os
from pathlib import Path
from typing import Self

from smp_speechbrain.corpora.layout import Survey
from smp_speechbrain.corpora.listed import ListedCorpus
from smp_speechbrain.dataio.clips import Clip, corpus_clips
from smp_speechbrain.dataio.divisions import find_divisions
from smp_speechbrain.dataio.kaldi import collect_data_dir, is_data_dir
from smp_speechbrain.dataio.tree import Tree
from smp_speechbrain.errors import InputError


class KaldiDirectories(ListedCorpus):
    """Folders with a wav.scp or a feats.scp."""

    speaker_source = "a Kaldi corpus, whose utt2spk names the speakers"

    @classmethod
    def recognise(cls, survey: Survey) -> Self | None:
        tree = survey.tree
        found, divisions = _data_dirs(tree), kaldi_divisions(tree)
        if found and not divisions:
            raise InputError(
                f"{tree.root}: has Kaldi data directories, such as {found[0]}, but none named "
                "train. Give one of them, or name them train and test."
            )
        if not divisions:
            return None
        used = {folder for division in divisions for folder in division.values()}
        survey.findings.left_out("other data directories", [str(f) for f in found if f not in used])
        layout = cls(survey, divisions, is_single=tree.root in used)
        listed = corpus_clips(layout.divisions)
        if len(used) == len(found) and all(clip.kind == "audio" for clip in listed):
            sources = {os.path.realpath(clip.source) for clip in listed}
            unlisted = [e.name for e in tree.audio if os.path.realpath(e.path) not in sources]
            survey.findings.left_out("recordings that no wav.scp lists", unlisted)
        return layout

    def read(self, path: Path) -> list[Clip]:
        survey = self.survey
        clips = collect_data_dir(path, survey.allow_pipes, self.findings, survey.label_table)
        return list(map(self.provenance.with_own_speaker, clips)) if self.provenance else clips


def kaldi_divisions(tree: Tree) -> list[dict[str, Path]]:
    """Each fold's data directories by side. Empty if there is no train set."""
    if is_data_dir(tree.root):
        return [{"train": tree.root}]
    return find_divisions({folder: folder.name.lower() for folder in _data_dirs(tree)})


def _data_dirs(tree: Tree) -> list[Path]:
    return sorted({path.parent for path in tree.find("wav.scp") + tree.find("feats.scp")})
