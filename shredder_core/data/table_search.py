"""Finding, among all the files of a folder or an archive, the tables that hold its data."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from shredder_core.data.cells import find_column
from shredder_core.data.compression import plain_name
from shredder_core.data.file_tree import FileTree
from shredder_core.data.raw import LABEL_COLUMN_NAMES, ReadOptions
from shredder_core.data.table_formats import SUFFIXES_BY_FORMAT, parse_table, table_format
from shredder_core.data.table_rows import Tables, are_shards, table_part
from shredder_core.data.tables import OneColumnError, Table
from shredder_core.errors import ShredderError, short_list

DOCUMENTATION = re.compile(r"readme|licen[sc]e|notice|citation|dataset[_-]?(infos?|dict|metadata)\.json|state\.json")
SUBMISSION = re.compile(r"(sample|example|gender|random)[\W_]?(sub(?!set|ject)|solution)|^submission([\W\d_]|format)")
SPLIT_LIST = re.compile(r"(eval|train.?(val.?)?test).?(split|partition)", re.IGNORECASE)
# Text and JSON files are more often notes or settings. More of them than this are documents or captions.
MAX_LOOSE_TABLES = 12
LOOSE_FORMATS = ("json", "text")
# A smaller table cannot be the data, so those in another format are preferred.
MIN_USEFUL_ROWS = 100


@dataclass
class FoundTables:
    """The tables of one format that could be parsed, and why the others could not."""

    tables: dict[PurePosixPath, Table] = field(default_factory=dict)
    errors: dict[PurePosixPath, ShredderError] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return sum(len(table.line_numbers) for table in self.tables.values())


def table_paths(tree: FileTree, pictures: list[PurePosixPath]) -> list[PurePosixPath]:
    """Return the files that may be tables, without documentation and the files that describe single pictures."""
    stems = {path.stem for path in pictures}
    return [
        path
        for path in tree.files
        if (found := table_format(path.name))
        and not DOCUMENTATION.match(path.name.lower())
        and not (found in LOOSE_FORMATS and (path.stem in stems or plain_name(path.name).endswith("_boxes.txt")))
    ]


def parse_by_format(tree: FileTree, paths: list[PurePosixPath], options: ReadOptions) -> Iterator[FoundTables]:
    """Yield the tables of each format, in order of preference. A sample submission is no data, and is passed over."""
    by_format = defaultdict(list)
    for path in [path for path in paths if not SUBMISSION.search(path.name.lower())]:
        by_format[table_format(path.name)].append(path)
    for name in SUFFIXES_BY_FORMAT:
        group = by_format[name]
        if not group or (name in LOOSE_FORMATS and len(group) > MAX_LOOSE_TABLES):
            continue
        found = FoundTables()
        for path in group:
            try:
                found.tables[path] = parse_table(
                    tree.stored_file(path), path.name, options.encoding, unlabelled=options.unlabelled
                )
            except ShredderError as error:
                # A competition lists the inputs of its test part with no labels.
                if not (isinstance(error, OneColumnError) and table_part(path) == "test" and len(tree.files) > 1):
                    found.errors[path] = error
        yield found


def main_tables(tables: Tables, *, can_join: bool) -> Tables:
    """Return the tables whose rows are the data: those named after parts, or shards, or the only one.

    If they `can_join` others by the pictures that they name, the one with the labels is chosen among several.
    """
    with_part = {path: table for path, table in tables.items() if table_part(path) and not SPLIT_LIST.search(path.name)}
    parts = set(map(table_part, with_part))
    if len(with_part) == len(tables) or len(tables) == 1 or are_shards(list(tables)):
        return tables
    if "train" in parts:
        return with_part
    if not can_join:
        listing = short_list([str(path) for path in tables])
        raise ShredderError(f"There are several tables: {listing}. Keep one, or put train and test in their names.")

    def likelihood(path: PurePosixPath) -> tuple[bool, bool, int]:
        columns = tables[path].columns
        return bool(find_column(columns, LABEL_COLUMN_NAMES)), bool(re.search("attr|label", path.name)), len(columns)

    best = max(tables, key=likelihood)
    return {best: tables[best]}
