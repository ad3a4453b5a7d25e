"""Reading a table of delimited text as people and spreadsheets save it: with any delimiter, titles and blank rows."""

import re
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Any

from shredder_core.data import delimited
from shredder_core.data.cells import is_picture_name
from shredder_core.data.compression import plain_name
from shredder_core.data.decoding import decode_text
from shredder_core.data.delimited import NO_DELIMITER, Row
from shredder_core.data.headers import HEADER_SEARCH_ROWS, MIN_SENTENCE_WORDS, find_layout
from shredder_core.data.raw import UNLABELLED_OFFER
from shredder_core.errors import ShredderError, counted, quoted, short_list
from shredder_core.system import limits

DOS_END_OF_FILE = "\x1a"
TEXT_COLUMN_NAMES = ("text", "body", "content", "message", "review", "sentence", "document", "comment")
INPUT_COLUMN_NAMES = {*TEXT_COLUMN_NAMES, "file", "filename", "path", "image"}


@dataclass(frozen=True)
class Table:
    """The cells of one file, by column name."""

    columns: dict[str, list[str]]
    line_numbers: list[int]
    """The line of the file on which each row starts, or else the row's number."""
    encoding: str | None
    """None if the file is not text."""
    row_noun: str = "line"
    """What `line_numbers` count."""
    has_header: bool = True
    is_csv: bool = False
    """Whether it has a header and one of the usual delimiters."""
    pictures: dict[str, list[Any]] = field(default_factory=dict)
    """Columns of encoded pictures, each an array of bytes."""
    arrays: dict[str, list[Any]] = field(default_factory=dict)
    """Columns that have a list of numbers, or None, in each row."""
    class_orders: dict[str, list[str]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


class OneColumnError(ShredderError):
    """Raised for a table that lists inputs and no labels."""


def check_first_rows(start: str, name: str, *, unlabelled: bool) -> None:
    """Refuse a table whose `start` shows that it has too many columns. Its last row there may be cut short."""
    lines = [line[0] for line in islice(re.finditer(r"[^\r\n]+", start), HEADER_SEARCH_ROWS)]
    if max(map(len, lines), default=0) < limits.MAX_COLUMNS or (unlabelled and _is_plain_text(name)):
        return
    text = "\n".join(lines)
    rows = list(delimited.parse_rows(text, _sniff_delimiter(text, name)))
    if _is_one_column(rows, name, unlabelled=False):
        widths = [delimited.count_spaced_cells(line) for line in lines]
    else:
        widths = [len(row.cells) for row in rows]
    limits.check(max(widths, default=0), limits.MAX_COLUMNS, name, "columns")


def read_table(content: bytes, name: str, encoding: str | None = None, *, unlabelled: bool = False) -> Table:
    """Parse the file called `name`. Its encoding is guessed unless one is given.

    An `unlabelled` table may have only one column, and a .txt file may be a text on each line with no header.
    """
    decoded = decode_text(content, name, encoding)
    text = re.sub(r"\r\n?", "\n", decoded.text).replace("\0", "").rstrip(DOS_END_OF_FILE)
    delimiter = _sniff_delimiter(text, name)
    rows = list(delimited.parse_rows(text, delimiter))
    notices = []

    is_literal = delimiter == "\t" and delimited.quotes_nothing(text, rows)
    if is_literal:
        rows = list(delimited.parse_rows(text, delimiter, quoted=False))
        notices.append(f"Each line of {name} was read as one row, with its quotation marks as part of the text.")
    elif delimited.usual_width(rows) == 1 and (spaced_rows := delimited.parse_spaced_rows(text, name)):
        rows, delimiter = spaced_rows, " "

    if delimiter != " " and _is_one_column(rows, name, unlabelled):
        if not unlabelled:
            raise OneColumnError(f"{name} has only one column, and so no labels. Add one of labels. {UNLABELLED_OFFER}")
        return _one_column(text, name, decoded.encoding)

    header, body, has_header = find_layout(rows, name)
    limits.check(len(header), limits.MAX_COLUMNS, name, "columns")
    if not body:
        raise ShredderError(f"{name} has a header but no rows.")
    _check_widths(body, len(header), delimiter, name)
    if not is_literal:
        delimited.check_quotes(text, body, delimiter, name)
    if not has_header:
        notices.append(
            f"{name} seems to have no header, so its first row is data and its columns are {short_list(header)}."
        )
    return Table(
        _columns(header, body, name),
        [row.line_number for row in body],
        decoded.encoding,
        has_header=has_header,
        is_csv=has_header and delimiter != " ",
        notices=notices,
    )


def _sniff_delimiter(text: str, name: str) -> str:
    return delimited.sniff_delimiter(text, expect_tabs=plain_name(name).endswith((".tsv", ".tab")))


def _is_one_column(rows: list[Row], name: str, unlabelled: bool) -> bool:
    """Tell whether each row is one input, so that any delimiter in it is only punctuation."""
    if not rows:
        return False
    names_inputs = not INPUT_COLUMN_NAMES.isdisjoint(map(str.lower, rows[0].cells))
    if names_inputs:
        return len(rows[0].cells) == 1
    return (unlabelled and _is_plain_text(name)) or all(len(row.cells) == 1 for row in rows)


def _is_plain_text(name: str) -> bool:
    return plain_name(name).endswith(".txt")


def _one_column(text: str, name: str, encoding: str) -> Table:
    """Read a table of inputs alone. In plain text, quotes mean nothing and the header is optional."""
    if _is_plain_text(name):
        rows = [Row(number, [line.strip()]) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        if rows[0].cells[0].lower() not in INPUT_COLUMN_NAMES:
            rows.insert(0, Row(0, [TEXT_COLUMN_NAMES[0]]))
    else:
        rows = list(delimited.parse_rows(text, NO_DELIMITER))
        delimited.check_quotes(text, rows, NO_DELIMITER, name)
        if len(rows[0].cells[0].split()) >= MIN_SENTENCE_WORDS or is_picture_name(rows[0].cells[0]):
            rows.insert(0, Row(0, [TEXT_COLUMN_NAMES[0]]))
    header, *body = rows
    if not body:
        raise ShredderError(f"{name} has a header but no rows.")
    return Table(_columns(header.cells, body, name), [row.line_number for row in body], encoding, is_csv=True)


def _check_widths(body: list[Row], header_width: int, delimiter: str, name: str) -> None:
    for row in body:
        if any(row.cells[header_width:]):
            raise ShredderError(
                f"Line {row.line_number} of {name} has {counted(len(row.cells), 'cell')}, but its header has "
                f"{header_width}. Put quotes around text that holds {delimiter!r}."
            )


def _columns(header: list[str], body: list[Row], name: str) -> dict[str, list[str]]:
    """Return the cells of each column that has a name. Short rows are padded with empty cells."""
    columns: dict[str, list[str]] = {}
    folded_names = set()
    for column, *cells in zip_longest(header, *(row.cells for row in body), fillvalue=""):
        if not column:
            continue
        if column.casefold() in folded_names:
            raise ShredderError(f"{name} has two columns named {quoted(column)}, or no header. Give each its own name.")
        folded_names.add(column.casefold())
        columns[column] = cells
    return columns
