"""Tying a worker's life to its parent's."""

import multiprocessing
import os
import threading


def exit_with_parent() -> None:
    """However the submitter ends, its workers do not outlive it."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def allow_children() -> None:
    """A pool's worker is a daemon, which may have no children for fear of orphans. Ours exit with their parent."""
    multiprocessing.current_process().daemon = False
