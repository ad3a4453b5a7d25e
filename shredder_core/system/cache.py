"""A disk cache of what can be computed again. Keys come from content; a damaged entry is rebuilt."""

import math
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np

from shredder_core.errors import ShredderError, quoted
from shredder_core.system.arrays import checksum, checksum_start, load_arrays_file, save_arrays_file
from shredder_core.system.files import atomic_path
from shredder_core.system.paths import home

DEFAULT_GIGABYTES = 20
NPY_ERRORS = (OSError, ValueError, EOFError, SyntaxError, TypeError, TokenError)
"""What NumPy raises for a damaged .npy file."""
_IN_MEMORY = 32 << 20


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


def folder() -> Path:
    return home() / "cache"


def limit() -> int:
    """In bytes."""
    chosen = os.environ.get("SHREDDER_CACHE_GB") or DEFAULT_GIGABYTES
    with suppress(ValueError):
        if 0 <= float(chosen) * 1e9 < math.inf:
            return int(float(chosen) * 1e9)
    raise ShredderError(f"SHREDDER_CACHE_GB must be a number of gigabytes, 0 or more, not {quoted(chosen)}.")


def entries() -> list[Entry]:
    """The least recently used first. What is still being written is hidden, and left out."""
    found = []
    for path in folder().glob("[!.]*"):
        with suppress(OSError):  # another process may just have removed it
            size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
            found.append(Entry(path.stat().st_mtime, size, path))
    return sorted(found)


def size() -> int:
    return sum(entry.size for entry in entries())


def trim(to: int | None = None) -> int:
    """Remove entries until the rest fit the limit. Gives the bytes freed. A job keeps what it has mapped."""
    found, freed = entries(), 0
    excess = sum(entry.size for entry in found) - (limit() if to is None else to)
    for entry in found:
        if freed >= excess:
            break
        with suppress(OSError):
            shutil.rmtree(entry.path) if entry.path.is_dir() else entry.path.unlink()
            freed += entry.size
    return freed


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def cached_rows(key: str, count: int, batches: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """`count` rows, memory-mapped. `batches` is called only when the cache lacks them."""
    path = folder() / f"{key}.npy"
    with suppress(*NPY_ERRORS):
        rows = load_rows(path)
        mark_used(path)
        return rows
    write_rows(path, count, batches())
    try:
        return map_rows(path)
    except FileNotFoundError:  # the cache was cleared this very moment
        return concatenate_batches(batches())
    finally:
        trim()


def load_rows(path: Path) -> np.ndarray:
    rows = map_rows(path)
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        if not rows.flags.c_contiguous or int.from_bytes(file.read()) != checksum(rows):
            raise OSError(f"{path.name} is damaged: its checksum does not match")
    return rows


def map_rows(path: Path) -> np.ndarray:
    # Copy-on-write, because torch wants arrays that it could write to.
    return np.asarray(np.load(path, mmap_mode="c"))


def write_rows(path: Path, count: int, batches: Iterable[np.ndarray]) -> None:
    """Stream batches into an .npy file, with a checksum after them.

    Plain writes make a full disk an error, where a map would crash.
    """
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        written = total = 0
        for batch in batches:
            if not file.tell():
                shape = (count, *batch.shape[1:])
                header = {"descr": batch.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                total = checksum_start(batch.dtype, shape)
            file.write(content := np.ascontiguousarray(batch).data)
            written, total = written + len(batch), zlib.crc32(content, total)
        file.write(total.to_bytes(4))
        if written != count:
            raise ValueError(f"Expected {count} rows for {path.name}, got {written}.")


def concatenate_batches(batches: Iterable[np.ndarray]) -> np.ndarray:
    """Batches as one array. A large one is mapped from a nameless file, which no crash can leave behind."""
    remaining, held, size = iter(batches), [], 0
    for batch in remaining:
        held.append(batch)
        size += batch.nbytes
        if size > _IN_MEMORY:
            break
    else:
        return np.concatenate(held)
    folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder()) as file:
        for batch in chain(held, remaining):
            file.write(np.ascontiguousarray(batch).data)
        file.flush()
        return np.asarray(np.memmap(file, batch.dtype, mode="c")).reshape(-1, *batch.shape[1:])


def cached_arrays(key: str, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    path = folder() / f"{key}.safetensors"
    try:
        arrays = load_arrays_file(path)
        mark_used(path)
    except OSError:
        save_arrays_file(path, arrays := compute())
        trim()
    return arrays
