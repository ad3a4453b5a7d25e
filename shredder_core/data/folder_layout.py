"""Working out which of the folders above pictures are classes, which are parts, and which only wrap the others."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from shredder_core.data.raw import first_part, parse_part, part_in_name
from shredder_core.errors import ShredderError, short_list


@dataclass
class FolderLayout:
    """What the folders say of each picture."""

    class_folders: dict[PurePosixPath, PurePosixPath] = field(default_factory=dict)
    """The class folder of each picture that is in one."""
    parts: dict[PurePosixPath, str] = field(default_factory=dict)
    """The part of each picture that is in one."""
    notices: list[str] = field(default_factory=list)

    @property
    def classes(self) -> set[str]:
        return {folder.name for folder in self.class_folders.values()}


def find_layout(pictures: list[PurePosixPath], name: str) -> FolderLayout:
    """Return the layout of the `pictures`. `name` is what messages call their tree."""
    depth = count_wrapper_folders(pictures)
    by_folder = defaultdict(list)
    for path in pictures:
        if _is_in_folder(path, depth):
            by_folder[path.parts[depth]].append(path)
    part_of = _find_part_folders(by_folder, depth, name)
    if not part_of:
        class_folders = _class_folders(pictures, depth)
        # Each class may have its own folders for the parts.
        parts = {path: part for path in class_folders if (part := first_part(path.parts[depth + 1 : -1]))}
        return FolderLayout(class_folders, parts if len(parts) == len(class_folders) else {})

    layout = FolderLayout()
    training = [folder for folder, part in part_of.items() if part == "train"]
    trained_classes: set[str] = set()
    for folder in dict.fromkeys([*training, *part_of]):
        paths = by_folder[folder]
        layout.parts |= dict.fromkeys(paths, part_of[folder])
        class_depth = _class_depth(paths, depth + 1, trained_classes)
        classes = {found.casefold() for found in _folders_at(paths, class_depth)}
        # A lone folder that is no class of the train part, such as val/images, only holds the pictures.
        if (
            len(classes) > 1
            or classes & trained_classes
            or (classes and not _is_holder(classes, folder, trained_classes))
        ):
            layout.class_folders |= _class_folders(paths, class_depth)
        if folder in training:
            trained_classes |= classes & {found.casefold() for found in layout.classes}
    if not all(map(parse_part, part_of)):
        meanings = ", ".join(f"{folder} is {part}" for folder, part in part_of.items())
        layout.notices.append(f"Of the folders, it was assumed that {meanings}.")
    return layout


def count_wrapper_folders(pictures: list[PurePosixPath]) -> int:
    """Count the lone folders that wrap everything, as zipping a folder makes them. They are not classes."""
    depth = 0
    while len(_folders_at(pictures, depth)) == 1 and _folders_at(pictures, depth + 1):
        depth += 1
    return depth


def _is_holder(classes: set[str], part_folder: str, trained_classes: set[str]) -> bool:
    return len(trained_classes) > 1 or bool(classes & {"images", "img", "imgs", part_folder.casefold()})


def _is_in_folder(path: PurePosixPath, depth: int) -> bool:
    """Tell whether `path.parts[depth]` is a folder, and not the file itself."""
    return len(path.parts) > depth + 1


def _folders_at(pictures: list[PurePosixPath], depth: int) -> set[str]:
    return {path.parts[depth] for path in pictures if _is_in_folder(path, depth)}


def _class_folders(pictures: list[PurePosixPath], depth: int) -> dict[PurePosixPath, PurePosixPath]:
    # The pictures of a class share one path for their folder, since paths are slow to make.
    folders: dict[tuple[str, ...], PurePosixPath] = {}
    class_folders = {}
    for path in pictures:
        if _is_in_folder(path, depth):
            parts = path.parts[: depth + 1]
            if parts not in folders:
                folders[parts] = path.parent if len(path.parts) == depth + 2 else PurePosixPath(*parts)
            class_folders[path] = folders[parts]
    return class_folders


def _class_depth(pictures: list[PurePosixPath], depth: int, known_classes: set[str]) -> int:
    """Return the depth of one part's classes, below lone folders such as the second in `seg_train/seg_train`."""
    while len(folders := _folders_at(pictures, depth)) == 1 and _folders_at(pictures, depth + 1):
        if folders.pop().casefold() in known_classes:
            break
        depth += 1
    return depth


def _find_part_folders(by_folder: dict[str, list[PurePosixPath]], depth: int, name: str) -> dict[str, str]:
    """Return the part of each folder at `depth`, or nothing if those folders are classes."""
    part_of = {folder: part for folder in by_folder if (part := part_in_name(folder))}
    if not part_of:
        return {}
    inner = {folder: _folders_at(paths, _class_depth(paths, depth + 1, set())) for folder, paths in by_folder.items()}
    others = sorted(by_folder.keys() - part_of.keys())
    is_divided = "train" in part_of.values() and len(set(part_of.values())) > 1
    has_classes = any(len(inner[folder]) > 1 for folder in part_of)
    # Beside the parts there may be a folder of pictures to predict, which has no classes.
    if is_divided and has_classes and all(len(inner[folder]) < 2 for folder in others):
        return part_of
    # Without classes inside, the names must be alike, since `freight_train` and `test_tube` are classes.
    stems = {re.sub(r"train(ing)?|test(ing)?|val(id(ation)?)?|dev|[\W\d_]", "", folder.lower()) for folder in part_of}
    if is_divided and not others and len(stems - {""}) < 2:
        return part_of

    part_of = {folder: part for folder in by_folder if (part := parse_part(folder))}
    if not (part_of and any(inner.values())):
        return {}
    if others := sorted(by_folder.keys() - part_of.keys()):
        raise ShredderError(
            f"{name} has splits ({short_list(sorted(part_of))}) beside other folders of pictures "
            f"({short_list(others)}). Move those into a split, or away."
        )
    return part_of
