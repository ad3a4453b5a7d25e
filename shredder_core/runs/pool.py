"""Worker processes on this machine. Each job gets a fresh one, so that it can be stopped, or die, on its own."""

import atexit
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from multiprocessing.connection import Connection

import psutil
from pebble import ProcessExpired, ProcessPool

from shredder_core.runs.executor import JobHandle
from shredder_core.runs.queue import ProgressUpdate, Queue, Task
from shredder_core.runs.worker import JobResult, error_message, run_job
from shredder_core.system import cores
from shredder_core.system.fork import may_fork
from shredder_core.system.interrupts import shielding_children
from shredder_core.system.parent_watch import exit_with_parent
from shredder_core.system.paths import home
from shredder_core.system.terminal import escape_standard_streams

WORKER_KILLED = "The worker was killed, perhaps by the system for lack of memory."
_NICENESS = 10
_PRELOAD = "shredder_core.runs.preload"


class RestartingPool:
    """A Pebble pool that starts when it is first needed, and again whenever it has broken.

    Each worker is replaced after `tasks_per_worker` tasks, or never if that is 0.
    """

    def __init__(self, workers: int, *, tasks_per_worker: int) -> None:
        self._workers = workers
        self._tasks_per_worker = tasks_per_worker
        self._pool: ProcessPool | None = None
        self._lock = threading.RLock()

    def get(self) -> ProcessPool:
        """Return a pool that is running."""
        with self._lock:
            # Pebble marks a whole pool as broken when an idle worker dies.
            if self._pool is None or not self._pool.active:
                self.close()
                self._pool = ProcessPool(
                    max_workers=self._workers,
                    max_tasks=self._tasks_per_worker,
                    initializer=_prepare_worker,
                    context=_worker_context(),
                )
                _start_workers(self._pool)
            return self._pool

    def close(self) -> None:
        with self._lock:
            if self._pool is not None:
                self._pool.stop()
                self._pool.join()
                self._pool = None


class LocalPool:
    """The executor that runs jobs in worker processes on this machine. By default it has a worker for each slot."""

    def __init__(self, device: str = "auto", workers: int | None = None) -> None:
        self._device = device
        self._pool = RestartingPool(workers or cores.slot_count(), tasks_per_worker=1)

    def warm_up(self) -> None:
        """Start the workers, so that the first job does not wait for them or, where they are forked, for torch."""
        with suppress(EOFError, OSError):  # The process may be ending. If not, the first job reports the failure.
            self._pool.get()

    def start(self, task: Task, threads: int | None = None) -> JobHandle:
        """Start a task. By default it gets the threads of the slots that it takes."""
        threads = threads or cores.thread_count(task.width)
        return _LocalJob(lambda sender: self._pool.get().schedule(_work, [sender, task, self._device, threads]))

    def close(self) -> None:
        self._pool.close()


class _LocalJob:
    """The handle of a job in the pool. `schedule` starts the job, given the pipe that it sends its progress into."""

    def __init__(self, schedule: Callable[[Connection], Future]) -> None:
        self._schedule = schedule
        # The pool may turn out to have broken before the job began. The job then gets one more try.
        self._may_restart = True
        self._receiver, self._sender = multiprocessing.Pipe(duplex=False)
        self._future = schedule(self._sender)
        self._latest_update: ProgressUpdate | None = None
        # A worker that is killed may leave half a message in the pipe, which would block the dispatcher's thread.
        threading.Thread(target=self._receive_updates, daemon=True).start()

    def _receive_updates(self) -> None:
        with self._receiver, suppress(EOFError, OSError):
            while True:
                self._latest_update = self._receiver.recv()
                self._may_restart = False

    def poll(self) -> ProgressUpdate | JobResult | None:
        if not self._future.done():
            update = self._latest_update
            self._latest_update = None
            return update
        error = self._future.exception()
        if isinstance(error, BrokenProcessPool) and self._may_restart:
            self._future = self._schedule(self._sender)
            self._may_restart = False
            return None
        self._sender.close()
        if isinstance(error, ProcessExpired | BrokenProcessPool):
            return JobResult("interrupted", error=WORKER_KILLED)
        if isinstance(error, Exception):
            return JobResult("failed", error=error_message(error))
        return self._future.result()

    def stop(self) -> None:
        self._future.cancel()  # Pebble ends the worker of a job that is running.
        self._sender.close()


def _worker_context() -> multiprocessing.context.BaseContext:
    """Return the way to start workers: forking a server that has imported torch, where that is safe."""
    # By default torch's threads spin while they wait, which makes a job ten times slower as soon as a
    # browser wants a core too. A short spin costs nothing on an idle machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    os.environ.setdefault("KMP_BLOCKTIME", "1")
    if not may_fork():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([_PRELOAD])
    return context


def _start_workers(pool: ProcessPool) -> None:
    """Start a pool's workers, which reading `active` does. Ctrl-C reaches none of them: this process stops them."""
    if not may_fork():
        with shielding_children():
            _ = pool.active
        return
    from multiprocessing import forkserver

    def kill_server() -> None:
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if _PRELOAD in " ".join(child.cmdline()):
                    child.kill()

    # If this process ends meanwhile, the server would go on importing, and then start a worker for a pool that is gone.
    atexit.register(kill_server)
    with shielding_children():
        forkserver.ensure_running()
    _ = pool.active  # This waits for the server to import torch, so Ctrl-C must not be held back.
    atexit.unregister(kill_server)


def _prepare_worker() -> None:
    exit_with_parent()
    escape_standard_streams()


def _work(sender: Connection, task: Task, device: str, threads: int) -> JobResult:
    """Do a job. This runs in the worker."""
    # Pages and single queries must not wait behind training.
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    sys.stdout = sys.stderr  # What a plug-in prints must not get into a command's JSON.
    return run_job(task, sender.send, device, threads, spare_core=lambda: not task.remote and _has_spare_core())


def _has_spare_core() -> bool:
    """Return whether every job that is running or queued on this machine could have twice its cores."""
    queue = Queue(home())
    with closing(queue.database):
        return 2 * queue.slots_wanted() <= min(cores.slot_count(), cores.core_count())
