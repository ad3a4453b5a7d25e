"""Reading one class from several columns, of which each row marks one."""

from dataclasses import replace

import numpy as np

from shredder_core.data.raw import RawData
from shredder_core.data.targets import SeveralColumns
from shredder_core.errors import ShredderError, short_list


def with_class_column(raw: RawData, marks: SeveralColumns) -> RawData:
    """Return the data with a column `marks.name`, of each row's class. A row whose cells are all empty has none."""
    values = marks.values
    is_marked = values == 1
    is_empty = np.isnan(values)
    is_valid = is_marked | is_empty | (values == (0 if (values == 0).any() else -1))
    if not is_valid.all():
        row, column = np.argwhere(~is_valid)[0]
        raise ShredderError(
            f"The {marks.names[column]} on {raw.row_names[row]} is {values[row, column]:g}. To be read as classes, "
            f"{marks.name} must hold only 0 and 1. For numbers, give --task regression."
        )
    is_wrong = (is_marked.sum(1) != 1) & ~is_empty.all(1)
    if is_wrong.any():
        row = is_wrong.argmax()
        marked = short_list([name for name, has_mark in zip(marks.names, is_marked[row], strict=True) if has_mark])
        raise ShredderError(
            f"To be read as classes, {marks.name} must have exactly one 1 in each row, but {raw.row_names[row]} has "
            f"{f'a 1 in each of {marked}' if marked else 'none'}. Check the row and --public, or give "
            "--task multi-label."
        )
    cells = np.where(is_marked.any(1), np.array(marks.names, object)[is_marked.argmax(1)], "").tolist()
    return replace(
        raw,
        columns=raw.columns | {marks.name: cells},
        class_orders=raw.class_orders | {marks.name: list(marks.names)},
    )


def is_one_hot(flags: np.ndarray) -> bool:
    """Tell whether each row of [n, labels] has exactly one label, apart from the rows of NaN."""
    counts = flags.sum(1)
    return bool(((counts == 1) | np.isnan(counts)).all())
