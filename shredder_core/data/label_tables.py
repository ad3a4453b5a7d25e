"""Reading tables in which one column holds texts or names pictures, and the others are labels."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from shredder_core.data import images
from shredder_core.data.file_tree import FileTree
from shredder_core.data.raw import RawData, first_part, pop_split_column
from shredder_core.data.tables import TEXT_COLUMN_NAMES, Table
from shredder_core.errors import ShredderError, quoted, short_list, unknown_name

Columns = Mapping[str, list[str]]
Tables = Mapping[PurePosixPath, Table]

# A column of any other name holds text if its first cells have this many spaces each, on average.
MIN_SPACES_PER_TEXT = 2
TEXT_SAMPLE_ROWS = 500
# A column names pictures if this share of its first cells do.
MIN_PICTURE_SHARE = 0.5
PICTURE_SAMPLE_ROWS = 200
MAX_PATH_LENGTH = 300


def read_label_tables(tables: Tables, open_tree: Callable[[], FileTree], input_column: str | None) -> RawData:
    """Read one table, or one for each part.

    Args:
        tables: The tables, by path.
        open_tree: Lists the files among which pictures are looked up. It is not called for a plain table of text.
        input_column: The column of inputs. By default it is worked out.
    """
    parts = _parts_from_file_names(tables)
    columns = _concatenate(tables)
    row_names = [f"line {number} of {path.name}" for path, table in tables.items() for number in table.line_numbers]

    chosen_column = None
    if input_column:
        chosen_column = _find_column(columns, [input_column.casefold()])
        if not chosen_column:
            raise unknown_name("column", input_column, columns)
    candidates = {chosen_column: columns[chosen_column]} if chosen_column else columns
    text_column = _find_text_column(candidates)
    may_name_pictures = find_picture_column(candidates, None) or not text_column
    tree = open_tree() if may_name_pictures else None
    picture_column = find_picture_column(candidates, tree) if tree else None

    input_column = picture_column or text_column or chosen_column
    if not input_column:
        raise ShredderError(
            f"No column names pictures or holds text. The columns are: {', '.join(columns)}. Choose one with --input."
        )
    cells = columns.pop(input_column)
    parts = parts or pop_split_column(columns, row_names)
    encodings = {str(path): table.encoding for path, table in tables.items()}
    if not (tree and picture_column):
        return RawData("text", cells.__getitem__, row_names, columns, parts, encodings=encodings)

    paths = _find_pictures(tree, cells, parts, picture_column)
    return RawData(
        kind="picture",
        load_input=lambda row: _read_picture(tree, paths[row]),
        row_names=[cell or row_name for cell, row_name in zip(cells, row_names, strict=True)],
        columns=columns,
        parts=parts or [_part_from_folders(path) for path in paths],
        encodings=encodings,
    )


def find_picture_column(columns: Columns, tree: FileTree | None) -> str | None:
    """Return the column whose cells end in a picture's suffix, or name files in `tree`, if there is one."""

    def share_with_suffix(cells: list[str]) -> float:
        return sum(cell.lower().endswith(images.SUFFIXES) and len(cell) < MAX_PATH_LENGTH for cell in cells) / len(
            cells
        )

    def share_in_tree(cells: list[str]) -> float:
        # Only distinct files count, since a label that happens to be a file's name repeats from row to row.
        share = len({path for cell in cells if (path := tree.find(cell))}) / len(cells) if tree else 0
        return share if share > MIN_PICTURE_SHARE else 0

    samples = {name: cells[:PICTURE_SAMPLE_ROWS] for name, cells in columns.items()}
    shares = {name: max(share_with_suffix(cells), share_in_tree(cells)) for name, cells in samples.items()}
    best = max(columns, key=lambda name: (shares[name], share_with_suffix(samples[name])))
    return best if shares[best] >= MIN_PICTURE_SHARE else None


def _find_text_column(columns: Columns) -> str | None:
    """Return the column that has a usual name for text, or else the one with the most words, if it has enough."""
    if named := _find_column(columns, TEXT_COLUMN_NAMES):
        return named
    samples = {name: cells[:TEXT_SAMPLE_ROWS] for name, cells in columns.items()}
    spaces = {name: sum(cell.count(" ") for cell in cells) for name, cells in samples.items()}
    best = max(spaces, key=spaces.__getitem__)
    return best if spaces[best] >= MIN_SPACES_PER_TEXT * len(samples[best]) else None


def _find_column(columns: Iterable[str], folded_names: Sequence[str]) -> str | None:
    """Return the column that has the first of these names, in any letter case."""
    by_folded_name = {column.casefold(): column for column in columns}
    return next((by_folded_name[name] for name in folded_names if name in by_folded_name), None)


def _parts_from_file_names(tables: Tables) -> list[str] | None:
    """Return each row's part, if there are several tables. Their paths must then name their parts."""
    if len(tables) == 1:
        return None
    parts = []
    for path, table in tables.items():
        part = first_part(reversed(re.split(r"[\W_]+", str(path))))
        if part is None:
            listing = short_list([str(path) for path in tables])
            raise ShredderError(f"There are several tables: {listing}. Keep one, or put train and test in their names.")
        parts += [part] * len(table.line_numbers)
    return parts


def _concatenate(tables: Tables) -> dict[str, list[str]]:
    """Join the tables' rows, matching columns in any letter case. A column that a table lacks is left empty."""
    names = {name.casefold(): name for table in tables.values() for name in table.columns}
    columns: dict[str, list[str]] = {name: [] for name in names.values()}
    for table in tables.values():
        by_folded_name = {name.casefold(): cells for name, cells in table.columns.items()}
        for folded_name, name in names.items():
            columns[name] += by_folded_name.get(folded_name, [""] * len(table.line_numbers))
    return columns


def _find_pictures(
    tree: FileTree, cells: list[str], parts: list[str] | None, column: str
) -> list[PurePosixPath | None]:
    """Return the file that each cell names, or None. Of several with that name, it is the one in the row's part."""
    paths = [tree.find(cell) for cell in cells]
    if parts:
        paths = [path or tree.find(f"{part}/{cell}") for path, part, cell in zip(paths, parts, cells, strict=True)]
    if not any(paths):
        raise ShredderError(
            f"None of the pictures in the column {column} was found, such as {quoted(cells[0])}. "
            "Give the folder or the zip that holds both the table and the pictures."
        )
    return paths


def _part_from_folders(path: PurePosixPath | None) -> str:
    """Return the part that the innermost of a picture's folders names, or train."""
    folders = path.parent.parts if path else ()
    return first_part(reversed(folders)) or "train"


def _read_picture(tree: FileTree, path: PurePosixPath | None) -> bytes:
    if path is None:
        raise FileNotFoundError
    return tree.read(path)
