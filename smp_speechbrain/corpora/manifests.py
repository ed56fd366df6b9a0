"""SpeechBrain manifests: one alone, or train.json and test.json (or .csv) side by side."""

from pathlib import Path
from typing import Self

from smp_speechbrain.corpora.kaldi import kaldi_divisions
from smp_speechbrain.corpora.layout import Survey, VowelChoice
from smp_speechbrain.corpora.listed import ListedCorpus
from smp_speechbrain.dataio.clips import SIDE_NAMES, Clip, corpus_clips
from smp_speechbrain.dataio.divisions import above_folds, find_divisions
from smp_speechbrain.dataio.manifest_entries import LabelKey
from smp_speechbrain.dataio.manifest_reading import collect_manifest, looks_like_manifest
from smp_speechbrain.dataio.provenance import read_provenance
from smp_speechbrain.dataio.tree import Tree
from smp_speechbrain.errors import InputError


class Manifests(ListedCorpus):
    """JSON or CSV files whose entries have a `wav`."""

    speaker_source = "a corpus of manifests, whose spk_id names the speakers"
    label_advice = "A manifest needs spk_id for speakers, and label for words or vowels."

    @classmethod
    def recognise(cls, survey: Survey) -> Self | None:
        if survey.manifest:
            return cls(survey, [{"train": survey.manifest}], is_single=True)
        tree, findings = survey.tree, survey.findings
        files = sorted(Path(e.path) for kind in ("csv", "json") for e in tree.others.get(kind, []))
        data_dirs = kaldi_divisions(tree)
        has_other_data = bool(tree.audio or data_dirs)
        names = {path: path.stem.lower() for path in files if path.stem.lower() in SIDE_NAMES}
        if has_other_data:
            names = {path: name for path, name in names.items() if _is_input(path, name, tree)}
        divisions = find_divisions(names)
        if not divisions:
            if not has_other_data and (other := next(filter(looks_like_manifest, files), None)):
                raise InputError(
                    f"{tree.root}: has manifests, such as {other}, but none named train. "
                    "Give one of them, or name them train and test."
                )
            return None
        if data_dirs and _depth(data_dirs) <= _depth(divisions):
            findings.left_out("manifests beside the Kaldi data directories", list(map(str, names)))
            return None
        used = {path for division in divisions for path in division.values()}
        findings.left_out("other manifests", [str(path) for path in names if path not in used])
        return cls(survey, divisions, is_single=False)

    def read(self, path: Path) -> list[Clip]:
        survey = self.survey
        key: LabelKey = "spk_id" if survey.label_table == "utt2spk" else "label"
        clips = collect_manifest(path, key, survey.allow_pipes, self.findings, survey.data_root)
        if not clips:  # every later check would only repeat this
            self.findings.raise_problems()
        return clips

    def unlabelled_vowels(self, choice: VowelChoice) -> list[Clip]:
        self.findings.raise_problems()
        first = next(clip for clip in corpus_clips(self.divisions) if not clip.label)
        raise InputError(
            f"{self.findings.folder}: the entry {first.id!r} has no label. {self.label_advice}"
        )


def _is_input(path: Path, name: str, tree: Tree) -> bool:
    """Whether a file that lies among other data is a manifest that describes the corpus.

    It is not if a run prepared it from this very corpus, with an output folder inside it.
    """
    if name == "train" and not looks_like_manifest(path):
        return False
    folder = above_folds(path.parent)
    provenance = None if folder == tree.root else read_provenance(folder)
    return not (provenance and Path(provenance.origin).is_relative_to(tree.root.resolve()))


def _depth(divisions: list[dict[str, Path]]) -> int:
    return len(above_folds(divisions[0]["train"].parent).parts)
