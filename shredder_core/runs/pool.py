"""Worker processes on this machine: a fresh one for each job, so that one can be stopped or die alone."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from multiprocessing.connection import Connection
from typing import Protocol

from pebble import ProcessExpired, ProcessPool

from shredder_core.runs.queue import ProgressUpdate, Queue, Task
from shredder_core.runs.worker import JobResult, error_message, run_job
from shredder_core.system import cores
from shredder_core.system.parent_watch import exit_with_parent
from shredder_core.system.paths import home

_NICENESS = 10


class Handle(Protocol):
    """A job that has been handed to a worker."""

    def news(self) -> ProgressUpdate | JobResult | None:
        """The latest that has happened since the last call."""

    def stop(self) -> None: ...


class Executor(Protocol):
    def start(self, task: Task) -> Handle: ...

    def close(self) -> None: ...


class Workers:
    """A Pebble pool that starts when it is first needed, and again whenever it has broken."""

    def __init__(self, count: int, *, tasks_each: int) -> None:
        self._count, self._tasks_each = count, tasks_each
        self._pool: ProcessPool | None = None
        self._lock = threading.RLock()

    def pool(self) -> ProcessPool:
        with self._lock:
            # Pebble gives a pool up for broken when an idle worker dies.
            if self._pool is None or not self._pool.active:
                self.close()
                self._pool = ProcessPool(self._count, self._tasks_each, exit_with_parent, context=worker_context())
                _ = self._pool.active  # asking starts it
            return self._pool

    def close(self) -> None:
        with self._lock:
            if self._pool is not None:
                self._pool.stop()
                self._pool.join()
                self._pool = None


class LocalPool:
    def __init__(self, device: str = "auto", count: int | None = None) -> None:
        self._device = device
        self._workers = Workers(count or cores.slot_count(), tasks_each=1)

    def warm_up(self) -> None:
        """Have torch imported and a worker waiting before the first job comes."""
        self._workers.pool()

    def start(self, task: Task, threads: int | None = None) -> Handle:
        arguments = task, self._device, threads or cores.thread_count(task.width)
        return _LocalHandle(lambda sender: self._workers.pool().schedule(_work, [sender, *arguments]))

    def close(self) -> None:
        self._workers.close()


class _LocalHandle:
    def __init__(self, schedule: Callable[[Connection], Future]) -> None:
        self._schedule, self._may_restart = schedule, True
        self._receiver, self._sender = multiprocessing.Pipe(duplex=False)
        self._future = schedule(self._sender)
        self._latest: ProgressUpdate | None = None
        # A thread of its own reads the pipe, since a worker that is killed may leave half a message in it.
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with self._receiver:
            try:
                while True:
                    self._latest = self._receiver.recv()
                    self._may_restart = False
            except (EOFError, OSError):
                return

    def news(self) -> ProgressUpdate | JobResult | None:
        if not self._future.done():
            latest, self._latest = self._latest, None
            return latest
        error = self._future.exception()
        if isinstance(error, BrokenProcessPool) and self._may_restart:
            self._future, self._may_restart = self._schedule(self._sender), False
            return None
        self._sender.close()
        if isinstance(error, ProcessExpired | BrokenProcessPool):
            return JobResult("interrupted", error="The worker was killed, perhaps by the system for lack of memory.")
        return (
            JobResult("failed", error=error_message(error)) if isinstance(error, Exception) else self._future.result()
        )

    def stop(self) -> None:
        self._future.cancel()
        self._sender.close()


def worker_context() -> multiprocessing.context.BaseContext:
    # By default torch's threads spin while they wait, which makes a job ten times slower as soon as a
    # browser wants a core too. A short spin costs nothing on an idle machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    os.environ.setdefault("KMP_BLOCKTIME", "1")
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["shredder_core.runs.preload"])
    return context


def _work(sender: Connection, task: Task, device: str, threads: int) -> JobResult:
    # Pages and single queries must not wait behind training.
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    sys.stdout = sys.stderr  # What a plug-in prints must not get into a command's JSON.
    return run_job(task, sender.send, device, threads, spare_core=lambda: not task.remote and _half_idle())


def _half_idle() -> bool:
    """Could every job that is running or waiting here have a second core?"""
    queue = Queue(home())
    with closing(queue.database):
        return 2 * queue.slots_wanted() <= min(cores.slot_count(), cores.core_count())
