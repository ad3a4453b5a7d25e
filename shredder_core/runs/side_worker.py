"""One long-lived worker outside the pool, for quick questions that must not wait behind training."""

import threading
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from pebble import ProcessExpired

from shredder_core.errors import ShredderError
from shredder_core.runs.pool import Workers
from shredder_core.runs.worker import error_message

Result = TypeVar("Result")
_SECONDS, _TRIES = 180, 2


class SideWorker:
    def __init__(self) -> None:
        self._workers, self._turn = Workers(1, tasks_each=0), threading.Lock()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a module-level function in the worker, and wait for its result."""
        for _ in range(_TRIES):
            try:
                with self._turn:
                    return self._workers.pool().schedule(_call, [function, arguments], timeout=_SECONDS).result()
            except TimeoutError as error:
                raise ShredderError(f"That took more than {_SECONDS} seconds, and was stopped.") from error
            except (ProcessExpired, BrokenProcessPool):
                continue  # the pool starts a new worker
        raise ShredderError("The worker was killed, perhaps by the system for lack of memory.")

    def close(self) -> None:
        self._workers.close()


def _call(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    import torch

    torch.set_num_threads(1)
    try:
        return function(*arguments)
    except Exception as error:
        raise ShredderError(error_message(error)) from None
