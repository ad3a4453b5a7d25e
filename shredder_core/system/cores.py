"""How the machine's cores are shared among jobs.

A job's threads depend on the job and the machine, never on how busy that is, because its last digits depend on them.
"""

import os

from shredder_core.errors import ShredderError, quoted

_MAX_SLOTS = 16


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def slot_count() -> int:
    """How many light jobs may run at once, across every process that uses the store."""
    chosen = os.environ.get("SHREDDER_SLOTS")
    if not chosen:
        return min(_MAX_SLOTS, core_count())
    if not (chosen.isascii() and chosen.isdigit() and 1 <= int(chosen[:9]) <= 256):
        raise ShredderError(f"SHREDDER_SLOTS must be a whole number from 1 to 256, not {quoted(chosen)}.")
    return int(chosen)


def thread_count(taken: int) -> int:
    """For a job that takes so many slots."""
    return max(1, core_count() // slot_count()) * taken
