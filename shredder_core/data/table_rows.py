"""Putting the rows of several tables end to end, and leaving out those that are no data."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import PurePosixPath
from typing import Any

from shredder_core.data.raw import RawData, first_part, part_in_name
from shredder_core.data.summary_rows import find_summary_rows
from shredder_core.data.tables import Table
from shredder_core.errors import short_list
from shredder_core.spec.architectures import Kind

Tables = Mapping[PurePosixPath, Table]


@dataclass
class Rows:
    """The rows of one or more tables. The columns of text, pictures and arrays are as those of a `Table`."""

    columns: dict[str, list[str]]
    pictures: dict[str, list[Any]]
    arrays: dict[str, list[Any]]
    names: list[str]
    """What messages call each row."""
    sources: list[PurePosixPath]
    """The table that each row is from."""
    parts: list[str] | None
    has_header: bool
    class_orders: dict[str, list[str]]
    encodings: dict[str, str]
    notices: list[str]
    skipped: list[str] = field(default_factory=list)

    def skip(self, reasons: Mapping[int, str]) -> None:
        """Remove these rows, so that their cells do not become classes, and list each with its reason."""
        if not reasons:
            return
        self.skipped += [f"{self.names[row]} ({reason})" for row, reason in sorted(reasons.items())]
        kept = [row for row in range(len(self.names)) if row not in reasons]
        lists: list[list[Any]] = [*self.columns.values(), *self.pictures.values(), *self.arrays.values()]
        lists += [self.names, self.sources, self.parts or []]
        for values in lists:
            if values:
                values[:] = [values[row] for row in kept]

    def to_raw_data(self, kind: Kind, load_input: Callable[[int], Any], value_names: Sequence[str] = ()) -> RawData:
        """Return the data that these rows label."""
        return RawData(
            kind,
            load_input,
            self.names,
            self.columns,
            self.parts,
            class_orders=self.class_orders,
            skipped=self.skipped,
            notices=self.notices,
            encodings=self.encodings,
            value_names=value_names,
        )


def table_part(path: PurePosixPath) -> str | None:
    """Return the part that a table's name, or else one of its folders, gives."""
    return first_part(reversed(re.split(r"[\W_]+", str(path)))) or part_in_name(path.name)


def are_shards(paths: Sequence[PurePosixPath]) -> bool:
    """Tell whether tables are pieces of one, as `part-00001.parquet` or a `metadata.jsonl` in each folder are."""
    if all(path.name == paths[0].name and path.name.startswith("metadata.") for path in paths):
        return True
    patterns = {re.sub(r"\d+", "0", re.sub(r"-[\da-f-]{16,}", "", str(path))) for path in paths}
    return len(patterns) == 1 and all(
        re.search(r"(^|part|shard|chunk|batch)[\W_]*\d|\d{5}", path.name) for path in paths
    )


def concatenate(tables: Tables) -> Rows:
    """Join the tables' rows, matching columns in any letter case. A column that a table lacks is left empty."""
    sizes = [len(table.line_numbers) for table in tables.values()]
    sources = [path for path, size in zip(tables, sizes, strict=True) for _ in range(size)]
    part_of = {path: table_part(path) or "train" for path in tables}
    rows = Rows(
        columns=_join([table.columns for table in tables.values()], sizes, ""),
        pictures=_join([table.pictures for table in tables.values()], sizes, None),
        arrays=_join([table.arrays for table in tables.values()], sizes, None),
        names=[
            f"{table.row_noun} {number} of {path.name}"
            for path, table in tables.items()
            for number in table.line_numbers
        ],
        sources=sources,
        parts=[part_of[path] for path in sources] if len(set(part_of.values())) > 1 else None,
        has_header=all(table.has_header for table in tables.values()),
        class_orders={},
        encodings={str(path): table.encoding for path, table in tables.items() if table.encoding},
        notices=[notice for table in tables.values() for notice in table.notices],
    )
    rows.class_orders = _join_class_orders(tables, rows.columns)
    for part in dict.fromkeys(part_of.values()):
        paths = [path for path in tables if part_of[path] == part]
        if len(paths) > 1 and not are_shards(paths):
            rows.notices.append(f"The {part} part has all the rows of {short_list([str(path) for path in paths])}.")

    starts = accumulate(sizes, initial=0)
    rows.skip(
        {
            start + row: "a row of totals"
            for start, table in zip(starts, tables.values(), strict=False)
            for row in find_summary_rows(table)
        }
    )
    return rows


def _join(tables: list[dict[str, list[Any]]], sizes: list[int], empty: Any) -> dict[str, list[Any]]:
    names = {name.casefold(): name for table in tables for name in table}
    columns: dict[str, list[Any]] = {name: [] for name in names.values()}
    for table, size in zip(tables, sizes, strict=True):
        by_folded_name = {name.casefold(): cells for name, cells in table.items()}
        for folded_name, name in names.items():
            columns[name] += by_folded_name.get(folded_name) or [empty] * size
    return columns


def _join_class_orders(tables: Tables, columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """Order each column's classes as the first table does, then as the rows do, and then as the other tables do."""
    orders: dict[str, dict[str, None]] = {}
    for table in tables.values():
        for column, classes in table.class_orders.items():
            if column not in orders:
                orders[column] = dict.fromkeys([*classes, *filter(None, columns.get(column, ()))])
            orders[column] |= dict.fromkeys(classes)
    return {column: list(order) for column, order in orders.items()}
