"""Choosing the parser for a table by its file's name."""

from shredder_core.data.compression import decompress, plain_name
from shredder_core.data.json_tables import read_json_table
from shredder_core.data.tables import Table, read_table

SUFFIXES_BY_FORMAT = {
    "csv": (".csv", ".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "json lines": (".jsonl", ".ndjson"),
    "json": (".json",),
    "text": (".txt", ".data", ".dat"),
}
"""In order of preference, for a folder that has its tables in several formats."""


def table_format(name: str) -> str | None:
    """Return the format of the file called `name`, or None if it is no table."""
    plain = plain_name(name)
    return next((found for found, suffixes in SUFFIXES_BY_FORMAT.items() if plain.endswith(suffixes)), None)


def parse_table(content: bytes, name: str, encoding: str | None = None, *, unlabelled: bool = False) -> Table:
    """Parse a table in any of the formats, compressed or not."""
    match table_format(name):
        case "parquet":
            from shredder_core.data.parquet_tables import read_parquet_table  # It is slow to import pyarrow.

            return read_parquet_table(decompress(content, name), name)
        case "json" | "json lines":
            return read_json_table(content, name, encoding)
        case _:
            return read_table(content, name, encoding, unlabelled=unlabelled)
