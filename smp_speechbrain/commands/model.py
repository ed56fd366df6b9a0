"""Commands that use a saved model. They run no code from its folder without `allow_code`."""

import io
import json
import sys
import unicodedata
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from smp_speechbrain.commands.loading import file_features, load, require_task
from smp_speechbrain.dataio.audio import read_audio
from smp_speechbrain.dataio.findings import Findings
from smp_speechbrain.dataio.names import speaker_name
from smp_speechbrain.dataio.outputs import Outputs
from smp_speechbrain.errors import InputError
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.anomalies import AnomalySystem
from smp_speechbrain.inference.shipped import shipped_background
from smp_speechbrain.inference.strangers import calibrate_on_strangers
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.frames import Excerpt, SpeechFrames
from smp_speechbrain.lobes.mel import LogMel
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
    print(f"{_plain(model)}: has no speakers yet. Add each with `smp-speechbrain enroll`.")


def run_identify(
    model: str,
    files: list[str],
    threshold: float | None,
    as_json: bool,
    device: str,
    allow_code: bool,
) -> int:
    """Print each file's label, score and posterior."""
    system = load(model, device, allow_code, "classify", "vowels", "words", "speakers")
    return _each_file(
        system, files, as_json, lambda batch, _: system.identify(batch, threshold)[0]._asdict()
    )


def run_verify(
    model: str,
    name: str,
    files: list[str],
    threshold: float | None,
    as_json: bool,
    device: str,
    allow_code: bool,
) -> int:
    """Print each file's score for a speaker, and whether it passes the threshold."""
    system = load(model, device, allow_code, "verify speakers", "speakers")
    system.index_of(name)

    def verify(batch: Batch, _: str) -> dict[str, Any]:
        return {"name": name} | system.verify(batch, name, threshold)[0]._asdict()

    return _each_file(system, files, as_json, verify)


def run_calibrate(model: str, files: list[str], rate: float, device: str, allow_code: bool) -> None:
    """Set a model's thresholds on recordings of people who are not enrolled."""
    with storage.editing(model, "calibrate", usable_device(device), allow_code) as system:
        require_task(system, "be calibrated on strangers", "speakers")
        test = calibrate_on_strangers(system, map(system.read, files), rate)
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
    files: list[str],
    as_json: bool,
    plots: str | None,
    overwrite: bool,
    device: str,
    allow_code: bool,
) -> int:
    """Print each file's anomaly score and suspect spans; as JSON, each frame's score too."""
    outputs, pictures = Outputs("inspect", overwrite), dict[str, Path]()
    for number, path in enumerate(files if plots is not None else (), 1):
        pictures.setdefault(path, Path(plots or "", f"{number}-{Path(path).stem}.png"))
    outputs.require_free(pictures.values(), unless_starting=PNG_START)
    system = load(model, device, allow_code, "inspect recordings", "anomalies")
    threshold, step = system.threshold.item(), system.front_end.frame_seconds
    if (finds_joins := getattr(system.model, "finds_joins", None)) is not None:
        print(MISSES_JOINS if finds_joins else BLIND_TO_JOINS, file=sys.stderr)

    def inspect(batch: Batch, path: str) -> dict[str, Any]:
        [(score, frame_scores, spans)] = system.inspect(batch)
        record: dict[str, Any] = {"score": score, "threshold": threshold, "spans": spans}
        if pictures:
            picture = _draw_inspection(system, path, frame_scores.numpy(), spans)
            outputs.write_bytes(pictures[path], picture)
            record["plot"] = str(pictures[path])
        if as_json:
            record |= {
                "frame_seconds": step,
                "frame_scores": frame_scores.double().round(decimals=3).tolist(),
            }
        return record

    return _each_file(system, files, as_json, inspect)


def run_tokenize(model: str, files: list[str], as_json: bool, device: str, allow_code: bool) -> int:
    """Print each file's pieces."""
    system = load(model, device, allow_code, "tokenize", "units")
    return _each_file(
        system, files, as_json, lambda batch, _: {"pieces": system.tokenize(batch)[0]}
    )


def run_enroll(
    model: str, name: str, files: list[str], replace: bool, device: str, allow_code: bool
) -> None:
    """Add a speaker from all the files, or from none if any is bad."""
    name = speaker_name(name)
    with storage.editing(model, "enroll", usable_device(device), allow_code) as system:
        require_task(system, "enrol speakers", "speakers")
        system.require_open_set()
        findings, batches = Findings("The list of recordings"), []
        for path in files:
            with findings.collect("recordings"):
                batches.append(file_features(system, path))
        findings.raise_problems()
        system.enroll(name, Batch.cat(batches), replace, files)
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
    for line in [json.dumps(labels)] if as_json else map(_plain, labels):
        print(line)


def _each_file(
    system: System, files: list[str], as_json: bool, measure: Callable[[Batch, str], dict[str, Any]]
) -> int:
    """Print a line for each file. Bad files are reported, and the rest are still done."""
    _ = system.sample_rate  # a model that cannot read audio says so once, not for each file
    status = 0
    for path in files:
        try:
            record = {"path": path} | measure(file_features(system, path), path)
        except InputError as error:
            print(f"smp-speechbrain: {error}", file=sys.stderr)
            status = 1
            continue
        fields = (
            _plain(v) if k in ("path", "label") else f"{k}={_plain(v)}"
            for k, v in record.items()
            if v is not None
        )
        print(json.dumps(record) if as_json else "\t".join(fields), flush=True)
    return status


def _plain(value: Any) -> str:
    """A value for the terminal, with control characters and undecodable bytes spelt out."""
    text = f"{value:.3f}" if isinstance(value, float) else str(value)
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def _draw_inspection(
    system: AnomalySystem, path: str, frame_scores: np.ndarray, spans: list
) -> bytes:
    """A PNG of the frames' scores under the recording's spectrogram."""
    from smp_speechbrain.experiments.plots import plot_inspection  # matplotlib is slow to import

    rate, step = system.sample_rate, system.front_end.frame_seconds
    front_end = SpeechFrames(LogMel, rate, 64, hop_length=1000 * step)
    spectra = front_end([Excerpt(read_audio(path, rate))])
    times, threshold = step * np.arange(len(frame_scores)), system.threshold.item()
    figure = plot_inspection(
        times, frame_scores, spans, threshold, spectra.frames.numpy(), Path(path).name
    )
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # in the file's name
        figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
