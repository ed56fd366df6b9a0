"""An experiment's results as one HTML file, with no scripts and no external requests."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment
from matplotlib import rc_context
from matplotlib.figure import Figure

from smp_speechbrain.report.style import STYLE
from smp_speechbrain.report.tables import comparison_table, legend, record_table, result_tables

SVG_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.image_inline": True,
    "svg.hashsalt": "report",  # the same figure gives the same text
    "font.sans-serif": ["DejaVu Sans", "Arial"],  # every label repeats this list
}

TEMPLATE = """\
{% macro show(table) %}
<section><h3>{{ table.title }}</h3>
<div class="scroll"><table>
<thead><tr>{% for name in table.header %}<th scope="col">{{ name }}</th>{% endfor %}</tr></thead>
<tbody>
{% for row in table.rows %}
<tr>{% for cell in row %}<td>{{ cell.value }}
{%- if cell.detail %} <small>{{ cell.detail }}</small>{% endif %}</td>{% endfor %}</tr>
{% endfor %}
</tbody>
</table></div></section>
{% endmacro %}
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{{ title }}</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 74rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h2 { margin: 2.5rem 0 0.5rem; border-bottom: 1px solid #ddd; }
h3, figcaption { font-size: 1rem; font-weight: 600; margin: 1.5rem 0 0.4rem; }
p, small { color: #555; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25rem 0.7rem; text-align: left; vertical-align: top; }
small { display: inline-block; white-space: nowrap; }
td:first-child { white-space: nowrap; }
thead { border-bottom: 1px solid #1a1a1a; }
tbody tr:nth-child(even) { background: #f4f6f8; }
.flow { display: flex; flex-wrap: wrap; column-gap: 2rem; }
figure, section { margin: 0; max-width: 100%; break-inside: avoid; }
svg { max-width: 100%; height: auto; }
</style>
</head>
<body>
<h1>{{ title }}</h1>
{% if notes %}
<ul>{% for note in notes %}<li>{{ note }}</li>{% endfor %}</ul>
{% endif %}
{% if results %}
<h2>Results</h2>
<p>{{ legend }} Intervals resample speakers.</p>
<div class="flow">{% for table in results %}{{ show(table) }}{% endfor %}</div>
{% endif %}
{% if comparisons.rows %}
{{ show(comparisons) }}
<p>Both systems score the same tokens. p is two-sided, from flipping the sign of each speaker's
difference, and is not corrected for the number of comparisons.</p>
{% endif %}
{% if tables %}
<h2>Measurements</h2>
{% for table in tables %}{{ show(table) }}{% endfor %}
{% endif %}
{% if figures %}
<h2>Figures</h2>
<div class="flow">
{% for caption, svg in figures.items() %}
<figure><figcaption>{{ caption }}</figcaption>{{ svg | safe }}</figure>
{% endfor %}
</div>
{% endif %}
</body>
</html>
"""


def render_report(
    title: str,
    rows: Sequence[dict],
    comparisons: Sequence[dict],
    figures: Mapping[str, Figure],
    notes: Sequence[str],
    tables: Mapping[str, Sequence[dict]] | None = None,
) -> str:
    """The report's HTML.

    `rows` are those of `results.json`. Each of `comparisons` holds system, baseline, condition,
    difference, ci95 and p_value. The keys of `figures` and `tables` are their captions.

    >>> "<h1>i &amp; ɪ</h1>" in render_report("i & ɪ", [], [], {}, [])
    True
    """
    template = Environment(autoescape=True, trim_blocks=True).from_string(TEMPLATE)
    return template.render(
        title=title,
        notes=notes,
        legend=legend(rows),
        results=result_tables(rows),
        comparisons=comparison_table(comparisons),
        tables=[record_table(name, records) for name, records in (tables or {}).items() if records],
        figures={caption: figure_to_svg(figure) for caption, figure in figures.items()},
    )


def figure_to_svg(figure: Figure) -> str:
    """An `<svg>` element whose text stays text, so that the viewer's fonts draw any script."""
    text = io.StringIO()
    with rc_context(STYLE | SVG_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", metadata=metadata)
    return "<svg" + text.getvalue().partition("<svg")[2]
