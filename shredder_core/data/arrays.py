"""Reading an .npz of inputs and labels."""

import io
import re
import zipfile
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from shredder_core.data.raw import CLASS, RawData, part_named, split_column
from shredder_core.data.tree import READ_ERRORS
from shredder_core.errors import ShredderError, unknown_name
from shredder_core.spec.architectures import Kind
from shredder_core.system import limits
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.files import DISK_FULL

_PIECE = 8 << 20
_INPUTS = ("x", "images", "image", "inputs", "data", "features", "texts", "text", "arr_0")
_LABELS = ("y", "labels", "label", "targets", "target", "arr_1")
_CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")


def read_arrays(content: bytes | Path, name: str, wanted: str | None) -> RawData:
    arrays = _load(content, name)
    listed = next((arrays.pop(key) for key in list(arrays) if key.lower() in _CLASS_NAMES), None)
    by_part: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for key, array in arrays.items():
        words = re.split(r"[_\-/. ]", key.lower())
        part = next(filter(None, map(part_named, words)), "")
        by_part[part]["_".join(word for word in words if not part_named(word))] = array
    names = {key for group in by_part.values() for key in group}
    if wanted and wanted.lower() not in names:
        raise unknown_name("array", wanted, sorted(names), where=f"in {name}")
    inputs = wanted.lower() if wanted else next((key for key in _INPUTS if key in names), None)
    groups = {part: group for part, group in by_part.items() if inputs in group and group[inputs].ndim}
    if inputs is None or not groups:
        raise ShredderError(
            f"{name} holds {', '.join(arrays) or 'no arrays'}. Name the inputs x and the labels y (or "
            "x_train, y_train, "
            "x_test and y_test), or choose the inputs with --input."
        )
    kind, blocks = as_inputs([group[inputs] for group in groups.values()], name)
    starts = [0, *accumulate(map(len, blocks))]

    def item(row: int) -> object:
        block = bisect_right(starts, row) - 1
        return blocks[block][row - starts[block]]

    sizes = {part: len(group[inputs]) for part, group in groups.items()}
    raw = RawData(kind, item, [f"{part} row {row}".strip() for part, size in sizes.items() for row in range(size)], {})
    raw.parts = [part or "train" for part, size in sizes.items() for _ in range(size)]
    main = next((key for key in _LABELS if key in names), None)
    for key in sorted(names - {inputs}):
        cells = [_labels(group.get(key), sizes[part]) for part, group in groups.items()]
        if all(cell is not None for cell in cells):
            raw.columns[CLASS if key == main else key] = [label for cell in cells for label in cell or ()]
        elif key == main:
            raise ShredderError(f"In {name}, {key} does not give one label for each row of {inputs}, in every split.")
    raw.parts = split_column(raw.columns, raw.names) or raw.parts
    if listed is not None and CLASS in raw.columns:
        order = _text(listed.ravel())
        numbers = {str(index): label for index, label in enumerate(order)}
        if set(raw.columns[CLASS]) <= {*numbers, ""}:
            raw.columns[CLASS] = [numbers.get(label, "") for label in raw.columns[CLASS]]
        if set(raw.columns[CLASS]) <= {*order, ""}:
            raw.orders[CLASS] = order
        else:
            raise ShredderError(f"{name} names {len(order)} classes, but its labels are not all 0 to {len(order) - 1}.")
    return raw


def _load(content: bytes | Path, name: str) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(io.BytesIO(content) if isinstance(content, bytes) else content) as archive:
            limits.check(sum(e.file_size for e in archive.infolist()), limits.IN_MEMORY, f"Unpacked, {name}", "bytes")
            members = (entry for entry in archive.infolist() if entry.filename.endswith(".npy"))
            return {entry.filename.removesuffix(".npy"): _member(archive, entry) for entry in members}
    except (*READ_ERRORS, ValueError, MemoryError) as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            raise
        if "allow_pickle" in str(error):
            raise ShredderError(
                f"{name} holds pickled objects, which could run code. Save numbers, or text with astype(str)."
            ) from error
        raise ShredderError(f"{name} is not a whole .npz file ({error}). Save it again with numpy.savez.") from error


def _member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    """A large array goes through a file, so that memory does not grow with the data."""
    with archive.open(entry) as file:
        if entry.file_size > _PIECE and npy.read_magic(file) == (1, 0):
            shape, transposed, dtype = npy.read_array_header_1_0(file)
            if not dtype.hasobject:
                content = concatenate_batches(
                    np.frombuffer(piece, np.uint8) for piece in iter(lambda: file.read(_PIECE), b"")
                )
                return content.view(dtype).reshape(shape, order="F" if transposed else "C")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _converted(block: np.ndarray, dtype: type, white: float = 1) -> np.ndarray:
    if block.dtype == dtype and white == 1:
        return block
    pieces: Iterator[np.ndarray] = (piece.astype(dtype) for piece in np.array_split(block, 1 + block.nbytes // _PIECE))
    return concatenate_batches(piece if white == 1 else piece / np.float32(white) for piece in pieces)


def as_inputs(blocks: list[np.ndarray], name: str) -> tuple[Kind, list]:
    """Pictures as [n, height, width, channels]: bytes, or floats that are in [0, 1] if their range allows."""
    if all(block.dtype.kind in "US" and block.ndim == 1 for block in blocks):
        return "text", [_text(block) for block in blocks]
    shapes = {block.shape[1:] for block in blocks}
    if len(shapes) > 1 or any(block.dtype.kind not in "biuf" or not 2 <= block.ndim <= 4 for block in blocks):
        found = "; ".join(f"{block.dtype} {list(block.shape)}" for block in blocks)
        raise ShredderError(
            f"The inputs in {name} are {found}. They must be pictures or rows of numbers, of one shape."
        )
    low, high = (float(extreme([extreme(block, initial=0) for block in blocks])) for extreme in (np.min, np.max))
    if not np.isfinite([low, high]).all():
        rows = np.concatenate([~np.isfinite(block.reshape(len(block), -1)).all(1) for block in blocks])
        raise ShredderError(
            f"{rows.sum():,} inputs in {name} hold NaN or infinity, the first in row {rows.argmax()}. Remove them."
        )
    (shape,) = shapes
    if len(shape) == 1:
        return "values", [_converted(block, np.float32) for block in blocks]
    if len(shape) == 2:
        blocks = [block[..., None] for block in blocks]
    elif shape[-1] not in (1, 3, 4):
        if shape[0] not in (1, 3, 4):
            raise ShredderError(f"The pictures in {name} have shape {list(shape)}. They need 1, 3 or 4 channels.")
        blocks = [np.moveaxis(block, 1, -1) for block in blocks]
    limits.check(blocks[0].shape[1] * blocks[0].shape[2], limits.PIXELS, f"A picture in {name}", "pixels")
    whole = blocks[0].dtype.kind != "f"
    # Floats that are below zero, or only a little above one, are normalised already, and stay as they are.
    white = 1 if low < 0 or high <= (1 if whole else 16) else 255 if high <= 255 else max(65535, high)
    if whole and white == 255:
        return "picture", [_converted(block, np.uint8) for block in blocks]
    return "picture", [_converted(block, np.float32, white) for block in blocks]


def _labels(array: np.ndarray | None, rows: int) -> list[str] | None:
    if array is None or array.ndim not in (1, 2) or len(array) != rows:
        return None
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ShredderError(
            f"The labels hold NaN or infinity, first in row {np.argwhere(~np.isfinite(array))[0][0]}. Remove it."
        )
    if array.ndim == 2 and array.shape[1] > 1:
        one_hot = array.dtype.kind in "biuf" and np.allclose(array.sum(1), 1)
        return _text(array.argmax(1)) if one_hot else None
    return _text(array.ravel())


def _text(array: np.ndarray) -> list[str]:
    if array.dtype.kind == "f" and (array == array.round()).all():
        array = array.astype(np.int64)
    return [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in array.tolist()]
