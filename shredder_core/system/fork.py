"""Whether processes may fork, and doing one part of a job in a fork that shares all that it has computed so far."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from shredder_core.errors import ShredderError, quoted
from shredder_core.system.parent_watch import allow_children, exit_with_parent

Result = TypeVar("Result")
_LOWEST_PRIORITY = 19


def may_fork() -> bool:
    """Say whether a process that has loaded torch may fork. That is unsafe on macOS, and impossible on Windows."""
    setting = os.environ.get("SHREDDER_START_METHOD")
    if setting and setting != "spawn":
        raise ShredderError(f"SHREDDER_START_METHOD can only be spawn, not {quoted(setting)}. Correct it, or unset it.")
    return sys.platform == "linux" and not setting


@contextmanager
def run_in_fork(work: Callable[[], Result], *, spare_core: bool) -> Iterator[Callable[[], Result]]:
    """Run `work` in a forked process if a core is spare and forking is safe, otherwise in this one.

    Yields a function that waits for the result. A process that has started OpenMP's threads must not offer a core,
    since forking it is unsafe.
    """
    if not (spare_core and may_fork()):
        yield work
        return

    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work_in_child() -> None:
        exit_with_parent()
        os.nice(_LOWEST_PRIORITY)  # The core was spare, so a job that arrives later should have it.
        with suppress(Exception, KeyboardInterrupt):
            sender.send(work())

    def wait_for_result() -> Result:
        try:
            return receiver.recv()
        except (EOFError, OSError):
            # The child failed or was killed. Doing the work again here gives its result, or raises its error.
            return work()

    allow_children()
    child = multiprocessing.get_context("fork").Process(target=work_in_child, daemon=True)
    with sender:
        child.start()
    try:
        yield wait_for_result
    finally:
        child.kill()
        child.join()
        receiver.close()
