"""corpus.json: what prepared data knows of its corpus, beyond the clips."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from smp_speechbrain.dataio.clips import Clip, Corpus, corpus_clips
from smp_speechbrain.dataio.files import read_text
from smp_speechbrain.dataio.kaldi_writing import kaldi_key
from smp_speechbrain.dataio.outputs import has_receipt
from smp_speechbrain.errors import InputError

PROVENANCE_FILE = "corpus.json"
FORMAT = "smp_speechbrain corpus 1"

_HEAD_BYTES = 2**20
_FIELD_TYPES = {
    "name": str,
    "credit": str,
    "synthetic": bool,
    "notes": list,
    "origin": str,
    "choices": dict,
    "speaker_names": dict,
    "has_unknown_speakers": bool,
}


@dataclass(frozen=True)
class Provenance:
    """The fields of `Corpus` that no table holds, and what Kaldi's utt2spk cannot spell.

    `speaker_names` maps a Kaldi key such as `ann_marie` to the name `ann marie`. With
    `has_unknown_speakers`, an utterance that is its own speaker in utt2spk has no known speaker.
    """

    name: str
    credit: str
    synthetic: bool
    notes: list[str]
    origin: str
    choices: dict[str, str]
    speaker_names: dict[str, str]
    has_unknown_speakers: bool

    def with_own_speaker(self, clip: Clip) -> Clip:
        """A clip from a Kaldi data directory, with the speaker that it had in the corpus."""
        key = clip.speaker
        is_unknown = self.has_unknown_speakers and clip.id in (key, f"{key}-{key}", f"{key}!{key}")
        name = "" if is_unknown else self.speaker_names.get(key, key)
        if name == key:
            return clip
        return replace(clip, speaker=name, label=name if clip.label == key else clip.label)


def provenance_text(corpus: Corpus) -> str:
    """The content of a corpus's corpus.json."""
    names = {clip.speaker for clip in corpus_clips(corpus.splits) if clip.speaker != clip.id}
    provenance = Provenance(
        name=corpus.name,
        credit=corpus.credit,
        synthetic=corpus.synthetic,
        notes=corpus.notes,
        origin=corpus.origin,
        choices=corpus.choices,
        speaker_names={kaldi_key(name): name for name in sorted(names) if kaldi_key(name) != name},
        has_unknown_speakers="" in names,
    )
    return json.dumps({"format": FORMAT, **asdict(provenance)}, indent=2, ensure_ascii=False) + "\n"


def read_provenance(folder: Path) -> Provenance | None:
    """The folder's corpus.json. None if it has none, or one that another program wrote."""
    path = folder / PROVENANCE_FILE
    if not path.is_file() or not (has_receipt(path) or _names_this_package(path)):
        return None
    text = read_text(path)
    try:
        return _parse(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: is damaged ({error}). Remove it, and run `prepare` again to get back the "
            "corpus's name and credit."
        ) from None


def _names_this_package(path: Path) -> bool:
    """Tells our file from another program's, where the folder was copied without its receipts."""
    try:
        with path.open("rb") as file:
            return b"smp_speechbrain" in file.read(_HEAD_BYTES)
    except OSError:
        return False


def _parse(fields: Any) -> Provenance:
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"its format is not {FORMAT!r}")
    for name, kind in _FIELD_TYPES.items():
        value = fields.get(name)
        items = list(value.values()) if isinstance(value, dict) else value
        holds_text = not isinstance(items, list) or all(isinstance(item, str) for item in items)
        if not isinstance(value, kind) or not holds_text:
            raise ValueError(f"its {name!r} is missing or of the wrong type")
    return Provenance(**{name: fields[name] for name in _FIELD_TYPES})
