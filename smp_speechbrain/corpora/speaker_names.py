"""Who speaks in each recording, from its path, and whether that is in doubt."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.names import tidy_name
from smp_speechbrain.errors import InputError

ONE_PERSON = "all:"
FILE_NAME_PATTERN = "([^/_-]+)[_-][^/]*$"
FIRST_WORD_PATTERN = r"/[-_ 0-9]*([^-_ 0-9./]+)[^/]*$"

# Words that name an occasion, a place or a group, and so no person.
_OCCASIONS = frozenset(
    """after batch before block call car chapter children clean condition day female females group
    home interview kitchen lab male males meeting men mic microphone month noisy office part phase
    phone post pre quiet room round run sess session set studio take trial visit week women year
    monday tuesday wednesday thursday friday saturday sunday""".split()  # noqa: SIM905
)
# Words that name a file or what is said in it.
_CONTENTS = frozenset(
    """arctic aud audio chunk clip file item list memo passage ptt rec record recording sample seg
    segment sent sentence sound speech stimulus test token track train utt utterance vid video voice
    vowel wav word zoom""".split()  # noqa: SIM905
)
_NUMBERED_PERSON = re.compile(
    r"(id|[fmps]|participant|person|speaker|spk|subj|subject|talker)\W?_?\d+"
)
_NUMBERED_OCCASION = re.compile(r"(day|meeting|sess|session|take|visit|week)[\W_]?\d+")
_DATE = re.compile(r"(19|20)\d\d\W?\d\d\W?\d\d")


def by_pattern(clips: Iterable[Clip], pattern: str, root: Path, findings: Findings) -> list[Clip]:
    """Name each speaker by the pattern's first group, searched for in the path below `root`.

    `all:NAME` is no pattern, but names the one person who speaks in all the clips.
    """
    if pattern.startswith(ONE_PERSON) and (name := tidy_name(pattern.removeprefix(ONE_PERSON))):
        return [replace(clip, speaker=name) for clip in clips]
    advice = (
        "Give a regular expression whose first group is the speaker, such as '^([^_]+)_'; or, if "
        f"all the recordings are of one person, {ONE_PERSON}NAME."
    )
    try:
        regex = re.compile(unicodedata.normalize("NFC", pattern))
    except re.error as error:
        raise InputError(f"speaker_pattern {pattern!r}: {error}. {advice}") from None
    if not regex.groups:
        raise InputError(f"speaker_pattern {pattern!r}: has no group. {advice}")
    named = []
    for clip in clips:
        path = _path_below(root, clip)
        match = regex.search(path)
        if match and (name := tidy_name(match[1] or "")):
            named.append(replace(clip, speaker=name))
        else:
            findings.problem("speakers", f"{path}: does not match {pattern!r}. {advice}")
    return named


def qualified(tokens: Sequence[Clip], name: str) -> list[Clip]:
    """Give a pattern's `name` to a recording's only talker. Of several, it precedes their own."""
    several = len({token.speaker for token in tokens}) > 1
    return [
        replace(token, speaker=f"{name} {token.speaker}".strip() if several else name)
        for token in tokens
    ]


def name_prefix(clip: Clip) -> str:
    """A file's name up to its first `_` or `-`."""
    stem = _stem(clip)
    return tidy_name(re.split(r"[_-]", stem)[0]) or stem


def prefix_or_reader(clip: Clip) -> str:
    """`name_prefix`; but the folder of `sa1.wav`, which is one of TIMIT's sentences."""
    is_sentence = re.fullmatch(r"sa[12]|s[ix]\d+", _stem(clip), re.IGNORECASE)
    return tidy_name(Path(clip.source).parent.name) if is_sentence else name_prefix(clip)


def name_or_folder(clip: Clip) -> str:
    """The start of a file's name, as in `anna_1.wav`; but the folder of `1.wav` or `take_1.wav`."""
    prefix = name_prefix(clip)
    is_bare_number = prefix == _stem(clip) and not _words(prefix)
    names_nobody = is_bare_number or _words(prefix) & (_OCCASIONS | _CONTENTS)
    return (names_nobody and tidy_name(Path(clip.source).parent.name)) or prefix


def check_folders_are_speakers(clips: Sequence[Clip], root: Path, findings: Findings) -> None:
    """Ask for a pattern if the clips' file names suggest other speakers than their folders.

    `session1/anna_1` and `anna/take_1` have the same shape, so the words have to decide.
    """
    named = [clip for clip in clips if _may_start_with_a_person(clip)]
    if 2 * len(named) <= len(clips):
        _require_no_sessions(clips, root, findings)
        return
    folders = {clip.speaker for clip in named}
    prefixes = Counter(name_prefix(clip) for clip in named)
    pairs = {(clip.speaker, name_prefix(clip)) for clip in named}
    if all(_NUMBERED_PERSON.fullmatch(folder.casefold()) for folder in folders):
        return
    n_occasions = sum(bool(_words(name) & _OCCASIONS or _DATE.match(name)) for name in folders)
    if 2 * n_occasions <= len(folders):
        same_division = len(pairs) == len(folders) == len(prefixes)
        if same_division or 2 * len(prefixes) > len(named):  # or names that hardly recur
            return
        if 2 * len({_stem(clip) for clip in named}) <= len(named):
            findings.notes.append(
                "Each folder is taken for a speaker, and its file names for what was said. If "
                f"{listing(sorted(prefixes), 3)} are the speakers, set --speaker_pattern."
            )
            return
    folder_pattern = _folder_pattern(named[0], root)
    raise InputError(
        f"{findings.folder}: its folders suggest the speakers {listing(sorted(folders), 4)}, but "
        f"its file names suggest {listing(sorted(prefixes), 4)}. Give --speaker_pattern "
        f"'{folder_pattern}' for the folders, or --speaker_pattern '{FILE_NAME_PATTERN}' for the "
        "file names."
    )


def _require_no_sessions(clips: Sequence[Clip], root: Path, findings: Findings) -> None:
    """Folders that are all sessions or dates are no speakers, whatever the files are called."""
    folders = sorted({clip.speaker for clip in clips})
    if folders and all(
        _NUMBERED_OCCASION.fullmatch(f.casefold()) or _DATE.match(f) for f in folders
    ):
        has_subfolders = Path(clips[0].source).parent.name != clips[0].speaker
        other = _folder_pattern(clips[0], root, below=1) if has_subfolders else FIRST_WORD_PATTERN
        raise InputError(
            f"{findings.folder}: its folders {listing(folders, 4)} look like sessions. "
            f"Give --speaker_pattern '{_folder_pattern(clips[0], root)}' if they are the speakers, "
            f"or --speaker_pattern '{other}' for the "
            f"{'folders in them' if has_subfolders else 'first word of the file names'}."
        )


def _folder_pattern(clip: Clip, root: Path, below: int = 0) -> str:
    """The pattern for the folder that now names a clip's speaker, or for one `below` it."""
    parts = _path_below(root, clip).split("/")
    depth = [tidy_name(part) for part in parts].index(tidy_name(clip.speaker))
    return "^" + "[^/]+/" * (depth + below) + "([^/]+)/"


def _may_start_with_a_person(clip: Clip) -> bool:
    """Whether the file's name starts with a word that could be another speaker than its folder."""
    stem, prefix = _stem(clip), name_prefix(clip)
    has_prefix = bool(re.match(r"[^_-]+[_-]", stem) and _words(prefix))
    folder = clip.speaker.casefold()
    agrees = folder in tidy_name(stem).casefold() or folder.startswith(prefix.casefold())
    return has_prefix and not agrees and not _words(prefix) & (_OCCASIONS | _CONTENTS)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.casefold()))


def _stem(clip: Clip) -> str:
    return clip.id.rpartition("/")[2]


def _path_below(root: Path, clip: Clip) -> str:
    return unicodedata.normalize("NFC", os.path.relpath(clip.source, root).replace(os.sep, "/"))
