"""One long-lived worker outside the pool, for a page's quick calls, which need torch and must not wait for a slot."""

import threading
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from pebble import ProcessExpired

from shredder_core.errors import ShredderError
from shredder_core.runs.pool import WORKER_KILLED, RestartingPool
from shredder_core.runs.worker import error_message

Result = TypeVar("Result")
_TIMEOUT_SECONDS = 180
_MAX_ATTEMPTS = 2


class SideWorker:
    """A process that does one call at a time. It starts at the first call, and again if it has died."""

    def __init__(self) -> None:
        self._pool = RestartingPool(1, tasks_per_worker=0)
        self._lock = threading.Lock()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a module-level function in the worker, and wait for its result. Any failure is a ShredderError."""
        for _ in range(_MAX_ATTEMPTS):
            try:
                with self._lock:
                    future = self._pool.get().schedule(_call, [function, arguments], timeout=_TIMEOUT_SECONDS)
                    return future.result()
            except TimeoutError as error:
                raise ShredderError(f"That took more than {_TIMEOUT_SECONDS} seconds, and was stopped.") from error
            except (ProcessExpired, BrokenProcessPool):
                continue  # The pool replaces the worker.
        raise ShredderError(WORKER_KILLED)

    def close(self) -> None:
        self._pool.close()


def _call(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    """Call the function on one thread. This runs in the worker."""
    import torch

    torch.set_num_threads(1)
    try:
        return function(*arguments)
    except Exception as error:
        raise ShredderError(error_message(error)) from None
