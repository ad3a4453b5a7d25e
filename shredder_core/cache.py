"""A disk cache of what can be computed again. Keys come from content; a damaged entry is rebuilt."""

import tempfile
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from shredder_core.files import atomic, home, save_arrays

_IN_MEMORY = 32 << 20


def folder() -> Path:
    return home() / "cache"


def cached_rows(key: str, count: int, batches: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """`count` rows, memory-mapped. `batches` is called only when the cache lacks them."""
    path = folder() / f"{key}.npy"
    try:
        return map_rows(path)
    except (OSError, ValueError, EOFError):
        write_rows(path, count, batches())
        return map_rows(path)


def map_rows(path: Path) -> np.ndarray:
    # Copy-on-write, because torch wants arrays that it could write to.
    return np.asarray(np.load(path, mmap_mode="c"))


def write_rows(path: Path, count: int, batches: Iterable[np.ndarray]) -> None:
    """Stream batches into an .npy file. Plain writes make a full disk an error, where a map would crash."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        written = 0
        for batch in batches:
            if not file.tell():
                header = {"descr": batch.dtype.str, "fortran_order": False, "shape": (count, *batch.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(np.ascontiguousarray(batch).data)
            written += len(batch)
        if written != count:
            raise ValueError(f"Expected {count} rows for {path.name}, got {written}.")


def gathered(batches: Iterable[np.ndarray]) -> np.ndarray:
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
        return load_file(path)
    except (OSError, SafetensorError):
        arrays = compute()
        save_arrays(path, arrays)
        return arrays
