"""Small pieces of HTML: banners, tables and grids. All text that goes in is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from shredder_core.views.status import StatusCell, badge
from shredder_core.views.wording import MISSING


class GridRow(NamedTuple):
    """One row of a `grid`."""

    title: str
    note: str
    """Small print under the title."""
    cells: Sequence[str]
    """The HTML of each `<td>`, which is not escaped again."""


def banner(text: str, *, quiet: bool = False) -> str:
    """Return a highlighted sentence, such as a verdict. A `quiet` one is grey."""
    classes = "shredder-verdict quiet" if quiet else "shredder-verdict"
    return f'<div class="{classes}" role="status">{escape(text)}</div>'


def fact_table(columns: Mapping[str, Mapping[str, str]]) -> str:
    """Tabulate named facts. Several columns get their headings, and the rows in which they differ are marked."""
    rows = []
    if len(columns) > 1:
        headings = "".join(f'<th scope="col">{escape(title)}</th>' for title in columns)
        rows.append(f"<tr><td></td>{headings}</tr>")
    for name in dict.fromkeys(name for facts in columns.values() for name in facts):
        values = [facts.get(name, MISSING) for facts in columns.values()]
        cells = "".join(map(_cell, values))
        mark = ' class="differs"' if len(set(values)) > 1 else ""
        rows.append(f'<tr{mark}><th scope="row">{escape(name)}</th>{cells}</tr>')
    return f'<table class="shredder-facts">{"".join(rows)}</table>'


def wide_table(rows: Sequence[Mapping[str, object]]) -> str:
    """Tabulate rows under headings that wrap, so that many columns fit on a laptop."""
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in rows[0])
    body = "".join("<tr>" + "".join(map(_cell, row.values(), row)) + "</tr>" for row in rows)
    return f'<div class="shredder-scroll"><table class="shredder-facts wide"><tr>{head}</tr>{body}</table></div>'


def _cell(value: object, heading: str = "") -> str:
    """On a phone, a wide table becomes a list in which each cell shows its own `heading`."""
    content = badge(value.status) if isinstance(value, StatusCell) else escape(str(value))
    return f'<td data-heading="{escape(heading)}">{content}</td>' if heading else f"<td>{content}</td>"


def grid(captions: Sequence[Sequence[str]], rows: Sequence[GridRow], corner: Sequence[str] = ()) -> str:
    """Lay out rows of cells under captions. In a caption and in the `corner`, each line after the first is small.

    A grid with a corner has a sample in each column. A phone shows only the first few of those.
    """

    def heading(lines: Sequence[str]) -> str:
        return "".join(f"<small>{escape(line)}</small>" if index else escape(line) for index, line in enumerate(lines))

    head = "".join(f'<th scope="col">{heading(caption)}</th>' for caption in captions)
    body = "".join(
        f'<tr><th scope="row">{heading([title, note])}</th>{"".join(cells)}</tr>' for title, note, cells in rows
    )
    table = f'<tr><th class="corner">{heading(corner)}</th>{head}</tr>{body}'
    classes = "shredder-grid samples" if corner else "shredder-grid"
    return f'<div class="shredder-scroll"><table class="{classes}">{table}</table></div>'


def picture_cell(uri: str, description: str) -> str:
    """Return a table cell that holds a picture."""
    return f'<td><img src="{escape(uri)}" alt="{escape(description)}"></td>'
