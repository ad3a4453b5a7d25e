"""Reading a CSV or TSV file as people and spreadsheets save it: with any delimiter, titles and blank rows."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import clevercsv

from shredder_core.data.decoding import decode_text
from shredder_core.data.file_tree import READ_ERRORS
from shredder_core.data.raw import UNLABELLED_OFFER
from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.system import limits

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"
"""ASCII's unit separator, which no text holds."""
GZIP_SIGNATURE = b"\x1f\x8b"
DOS_END_OF_FILE = "\x1a"
MAX_CELL_LENGTH = 2**31 - 1
# The delimiter is judged from this much text.
SAMPLE_CHARACTERS = 20_000
# The table's width is judged from this many rows.
SAMPLE_ROWS = 200
# The header is looked for among this many rows, from the first that is wide enough.
HEADER_SEARCH_ROWS = 5
TEXT_COLUMN_NAMES = ("text", "body", "content", "message", "review", "sentence", "document", "comment")
INPUT_COLUMN_NAMES = {*TEXT_COLUMN_NAMES, "file", "filename", "path", "image"}
COMMON_COLUMN_NAMES = {"text", "label", "class", "file", "filename", "path", "image", "split"}


@dataclass(frozen=True)
class Table:
    """The cells of one file, by column name."""

    columns: dict[str, list[str]]
    line_numbers: list[int]
    """The line of the file on which each row starts."""
    encoding: str


class _Row(NamedTuple):
    line_number: int
    cells: list[str]

    @property
    def filled_cells(self) -> int:
        return sum(map(bool, self.cells))


def read_table(content: bytes, name: str, encoding: str | None = None, *, unlabelled: bool = False) -> Table:
    """Parse the file called `name`, which may be gzipped. Its encoding is guessed unless one is given.

    An `unlabelled` table may have only one column, and a .txt file may be a text on each line with no header.
    """
    if content.startswith(GZIP_SIGNATURE):
        content = _decompress(content, name)
    decoded = decode_text(content, name, encoding)
    text = re.sub(r"\r\n?", "\n", decoded.text).replace("\0", "").rstrip(DOS_END_OF_FILE)
    csv.field_size_limit(MAX_CELL_LENGTH)
    delimiter = _sniff_delimiter(text)
    rows = list(_parse_rows(text, delimiter))

    if _is_one_column(rows, name, unlabelled):
        if not unlabelled:
            raise ShredderError(f"{name} has only one column, and so no labels. Add one of labels. {UNLABELLED_OFFER}")
        return _one_column(text, name, decoded.encoding)

    header_index = _find_header(rows, name)
    header = rows[header_index].cells
    # Files that were joined end to end repeat their header.
    body = [row for row in rows[header_index + 1 :] if row.cells != header]
    if not body:
        raise ShredderError(f"{name} has a header but no rows.")
    _check_widths(body, len(header), delimiter, name)
    _check_quotes(text, body, delimiter, name)
    return Table(_columns(header, body, name), [row.line_number for row in body], decoded.encoding)


def _is_one_column(rows: list[_Row], name: str, unlabelled: bool) -> bool:
    """Tell whether each row is one input, so that any delimiter in it is only punctuation."""
    if not rows:
        return False
    names_inputs = not INPUT_COLUMN_NAMES.isdisjoint(map(str.lower, rows[0].cells))
    if names_inputs:
        return len(rows[0].cells) == 1
    return unlabelled and (_is_plain_text(name) or all(len(row.cells) == 1 for row in rows))


def _is_plain_text(name: str) -> bool:
    return name.lower().endswith((".txt", ".txt.gz"))


def _one_column(text: str, name: str, encoding: str) -> Table:
    """Read a table of inputs alone. In plain text, quotes mean nothing and the header is optional."""
    if _is_plain_text(name):
        rows = [_Row(number, [line.strip()]) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        if rows[0].cells[0].lower() not in INPUT_COLUMN_NAMES:
            rows.insert(0, _Row(0, [TEXT_COLUMN_NAMES[0]]))
    else:
        rows = list(_parse_rows(text, NO_DELIMITER))
        _check_quotes(text, rows, NO_DELIMITER, name)
    header, *body = rows
    if not body:
        raise ShredderError(f"{name} has a header but no rows.")
    return Table(_columns(header.cells, body, name), [row.line_number for row in body], encoding)


def _decompress(content: bytes, name: str) -> bytes:
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.MAX_FILE_BYTES + 1)
    except READ_ERRORS as error:
        raise ShredderError(f"{name} is damaged or cut short ({error}). Compress or download it again.") from error
    limits.check(len(unpacked), limits.MAX_FILE_BYTES, f"Unpacked, {name}", "bytes")
    return unpacked


def _sniff_delimiter(text: str) -> str:
    """Return the delimiter. The standard library's sniffer is not used, since titles and short rows defeat it."""
    dialect = clevercsv.Sniffer().sniff(text[:SAMPLE_CHARACTERS], list(DELIMITERS))
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _parse_rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Yield the rows that are not blank, without the spaces and invisible marks around their cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    for row in reader:
        cells = [cell.strip().strip("\ufeff\u200b") for cell in row]
        if any(cells):
            yield _Row(line_number, cells)
        line_number = reader.line_num + 1


def _find_header(rows: list[_Row], name: str) -> int:
    """Return the index of the header, which may stand below titles and notes."""
    widths = Counter(row.filled_cells for row in rows[:SAMPLE_ROWS] if row.filled_cells > 1)
    if not widths:
        raise ShredderError(
            f"{name} is not a table of two or more columns with a header. Save it as CSV. {UNLABELLED_OFFER}"
        )
    width = max(widths, key=widths.__getitem__)

    def is_wide_enough(row: _Row) -> bool:
        # Titles and notes are narrower than the header, though the header may leave an index column unnamed.
        needed = width if row.cells[0] else width - 1
        return row.filled_cells >= max(2, needed)

    first = next(index for index, row in enumerate(rows) if is_wide_enough(row))
    # A title can be as wide as a narrow table. The header is then the only row with a common column name.
    with_common_name = [
        index
        for index, row in enumerate(rows[first : first + HEADER_SEARCH_ROWS], first)
        if COMMON_COLUMN_NAMES.intersection(map(str.lower, row.cells))
    ]
    if len(with_common_name) == 1 and rows[with_common_name[0]].filled_cells >= width - 1:
        return with_common_name[0]
    return first


def _check_widths(body: list[_Row], header_width: int, delimiter: str, name: str) -> None:
    for row in body:
        if any(row.cells[header_width:]):
            raise ShredderError(
                f"Line {row.line_number} of {name} has {counted(len(row.cells), 'cell')}, but its header has "
                f"{header_width}. Put quotes around text that holds {delimiter!r}."
            )


def _check_quotes(text: str, body: list[_Row], delimiter: str, name: str) -> None:
    """Refuse a stray quote, which would silently swallow the rows after it, up to the next quote or the end."""
    lines = text.split("\n")
    for row, next_row in pairwise([*body, _Row(len(lines) + 1, [])]):
        if not any("\n" in cell for cell in row.cells):
            continue
        row_text = "\n".join(lines[row.line_number - 1 : next_row.line_number - 1])
        try:
            list(csv.reader(io.StringIO(row_text), delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise ShredderError(
                f"A quote opens on line {row.line_number} of {name} and never closes its cell. Close it, or double it."
            ) from None


def _columns(header: list[str], body: list[_Row], name: str) -> dict[str, list[str]]:
    """Return the cells of each column that has a name. Short rows are padded with empty cells."""
    columns: dict[str, list[str]] = {}
    for index, column in enumerate(header):
        if not column:
            continue
        if column.casefold() in map(str.casefold, columns):
            raise ShredderError(f"{name} has two columns named {quoted(column)}, or no header. Give each its own name.")
        columns[column] = [row.cells[index] if index < len(row.cells) else "" for row in body]
    return columns
