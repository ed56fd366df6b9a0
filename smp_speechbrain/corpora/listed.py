"""What Kaldi data directories and manifests share: they list their clips, so nothing is guessed."""

from pathlib import Path

from smp_speechbrain.corpora.identity import Identity
from smp_speechbrain.corpora.layout import Layout, Survey, VowelChoice
from smp_speechbrain.dataio.clips import SIDE_NAMES, SIDES, Clip, Split, corpus_clips
from smp_speechbrain.dataio.divisions import above_folds
from smp_speechbrain.dataio.provenance import read_provenance
from smp_speechbrain.errors import InputError


class ListedCorpus(Layout):
    """A corpus with a data directory or manifest for each side of each fold, given as `paths`.

    If `prepare` wrote them, the corpus.json beside them says where they came from. `is_single`
    means that the user gave just one of them.
    """

    speaker_source: str
    """Completes "FOLDER: is ...", to say what names the speakers."""

    def __init__(self, survey: Survey, paths: list[dict[str, Path]], is_single: bool) -> None:
        super().__init__(survey, [])
        first = paths[0]["train"]
        self.provenance = read_provenance(above_folds(first.parent))
        # The user may have put other data beside what was prepared.
        self.is_prepared = first.stem.lower() in SIDE_NAMES
        if self.provenance and self.is_prepared:
            self.choices = self.provenance.choices
            if not is_single:
                self.findings.notes[:0] = self.provenance.notes
        for own in paths:
            sides = (self.read(own[side]) if side in own else [] for side in SIDES)
            self.divisions.append(Split(*sides))

    def read(self, path: Path) -> list[Clip]:
        """The clips of one data directory or manifest."""
        raise NotImplementedError

    def identity(self, clips: list[Clip]) -> Identity:
        if not (self.provenance and self.is_prepared):
            return super().identity(clips)
        known = self.provenance
        return Identity(known.name, known.credit, known.synthetic, origin=known.origin)

    def named_by_pattern(self, sides: Split, pattern: str) -> Split:
        raise InputError(
            f"{self.findings.folder}: is {self.speaker_source}. "
            "Edit that, and leave out speaker_pattern."
        )

    def vowel_tokens(self, choice: VowelChoice) -> list[Clip]:
        """Each listed clip is a token."""
        clips = corpus_clips(self.divisions)
        return clips if all(clip.label for clip in clips) else self.unlabelled_vowels(choice)

    def unlabelled_vowels(self, choice: VowelChoice) -> list[Clip]:
        """What becomes of the vowel task if a clip has no label: by default, an error."""
        return super().vowel_tokens(choice)
