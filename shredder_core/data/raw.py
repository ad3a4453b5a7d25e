"""Data as it was found: inputs that are not decoded yet, and labels that are still text.

Data may come divided into *parts*: train, val and test. `splits.py` makes an audit's four splits from those.
"""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import Any

from shredder_core.data.mask_values import MaskFile
from shredder_core.errors import ShredderError, quoted
from shredder_core.spec.architectures import Kind

CLASS_COLUMN = "class"
"""The name of the column that class folders, or an array named `y`, give."""
FOLDER_COLUMN = "folder"
"""The name of the column that pictures' folders give, where a table gives the labels."""
LABEL_COLUMN_NAMES = ("public", CLASS_COLUMN, "label", "labels", "category", "target", "y", "group", "topic")
"""The usual names of a public label, the likeliest first."""
UNLABELLED_OFFER = "If the data has no labels, give a trained network and add --unlabelled."
SPLIT_COLUMN_NAMES = ("split", "set", "subset", "partition", "part", "usage", "fold")
# A column of any other name gives the parts if more than this share of its cells name one.
MIN_SHARE_OF_PART_NAMES = 0.9
PART_SPELLINGS = {
    "train": ("train", "training", "trainset", "tr"),
    "val": ("val", "valid", "validation", "dev", "holdout", "eval", "publictest"),
    "test": ("test", "testing", "testset", "te", "privatetest"),
}
# In a longer name, these spellings more often mean something else.
AMBIGUOUS_SPELLINGS = ("tr", "te", "eval")


@dataclass
class RawData:
    """What every reader returns, whatever form the data had."""

    kind: Kind
    load_input: Callable[[int], Any]
    """Returns a row's encoded picture, array or text. Raises OSError if it is missing or cannot be read."""
    row_names: Sequence[str]
    """What messages call each row."""
    columns: dict[str, list[str]]
    """The candidate labels, by column name. A cell is empty where its row has no label."""
    parts: list[str] | None = None
    """Each row's part (train, val or test), if the data came divided."""
    class_orders: dict[str, list[str]] = field(default_factory=dict)
    """A column's classes in the data's own order, where it has one. Some classes may have no rows."""
    skipped: list[str] = field(default_factory=list)
    """Each file or row that was left out, with the reason."""
    notices: list[str] = field(default_factory=list)
    encodings: dict[str, str] = field(default_factory=dict)
    """The encoding in which each table was read, by file name."""
    value_names: Sequence[str] = ()
    """What each of a row's numbers is called, where a table's columns give them."""
    load_mask: Callable[[int], MaskFile] | None = None
    """Returns a row's segmentation mask, if masks are the public label. Raises OSError if it cannot be read."""


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about the data. The fields are the arguments of `read_data`."""

    input_column: str | None = None
    encoding: str | None = None
    unlabelled: bool = False
    public: str | None = None
    private: Sequence[str] = ()
    task: str | None = None

    @property
    def asks_for_masks(self) -> bool:
        return self.task == "segmentation"

    @property
    def allows_masks(self) -> bool:
        """Whether nothing that the user said rules out masks as the public label."""
        return self.asks_for_masks or not (self.task or self.public or self.unlabelled)

    def are_all_private(self, columns: Iterable[str]) -> bool:
        """Say whether none of these columns could be meant as the public label."""
        return set(map(str.casefold, columns)) <= {"private", *map(str.casefold, self.private)}

    @property
    def label_names(self) -> list[str]:
        return [name for name in (self.public, *self.private) if name]


def chain_rows(sequences: Sequence[Sequence[Any]]) -> Callable[[int], Any]:
    """Return a function that indexes the sequences as if they were joined end to end, without copying them."""
    starts = [0, *accumulate(map(len, sequences))]

    def get_row(row: int) -> Any:
        index = bisect_right(starts, row) - 1
        return sequences[index][row - starts[index]]

    return get_row


@lru_cache(maxsize=4096)
def parse_part(word: str) -> str | None:
    """Return train, val or test if `word` is a spelling of one of them."""
    plain = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", word).lower()))
    return next((part for part, spellings in PART_SPELLINGS.items() if plain in spellings), None)


def first_part(words: Iterable[str]) -> str | None:
    """Return the first part that any of `words` names."""
    return next(filter(None, map(parse_part, words)), None)


def part_in_name(name: str) -> str | None:
    """Return the part that a name such as `seg_train`, `trainLabels` or `val2017` holds, unless it holds two."""
    words = [
        word for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name) if word.lower() not in AMBIGUOUS_SPELLINGS
    ]
    parts = set(filter(None, map(parse_part, words)))
    return parse_part(name) or (parts.pop() if len(parts) == 1 else None)


def pop_split_column(columns: dict[str, list[str]], row_names: Sequence[str]) -> list[str] | None:
    """Remove the column that gives each row's part from `columns`, and return the parts. None if there is none."""
    name = next((name for name, cells in columns.items() if _is_split_column(name, cells)), None)
    if name is None:
        return None
    cells = columns.pop(name)
    for row, cell in enumerate(cells):
        # A row of totals has no label, so it is skipped later and need not be refused here.
        if cell and not parse_part(cell) and any(other[row] for other in columns.values()):
            raise ShredderError(f"The split on {row_names[row]} is {quoted(cell)}. Use train, val or test.")
    return [parse_part(cell) or "train" for cell in cells] if any(cells) else None


def _is_split_column(name: str, cells: list[str]) -> bool:
    if name.casefold() == "split":
        return True
    counts = Counter(filter(None, cells))
    part_names = sum(count for cell, count in counts.items() if parse_part(cell))
    if name.casefold() in SPLIT_COLUMN_NAMES:
        return part_names > 0
    return part_names > MIN_SHARE_OF_PART_NAMES * counts.total()
