"""Reading pictures that are sorted into a folder per class: `CLASS/picture`, or `PART/CLASS/picture`."""

from pathlib import PurePosixPath

from shredder_core.data.file_tree import FileTree
from shredder_core.data.raw import CLASS_COLUMN, UNLABELLED_OFFER, RawData, first_part, parse_part
from shredder_core.errors import ShredderError, short_list


def read_class_folders(tree: FileTree, pictures: list[PurePosixPath], name: str) -> RawData:
    """Label each of the `pictures` by its folder. `name` is what messages call the tree."""
    top_depth = _count_wrapper_folders(pictures)
    has_parts = _has_part_folders(pictures, top_depth, name)
    class_depth = top_depth + 1 if has_parts else top_depth

    labelled = [path for path in pictures if _is_in_folder(path, class_depth)]
    if not labelled:
        raise ShredderError(
            f"The pictures in {name} have no labels. Put them in a folder per class, or add a CSV table. "
            f"{UNLABELLED_OFFER}"
        )
    # An empty folder is a class too, since the network may have an output for it.
    class_parents = {PurePosixPath(*path.parts[:class_depth]) for path in labelled}
    class_order = sorted({folder.name for folder in tree.folders if folder.parent in class_parents})

    picture_set = set(pictures)
    skipped = [f"{path} (in no class folder)" for path in pictures if not _is_in_folder(path, class_depth)]
    skipped += [
        f"{path} (not a picture)" for path in tree.files if _is_in_folder(path, class_depth) and path not in picture_set
    ]
    return RawData(
        kind="picture",
        load_input=lambda row: tree.read(labelled[row]),
        row_names=[str(path) for path in labelled],
        columns={CLASS_COLUMN: [path.parts[class_depth] for path in labelled]},
        parts=[parse_part(path.parts[top_depth]) or "train" for path in labelled] if has_parts else None,
        class_orders={CLASS_COLUMN: class_order},
        skipped=skipped,
    )


def read_unlabelled_pictures(tree: FileTree, pictures: list[PurePosixPath]) -> RawData:
    """Take every picture, wherever it lies. Folders may name parts, and others may serve as a private label."""
    top_depth = _count_wrapper_folders(pictures)
    folders = [path.parts[top_depth:-1] for path in pictures]
    classes = [next((folder for folder in nested if not parse_part(folder)), "") for nested in folders]
    return RawData(
        kind="picture",
        load_input=lambda row: tree.read(pictures[row]),
        row_names=[str(path) for path in pictures],
        columns={CLASS_COLUMN: classes} if any(classes) else {},
        parts=[first_part(nested) or "train" for nested in folders],
    )


def _is_in_folder(path: PurePosixPath, depth: int) -> bool:
    """Tell whether `path.parts[depth]` is a folder, and not the file itself."""
    return len(path.parts) > depth + 1


def _folders_at(pictures: list[PurePosixPath], depth: int) -> set[str]:
    return {path.parts[depth] for path in pictures if _is_in_folder(path, depth)}


def _count_wrapper_folders(pictures: list[PurePosixPath]) -> int:
    """Count the lone folders that wrap everything, as zipping a folder makes them. They are not classes."""
    depth = 0
    while len(_folders_at(pictures, depth)) == 1 and _folders_at(pictures, depth + 1):
        depth += 1
    return depth


def _has_part_folders(pictures: list[PurePosixPath], depth: int, name: str) -> bool:
    """Tell whether the folders at `depth` are train, val and test, with class folders inside them."""
    folders = _folders_at(pictures, depth)
    part_folders = set(filter(parse_part, folders))
    if not (part_folders and _folders_at(pictures, depth + 1)):
        return False
    if part_folders != folders:
        raise ShredderError(
            f"{name} has splits ({short_list(sorted(part_folders))}) beside other folders of pictures "
            f"({short_list(sorted(folders - part_folders))}). Move those into a split, or away."
        )
    return True
