"""Reading JSON Lines, or a JSON list of objects, as a table with a column for each key."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from shredder_core.data.cells import is_picture_name
from shredder_core.data.compression import plain_name
from shredder_core.data.decoding import decode_text
from shredder_core.data.tables import Table
from shredder_core.errors import ShredderError
from shredder_core.system import limits

SPACES = " \t\r\n\ufeff\x1a"


def check_first_record(start: str, name: str) -> None:
    """Refuse a table whose first row has too many columns, if that row lies within the text's `start`."""
    # In a .json file, the outermost object may be the whole table. A list of rows may be one of its values.
    is_document = plain_name(name).endswith(".json")
    opening = re.match(r'\s*(\{\s*"\w+"\s*:\s*)?\[\s*(?=\{)' if is_document else r"[\s\[]*(?=\{)", start)
    if opening:
        with suppress(RecursionError, ValueError):  # Reading the whole table will explain what is wrong.
            record, _ = json.JSONDecoder().raw_decode(start, opening.end())
            limits.check(_count_columns(record), limits.MAX_COLUMNS, name, "columns")


def _count_columns(value: Any) -> int:
    return sum(map(_count_columns, value.values())) if isinstance(value, dict) else 1


def read_json_table(content: bytes, name: str, encoding: str | None = None) -> Table:
    """Parse the file called `name`. A nested key's column is called `outer.inner`."""
    decoded = decode_text(content, name, encoding)
    try:
        values = list(_parse_values(decoded.text))
        is_one_document = len(values) == 1 and (isinstance(values[0][1], list) or plain_name(name).endswith(".json"))
        if is_one_document:
            values = list(enumerate(_records_of(values[0][1]), 1))
        row_noun = "row" if is_one_document else "line"
        records = [dict(_flatten(value)) if isinstance(value, dict) else None for _, value in values]
    except json.JSONDecodeError as error:
        raise ShredderError(f"Line {error.lineno} of {name} is not valid JSON ({error.msg}). Correct it.") from error
    except (RecursionError, ValueError) as error:
        raise ShredderError(f"{name} cannot be read as JSON ({error}). Give one flat object for each row.") from error
    if None in records:
        place = f"{row_noun.capitalize()} {values[records.index(None)][0]} of {name}"
        raise ShredderError(f'{place} is not a JSON object. Write each row like {{"text": "Fine", "label": 1}}.')
    keys = dict.fromkeys(key for record in records for key in record or ())
    if not keys:
        raise ShredderError(f"{name} has no rows. Give one JSON object on each line, or a list of objects.")
    limits.check(len(keys), limits.MAX_COLUMNS, name, "columns")
    limits.check(len(keys) * len(records), limits.MAX_CELLS, name, "cells")

    table = Table({}, [number for number, _ in values], decoded.encoding, row_noun)
    for key in keys:
        add_column(table, key, [(record or {}).get(key) for record in records])
    return table


def add_column(table: Table, name: str, values: list[Any]) -> None:
    """Add a column of JSON-like values, as arrays if they are lists of numbers and otherwise as text."""
    lists = [value for value in values if value is not None]
    if (
        lists
        and all(map(_is_number_list, lists))
        and any(len(value) > 1 or isinstance(value[0], list) for value in lists)
    ):
        table.arrays[name] = values
    else:
        table.columns[name] = [_to_cell(value) for value in values]


def _is_number_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and (isinstance(value[0], int | float) or _is_number_list(value[0]))


def _to_cell(value: Any) -> str:
    """Return a value as a CSV file would hold it. A list, such as one of words, has spaces between its items."""
    if isinstance(value, list):
        return " ".join(map(_to_cell, value))
    # JSON can spell half of a surrogate pair, which could not be printed or stored.
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def _parse_values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value in a text, with the line on which it starts. A value may span several lines."""
    decoder = json.JSONDecoder()
    line_number = 1
    counted_to = position = 0
    while position < len(text):
        if text[position] in SPACES:
            position += 1
            continue
        line_number += text.count("\n", counted_to, position)
        counted_to = position
        value, position = decoder.raw_decode(text, position)
        yield line_number, value


def _records_of(document: Any) -> list[Any]:
    """Return the rows of a list, of an object that wraps one list of objects, or of an object keyed by pictures."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else []
    if all(map(is_picture_name, document)):
        return [
            {"file": key} | (value if isinstance(value, dict) else {"label": value}) for key, value in document.items()
        ]
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    return lists[0] if len(lists) == 1 else []


def _flatten(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield _to_cell(prefix + key), value
