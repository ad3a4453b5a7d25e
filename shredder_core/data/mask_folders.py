"""Reading pictures whose segmentation masks lie in a folder beside theirs, as in `train/images` and `train/masks`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from shredder_core.data import images
from shredder_core.data.cells import MIN_SHARE, is_picture_name, mostly
from shredder_core.data.file_tree import FileTree
from shredder_core.data.mask_values import MaskFile, decode_mask
from shredder_core.data.parts import pop_parts
from shredder_core.data.raw import FOLDER_COLUMN, RawData, ReadOptions, part_in_name
from shredder_core.data.table_formats import parse_table, table_format
from shredder_core.errors import ShredderError, short_list

_PICTURE_FOLDER = re.compile(r"(images?|imgs?|jpegimages)")
_MASK_FOLDER = re.compile(r"(masks?|labels?|annotations?|segmentations?|segmentationclass|gt|groundtruth)")
_PART_WORD = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|[\W_]")
# A file's name may begin or end with a word that says which of the pair it is.
_ROLE_WORD = r"(masks?|seg|segmentation|gt|labels?|images?|img)"
_ROLE_AFFIX = re.compile(rf"^{_ROLE_WORD}[-_. ]|[-_. ]{_ROLE_WORD}$")
_MAX_PARTS = 3


class _Key(NamedTuple):
    """What a picture and its mask have in common."""

    above: tuple[str, ...]
    """The folders that hold the pair of folders."""
    part: str | None
    """The part that the pair's own names give, as `train_images` does."""
    below: tuple[str, ...]
    name: str


class MaskFolders:
    """The pictures and the masks of a tree. It is false unless a folder of each lies side by side."""

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree
        files = tree.files_ending_in(images.SUFFIXES)
        pictures, masks = _files_by_key(files, _PICTURE_FOLDER), _files_by_key(files, _MASK_FOLDER)
        shared = {key.above for key in pictures} & {key.above for key in masks}
        self._pictures = pictures if shared else {}
        self._masks = masks if shared else {}
        paired = {path for by_key in (pictures, masks) for paths in by_key.values() for path in paths}
        self._has_other_folders = any(
            path not in paired and len(path.parts) > len(above) + 1 and path.parts[: len(above)] == above
            for above in list(shared)[:_MAX_PARTS]
            for path in files
        )

    def __bool__(self) -> bool:
        return bool(self._pictures)

    def suggests_classes(self, options: ReadOptions) -> bool:
        """Say whether the data seems to be for classification, with class folders or a table of labels."""
        outer_folders = {tuple(name for name in key.above if not part_in_name(name)) for key in self._pictures}
        if len(outer_folders) > 1 or self._has_other_folders:
            return True
        columns = self._table_columns(list(self._pictures), options)
        pop_parts(columns, [str(paths[0]) for paths in self._pictures.values()], [])
        return not options.are_all_private(columns)

    def read(self, name: str, options: ReadOptions) -> RawData:
        """Pair each picture with its mask. A table that names the pictures may give private labels and the parts."""
        keys = [key for key in self._pictures if key in self._masks]
        if not keys:
            picture, mask = (next(iter(files.values()))[0] for files in (self._pictures, self._masks))
            raise ShredderError(
                f"No picture in {name} has a mask of its own name: there are {picture} and {mask}, for example. "
                "Give each mask its picture's name. If the two folders are classes, give --task classes."
            )
        for paths in (files[key] for key in keys for files in (self._pictures, self._masks)):
            if len(paths) > 1:
                raise ShredderError(f"It is not clear which of {short_list(list(map(str, paths)))} is meant. Keep one.")
        pictures, masks = ([files[key][0] for key in keys] for files in (self._pictures, self._masks))
        row_names = list(map(str, pictures))

        columns = self._table_columns(keys, options)
        notices: list[str] = []
        parts = pop_parts(columns, row_names, notices) or [_part_of(key) for key in keys]
        folders = ["/".join(name for name in (*key.above, *key.below) if not part_in_name(name)) for key in keys]
        if len(set(folders)) > 1:
            columns.setdefault(FOLDER_COLUMN, folders)

        def load_mask(row: int) -> MaskFile:
            size = np.shape(images.decode(self._tree.read(pictures[row]), row_names[row]))[:2]
            return decode_mask(self._tree.read(masks[row]), str(masks[row]), size)

        return RawData(
            kind="picture",
            load_input=lambda row: self._tree.read(pictures[row]),
            row_names=row_names,
            columns=columns,
            parts=parts,
            skipped=[
                *(f"{paths[0]} (no mask)" for key, paths in self._pictures.items() if key not in self._masks),
                *(f"{paths[0]} (no picture)" for key, paths in self._masks.items() if key not in self._pictures),
            ],
            notices=notices,
            load_mask=load_mask,
        )

    def _table_columns(self, keys: Sequence[_Key], options: ReadOptions) -> dict[str, list[str]]:
        """Return the columns of the CSV tables that name the pictures, with a cell for each of `keys`."""
        pictures = FileTree([self._pictures[key][0] for key in keys], [], self._tree.stored_file)
        rows = {path: row for row, path in enumerate(pictures.files)}
        columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(keys))
        for path in self._tree.files:
            if table_format(path.name) != "csv":
                continue
            table = parse_table(self._tree.stored_file(path), path.name, options.encoding).columns
            naming = [name for name, cells in table.items() if _mostly_names(pictures, cells)]
            labels = [
                name for name, cells in table.items() if name not in naming and not mostly(is_picture_name, cells)
            ]
            for line, cell in enumerate(table[naming[0]] if naming else ()):
                if picture := pictures.find(cell):
                    for name in labels:
                        columns[name][rows[picture]] = table[name][line]
        return dict(columns)


def _mostly_names(pictures: FileTree, cells: Sequence[str]) -> bool:
    named = {cell for cell in cells if pictures.has_name(cell)}
    return len(named) >= max(1, MIN_SHARE * min(len(cells), len(pictures.files)))


def _files_by_key(files: Sequence[PurePosixPath], folder_name: re.Pattern[str]) -> dict[_Key, list[PurePosixPath]]:
    """Find the files that lie under a folder of such a name, with no folder of the other kind between."""
    by_key = defaultdict(list)
    for path in files:
        folders = path.parent.parts
        plain_names = [_PART_WORD.sub("", folder.lower()) for folder in folders]
        roles = [
            depth
            for depth, name in enumerate(plain_names)
            if _PICTURE_FOLDER.fullmatch(name) or _MASK_FOLDER.fullmatch(name)
        ]
        if roles and folder_name.fullmatch(plain_names[depth := roles[-1]]):
            name = _ROLE_AFFIX.sub("", unicodedata.normalize("NFC", path.stem).casefold())
            by_key[_Key(folders[:depth], part_in_name(folders[depth]), folders[depth + 1 :], name)].append(path)
    return dict(by_key)


def _part_of(key: _Key) -> str:
    """Return the part that the innermost of a picture's folders names."""
    parts = [*map(part_in_name, key.above), key.part, *map(part_in_name, key.below)]
    return next(filter(None, reversed(parts)), "train")
