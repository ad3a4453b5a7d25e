"""The precisions in which values can be sent."""

from typing import Literal

from shredder_core.errors import unknown_name

Precision = Literal["float32", "float16", "8-bit"]
PRECISIONS: tuple[Precision, ...] = ("float32", "float16", "8-bit")
_ALIASES = {"int8": "8-bit", "uint8": "8-bit", "8bit": "8-bit"}
# An 8-bit query also sends its least and its greatest value, as float32.
_RANGE_BYTES = 8


def check_precision(name: str) -> Precision:
    """Return the precision that a user's name or alias stands for."""
    spelling = _ALIASES.get(name.lower(), name.lower())
    for precision in PRECISIONS:
        if spelling == precision:
            return precision
    raise unknown_name("precision", name, PRECISIONS)


def bytes_sent(values: int, precision: Precision, mask_bytes: int | None = None) -> int:
    """Return the size of a query that holds so many values, and perhaps a mask."""
    return (mask_bytes or 0) + {"float32": 4 * values, "float16": 2 * values, "8-bit": values + _RANGE_BYTES}[precision]
