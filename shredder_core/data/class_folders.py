"""Reading pictures that are sorted into a folder per class: `CLASS/picture`, or `PART/CLASS/picture`."""

import re
from collections import Counter
from pathlib import PurePosixPath

from shredder_core.data.cells import MIN_SHARE, has_few_classes
from shredder_core.data.file_tree import FileTree
from shredder_core.data.folder_layout import FolderLayout, count_wrapper_folders
from shredder_core.data.picture_tables import find_picture_columns, find_pictures
from shredder_core.data.raw import CLASS_COLUMN, UNLABELLED_OFFER, RawData, first_part, parse_part, part_in_name
from shredder_core.data.table_rows import Tables
from shredder_core.errors import ShredderError, counted, short_list
from shredder_core.system import limits

Classes = dict[PurePosixPath, str]

LABEL_NAME = re.compile(r"class|label", re.IGNORECASE)
CLASS_AND_NUMBER = re.compile(r"([^\W\d][^\d.]*)[._-]\d+")
CAMERA_PREFIXES = ("img", "image", "dsc", "dscn", "dscf", "pxl", "photo", "frame", "scan", "screenshot")


def read_class_folders(tree: FileTree, pictures: list[PurePosixPath], layout: FolderLayout, listed: Classes) -> RawData:
    """Label each of the `pictures` by its folder, or else by the class that is `listed` for it."""
    limits.check_classes(len(layout.classes), "The data")
    class_of = listed | {path: folder.name for path, folder in layout.class_folders.items()}
    labelled = [path for path in pictures if path in class_of]
    # An empty folder is a class too, since the network may have an output for it.
    class_parents = {folder.parent for folder in layout.class_folders.values()}
    class_folders = {folder for folder in tree.folders if folder.parent in class_parents}
    class_order = sorted({folder.name for folder in class_folders} | set(listed.values()))

    picture_set = set(pictures)
    skipped = [f"{path} (in no class folder)" for path in pictures if path not in class_of]
    skipped += [
        f"{path} (not a picture)"
        for path in tree.files
        if path not in picture_set and not class_folders.isdisjoint(path.parents)
    ]
    notices = list(layout.notices)
    left_out = Counter(layout.parts[path] for path in pictures if path in layout.parts and path not in class_of)
    for part in sorted(left_out.keys() - {layout.parts.get(path) for path in labelled}):
        notices.append(f"The {part} part has no classes, so it was left out: {counted(left_out[part], 'picture')}.")
    return RawData(
        kind="picture",
        load_input=lambda row: tree.read(labelled[row]),
        row_names=[str(path) for path in labelled],
        columns={CLASS_COLUMN: [class_of[path] for path in labelled]},
        parts=[layout.parts.get(path, "train") for path in labelled] if layout.parts else None,
        class_orders={CLASS_COLUMN: class_order},
        skipped=skipped,
        notices=notices,
    )


def classes_from_tables(tables: Tables, tree: FileTree, layout: FolderLayout) -> Classes | None:
    """Return the classes of pictures that are in no class folder, as Tiny ImageNet lists those of `val/images`.

    The result is None if a table lists pictures in the class folders too, or lists none.
    """
    listed: Classes = {}
    by_key = {name.lstrip("0").casefold(): name for name in layout.classes}  # The folder of class 7 may be 00007.
    for source, table in tables.items():
        key = find_picture_columns(table.columns, tree)[0]
        paths = find_pictures(tree, table.columns[key], [source] * len(table.line_numbers), None)
        if not any(paths) or any(path in layout.class_folders for path in paths):
            return None
        columns = {
            name: [by_key.get(cell.lstrip("0").casefold(), "") if cell else "" for cell in cells]
            for name, cells in table.columns.items()
            if name != key
        }
        matching = [name for name, cells in columns.items() if sum(map(bool, cells)) >= MIN_SHARE * len(cells)]
        best = max(matching, key=lambda name: (bool(LABEL_NAME.search(name)), len(set(columns[name]))), default=None)
        if best and len(set(columns[best]) - {""}) > 1:
            listed |= {path: cell for path, cell in zip(paths, columns[best], strict=True) if path and cell}
    return listed


def read_loose_pictures(
    tree: FileTree, pictures: list[PurePosixPath], layout: FolderLayout, name: str
) -> RawData | None:
    """Label pictures by the .cls files beside them, as in a WebDataset, or by names such as `cat.12.jpg`."""
    files = set(tree.files_ending_in((".cls",)))
    source = "the .cls files beside them"
    listed = {
        path: tree.read(path.with_suffix(".cls")).decode(errors="replace").strip()
        for path in pictures
        if files and path.with_suffix(".cls") in files
    }
    if not listed and len(layout.classes) < 2:
        source = "their names"
        listed = _classes_from_names(pictures, layout)
    if not listed:
        if layout.class_folders:
            return None
        raise ShredderError(
            f"The pictures in {name} have no labels. Put them in a folder per class, or add a CSV table. "
            f"{UNLABELLED_OFFER}"
        )
    raw = read_class_folders(tree, pictures, FolderLayout({}, layout.parts, layout.notices), listed)
    raw.notices.append(f"The pictures' classes were taken from {source}: {short_list(raw.class_orders[CLASS_COLUMN])}.")
    return raw


def _classes_from_names(pictures: list[PurePosixPath], layout: FolderLayout) -> Classes:
    matches = {path: match[1] for path in pictures if (match := CLASS_AND_NUMBER.fullmatch(path.stem))}
    listed = {
        path: name for path, name in matches.items() if name.lower() not in CAMERA_PREFIXES and not parse_part(name)
    }
    training = [path for path in pictures if layout.parts.get(path, "train") == "train"]
    classes = [listed[path] for path in training if path in listed]
    return listed if len(classes) >= MIN_SHARE * len(training) and has_few_classes(classes) else {}


def read_unlabelled_pictures(tree: FileTree, pictures: list[PurePosixPath]) -> RawData:
    """Take every picture, wherever it lies. Folders may name parts, and others may serve as a private label."""
    top_depth = count_wrapper_folders(pictures)
    folders = [path.parts[top_depth:-1] for path in pictures]
    # Longer names, such as `seg_train`, are parts only if all the top folders are.
    top_parts = {nested[0]: part_in_name(nested[0]) for nested in folders if nested}
    if all(top_parts.values()) and len(set(top_parts.values())) > 1:
        folders = [(str(top_parts[nested[0]]), *nested[1:]) if nested else () for nested in folders]
    classes = [next((folder for folder in nested if not parse_part(folder)), "") for nested in folders]
    return RawData(
        kind="picture",
        load_input=lambda row: tree.read(pictures[row]),
        row_names=[str(path) for path in pictures],
        columns={CLASS_COLUMN: classes} if any(classes) else {},
        parts=[first_part(nested) or "train" for nested in folders],
    )
