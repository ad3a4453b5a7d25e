"""Reading tables whose inputs are numbers: one in each column, or all of them in one cell."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from shredder_core.data.cells import (
    MISSING_NUMBERS,
    find_column,
    has_few_classes,
    is_id_name,
    is_number,
    mostly,
    sample,
)
from shredder_core.data.number_columns import BOOLEANS, MIN_NAMED_SIDE, as_pictures, parse_columns, parse_list
from shredder_core.data.parts import FOLD_COLUMN, NUMBERED_COLUMN
from shredder_core.data.raw import LABEL_COLUMN_NAMES, RawData, ReadOptions
from shredder_core.data.table_rows import Rows
from shredder_core.errors import ShredderError, counted, quoted, short_list

# Columns with these names are never inputs. The other usual names of labels, such as `y`, may be.
CERTAIN_LABEL_NAMES = ("public", "private", "class", "label", "labels", "target")
PIXEL_COLUMN = re.compile(r"(pixel|pix|px)[\W_]*\d+([\W_]\d+)*|\d+x\d+", re.IGNORECASE)
PICTURE_CELL_NAME = re.compile(r"pix|im(a?g)|picture", re.IGNORECASE)
LIST_SEPARATOR = re.compile(r"[\s\[\](),;]")
MIN_NUMBERS_IN_A_CELL = 3
# At least this share of the cells that hold lists must have the same length.
MIN_EVEN_SHARE = 0.9


def holds_numbers(cells: list[str]) -> bool:
    return mostly(lambda cell: is_number(cell) or cell.lower() in BOOLEANS, cells)


def holds_lists(cells: list[str]) -> bool:
    """Tell whether each of a column's cells holds several numbers."""
    if not LIST_SEPARATOR.search("".join(sample(cells))):  # This is far faster, and settles most columns of numbers.
        return False
    return not holds_numbers(cells) and mostly(lambda cell: len(parse_list(cell)) >= MIN_NUMBERS_IN_A_CELL, cells)


def find_value_columns(rows: Rows, options: ReadOptions) -> list[str]:
    """Return the columns of numbers that are no labels, ids or splits, and are filled in most rows."""
    numeric = [name for name, cells in rows.columns.items() if holds_numbers(cells)]
    labels = {name.casefold() for name in (*options.label_names, *CERTAIN_LABEL_NAMES)}
    numeric = [name for name in numeric if name.casefold() not in labels and name not in rows.class_orders]
    pixels = list(filter(PIXEL_COLUMN.fullmatch, numeric))
    if len(pixels) >= MIN_NAMED_SIDE**2:
        return pixels
    inputs = [name for name in numeric if _is_measurement(name, rows.columns[name])]
    if options.public or options.unlabelled:
        return inputs
    likely_labels = _likely_labels(rows, inputs, options.private)
    return [name for name in inputs if name not in likely_labels]


def _is_measurement(name: str, cells: list[str]) -> bool:
    if is_id_name(name) or NUMBERED_COLUMN.fullmatch(name.lower()) or FOLD_COLUMN.fullmatch(name.lower()):
        return False
    some = sample(cells)
    counts_rows = len(cells) > 20 and all(cell == str(row + (cells[0] == "1")) for row, cell in enumerate(cells))
    return not counts_rows and sum(cell.lower() in MISSING_NUMBERS for cell in some) <= len(some) / 2


def _likely_labels(rows: Rows, inputs: list[str], private: Sequence[str]) -> list[str]:
    """Return the columns that may be the public label: one with a usual name, or else one of classes at an end."""
    is_coordinate = find_column(rows.columns, ["x"]) and find_column(rows.columns, ["z"])
    if usual := find_column(rows.columns, [name for name in LABEL_COLUMN_NAMES if not (name == "y" and is_coordinate)]):
        return [usual]
    last_name, last_cells = list(rows.columns.items())[-1]
    if not holds_numbers(last_cells) and has_few_classes(last_cells) and not find_column([last_name], private):
        return [last_name]
    ends = inputs[-1:] if rows.has_header else inputs[:1] + inputs[-1:]
    if rows.has_header and inputs and not has_few_classes(rows.columns[inputs[-1]]):
        ends = inputs[:1]
    return [name for name in ends if _is_numbered_classes(rows.columns[name])]


def _is_numbered_classes(cells: list[str]) -> bool:
    counts = Counter(filter(None, cells))
    is_whole = all(re.fullmatch(r"[+-]?\d+([.,]0*)?|\d\.\d+e\+0\d|true|false", cell.lower()) for cell in counts)
    return is_whole and has_few_classes(cells) and sum(count == 1 for count in counts.values()) <= len(counts) / 4


def read_value_columns(rows: Rows, names: list[str]) -> RawData:
    """Take these columns as the inputs. A row that lacks one of its numbers is skipped."""
    values = parse_columns({name: rows.columns[name] for name in names})
    is_bad = ~np.isfinite(values)
    reasons = {}
    for row in np.flatnonzero(is_bad.any(1)).tolist():
        name = names[is_bad[row].argmax()]
        cell = rows.columns[name][row]
        reasons[row] = f"{quoted(cell)} in {name} is no number" if cell else f"no number in {name}"
    values = _skip(rows, values, reasons)

    named_pixels = all(map(PIXEL_COLUMN.fullmatch, names))
    is_numbered = len({re.sub(r"\d+", "", name) for name in names}) == 1
    if (named_pixels or is_numbered) and (pictures := as_pictures(values, named_pixels=named_pixels)):
        rows.notices.append(f"The columns {names[0]} to {names[-1]} were taken for {pictures.description}.")
        for name in names:
            del rows.columns[name]
        return rows.to_raw_data("picture", pictures.pixels.__getitem__)

    # The inputs stay among the columns, so that the user can choose one of them as a label instead.
    inputs = set(names)
    others = [name for name in rows.columns if name not in inputs]
    rows.notices.append(
        f"The input is a row of {counted(len(names), 'number')}: {short_list(names)}."
        + (f" The network is not given {short_list(others)}." if others else "")
    )
    return rows.to_raw_data("values", values.__getitem__, tuple(names))


def read_list_column(rows: Rows, name: str, cells: Sequence[Any]) -> RawData:
    """Take the lists of numbers in the column called `name` as the inputs."""
    lists = [parse_list(cell) for cell in cells]
    lengths = Counter(len(numbers) for numbers in lists if len(numbers))
    length = max(lengths, key=lengths.__getitem__, default=0)
    if not length or lengths[length] < MIN_EVEN_SHARE * lengths.total():
        raise ShredderError(
            f"The cells of {name} hold no words, and are not lists of numbers of one length. "
            "Give each row as many numbers, or choose another column with --input."
        )
    reasons = {
        row: f"{counted(int(np.isfinite(numbers).sum()), 'number')} in {name}, and not {length:,}"
        for row, numbers in enumerate(lists)
        if len(numbers) != length or not np.isfinite(numbers).all()
    }
    blank = np.zeros(length, np.float32)
    values = _skip(rows, np.stack([blank if row in reasons else numbers for row, numbers in enumerate(lists)]), reasons)
    if pictures := as_pictures(values, named_pixels=bool(PICTURE_CELL_NAME.search(name))):
        rows.notices.append(f"The numbers in {name} were taken for {pictures.description}.")
        return rows.to_raw_data("picture", pictures.pixels.__getitem__)
    rows.notices.append(f"The input is a row of {counted(length, 'number')}, from the column {name}.")
    return rows.to_raw_data("values", values.__getitem__)


def _skip(rows: Rows, values: np.ndarray, reasons: dict[int, str]) -> np.ndarray:
    """Skip rows, and return the values of the others."""
    rows.skip(reasons)
    if not rows.names:
        raise ShredderError(f"No row has all of its numbers: {short_list(rows.skipped)}. Choose columns with --input.")
    return np.delete(values, list(reasons), axis=0) if reasons else values
