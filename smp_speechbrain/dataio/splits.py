"""Dividing a corpus that comes without a division."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from smp_speechbrain.dataio.checks import header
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
