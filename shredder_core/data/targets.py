"""Public labels that are not one class: several labels at once, the numbers of a regression, or a mask."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shredder_core.data import labels
from shredder_core.data.arrays import MAX_TARGETS, ArrayData
from shredder_core.data.mask_groups import group_masks
from shredder_core.data.raw import CLASS_COLUMN, RawData
from shredder_core.errors import ShredderError, counted, quoted, short_list
from shredder_core.spec.recipe import ChosenTask
from shredder_core.spec.scenario import UNLABELLED, Label, Outputs
from shredder_core.system.numbers import plain_number

# Similar answers are put in at most this many groups, of about this many rows or more.
_MAX_GROUPS = 16
_ROWS_PER_GROUP = 100
_TRUTH_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_TAG_SEPARATORS = "|;,"


@dataclass(frozen=True)
class Targets:
    """What the cloud should answer for each row."""

    task: ChosenTask
    name: str
    outputs: Outputs
    values: np.ndarray
    """[n, outputs]: zeros and ones, or standardised numbers. A row that has no label is NaN.

    Masks are [n, height, width] class numbers, and a row that has none is UNLABELLED throughout.
    """
    columns: Sequence[str] = ()
    """The data's columns that they came from."""

    @classmethod
    def of(cls, name: str, names: Sequence[str], values: np.ndarray, task: ChosenTask | None) -> "Targets":
        """Check [n, outputs] values. Unless `task` says, they are labels if all are 0 or 1, or else −1 or 1."""
        values = np.where(np.isfinite(values).all(1, keepdims=True), values, np.nan)
        known = values[~np.isnan(values[:, 0])]
        distinct = set(np.unique(known).tolist())
        are_labels = distinct <= {0, 1} or distinct <= {-1, 1}
        if len(distinct) < 2:
            raise ShredderError(f"The public label ({name}) is the same in every row, so there is nothing to answer.")
        if task == "multi-label" and not are_labels:
            raise ShredderError(f"Each of several labels must be 0 or 1, but {name} holds {quoted(max(distinct))}.")
        if are_labels and task != "regression":
            flags = np.where(np.isnan(values), np.nan, values > 0)
            return cls("multi-label", name, Outputs(names=tuple(names)), flags.astype(np.float32))
        mean, deviation = known.mean(0), known.std(0)
        if constant := [each for each, spread in zip(names, deviation, strict=True) if spread == 0]:
            raise ShredderError(f"The target {short_list(constant)} is the same in every row. Leave it out.")
        outputs = Outputs(names=tuple(names), mean=tuple(mean), deviation=tuple(deviation))
        return cls("regression", name, outputs, ((values - mean) / deviation).astype(np.float32))

    def in_order_of(self, names: Sequence[str]) -> "Targets":
        """Return the targets in the order of a network's outputs. A label that no row has is always 0."""
        position = {name.casefold(): index for index, name in enumerate(self.outputs.names)}
        if unknown := position.keys() - set(map(str.casefold, names)):
            raise ShredderError(f"The network has no output named {short_list(sorted(unknown))}. Check --classes.")
        padded = np.concatenate([self.values, 0 * self.values[:, :1]], 1)
        order = [position.get(name.casefold(), -1) for name in names]
        changes: dict[str, tuple] = {"names": tuple(names)}
        if self.task == "regression":
            changes["mean"] = tuple(self.outputs.mean[index] for index in order)
            changes["deviation"] = tuple(self.outputs.deviation[index] for index in order)
        return replace(self, outputs=self.outputs.model_copy(update=changes), values=padded[:, order])

    def in_target_units(self) -> "Targets":
        """Return the targets of a network that was trained elsewhere, and so knows nothing of our standardisation."""
        return replace(self, outputs=self.outputs.model_copy(update={"in_target_units": self.task == "regression"}))

    def groups(self) -> labels.NumberedLabel:
        """Put similar answers together, as the classes by which rows are stratified and floors are measured."""
        are_masks = self.outputs.mask_size is not None
        is_known = (self.values != UNLABELLED).any((1, 2)) if are_masks else ~np.isnan(self.values[:, 0])
        known = self.values[is_known]
        count = min(_MAX_GROUPS, max(2, len(known) // _ROWS_PER_GROUP))
        if are_masks:
            names, indices = group_masks(known, count)
        else:
            group = _commonest_sets if self.task == "multi-label" else _quantiles
            names, indices = group(known, self.outputs, count)
        all_indices = np.full(len(self.values), UNLABELLED)
        all_indices[is_known] = indices
        return labels.NumberedLabel(Label(name=self.name, classes=tuple(names)), all_indices)


class SeveralColumns(NamedTuple):
    """A public label that has several numbers for each row, before it is known what they mean."""

    name: str
    names: Sequence[str]
    values: np.ndarray
    """[n, len(names)], with NaN where a cell is empty."""
    columns: Sequence[str]
    """The data's columns, or its one array, that they came from."""

    def as_targets(self, task: ChosenTask | None) -> Targets:
        return replace(Targets.of(self.name, self.names, self.values, task), columns=self.columns)


def several_columns(raw: RawData, public: str | None, task: ChosenTask | None) -> SeveralColumns | None:
    """Return the numbers if `public` lists several columns, or is an array with several values for each row."""
    key = CLASS_COLUMN if (public or "y").lower() in ("y", *labels.CLASS_COLUMN_ALIASES) else (public or "").lower()
    # An array of one-hot rows is among the columns too, as classes.
    if isinstance(raw, ArrayData) and key in raw.matrices and (task not in (None, "classes") or key not in raw.columns):
        matrix = raw.matrices[key]
        has_names = len(raw.class_list) == matrix.shape[1]
        names = raw.class_list if has_names else [f"{public or 'y'} {index}" for index in range(matrix.shape[1])]
        return SeveralColumns(public or "y", names, matrix.astype(float), [key])
    if not public or "," not in public or public in raw.columns:
        return None
    columns = [labels.label_column(raw, name.strip()) for name in public.split(",") if name.strip()]
    names = [column.name for column in columns]
    return SeveralColumns(short_list(names), names, np.stack([_numbers(column, raw) for column in columns], 1), names)


def column_targets(
    column: labels.LabelColumn, raw: RawData, task: ChosenTask | None, output_count: int | None
) -> Targets | None:
    """Return the targets that one column holds, or None if it holds classes."""
    if task == "multi-label":
        return replace(_tags(column), columns=[column.name])
    if task == "regression" or (task is None and _looks_continuous(column, output_count)):
        values = _numbers(column, raw)[:, None]
        return replace(Targets.of(column.name, [column.name], values, "regression"), columns=[column.name])
    return None


def may_hold_tags(column: labels.LabelColumn) -> bool:
    """Say whether some classes are others joined together, as `comedy|drama` is."""
    classes = set(column.classes)
    pieces = (re.split(rf"\s*[{_TAG_SEPARATORS}]\s*", name) for name in classes)
    return any(len(tags) > 1 and classes.issuperset(tags) for tags in pieces)


def holds_numbers(column: labels.LabelColumn) -> bool:
    return all(_number(name) is not None for name in column.classes)


def _looks_continuous(column: labels.LabelColumn, output_count: int | None) -> bool:
    numbers = [_number(name) for name in column.classes]
    if None in numbers or len(numbers) <= 2 or output_count not in (None, 1):
        return False
    has_fractions = any(number % 1 for number in numbers if number is not None)
    return output_count == 1 or (has_fractions and len(numbers) > labels.FEW_CLASSES)


def _number(cell: str) -> float | None:
    # A comma before exactly three digits may separate thousands, so it is not read as a decimal mark.
    plain = re.sub(r"^([-+]?\d+),(\d{1,2}|\d{4,})$", r"\1.\2", cell.replace("−", "-"))
    try:
        return _TRUTH_VALUES[plain.lower()] if plain.lower() in _TRUTH_VALUES else float(plain)
    except ValueError:
        return None


def _numbers(column: labels.LabelColumn, raw: RawData) -> np.ndarray:
    """Read a column as numbers, with NaN where a cell is empty."""
    by_cell = {cell: _number(cell) if cell else np.nan for cell in set(column.cells)}
    for row, cell in enumerate(column.cells):
        if by_cell[cell] is None:
            raise ShredderError(f"The {column.name} on {raw.row_names[row]} is {quoted(cell)}, which is not a number.")
    return np.array([by_cell[cell] for cell in column.cells], dtype=float)


def _tags(column: labels.LabelColumn) -> Targets:
    """Read cells that list their labels. They are separated by spaces only if no cell has any other separator."""
    has_separators = any(separator in name for name in column.classes for separator in _TAG_SEPARATORS)
    pattern = f"[{_TAG_SEPARATORS}]" if has_separators else r"\s"
    tags_of = {
        cell: {tag for piece in re.split(pattern, cell) if (tag := piece.strip(" []'\""))} for cell in set(column.cells)
    }
    names = sorted(set().union(*tags_of.values()))
    if all(map(str.isdecimal, names)):
        names.sort(key=int)
    if not 2 <= len(names) <= MAX_TARGETS:
        raise ShredderError(
            f"{column.name} holds {counted(len(names), 'label')}, and several labels must be from 2 to {MAX_TARGETS:,}."
        )
    rows = {cell: np.isin(names, list(tags)) for cell, tags in tags_of.items()}
    return Targets.of(column.name, names, np.array([rows[cell] for cell in column.cells], dtype=float), "multi-label")


def _commonest_sets(flags: np.ndarray, outputs: Outputs, count: int) -> tuple[list[str], np.ndarray]:
    """Give each row the nearest of the commonest sets of labels."""
    sets = np.array([flag_set for flag_set, _ in Counter(map(tuple, flags.tolist())).most_common(count)])
    names = [", ".join(np.array(outputs.names)[flag_set > 0]) or "none" for flag_set in sets]
    return names, (sets.sum(1) - 2 * flags @ sets.T).argmin(1)


def _quantiles(values: np.ndarray, outputs: Outputs, count: int) -> tuple[list[str], np.ndarray]:
    """Divide rows into groups of about one size, by their first target."""
    first = values[:, 0].astype(float)
    edges = np.unique([*np.quantile(first, np.arange(1, count) / count, method="higher"), first.max()])
    edges = edges[edges > first.min()][: count - 1]
    indices = np.searchsorted(edges, first, side="right")
    in_own_units = first * outputs.deviation[0] + outputs.mean[0]
    ranges = [in_own_units[indices == index] for index in range(len(edges) + 1)]
    return [f"{plain_number(group.min(), 4)} to {plain_number(group.max(), 4)}" for group in ranges], indices
