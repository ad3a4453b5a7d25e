"""Making sure that a worker process never outlives its parent."""

import multiprocessing
import os
import threading


def exit_with_parent() -> None:
    """Start a thread that ends this process as soon as its parent has ended, even if the parent was killed."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def allow_children() -> None:
    """Let this process start children.

    A pool's worker is a daemon, and multiprocessing forbids a daemon to have children because they could be orphaned.
    Ours cannot be, since they call `exit_with_parent`.
    """
    multiprocessing.current_process().daemon = False
