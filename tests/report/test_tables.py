import csv
import subprocess
import sys

import numpy as np
import pytest

from smp_speechbrain.report.tables import csv_text, format_results, record_table


def row(**changes):
    return {"system": "smp", "condition": "clean", "split": "test", "metric": "accuracy"} | changes


def test_systems_by_conditions_with_training_values_and_times():
    text = format_results(
        [
            row(value=0.9, split="train", score_seconds=9),
            row(value=0.8, ci95=[0.7, 0.85], score_seconds=0.25),
            row(value=0.5, condition="-5", ci95=None, system="王|e\u0301"),
            row(value=0.6, split="valid"),
        ]
    )
    assert text.splitlines()[2:6] == [
        "| system | clean                    | -5 dB | clean, valid | score (s) |",
        "|--------|--------------------------|-------|--------------|-----------|",
        "| smp    | 80.0 [70.0, 85.0] (90.0) | -     | 60.0         | 0.25      |",
        "| 王\\|e\u0301  | -                        | 50.0  | -            | -         |",
    ]


@pytest.mark.parametrize(
    ("metric", "shown"),
    [("located", "12.5"), ("min_dcf", "0.125"), ("calibration_error", "0.125"), ("new", "0.125")],
)
def test_only_rates_become_percentages(metric, shown):
    assert f"| {shown} " in format_results([row(metric=metric, value=0.125)])


def test_records_may_have_different_keys():
    table = record_table("", [{"hz": 2345.6, "ci": (0.12345, 1)}, {"vowel": "æ"}])
    assert table.header == ["hz", "ci", "vowel"]
    values = [[cell.value for cell in cells] for cells in table.rows]
    assert values == [["2346", "[0.123, 1]", "-"], ["-", "-", "æ"]]


def test_csv_defuses_formulas_and_keeps_numbers(tmp_path):
    cells = ["=1+1", "@a", "\t+x", "-1+A1", "-5", -1.5, np.float64(-2e-9), 'José, "王"\n']
    (tmp_path / "a.csv").write_bytes(csv_text(["=h"], iter([cells])).encode())
    with open(tmp_path / "a.csv", encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [
            ["\ufeff'=h"],
            ["'=1+1", "'@a", "'\t+x", "'-1+A1", "-5", "-1.5", "-2e-09", 'José, "王"\n'],
        ]


def test_tables_do_not_import_matplotlib():
    code = "import sys, smp_speechbrain.report.tables; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
