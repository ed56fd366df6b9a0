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


def vowel_folds(tokens: list[Clip], drop_rare: bool, findings: Findings) -> list[Split]:
    """Speaker-disjoint folds. With `drop_rare`, labels that one fold monopolises are left out."""
    splits = speaker_folds(tokens)
    if len(splits) == 1:
        findings.problem(
            "labels",
            f"{findings.folder}: has only the speaker {tokens[0].speaker!r}, and testing needs "
            "another. Use a folder for each speaker, or set speaker_pattern.",
        )
        findings.raise_problems()
    rare = untrained_labels(splits)
    kept = [token for token in tokens if token.label not in rare]
    if not (drop_rare and rare and len({token.speaker for token in kept}) > 1):
        return splits
    findings.notes.append(
        f"Left out labels with too few speakers to both train and test: {listing(rare)}."
    )
    return vowel_folds(kept, drop_rare, findings)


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
