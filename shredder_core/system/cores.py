"""How the machine's cores are shared among jobs.

A job's threads depend on the job and the machine, never on how busy that is, because its last digits depend on them.
"""

import os

from shredder_core.errors import ShredderError, quoted

_MOST_SLOTS = 16


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def slots() -> int:
    """How many light jobs may run at once, across every process that uses the store."""
    chosen = os.environ.get("SHREDDER_SLOTS")
    if not chosen:
        return min(_MOST_SLOTS, cores())
    if not (chosen.isascii() and chosen.isdigit() and 1 <= int(chosen[:9]) <= 256):
        raise ShredderError(f"SHREDDER_SLOTS must be a whole number from 1 to 256, not {quoted(chosen)}.")
    return int(chosen)


def threads(taken: int) -> int:
    """For a job that takes so many slots."""
    return max(1, cores() // slots()) * taken
