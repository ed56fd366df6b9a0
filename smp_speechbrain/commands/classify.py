"""The `classify` command: a vowel model applied to tokens, into a table and TextGrids."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from smp_speechbrain.commands.inputs import progress_bar
from smp_speechbrain.commands.loading import clip_features, load
from smp_speechbrain.corpora.new_tokens import Recording, TokenSearch, common_folder
from smp_speechbrain.dataio.annotations import read_annotation
from smp_speechbrain.dataio.audio import AudioInfo, read_recording
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.dataio.praat_writing import stored_grid_text
from smp_speechbrain.dataio.tree import recording_stem
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.classifiers import ClassifierSystem
from smp_speechbrain.lobes.frames import Excerpt
from smp_speechbrain.lobes.one_vowel import RunningSpeech
from smp_speechbrain.phonetics import formants
from smp_speechbrain.phonetics.columns import context_columns, praat_columns
from smp_speechbrain.phonetics.context import token_contexts
from smp_speechbrain.phonetics.predictions import Prediction, with_predictions
from smp_speechbrain.report.tables import TOKEN_COLUMNS, token_scores_csv

TOKEN_CSV_START = ("\ufeff" + ",".join(TOKEN_COLUMNS)).encode()


def run_classify(
    model: str,
    tokens: list[str],
    csv: str | None,
    textgrids: str | None,
    tier: str | None,
    labels: str | None,
    speaker_pattern: str | None,
    audio_folder: str | None,
    allow_pipes: bool,
    overwrite: bool,
    device: str,
    allow_code: bool,
) -> int:
    """Classify and measure each token. Bad files are reported, and the rest are still done."""
    outputs = Outputs("classify", overwrite)
    _check_outputs(csv, textgrids, tokens, outputs)
    system = load(model, device, allow_code, "classify vowels", "vowels", "words")
    findings = Findings("The input")
    wanted = None if labels == "all" else labels or system.labels
    search = TokenSearch(
        findings, wanted, tier, speaker_pattern, audio_folder, textgrids, allow_pipes
    )
    recordings = search.recordings(tokens)
    copies = _copy_paths(recordings, tokens, Path(textgrids)) if textgrids else []
    outputs.require_free(copies)
    with_praat = bool(csv) and formants.has_praat()
    if csv and not with_praat:
        findings.notes.append(f"F0 and formants need Praat: {formants.HOW_TO_INSTALL}")
    for note in dict.fromkeys(findings.notes):
        print(f"Note: {note}", file=sys.stderr)

    done: list[Clip] = []
    posteriors: list[list[float]] = []
    measurements: list[dict[str, Any]] = []
    n_copies = 0
    progress = progress_bar(recordings)
    for number, (clip, label_file, own) in enumerate(progress):
        with findings.collect("recordings"):
            info = findings.headers[clip.source]
            assert info is not None
            grid = read_annotation(label_file, info, own)
            rows, acoustics = _analyse(system, own, info, with_praat)
            if copies:
                predictions = [
                    Prediction(token, system.labels[row.index(max(row))], max(row))
                    for token, row in zip(own, rows, strict=True)
                ]
                text = stored_grid_text(with_predictions(grid, predictions))
                outputs.write_text(copies[number], text)
                n_copies += 1
            contexts = token_contexts(own, grid.interval_tiers())
            done += own
            posteriors += rows
            measurements += [
                context_columns(token, context) | acoustics.get(token, {})
                for token, context in zip(own, contexts, strict=True)
            ]
    if csv and done:
        outputs.write_text(csv, token_scores_csv(done, system.labels, posteriors, measurements))
        print(f"{csv}: {len(done):,} tokens")
    if n_copies:
        print(f"{textgrids}: {n_copies:,} TextGrids")
    findings.raise_problems()
    return 0


def _analyse(
    system: ClassifierSystem, tokens: Sequence[Clip], info: AudioInfo, with_praat: bool
) -> tuple[list[list[float]], dict[Clip, dict[str, Any]]]:
    """The posteriors of one recording's tokens, in their order, and Praat's columns for each."""
    by_channel = defaultdict(list)
    for token in tokens:
        by_channel[token.channel].append(token)
    posteriors, acoustics = dict[Clip, list[float]](), dict[Clip, dict[str, Any]]()
    for own in by_channel.values():
        samples_at = cache(partial(read_recording, own[0]))
        is_annotated = bool(own[0].label_file) or all(t.label in system.labels for t in own)
        _require_same_input(system, own[0])
        if is_annotated and system.front_end.in_context:
            samples = samples_at(system.sample_rate)
            batch = system.annotated_features([Excerpt(samples, t.start, t.end) for t in own])
        else:
            try:
                batch = clip_features(system, own)
            except RunningSpeech as advice:
                raise InputError(f"{own[0].source}: {advice}") from None
        posteriors |= dict(zip(own, system.log_posteriors(batch).exp().tolist(), strict=True))
        if with_praat and info.rate:
            rate = min(info.rate, formants.SAMPLE_RATE)
            acoustics |= praat_columns(own, samples_at(rate), rate)
    return [posteriors[token] for token in tokens], acoustics


def _require_same_input(system: ClassifierSystem, token: Clip) -> None:
    if token.kind == "features" and system.front_end.sample_rate:
        raise InputError(
            f"{token.source}: is stored features, and this model takes audio. Give a wav.scp."
        )


def _check_outputs(
    csv: str | None, textgrids: str | None, inputs: Sequence[str], outputs: Outputs
) -> None:
    """Refuse, before any work, outputs that are missing or that look like misplaced inputs."""
    if not csv and not textgrids:
        raise InputError("Say what to write: --csv FILE, --textgrids FOLDER, or both.")
    if textgrids and os.path.isfile(textgrids):
        raise InputError(f"{textgrids}: is a file. Put a folder for the copies after --textgrids.")
    if not csv:
        return
    if Path(csv).suffix.lower() == ".textgrid":
        raise InputError(f"{csv}: is named as a TextGrid. Put the table's name after --csv.")
    if os.path.realpath(csv) in map(os.path.realpath, inputs):
        raise InputError(f"{csv}: is also an input. Give --csv another name.")
    outputs.require_free([csv], unless_starting=TOKEN_CSV_START)


def _copy_paths(recordings: Sequence[Recording], inputs: Sequence[str], folder: Path) -> list[Path]:
    """Where each recording's TextGrid goes: under its own name, in the originals' subfolders."""
    files = [own.label_file or own.clip.source for own in recordings if own.clip.kind == "audio"]
    root = common_folder(files, inputs) if files else folder
    originals = {os.path.realpath(own.label_file) for own in recordings if own.label_file}
    paths: dict[str, Path] = {}
    for clip, label_file, _ in recordings:
        if clip.kind == "audio":
            relative = Path(label_file or clip.source).relative_to(root)
            parent, stem = folder / relative.parent, recording_stem(relative.name) or relative.name
        else:  # a command or an archive has no name of its own
            parent, stem = folder, re.sub(r"[^\w-]", "_", clip.id)
        path, number = parent / f"{stem}.TextGrid", 1
        while str(path).casefold() in paths:
            number += 1
            path = parent / f"{stem}-{number}.TextGrid"
        if os.path.realpath(path) in originals:
            raise InputError(
                f"{path}: is an original, and its copy would replace it. "
                "Give --textgrids another folder."
            )
        paths[str(path).casefold()] = path
    return list(paths.values())
