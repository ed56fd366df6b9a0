"""Vowel tokens from label files: their recordings, their speakers and their division."""

from dataclasses import replace

from smp_speechbrain.dataio import speaker_names, timit
from smp_speechbrain.dataio.checks import untrained_labels
from smp_speechbrain.dataio.clips import Clip, Split, all_clips
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.layouts import Layout
from smp_speechbrain.dataio.pairing import pair
from smp_speechbrain.dataio.splits import speaker_folds
from smp_speechbrain.dataio.tiers import grid_tokens
from smp_speechbrain.dataio.tree import Tree
from smp_speechbrain.errors import InputError


def label_files(tree: Tree, suffix: str, findings: Findings) -> dict[str, str]:
    """The path of each labelled recording, and that of its .phn file or TextGrid."""
    labels = tree.others[suffix.lower()]
    pairs = pair(tree.audio, labels, findings)
    paths = {recording.path: label.path for label, recording in pairs.items()}
    if not paths:
        findings.raise_problems()
        raise InputError(
            f"{findings.folder}: has no recordings named as its .{suffix} files are. Give a folder "
            "that holds both, side by side or in parallel trees."
        )
    unlabelled = [recording.name for recording in tree.audio if recording.path not in paths]
    findings.left_out(f"recordings with no .{suffix} file", unlabelled)
    findings.left_out(
        f".{suffix} files with no recording", [label.name for label in labels if label not in pairs]
    )
    return paths


def labelled_tokens(
    tree: Tree,
    layout: Layout,
    labels: dict[str, str],
    tier: str | None,
    speaker_pattern: str | None,
    findings: Findings,
) -> list[Clip]:
    """Every labelled interval of the layout's recordings, whose label files are `labels`."""
    recordings, is_timit = all_clips(layout.sides), layout.kind == "timit"
    if is_timit and layout.sides.test:
        shared = [clip.id for clip in recordings if timit.sentence_kind(clip) == "sa"]
        findings.left_out("SA sentences, which every speaker reads", shared)
        recordings = [clip for clip in recordings if timit.sentence_kind(clip) != "sa"]
    tokens: dict[Clip, list[Clip]] = {}  # their speakers are those that tiers name, or ""
    for recording in recordings:
        path, unnamed = labels[recording.source], replace(recording, speaker="")
        with findings.collect("label files"):
            if path.lower().endswith(".phn"):
                tokens[recording] = timit.phn_tokens(unnamed, path, is_timit, findings)
            else:
                tokens[recording] = grid_tokens(unnamed, path, tier, findings)
    if speaker_pattern is not None:
        return _named_by_pattern(tokens, speaker_pattern, tree, findings)
    nameless = [clip for clip, own in tokens.items() if not all(token.speaker for token in own)]
    speakers = _speakers_from_paths(nameless, tree, layout, findings)
    return [
        token if token.speaker else replace(token, speaker=speakers[recording])
        for recording, own in tokens.items()
        for token in own
    ]


def own_division(sides: Split, tokens: list[Clip], by_id: bool) -> Split:
    """Put each token on the side of its recording; or, `by_id`, of the utterance that it is."""

    def key(clip: Clip) -> tuple[str, str]:
        return clip.source, clip.id if by_id else ""

    keys = [set(map(key, side)) for side in (sides.train, sides.test, sides.valid)]
    return Split(*([token for token in tokens if key(token) in side] for side in keys))


def folds(tokens: list[Clip], drop_rare: bool, findings: Findings) -> list[Split]:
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
    return folds(kept, drop_rare, findings)


def _speakers_from_paths(
    recordings: list[Clip], tree: Tree, layout: Layout, findings: Findings
) -> dict[Clip, str]:
    """The speaker that the layout gives each recording, or else the start of its file's name."""
    if layout.kind == "folders":
        in_folders = [clip for clip in recordings if clip.speaker]
        speaker_names.check_folders_are_speakers(in_folders, tree.root, findings)
    speakers = {clip: clip.speaker or speaker_names.name_prefix(clip) for clip in recordings}
    if not all(clip.speaker for clip in recordings):
        findings.notes.append(
            "Speakers are named by file names up to the first _ or -: "
            f"{listing(sorted(set(speakers.values())), 10)}. Set speaker_pattern if that is wrong."
        )
    return speakers


def _named_by_pattern(
    tokens: dict[Clip, list[Clip]], pattern: str, tree: Tree, findings: Findings
) -> list[Clip]:
    """The pattern names a recording's only talker. Of several, it qualifies each one's name."""
    matched = speaker_names.by_pattern(tokens, pattern, tree.root, findings)
    names = {recording.source: recording.speaker for recording in matched}
    named = []
    for recording, own in tokens.items():
        if name := names.get(recording.source):
            several = len({token.speaker for token in own}) > 1
            named += [
                replace(token, speaker=f"{name} {token.speaker}".strip() if several else name)
                for token in own
            ]
    return named
