"""Reading a Parquet file as a table, with the pictures and class names that Hugging Face's data sets keep in one."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shredder_core.data.json_tables import add_column
from shredder_core.data.stored_file import StoredFile
from shredder_core.data.tables import Table
from shredder_core.errors import ShredderError, counted
from shredder_core.system import limits
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.files import DISK_FULL

BATCH_ROWS = 1024
PANDAS_INDEX_PREFIX = "__index_level_"


def read_parquet_table(file: StoredFile, name: str) -> Table:
    """Parse the file called `name`. A nested field's column is called `outer.inner`."""
    try:
        arrow_table = _read_within_limits(file, name)
        if not arrow_table.num_rows:
            raise ShredderError(f"{name} has no rows.")
        table = Table({}, list(range(1, arrow_table.num_rows + 1)), None, "row")
        for column_name, column in zip(arrow_table.column_names, arrow_table.columns, strict=True):
            if not column_name.startswith(PANDAS_INDEX_PREFIX):
                _add_arrow_column(table, column_name, column)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            raise
        raise ShredderError(f"{name} is not a whole Parquet file ({error}). Save or download it again.") from error
    for column_name, classes in _class_names(arrow_table.schema).items():
        if column_name in table.columns:
            _name_classes(table, column_name, classes, name)
    return table


def _checked_metadata(stored: StoredFile, name: str) -> pq.FileMetaData:
    """Read the file's footer alone, and check the sizes that it states."""
    try:
        with stored.open() as stream:
            # The footer starts with a list of the root and the columns. pyarrow stops there if that is too long.
            metadata = pq.ParquetFile(stream, thrift_container_size_limit=limits.MAX_COLUMNS + 1).metadata
    except OSError as error:
        if "Exceeded size limit" in str(error):
            raise limits.exceeded(limits.MAX_COLUMNS, name, "columns") from error
        raise
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    cell_count = sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
    limits.check(cell_count, limits.MAX_CELLS, name, "cells")
    limits.check(sum(group.total_byte_size for group in groups), limits.MAX_FILE_BYTES, f"Unpacked, {name}", "bytes")
    return metadata


def _read_within_limits(stored: StoredFile, name: str) -> pa.Table:
    """Read all the rows. The sizes that the file states are checked first, and the true ones as it is read."""
    metadata = _checked_metadata(stored, name)
    file = pq.ParquetFile(pa.BufferReader(stored.read()), metadata=metadata)

    def batches() -> Iterator[pa.RecordBatch]:
        total_bytes = 0
        # Threads would outlive the reading, and workers fork.
        for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
            total_bytes += batch.nbytes
            limits.check(total_bytes, limits.MAX_FILE_BYTES, f"Unpacked, {name}", "bytes")
            yield batch

    return pa.Table.from_batches(list(batches()), file.schema_arrow)


def _add_arrow_column(table: Table, name: str, column: pa.ChunkedArray) -> None:
    kind = column.type
    if pa.types.is_struct(kind):
        fields = dict(zip((field.name for field in kind), column.flatten(), strict=True))
        if fields.keys() == {"bytes", "path"}:  # A picture is either in the table, or in a file that it names.
            is_embedded = fields["bytes"].null_count < len(column)
            _add_arrow_column(table, name, fields["bytes" if is_embedded else "path"])
        else:
            for field_name, field in fields.items():
                _add_arrow_column(table, f"{name}.{field_name}", field)
    elif pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        try:  # Some programs store text as bytes.
            add_column(table, name, column.cast(pa.large_string()).to_pylist())
        except pa.ArrowInvalid:
            table.pictures[name] = _to_byte_arrays(column)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        # Equal numbers share one string, which matters in a table of pixels.
        encoded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        table.columns[name] = np.array(encoded.dictionary.to_pylist(), object)[encoded.indices.to_numpy()].tolist()
    elif _is_list_of_numbers(kind) and len(column[0].as_py() or ()) > 1:
        table.arrays[name] = list(column.to_numpy())
    else:
        add_column(table, name, column.to_pylist())


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and (pa.types.is_integer(kind.value_type) or pa.types.is_floating(kind.value_type))


def _to_byte_arrays(column: pa.ChunkedArray) -> list[np.ndarray]:
    """Return each row's bytes as a view of one array, which is on disk if it is large."""
    lengths = []

    def contents() -> Iterator[np.ndarray]:
        for value in column:
            content = value.as_py() or b""
            lengths.append(len(content))
            yield np.frombuffer(content, np.uint8)

    joined = concatenate_batches(contents())
    return np.split(joined, np.cumsum(lengths)[:-1])


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names that Hugging Face's metadata gives to the numbered classes of each label."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features: dict[str, Any] = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: list(map(str, feature["names"]))
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("names")
        }
    return {}


def _name_classes(table: Table, column: str, classes: list[str], name: str) -> None:
    """Replace a column's numbers by the classes' names. Hugging Face writes −1 for a row that has no label."""
    class_of = {str(index): class_name for index, class_name in enumerate(classes)} | {"-1": "", "": ""}
    if not class_of.keys() >= set(table.columns[column]):
        raise ShredderError(
            f"{name} names {counted(len(classes), 'class', 'classes')} of {column}, "
            f"but its labels are not all 0 to {len(classes) - 1}."
        )
    table.columns[column] = [class_of[cell] for cell in table.columns[column]]
    table.class_orders[column] = classes
