"""The report's section on tokens that are probably mislabelled or misaligned, and suspects.csv."""

import base64
import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from smp_speechbrain.corpora import checked_clips
from smp_speechbrain.dataio.audio import read_clip
from smp_speechbrain.dataio.clips import Clip
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.destinations import SUSPECT_AUDIO, SUSPECTS_CSV
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.vowel_plots import plot_token
from smp_speechbrain.phonetics.columns import context_columns
from smp_speechbrain.phonetics.context import Context
from smp_speechbrain.phonetics.measurements import Measurements
from smp_speechbrain.phonetics.suspects import judge_labels
from smp_speechbrain.report.figures import FigureFiles
from smp_speechbrain.report.page import Section
from smp_speechbrain.report.tables import record_table

AUDIO_CHOICES = ("linked", "embedded", "none")
N_SHOWN = 12
MISALIGNED_ABOVE = 3.0  # standard deviations of misfit
MARGIN_SECONDS = 0.25  # heard and shown on each side of a token
MAX_SECONDS = 3.0
MAX_SAMPLE_RATE = 16000
METHOD = (
    "These tokens fit their labels worst, so they may be mislabelled or misaligned, or just "
    "unusual. Each was judged by models that were not trained on it, by its speaker's other "
    "tokens, and by the labels that its word and neighbours have elsewhere. Every corpus has a "
    "worst token: go down the list until the errors run out."
)
AUDIO_NOTES = {
    "linked": f"The audio is in the folder {SUSPECT_AUDIO}/, and not in this page. It plays while "
    "that folder is beside the page, so sending the page alone shares no recordings.",
    "embedded": "This page contains audio from the corpus. Check the corpus's licence and the "
    "speakers' consent before you share it.",
}


class Suspect(NamedTuple):
    """A token, with the vowel that it `sounds_like` and the posteriors of that and of its label."""

    token: Clip
    context: Context
    suspicion: float
    misfit: float
    sounds_like: str
    posterior: float
    label_posterior: float


def ranked_suspects(measured: Measurements, systems: Mapping[str, Results]) -> list[Suspect]:
    """Every token that all the systems scored, worst first."""
    scored = [results.held_out for results in systems.values() if results.held_out]
    if not scored:
        return []
    labels = scored[0]["labels"]
    scored = [own for own in scored if own["labels"] == labels]
    rows = [{id: row for row, id in enumerate(own["ids"])} for own in scored]
    measured = measured.with_labels(labels)
    held_out = [i for i, t in enumerate(measured.tokens) if all(t.id in own for own in rows)]
    if len(held_out) < 2:
        return []
    ids = [measured.tokens[index].id for index in held_out]
    log_posteriors = [
        np.array(own["log_posteriors"])[[own_rows[id] for id in ids]]
        for own, own_rows in zip(scored, rows, strict=True)
    ]
    judged = judge_labels(measured, labels, np.array(held_out), log_posteriors)
    suspects = []
    for index, score, misfit, row in zip(held_out, *(own.tolist() for own in judged), strict=True):
        token, best = measured.tokens[index], max(row)
        heard, given = labels[row.index(best)], row[labels.index(token.label)]
        suspects.append(Suspect(token, measured.contexts[index], score, misfit, heard, best, given))
    return sorted(suspects, key=lambda suspect: -suspect.suspicion)


def suspect_records(suspects: list[Suspect]) -> list[dict[str, Any]]:
    """The lines of suspects.csv."""
    return [
        {"rank": rank}
        | token_columns(own.token)
        | {
            "suspicion": round(own.suspicion, 3),
            "misfit": round(own.misfit, 2),
            "label_posterior": float(f"{own.label_posterior:.3g}"),
            "predicted": own.sounds_like,
            "predicted_posterior": round(own.posterior, 3),
        }
        | context_columns(own.token, own.context)
        for rank, own in enumerate(suspects, 1)
    ]


def token_columns(token: Clip) -> dict[str, Any]:
    """Which token a line is about, under the names that the tables of scores use."""
    place = {"id": token.id, "file": token.source, "speaker": token.speaker}
    return place | {"start": token.start, "end": token.end, "label": token.label}


def suspect_section(
    suspects: list[Suspect], audio: str, allow_pipes: bool, files: FigureFiles
) -> tuple[Section, dict[str, bytes]]:
    """The worst tokens with their spectrograms and audio, and the WAV files that this links to."""
    pictures, unheard, wavs = [], [], {}
    for rank, suspect in enumerate(suspects[:N_SHOWN], 1):
        token = suspect.token
        try:
            samples, rate, offset = _surroundings(token, allow_pipes)
        except InputError as error:
            described = {"rank": rank, "token": _verdict(suspect), "place": _place(suspect)}
            unheard.append(described | {"why there is no audio": str(error)})
            continue
        assert token.end is not None
        end = min(token.end, offset + len(samples) / rate)
        figure = plot_token(samples, rate, offset, token.start, end)
        picture = files.add(f"{rank}. {_verdict(suspect)}", figure, f"suspect {rank:02d}")
        address = ""
        if audio == "linked":
            address = f"{SUSPECT_AUDIO}/{rank:02d}.wav"
            wavs[address] = _wav(samples, rate)
        elif audio == "embedded":
            address = f"data:audio/wav;base64,{base64.b64encode(_wav(samples, rate)).decode()}"
        reading = f"{_place(suspect)}. {picture.reading}"
        pictures.append(picture._replace(reading=reading, audio=address))
    section = Section(
        "Suspect tokens",
        [METHOD, *([AUDIO_NOTES[audio]] if pictures and audio in AUDIO_NOTES else [])],
        pictures,
        [record_table("Suspects that cannot be shown", unheard)] if unheard else [],
        [(f"{SUSPECTS_CSV} ranks all {len(suspects):,} held-out tokens", SUSPECTS_CSV)],
    )
    return section, wavs


def _surroundings(token: Clip, allow_pipes: bool) -> tuple[np.ndarray, int, float]:
    """The audio around a token, its rate, and the time at which it begins."""
    if token.kind == "features":
        raise InputError("The corpus has stored features only.")
    if token.kind == "command" and not allow_pipes:
        raise InputError("Its audio comes from a command, which needs --allow_pipes true.")
    corpus = checked_clips([token], tokens=True)
    [token], info = corpus.splits[0].train, corpus.headers[token.source]
    start = max(0.0, token.start - MARGIN_SECONDS)
    end = min(info.seconds, (token.end or info.seconds) + MARGIN_SECONDS, start + MAX_SECONDS)
    rate = min(info.rate, MAX_SAMPLE_RATE)
    return read_clip(replace(token, start=start, end=end), rate), rate, start


def _wav(samples: np.ndarray, rate: int) -> bytes:
    """At one comfortable level, and faded so that its ends do not click."""
    seconds_from_edge = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1]) / rate
    faded = samples * (seconds_from_edge / 0.005).clip(max=1)
    file = io.BytesIO()
    soundfile.write(file, 0.5 * faded / (np.abs(faded).max() or 1), rate, "PCM_16", format="WAV")
    return file.getvalue()


def _verdict(suspect: Suspect) -> str:
    label = suspect.token.label
    if suspect.misfit > MISALIGNED_ABOVE and suspect.label_posterior > 0.01:
        return f"Labelled {label}, perhaps misaligned"
    if suspect.sounds_like == label:
        return f"Labelled {label}, which is unusual here"
    return f"Labelled {label}, sounds like {suspect.sounds_like}"


def _place(suspect: Suspect) -> str:
    token, context = suspect.token, suspect.context
    name = Path(token.source).name if token.kind == "audio" else token.id
    parts = [token.speaker, f"{name} at {token.start:.2f} s"]
    if context.word:
        parts.append(f"in “{context.word}”")
    if context.previous_phone and context.next_phone:
        parts.append(f"between {context.previous_phone} and {context.next_phone}")
    return ", ".join(filter(None, parts))
