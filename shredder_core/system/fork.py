"""Doing one part of a job on a spare core, in a fork that shares all that the job has computed so far."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from shredder_core.system.parent_watch import allow_children, exit_with_parent

Result = TypeVar("Result")


@contextmanager
def run_in_fork(work: Callable[[], Result], *, spare_core: bool) -> Iterator[Callable[[], Result]]:
    """Run `work` in a forked process if a core is spare, otherwise in this one.

    Yields a function that waits for the result. A process that has started OpenMP's threads must not offer a core,
    since forking it is unsafe. So is forking on macOS.
    """
    if not (spare_core and sys.platform == "linux"):
        yield work
        return

    receiver, sender = multiprocessing.Pipe(duplex=False)

    def forked() -> None:
        exit_with_parent()
        os.nice(19)  # the core was spare, and a job that arrives now should have it
        with suppress(Exception, KeyboardInterrupt):
            sender.send(work())

    def result() -> Result:
        try:
            return receiver.recv()
        except (EOFError, OSError):  # it failed or was killed; if the work is at fault, it will say so here
            return work()

    allow_children()
    child = multiprocessing.get_context("fork").Process(target=forked, daemon=True)
    with sender:
        child.start()
    try:
        yield result
    finally:
        child.kill()
        child.join()
        receiver.close()
