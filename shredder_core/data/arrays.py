"""Reading an .npz of inputs and labels."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from shredder_core.data.file_tree import READ_ERRORS
from shredder_core.data.mask_values import READ_FOR_CLASSES, mask_from_array
from shredder_core.data.parts import pop_parts
from shredder_core.data.raw import (
    CLASS_COLUMN,
    SPLIT_COLUMN_NAMES,
    RawData,
    ReadOptions,
    chain_rows,
    first_part,
    parse_part,
)
from shredder_core.data.stored_file import stated_zip_entries
from shredder_core.errors import ShredderError, counted, unknown_name
from shredder_core.spec.input_kind import Kind
from shredder_core.system import limits
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.files import DISK_FULL

INPUT_ARRAY_NAMES = ("x", "images", "image", "inputs", "data", "features", "texts", "text", "arr_0")
LABEL_ARRAY_NAMES = ("y", "labels", "label", "targets", "target", "arr_1")
MASK_ARRAY_NAMES = ("masks", "mask", "segmentation", "segmentations", "seg")
CLASS_LIST_NAMES = ("classes", "class_names", "label_names", "target_names")
CHANNEL_COUNTS = (1, 3, 4)
MAX_TARGETS = 1000
"""The most labels, or numbers, that one input may have."""
# Pictures of floats that go no higher than this are taken to be normalised already.
MAX_NORMALISED_VALUE = 16
# Rows of two axes are taken for signals if one axis is no longer than this, and the other this many times as long.
_MAX_SIGNAL_CHANNELS = 24
_MIN_SIGNAL_RATIO = 3
# Large arrays are copied in chunks of this size, so that memory does not grow with the data.
CHUNK_BYTES = 8 * 2**20


class InputArrays(NamedTuple):
    """Inputs in the layout that the rest of the package expects, and the kind that they turned out to be."""

    kind: Kind
    arrays: list
    divisor: float = 1
    """What pictures of floats were divided by."""


@dataclass
class ArrayData(RawData):
    """Data from an .npz file, whose inputs could also be read as another kind."""

    file_name: str = ""
    stored: Sequence[np.ndarray] = ()
    """The inputs of each part, as the file holds them."""
    divisor: float = 1
    matrices: dict[str, np.ndarray] = field(default_factory=dict)
    """The arrays that give each row several labels or numbers, by name."""
    class_list: Sequence[str] = ()

    def read_as(self, kind: Kind) -> "ArrayData":
        """Return the same data, with its inputs read as this kind."""
        inputs = standardise_inputs(list(self.stored), self.file_name, kind)
        return replace(self, kind=inputs.kind, load_input=chain_rows(inputs.arrays), divisor=inputs.divisor)


def read_arrays(content: bytes | Path, name: str, options: ReadOptions) -> RawData:
    """Read the .npz called `name`. The array of inputs is found by its usual names, unless the options name it."""
    input_array = options.input_column
    arrays = _load_npz(content, name)
    class_list = next((arrays.pop(key) for key in list(arrays) if key.lower() in CLASS_LIST_NAMES), None)
    by_part = _group_by_part(arrays)
    keys = {key for part_arrays in by_part.values() for key in part_arrays}

    if input_array and input_array.lower() not in keys:
        raise unknown_name("array", input_array, sorted(keys), where=f"in {name}")
    input_key = input_array.lower() if input_array else next((key for key in INPUT_ARRAY_NAMES if key in keys), None)
    inputs = {part: group[input_key] for part, group in by_part.items() if input_key in group and group[input_key].ndim}
    if not inputs:
        raise ShredderError(
            f"{name} holds {', '.join(arrays) or 'no arrays'}. Name the inputs x and the labels y "
            "(or x_train, y_train, x_test and y_test), or choose the inputs with --input."
        )
    notices: list[str] = []
    mask_key = _mask_key(by_part, inputs, options, notices)
    standardised = standardise_inputs(list(inputs.values()), name, "picture" if mask_key else None)

    columns = {}
    matrices = {}
    class_key = next((key for key in LABEL_ARRAY_NAMES if key in keys), None)
    for key in sorted(keys - {input_key, mask_key}):
        cells_by_part = [_label_cells(by_part[part].get(key), len(rows)) for part, rows in inputs.items()]
        column = CLASS_COLUMN if key == class_key else key
        if (matrix := _target_matrix([by_part[part].get(key) for part in inputs], list(inputs.values()))) is not None:
            matrices[column] = matrix
        if None not in cells_by_part:
            columns[column] = [cell for cells in cells_by_part for cell in cells or ()]
        elif key == class_key and column not in matrices:
            raise ShredderError(
                f"In {name}, {key} does not give one label for each row of {input_key}, in every split."
            )

    row_names = [f"{part} row {row}".strip() for part, rows in inputs.items() for row in range(len(rows))]
    parts_from_names = [part or "train" for part, rows in inputs.items() for _ in range(len(rows))]
    parts = pop_parts(columns, row_names, notices, [CLASS_COLUMN]) or parts_from_names
    raw = ArrayData(
        standardised.kind,
        chain_rows(standardised.arrays),
        row_names,
        columns,
        parts,
        notices=notices,
        file_name=name,
        stored=list(inputs.values()),
        divisor=standardised.divisor,
        matrices=matrices,
        class_list=[] if class_list is None else _to_strings(class_list.ravel()),
    )
    if mask_key:
        masks_by_part: list = [by_part[part][mask_key] for part in inputs]
        masks = chain_rows(masks_by_part)
        size = standardised.arrays[0].shape[1:3]
        raw.load_mask = lambda row: mask_from_array(masks(row), f"of {row_names[row]} in {name}", size)
    elif raw.class_list and CLASS_COLUMN in columns:
        _apply_class_list(raw, list(raw.class_list), name)
    return raw


def _mask_key(
    by_part: dict[str, dict[str, np.ndarray]], inputs: dict[str, np.ndarray], options: ReadOptions, notices: list[str]
) -> str | None:
    """Return the name of the array of masks, if those are to be the public label."""

    def holds_masks(key: str) -> bool:
        pairs = [(by_part[part].get(key, np.empty(0)), rows) for part, rows in inputs.items()]
        return all(masks.ndim in (3, 4) and masks.dtype.kind in "biuf" and len(masks) == len(x) for masks, x in pairs)

    key = next((key for key in (*MASK_ARRAY_NAMES, *LABEL_ARRAY_NAMES) if holds_masks(key)), None)
    if key is None or not options.allows_masks:
        return None
    labels = {
        label
        for part, rows in inputs.items()
        for label, array in by_part[part].items()
        if array.ndim in (1, 2) and len(array) == len(rows) and label not in SPLIT_COLUMN_NAMES
    }
    if key in MASK_ARRAY_NAMES and not (options.are_all_private(labels) or options.asks_for_masks):
        notices.append(READ_FOR_CLASSES)
        return None
    return key


def _target_matrix(arrays: list[np.ndarray | None], inputs: list[np.ndarray]) -> np.ndarray | None:
    """Join the parts' arrays, if each gives every one of its inputs the same number of values, and more than one."""
    present = [array for array in arrays if array is not None and array.ndim == 2 and array.dtype.kind in "biuf"]
    if list(map(len, present)) != list(map(len, inputs)) or len({array.shape[1] for array in present}) != 1:
        return None
    return np.concatenate(present) if 1 < present[0].shape[1] <= MAX_TARGETS else None


def _group_by_part(arrays: dict[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    """File `X_train` under ["train"]["x"]. An array whose name has no part goes under the part ""."""
    by_part: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for key, array in arrays.items():
        words = re.split(r"[_\-/. ]", key.lower())
        key_without_part = "_".join(word for word in words if not parse_part(word))
        by_part[first_part(words) or ""][key_without_part] = array
    return by_part


def _apply_class_list(raw: RawData, classes: list[str], name: str) -> None:
    """Replace class numbers by the names that the file lists, and keep the list as the classes' order."""
    by_number = {str(index): class_name for index, class_name in enumerate(classes)}
    if set(raw.columns[CLASS_COLUMN]) <= {*by_number, ""}:
        raw.columns[CLASS_COLUMN] = [by_number.get(cell, "") for cell in raw.columns[CLASS_COLUMN]]
    if not set(raw.columns[CLASS_COLUMN]) <= {*classes, ""}:
        raise ShredderError(
            f"{name} names {counted(len(classes), 'class', 'classes')}, "
            f"but its labels are not all 0 to {len(classes) - 1}."
        )
    raw.class_orders[CLASS_COLUMN] = classes


def _load_npz(content: bytes | Path, name: str) -> dict[str, np.ndarray]:
    try:
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as stream:
            limits.check(stated_zip_entries(stream), limits.MAX_COLUMNS, name, "arrays")
        with zipfile.ZipFile(io.BytesIO(content) if isinstance(content, bytes) else content) as archive:
            entries = archive.infolist()
            limits.check(sum(entry.file_size for entry in entries), limits.MAX_FILE_BYTES, f"Unpacked, {name}", "bytes")
            return {
                entry.filename.removesuffix(".npy"): _load_array(archive, entry)
                for entry in entries
                if entry.filename.endswith(".npy")
            }
    except (*READ_ERRORS, ValueError, MemoryError) as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            raise
        if "allow_pickle" in str(error):
            raise ShredderError(
                f"{name} holds pickled objects, which could run code. Save numbers, or text with astype(str)."
            ) from error
        raise ShredderError(f"{name} is not a whole .npz file ({error}). Save it again with numpy.savez.") from error


def _load_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    """Load one array. A large one is mapped from a scratch file, and not held in memory."""
    with archive.open(entry) as file:
        if entry.file_size > CHUNK_BYTES and npy.read_magic(file) == (1, 0):
            shape, fortran_order, dtype = npy.read_array_header_1_0(file)
            if not dtype.hasobject:
                chunks = iter(lambda: file.read(CHUNK_BYTES), b"")
                content = concatenate_batches(np.frombuffer(chunk, np.uint8) for chunk in chunks)
                return content.view(dtype).reshape(shape, order="F" if fortran_order else "C")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def standardise_inputs(arrays: list[np.ndarray], name: str, kind: Kind | None = None) -> InputArrays:
    """Work out what kind of input arrays of rows hold, unless `kind` says, and bring them to one layout.

    Texts become lists of strings, and values float32 of [n, features]. Signals become float32, and keep their axes.
    Pictures become [n, height, width, channels]: bytes, or floats that are in [0, 1] unless they came normalised.
    """
    if all(array.dtype.kind in "US" and array.ndim == 1 for array in arrays):
        return InputArrays("text", [_to_strings(array) for array in arrays])
    row_shapes = {array.shape[1:] for array in arrays}
    if len(row_shapes) > 1 or any(array.dtype.kind not in "biuf" or not 2 <= array.ndim <= 4 for array in arrays):
        description = "; ".join(f"{array.dtype} {list(array.shape)}" for array in arrays)
        raise ShredderError(
            f"The inputs in {name} are {description}. They must be pictures, signals or rows of numbers, of one shape."
        )
    lowest = float(np.min([np.min(array, initial=0) for array in arrays]))
    highest = float(np.max([np.max(array, initial=0) for array in arrays]))
    if not np.isfinite([lowest, highest]).all():
        is_bad = np.concatenate([~np.isfinite(array.reshape(len(array), -1)).all(1) for array in arrays])
        raise ShredderError(
            f"{name} has {counted(is_bad.sum(), 'input')} with NaN or infinity, the first in row {is_bad.argmax()}. "
            "Remove them."
        )
    kind = kind or _likeliest_kind(arrays[0])
    if kind == "values":
        return InputArrays(kind, [_convert(array, np.float32).reshape(len(array), -1) for array in arrays])
    if kind == "signal" and arrays[0].ndim == 4 and 1 in (arrays[0].shape[1], arrays[0].shape[3]):
        arrays = [array.squeeze(1 if array.shape[1] == 1 else 3) for array in arrays]
    if kind == "signal" and arrays[0].ndim <= 3:
        signals = [array[:, None] if array.ndim == 2 else array for array in arrays]
        return InputArrays(kind, [_convert(array, np.float32) for array in signals])
    if kind != "picture" or arrays[0].ndim == 2:
        raise ShredderError(f"The inputs in {name} have shape {list(arrays[0].shape[1:])}, so they are no {kind}s.")

    arrays = [_channels_last(array, name) for array in arrays]
    limits.check(arrays[0].shape[1] * arrays[0].shape[2], limits.MAX_PIXELS, f"A picture in {name}", "pixels")
    is_integer = arrays[0].dtype.kind != "f"
    white = _white_level(lowest, highest, is_integer)
    if is_integer and white == 255:
        return InputArrays("picture", [_convert(array, np.uint8) for array in arrays])
    return InputArrays("picture", [_convert(array, np.float32, white) for array in arrays], 1 if is_integer else white)


def _likeliest_kind(rows: np.ndarray) -> Kind:
    if rows.ndim == 2:
        return "values"
    shorter, longer = sorted(rows.shape[1:3])
    is_narrow = shorter <= _MAX_SIGNAL_CHANNELS and longer >= _MIN_SIGNAL_RATIO * shorter
    return "signal" if rows.ndim == 3 and rows.dtype != np.uint8 and is_narrow else "picture"


def _channels_last(pictures: np.ndarray, name: str) -> np.ndarray:
    """Return pictures as [n, height, width, channels]."""
    shape = pictures.shape[1:]
    if len(shape) == 2:
        return pictures[..., None]
    if shape[-1] in CHANNEL_COUNTS:
        return pictures
    if shape[0] in CHANNEL_COUNTS:
        return np.moveaxis(pictures, 1, -1)
    raise ShredderError(f"The pictures in {name} have shape {list(shape)}. They need 1, 3 or 4 channels.")


def _white_level(lowest: float, highest: float, is_integer: bool) -> float:
    """Return the value that stands for white. It is 1 for pictures that are normalised already, which keeps them so."""
    if lowest < 0 or highest <= (1 if is_integer else MAX_NORMALISED_VALUE):
        return 1
    if highest <= 255:
        return 255
    return max(65535, highest)


def _convert(array: np.ndarray, dtype: type, divisor: float = 1) -> np.ndarray:
    """Return `array.astype(dtype) / divisor`, on disk if it is large."""
    if array.dtype == dtype and divisor == 1:
        return array
    chunk_count = 1 + array.nbytes // CHUNK_BYTES
    chunks: Iterator[np.ndarray] = (chunk.astype(dtype) for chunk in np.array_split(array, chunk_count))
    return concatenate_batches(chunk if divisor == 1 else chunk / np.float32(divisor) for chunk in chunks)


def _label_cells(array: np.ndarray | None, row_count: int) -> list[str] | None:
    """Return a label for each row, from an array of labels or of one-hot rows. None if the array is neither."""
    if array is None or array.ndim not in (1, 2) or len(array) != row_count:
        return None
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        first_row = np.argwhere(~np.isfinite(array))[0][0]
        raise ShredderError(f"The labels hold NaN or infinity, first in row {first_row}. Remove it.")
    if array.ndim == 2 and array.shape[1] > 1:
        is_one_hot = array.dtype.kind in "biuf" and np.allclose(array.sum(1), 1)
        return _to_strings(array.argmax(1)) if is_one_hot else None
    return _to_strings(array.ravel())


def _to_strings(array: np.ndarray) -> list[str]:
    """Return each value as text. Floats that are all whole numbers lose their ".0"."""
    if array.dtype.kind == "f" and (array == array.round()).all():
        array = array.astype(np.int64)
    if array.dtype.kind in "biu":  # The rows of a class share one string, which matters when there are millions.
        distinct, indices = np.unique(array, return_inverse=True)
        return np.array(list(map(str, distinct.tolist())), object)[indices].tolist()
    return [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in array.tolist()]
