"""Dividing a corpus that comes without a division."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from smp_speechbrain.dataio.checks import header, untrained_labels
from smp_speechbrain.dataio.clips import Clip, Split
from smp_speechbrain.dataio.findings import Findings, listing

N_FOLDS = 4


def speaker_folds(clips: list[Clip], n_folds: int = N_FOLDS) -> list[Split]:
    """Speaker-disjoint folds: a speaker's fold is its sorted index modulo `n_folds`."""
    speakers = sorted({clip.speaker for clip in clips}, key=lambda name: (name.lower(), name))
    fold = {speaker: index % n_folds for index, speaker in enumerate(speakers)}
    return [
        partition(clips, {c.id for c in clips if fold[c.speaker] == k}.__contains__)
        for k in range(min(n_folds, len(speakers)))
    ]


def token_folds(tokens: list[Clip], n_folds: int = N_FOLDS) -> list[Split]:
    """Folds of one speaker: each label's tokens, in the order of their ids, cut into equal runs.

    Runs keep most of a recording's tokens in one fold, and give every fold every label.
    """
    ids = defaultdict(list)
    for token in sorted(tokens, key=lambda token: token.id):
        ids[token.label].append(token.id)
    fold = {id: n_folds * k // len(own) for own in ids.values() for k, id in enumerate(own)}
    return [
        partition(tokens, {id for id in fold if fold[id] == number}.__contains__)
        for number in sorted(set(fold.values()))
    ]


def vowel_folds(tokens: list[Clip], drop_rare: bool, findings: Findings) -> list[Split]:
    """Speaker-disjoint folds, or those of a lone speaker's tokens.

    With `drop_rare`, labels that one fold monopolises are left out.
    """
    speakers = {token.speaker for token in tokens}
    is_alone = len(speakers) == 1
    splits = token_folds(tokens) if is_alone else speaker_folds(tokens)
    rare = untrained_labels(splits)
    kept = [token for token in tokens if token.label not in rare]
    if drop_rare and rare and len({token.speaker for token in kept}) >= (1 if is_alone else 2):
        lacking = "tokens" if is_alone else "speakers"
        findings.notes.append(
            f"Left out labels with too few {lacking} to both train and test: {listing(rare)}."
        )
        return vowel_folds(kept, drop_rare, findings)
    if is_alone:
        findings.notes.append(
            f"There is only the speaker {tokens[0].speaker!r}, so the folds divide that speaker's "
            "tokens, and the accuracy does not hold for other voices. If there are more speakers, "
            "use a folder for each, or set speaker_pattern."
        )
    return splits


def map_clips(split: Split, change: Callable[[Clip], Clip]) -> Split:
    """Change every clip, and sort each side by id."""
    sides = (split.train, split.test, split.valid)
    return Split(*(sorted(map(change, side), key=lambda clip: clip.id) for side in sides))


def partition(clips: list[Clip], is_tested: Callable[[str], bool]) -> Split:
    """Divide clips by a test on their ids."""
    return Split([c for c in clips if not is_tested(c.id)], [c for c in clips if is_tested(c.id)])


def hold_out(clips: list[Clip]) -> Split:
    """Test on every fourth clip of each label, or on the last if there are fewer."""
    ids = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: clip.id):
        ids[clip.label].append(clip.id)
    tested = {id for group in ids.values() for id in group[3::4] or group[-1:]}
    return partition(clips, tested.__contains__)


def split_lone_clips(split: Split, findings: Findings) -> Split:
    """Give a label whose only clip is held out the first three quarters of it to train on."""
    trained = {clip.label for clip in split.train}
    train, test, lone = list(split.train), [], []
    for clip in split.test:
        if clip.label not in trained and (info := header(clip, findings)) and info.rate:
            cut = round(0.25 * clip.start + 0.75 * (clip.end or info.seconds), 3)
            train.append(replace(clip, id=f"{clip.id}-train", end=cut))
            clip = replace(clip, id=f"{clip.id}-test", start=cut)
            lone.append(clip.label)
        test.append(clip)
    if lone:
        findings.notes.append(
            "Tested on the last quarter of their only recording, which flatters the result: "
            f"{listing(lone, 10)}."
        )
    return Split(train, test)
