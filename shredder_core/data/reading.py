"""Working out what form a user's data has, and handing it to the reader for that form."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from shredder_core.data import images, tar_archives
from shredder_core.data.arrays import read_arrays
from shredder_core.data.cells import is_number, mostly
from shredder_core.data.class_folders import (
    classes_from_tables,
    read_class_folders,
    read_loose_pictures,
    read_unlabelled_pictures,
)
from shredder_core.data.file_tree import READ_ERRORS, FileTree, folder_tree, zip_tree
from shredder_core.data.folder_layout import FolderLayout, find_layout
from shredder_core.data.label_tables import read_label_tables
from shredder_core.data.mask_folders import MaskFolders
from shredder_core.data.mask_values import MASKS_OFFER, READ_FOR_CLASSES
from shredder_core.data.parts import clear_withheld_labels
from shredder_core.data.picture_tables import find_picture_columns, without_other_files
from shredder_core.data.raw import CLASS_COLUMN, RawData, ReadOptions, parse_part
from shredder_core.data.stored_file import StoredFile, check_readable
from shredder_core.data.table_formats import parse_table, table_format
from shredder_core.data.table_rows import Tables, table_part
from shredder_core.data.table_search import (
    LOOSE_FORMATS,
    MIN_USEFUL_ROWS,
    FoundTables,
    main_tables,
    parse_by_format,
    table_paths,
)
from shredder_core.data.tables import Table
from shredder_core.errors import ShredderError, short_list
from shredder_core.system.files import DISK_FULL

ACCEPTED_FORMS = (
    "Give class folders of pictures, pictures with a table of labels or a folder of masks, an .npz, a table of text "
    "or numbers (CSV, JSON Lines or Parquet), or a zip or tar archive of any of these."
)
ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", *tar_archives.SUFFIXES)
# These may hold labels, but are never read.
UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".mat", ".arrow", ".feather", ".pkl", *ARCHIVE_SUFFIXES)
# Fewer pictures than this, beside an .npz or a table of text, are illustrations rather than the data.
MIN_PICTURES = 10


def read_data(
    path: Path,
    input_column: str | None = None,
    encoding: str | None = None,
    *,
    unlabelled: bool = False,
    public: str | None = None,
    private: Sequence[str] = (),
    task: str | None = None,
) -> RawData:
    """Read a folder, a zip or tar archive, an .npz or a table.

    Args:
        path: Where the data is.
        input_column: The column or array that holds the inputs. By default it is worked out.
        encoding: The encoding of every table. By default it is guessed for each.
        unlabelled: Whether inputs that have no label are wanted too.
        public: The public label's column, if the user named it. A table's labels are kept out of its inputs.
        private: The private labels' columns.
        task: The task, if the user named it. Data that has both masks and labels is read for its labels by default.

    Raises:
        ShredderError: If the data is damaged, too large, or in no form that Shredder reads.
    """
    options = ReadOptions(input_column, encoding, unlabelled, public, private, task)
    try:
        raw = _read_path(path, options)
    except READ_ERRORS as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            raise
        raise ShredderError(f"Cannot read {path.name}: {error}. Check that it is whole and may be read.") from error
    if options.asks_for_masks and raw.load_mask is None:
        raise ShredderError(
            f"{path.name} has no masks. Put a folder masks beside a folder images, or an array masks in an .npz."
        )
    if raw.load_mask is None:
        clear_withheld_labels(raw, public)
    return raw


def _read_path(path: Path, options: ReadOptions) -> RawData:
    name = path.name.lower()
    if path.is_dir():
        return _read_tree(folder_tree(path), path.name, options)
    if name.endswith(".zip"):
        return _read_tree(zip_tree(path), path.name, options)
    if name.endswith(tar_archives.SUFFIXES):
        return _read_tree(tar_archives.tar_tree(path), path.name, options)
    if name.endswith(".npz"):
        return read_arrays(check_readable(path), path.name, options)
    if table_format(name):
        table = parse_table(StoredFile.at(path), path.name, options.encoding, unlabelled=options.unlabelled)
        return read_label_tables(
            {PurePosixPath(path.name): table}, lambda: without_other_files(folder_tree(path.parent)), options
        )
    raise ShredderError(f"{path.name} is not in a form that Shredder reads. {ACCEPTED_FORMS}")


def _read_tree(tree: FileTree, name: str, options: ReadOptions) -> RawData:
    """Read the data in a folder or an archive, which may hold other files as well."""
    masks = MaskFolders(tree) if options.allows_masks else None
    if masks and (options.asks_for_masks or not masks.suggests_classes(options)):
        return masks.read(name, options)
    if not masks:
        return _read_labelled_tree(tree, name, options)
    try:
        raw = _read_labelled_tree(tree, name, options)
    except ShredderError as error:
        raise ShredderError(f"{error} {MASKS_OFFER}") from error
    raw.notices.append(READ_FOR_CLASSES)
    return raw


def _read_labelled_tree(tree: FileTree, name: str, options: ReadOptions) -> RawData:
    pictures = tree.files_ending_in(images.SUFFIXES)
    has_pictures = len(pictures) >= MIN_PICTURES
    npz_files = tree.files_ending_in((".npz",))
    if npz_files and not has_pictures:
        if len(npz_files) > 1:
            listing = short_list([str(path) for path in npz_files])
            raise ShredderError(f"{name} holds several .npz files: {listing}. Give one of them.")
        return read_arrays(tree.read(npz_files[0]), npz_files[0].name, options)

    picture_tree = without_other_files(tree)
    paths = table_paths(tree, pictures)
    others: list[FoundTables] = []
    for found in parse_by_format(tree, paths, options):
        listing_pictures = {
            path: table
            for path, table in found.tables.items()
            if _lists_pictures(path, table, picture_tree if pictures else None)
        }
        # A broken table is harmless only beside one that lists all the pictures, rather than one part of them.
        if not listing_pictures or parse_part(next(iter(listing_pictures)).stem):
            _raise_first_error(found, beside_pictures=bool(pictures))
        if listing_pictures:
            raw = _read_listed_pictures(tree, picture_tree, listing_pictures, name, options)
            return _note_unread(raw, tree, paths, listing_pictures)
        others.append(found)
        if not has_pictures and found.row_count >= MIN_USEFUL_ROWS:
            break

    if with_rows := [found for found in others if found.tables and not has_pictures]:
        found = with_rows[-1] if with_rows[-1].row_count >= MIN_USEFUL_ROWS else with_rows[0]
        tables = main_tables(found.tables, can_join=False)
        return _note_unread(read_label_tables(tables, lambda: picture_tree, options), tree, paths, tables)
    if pictures:
        return _read_sorted_pictures(tree, pictures, paths, others, name, options)
    if errors := [error for found in others for error in found.errors.values()]:
        raise errors[0]
    if archives := tree.files_ending_in(ARCHIVE_SUFFIXES):
        raise ShredderError(f"{name} holds archives: {short_list(list(map(str, archives)))}. Unpack them, or give one.")
    raise ShredderError(f"{name} holds no pictures, table or .npz. {ACCEPTED_FORMS}")


def _lists_pictures(path: PurePosixPath, table: Table, tree: FileTree | None) -> bool:
    """Tell whether a table names the pictures. Other formats than CSV need more evidence, since logs are in them."""
    columns = [] if table.pictures else find_picture_columns(table.columns, tree)
    if not columns or table.is_csv or table_format(path.name) == "csv":
        return bool(columns)
    cells = table.columns[columns[0]]
    counts_steps = mostly(is_number, cells) and not re.search("id|name|file|im|column", columns[0].lower())
    return tree is not None and not counts_steps and any(map(tree.has_name, cells))


def _raise_first_error(found: FoundTables, *, beside_pictures: bool) -> None:
    """Raise the error of a table that was surely meant as data. Text and JSON files are often something else."""
    for path, error in found.errors.items():
        is_loose = table_format(path.name) in LOOSE_FORMATS
        if not is_loose or (table_part(path) and found.tables and not beside_pictures):
            raise error


def _read_listed_pictures(
    tree: FileTree, picture_tree: FileTree, tables: Tables, name: str, options: ReadOptions
) -> RawData:
    """Read pictures that tables list. Tables may also only complete what class folders say."""
    pictures = tree.files_ending_in(images.SUFFIXES)
    try:
        layout = find_layout(pictures, name)
    except ShredderError:  # Pictures that a table lists may lie in any folders.
        layout = FolderLayout()
    if len(layout.classes) > 1 and not options.unlabelled:
        listed = classes_from_tables(tables, picture_tree, layout) if layout.parts else None
        if listed is not None or _are_side_notes(tables, len(layout.class_folders)):
            raw = read_class_folders(tree, pictures, layout, listed or {})
            names = short_list(list(map(str, tables)))
            raw.notices.append(
                f"Pictures outside the class folders have their classes from {names}."
                if listed
                else f"The folders give the labels, since few or none of their pictures are in {names}."
            )
            return raw
    main = main_tables(tables, can_join=True)
    extras = {path: table for path, table in tables.items() if path not in main}
    return read_label_tables(main, lambda: picture_tree, options, extras)


def _are_side_notes(tables: Tables, picture_count: int) -> bool:
    """Tell whether tables only remark on some pictures, as a list of a network's mistakes does."""
    is_meant = any(
        table.is_csv or re.search("metadata|label|attr", path.name.lower()) for path, table in tables.items()
    )
    return not is_meant and sum(len(table.line_numbers) for table in tables.values()) < picture_count / 2


def _read_sorted_pictures(
    tree: FileTree,
    pictures: list[PurePosixPath],
    paths: list[PurePosixPath],
    others: list[FoundTables],
    name: str,
    options: ReadOptions,
) -> RawData:
    """Read pictures that no table lists. The tables at `paths` were parsed into `others`, or were too many to try."""
    if options.unlabelled:
        return read_unlabelled_pictures(tree, pictures)
    layout = find_layout(pictures, name)
    errors = {path: error for found in others for path, error in found.errors.items()}
    try:
        raw = read_loose_pictures(tree, pictures, layout, name) or read_class_folders(tree, pictures, layout, {})
    except ShredderError as error:
        raise ShredderError(" ".join(map(str, [error, *errors.values()]))) from error
    if len(layout.classes) == 1 and errors and len(raw.class_orders[CLASS_COLUMN]) < 2:
        raise next(iter(errors.values()))
    parsed = [path for found in others for path in found.tables]
    raw.notices += [f"{path} names none of the pictures, so the folders give the labels." for path in parsed]
    return _note_unread(raw, tree, paths, parsed)


def _note_unread(raw: RawData, tree: FileTree, paths: list[PurePosixPath], read: Iterable[PurePosixPath]) -> RawData:
    """Tell the user of the files that may hold labels, and were not read."""
    if unread := sorted({*paths, *tree.files_ending_in(UNREAD_SUFFIXES)}.difference(read)):
        raw.notices.append(f"Not read as data or labels: {short_list(list(map(str, unread)))}.")
    return raw
