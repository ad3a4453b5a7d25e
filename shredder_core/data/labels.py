"""Choosing the public and private labels among the data's columns, and numbering their classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shredder_core.data.cells import is_id_name, is_mostly_distinct, is_number, mostly
from shredder_core.data.raw import CLASS_COLUMN, FOLDER_COLUMN, LABEL_COLUMN_NAMES, UNLABELLED_OFFER, RawData
from shredder_core.errors import ShredderError, counted, quoted, short_list, unknown_name
from shredder_core.spec.scenario import UNLABELLED, Label
from shredder_core.system import limits

OutputNames = Sequence[Sequence[str]]
"""For each of a network's outputs, the names that it goes by. The last is the one to show."""

NO_LABEL = "none"
"""What `--private` takes to mean that there is no private label."""
MIN_ROWS_PER_PRIVATE_CLASS = 20
# A column with no more classes than this is never mistaken for a column of ids.
FEW_CLASSES = 20
MAX_CLASSES_IN_MESSAGE = 50
# Each of these also finds the column that class folders or an .npz give.
CLASS_COLUMN_ALIASES = (CLASS_COLUMN, "label", "labels", "category", "target")
MISSING_VALUES = {"", "nan", "n/a", "null", "-", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}


@dataclass(frozen=True)
class LabelColumn:
    """A column in which each class has one spelling. A cell is empty where its row has no label."""

    name: str
    cells: list[str]
    classes: list[str]
    """In order. Some may have no rows."""

    @property
    def classes_with_rows(self) -> list[str]:
        in_cells = set(self.cells)
        return [name for name in self.classes if name in in_cells]

    def to_indices(self, class_indices: Mapping[str, int]) -> np.ndarray:
        """Return each row's class index, or UNLABELLED if its class has none."""
        return np.array([class_indices.get(cell, UNLABELLED) for cell in self.cells], dtype=np.int64)


class LabelColumns(NamedTuple):
    """The columns that were chosen as the labels."""

    public: LabelColumn
    private: list[LabelColumn]
    """The first is the one that defences aim at."""


@dataclass(frozen=True)
class NumberedLabel:
    """A label, with the class index of each row and anything that the user should be told about it."""

    label: Label
    indices: np.ndarray
    notices: tuple[str, ...] = ()


def _class_key(name: str) -> str:
    """Return a key that two spellings of one class share. Single letters keep their case, as in handwriting."""
    if name.isascii() and name.isalnum():  # Most names are so, and need little of what follows.
        if name.isdecimal():
            return name.lstrip("0") or "0"
        return name if len(name) == 1 else name.lower()
    text = " ".join(unicodedata.normalize("NFKC", name).split())
    text = text.removesuffix(".") or text
    if re.fullmatch(r"\d(\.\d+)?[eE]\+?0?\d", text) and ("+" in text or "." in text):  # as numpy.savetxt writes them
        text = str(float(text))
    if whole_number := re.fullmatch(r"[+']?0*(\d+)(\.0*|,00?)?", text):
        return whole_number[1]
    return text if len(text) == 1 else text.casefold()


def label_column(raw: RawData, name: str) -> LabelColumn:
    """Return the column called `name`, with the spellings of each class merged into the commonest."""
    name = _resolve_column_name(raw, name)
    if name in raw.value_names:
        raise ShredderError(f"{name} is one of the inputs, so it cannot be a label. Choose the inputs with --input.")
    counts = Counter(raw.columns[name])
    given_order = raw.class_orders.get(name, [])

    spellings: dict[str, str] = {}
    for spelling in [*(cell for cell, _ in counts.most_common()), *given_order]:
        key = _class_key(spelling)
        spellings.setdefault(key, key if key.isdecimal() and not given_order else spelling)

    if given_order:  # Folders are classes whatever their names.
        missing_values = {""}
    elif "+" in counts:  # Beside a plus, a dash is a minus.
        missing_values = MISSING_VALUES - {"-"}
    else:
        missing_values = MISSING_VALUES
    class_of = {cell: "" if cell.lower() in missing_values else spellings[_class_key(cell)] for cell in counts}

    if given_order:
        classes = list(dict.fromkeys(spellings[_class_key(spelling)] for spelling in given_order))
    else:
        classes = sorted(set(class_of.values()) - {""})
    if all(re.fullmatch(r"-?\d{1,18}", spelling) for spelling in classes):
        classes.sort(key=int)
    return LabelColumn(name, [class_of[cell] for cell in raw.columns[name]], classes)


def _resolve_column_name(raw: RawData, name: str) -> str:
    """Return the data's own spelling of a column's name."""
    if name in raw.columns:
        return name
    by_key = {_class_key(column).casefold(): column for column in raw.columns}
    if column := by_key.get(_class_key(name).casefold()):
        return column
    if name.lower() in CLASS_COLUMN_ALIASES and CLASS_COLUMN in by_key:
        return by_key[CLASS_COLUMN]
    choices = list(raw.columns)
    if len(choices) > MAX_CLASSES_IN_MESSAGE:
        inputs = set(raw.value_names)
        choices = sorted(choices, key=inputs.__contains__)[:MAX_CLASSES_IN_MESSAGE]
    raise unknown_name("column", name, choices)


def choose_label_columns(
    raw: RawData, public: str | None, private: Sequence[str], groups: Mapping[str, list[str]]
) -> LabelColumns:
    """Return the columns called `public` and `private`, or the obvious ones where none is named.

    With `groups`, the public label is the group of each row's class, and the private label defaults to the class.
    """
    by_folded_name = {name.casefold(): name for name in raw.columns}
    public_column = label_column(raw, public or _default_public_name(raw, private))
    private = private or [by_folded_name.get("private") or (public_column.name if groups else NO_LABEL)]
    private_columns = _private_columns(raw, private)
    if groups:
        return LabelColumns(_group_classes(public_column, groups), private_columns)
    if any(column.name == public_column.name for column in private_columns):
        raise ShredderError(
            f"{public_column.name} cannot be both the public and the private label. Choose another, or group it."
        )
    return LabelColumns(public_column, private_columns)


def choose_private_columns(raw: RawData, private: Sequence[str]) -> list[LabelColumn]:
    """Return the private labels' columns of data that has no public label."""
    obvious = [name for name in raw.columns if name.casefold() == "private"]
    return _private_columns(raw, private or obvious)


def _private_columns(raw: RawData, names: Sequence[str]) -> list[LabelColumn]:
    if NO_LABEL in map(str.lower, names) and NO_LABEL not in map(str.casefold, raw.columns):
        if len(names) > 1:
            raise ShredderError(f"The private labels are {short_list(names)}, but {NO_LABEL} must be given alone.")
        return []
    columns = [label_column(raw, name) for name in names]
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise ShredderError(f"{name} is given more than once as a private label. Give each label once.")
    for column in columns:
        counts = Counter(filter(None, column.cells)).values()
        attacked_classes = sum(count >= MIN_ROWS_PER_PRIVATE_CLASS for count in counts)
        limits.check_classes(attacked_classes, f"The private label ({column.name})")
    return columns


def _default_public_name(raw: RawData, private: Sequence[str]) -> str:
    """Return the column that has a usual name for a label, or else the only one that could be the public label."""
    inputs = set(raw.value_names)
    by_folded_name = {name.casefold(): name for name in raw.columns if name not in inputs}
    for usual_name in LABEL_COLUMN_NAMES:
        if usual_name in by_folded_name:
            return by_folded_name[usual_name]
    excluded = (*map(str.casefold, private or ["private"]), "id", "index")
    candidates = [name for folded_name, name in by_folded_name.items() if folded_name not in excluded]
    likely = [name for name in candidates if name != FOLDER_COLUMN and not _names_rows(name, raw.columns[name])]
    if len(likely) == 1 or len(candidates) == 1:
        return (likely or candidates)[0]
    if not (candidates or raw.value_names):
        raise ShredderError(f"The data has no labels for the cloud to answer. {UNLABELLED_OFFER}")
    raise ShredderError(
        f"It is not clear which column is the public label. Choose it with --public, from: "
        f"{short_list(list(raw.columns), MAX_CLASSES_IN_MESSAGE)}. {UNLABELLED_OFFER}"
    )


def _names_rows(name: str, cells: list[str]) -> bool:
    """Tell whether a column holds ids, titles or captions, which no label does."""
    return (
        len(set(cells)) > FEW_CLASSES
        and is_mostly_distinct(cells)
        and (is_id_name(name) or not mostly(is_number, cells))
    )


def _group_classes(column: LabelColumn, groups: Mapping[str, list[str]]) -> LabelColumn:
    """Replace each class by its group. Classes that are in no group form one of their own, which comes first."""
    classes_by_key = {_class_key(name): name for name in column.classes}
    group_of: dict[str, str] = {}
    for group, members in groups.items():
        for member in members:
            if _class_key(member) not in classes_by_key:
                choices = column.classes[:MAX_CLASSES_IN_MESSAGE]
                raise unknown_name("class", member, choices, where=f"in the group {group}")
            if group_of.setdefault(classes_by_key[_class_key(member)], group) != group:
                raise ShredderError(f"The class {quoted(member)} is in two groups. Keep it in one.")

    classes = list(groups)
    remainder = f"not {classes[0]}" if len(groups) == 1 else "other"
    if set(column.classes_with_rows) - set(group_of):
        classes = list(dict.fromkeys([remainder, *groups]))

    if len(classes) == 2 and remainder not in classes:
        name = " or ".join(classes)
    elif len(groups) == 1:
        (name,) = groups
    else:
        name = "group"
    return LabelColumn(name, [group_of.get(cell, remainder) if cell else "" for cell in column.cells], classes)


def match_outputs(column: LabelColumn, output_names: OutputNames) -> dict[str, int] | None:
    """Return the index of each class's output, matched by name or else by number. None unless every class has one."""
    # Reversed, so that the first of two outputs with one name wins.
    exact = {_class_key(name): index for index, names in reversed(list(enumerate(output_names))) for name in names}
    by_name = {key.replace("_", " "): index for key, index in exact.items()} | exact
    by_number = {str(index): index for index in range(len(output_names))}
    keys = {name: _class_key(name) for name in column.classes_with_rows}
    for index_of in (by_name, by_number):
        matched = {
            name: index
            for name, key in keys.items()
            if (index := index_of.get(key, index_of.get(key.replace("_", " ")))) is not None
        }
        if len(matched) == len(keys):
            return matched
    return None


def number_public_label(
    column: LabelColumn, output_names: OutputNames | None, output_count: int | None
) -> NumberedLabel:
    """Number the classes as the network numbers its outputs, whose names and count are None where they are free."""
    classes = column.classes_with_rows
    if len(classes) < 2:
        raise ShredderError(
            f"The public label ({column.name}) has only one class: {short_list(classes) or 'none'}. Give two or more. "
            f"{UNLABELLED_OFFER}"
        )
    if output_names is None:
        output_names = [[name] for name in _default_output_names(column, output_count)]
    elif output_names and output_count not in (None, len(output_names)):
        raise ShredderError(
            f"The list has {counted(len(output_names), 'class', 'classes')}, but the network has "
            f"{counted(output_count, 'output')}. List them all."
        )
    limits.check_classes(len(classes), f"The public label ({column.name})")
    class_indices = match_outputs(column, output_names)
    if class_indices is None:
        output_keys = {_class_key(name) for names in output_names for name in names}
        unmatched = [name for name in classes if _class_key(name) not in output_keys]
        raise ShredderError(
            f"The network has {counted(len(output_names), 'output')} and the data has "
            f"{counted(len(classes), 'class', 'classes')}, "
            f"and it is not known which output means {short_list(unmatched)}. "
            "Check the weights, or list the outputs' names in order with --classes."
        )
    label = Label(name=column.name, classes=tuple(names[-1] for names in output_names))
    return NumberedLabel(label, column.to_indices(class_indices))


def _default_output_names(column: LabelColumn, output_count: int | None) -> list[str]:
    """Name the outputs after the column's classes if there are as many of each, and otherwise by number."""
    classes = column.classes_with_rows
    if output_count is None:
        if len(classes) > max(FEW_CLASSES, len(column.cells) / 2):
            raise ShredderError(
                f"Nearly every row has its own {column.name}, so it is no class. Choose another --public."
            )
        return classes
    if output_count == len(classes):
        return classes
    if output_count == len(column.classes):
        return column.classes
    return [str(index) for index in range(output_count)]


def number_private_label(column: LabelColumn, rows: np.ndarray) -> NumberedLabel:
    """Number the classes of these `rows`. Rows of a class that is too rare to attack are left unlabelled."""
    counts = Counter(column.cells[row] for row in rows)
    common = [name for name in column.classes if counts[name] >= MIN_ROWS_PER_PRIVATE_CLASS]
    rare = [name for name in column.classes if 0 < counts[name] < MIN_ROWS_PER_PRIVATE_CLASS]
    if len(common) < 2:
        raise ShredderError(
            f"The private label ({column.name}) needs two classes of {MIN_ROWS_PER_PRIVATE_CLASS} rows or more, "
            f"and has {len(common)}: too few rows to audit. Choose another --private, or none."
        )
    label = Label(name=column.name, classes=tuple(common))
    indices = column.to_indices({name: index for index, name in enumerate(common)})[rows]
    if not rare:
        return NumberedLabel(label, indices)
    notice = (
        f"Set aside: {counted(len(rare), 'class', 'classes')} of {column.name} with under "
        f"{MIN_ROWS_PER_PRIVATE_CLASS} rows, too rare to attack: {short_list(rare)}. "
        f"The public label still uses their {counted(sum(counts[name] for name in rare), 'row')}."
    )
    return NumberedLabel(label, indices, (notice,))
