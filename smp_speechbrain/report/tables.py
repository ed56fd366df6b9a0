"""Results as tables of text, for the terminal, the report and spreadsheets."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from smp_speechbrain.dataio.clips import Clip

TITLES = {
    "accuracy": "Accuracy (%)",
    "balanced_accuracy": "Balanced accuracy (%)",
    "eer": "Equal error rate (%)",
    "min_dcf": "Normalised minDCF",
    "auc": "Area under the ROC curve",
    "log_likelihood": "Log-likelihood (nats a frame)",
    "false_accept": "False accepts (%)",
    "strangers_named": "Strangers named (%)",
    "false_reject": "False rejects (%)",
    "calibration_error": "Expected calibration error",
    "agreement": "Best path and evidence agree (%)",
    "located": "Located (%)",
    "flagged": "Edits inside a suspect span (%)",
    "false_alarms_a_minute": "False alarms a minute",
    "tokens_per_second": "Tokens a second",
    "pnmi": "Phone-normalised mutual information",
}
TIMES = {"train_seconds": "train (s)", "score_seconds": "score (s)"}
MISSING = "-"
TOKEN_COLUMNS = ("id", "file", "speaker", "start", "end", "label", "predicted")


class Cell(NamedTuple):
    """A value, and the details that follow it in smaller print."""

    value: str
    detail: str = ""


class Table(NamedTuple):
    """Formatted cells, with a name in the first column."""

    title: str
    header: list[str]
    rows: list[list[Cell]]


def snr_db(condition: Any) -> float | None:
    """The signal-to-noise ratio that a condition names, if it is a number."""
    return float(condition) if re.fullmatch(r"[-+]?\d+(\.\d*)?", str(condition)) else None


def result_tables(rows: Sequence[dict]) -> list[Table]:
    """A table of systems by conditions for each metric. The first also has the times."""
    return [
        _metric_table(name, [row for row in rows if row["metric"] == name], timed=not i)
        for i, name in enumerate(dict.fromkeys(row["metric"] for row in rows))
    ]


def comparison_table(comparisons: Sequence[dict]) -> Table:
    """Paired differences in accuracy, in percentage points."""
    pairs: dict[str, dict[str, Cell]] = {}
    for row in comparisons:
        p = "p < 0.001" if row["p_value"] < 0.001 else f"p = {row['p_value']:.3f}"
        detail = f"{_interval(row.get('ci95'), 'accuracy')} {p}".strip()
        cells = pairs.setdefault(f"{row['system']} − {row['baseline']}", {})
        cells[_condition_name(row["condition"])] = Cell(f"{100 * row['difference']:+.1f}", detail)
    columns = list(dict.fromkeys(column for cells in pairs.values() for column in cells))
    rows = [
        [Cell(pair), *(cells.get(column, Cell(MISSING)) for column in columns)]
        for pair, cells in pairs.items()
    ]
    return Table("Paired differences in accuracy (points)", ["system − baseline", *columns], rows)


def record_table(title: str, records: Sequence[dict]) -> Table:
    """A row for each record, and a column for each key that any of them has."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = [[Cell(_plain(record.get(key))) for key in keys] for record in records]
    return Table(title, [str(key) for key in keys], rows)


def format_results(rows: Sequence[dict]) -> str:
    """`results.json` rows as aligned Markdown.

    >>> row = dict(system="smp", condition="10", split="test", metric="eer", value=0.125)
    >>> print(format_results([row]))
    Equal error rate (%)
    <BLANKLINE>
    | system | 10 dB |
    |--------|-------|
    | smp    | 12.5  |
    """
    tables = result_tables(rows)
    detailed = any(cell.detail for table in tables for row in table.rows for cell in row)
    return "\n\n".join([*map(_markdown, tables), *([legend(rows)] if detailed else [])])


def legend(rows: Sequence[dict]) -> str:
    """How to read the cells of `result_tables`."""
    if any(row["split"] == "train" for row in rows):
        return "Each cell holds the value, [its 95% interval] and (the value on the training data)."
    return "Each cell holds the value and [its 95% interval]."


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """CSV for spreadsheets: marked as UTF-8, with an apostrophe before would-be formulas."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_defuse, row) for row in [header, *rows])
    return "\ufeff" + text.getvalue()


def records_csv(records: Sequence[dict[str, Any]]) -> str:
    """CSV with a line for each record."""
    return csv_text(list(records[0]), (record.values() for record in records))


def token_scores_csv(
    clips: Sequence[Clip],
    labels: Sequence[str],
    posteriors: Sequence[list[float]],
    measurements: Sequence[dict[str, Any]] | None = None,
) -> str:
    """A line for each token, with its best label, every label's posterior, and its measurements.

    Tokens from one channel add the column `channel`, and those of several talkers `overlap`.
    """
    extras = [
        name for name in ("channel", "overlap") if any(getattr(c, name) is not None for c in clips)
    ]
    measurements = measurements or [{}] * len(clips)
    measured = list(dict.fromkeys(name for own in measurements for name in own))
    rows = (
        [c.id, c.source, c.speaker, c.start, c.end, c.label, labels[own.index(max(own))]]
        + [getattr(c, name) for name in extras]
        + [round(posterior, 5) for posterior in own]
        + [values.get(name) for name in measured]
        for c, own, values in zip(clips, posteriors, measurements, strict=True)
    )
    return csv_text(
        [*TOKEN_COLUMNS, *extras, *(f"P({label})" for label in labels), *measured], rows
    )


def _metric_table(metric: str, rows: Sequence[dict], timed: bool) -> Table:
    # A condition measured on a third split, such as "valid", gets a column of its own.
    groups: dict[str, dict[str, dict[str, dict]]] = {}
    columns: dict[str, None] = {}
    for row in rows:
        column, split = _condition_name(row["condition"]), row["split"]
        if split not in ("test", "train"):
            column, split = f"{column}, {split}", "test"
        columns[column] = None
        groups.setdefault(row["system"], {}).setdefault(column, {})[split] = row
    times = [key for key in TIMES if timed and any(row.get(key) is not None for row in rows)]

    body = []
    for system, cells in groups.items():
        own = sorted((r for r in rows if r["system"] == system), key=lambda r: r["split"] != "test")
        seconds = [next((r[key] for r in own if r.get(key) is not None), None) for key in times]
        body.append(
            [Cell(system)]
            + [_result_cell(cells.get(column, {}), metric) for column in columns]
            + [Cell(MISSING if value is None else f"{value:.2f}") for value in seconds]
        )
    return Table(
        TITLES.get(metric, metric), ["system", *columns, *map(TIMES.__getitem__, times)], body
    )


def _result_cell(splits: dict[str, dict], metric: str) -> Cell:
    test = splits.get("test", {})
    train = f"({_number(splits['train']['value'], metric)})" if "train" in splits else ""
    detail = f"{_interval(test.get('ci95'), metric)} {train}".strip()
    return Cell(_number(test.get("value"), metric), detail)


def _condition_name(condition: Any) -> str:
    return str(condition) if snr_db(condition) is None else f"{condition} dB"


def _number(value: float | None, metric: str) -> str:
    if value is None:
        return MISSING
    return f"{100 * value:.1f}" if TITLES.get(metric, "").endswith("(%)") else f"{value:.3f}"


def _interval(ci95: Sequence[float] | None, metric: str) -> str:
    return "" if ci95 is None else f"[{_number(ci95[0], metric)}, {_number(ci95[1], metric)}]"


def _plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_plain, value))}]"
    return MISSING if value is None else str(value)


def _markdown(table: Table) -> str:
    lines = [table.header, *([" ".join(cell) for cell in row] for row in table.rows)]
    lines = [[" ".join(text.split()).replace("|", r"\|") for text in line] for line in lines]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    padded = [
        [
            f" {text}{' ' * (width - _width(text))} "
            for text, width in zip(line, widths, strict=True)
        ]
        for line in lines
    ]
    padded.insert(1, ["-" * (width + 2) for width in widths])
    return "\n".join([table.title, "", *(f"|{'|'.join(line)}|" for line in padded)])


def _width(text: str) -> int:
    """Terminal columns: none for a combining mark, two for a wide character."""
    visible = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def _defuse(cell: Any) -> Any:
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula and snr_db(cell) is None else cell
