"""Atoms in a phonetician's terms, and the SMP paper's open questions."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from smp_speechbrain.corpora import known_formants
from smp_speechbrain.dataio.clips import Clip, Corpus, corpus_clips
from smp_speechbrain.experiments.classifier_brain import ClassifierBrain
from smp_speechbrain.experiments.results import Results
from smp_speechbrain.lobes.mel import mel_axis
from smp_speechbrain.lobes.tokens import TokenSpectra
from smp_speechbrain.mixture.batch import Batch
from smp_speechbrain.phonetics.order import chart_order
from smp_speechbrain.report.tables import records_csv
from smp_speechbrain.smp.classifier import AtomMixtures

LEADING_ATOMS = 4  # the paper's clusters all had this many
ON_FORMANT = 0.1  # an atom's centre within about 10% of a formant is on it
DOMINANT = 0.7  # the paper's figure for a dominating cluster's weight
PERMUTATIONS = 2000


def atom_records(atoms: Tensor, axis: tuple[int, float, float]) -> list[dict[str, float]]:
    """Parameters [atoms, 7] on a mel axis (bands, f_min, f_max), in Hz and cycles.

    >>> [record] = atom_records(torch.tensor([[1.0, 1, 0, 0, 0, 1, 0]]), (3, 0, 4000))
    >>> round(record["centre_hz"]), round(record["width_hz"])
    (1114, 896)
    """
    centre, width, ripple, phase, time_centre, time_width, rate = atoms.detach().double().cpu().T
    low, middle, high = (mel_axis(centre + side * width, *axis) for side in (-1, 0, 1))
    hz_per_band = mel_axis(centre + 0.5, *axis) - mel_axis(centre - 0.5, *axis)
    columns = {
        "centre_hz": middle,
        "width_hz": (high - low) / 2,
        "ripple_cycles_per_khz": 1000 * ripple / (2 * math.pi) / hz_per_band,
        "phase_degrees": phase.rad2deg(),
        "time_centre_frames": time_centre,
        "time_width_frames": time_width,
        "drift_hz_per_frame": torch.where(ripple != 0, -rate / ripple, 0) * hz_per_band + 0.0,
    }
    rows = torch.stack(list(columns.values()), 1).round(decimals=3).tolist()
    return [dict(zip(columns, row, strict=True)) for row in rows]


def describe_atoms(
    results: Results, brain: ClassifierBrain, clips: Sequence[Clip], corpus: Corpus
) -> None:
    """Add atoms/<system>.csv, and pictures and measurements of a vowel system's atoms."""
    system, name = brain.system, brain.name
    model, front_end = system.model, system.front_end
    if not (isinstance(model, AtomMixtures) and isinstance(front_end, TokenSpectra)):
        return
    weights = model.cluster_weights().cpu()
    records = [
        {
            "vowel": label,
            "cluster": cluster,
            "cluster_weight": round(float(weight), 4),
            "rank": rank,
        }
        | record
        for i, label in enumerate(system.labels)
        for cluster, weight in enumerate(weights[i])
        for rank, record in enumerate(
            atom_records(model.atoms[i, cluster][model.active[i, cluster]], front_end.axis), 1
        )
    ]
    results.files[f"atoms/{name}.csv"] = records_csv(records)

    heaviest, classes = weights.argmax(1), torch.arange(len(weights))
    shapes, active = (part.cpu()[classes, heaviest] for part in (model.atom_shapes(), model.active))
    leading = {
        label: shapes[i][active[i]][:LEADING_ATOMS].numpy() for i, label in enumerate(system.labels)
    }
    leading = {label: leading[label] for label in chart_order(leading) or leading}
    hertz = mel_axis(torch.arange(front_end.axis[0]), *front_end.axis).numpy()
    caption = f"The first atoms of {name}, from each vowel's heaviest cluster"
    if model.n_frames > 1:
        patches = {
            label: own.reshape(len(own), model.n_frames, -1) for label, own in leading.items()
        }
        results.figures[caption] = "segment_atoms", [hertz, patches]
    else:
        data = brain.labelled(clips)
        spectra = dict(
            zip(system.labels, _mean_decibels(data, len(weights), front_end), strict=True)
        )
        results.figures[caption] = "atoms", [hertz, spectra, leading]

    dominated = int((weights.amax(1) > DOMINANT).sum())
    kept = model.active.sum(-1).cpu()[weights > 0.01]
    sizes = {
        "system": name,
        "atoms a cluster: least, median, most": [
            int(kept.min()),
            int(kept.median()),
            int(kept.max()),
        ],
        "clusters": weights.shape[1],
        "median weight of the heaviest": float(weights.amax(1).median()),
        "vowels with one above 0.7": f"{dominated} of {len(weights)}",
    }
    title = "Atoms and clusters (the paper: 4 to 9 atoms, and mostly one cluster above 0.7)"
    results.add_record(title, sizes)
    if model.n_frames == 1:
        main = (
            [r for r in records if r["vowel"] == label and r["cluster"] == heaviest[i]]
            for i, label in enumerate(system.labels)
        )
        first = [own[:LEADING_ATOMS] for own in main]
        _compare_with_formants(results, name, _median_formants(corpus, system.labels), first)


def _mean_decibels(data: Sequence[Batch], n_classes: int, front_end: TokenSpectra) -> np.ndarray:
    frames, labels = (
        torch.cat([getattr(b, key).cpu() for b in data]) for key in ("frames", "labels")
    )
    logs = frames.log() / front_end.compression if front_end.compression else frames
    sums = logs.new_zeros(n_classes, logs.shape[1]).index_add_(0, labels, logs)
    return (10 / math.log(10) * sums / torch.bincount(labels)[:, None]).numpy()


def _compare_with_formants(
    results: Results,
    name: str,
    known: tuple[np.ndarray, np.ndarray | None] | None,
    atoms: list[list[dict]],
) -> None:
    if known is None:
        return
    formants, bandwidths = known
    vowel = np.array([i for i, own in enumerate(atoms) for _ in own])
    centres, widths = (
        np.array([a[key] for own in atoms for a in own]) for key in ("centre_hz", "width_hz")
    )
    title = "Do atom centres fall on formants? Chance pairs atoms with other vowels"
    results.add_record(title, {"system": name} | formant_test(centres, vowel, formants))
    if bandwidths is not None:
        nearest = np.abs(np.log(centres.clip(1)[:, None] / formants[vowel])).argmin(1)
        test = bandwidth_test(widths, bandwidths[vowel, nearest], centres)
        title = "Do atom widths follow the nearest formant's bandwidth?"
        results.add_record(title, {"system": name} | test)


def formant_test(centres: np.ndarray, vowel: np.ndarray, formants: np.ndarray) -> dict[str, float]:
    """The share of atom centres [n] on a formant of their `vowel` [n], in formants [vowels, 3].

    Chance gives each vowel's atoms the formants of a random vowel.
    """
    on = (np.abs(np.log(centres.clip(1)[:, None, None] / formants)) < ON_FORMANT).any(2)
    orders = np.random.default_rng(0).random((PERMUTATIONS, len(formants))).argsort(1)
    atoms = np.arange(len(centres))
    share, chance = on[atoms, vowel].mean(), on[atoms, orders[:, vowel]].mean(1)
    p_value = (1 + (chance >= share).sum()) / (1 + PERMUTATIONS)
    return {
        "atoms": len(atoms),
        "on a formant": float(share),
        "by chance": float(chance.mean()),
        "p": float(p_value),
    }


def bandwidth_test(
    widths: np.ndarray, bandwidths: np.ndarray, centres: np.ndarray
) -> dict[str, float]:
    """The correlation of log widths and log bandwidths, before and after frequency is held fixed.

    Both grow with frequency, so only the second says that widths follow bandwidths.
    """
    logs = np.log(np.stack([widths, bandwidths], 1))
    trend = np.vander(np.log(centres + 100), 3)
    rest = logs - trend @ np.linalg.lstsq(trend, logs, rcond=None)[0]
    plain, z = ((x - x.mean(0)) / (x.std(0) + 1e-9) for x in (logs, rest))
    raw, partial = plain.prod(1).mean(), z.prod(1).mean()
    orders = np.random.default_rng(0).random((PERMUTATIONS, len(z))).argsort(1)
    p_value = (1 + (z[orders, 0] @ z[:, 1] / len(z) >= partial).sum()) / (1 + PERMUTATIONS)
    return {
        "atoms": len(z),
        "correlation": float(raw),
        "at equal frequency": float(partial),
        "p": float(p_value),
    }


def _median_formants(
    corpus: Corpus, labels: list[str]
) -> tuple[np.ndarray, np.ndarray | None] | None:
    """Each vowel's median F1 to F3, and bandwidths, where the corpus has them."""
    by_clip = known_formants(corpus)
    clips = [clip for clip in corpus_clips(corpus.splits) if clip.id in by_clip]
    if {clip.label for clip in clips} != set(labels):
        return None
    medians = np.stack(
        [np.nanmedian([by_clip[c.id] for c in clips if c.label == label], 0) for label in labels]
    )
    return medians[:, 0], medians[:, 1] if medians.shape[1] > 1 else None
