"""Finding the layout of what the user gave."""

import os
from pathlib import Path

from smp_speechbrain.corpora.folders import Folders
from smp_speechbrain.corpora.fsdd import Fsdd
from smp_speechbrain.corpora.hillenbrand import Hillenbrand
from smp_speechbrain.corpora.kaldi import KaldiDirectories
from smp_speechbrain.corpora.labelled import LabelledRecordings
from smp_speechbrain.corpora.layout import Layout, Survey
from smp_speechbrain.corpora.manifests import Manifests
from smp_speechbrain.corpora.timit import Timit
from smp_speechbrain.dataio.files import PathLike
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.manifest_reading import has_manifest_suffix
from smp_speechbrain.dataio.provenance import read_provenance
from smp_speechbrain.dataio.tree import Tree, scan
from smp_speechbrain.errors import InputError

# In each list, the first layout that recognises a tree is used.
AUDIO_LAYOUTS: tuple[type[Layout], ...] = (Timit, Hillenbrand, Fsdd, Folders)
LAYOUTS: tuple[type[Layout], ...] = (Manifests, KaldiDirectories, *AUDIO_LAYOUTS)


def survey(
    source: PathLike, label_table: str, allow_pipes: bool, data_root: PathLike | None
) -> Survey:
    """List the files of a folder, or take note of one manifest."""
    findings, path = Findings(str(source)), Path(os.path.abspath(source))
    manifest = path if has_manifest_suffix(path) and not path.is_dir() else None
    tree = Tree(path.parent) if manifest else scan(source, findings)
    return Survey(tree, findings, label_table, allow_pipes, data_root, manifest)


def find_layout(survey: Survey, layouts: tuple[type[Layout], ...] = LAYOUTS) -> Layout:
    for candidate in layouts:
        if layout := candidate.recognise(survey):
            return layout
    raise InputError(
        f"{survey.tree.root}: has no recordings. Give the folder that holds the audio."
    )


def find_vowel_layout(survey: Survey, tier: str | None) -> Layout:
    """Label files come before tables, which may list whole sentences; but not in prepared data."""
    if not survey.tree.audio and read_provenance(survey.tree.root):
        return find_layout(survey)
    labelled = LabelledRecordings.around(lambda own: find_layout(own, AUDIO_LAYOUTS), survey, tier)
    return labelled or find_layout(survey)
