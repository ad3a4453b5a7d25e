"""One long-lived worker outside the pool, for quick questions that must not wait behind training."""

import importlib
import threading
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from pebble import ProcessExpired

from shredder_core.errors import ShredderError
from shredder_core.runs.pool import Workers
from shredder_core.runs.worker import error_message

_SECONDS = 180


class SideWorker:
    def __init__(self) -> None:
        self._workers, self._turn = Workers(1, tasks_each=0), threading.Lock()

    def ask(self, function: str, *arguments: Any) -> Any:
        """Call `module:function` there. It is given by name so that its imports stay out of this process."""
        for last in (False, True):
            try:
                with self._turn:
                    return self._workers.pool().schedule(_call, [function, arguments], timeout=_SECONDS).result()
            except TimeoutError as error:
                raise ShredderError(f"That took more than {_SECONDS} seconds, and was stopped.") from error
            except (ProcessExpired, BrokenProcessPool) as error:
                if last:
                    raise ShredderError("The worker was killed, perhaps by the system for lack of memory.") from error

    def close(self) -> None:
        self._workers.close()


def _call(function: str, arguments: tuple[Any, ...]) -> Any:
    import torch

    torch.set_num_threads(1)
    module, _, name = function.partition(":")
    try:
        return getattr(importlib.import_module(module), name)(*arguments)
    except Exception as error:
        raise ShredderError(error_message(error)) from None
