"""How the machine's cores are shared among jobs.

The cores are divided into slots, one to a core by default. A job takes one slot or more, and gets their cores as
threads. Its thread count depends on the job and the machine but never on the load, because the last digits of its
results depend on that count.
"""

import os
from contextlib import suppress

from shredder_core.errors import ShredderError, quoted

_MAX_DEFAULT_SLOTS = 16
_MAX_SLOTS = 256


def core_count() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def slot_count() -> int:
    """Return how many one-slot jobs may run at once, across every process that uses the store."""
    setting = os.environ.get("SHREDDER_SLOTS")
    if not setting:
        return min(_MAX_DEFAULT_SLOTS, core_count())
    with suppress(ValueError):  # `int` refuses a string of thousands of digits.
        if setting.isascii() and setting.isdigit() and 1 <= int(setting) <= _MAX_SLOTS:
            return int(setting)
    raise ShredderError(f"SHREDDER_SLOTS must be a whole number from 1 to {_MAX_SLOTS}, not {quoted(setting)}.")


def thread_count(slots: int) -> int:
    """Return the number of threads for a job that takes `slots` slots."""
    return max(1, core_count() // slot_count()) * slots
