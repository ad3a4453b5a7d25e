"""Telling what a table's cells hold: numbers, classes, names of pictures or prose."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from shredder_core.data import images

MISSING_NUMBERS = {"", "?", "-", ".", "na", "n/a", "nan", "none", "null", "#n/a", "#div/0!", "#value!", "#ref!"}
SAMPLE_CELLS = 200
# A column holds something if this share of its filled cells do.
MIN_SHARE = 0.9
MAX_PATH_LENGTH = 300
MAX_NUMBER_LENGTH = 40
MAX_LIKELY_CLASSES = 100
MIN_ROWS_PER_LIKELY_CLASS = 5

_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
_DECORATIONS = str.maketrans({"−": "-"} | dict.fromkeys("'’$€£¥₹%\u00a0\u202f"))
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|idx|index|uuid)|unnamed: \d+|row|rownames?)|.*[a-z](Id|ID)")


def sample(cells: Sequence[str]) -> Sequence[str]:
    """Return a few hundred cells, from all over a column."""
    return cells[:: 1 + len(cells) // SAMPLE_CELLS]


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with a decimal point or comma and perhaps with marks between its thousands."""
    return bool(_NUMBER.fullmatch(cell) or (len(cell) < MAX_NUMBER_LENGTH and _NUMBER.fullmatch(plain_number(cell))))


def plain_number(cell: str) -> str:
    """Remove a spreadsheet's formatting from a number, apart from its points and commas: ($1.5) becomes -1.5."""
    plain = unicodedata.normalize("NFKC", cell.translate(_DECORATIONS)).strip()
    if plain.startswith("(") and plain.endswith(")"):
        return f"-{plain[1:-1]}"
    return f"-{plain[:-1]}" if plain.endswith("-") else plain


def is_picture_name(cell: str) -> bool:
    return len(cell) < MAX_PATH_LENGTH and cell.lower().endswith(images.SUFFIXES)


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """Tell whether nearly all of a column's filled cells pass a test, judging by a sample."""
    filled = {cell: count for cell, count in Counter(sample(cells)).items() if cell.lower() not in MISSING_NUMBERS}
    passed = sum(count for cell, count in filled.items() if test(cell))
    return bool(filled) and passed >= MIN_SHARE * sum(filled.values())


def has_few_classes(cells: Sequence[str]) -> bool:
    """Tell whether a column repeats a few values, as a label does."""
    return 2 <= len(set(cells) - {""}) <= min(MAX_LIKELY_CLASSES, len(cells) / MIN_ROWS_PER_LIKELY_CLASS)


def is_mostly_distinct(cells: Sequence[str]) -> bool:
    """Tell whether most rows have a value of their own, as names and captions do."""
    return len(set(cells)) > len(cells) / 2


def is_id_name(column: str) -> bool:
    """Tell whether a column's name is like `id`, `user_id` or `PassengerId`."""
    return bool(_ID_NAME.fullmatch(column))


def find_column(columns: Iterable[str], names: Iterable[str]) -> str | None:
    """Return the column that has the first of these names, in any letter case."""
    by_folded_name = {column.casefold(): column for column in columns}
    return next((by_folded_name[name.casefold()] for name in names if name.casefold() in by_folded_name), None)
