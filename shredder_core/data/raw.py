"""Data as it was found: items that are not decoded yet, and labels that are still text."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from shredder_core.errors import ShredderError, quoted
from shredder_core.spec.architectures import Kind

CLASS = "class"
"""The column that folders, or an array named `y`, give."""
_SPLIT = ("split", "set", "subset", "partition", "part", "usage", "fold")
_PARTS = {
    "train": ("train", "training", "trainset", "tr"),
    "val": ("val", "valid", "validation", "dev", "holdout", "eval"),
    "test": ("test", "testing", "testset", "te"),
}


@dataclass
class RawData:
    kind: Kind
    item: Callable[[int], Any]
    """A row's encoded picture, array or text. Raises OSError if it cannot be had."""
    names: Sequence[str]
    """What messages call each row."""
    columns: dict[str, list[str]]
    """Empty text where a row has no label."""
    parts: list[str] | None = None
    """train, val or test."""
    orders: dict[str, list[str]] = field(default_factory=dict)
    """A column's classes in the data's own order, where it has one. Some may have no rows."""
    skipped: list[str] = field(default_factory=list)
    """Each file or row that was left out, with the reason."""
    notices: list[str] = field(default_factory=list)


def part_named(word: str) -> str | None:
    plain = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", word).lower()))
    return next((part for part, spellings in _PARTS.items() if plain in spellings), None)


def split_column(columns: dict[str, list[str]], places: Sequence[str]) -> list[str] | None:
    """Takes the column that names each row's split out of `columns`, if there is one."""

    def is_split(title: str) -> bool:
        counts = Counter(filter(None, columns[title]))
        known = sum(count for cell, count in counts.items() if part_named(cell))
        return known > (0 if title.casefold() in _SPLIT else 0.9 * counts.total()) or title.casefold() == "split"

    title = next(filter(is_split, columns), None)
    if title is None:
        return None
    cells = columns.pop(title)
    for row, cell in enumerate(cells):
        # A totals row has no label either, and is left out for that.
        if cell and not part_named(cell) and any(other[row] for other in columns.values()):
            raise ShredderError(f"The split on {places[row]} is {quoted(cell)}. Use train, val or test.")
    return [part_named(cell) or "train" for cell in cells] if any(cells) else None
