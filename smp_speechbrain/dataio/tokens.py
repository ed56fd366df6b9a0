"""Labelled intervals as clips, and the choice of vowels among them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.trigraphs import to_unicode

TIMIT_VOWELS = ("iy", "ih", "eh", "ae", "aa", "ah", "ao", "uh", "uw")

Interval = tuple[float, float, str]  # start and end in seconds, and the label
Labels = Sequence[str] | str | None  # a string is split at commas

_ARPABET_VOWEL = re.compile(r"(a[aehowxy]|e[hry]|i[hxy]|o[wy]|u[hwx])[012]?", re.IGNORECASE)
_PAUSES = {"sil", "sp", "spn", "pau", "h#", "<p:>"}


def token_id(recording_id: str, start: float) -> str:
    """A token is named by its recording and its start in milliseconds."""
    return f"{recording_id}-{round(1000 * start):08d}"


def cut_tokens(recording: Clip, intervals: list[Interval]) -> list[Clip]:
    source, speaker = recording.source, recording.speaker
    shared = {name: getattr(recording, name) for name in ("channel", "label_file", "tier")}
    return [
        Clip(token_id(recording.id, start), source, speaker, label, start, end, **shared)
        for start, end, label in intervals
    ]


def choose(tokens: list[Clip], labels: Sequence[str] | str, findings: Findings) -> list[Clip]:
    """The tokens with these labels, spelt as in `labels`.

    An ARPAbet vowel matches in any case. Its stress mark counts only if `labels` has it, and `ux`
    is `uw` unless it is listed. Other labels keep their case, which matters in SAMPA.
    """
    names = labels.split(",") if isinstance(labels, str) else labels
    wanted = {_spellings(name)[0]: normalise(name) for name in names}
    found = sorted({token.label for token in tokens})
    chosen = {
        label: next((wanted[s] for s in _spellings(label) if s in wanted), None) for label in found
    }
    absent = sorted(set(wanted.values()) - set(chosen.values()))
    if not any(chosen.values()):
        findings.problem(
            "labels",
            f"{findings.folder}: has none of the labels {listing(absent)}. "
            f"Choose among those found: {listing(found)}.",
        )
    elif absent:
        findings.notes.append(f"No token has these labels: {listing(absent)}.")
    return [
        token if label == token.label else replace(token, label=label)
        for token in tokens
        if (label := chosen[token.label])
    ]


def default_labels(tokens: list[Clip], findings: Findings) -> Sequence[str]:
    """The nine vowels of an ARPAbet transcription, or else every label but pauses."""
    found = {token.label for token in tokens}
    plain = {_spellings(label)[-1].lower() for label in found}
    if len(plain & set(TIMIT_VOWELS)) > 1 and plain & {"d", "t", "n", "s", "m", "h#"}:
        return TIMIT_VOWELS
    labels = sorted({_spellings(label)[-1] for label in found if not is_pause(label)})
    findings.notes.append(f"No labels were chosen, so all are used: {listing(labels)}.")
    return labels


def is_pause(label: str) -> bool:
    return label.lower() in _PAUSES


def normalise(label: str) -> str:
    """The one spelling of a label: Praat's trigraphs as symbols, and accents composed."""
    return unicodedata.normalize("NFC", to_unicode(label).strip())


def _spellings(label: str) -> list[str]:
    """The ways to match a label, the most exact first."""
    label = normalise(label)
    if not _ARPABET_VOWEL.fullmatch(label):
        return [label]
    label = label.lower()
    return [label, label[:2], label[:2].replace("ux", "uw")]
