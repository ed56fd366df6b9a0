"""Commands that apply a saved model to all of a data directory, manifest or folder."""

import sys
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from smp_speechbrain import corpora
from smp_speechbrain.commands.inputs import STANDARD_INPUT, progress_bar
from smp_speechbrain.commands.loading import clip_features, load
from smp_speechbrain.dataio import kaldi_writing
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.storage import SYSTEMS
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.tokens import TokenFrontEnd
from smp_speechbrain.mixture.batch import Batch

CLIPS_AT_ONCE = 64


def run_features(
    model: str,
    data: str,
    out: str,
    allow_pipes: bool,
    data_root: str | None,
    overwrite: bool,
    device: str,
    allow_code: bool,
) -> None:
    """Write OUT/feats.ark, feats.scp and frame_shift, with every frame of every utterance."""
    system, outputs = load(model, device, allow_code, "", *SYSTEMS), Outputs("features", overwrite)
    front_end = system.front_end
    frame_seconds = None if isinstance(front_end, TokenFrontEnd) else front_end.frame_seconds
    kaldi_writing.check_features_folder(out, frame_seconds, outputs)

    def matrices(batch: Batch) -> Any:
        return (
            system.modelled(batch).frames.view(len(batch.frames), -1).split(batch.n_frames.tolist())
        )

    items = _each_utterance(system, data, allow_pipes, data_root, matrices)
    count = kaldi_writing.write_features(out, items, frame_seconds, outputs)
    print(f"{Path(out, 'feats.scp')}: {count:,} utterances")


def run_embed(
    model: str,
    data: str,
    out: str,
    allow_pipes: bool,
    data_root: str | None,
    supervectors: bool,
    overwrite: bool,
    device: str,
    allow_code: bool,
) -> None:
    """Write OUT/embeddings.ark and embeddings.scp, with a vector for each utterance."""
    outputs, scp = Outputs("embed", overwrite), Path(out, "embeddings.scp")
    outputs.require_free([scp, scp.with_suffix(".ark")])
    system = load(model, device, allow_code, "", *SYSTEMS)
    vectors = system.supervectors if supervectors else system.embed
    items = _each_utterance(system, data, allow_pipes, data_root, vectors)
    print(f"{scp}: {kaldi_writing.write_archive(scp, items, outputs):,} utterances")


def run_score(model: str, data: str, out: str, **options: Any) -> None:
    """Test a model, and write the scores, the results and the report to OUT."""
    from smp_speechbrain.experiments.scoring import score_model  # slow to import

    given = {key: value for key, value in options.items() if value is not None}
    print(score_model(model, data, out, **given))


def _each_utterance(
    system: System,
    data: str,
    allow_pipes: bool,
    data_root: str | None,
    values: Callable[[Batch], Any],
) -> Iterator[tuple[str, np.ndarray]]:
    """Each utterance's id and its item of `values`. Bad audio is reported at the end."""
    if data in STANDARD_INPUT:
        raise InputError("An archive names each utterance, so give a file, not standard input.")
    corpus = corpora.utterances(
        data, allow_pipes=allow_pipes, data_root=data_root, tokens=system.task == "vowels"
    )
    print(corpora.corpus_summary(corpus), end="", file=sys.stderr)
    if system.front_end.sample_rate and not corpus.sample_rate:
        raise InputError(f"{data}: has a feats.scp, but no wav.scp to compute features from.")

    def items() -> Iterator[tuple[str, np.ndarray]]:
        findings = Findings(data)
        clips = sorted(corpus.splits[0].train, key=lambda clip: kaldi_writing.kaldi_key(clip.id))
        for _, group in groupby(progress_bar(clips, "clip"), lambda clip: clip.recording):
            own = list(group)
            for part in (own[i : i + CLIPS_AT_ONCE] for i in range(0, len(own), CLIPS_AT_ONCE)):
                with findings.collect("recordings"):
                    rows: list[Tensor] = list(values(clip_features(system, part)))
                    for clip, row in zip(part, rows, strict=True):
                        yield clip.id, row.float().cpu().numpy()
        findings.raise_problems()

    return items()
