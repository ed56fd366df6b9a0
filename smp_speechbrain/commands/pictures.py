"""The pictures that commands write. It imports matplotlib, so import it only to draw."""

import io
import warnings

import numpy as np
from matplotlib.figure import Figure

from smp_speechbrain.experiments.plots import plot_inspection
from smp_speechbrain.inference.anomalies import AnomalySystem, Inspection
from smp_speechbrain.inference.diarization import Diarization
from smp_speechbrain.lobes.frames import Excerpt, SpeechFrames
from smp_speechbrain.lobes.mel import LogMel
from smp_speechbrain.report.timeline import plot_timeline


def inspection_png(system: AnomalySystem, audio: Excerpt, found: Inspection, title: str) -> bytes:
    """The frames' scores under the recording's spectrogram."""
    step, scores = system.front_end.frame_seconds, found.frame_scores.numpy()
    spectra = SpeechFrames(LogMel, system.sample_rate, 64, hop_length=1000 * step)([audio])
    times, threshold = step * np.arange(len(scores)), system.threshold.item()
    return _png(
        plot_inspection(times, scores, found.spans, threshold, spectra.frames.numpy(), title)
    )


def timeline_png(found: Diarization, title: str) -> bytes:
    """A row of turns for each speaker."""
    return _png(plot_timeline(found.turns, found.seconds, title))


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # in a user's names
        figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
