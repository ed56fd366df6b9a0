"""The last step of reading any corpus: check its clips, and describe it."""

import os

from smp_speechbrain.corpora.layout import Layout
from smp_speechbrain.corpora.splits import map_clips
from smp_speechbrain.dataio import checks
from smp_speechbrain.dataio.clips import Corpus, Split, corpus_clips
from smp_speechbrain.dataio.kaldi import DEFAULT_FRAME_SECONDS
from smp_speechbrain.dataio.leaks import check_leaks
from smp_speechbrain.errors import InputError


def checked_corpus(
    layout: Layout,
    splits: list[Split],
    tokens: bool = False,
    labelled: bool = True,
    strangers: bool = False,
    choices: dict[str, str | None] | None = None,
) -> Corpus:
    """Check the splits, and sort them. All their problems are raised as one InputError.

    `tokens` may be short. `labelled` clips need labels that are trained on, unless the test side
    may hold `strangers`. `choices` are the user's options that shaped the splits.
    """
    findings, root = layout.findings, layout.tree.root
    clips = checks.check_clips(corpus_clips(splits), findings, tokens)
    if not clips:
        findings.raise_problems()
        raise InputError(f"{findings.folder}: has nothing to use. {' '.join(findings.notes)}")
    if labelled:
        checks.check_labels(splits, findings, strangers, layout.label_advice)
    check_leaks(splits, findings, tokens)
    if len({clip.kind == "features" for clip in clips}) > 1:
        findings.problem("tables", f"{root}: mixes audio and features. Give all a wav.scp.")
    findings.raise_problems()
    by_id = {clip.id: clip for clip in clips}
    identity, folder = layout.identity(clips), os.path.realpath(root)
    return Corpus(
        name=identity.name,
        folder=folder,
        splits=[map_clips(split, lambda clip: by_id[clip.id]) for split in splits],
        headers={clip.source: info for clip in clips if (info := findings.headers[clip.source])},
        frame_seconds=findings.frame_seconds or DEFAULT_FRAME_SECONDS,
        synthetic=identity.synthetic,
        credit=identity.credit,
        notes=list(dict.fromkeys(findings.notes)),  # prepared data brings its notes along
        origin=folder if identity.origin is None else identity.origin,
        choices=layout.choices | {key: value for key, value in (choices or {}).items() if value},
    )
