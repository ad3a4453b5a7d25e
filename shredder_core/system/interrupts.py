"""Ctrl-C without a traceback, from the command's first import to its exit.

The package takes about a second to import, and all of that comes before the command's `main`. So the package imports
this module first, and if the process is the `shredder` command, Ctrl-C ends it at once from then on.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

EXIT_STATUS = 130
"""What shells report for a program that Ctrl-C ended."""
_SCRIPT_NAMES = ("shredder", "shredder.exe", "shredder-script.py")


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Let Ctrl-C unwind the block as usual, so that it cleans up, and then exit without a traceback."""
    previous = signal.getsignal(signal.SIGINT)
    if previous not in (signal.default_int_handler, _exit_at_once) or not _is_main_thread():
        yield
        return
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except (KeyboardInterrupt, Exception):
        # A library that is interrupted while it is imported may raise an error of its own instead.
        if not was_interrupted:
            raise
        sys.exit(EXIT_STATUS)
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def shielding_children() -> Iterator[None]:
    """Keep Ctrl-C from the processes and threads that the block starts. This thread gets it after the block.

    A terminal sends Ctrl-C to every process of a command, and each would print a traceback of its own. Windows has no
    way to hold a signal back.
    """
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Starting it would let the signal through again.
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _exit_at_once(*_: object) -> None:
    os._exit(EXIT_STATUS)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_the_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still importing the module that it is to run, whose name comes before the rest.
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == "shredder_core"
    return os.path.basename(program) in _SCRIPT_NAMES  # noqa: PTH119 (pathlib would be one more import to wait for.)


if _is_the_command() and _is_main_thread() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _exit_at_once)
