"""The store's size in words, which read the same in the terminal and on the Runs page."""

from collections.abc import Mapping

from shredder_core.errors import counted
from shredder_core.views.wording import format_bytes


def size_sentence(parts: Mapping[str, int], free_bytes: int) -> str:
    """Say what the store takes in all, for what, and how much room its disk has left."""
    shares = ", ".join(f"{name} {format_bytes(size)}" for name, size in parts.items() if size)
    return (
        f"The store takes {format_bytes(sum(parts.values()))} ({shares}). Its disk has {format_bytes(free_bytes)} free."
    )


def unlisted_sentence(sizes: Mapping[str, int]) -> str:
    """Say that the folder of runs holds files of which the database knows nothing."""
    return (
        f"The store's folder of runs holds {counted(len(sizes), 'file')} ({format_bytes(sum(sizes.values()))}) that "
        "runs.sqlite does not list. If runs are missing, it was emptied or replaced: restore it from a backup."
    )


def spared_sentence(runs: int) -> str:
    """Say that some of the runs that were chosen for pruning were not deleted."""
    return f"Spared {counted(runs, 'run')} that changed after being chosen."


def deletion_phrase(runs: int, unlisted_files: int, file_bytes: int) -> str:
    """Name what a deletion covers: `3 runs (10.2 MB)`."""
    parts = [counted(runs, "run")] if runs or not unlisted_files else []
    if unlisted_files:
        parts.append(counted(unlisted_files, "unlisted file"))
    return f"{' and '.join(parts)} ({format_bytes(file_bytes)})"
