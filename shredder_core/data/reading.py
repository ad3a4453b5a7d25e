"""Working out what form a user's data has, and reading it."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath

from shredder_core.data import tables
from shredder_core.data.arrays import read_arrays
from shredder_core.data.images import SUFFIXES as PICTURES
from shredder_core.data.raw import CLASS, RawData, part_named, split_column
from shredder_core.data.tree import READ_ERRORS, FileTree, folder_tree, ordinary, read_file, zip_tree
from shredder_core.errors import ShredderError, quoted, short_list, unknown_name
from shredder_core.system.files import DISK_FULL

_FORMS = (
    "Give class folders of pictures, pictures with a CSV table of labels, an .npz, a CSV table of text, "
    "or a zip of any of these."
)
_TEXT = ("text", "body", "content", "message", "review", "sentence", "document", "comment")
_NOT_DATA = ("readme", "license", "licence", "notice", "citation")


def read(path: Path, input_column: str | None = None) -> RawData:
    name = path.name.lower()
    try:
        if path.is_dir():
            return _from_tree(folder_tree(path), path.name, input_column)
        if name.endswith(".zip"):
            return _from_tree(zip_tree(path), path.name, input_column)
        if name.endswith(".npz"):
            return read_arrays(ordinary(path), path.name, input_column)
        if name.endswith(tables.SUFFIXES):
            table = tables.read_table(read_file(path), path.name)
            return _from_tables({PurePosixPath(path.name): table}, lambda: folder_tree(path.parent), input_column)
    except READ_ERRORS as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            raise
        raise ShredderError(f"Cannot read {path.name}: {error}. Check that it is whole and may be read.") from error
    raise ShredderError(f"{path.name} is not in a form that Shredder reads. {_FORMS}")


def _from_tree(tree: FileTree, name: str, input_column: str | None) -> RawData:
    def having(suffixes: tuple[str, ...]) -> list[PurePosixPath]:
        return [path for path in tree.files if path.name.lower().endswith(suffixes)]

    pictures, arrays = having(PICTURES), having((".npz",))
    candidates = [path for path in having(tables.SUFFIXES) if not path.name.lower().startswith(_NOT_DATA)]
    # Beside pictures, .txt files are notes or captions far more often than they are the labels.
    sheets = [path for path in candidates if ".txt" not in path.suffixes] or candidates[: 2 * (len(candidates) < 3)]
    if arrays and len(pictures) < 10:
        if len(arrays) > 1:
            raise ShredderError(
                f"{name} holds several .npz files: {short_list(list(map(str, arrays)))}. Give one of them."
            )
        return read_arrays(tree.read(arrays[0]), arrays[0].name, input_column)
    found, refusal = {}, None
    for path in sheets:
        try:
            found[path] = tables.read_table(tree.read(path), path.name)
        except ShredderError as error:
            refusal = error if ".txt" not in path.suffixes or not pictures else refusal
    listing = {path: table for path, table in found.items() if _file_column(table, tree if pictures else None)}
    if refusal and not (listing and part_named(next(iter(listing)).stem) is None):
        raise refusal
    if listing or (found and len(pictures) < 10):
        return _from_tables(listing or found, lambda: tree, input_column)
    if pictures:
        raw = _from_folders(tree, pictures, name)
        raw.notices += [f"{path} names none of the pictures, so the folders give the labels." for path in found]
        return raw
    raise ShredderError(f"{name} holds no pictures, table or .npz. {_FORMS}")


def _from_folders(tree: FileTree, pictures: list[PurePosixPath], name: str) -> RawData:
    # Folders that wrap nearly everything, as zipping a folder makes them, are not classes.
    depth = 0
    while len(tops := {path.parts[depth] for path in pictures if len(path.parts) > depth + 1}) == 1:
        if not any(len(path.parts) > depth + 2 for path in pictures):
            break
        depth += 1
    split = bool(tops) and all(map(part_named, tops)) and any(len(path.parts) > depth + 2 for path in pictures)
    if not split and (splits := sorted(filter(part_named, tops))) and any(len(p.parts) > depth + 2 for p in pictures):
        raise ShredderError(
            f"{name} has splits ({short_list(splits)}) beside other folders of pictures "
            f"({short_list(sorted(tops - set(splits)))}). "
            "Move those into a split, or away."
        )
    level = depth + split
    rows = [path for path in pictures if len(path.parts) > level + 1]
    if not rows:
        raise ShredderError(
            f"The pictures in {name} have no labels. Put them in a folder per class, or add a CSV table."
        )
    labels = [path.parts[level] for path in rows]
    homes = {PurePosixPath(*path.parts[:level]) for path in rows}
    order = sorted({folder.name for folder in tree.folders if folder.parent in homes})
    raw = RawData(
        "picture", lambda row: tree.read(rows[row]), list(map(str, rows)), {CLASS: labels}, orders={CLASS: order}
    )
    raw.parts = [part_named(path.parts[depth]) or "train" for path in rows] if split else None
    raw.skipped = [f"{path} (in no class folder)" for path in pictures if len(path.parts) <= level + 1]
    listed = set(pictures)
    raw.skipped += [
        f"{path} (not a picture)" for path in tree.files if path not in listed and len(path.parts) > level + 1
    ]
    return raw


def _named(columns: Iterable[str], names: Sequence[str]) -> str | None:
    folded = {column.casefold(): column for column in columns}
    return next((folded[name] for name in names if name in folded), None)


def _file_column(table: tables.Table, tree: FileTree | None) -> str | None:
    def share(cells: list[str]) -> tuple[float, float]:
        start = cells[:200]
        named = sum(cell.lower().endswith(PICTURES) and len(cell) < 300 for cell in start) / len(start)
        # Names without a suffix count only if they differ from row to row, which labels do not.
        found = len({path for cell in start if (path := tree.find(cell))}) / len(start) if tree else 0
        return max(named, found if found > 0.5 else 0), named

    best = max(table.columns, key=lambda column: share(table.columns[column]))
    return best if share(table.columns[best])[0] >= 0.5 else None


def _joined(found: dict[PurePosixPath, tables.Table]) -> tuple[tables.Table, list[str], list[str] | None]:
    """One table, with each row's place and split. Several tables are the splits that their names say."""
    parts = {path: next(filter(None, map(part_named, re.split(r"[\W_]+", str(path))[::-1])), None) for path in found}
    if len(found) > 1 and None in parts.values():
        raise ShredderError(
            f"There are several tables: {short_list(list(map(str, found)))}. Keep one, or put train and test in their names."
        )
    titles = {title.casefold(): title for table in found.values() for title in table.columns}
    columns: dict[str, list[str]] = {title: [] for title in titles.values()}
    for table in found.values():
        own = {title.casefold(): cells for title, cells in table.columns.items()}
        for key, title in titles.items():
            columns[title] += own.get(key, [""] * len(table.lines))
    places = [f"line {line} of {path.name}" for path, table in found.items() for line in table.lines]
    splits = [parts[path] or "train" for path, table in found.items() for _ in table.lines]
    return tables.Table(columns, []), places, splits if len(found) > 1 else None


def _from_tables(
    found: dict[PurePosixPath, tables.Table], open_tree: Callable[[], FileTree], wanted: str | None
) -> RawData:
    table, places, parts = _joined(found)
    columns = table.columns
    if wanted and not _named(columns, [wanted.casefold()]):
        raise unknown_name("column", wanted, columns)
    chosen = _named(columns, [wanted.casefold()]) if wanted else None
    inputs = tables.Table({chosen: columns[chosen]}, []) if chosen else table
    wordy = max(inputs.columns, key=lambda column: sum(cell.count(" ") for cell in columns[column][:500]))
    has_words = sum(cell.count(" ") for cell in columns[wordy][:500]) >= 2 * len(columns[wordy][:500])
    text = _named(inputs.columns, _TEXT) or (wordy if has_words else None)
    tree = open_tree() if _file_column(inputs, None) or not text else None
    files = tree and _file_column(inputs, tree)
    if not (source := files or text or chosen):
        raise ShredderError(
            f"No column names pictures or holds text. The columns are: {', '.join(columns)}. Choose one with --input."
        )
    cells = columns.pop(source)
    raw = RawData("text", cells.__getitem__, places, columns, parts or split_column(columns, places))
    if tree and files:
        paths = [
            tree.find(cell) or (tree.find(f"{part}/{cell}") if part else None)
            for cell, part in zip(cells, raw.parts or [""] * len(cells), strict=True)
        ]
        if not any(paths):
            raise ShredderError(
                f"None of the pictures in the column {source} was found, such as {quoted(cells[0])}. "
                "Give the folder or the zip that holds both the table and the pictures."
            )
        raw.kind, raw.names = "picture", [cell or place for cell, place in zip(cells, places, strict=True)]
        raw.item = lambda row: _picture(tree, paths[row])
        if not raw.parts:
            folders = [path and next(filter(None, map(part_named, path.parts[-2::-1])), None) for path in paths]
            raw.parts = [str(part or "train") for part in folders]
    return raw


def _picture(tree: FileTree, path: PurePosixPath | None) -> bytes:
    if path is None:
        raise FileNotFoundError
    return tree.read(path)
