"""Finding a table's header below its titles, or finding that it has none."""

from collections import Counter
from typing import NamedTuple

from shredder_core.data.cells import MISSING_NUMBERS, has_few_classes, is_number, is_picture_name, mostly
from shredder_core.data.delimited import SAMPLE_ROWS, Row
from shredder_core.data.raw import UNLABELLED_OFFER
from shredder_core.errors import ShredderError

# The header is looked for among this many rows, from the first that is wide enough.
HEADER_SEARCH_ROWS = 5
COMMON_COLUMN_NAMES = {"text", "label", "class", "file", "filename", "path", "image", "split"}
# The first row is compared with this many others, in this many columns at each end.
COMPARED_ROWS = 1000
COMPARED_COLUMNS = 10
# A cell of this many words is no column's name.
MIN_SENTENCE_WORDS = 4


class Layout(NamedTuple):
    """A table's column names and its rows of data."""

    header: list[str]
    body: list[Row]
    has_header: bool


def find_layout(rows: list[Row], name: str) -> Layout:
    """Divide the rows into a header and a body. Without a header, the columns are column1, column2 and so on."""
    index = _first_full_row(rows, name)
    if _is_title(rows[index].cells, rows[index + 1 : index + 1 + SAMPLE_ROWS]):
        index += 1
    first = rows[index].cells
    if not _is_data(first, rows[index + 1 :]):
        # Files that were joined end to end repeat their header.
        return Layout(first, [row for row in rows[index + 1 :] if row.cells != first], has_header=True)

    # Rows with an empty cell are data too, though they are as narrow as a title.
    while index and len(rows[index - 1].cells) == len(first) and any(map(_is_value, rows[index - 1].cells)):
        index -= 1
    above = rows[index - 1].cells if index else []
    names_pictures = is_picture_name(first[0])
    # CelebA and R leave the first column out of the header.
    if len(above) == len(first) - 1 and all(above) and not any(map(is_number, above)) and (names_pictures or above[1:]):
        return Layout(["file" if names_pictures else "index", *above], rows[index:], has_header=True)
    width = len(first)
    return Layout([f"column{number}" for number in range(1, width + 1)], rows[index:], has_header=False)


def _first_full_row(rows: list[Row], name: str) -> int:
    """Return the index of the first row below the titles and notes."""
    widths = Counter(row.filled_cells for row in rows[:SAMPLE_ROWS] if row.filled_cells > 1)
    if not widths:
        raise ShredderError(
            f"{name} is not a table of two or more columns with a header. Save it as CSV. {UNLABELLED_OFFER}"
        )
    width = max(widths, key=widths.__getitem__)

    def is_wide_enough(row: Row) -> bool:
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
    if len(with_common_name) == 1 and len(rows[with_common_name[0]].cells) >= width:
        return with_common_name[0] if rows[with_common_name[0]].filled_cells >= width - 1 else first
    return first


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_picture_name(cell)


def _is_title(first: list[str], others: list[Row]) -> bool:
    """Tell whether a row such as `Survey,2024` stands above a header that has a word over numbers."""
    if len(others) < HEADER_SEARCH_ROWS or any(map(_is_value, others[0].cells)) or any(map(is_picture_name, first)):
        return False
    return any(
        is_number(cell)
        and below.lower() not in MISSING_NUMBERS
        and mostly(is_number, [row.cells[index] for row in others[1:] if index < len(row.cells)])
        for index, (cell, below) in enumerate(zip(first, others[0].cells, strict=False))
    )


def _is_data(first: list[str], others: list[Row]) -> bool:
    """Tell whether the first row is like the others, and so no header."""
    if any(map(is_picture_name, first)):
        return True
    numbers = [str(number) for number in range(len(first))]
    is_pandas_header = first in (numbers, ["", *numbers[:-1]])
    if is_pandas_header or COMMON_COLUMN_NAMES.intersection(map(str.lower, first)):
        return False

    compared = [row.cells for row in others[:: 1 + len(others) // COMPARED_ROWS] if row.cells != first]
    has_number = has_class = has_sentence = False
    for index, cell in enumerate(first):
        if COMPARED_COLUMNS <= index < len(first) - COMPARED_COLUMNS or cell.lower() in MISSING_NUMBERS:
            continue
        column = [cells[index] for cells in compared if index < len(cells)]
        if mostly(_is_value, column):
            if not is_number(cell):
                return False
            has_number = True
        elif len(cell.split()) >= MIN_SENTENCE_WORDS and mostly(lambda other: " " in other, column):
            has_sentence = True
        elif cell in column:
            has_class = True
        elif (
            has_few_classes(column)
            and min(Counter(column).values()) > 1
            and not mostly(lambda other: " " in other, column)
        ):
            return False
    # A label's column may be named after one of its classes, as `spam` is, so a class alone shows little.
    return has_number or (has_class and (has_sentence or not all(map(str.isidentifier, first))))
