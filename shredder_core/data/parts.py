"""Parts that a column gives by number or by flag, and parts whose labels were withheld."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress

from shredder_core.data.cells import find_column
from shredder_core.data.raw import LABEL_COLUMN_NAMES, RawData, parse_part, pop_split_column
from shredder_core.errors import ShredderError, counted, quoted, short_list

NUMBERED_COLUMN = re.compile(r"((eval|data|train_?(val_?)?test)?_?(split|partition)|subset|set)(_?id)?")
FOLD_COLUMN = re.compile(r"(k|cv)?_?fold(_?id)?")
FLAG_COLUMN = re.compile(r"(is|in)_?([a-z]+?)(_?(set|image|img))?|(train|test)")
FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
PLACEHOLDERS = {"-1", "-1.0", "-100", "-999", "?", "na", "none", "unknown", "unlabeled", "unlabelled", "hidden", "tbd"}
# Fewer rows than this may all have one class by chance.
MIN_CONSTANT_ROWS = 20


def pop_parts(
    columns: dict[str, list[str]], row_names: Sequence[str], notices: list[str], labels: Sequence[str] = ()
) -> list[str] | None:
    """Remove the column that gives each row's part, by name, number or flag, and return the parts.

    What numbers and flags were taken to mean is added to `notices`. The columns called `labels` are not taken for them.
    """
    for name, cells in columns.items():
        if find_column([name], labels) or len(columns) == 1:
            continue
        key = re.sub(r"\W", "_", name.lower())
        if FOLD_COLUMN.fullmatch(key) and not any(map(parse_part, set(cells))):
            notices.append(f"{name} was not used for the splits. To test on one fold, mark it in a column named split.")
        if part_of := _numbered_parts(name, key, cells) or _flagged_parts(key, cells):
            if named := _named_parts(columns, name, row_names):
                return named
            meanings = ", ".join(f"{cell} is {part}" for cell, part in part_of.items())
            notices.append(f"In {name}, it was assumed that {meanings}. If not, write train, val and test there.")
            return [part_of.get(cell, "train") for cell in columns.pop(name)]
    return pop_split_column(columns, row_names)


def _named_parts(columns: dict[str, list[str]], numbered: str, row_names: Sequence[str]) -> list[str] | None:
    """Pop a column that spells the parts out, since it needs no guess, if there is one beside the `numbered` one."""
    others = {name: cells for name, cells in columns.items() if name != numbered}
    parts = pop_split_column(others, row_names)
    for name in columns.keys() - others.keys() - {numbered}:
        del columns[name]
    return parts


def _numbered_parts(name: str, key: str, cells: list[str]) -> dict[str, str] | None:
    """Return the part that each number means. Three are in CelebA's order, and of two the commoner is train."""
    if not NUMBERED_COLUMN.fullmatch(key):
        return None
    counts = Counter(filter(None, cells))
    if len(counts) < 2 or not all(re.fullmatch(r"-?\d{1,3}(\.0*)?", cell) for cell in counts):
        return None
    numbers = sorted(counts, key=float)
    commonest = max(numbers, key=counts.__getitem__)
    if len(numbers) == 2:
        return {number: "train" if number == commonest else "test" for number in numbers}
    if len(numbers) == 3 and commonest == numbers[0]:
        return dict(zip(numbers, ("train", "val", "test"), strict=True))
    if "split" not in key and "partition" not in key:
        return None
    raise ShredderError(
        f"It is not clear which splits the numbers in {name} mean: {short_list(numbers)}. "
        "Write train, val and test there, or rename the column."
    )


def _flagged_parts(key: str, cells: list[str]) -> dict[str, str] | None:
    """Return the part that each flag means, in a column such as `is_train` or fastai's `is_valid`."""
    match = FLAG_COLUMN.fullmatch(key)
    part = parse_part(match[2] or match[5]) if match else None
    flags = sorted(set(cells) - {""}) if part else []
    if not part or {FLAGS.get(flag.lower()) for flag in flags} != {True, False}:
        return None
    # A column that says whether a row is valid is mostly true, and one that says whether it shows a train is not.
    is_mostly_true = sum(FLAGS.get(cell.lower(), False) for cell in cells) > len(cells) / 2
    if (part != "train" and is_mostly_true) or (key == "train" and not is_mostly_true):
        return None
    other = "test" if part == "train" else "train"
    return {flag: part if FLAGS[flag.lower()] else other for flag in flags}


def clear_withheld_labels(raw: RawData, public: str | None) -> None:
    """Empty the labels of a part that has one stand-in for all of them, as the test part of a competition has."""
    inputs = set(raw.value_names)
    labels = {name: cells for name, cells in raw.columns.items() if name not in inputs}
    public = find_column(labels, [public] if public else LABEL_COLUMN_NAMES)
    if public is None and len(labels) == 1:
        (public,) = labels
    parts = raw.parts if raw.parts and set(raw.parts) != {"train"} else []
    is_in = {part: [each == part for each in parts] for part in ("train", "val", "test")}
    for name, cells in labels.items():
        counts = {part: Counter(filter(None, compress(cells, flags))) for part, flags in is_in.items()}
        trained = counts["train"]
        for part in ("val", "test"):
            found = counts[part]
            if len(found) != 1 or len(trained) < 2:
                continue
            (value,) = found
            is_placeholder = value.lower() in PLACEHOLDERS and value not in trained
            is_dummy = name == public and name not in raw.class_orders and found[value] >= MIN_CONSTANT_ROWS
            if is_placeholder or is_dummy:
                cells[:] = ["" if other == part else cell for other, cell in zip(raw.parts or (), cells, strict=True)]
                raw.notices.append(
                    f"{name} is {quoted(value)} throughout the {part} part, so its {counted(found[value], 'row')} "
                    "were taken to have no such label."
                )
        if name == public and {"-1", "0", "1"} <= set(cells) and "-2" not in cells:
            raw.notices.append(f"In {name}, -1 was kept as a class. If it means that a row has no label, empty it.")
