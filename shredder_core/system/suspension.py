"""Making Ctrl-Z wait until the process holds nothing that other processes need."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


@contextmanager
def suspending_only_with(lock: AbstractContextManager[object]) -> Iterator[None]:
    """During the block, Ctrl-Z first takes `lock`, and so never suspends a thread that holds it.

    This does nothing on Windows, outside the main thread, or in a program that handles Ctrl-Z itself.
    """
    if not (hasattr(signal, "SIGTSTP") and _in_main_thread() and signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL):
        yield
        return

    def suspend() -> None:
        with lock:
            signal.raise_signal(signal.SIGSTOP)

    # A handler runs in the main thread, which may be the one that holds the lock.
    signal.signal(signal.SIGTSTP, lambda number, frame: threading.Thread(target=suspend, daemon=True).start())
    try:
        yield
    finally:
        if _in_main_thread():
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
