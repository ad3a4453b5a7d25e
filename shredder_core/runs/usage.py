"""How much of the disk the store takes, and for what."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import Store
from shredder_core.system.disks import free_bytes

# The part that each file or folder of the store counts towards, apart from the runs' own files.
_PARTS = {
    "runs.sqlite": "runs",
    "runs.sqlite-wal": "runs",
    "scenarios": "scenarios",
    "corpora": "scenarios",
    "cache": "cache",
    "downloads": "downloads",
    "uploads": "downloads",
}


@dataclass(frozen=True)
class Usage:
    """The store's size at one moment."""

    folder: Path
    runs: int
    parts: dict[str, int]
    """The bytes of "runs", "scenarios", "cache" and "downloads"."""
    free_bytes: int
    unlisted: dict[str, int]
    """The bytes of each file in `runs/` whose job the database lacks, by the job's id."""

    @property
    def total_bytes(self) -> int:
        return sum(self.parts.values())


def usage_of(store: Store) -> Usage:
    """Measure a store."""
    files = _job_files(store)
    parts = dict.fromkeys(_PARTS.values(), 0) | {"runs": sum(files.values())}
    for name, part in _PARTS.items():
        parts[part] += _size_of(store.folder / name)
    return Usage(store.folder, len(store.ids(RunQuery())), parts, free_bytes(store.folder), _unlisted(store, files))


def unlisted_files(store: Store) -> dict[str, int]:
    """Return the bytes of each file in `runs/` whose job the database lacks, by the job's id."""
    return _unlisted(store, _job_files(store))


def _unlisted(store: Store, files: dict[str, int]) -> dict[str, int]:
    """The database is read after the folder, since a job has its row before it has its file."""
    known = store.queue.ids()
    return {job_id: size for job_id, size in files.items() if job_id not in known}


def bytes_by_run(store: Store) -> Counter[str]:
    """Return the bytes of each run's files, with those of its follow-up jobs."""
    sizes: Counter[str] = Counter()
    for job_id, size in _job_files(store).items():
        sizes[job_id.partition("-")[0]] += size
    return sizes


def _job_files(store: Store) -> dict[str, int]:
    return {
        entry.name.removesuffix(".safetensors"): _size_of(entry)
        for entry in _entries(store.folder / "runs")
        if entry.name.endswith(".safetensors")
    }


def _size_of(place: Path | os.DirEntry[str]) -> int:
    """Return the bytes of a file, or of all that a folder holds. Links inside a folder are not followed."""
    with suppress(OSError):  # Another process may just have removed it.
        if not place.is_dir():
            return place.stat().st_size
        return sum(_size_of(entry) for entry in _entries(place) if not entry.is_symlink())
    return 0


def _entries(folder: os.PathLike[str]) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []
