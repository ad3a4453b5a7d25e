"""Reading tables in which one column names picture files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from shredder_core.data.cells import find_column, is_mostly_distinct, is_picture_name, mostly
from shredder_core.data.file_tree import FileTree
from shredder_core.data.raw import CLASS_COLUMN, FOLDER_COLUMN, LABEL_COLUMN_NAMES, RawData, first_part, part_in_name
from shredder_core.data.summary_rows import SUMMARY
from shredder_core.data.table_rows import Rows, Tables, table_part
from shredder_core.errors import ShredderError, counted, quoted, short_list

Columns = Mapping[str, list[str]]
Paths = list[PurePosixPath | None]

# A column names pictures if this share of its first cells do.
MIN_PICTURE_SHARE = 0.5
PICTURE_SAMPLE_ROWS = 200
PICTURE_COLUMN = re.compile(r"file|path|ima?ge?|picture|photo", re.IGNORECASE)
SECONDARY_COLUMN = re.compile(r"mask|seg|thumb|depth|annot", re.IGNORECASE)
OTHER_SUFFIXES = (".txt", ".json", ".xml", ".csv", ".cls", ".mat", ".npy", ".wav", ".mp3", ".py", ".md", ".parquet")


class _Evidence(NamedTuple):
    """How sure it is that a column names the pictures. The larger of two is the better."""

    names_files: bool
    is_primary: bool
    is_named_so: bool
    share: float
    share_with_suffix: float


def without_other_files(tree: FileTree) -> FileTree:
    """Return the tree without the files that are surely no pictures, which often have the pictures' stems."""
    return replace(tree, files=[path for path in tree.files if not path.name.lower().endswith(OTHER_SUFFIXES)])


def find_picture_columns(columns: Columns, tree: FileTree | None) -> list[str]:
    """Return the columns whose cells end in a picture's suffix or name files in `tree`, the likeliest first."""
    evidence = {name: _weigh(name, cells[:PICTURE_SAMPLE_ROWS], tree) for name, cells in columns.items()}
    found = [name for name, each in evidence.items() if each.names_files or each.share_with_suffix >= MIN_PICTURE_SHARE]
    return sorted(found, key=evidence.__getitem__, reverse=True)


def _weigh(name: str, cells: list[str], tree: FileTree | None) -> _Evidence:
    count = max(1, len(cells))
    share_with_suffix = sum(map(is_picture_name, cells)) / count
    has_suffixes = share_with_suffix >= MIN_PICTURE_SHARE
    # Only distinct files count, since a label that happens to be a file's name repeats from row to row.
    share = sum(map(tree.has_name, set(cells))) / count if tree else 0
    return _Evidence(
        names_files=share > (0 if has_suffixes else MIN_PICTURE_SHARE),
        is_primary=not SECONDARY_COLUMN.search(name),
        is_named_so=has_suffixes or bool(PICTURE_COLUMN.search(name)),
        share=share,
        share_with_suffix=share_with_suffix,
    )


def find_pictures(tree: FileTree, cells: list[str], sources: list[PurePosixPath], parts: list[str] | None) -> Paths:
    """Return the file that each cell names, or None. Of several, it is the one in the row's part or by its table."""

    @cache
    def tree_of(part: str | None) -> FileTree:
        return replace(tree, files=[path for path in tree.files if part and _innermost_part(path) == part])

    find = cache(tree.find)  # A name that many files have is slow to look up, and comes in as many rows.
    part_of = {source: table_part(source) for source in set(sources)}
    paths = []
    for row, (cell, source) in enumerate(zip(cells, sources, strict=True)):
        part = parts[row] if parts else part_of[source]
        path = find(cell)
        if not path and tree.has_name(cell):
            path = tree.find(f"{part}/{cell}") or tree_of(part).find(cell) or tree.find(f"{source.parent}/{cell}")
        paths.append(path)
    return paths


def read_picture_rows(rows: Rows, candidates: Sequence[str], tree: FileTree, *, is_csv: bool) -> RawData:
    """Take the pictures that the first of the `candidates` names as the inputs.

    Args:
        rows: The labels.
        candidates: The columns that may name the pictures, the likeliest first.
        tree: The files among which the pictures are looked up.
        is_csv: Whether the rows are from CSV files with headers.
    """
    column = candidates[0]
    cells = rows.columns[column]
    paths = find_pictures(tree, cells, rows.sources, rows.parts)
    if not any(paths):
        if cells and tree.has_name(cells[0]) and "/" not in cells[0].replace("\\", "/"):
            raise ShredderError(
                f"Several files are called {quoted(cells[0])}. Give their folders in the column {column}."
            )
        raise ShredderError(
            f"None of the pictures in the column {column} was found, such as {quoted(''.join(cells[:1]))}. "
            "Give the folder or the archive that holds both the table and the pictures, or choose another --input."
        )
    for other in candidates[1:]:
        found = [tree.find(cell) for cell in rows.columns[other][:PICTURE_SAMPLE_ROWS]]
        if any(path not in (None, chosen) for path, chosen in zip(found, paths, strict=False)):
            rows.notices.append(
                f"The pictures are those in {column}, though {other} names some too. Choose with --input."
            )

    has_suffixes = mostly(is_picture_name, cells)
    no_pictures = {
        row: "names no picture"
        for row, (cell, path) in enumerate(zip(cells, paths, strict=True))
        if not path and (not cell or SUMMARY.fullmatch(cell) or (has_suffixes and not is_picture_name(cell)))
    }
    rows.skip(no_pictures)
    paths = [path for row, path in enumerate(paths) if row not in no_pictures]
    rows.names = rows.columns.pop(column)
    rows.parts = rows.parts or _parts_from_folders(paths)
    _add_folders(rows, paths, is_csv)

    def read(row: int) -> bytes:
        if (path := paths[row]) is None:
            raise FileNotFoundError
        return tree.read(path)

    return rows.to_raw_data("picture", read)


def add_columns(rows: Rows, column: str, tree: FileTree, extras: Tables) -> None:
    """Add the columns of other tables about the pictures that `column` names, as CelebA's identities and splits are."""
    paths = find_pictures(tree, rows.columns[column], rows.sources, rows.parts)
    for source, table in extras.items():
        key = find_picture_columns(table.columns, tree)[0]
        listed = find_pictures(tree, table.columns[key], [source] * len(table.line_numbers), None)
        row_of = {path: row for row, path in enumerate(listed) if path}
        columns = {name: cells for name, cells in table.columns.items() if name != key}
        if not table.has_header:
            stem = source.name.partition(".")[0]
            word = re.search("partition|split|identity|label", stem.lower())
            names = [word[0] if word else stem] if len(columns) == 1 else [f"{stem}.{name}" for name in columns]
            columns = dict(zip(names, columns.values(), strict=True))
        if not any(path in row_of for path in paths) or len(row_of) < sum(map(bool, listed)):
            rows.notices.append(f"{source} was not read, since it does not have one row for each of the same pictures.")
            continue
        if find_column(rows.columns, columns):
            listing = short_list([*map(str, dict.fromkeys(rows.sources)), str(source)])
            raise ShredderError(f"There are several tables: {listing}. Keep one, or put train and test in their names.")
        for name, cells in columns.items():
            rows.columns[name] = [cells[row_of[path]] if path in row_of else "" for path in paths]
        rows.notices.append(f"{source} gives {short_list(list(columns))}.")
        if table.encoding:
            rows.encodings[str(source)] = table.encoding


def _innermost_part(path: PurePosixPath) -> str | None:
    return next(filter(None, map(part_in_name, reversed(path.parent.parts))), None)


def _parts_from_folders(paths: Paths) -> list[str]:
    """Return the part that each picture's folders name, or train. Longer names count only if all pictures have one."""
    parts = [first_part(reversed(path.parent.parts)) if path else None for path in paths]
    if not any(parts) and all(_innermost_part(path) for path in paths if path):
        parts = [_innermost_part(path) if path else None for path in paths]
    return [part or "train" for part in parts]


def _add_folders(rows: Rows, paths: Paths, is_csv: bool) -> None:
    """Offer the pictures' folders as a label. They are the classes if the table has none, or only numbers them."""
    folders = [path.parent.name if path else "" for path in paths]
    names = sorted(set(folders) - {""})
    if len(names) < 2 or all(map(part_in_name, names)) or find_column(rows.columns, [CLASS_COLUMN, FOLDER_COLUMN]):
        return
    labels = [name for name, cells in rows.columns.items() if not is_mostly_distinct(cells) and len(set(cells)) > 1]
    usual = find_column(rows.columns, LABEL_COLUMN_NAMES)
    public = usual or (labels[0] if len(labels) == 1 else None)
    agrees = False
    if public:
        pairs = {(folder, cell) for folder, cell in zip(folders, rows.columns[public], strict=True) if folder}
        agrees = len(pairs) == len(names) == len({cell for _, cell in pairs})
    if not rows.columns or (not is_csv and (agrees or not (labels or usual))):
        rows.columns[CLASS_COLUMN] = folders
        rows.class_orders[CLASS_COLUMN] = names
    elif not agrees:
        rows.columns[FOLDER_COLUMN] = folders
        if not (is_csv or usual):
            rows.notices.append(
                f"The table gives the labels, and not the {counted(len(names), 'folder')}. "
                f"To use those, choose {FOLDER_COLUMN} with --public."
            )
