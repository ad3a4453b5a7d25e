"""Working out what form a user's data has, and handing it to the reader for that form."""

from pathlib import Path, PurePosixPath

from shredder_core.data import images, tables
from shredder_core.data.arrays import read_arrays
from shredder_core.data.class_folders import read_class_folders, read_unlabelled_pictures
from shredder_core.data.file_tree import READ_ERRORS, FileTree, check_readable, folder_tree, read_file, zip_tree
from shredder_core.data.label_tables import find_picture_column, read_label_tables
from shredder_core.data.raw import RawData, parse_part
from shredder_core.errors import ShredderError, short_list
from shredder_core.system.files import DISK_FULL

ACCEPTED_FORMS = (
    "Give class folders of pictures, pictures with a CSV table of labels, an .npz, a CSV table of text, "
    "or a zip of any of these."
)
DOCUMENTATION_NAMES = ("readme", "license", "licence", "notice", "citation")
# Fewer pictures than this, beside an .npz or a table of text, are illustrations rather than the data.
MIN_PICTURES = 10
# More .txt files than this are documents or captions rather than tables.
MAX_TXT_TABLES = 2


def read_data(
    path: Path, input_column: str | None = None, encoding: str | None = None, *, unlabelled: bool = False
) -> RawData:
    """Read a folder, a zip archive, an .npz or a table.

    Args:
        path: Where the data is.
        input_column: The column or array that holds the inputs. By default it is worked out.
        encoding: The encoding of every table. By default it is guessed for each.
        unlabelled: Whether inputs that have no label are wanted too.

    Raises:
        ShredderError: If the data is damaged, too large, or in no form that Shredder reads.
    """
    name = path.name.lower()
    try:
        if path.is_dir():
            return _read_tree(folder_tree(path), path.name, input_column, encoding, unlabelled)
        if name.endswith(".zip"):
            return _read_tree(zip_tree(path), path.name, input_column, encoding, unlabelled)
        if name.endswith(".npz"):
            return read_arrays(check_readable(path), path.name, input_column)
        if name.endswith(tables.SUFFIXES):
            table = tables.read_table(read_file(path), path.name, encoding, unlabelled=unlabelled)
            return read_label_tables({PurePosixPath(path.name): table}, lambda: folder_tree(path.parent), input_column)
    except READ_ERRORS as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            raise
        raise ShredderError(f"Cannot read {path.name}: {error}. Check that it is whole and may be read.") from error
    raise ShredderError(f"{path.name} is not in a form that Shredder reads. {ACCEPTED_FORMS}")


def _read_tree(tree: FileTree, name: str, input_column: str | None, encoding: str | None, unlabelled: bool) -> RawData:
    """Read the data in a folder or an archive, which may hold other files as well."""
    pictures = tree.files_ending_in(images.SUFFIXES)
    npz_files = tree.files_ending_in((".npz",))
    if npz_files and len(pictures) < MIN_PICTURES:
        if len(npz_files) > 1:
            listing = short_list([str(path) for path in npz_files])
            raise ShredderError(f"{name} holds several .npz files: {listing}. Give one of them.")
        return read_arrays(tree.read(npz_files[0]), npz_files[0].name, input_column)

    all_tables: dict[PurePosixPath, tables.Table] = {}
    table_error = None
    for path in _table_paths(tree):
        try:
            all_tables[path] = tables.read_table(tree.read(path), path.name, encoding, unlabelled=unlabelled)
        except ShredderError as error:
            if not (pictures and ".txt" in path.suffixes):
                table_error = error
    picture_tables = {
        path: table
        for path, table in all_tables.items()
        if find_picture_column(table.columns, tree if pictures else None)
    }
    # A broken table is harmless only beside one that lists all the pictures, rather than one part of them.
    has_complete_table = bool(picture_tables) and parse_part(next(iter(picture_tables)).stem) is None
    if table_error and not has_complete_table:
        raise table_error

    if picture_tables:
        return read_label_tables(picture_tables, lambda: tree, input_column)
    if all_tables and len(pictures) < MIN_PICTURES:
        return read_label_tables(all_tables, lambda: tree, input_column)
    if pictures and unlabelled:
        return read_unlabelled_pictures(tree, pictures)
    if pictures:
        raw = read_class_folders(tree, pictures, name)
        raw.notices += [f"{path} names none of the pictures, so the folders give the labels." for path in all_tables]
        return raw
    raise ShredderError(f"{name} holds no pictures, table or .npz. {ACCEPTED_FORMS}")


def _table_paths(tree: FileTree) -> list[PurePosixPath]:
    """Return the files that may be tables. A .txt file is more often a note, so it counts only if nothing else does."""
    paths = [
        path for path in tree.files_ending_in(tables.SUFFIXES) if not path.name.lower().startswith(DOCUMENTATION_NAMES)
    ]
    if not_txt := [path for path in paths if ".txt" not in path.suffixes]:
        return not_txt
    return paths if len(paths) <= MAX_TXT_TABLES else []
