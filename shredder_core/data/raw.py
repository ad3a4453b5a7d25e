"""Data as it was found: items that are not decoded yet, and labels that are still text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from shredder_core.spec.architectures import Kind

CLASS = "class"
"""The column that folders, or an array named `y`, give."""
_PARTS = {
    "train": ("train", "training", "trainset", "tr"),
    "val": ("val", "valid", "validation", "dev", "holdout", "eval"),
    "test": ("test", "testing", "testset", "te"),
}


@dataclass
class Raw:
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
    plain = "".join(filter(str.isalnum, word.lower()))
    return next((part for part, spellings in _PARTS.items() if plain in spellings), None)


def some(names: Sequence[str], most: int = 8) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
