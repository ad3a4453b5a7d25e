"""Parsing a table's numbers, and telling whether they are the pixels of square pictures."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from shredder_core.data.cells import is_number, plain_number
from shredder_core.errors import ShredderError, quoted

BOOLEANS = {"true": 1.0, "false": 0.0}
# A smaller picture cannot be told from a row of counts, unless its columns' names say that they are pixels.
MIN_NAMED_SIDE = 8
MIN_UNNAMED_SIDE = 16
SAMPLE_PICTURES = 200

# Each of these can be read in only one way, unlike 1,234 and 1.234.
_HAS_DECIMAL_COMMA = re.compile(r"[+-]?([\d.]*,(\d{1,2}|\d{4,})|(0|\d{4,}|.+\.\d{3}),\d+)([eE].+)?")
_HAS_DECIMAL_POINT = re.compile(r"[+-]?([\d,]*\.(\d{1,2}|\d{4,})|(0|\d{4,}|.+,\d{3})\.\d+|\d+(,\d{3}){2,})([eE].+)?")


class Pictures(NamedTuple):
    """Rows of numbers as pictures, and what was assumed of them."""

    pixels: np.ndarray
    """[n, height, width, channels]"""
    description: str


def parse_columns(columns: Mapping[str, list[str]]) -> np.ndarray:
    """Return floats of [rows, columns], with NaN wherever a cell is no number."""
    values = np.empty((len(columns), len(next(iter(columns.values())))), np.float32)
    distinct = {name: set(cells) for name, cells in columns.items()}
    decimal_mark = _find_decimal_mark(distinct)
    for index, (name, cells) in enumerate(columns.items()):
        number_of = {cell: _parse_number(cell, decimal_mark) for cell in distinct[name]}
        with np.errstate(over="ignore"):
            values[index] = np.fromiter(map(number_of.__getitem__, cells), np.float64, len(cells))
    return np.ascontiguousarray(values.T)


def _find_decimal_mark(columns: Mapping[str, set[str]]) -> str:
    """Return the point or the comma, as the table's unambiguous numbers show. With neither, commas are refused."""
    with_comma = [(name, cell) for name, cells in columns.items() for cell in cells if "," in cell and is_number(cell)]
    if not with_comma:
        return "."
    has_comma = any(_HAS_DECIMAL_COMMA.fullmatch(plain_number(cell)) for _, cell in with_comma)
    has_point = any(_HAS_DECIMAL_POINT.fullmatch(plain_number(cell)) for cells in columns.values() for cell in cells)
    if has_comma == has_point:
        name, cell = min(with_comma)
        raise ShredderError(
            f"It is not clear whether the comma in {quoted(cell)}, in the column {name}, marks decimals or thousands. "
            "Save the numbers with decimal points and no other marks."
        )
    return "," if has_comma else "."


def _parse_number(cell: str, decimal_mark: str) -> float:
    if decimal_mark == ".":
        with suppress(ValueError):
            return float(cell)
    with suppress(ValueError):
        return float(plain_number(cell).replace("." if decimal_mark == "," else ",", "").replace(",", "."))
    return BOOLEANS.get(cell.lower(), math.nan)


def parse_list(cell: str | Sequence[float] | None) -> np.ndarray:
    """Return the numbers of a list, or of a cell such as `1 2 3` or `[1, 2, 3]`. There are none if it is neither."""
    try:
        items = re.sub(r"[\[\](),;]", " ", cell).split() if isinstance(cell, str) else cell
        with np.errstate(over="ignore"):
            return np.array([] if items is None else items, np.float32).ravel()
    except (ValueError, TypeError, OverflowError):
        return np.empty(0, np.float32)


def as_pictures(values: np.ndarray, *, named_pixels: bool) -> Pictures | None:
    """Return rows of numbers as square pictures, if their count and their range allow that they are."""
    count = values.shape[1]
    channels = next((channels for channels in (1, 3) if channels * math.isqrt(count // channels) ** 2 == count), None)
    if channels is None or values.min() < 0 or values.max() > 255:
        return None
    side = math.isqrt(count // channels)
    is_bytes = values.max() > 1 and bool((values == values.round()).all())
    if side < MIN_NAMED_SIDE or not (named_pixels or (side >= MIN_UNNAMED_SIDE and is_bytes and values.max() > 127)):
        return None
    if is_bytes:
        values = values.astype(np.uint8)
    elif values.max() > 1:
        values = values / np.float32(255)
    by_pixel = values.reshape(-1, side, side, channels)
    if channels == 1:
        return Pictures(by_pixel, f"grey pictures of {side}×{side}, row by row")
    by_plane = np.moveaxis(values.reshape(-1, channels, side, side), 1, -1)
    if _roughness(by_plane) < _roughness(by_pixel):
        return Pictures(by_plane, f"colour pictures of {side}×{side}, with all the red first, then green and blue")
    return Pictures(by_pixel, f"colour pictures of {side}×{side}, with red, green and blue for each pixel in turn")


def _roughness(pictures: np.ndarray) -> float:
    """Return how much neighbouring pixels differ. They differ more in pictures that are laid out wrongly."""
    some = pictures[:SAMPLE_PICTURES].astype(np.float32)
    return float(sum(np.abs(np.diff(some, axis=axis)).mean() for axis in (1, 2)))
