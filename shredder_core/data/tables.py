"""Tables as people and spreadsheets save them."""

import codecs
import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from shredder_core.data.tree import READ_ERRORS
from shredder_core.errors import ShredderError, quoted
from shredder_core.system import limits

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
_DELIMITERS = ",;\t|"
_LOOKED_AT = 200
_USUAL_TITLES = {"text", "label", "class", "file", "filename", "path", "image", "split"}


@dataclass(frozen=True)
class Table:
    columns: dict[str, list[str]]
    lines: list[int]
    """The line on which each row starts."""


def decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    start = content[:400]
    if start.count(0) > len(start) / 4:  # UTF-16 without its mark
        return content.decode("utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def read_table(content: bytes, name: str) -> Table:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.IN_MEMORY + 1)
        except READ_ERRORS as error:
            raise ShredderError(f"{name} is damaged or cut short ({error}). Compress or download it again.") from error
        limits.check(len(content), limits.IN_MEMORY, f"Unpacked, {name}", "bytes")
    text = re.sub(r"\r\n?", "\n", decode(content)).replace("\0", "").rstrip("\x1a")
    csv.field_size_limit(2**31 - 1)
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    rows = list(_rows(text, delimiter))
    width = _usual_width(rows[:_LOOKED_AT])
    if width < 2:
        raise ShredderError(f"{name} is not a table of two or more columns with a header. Save it as CSV.")
    # Titles and notes above the header are narrower than it, though it may leave an index column unnamed.
    start = next(at for at, (_, cells) in enumerate(rows) if _filled(cells) >= max(2, width - (not cells[0])))
    # A title can be as wide as a narrow table. Then the header gives itself away by its usual names.
    named = [
        at for at in range(start, min(start + 5, len(rows))) if _USUAL_TITLES.intersection(map(str.lower, rows[at][1]))
    ]
    start = next((at for at in named if _filled(rows[at][1]) >= width - 1), start) if len(named) == 1 else start
    header = rows[start][1]
    body = [(line, cells) for line, cells in rows[start + 1 :] if cells != header]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise ShredderError(
                f"Line {line} of {name} has {len(cells)} cells, but its header has {len(header)}. "
                f"Put quotes around text that holds {delimiter!r}."
            )
    if not body:
        raise ShredderError(f"{name} has a header but no rows.")
    _check_quotes(text, body, delimiter, name)
    columns: dict[str, list[str]] = {}
    for index, title in enumerate(header):
        if title and title.casefold() in map(str.casefold, columns):
            raise ShredderError(f"{name} has two columns named {quoted(title)}, or no header. Give each its own name.")
        if title:
            columns[title] = [cells[index] if index < len(cells) else "" for _, cells in body]
    return Table(columns, [line for line, _ in body])


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
    for row in reader:
        cells = [cell.strip().strip("\ufeff\u200b") for cell in row]
        if any(cells):
            yield line, cells
        line = reader.line_num + 1


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    """How many cells most rows fill, leaving aside titles and notes of one cell."""
    counts = Counter(width for _, cells in rows if (width := _filled(cells)) > 1)
    return max(counts, key=counts.__getitem__, default=0)


def _regularity(text: str, delimiter: str) -> tuple[float, int]:
    """The share of rows that this delimiter gives one width, and that width."""
    widths = Counter(len(cells) for _, cells in islice(_rows(text[:2_000_000], delimiter), _LOOKED_AT))
    width, count = max(((w, c) for w, c in widths.items() if w > 1), key=lambda item: item[1], default=(0, 0))
    return count / max(1, widths.total()), width


def _check_quotes(text: str, body: list[tuple[int, list[str]]], delimiter: str, name: str) -> None:
    """A stray quote would silently swallow the rows after it, up to the next quote or the end."""
    lines = text.split("\n")
    for (line, cells), (end, _) in pairwise([*body, (len(lines) + 1, [])]):
        if any("\n" in cell for cell in cells):
            try:
                list(
                    csv.reader(
                        io.StringIO("\n".join(lines[line - 1 : end - 1])),
                        delimiter=delimiter,
                        skipinitialspace=True,
                        strict=True,
                    )
                )
            except csv.Error:
                raise ShredderError(
                    f"A quote opens on line {line} of {name} and never closes its cell. Close it, or double it."
                ) from None
