"""The pictures that commands write. It imports matplotlib, so import it only to draw."""

import io
import warnings

import numpy as np
from matplotlib.figure import Figure

from smp_speechbrain.experiments.plots import plot_inspection
from smp_speechbrain.inference.anomalies import AnomalySystem, Inspection
from smp_speechbrain.inference.diarization import Diarization
from smp_speechbrain.inference.long_recordings import Section
from smp_speechbrain.lobes.frames import Excerpt, SpeechFrames
from smp_speechbrain.lobes.mel import LogMel
from smp_speechbrain.report.timeline import plot_timeline

LONG_RECORDINGS_STEP = 20  # frames; the picture has far fewer columns than such a one has frames


class InspectionPicture:
    """The frames' scores under the recording's spectrogram, which is taken as its sections pass."""

    def __init__(self, system: AnomalySystem) -> None:
        self.system, self.step = system, system.front_end.frame_seconds
        self.front_end = SpeechFrames(LogMel, system.sample_rate, 64, hop_length=1000 * self.step)
        self.spectra: list[np.ndarray] = []

    def noting(self, section: Section) -> Section:
        """Add the section to the spectrogram, and pass it on."""
        spectra = self.front_end([Excerpt(section.samples)]).frames[section.frames].numpy()
        is_whole = section.frames == slice(None)
        self.spectra.append(spectra if is_whole else spectra[::LONG_RECORDINGS_STEP].copy())
        return section

    def png(self, found: Inspection, title: str) -> bytes:
        scores, threshold = found.frame_scores.numpy(), self.system.threshold.item()
        times, spectra = self.step * np.arange(len(scores)), np.concatenate(self.spectra)
        return _png(plot_inspection(times, scores, found.spans, threshold, spectra, title))


def timeline_png(found: Diarization, title: str) -> bytes:
    """A row of turns for each speaker."""
    return _png(plot_timeline(found.turns, found.seconds, title))


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # in a user's names
        figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
