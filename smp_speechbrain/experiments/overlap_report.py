"""The report's section on mergers, and overlap.csv."""

from typing import Any

import numpy as np

from smp_speechbrain.experiments.destinations import OVERLAP_CSV
from smp_speechbrain.experiments.vowel_plots import plot_overlap
from smp_speechbrain.phonetics.overlap import (
    MERGED_BELOW,
    MIN_MERGED_TOKENS,
    MIN_TOKENS,
    SIGNIFICANCE,
    Clouds,
    overlap,
    vowel_pairs,
)
from smp_speechbrain.phonetics.space import VowelSpace
from smp_speechbrain.report.figures import FigureFiles
from smp_speechbrain.report.page import Section
from smp_speechbrain.report.tables import record_table

TITLE = "Overlap and mergers"
EVERYONE = "(all speakers)"
MAX_PAIRS = 36  # in the figure
MAX_ROWS = 15  # in the table
METHOD = (
    "The Pillai score says how far apart the tokens of two vowels lie: 0 when they overlap fully, "
    "and near 1 when they do not touch. Here it is balanced, as if both vowels had as many tokens. "
    "The Bhattacharyya affinity runs the other way: 1 is full overlap. A pair is called merged if "
    f"its Pillai score is under {MERGED_BELOW} and a MANOVA finds no difference at "
    f"p < {SIGNIFICANCE}, with at least {MIN_MERGED_TOKENS} tokens of each. It is close if the "
    "score is that low but the difference is real. Vowels that differ only in length, in their "
    "glide or in nasality overlap here too, as reduced vowels do, so listen before you conclude."
)


def overlap_records(space: VowelSpace) -> list[dict[str, Any]]:
    """A record for each pair of vowels with enough tokens: of all speakers, and then of each."""
    records = _records(space.speaker_clouds, space.speaker_names, space.labels)
    if len(space.speaker_names) > 1:
        records[:0] = _records(space.pooled_clouds, [EVERYONE], space.labels)
    return records


def overlap_section(records: list[dict[str, Any]], files: FigureFiles) -> Section:
    """The heat map, and a table of the pairs that overlap most."""
    own = [record for record in records if record["speaker"] != EVERYONE]
    too_few = f"No speaker has {MIN_TOKENS} tokens each of two vowels, which a comparison needs."
    if not records:
        return Section(TITLE, [too_few])
    n_merged = sum(record["verdict"] == "merged" for record in own)
    found = f"Merged: {n_merged:,} of the speakers' {len(own):,} pairs that have enough tokens."
    closest = sorted(own or records, key=lambda record: record["balanced_pillai"])[:MAX_ROWS]
    rows = [
        {
            "speaker": record["speaker"],
            "vowels": _pair_name(record),
            "tokens": f"{record['n_1']} and {record['n_2']}",
            "Pillai": f"{record['balanced_pillai']:.2f}",
            "p": "< 0.001" if record["p_value"] < 0.001 else f"{record['p_value']:.3f}",
            "Bhattacharyya": f"{record['bhattacharyya']:.2f}",
            "verdict": record["verdict"],
        }
        for record in closest
    ]
    return Section(
        TITLE,
        [METHOD, found if own else f"{too_few} So the speakers are only shown together."],
        [files.add(*_heat_map(records), name="overlap")],
        [record_table("The pairs that overlap most", rows)],
        [(f"{OVERLAP_CSV} has every pair, with the unbalanced Pillai score too", OVERLAP_CSV)],
    )


def _records(clouds: Clouds, names: list[str], labels: list[str]) -> list[dict[str, Any]]:
    speakers, firsts, seconds = vowel_pairs(clouds.counts.reshape(len(names), len(labels)))
    first, second = (clouds.take(speakers * len(labels) + own) for own in (firsts, seconds))
    measures = overlap(first, second)
    columns = {
        "speaker": [names[index] for index in speakers],
        "vowel_1": [labels[index] for index in firsts],
        "vowel_2": [labels[index] for index in seconds],
        "n_1": first.counts.tolist(),
        "n_2": second.counts.tolist(),
        "pillai": measures.pillai.round(4).tolist(),
        "p_value": [float(f"{p_value:.3g}") for p_value in measures.p_value],
        "balanced_pillai": measures.balanced_pillai.round(4).tolist(),
        "bhattacharyya": measures.bhattacharyya.round(4).tolist(),
        "verdict": measures.verdicts().tolist(),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _heat_map(records: list[dict[str, Any]]) -> tuple[str, Any]:
    """The caption and the figure. Of many pairs, it shows those that anyone has closest."""
    speakers = list(dict.fromkeys(record["speaker"] for record in records))
    pairs = list(dict.fromkeys(map(_pair_name, records)))
    row, column = ({name: i for i, name in enumerate(own)} for own in (speakers, pairs))
    scores = np.full((len(speakers), len(pairs)), np.nan)
    is_merged = np.zeros(scores.shape, bool)
    for record in records:
        cell = row[record["speaker"]], column[_pair_name(record)]
        scores[cell], is_merged[cell] = record["balanced_pillai"], record["verdict"] == "merged"
    shown = np.argsort(np.nanmin(scores, 0), kind="stable")[:MAX_PAIRS]
    shown = shown[np.argsort(np.nanmedian(scores[:, shown], 0), kind="stable")]
    figure = plot_overlap(
        scores[:, shown], is_merged[:, shown], speakers, [pairs[i] for i in shown]
    )
    which = "Each pair" if len(shown) == len(pairs) else f"The {len(shown)} closest pairs"
    return f"{which} of vowels, with the most overlap on the left", figure


def _pair_name(record: dict[str, Any]) -> str:
    return f"{record['vowel_1']}–{record['vowel_2']}"
