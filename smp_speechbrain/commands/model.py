"""Commands that use a saved model. They run no code from its folder without `allow_code`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from smp_speechbrain.commands.inputs import Inputs, Recording, file_name, for_each, progress_bar
from smp_speechbrain.commands.loading import Reader, load, require_task
from smp_speechbrain.commands.printing import plain, print_record
from smp_speechbrain.dataio.findings import Findings, listing
from smp_speechbrain.dataio.given import name_of
from smp_speechbrain.dataio.names import speaker_name
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.inference.strangers import calibrate_on_strangers
from smp_speechbrain.inference.system import System
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.mixture.module import usable_device

PNG_START = b"\x89PNG"

BLIND_TO_JOINS = (
    "Note: this model is not for finding cuts or splices, at which it is close to chance. The "
    "system `detector` finds some of them."
)
MISSES_JOINS = (
    "Note: most cuts and splices are missed, and unedited speech gets spans too. A span is a place "
    "to listen to. It does not show an edit, and having none does not rule one out."
)


def run_init(model: str, system: str, overwrite: bool) -> None:
    """Write a speaker model with nobody in it, on the shipped background."""
    background, outputs = shipped_background(system), Outputs("init", overwrite)
    storage.require_free_folder(model, outputs)
    storage.write_system(background, model, outputs)
    print(f"{plain(model)}: has no speakers yet. Add each with `smp-speechbrain enroll`.")


def run_identify(
    model: str,
    inputs: Inputs,
    threshold: float | None,
    as_json: bool,
    device: str,
    allow_code: bool,
) -> int:
    """Print each file's label, score and posterior."""
    system = load(model, device, allow_code, "classify", "vowels", "words", "speakers")
    return _print_each(
        system, inputs, as_json, lambda batch: system.identify(batch, threshold)[0]._asdict()
    )


def run_verify(
    model: str,
    name: str,
    inputs: Inputs,
    threshold: float | None,
    as_json: bool,
    device: str,
    allow_code: bool,
) -> int:
    """Print each file's score for a speaker, and whether it passes the threshold."""
    system = load(model, device, allow_code, "verify speakers", "speakers")
    system.index_of(name)

    def verify(batch: Batch) -> dict[str, Any]:
        return {"name": name} | system.verify(batch, name, threshold)[0]._asdict()

    return _print_each(system, inputs, as_json, verify)


def run_calibrate(model: str, inputs: Inputs, rate: float, device: str, allow_code: bool) -> None:
    """Set a model's thresholds on recordings of people who are not enrolled."""
    with storage.editing(model, "calibrate", usable_device(device), allow_code) as system:
        require_task(system, "be calibrated on strangers", "speakers")
        recordings = progress_bar(inputs.recordings())
        test = calibrate_on_strangers(system, (system.read(own.audio) for own in recordings), rate)
    print(
        f"Of {test.n_pieces:,} sentences by strangers, {test.before:,} were named before and "
        f"{test.after:,} are now."
    )
    for command, old, new in zip(
        ("identify", "verify"), test.old_thresholds, test.thresholds, strict=True
    ):
        print(f"The threshold of `{command}` went from {old:.6g} to {new:.6g}.")


def run_inspect(
    model: str,
    inputs: Inputs,
    as_json: bool,
    plots: str | None,
    overwrite: bool,
    device: str,
    allow_code: bool,
) -> int:
    """Print each file's anomaly score and suspect spans; as JSON, each frame's score too."""
    outputs, recordings = Outputs("inspect", overwrite), inputs.recordings()
    pictures: dict[Recording, Path] = {}
    for number, own in enumerate(recordings if plots is not None else (), 1):
        pictures.setdefault(own, Path(plots or "", f"{number}-{file_name(own.stem)}.png"))
    outputs.require_free(pictures.values(), unless_starting=PNG_START)
    system = load(model, device, allow_code, "inspect recordings", "anomalies")
    threshold, step = system.threshold.item(), system.front_end.frame_seconds
    if (finds_joins := getattr(system.model, "finds_joins", None)) is not None:
        print(MISSES_JOINS if finds_joins else BLIND_TO_JOINS, file=sys.stderr)

    reader = Reader(system, recordings)

    def inspect(recording: Recording) -> None:
        picture = None
        if pictures:
            from smp_speechbrain.commands.pictures import InspectionPicture

            picture = InspectionPicture(system)
        if recording.has_audio:
            sections = system.sections(recording.audio)
            found = system.inspect_sections(map(picture.noting, sections) if picture else sections)
        else:
            [found] = system.inspect(reader.features(recording))
        record = recording.fields()
        record |= {"score": found.score, "threshold": threshold, "spans": found.spans}
        if picture:
            title = recording.stem if recording.clip else Path(recording.path).name
            outputs.write_bytes(pictures[recording], picture.png(found, title))
            record["plot"] = str(pictures[recording])
        if as_json:
            record |= {
                "frame_seconds": step,
                "frame_scores": found.frame_scores.double().round(decimals=3).tolist(),
            }
        print_record(record, as_json)

    return for_each(recordings, inspect)


def run_tokenize(model: str, inputs: Inputs, as_json: bool, device: str, allow_code: bool) -> int:
    """Print each file's pieces."""
    system = load(model, device, allow_code, "tokenize", "units")
    return _print_each(system, inputs, as_json, lambda batch: {"pieces": system.tokenize(batch)[0]})


def run_enroll(
    model: str, name: str, inputs: Inputs, replace: bool, device: str, allow_code: bool
) -> None:
    """Add a speaker from all the files, or from none if any is bad."""
    name = speaker_name(name)
    with storage.editing(model, "enroll", usable_device(device), allow_code) as system:
        require_task(system, "enrol speakers", "speakers")
        system.require_open_set()
        recordings = _spoken_by(name, inputs.recordings())
        reader, findings = Reader(system, recordings), Findings("The list of recordings")
        batches = []
        for recording in progress_bar(recordings):
            with findings.collect("recordings"):
                batches.append(reader.features(recording))
        findings.raise_problems()
        system.enroll(name, Batch.cat(batches), replace, [name_of(own.audio) for own in recordings])
    count = len(system.labels)
    print(f"Enrolled {name}. The model has {count} speaker{'s' * (count != 1)}.")


def run_remove(model: str, names: list[str], allow_code: bool) -> None:
    """Remove all the speakers, or none if any is not enrolled."""
    with storage.editing(model, "remove", allow_code=allow_code) as system:
        require_task(system, "remove speakers", "speakers")
        for name in dict.fromkeys(names):
            system.remove(name)
    print(f"The model has {len(system.labels)} speakers left.")


def run_list(model: str, as_json: bool, allow_code: bool) -> None:
    """Print the labels, one a line or as a JSON list."""
    labels = storage.load_system(model, allow_code=allow_code).labels
    for line in [json.dumps(labels)] if as_json else map(plain, labels):
        print(line)


def _print_each(
    system: System, inputs: Inputs, as_json: bool, measure: Callable[[Batch], dict[str, Any]]
) -> int:
    """Print a line for each recording. Bad ones are reported, and the rest are still done."""
    recordings = inputs.recordings()
    reader = Reader(system, recordings)
    return for_each(
        recordings,
        lambda own: print_record(own.fields() | measure(reader.features(own)), as_json),
    )


def _spoken_by(name: str, recordings: list[Recording]) -> list[Recording]:
    """Of lists that name several speakers, only this one's. Anything else is taken to be theirs."""
    speakers = {own.clip.speaker for own in recordings if own.clip} - {""}
    if len(speakers) < 2:
        return recordings
    if name not in speakers:
        raise InputError(
            f"These lists name {len(speakers):,} speakers ({listing(sorted(speakers), 5)}), and "
            f"{name!r} is not among them. Give one of those names, or one person's recordings."
        )
    return [own for own in recordings if not own.clip or own.clip.speaker in (name, "")]
