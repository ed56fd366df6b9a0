"""The `diarize` command: who spoke when, as lines, RTTM, TextGrids and pictures."""

import os
import re
from pathlib import Path

from smp_speechbrain.commands.inputs import (
    Inputs,
    Recording,
    distinct_names,
    for_each,
    made_unique,
    progress_bar,
)
from smp_speechbrain.commands.loading import load
from smp_speechbrain.commands.printing import complain, print_record
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.dataio.praat import TextGrid, Tier
from smp_speechbrain.dataio.praat_writing import textgrid_text
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference.diarization import Diarization, diarize, require_speaker_count
from smp_speechbrain.inference.speakers import SpeakerSystem

TURNS_TIER = "speakers"


def run_diarize(
    model: str,
    inputs: Inputs,
    as_json: bool,
    rttm: str | None,
    textgrids: str | None,
    plots: str | None,
    n_speakers: int | None,
    threshold: float | None,
    overwrite: bool,
    device: str,
    allow_code: bool,
) -> int:
    """Print each turn of each recording, and write the files that were asked for."""
    require_speaker_count(n_speakers)
    system = load(model, device, allow_code, "diarize", "speakers")
    system.require_audio()
    recordings, outputs = inputs.recordings(whole=True), Outputs("diarize", overwrite)
    recordings = list(dict.fromkeys(recordings))
    names = dict(zip(recordings, distinct_names(recordings), strict=True))
    grids = _paths(textgrids, names, ".TextGrid")
    pictures = _paths(plots, names, ".png")
    outputs.require_free([*([] if rttm is None else [rttm]), *grids.values(), *pictures.values()])
    file_ids = dict(zip(recordings, rttm_fields(list(names.values())), strict=True))
    speakers = dict(zip(system.labels, rttm_fields(system.labels), strict=True))
    rttm_parts = []

    def diarize_one(recording: Recording) -> None:
        found = _with_progress(system, recording, n_speakers, threshold)
        if not found.turns:
            complain(f"{recording.path}: has no speech, so it has no turns.")
        for turn in found.turns:
            print_record(recording.fields() | turn._asdict(), as_json)
        rttm_parts.append(rttm_text(found, file_ids[recording], speakers))
        if grids:
            outputs.write_text(grids[recording], textgrid_text(as_textgrid(found)))
        if pictures:
            from smp_speechbrain.commands.pictures import timeline_png

            outputs.write_bytes(pictures[recording], timeline_png(found, names[recording]))

    status = for_each(recordings, diarize_one)
    if rttm is not None and rttm_parts:
        outputs.write_text(rttm, "".join(rttm_parts))
    return status


def rttm_text(found: Diarization, file_id: str, speakers: dict[str, str]) -> str:
    """NIST's line for each turn. `speakers` has the enrolled names as RTTM can hold them."""
    return "".join(
        f"SPEAKER {file_id} 1 {start:.3f} {end - start:.3f} <NA> <NA> "
        f"{speakers.get(label, label)} <NA> <NA>\n"
        for start, end, label in found.turns
    )


def rttm_fields(names: list[str]) -> list[str]:
    """RTTM has no way to quote a space.

    >>> rttm_fields(["Li Wei", "Li_Wei"])
    ['Li_Wei', 'Li_Wei-2']
    """
    return made_unique(re.sub(r"\s", "_", name) for name in names)


def as_textgrid(found: Diarization) -> TextGrid:
    """A tier of all the turns, and then one for each speaker."""
    tiers = [Tier(TURNS_TIER, list(found.turns))]
    for label in found.labels:
        tiers.append(Tier(label, [turn for turn in found.turns if turn.label == label]))
    return TextGrid(0.0, found.seconds, tiers)


def _paths(folder: str | None, names: dict[Recording, str], suffix: str) -> dict[Recording, Path]:
    if folder is None:
        return {}
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise InputError(f"{folder}: is a file. Give a folder for the {suffix} files.")
    return {recording: Path(folder, name + suffix) for recording, name in names.items()}


def _with_progress(
    system: SpeakerSystem, recording: Recording, n_speakers: int | None, threshold: float | None
) -> Diarization:
    with progress_bar(unit="s", unit_scale=True) as bar:

        def advance(seconds: float, total: float) -> None:
            bar.total = total
            bar.update(min(seconds, total - bar.n))

        return diarize(system, recording.audio, None, n_speakers, threshold, advance)
