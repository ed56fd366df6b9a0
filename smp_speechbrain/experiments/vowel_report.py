"""The part of a vowel report that is about the speakers, and not about the classifiers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from smp_speechbrain.dataio.atomic import encoded
from smp_speechbrain.experiments import suspect_report
from smp_speechbrain.experiments.destinations import OVERLAP_CSV, SUSPECTS_CSV, TOKENS_CSV
from smp_speechbrain.experiments.overlap_report import overlap_records, overlap_section
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.experiments.vowel_plots import plot_speaker_spaces, plot_vowel_space
from smp_speechbrain.phonetics.columns import context_columns, rounded_hertz
from smp_speechbrain.phonetics.formants import HOW_TO_INSTALL
from smp_speechbrain.phonetics.measurements import Measurements
from smp_speechbrain.phonetics.space import N_COMPONENTS, STRAY_DEVIATIONS, VowelSpace
from smp_speechbrain.report.figures import FigureFiles
from smp_speechbrain.report.page import Section
from smp_speechbrain.report.tables import records_csv

SPEAKERS_A_SHEET = 20
SHEETS_SHOWN = 2  # the others are only files, which keeps the page small
FORMANT_AXES = (
    "F1 and F2 are Praat's, at the middle of each token, on logarithmic axes. They are automatic "
    "measurements that nobody has corrected."
)
SPECTRAL_AXES = (
    "The axes are not formants, which need audio and the phonetics extra "
    f"({HOW_TO_INSTALL}). They are the first two principal components of the cepstra in the middle "
    "of each token, or of its stored features, in standard deviations. Where the labels are "
    "ARPAbet or IPA, the plane is turned to resemble a vowel chart. Overlap is measured in the "
    f"first {N_COMPONENTS} components."
)


@dataclass
class VowelReport:
    """The page's `sections` and `notes`, `files` by path, and the labels' phonetic `order`."""

    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)

    def add_table(self, name: str, records: list[dict[str, Any]]) -> None:
        if records:
            self.files[name] = encoded(records_csv(records))


def vowel_report(
    measured: Measurements, systems: Mapping[str, Results], settings: Settings, files: FigureFiles
) -> VowelReport:
    """Vowel spaces, overlap and suspect tokens. Their figures' files go into `files`."""
    space = VowelSpace.of(measured)
    pairs = overlap_records(space)
    sections = [_space_section(space, files), overlap_section(pairs, files)]
    report = VowelReport(sections, order=space.labels)
    report.add_table(TOKENS_CSV, _token_records(measured, space.is_formants))
    report.add_table(OVERLAP_CSV, pairs)
    if suspects := suspect_report.ranked_suspects(measured, systems):
        audio, allow_pipes = settings["report_audio"], settings["allow_pipes"]
        section, wavs = suspect_report.suspect_section(suspects, audio, allow_pipes, files)
        report.sections.append(section)
        report.files |= wavs
        report.add_table(SUSPECTS_CSV, suspect_report.suspect_records(suspects))
        if audio == "embedded" and section.pictures:
            report.notes.append(suspect_report.AUDIO_NOTES[audio])
    return report


def _space_section(space: VowelSpace, files: FigureFiles) -> Section:
    names = space.speaker_names
    paragraphs = [FORMANT_AXES if space.is_formants else SPECTRAL_AXES]
    if space.n_left_out:
        paragraphs.append(
            f"This section and the next leave out {space.n_left_out:,} of "
            f"{space.n_left_out + len(space.points):,} tokens, which could not be measured or lie "
            f"over {STRAY_DEVIATIONS:g} standard deviations from their speaker's median of that "
            "vowel. Where speakers are pooled, the same is done with the median of them all."
        )
    everyone = f"All {len(names):,} speakers" if len(names) > 1 else names[0]
    pictures = [files.add(everyone, plot_vowel_space(space), "vowel space")]
    links = [(f"{TOKENS_CSV} has each token's measurements", TOKENS_CSV)]
    firsts = range(0, len(names), SPEAKERS_A_SHEET) if len(names) > 1 else []
    for number, first in enumerate(firsts, 1):
        speakers = range(first, min(first + SPEAKERS_A_SHEET, len(names)))
        caption = f"Each speaker, from {names[speakers[0]]} to {names[speakers[-1]]}"
        figure = plot_speaker_spaces(space, speakers)
        picture = files.add(caption, figure, f"vowel spaces {number:02d}")
        if number <= SHEETS_SHOWN:
            pictures.append(picture)
        else:
            links.append((caption, f"{picture.path}.svg"))
    return Section("Vowel spaces", paragraphs, pictures, links=links)


def _token_records(measured: Measurements, with_formants: bool) -> list[dict[str, Any]]:
    names = ("F1_50", "F2_50", "F3_50") if with_formants else ()
    rows = zip(measured.tokens, measured.contexts, measured.formants_hz.tolist(), strict=True)
    return [
        suspect_report.token_columns(token)
        | context_columns(token, context)
        | dict(zip(names, map(rounded_hertz, hertz), strict=False))
        for token, context, hertz in rows
    ]
