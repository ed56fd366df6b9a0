"""The tokens that a trained model is to classify, from any mixture of files, folders and tables."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from smp_speechbrain.corpora import speaker_names
from smp_speechbrain.corpora.hillenbrand import Hillenbrand
from smp_speechbrain.corpora.layout import Survey, VowelChoice
from smp_speechbrain.corpora.listed import ListedCorpus
from smp_speechbrain.corpora.recognition import AUDIO_LAYOUTS, find_layout, survey
from smp_speechbrain.corpora.timit import Timit
from smp_speechbrain.dataio.annotations import is_phn, label_file_of
from smp_speechbrain.dataio.checks import header
from smp_speechbrain.dataio.clips import Clip, corpus_clips
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.kaldi import is_data_dir
from smp_speechbrain.dataio.manifest_reading import has_manifest_suffix
from smp_speechbrain.dataio.phn import phn_tokens
from smp_speechbrain.dataio.textgrid import GridFinder, checked_tokens, chosen_tokens
from smp_speechbrain.dataio.tiers import grid_tokens
from smp_speechbrain.dataio.tokens import Labels
from smp_speechbrain.dataio.tree import Entry, Tree, recording_stem
from smp_speechbrain.errors import InputError


class Recording(NamedTuple):
    """A whole recording, its TextGrid or .phn file (or ""), and its tokens, which may be none."""

    clip: Clip
    label_file: str
    tokens: list[Clip]


@dataclass
class TokenSearch:
    """How to find tokens. Each bad file becomes a problem in `findings`, and the rest go on.

    `labels` chooses among the intervals of label files, and None takes them all. What a table
    lists, and a recording with no label file, is a token whatever its label.
    """

    findings: Findings
    labels: Labels = None
    tier: str | None = None
    speaker_pattern: str | None = None
    audio_folder: str | None = None
    copies_folder: str | None = None
    allow_pipes: bool = False

    def recordings(self, inputs: Sequence[str]) -> list[Recording]:
        """Each recording of the inputs once, in their order."""
        findings = self.findings
        grids = GridFinder(findings, self.audio_folder, self.copies_folder)
        found: dict[tuple, Clip] = {}
        for given in inputs:
            with findings.collect("inputs"):
                for clip in self._clips(given, grids):
                    place = clip.recording, clip.label_file, clip.start, clip.end, clip.speaker
                    found.setdefault(place, clip)
        clips = self._with_speakers(list(found.values()), inputs)

        listed = [clip for clip in clips if not clip.label_file]
        annotated, intervals = [], []
        for clip in (clip for clip in clips if clip.label_file):
            with findings.collect("label files"):
                intervals += self._intervals(clip)
                annotated.append(clip)
        if annotated and (intervals or not listed):
            intervals = chosen_tokens(intervals, self.labels, findings)
        by_files = defaultdict(list)
        for token in dict.fromkeys(intervals + listed):
            by_files[token.source, token.label_file].append(token)

        recordings = []
        for files, clip in {(c.source, c.label_file): c for c in annotated + listed}.items():
            tokens = checked_tokens(by_files[files], findings)
            if len(tokens) == len(by_files[files]) and header(clip, findings):
                recordings.append(Recording(clip.whole(), label_file_of(clip), tokens))
        return recordings

    def _clips(self, given: str, grids: GridFinder) -> Iterable[Clip]:
        """Whole recordings with their `label_file`, and clips that are tokens as they stand."""
        path = Path(os.path.abspath(given))
        if not path.exists():
            raise InputError(f"{given}: no such file or folder. Check the path.")
        if path.is_dir():
            has_grids = not is_data_dir(path) and bool(grids.grids_in(path, True))
            return grids.recordings(given) if has_grids else self._corpus_clips(given)
        if path.suffix.lower() == ".textgrid":
            return grids.recordings(given)
        if has_manifest_suffix(path):
            return self._corpus_clips(given)
        return [_with_label_file(Clip(recording_stem(path.name) or path.name, str(path), "", ""))]

    def _corpus_clips(self, given: str) -> list[Clip]:
        """The clips of tables, or of a folder that has no TextGrids."""
        files = replace(survey(given, "text", self.allow_pipes, None), findings=self.findings)
        layout = find_layout(files)
        clips = corpus_clips(layout.divisions)
        if isinstance(layout, ListedCorpus):
            return list(map(_with_label_file, clips))
        if isinstance(layout, Hillenbrand) and layout.own_identity(clips):
            return layout.vowel_tokens(VowelChoice(None, None, None))
        clips = [_with_label_file(replace(clip, speaker="", label="")) for clip in clips]
        if annotated := [clip for clip in clips if clip.label_file]:
            others = [clip.id for clip in clips if not clip.label_file]
            self.findings.left_out("recordings with no .phn file", others)
        return annotated or clips

    def _intervals(self, recording: Clip) -> list[Clip]:
        """Every labelled interval. A tier that names its talker overrules the recording's."""
        path, findings = recording.label_file, self.findings
        if is_phn(path):
            is_timit = Timit.identify(_entry(recording.source, Path("/"))) is not None
            return phn_tokens(recording, path, is_timit, findings)
        tokens = grid_tokens(recording, path, self.tier, findings)
        if self.speaker_pattern is not None:
            return speaker_names.qualified(tokens, recording.speaker)
        return [replace(token, speaker=token.speaker or recording.speaker) for token in tokens]

    def _with_speakers(self, clips: list[Clip], inputs: Sequence[str]) -> list[Clip]:
        """Name speakers by the pattern; or else, where no table does, as training would."""
        files = [clip for clip in clips if clip.kind == "audio"]
        if not files:
            return clips
        searched = [*inputs, self.audio_folder] if self.audio_folder else inputs
        root = common_folder([clip.source for clip in files], searched)
        if self.speaker_pattern is not None:
            others = [clip for clip in clips if clip.kind != "audio"]
            return (
                speaker_names.by_pattern(files, self.speaker_pattern, root, self.findings) + others
            )
        speakers = self._guessed_speakers({c.source for c in files if not c.speaker}, root)
        return [replace(c, speaker=c.speaker or speakers.get(c.source, "")) for c in clips]

    def _guessed_speakers(self, sources: set[str], root: Path) -> dict[str, str]:
        if not sources:
            return {}
        # The root's own name may be the speaker's, so it counts among each file's folders.
        tree = Tree(root, [_entry(source, root.parent) for source in sorted(sources)])
        layout = find_layout(Survey(tree, Findings(str(root))), AUDIO_LAYOUTS)
        named = [clip for clip in corpus_clips(layout.divisions) if clip.speaker]
        try:
            layout.check_speakers(named)
        except InputError as doubt:
            self.findings.notes.append(f"{doubt} Until then, the folders are the speakers.")
        by_layout = {clip.source: clip.speaker for clip in named}
        return {
            entry.path: by_layout.get(entry.path)
            or speaker_names.name_or_folder(Clip(entry.name, entry.path, "", ""))
            for entry in tree.audio
        }


def common_folder(paths: Sequence[str], inputs: Sequence[str]) -> Path:
    """The deepest folder that holds these files, and every input folder that holds any of them."""
    parents = {Path(path).parent for path in paths}
    above = {folder for parent in parents for folder in parent.parents}
    given = {Path(os.path.abspath(own)) for own in inputs}
    return Path(os.path.commonpath([*parents, *(given & above)]))


def _with_label_file(clip: Clip) -> Clip:
    """Give a whole recording the label file beside it. A stretch of one is a token already."""
    is_whole = clip.start == 0 and clip.end is None
    return replace(clip, label_file=label_file_of(clip)) if is_whole else clip


def _entry(source: str, root: Path) -> Entry:
    path = Path(source)
    return Entry(
        source, path.parent.relative_to(root).parts, recording_stem(path.name) or path.name
    )
