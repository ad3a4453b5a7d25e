"""Choosing the parser for a table by its file's name."""

import codecs

from shredder_core.data.compression import plain_name, unpacked
from shredder_core.data.json_tables import check_first_record, read_json_table
from shredder_core.data.stored_file import StoredFile
from shredder_core.data.tables import Table, check_first_rows, read_table

SUFFIXES_BY_FORMAT = {
    "csv": (".csv", ".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "json lines": (".jsonl", ".ndjson"),
    "json": (".json",),
    "text": (".txt", ".data", ".dat"),
}
"""In order of preference, for a folder that has its tables in several formats."""
# This much of a table's text is enough to show that it has too many columns, unless their names are very long.
START_BYTES = 32 * 2**20


def table_format(name: str) -> str | None:
    """Return the format of the file called `name`, or None if it is no table."""
    plain = plain_name(name)
    return next((found for found, suffixes in SUFFIXES_BY_FORMAT.items() if plain.endswith(suffixes)), None)


def parse_table(
    source: bytes | StoredFile, name: str, encoding: str | None = None, *, unlabelled: bool = False
) -> Table:
    """Parse a table in any of the formats, compressed or not. Its size and width are checked before it is read."""
    packed = StoredFile.holding(source) if isinstance(source, bytes) else source
    file = unpacked(packed, name)
    match table_format(name):
        case "parquet":
            from shredder_core.data.parquet_tables import read_parquet_table  # It is slow to import pyarrow.

            # Parquet is read from its end, which not every stream of unpacked bytes allows.
            return read_parquet_table(file if file is packed else StoredFile.holding(file.read()), name)
        case "json" | "json lines":
            check_first_record(_start_of(file), name)
            return read_json_table(file.read(), name, encoding)
        case _:
            check_first_rows(_start_of(file), name, unlabelled=unlabelled)
            return read_table(file.read(), name, encoding, unlabelled=unlabelled)


def _start_of(file: StoredFile) -> str:
    """Return the start of a text, decoded just well enough to show its punctuation, whichever encoding it has."""
    with file.open() as stream:
        start = stream.read(min(START_BYTES, file.size))
    for mark in (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        start = start.removeprefix(mark)
    return start.replace(b"\0", b"").decode("latin-1")
