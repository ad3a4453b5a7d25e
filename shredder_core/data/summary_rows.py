"""Finding the rows of totals or averages that a spreadsheet's user added to a table."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from shredder_core.data.cells import MISSING_NUMBERS, SAMPLE_CELLS, is_id_name, is_mostly_distinct, is_number
from shredder_core.data.tables import Table

SUMMARY = re.compile(
    r"((grand |sub-? ?)?totals?( rows| count| général)?|sum|count|mean|average|avg|totale|totaal|summe|gesamt"
    r"|somme|suma|razem|итого|всего|合計|合计|总计|합계)\W*(\d[\d,.]*( \w+)?\W*)?",
    re.IGNORECASE,
)
FIGURE = re.compile(r"=.*|\W?[\d.,]+\W?\w*")
# Summaries are looked for among this many rows at each end of a table. Subtotals may be anywhere.
SUMMARY_ROWS = 5
# This many columns at a table's start are always searched for titles, and the others only if their ends have words.
TITLE_COLUMNS = 3
# In a smaller table, a row may equal the sum of the others by chance.
MIN_SUMMED_ROWS = 20


def find_summary_rows(table: Table) -> set[int]:
    """Return the rows that a title such as Total marks as summaries, and the last rows whose numbers show it."""
    columns = list(table.columns.values())
    found = {
        row
        for index, cells in enumerate(columns)
        if index < TITLE_COLUMNS or any(cell[:1].isalpha() for cell in cells[:SUMMARY_ROWS] + cells[-SUMMARY_ROWS:])
        for row in _titled_rows(cells, columns)
    }
    count = len(table.line_numbers)
    measurements = [cells for name, cells in table.columns.items() if not is_id_name(name)]
    for row in range(max(MIN_SUMMED_ROWS, count - SUMMARY_ROWS), count):
        if row not in found and _summarises(row, [above for above in range(row) if above not in found], measurements):
            found.add(row)
    return found


def _titled_rows(cells: list[str], columns: list[list[str]]) -> Iterator[int]:
    """Yield the summaries whose title is in this column. A word that recurs is a class, unless it marks subtotals."""
    titles = {cell: count for cell, count in Counter(cells).items() if SUMMARY.fullmatch(cell)}
    if not titles:
        return
    others = [other for other in columns if other is not cells]
    rows = [row for row, cell in enumerate(cells) if cell in titles]
    # The rows of a class have inputs, whereas subtotals leave a column empty that the rows above them fill.
    leave_a_gap = any(all(other[row - 1] and not other[row] for row in rows[:-1]) for other in others)
    may_be_class = not (leave_a_gap or is_mostly_distinct(cells))
    for previous, row in zip([-1, *rows], rows, strict=False):
        is_alone = titles[cells[row]] == 1
        is_subtotal = cells[row].lower().startswith(("sub", "grand"))
        is_at_an_end = not SUMMARY_ROWS <= row < len(cells) - SUMMARY_ROWS
        if is_subtotal and may_be_class and not is_alone:
            if _summarises(row, range(previous + 1, row), columns):
                yield row
        elif (is_subtotal or (is_at_an_end and is_alone)) and _holds_figures(row, others):
            yield row


def _holds_figures(row: int, columns: list[list[str]]) -> bool:
    """Tell whether the rest of a row is empty, or has counts that no other row has. A short text has a usual label."""
    filled = [cells for cells in columns if cells[row] and not SUMMARY.fullmatch(cells[row])]
    figures = [cells for cells in filled if FIGURE.fullmatch(cells[row]) or is_number(cells[row])]
    if len(figures) + sum(cells[row].lower() in MISSING_NUMBERS for cells in filled) < len(filled):
        return False
    if not figures:
        return not any(cells[row] for cells in columns)
    some = figures[:: 1 + len(figures) // SAMPLE_CELLS] + figures[-1:]
    return any(cells.count(cells[row]) == 1 for cells in some)


def _summarises(row: int, above: Sequence[int], columns: list[list[str]]) -> bool:
    """Tell whether a row's numbers are the sums of those `above`, or their means if a title says that they may be."""
    if len(above) < 2:
        return False
    values = {cell: _number(cell) for cell in {cells[row] for cells in columns} if cell}
    words = [cell for cell, value in values.items() if value is None]
    numeric = [cells for cells in columns if values.get(cells[row]) is not None]
    has_title = any(map(SUMMARY.fullmatch, words))
    large = [cells for cells in numeric if abs(float(cells[row])) > 1]
    # Beside an ordinary word, one number could be its column's sum by chance.
    may_be_sums = len(large) >= (2 if words and not has_title else 1)
    # A large number comes first, since a wide table may start with many columns of zeros.
    if may_be_sums and all(_is_sum(cells[row], _numbers(cells, above)) for cells in large[:1] + numeric):
        return True
    # A row of a class named Average may well have the usual values, but they are not new to their columns.
    may_be_means = has_title and all(_is_mean(cells[row], _numbers(cells, above)) for cells in numeric)
    return may_be_means and sum(cells.count(cells[row]) == 1 for cells in numeric) >= 2


def _is_sum(cell: str, numbers: list[float]) -> bool:
    return math.isclose(float(cell), sum(numbers), rel_tol=1e-4, abs_tol=1e-9)


def _is_mean(cell: str, numbers: list[float]) -> bool:
    """Tell whether a cell is the mean of these numbers, rounded to one decimal or more."""
    rounding = 0.5 * 0.1 ** max(1, len(cell.partition(".")[2]))
    return bool(numbers) and math.isclose(float(cell), sum(numbers) / len(numbers), rel_tol=1e-4, abs_tol=rounding)


def _numbers(cells: list[str], rows: Sequence[int]) -> list[float]:
    return [number for row in rows if (number := _number(cells[row])) is not None]


def _number(cell: str) -> float | None:
    try:
        number = float(cell)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
