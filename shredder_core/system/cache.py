"""A disk cache of arrays that can be computed again, such as activations.

Keys are digests of content, so an entry is never stale. A damaged entry is rebuilt, and the least recently used
entries are removed when the cache outgrows its limit. What cannot be written to it is computed each time.
"""

import math
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np

from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.system.arrays import Arrays, checksum, header_checksum, load_arrays_file, save_arrays_file
from shredder_core.system.disks import NOT_WRITABLE, writing_to
from shredder_core.system.files import DISK_FULL, atomic_path, remove_path
from shredder_core.system.mapping import map_file
from shredder_core.system.paths import home

DEFAULT_GIGABYTES = 20
NPY_ERRORS = (OSError, ValueError, EOFError, SyntaxError, TypeError, TokenError)
"""What NumPy raises for a damaged .npy file."""
_MAX_BYTES_IN_MEMORY = 32 * 2**20
_CHECKSUM_BYTES = 4


class _Entry(NamedTuple):
    """A file or a folder in the cache."""

    last_used: float
    size: int
    path: Path


def folder() -> Path:
    return home() / "cache"


def limit() -> int:
    """Return the cache's limit in bytes, which SHREDDER_CACHE_GB sets."""
    gigabytes = os.environ.get("SHREDDER_CACHE_GB") or DEFAULT_GIGABYTES
    with suppress(ValueError):
        max_bytes = float(gigabytes) * 1e9
        if 0 <= max_bytes < math.inf:
            return int(max_bytes)
    raise ShredderError(f"SHREDDER_CACHE_GB must be a number of gigabytes, 0 or more, not {quoted(gigabytes)}.")


def size() -> int:
    """Return the bytes that the cache holds."""
    return sum(entry.size for entry in _entries())


def trim(max_bytes: int | None = None) -> int:
    """Remove the least recently used entries until the rest fit `max_bytes`, and return the bytes freed.

    By default `max_bytes` is the cache's limit. A job that has mapped a removed file can still read it.
    """
    if max_bytes is None:
        max_bytes = limit()
    entries = _entries()
    excess = sum(entry.size for entry in entries) - max_bytes
    freed = 0
    for entry in entries:
        if freed >= excess:
            break
        with suppress(OSError):
            remove_path(entry.path)
            freed += entry.size
    return freed


def clear() -> int:
    """Remove every entry, and return the bytes freed. Raises ShredderError if some cannot be removed."""
    freed = 0
    failures = []
    for entry in _entries():
        try:
            remove_path(entry.path)
            freed += entry.size
        except FileNotFoundError:
            continue  # Another process has just removed it.
        except OSError as error:
            failures.append(error)
    if failures:
        raise ShredderError(
            f"The cache in {folder()} was not emptied: {counted(len(failures), 'entry', 'entries')} could not be "
            f"removed ({failures[0].strerror or failures[0]}), and {counted(freed, 'byte')} could be freed. Make the "
            "folder writable. On Windows, also stop the jobs that are using it."
        )
    return freed


def mark_used(path: Path) -> None:
    """Record that an entry was just used, so that `trim` removes it last."""
    with suppress(OSError):
        os.utime(path)


def _entries() -> list[_Entry]:
    """List the entries, the least recently used first. Those still being written are hidden files, and left out."""
    entries = []
    for path in folder().glob("[!.]*"):
        with suppress(OSError):  # Another process may just have removed it.
            files = path.iterdir() if path.is_dir() else [path]
            entries.append(_Entry(path.stat().st_mtime, sum(file.stat().st_size for file in files), path))
    return sorted(entries)


def has_arrays(key: str) -> bool:
    """Say whether `cached_arrays` would find an entry under `key`."""
    return (folder() / f"{key}.safetensors").exists()


def cached_arrays(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Return the named arrays that are cached under `key`. `compute` is called only if the cache lacks them."""
    path = folder() / f"{key}.safetensors"
    try:
        arrays = load_arrays_file(path)
        mark_used(path)
    except OSError:
        arrays = compute()
        _try_writing(lambda: save_arrays_file(path, arrays))
        trim()
    return arrays


def cached_rows(key: str, count: int, batches: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """Return the `count` rows cached under `key`, memory-mapped. `batches` is called only if the cache lacks them."""
    path = folder() / f"{key}.npy"
    with suppress(*NPY_ERRORS):
        rows = load_rows(path)
        mark_used(path)
        return rows
    was_written = _try_writing(lambda: write_rows(path, count, batches()))
    try:
        # On Windows, writing fails if another process has made the same entry meanwhile, and has mapped it.
        return _map_rows(path) if was_written else load_rows(path)
    except NPY_ERRORS:  # It could not be written, or another process has cleared the cache since.
        return concatenate_batches(batches())
    finally:
        trim()


def _try_writing(write: Callable[[], None]) -> bool:
    """Write an entry, and return False if the disk is full or does not allow it."""
    try:
        write()
    except OSError as error:
        if error.errno not in (*DISK_FULL, *NOT_WRITABLE):
            raise
        return False
    return True


def write_rows(path: Path, count: int, batches: Iterable[np.ndarray]) -> None:
    """Stream batches of `count` rows in all into an .npy file, and append a checksum.

    It uses plain writes: a full disk is then an OSError, where writing to a memory map would crash the process.
    """
    with writing_to(path), atomic_path(path) as scratch, scratch.open("wb") as file:
        rows_written = 0
        crc = 0
        for index, batch in enumerate(batches):
            if index == 0:
                shape = (count, *batch.shape[1:])
                header = {"descr": batch.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                crc = header_checksum(batch.dtype, shape)
            content = np.ascontiguousarray(batch).data
            file.write(content)
            rows_written += len(batch)
            crc = zlib.crc32(content, crc)
        file.write(crc.to_bytes(_CHECKSUM_BYTES))
        if rows_written != count:
            raise ValueError(f"Expected {counted(count, 'row')} for {path.name}, got {rows_written}.")


def load_rows(path: Path) -> np.ndarray:
    """Memory-map a file that `write_rows` wrote. Raises one of `NPY_ERRORS` if it is missing or damaged."""
    rows = _map_rows(path)
    with path.open("rb") as file:
        file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
        stored_checksum = int.from_bytes(file.read())
    if not rows.flags.c_contiguous or stored_checksum != checksum(rows):
        del rows  # The error would keep the map alive, and Windows cannot replace a mapped file.
        raise OSError(f"{path.name} is damaged: its checksum does not match")
    return rows


def _map_rows(path: Path) -> np.ndarray:
    layout = np.lib.format.open_memmap(path, mode="r")
    with path.open("rb") as file:
        return np.ndarray(layout.shape, layout.dtype, map_file(file), layout.offset, layout.strides)


def concatenate_batches(batches: Iterable[np.ndarray]) -> np.ndarray:
    """Join batches into one array. A large one is mapped from a nameless file, which no crash can leave behind."""
    remaining = iter(batches)
    in_memory = []
    total_bytes = 0
    for batch in remaining:
        in_memory.append(batch)
        total_bytes += batch.nbytes
        if total_bytes > _MAX_BYTES_IN_MEMORY:
            return _concatenate_on_disk(chain(in_memory, remaining))
    return np.concatenate(in_memory)


def _concatenate_on_disk(batches: Iterable[np.ndarray]) -> np.ndarray:
    place, nameless_file = _open_nameless_file()
    with writing_to(place), nameless_file as file:
        for batch in batches:
            file.write(np.ascontiguousarray(batch).data)
        file.flush()
        return np.frombuffer(map_file(file), batch.dtype).reshape(-1, *batch.shape[1:])


def _open_nameless_file() -> tuple[Path, IO[bytes]]:
    """Return a folder and a file in it: the cache's folder or, if that is read-only, the system's temporary one."""
    try:
        folder().mkdir(parents=True, exist_ok=True)
        return folder(), tempfile.TemporaryFile(dir=folder())
    except OSError as error:
        if error.errno not in NOT_WRITABLE:
            raise
    return Path(tempfile.gettempdir()), tempfile.TemporaryFile()
