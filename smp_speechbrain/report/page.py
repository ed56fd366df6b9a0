"""An experiment's results as one HTML file, with no scripts and no external requests."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jinja2 import Environment
from matplotlib.figure import Figure

from smp_speechbrain.report.figures import FigureFiles, Picture, figure_to_svg
from smp_speechbrain.report.tables import (
    Table,
    comparison_table,
    legend,
    record_table,
    result_tables,
)

__all__ = ["Section", "figure_to_svg", "render_report"]


class Section(NamedTuple):
    """A part of the page: paragraphs, then pictures, then tables.

    `links` has the text and path of files that go with it.
    """

    title: str
    paragraphs: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    tables: Sequence[Table] = ()
    links: Sequence[tuple[str, str]] = ()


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
{% macro draw(pictures) %}
<div class="flow">
{% for picture in pictures %}
<figure><figcaption>{{ picture.caption }}</figcaption>{{ picture.svg | safe }}
{% if picture.audio %}
<audio controls preload="metadata" src="{{ picture.audio }}"></audio>
{% endif %}
<p>{{ picture.reading }}
{% if has_files %}
<small><a href="{{ picture.path | urlencode }}.svg">SVG</a>
<a href="{{ picture.path | urlencode }}.pdf">PDF</a></small>
{% endif %}
</p></figure>
{% endfor %}
</div>
{% endmacro %}
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline';
               media-src 'self' file: data:">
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
svg { display: block; max-width: 100%; height: auto; }
figure > :not(svg) { box-sizing: border-box; width: 0; min-width: 100%; }
figure { min-width: min(22rem, 100%); }
figure p { margin: 0.3rem 0; font-size: 0.9rem; }
audio { height: 2rem; }
nav a { margin-right: 1rem; }
</style>
</head>
<body>
<h1>{{ title }}</h1>
{% if notes %}
<ul>{% for note in notes %}<li>{{ note }}</li>{% endfor %}</ul>
{% endif %}
{% if sections %}
<nav>{% for section in sections %}<a href="#part{{ loop.index }}">{{ section.title }}</a>
{% endfor %}<a href="#results">Results</a></nav>
{% endif %}
{% for section in sections %}
<h2 id="part{{ loop.index }}">{{ section.title }}</h2>
{% for paragraph in section.paragraphs %}<p>{{ paragraph }}</p>{% endfor %}
{{ draw(section.pictures) }}
{% for table in section.tables %}{{ show(table) }}{% endfor %}
{% if section.links %}
<ul class="flow">
{% for text, path in section.links %}
<li><a href="{{ path | urlencode }}">{{ text }}</a></li>
{% endfor %}
</ul>
{% endif %}
{% endfor %}
{% if results %}
<h2 id="results">Results</h2>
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
{{ draw(figures) }}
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
    sections: Sequence[Section] = (),
    files: FigureFiles | None = None,
) -> str:
    """The report's HTML.

    `rows` are those of `results.json`. Each of `comparisons` holds system, baseline, condition,
    difference, ci95 and p_value. The keys of `figures` and `tables` are their captions. The
    `sections` come before the results, and `files` receives the figures' SVG and PDF, which
    the page then links to.

    >>> "<h1>i &amp; ɪ</h1>" in render_report("i & ɪ", [], [], {}, [])
    True
    """
    has_files, files = files is not None, files or FigureFiles()
    template = Environment(autoescape=True, trim_blocks=True).from_string(TEMPLATE)
    return template.render(
        title=title,
        notes=notes,
        legend=legend(rows),
        results=result_tables(rows),
        comparisons=comparison_table(comparisons),
        tables=[record_table(name, records) for name, records in (tables or {}).items() if records],
        figures=[files.add(caption, figure) for caption, figure in figures.items()],
        sections=sections,
        has_files=has_files,
    )
