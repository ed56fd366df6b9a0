"""The shipped YAML files: they load, they are commented, and their keys reach the modules."""

import re
from pathlib import Path
from typing import Any

import pytest
import yaml
from hyperpyyaml import load_hyperpyyaml, resolve_references
from torch import nn

import smp_speechbrain as smp
from smp_speechbrain.experiments.composition import SHIPPED, compose, text_of
from smp_speechbrain.experiments.settings import REFINED, Settings

FILES = sorted(SHIPPED.glob("*/*.yaml"))
PARTS = [path for path in FILES if path.parent.name == "parts"]
SYSTEMS = [path for path in FILES if path not in PARTS and path.stem != "experiment"]


def short_name(path: Path) -> str:
    return f"{path.parent.name}/{path.stem}"


def load(name: str, **overrides: Any) -> dict[str, Any]:
    entries = compose(SHIPPED / f"{name}.yaml")
    return load_hyperpyyaml(text_of(entries, list(entries)), overrides)


def included_by(path: Path) -> set[Path]:
    """The files in a file's include list, and those that they include."""
    root = yaml.compose(path.read_text(encoding="utf-8"), yaml.SafeLoader)
    names = [item.value for key, own in root.value if key.value == "include" for item in own.value]
    direct = {SHIPPED / f"{name}.yaml" for name in names}
    return direct.union(*map(included_by, direct))


@pytest.mark.parametrize("path", SYSTEMS, ids=short_name)
def test_a_system_composes_and_loads(path: Path) -> None:
    task, entries = path.parent.name, compose(path)
    read = Settings(task, {"systems": path.stem}).systems[path.stem]
    assert {"seed", "sample_rate"} <= read.keys()
    if {
        "wav2vec2_source",
        "embedding_source",
    } & entries.keys():  # constructing it would fetch the encoder
        resolve_references(text_of(entries, list(entries)))
        return
    hparams = load(short_name(path))
    for key in ["compute_features"] if task == "atoms" else ["front_end", "model"]:
        assert isinstance(hparams[key], nn.Module)
    for baseline in hparams.get("baselines", []):
        assert path.with_stem(baseline) in SYSTEMS


@pytest.mark.parametrize("path", FILES, ids=short_name)
def test_every_top_level_key_has_a_comment(path: Path) -> None:
    text = path.read_text(encoding="utf-8")
    lines, bare = text.splitlines(), []
    for key, _ in yaml.compose(text, yaml.SafeLoader).value:
        row = key.start_mark.line
        is_commented_above = row > 0 and lines[row - 1].startswith("#")
        if not is_commented_above and not re.search(r"\s# \S", lines[row]):
            bare.append(key.value)
    assert not bare


@pytest.mark.parametrize("path", PARTS + SYSTEMS, ids=short_name)
def test_a_file_opens_with_a_comment_that_belongs_to_no_key(path: Path) -> None:
    assert re.match(r"(#.*\n)+\n", path.read_text(encoding="utf-8"))


def test_every_part_is_included_by_some_system() -> None:
    refined = Settings("vowels", {"systems": f"smp{REFINED}"}).systems[f"smp{REFINED}"]
    added_by_suffix = {entry.path for entry in refined.values()}
    assert set(PARTS) <= added_by_suffix.union(*map(included_by, SYSTEMS))


@pytest.mark.parametrize("part", ["ubm", "malcomx_speakers"])
def test_a_speaker_back_end_brings_no_front_end(part: str) -> None:
    assert not {"front_end", "transform"} & compose(SHIPPED / "parts" / f"{part}.yaml").keys()


@pytest.mark.parametrize(
    ("overrides", "added", "removed"),
    [
        ({}, set(), set()),
        ({"n_drift": 0}, set(), {smp.MeanPath}),
        ({"spread_scale": 0}, set(), {smp.ResidualCovariance}),
        ({"top_k": 5}, {smp.TopKMixture}, set()),
        ({"realign": True}, {smp.RealignedPath}, {smp.WeightPath}),
    ],
)
def test_options_switch_the_score_terms(
    overrides: dict[str, Any], added: set[type], removed: set[type]
) -> None:
    default = {smp.MapMeans, smp.MapWeights, smp.ResidualCovariance, smp.WeightPath, smp.MeanPath}
    back_end = load("speakers/smp_malcomx", **overrides)["model"]
    assert {type(term) for term in back_end.active_terms} == (default | added) - removed


def test_the_papers_speaker_system_has_the_front_end_of_its_baseline() -> None:
    paper, baseline = (
        compose(SHIPPED / "speakers" / f"{name}.yaml")
        for name in ("mfcc_malcomx_paper", "mfcc_gmm")
    )
    assert text_of(paper, ["front_end"]) == text_of(baseline, ["front_end"])
