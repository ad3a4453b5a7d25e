"""How the machine's cores are shared among jobs."""

import os

from shredder_core.errors import ShredderError, quoted

_MOST_SLOTS = 4


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def slots() -> int:
    """How many jobs may run at once, across every process that uses the store."""
    chosen = os.environ.get("SHREDDER_SLOTS")
    if not chosen:
        return max(1, min(_MOST_SLOTS, cores() // 2))
    if not (chosen.isascii() and chosen.isdigit() and 1 <= int(chosen[:9]) <= 256):
        raise ShredderError(f"SHREDDER_SLOTS must be a whole number from 1 to 256, not {quoted(chosen)}.")
    return int(chosen)


def threads() -> int:
    """A job always gets this many, busy machine or idle, because the last digits of its figures depend on it."""
    return max(1, cores() // slots())
