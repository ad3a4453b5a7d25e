"""Finding the inputs among a table's columns: pictures, names of pictures, texts or numbers. The others are labels."""

import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase

from shredder_core.data.cells import find_column, has_few_classes, is_mostly_distinct, mostly, sample
from shredder_core.data.file_tree import FileTree
from shredder_core.data.parts import pop_parts
from shredder_core.data.picture_tables import add_columns, find_picture_columns, read_picture_rows
from shredder_core.data.raw import RawData, ReadOptions
from shredder_core.data.table_rows import Rows, Tables, concatenate
from shredder_core.data.tables import TEXT_COLUMN_NAMES
from shredder_core.data.value_tables import (
    find_value_columns,
    holds_lists,
    holds_numbers,
    read_list_column,
    read_value_columns,
)
from shredder_core.errors import ShredderError, short_list, unknown_name

ALL_NUMBERS = "numbers"
"""What `--input` takes to mean every column of numbers that is no label."""
# A column of any other name holds text if its first cells have this many spaces each, on average.
MIN_SPACES_PER_TEXT = 2
TEXT_SAMPLE_ROWS = 500
# Beside columns of numbers, text is the input only if this share of the rows have some.
MIN_TEXT_SHARE = 0.2
MIN_VALUE_COLUMNS = 2
MAX_LISTED_COLUMNS = 50
DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[\d :.+-]*([AP]M|UTC|GMT)?")
# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED_TEXT = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff]{4}")


def read_label_tables(
    tables: Tables, open_tree: Callable[[], FileTree], options: ReadOptions, extras: Tables | None = None
) -> RawData:
    """Read one table, or one for each part.

    Args:
        tables: The tables, by path.
        open_tree: Lists the files among which pictures are looked up. It is called only if a column may name them.
        options: What the user has said.
        extras: Tables with further columns about the same pictures.
    """
    rows = concatenate(tables)
    if not rows.names:
        raise ShredderError(f"There are no rows of data in {short_list([path.name for path in tables])}.")
    chosen = _chosen_columns(rows, options)

    def among(columns: dict[str, list]) -> dict[str, list]:
        if chosen:
            return {name: columns[name] for name in chosen if name in columns}
        return {name: cells for name, cells in columns.items() if not find_column([name], options.label_names)}

    def take_parts(input_names: list[str]) -> None:
        inputs = set(input_names)
        labels = {name: cells for name, cells in rows.columns.items() if name not in inputs}
        rows.parts = rows.parts or pop_parts(labels, rows.names, rows.notices, options.label_names)
        rows.columns = {name: cells for name, cells in rows.columns.items() if name in labels or name in inputs}

    if embedded := list(among(rows.pictures)):
        take_parts([])
        return _read_embedded_pictures(rows, embedded)

    candidates = among(rows.columns) if len(chosen) < 2 else {}
    text_column = _find_text_column(candidates)
    tree = None
    if find_picture_columns(candidates, None):
        tree = open_tree()
    elif not text_column and any(map(_may_be_stems, candidates.values())):
        with suppress(ShredderError):  # A table of numbers with ids may lie in a folder that is too large to list.
            tree = open_tree()
    if tree and (picture_columns := find_picture_columns(candidates, tree)):
        if extras:
            add_columns(rows, picture_columns[0], tree, extras)
        take_parts(picture_columns)
        return read_picture_rows(rows, picture_columns, tree, is_csv=all(table.is_csv for table in tables.values()))

    take_parts(chosen or ([text_column] if text_column else []))
    value_columns = chosen or find_value_columns(rows, options)
    if text_column and (chosen or not _is_attribute(rows, text_column, value_columns)):
        return _read_texts(rows, text_column, value_columns)
    if lists := among(rows.arrays) or {name: cells for name, cells in candidates.items() if holds_lists(cells)}:
        name = max(lists, key=lambda name: len(str(lists[name][0])))
        return read_list_column(rows, name, rows.arrays.pop(name) if name in rows.arrays else rows.columns.pop(name))
    if len(chosen) == 1 and not holds_numbers(rows.columns[chosen[0]]):
        return _read_texts(rows, chosen[0], [])
    if chosen or len(value_columns) >= MIN_VALUE_COLUMNS:
        return read_value_columns(rows, value_columns)
    for name, cells in candidates.items():
        if mostly(UNSPACED_TEXT.search, cells) and is_mostly_distinct(cells):
            return _read_texts(rows, name, [])
    raise ShredderError(
        "No column names pictures or holds text, and too few hold numbers. "
        f"The columns are: {short_list(list(rows.columns), MAX_LISTED_COLUMNS)}. Choose one with --input."
    )


def _chosen_columns(rows: Rows, options: ReadOptions) -> list[str]:
    """Return the columns that `--input` names: one, or columns of numbers between commas, where * matches anything."""
    if not options.input_column:
        return []
    names = [*rows.columns, *rows.pictures, *rows.arrays]
    if column := find_column(names, [options.input_column]):
        return [column]
    if options.input_column.lower() == ALL_NUMBERS and (columns := find_value_columns(rows, options)):
        return columns
    chosen = []
    for pattern in filter(None, map(str.strip, options.input_column.split(","))):
        matches = [
            name
            for name in rows.columns
            if name.casefold() == pattern.casefold()
            or (fnmatchcase(name.casefold(), pattern.casefold()) and not find_column([name], options.label_names))
        ]
        if not matches:
            raise unknown_name("column", pattern, names[:MAX_LISTED_COLUMNS])
        chosen += matches
    if len(chosen) > 1 and (others := [name for name in chosen if not holds_numbers(rows.columns[name])]):
        raise ShredderError(f"Several columns of --input must all hold numbers, unlike {short_list(others)}.")
    return list(dict.fromkeys(chosen))


def _may_be_stems(cells: list[str]) -> bool:
    """Tell whether a column may name pictures without their suffixes. Measurements and repeated values do not."""
    some = cells[:TEXT_SAMPLE_ROWS]
    return is_mostly_distinct(some) and not all(re.fullmatch(r"-?\d*[.,]\d+(e.*)?|", cell) for cell in some)


def _find_text_column(columns: dict[str, list[str]]) -> str | None:
    """Return the column that has a usual name for text, or else the one with the most words, if it has enough."""
    if (named := find_column(columns, TEXT_COLUMN_NAMES)) and not holds_lists(columns[named]):
        return named
    samples = {name: cells[:TEXT_SAMPLE_ROWS] for name, cells in columns.items()}
    spaces = {name: "".join(cells).count(" ") for name, cells in samples.items() if _has_words(cells)}
    best = max(spaces, key=spaces.__getitem__, default=None)
    return best if best and spaces[best] >= MIN_SPACES_PER_TEXT * len(samples[best]) else None


def _has_words(cells: list[str]) -> bool:
    """Tell whether cells have spaces and letters, and are no lists of numbers or dates."""
    start = "".join(cell[:100] for cell in sample(cells))
    return " " in start and any(map(str.isalpha, start)) and not (holds_lists(cells) or mostly(DATE.fullmatch, cells))


def _is_attribute(rows: Rows, text_column: str, value_columns: list[str]) -> bool:
    """Tell whether a column of words is only a remark, or a class such as a job's title, in a table of numbers."""
    cells = rows.columns[text_column]
    is_remark = sum(map(bool, cells)) < MIN_TEXT_SHARE * len(cells)
    is_class = text_column.casefold() not in TEXT_COLUMN_NAMES and has_few_classes(cells)
    return len(value_columns) >= MIN_VALUE_COLUMNS and (is_remark or is_class)


def _read_texts(rows: Rows, column: str, value_columns: list[str]) -> RawData:
    if column.casefold() not in TEXT_COLUMN_NAMES and len(value_columns) > MIN_VALUE_COLUMNS:
        rows.notices.append(f"The input is the text in {column}. For the table's numbers, give --input {ALL_NUMBERS}.")
    rows.skip({row: "no text" for row, cell in enumerate(rows.columns[column]) if not cell})
    return rows.to_raw_data("text", rows.columns.pop(column).__getitem__)


def _read_embedded_pictures(rows: Rows, columns: list[str]) -> RawData:
    column = find_column(columns, ["image", "img"]) or columns[0]
    if len(columns) > 1:
        rows.notices.append(f"The pictures are those in {column}, of {short_list(columns)}. Choose with --input.")
    rows.skip(
        {row: "no picture" for row, content in enumerate(rows.pictures[column]) if content is None or not content.size}
    )
    pictures = rows.pictures[column]
    return rows.to_raw_data("picture", lambda row: pictures[row].tobytes())
