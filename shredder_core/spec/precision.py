"""The precisions in which values can be sent."""

from typing import Literal

from shredder_core.errors import unknown_name

Precision = Literal["float32", "float16", "8-bit"]
PRECISIONS: tuple[Precision, ...] = ("float32", "float16", "8-bit")


def check_precision(name: str) -> Precision:
    spelled = {"int8": "8-bit", "uint8": "8-bit", "8bit": "8-bit"}.get(name.lower(), name.lower())
    for precision in PRECISIONS:
        if spelled == precision:
            return precision
    raise unknown_name("precision", name, PRECISIONS)


def bytes_sent(values: int, precision: Precision) -> int:
    """In 8 bits, the least and the greatest value go along as float32."""
    return {"float32": 4 * values, "float16": 2 * values, "8-bit": values + 8}[precision]
