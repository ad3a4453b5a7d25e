"""The embedded State of the Union addresses, whole, and how they are packed from their source."""

import json
import lzma
from pathlib import Path
from typing import NamedTuple

from shredder_core.errors import ShredderError
from shredder_core.system.files import atomic_path
from shredder_core.system.paths import ASSETS

CREDIT = "State of the Union addresses, collected by the stdlib authors (public domain)"
ARCHIVE = ASSETS / "speeches" / "addresses.jsonl.xz"


class Address(NamedTuple):
    year: int
    speaker: str
    text: str


def read_addresses(archive: Path = ARCHIVE) -> list[Address]:
    """Return all the addresses, the oldest first."""
    with lzma.open(archive) as lines:
        return [Address(**json.loads(line)) for line in lines]


def write_addresses(source: Path, archive: Path = ARCHIVE) -> None:
    """Pack the `data` folder of stdlib's `datasets-sotu`, which has a JSON file for each address."""
    try:
        records = [json.loads(path.read_bytes()) for path in sorted(source.glob("[12]*.json"))]
        addresses = [Address(record["year"], record["name"], record["text"]) for record in records]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ShredderError(f"A JSON file in {source} is not an address with a year, a name and a text.") from error
    if not addresses:
        raise ShredderError(f"{source} holds no addresses. Give the data folder of stdlib's datasets-sotu.")
    lines = "".join(json.dumps(address._asdict(), ensure_ascii=False) + "\n" for address in addresses)
    with atomic_path(archive) as scratch:
        # A dictionary of this size spans all the text, and is all the memory that reading needs.
        filters = [{"id": lzma.FILTER_LZMA2, "preset": 9, "dict_size": 2**24, "pb": 0}]
        scratch.write_bytes(lzma.compress(lines.encode(), filters=filters))
