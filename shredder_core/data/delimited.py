"""Cutting text into rows of cells, whichever delimiter it has, and whether or not its quotes mean anything."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from sys import intern
from typing import NamedTuple

import clevercsv

from shredder_core.data.cells import MIN_SHARE, is_number, is_picture_name
from shredder_core.errors import ShredderError, counted

DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"
"""ASCII's unit separator, which no text holds."""
INVISIBLE_MARKS = "\ufeff\u200b"
MAX_CELL_LENGTH = 2**31 - 1
# The delimiter is judged from this much text.
SAMPLE_CHARACTERS = 20_000
# The table's width is judged from this many rows.
SAMPLE_ROWS = 200
# A count of the rows, a title and a header may stand above a table that is separated by spaces.
MAX_LEADING_LINES = 3


class Row(NamedTuple):
    line_number: int
    cells: list[str]

    @property
    def filled_cells(self) -> int:
        return len(self.cells) - self.cells.count("")


def sniff_delimiter(text: str, *, expect_tabs: bool) -> str:
    """Return the delimiter. The standard library's sniffer is not used, since titles and short rows defeat it."""
    start = text[:SAMPLE_CHARACTERS]
    lines = [line for line in start.split("\n") if line]
    if expect_tabs and sum("\t" in line for line in lines) > MIN_SHARE * len(lines):
        return "\t"
    dialect = clevercsv.Sniffer().sniff(start, list(DELIMITERS))
    return dialect.delimiter if dialect and dialect.delimiter else ","


def parse_rows(text: str, delimiter: str, *, quoted: bool = True) -> Iterator[Row]:
    """Yield the rows that are not blank, without the spaces and invisible marks around their cells."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    has_marks = any(mark in text for mark in INVISIBLE_MARKS)
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line_number = 1
    for row in reader:
        cells = list(map(intern, map(str.strip, row)))  # A table of pixels repeats each of its cells many times.
        if has_marks:
            cells = [cell.strip(INVISIBLE_MARKS) for cell in cells]
        if any(cells):
            yield Row(line_number, cells)
        line_number = reader.line_num + 1


def usual_width(rows: list[Row]) -> int:
    """Return the commonest number of cells in a row, or the larger of two that are as common."""
    widths = Counter(len(row.cells) for row in rows[:SAMPLE_ROWS])
    return max(widths, key=lambda width: (widths[width], width), default=0)


def parse_spaced_rows(text: str, name: str) -> list[Row] | None:
    """Return the rows of a table of pictures' names or of numbers that has spaces between its cells, if this is one."""
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    rows = [Row(number, _split_at_spaces(line)) for number, line in lines[:SAMPLE_ROWS]]
    width = usual_width(rows)
    fitting = [row for row in rows if len(row.cells) == width and _holds_data(row.cells)]
    if width < 2 or len(fitting) < max(2, MIN_SHARE * len(rows) - MAX_LEADING_LINES):
        return None
    rows += [Row(number, _split_at_spaces(line)) for number, line in lines[SAMPLE_ROWS:]]
    for row in rows:
        if row.line_number > fitting[0].line_number and len(row.cells) != width:
            raise ShredderError(
                f"Line {row.line_number} of {name} has {counted(len(row.cells), 'cell')} between its spaces, and the "
                f"others have {width}. Correct it, or save the table as CSV."
            )
    return rows


def count_spaced_cells(line: str) -> int:
    """Return how many cells a line has if it is data with spaces between them, and 1 if it is prose."""
    words = line.split()
    return len(words) if words and _holds_data(words[:SAMPLE_ROWS]) else 1


def _split_at_spaces(line: str) -> list[str]:
    """Split a line at its spaces, apart from those in quotes or in the name of a picture that starts it."""
    cells = [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)] if '"' in line else line.split()
    if not is_number(cells[0]):
        end = next((index for index, cell in enumerate(cells, 1) if is_picture_name(cell)), 1)
        if end < len(cells):
            cells[:end] = [" ".join(cells[:end])]
    return list(map(intern, cells))


def _holds_data(cells: list[str]) -> bool:
    """Tell whether a line's words are a picture with its labels, or mostly numbers, and so no prose."""
    if any(map(is_picture_name, cells)):
        return True
    numbers = sum(map(is_number, cells))
    return numbers > len(cells) / 2 or (len(cells) == 2 and numbers == 1 and bool(re.search(r"[\d/]", cells[0])))


def quotes_nothing(text: str, rows: list[Row]) -> bool:
    """Tell whether the quotation marks of a TSV file are only punctuation, as they are in many data sets of text."""
    if '"' not in text or all(cell.startswith('"') for cell in text.partition("\n")[0].split("\t")):
        return False
    width = usual_width(rows)
    line_widths = [[line.count("\t") + 1 for line in lines] for _, lines in _rows_with_lines(text, rows) if lines[1:]]
    if any(found != width for widths in line_widths for found in widths):
        return False
    # Spaces that pad a quoted cell are no sign of a stray quote.
    return bool(line_widths) or not _is_well_quoted(re.sub(r'" +(?=[\t\n])', '"', text), "\t")


def check_quotes(text: str, body: list[Row], delimiter: str, name: str) -> None:
    """Refuse a stray quote, which would silently swallow the rows after it, up to the next quote or the end."""
    if '"' not in text:
        return
    known_cells = {(index, cell) for row in body[:SAMPLE_ROWS] for index, cell in enumerate(row.cells) if cell}
    for row, lines in _rows_with_lines(text, body):
        if not _is_well_quoted("\n".join(lines), delimiter) or _are_rows(lines, row, delimiter, known_cells):
            raise ShredderError(
                f"A quote opens on line {row.line_number} of {name} and never closes its cell. Close it, or double it."
            )


def _are_rows(lines: list[str], row: Row, delimiter: str, known_cells: set[tuple[int, str]]) -> bool:
    """Tell whether each line that a row spans is as wide as the table, and has a label that other rows have."""
    split_lines = [[cell.strip() for cell in line.split(delimiter)] for line in lines]
    if len(lines) < 2 or len(row.cells) < 2 or any(len(cells) != len(row.cells) for cells in split_lines):
        return False
    return any(all((index, cells[index]) in known_cells for cells in split_lines) for index in range(len(row.cells)))


def _rows_with_lines(text: str, rows: list[Row]) -> Iterator[tuple[Row, list[str]]]:
    """Yield each row that has a line break in a cell, with the lines that it spans, apart from blank ones."""
    lines = text.split("\n")
    for row, next_row in pairwise([*rows, Row(len(lines) + 1, [])]):
        if any("\n" in cell for cell in row.cells):
            yield row, [line for line in lines[row.line_number - 1 : next_row.line_number - 1] if line.strip()]


def _is_well_quoted(text: str, delimiter: str) -> bool:
    try:
        for _ in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True):
            pass
    except csv.Error:
        return False
    return True
