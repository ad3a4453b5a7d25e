"""Takes this process's jobs from the queue to the workers, and what they report back to the store."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Self

from shredder_core.errors import ShredderError
from shredder_core.runs.pool import Executor, Handle
from shredder_core.runs.queue import Job, ProgressUpdate, Task, Visitor
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import RUN, attack_tasks, run_task
from shredder_core.runs.worker import JobResult, error_message
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.system import cores
from shredder_core.system.locks import Owner

if TYPE_CHECKING:
    from shredder_core.runs.cluster import Cluster

_BUSY_PAUSE, _IDLE_PAUSE, _RECOVERY_INTERVAL = 0.05, 0.5, 2.0


class Dispatcher:
    def __init__(self, store: Store, executor: Executor, cluster: "Cluster | None" = None) -> None:
        """With a `cluster`, runs go there. Other jobs are about this machine and its files, so they stay."""
        self.store, self._queue, self._executor, self._cluster = store, store.queue, executor, cluster
        self._slots = cores.slot_count()
        self._owner = Owner(store.folder)
        self._running: dict[str, Handle] = {}
        self._unrecorded: dict[str, JobResult] = {}
        self._recovered = time.monotonic()
        self._wake, self._closing = threading.Event(), False
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close(cancelled=isinstance(error, KeyboardInterrupt))

    def submit(self, tasks: Sequence[Task], visitor: Visitor | None = None) -> None:
        routed = [replace(task, remote=self._cluster is not None and task.kind == RUN) for task in tasks]
        self._queue.submit(routed, self._owner.name, visitor)
        self._wake.set()

    def complete(self, tasks: Sequence[Task], watch: Callable[[list[Job]], None] = lambda jobs: None) -> list[Job]:
        """Submit the tasks and work until all have ended, here or in a process that had them already."""
        self.submit(tasks)
        ended: dict[str, Job] = {}
        while True:
            self.tend()
            jobs = []
            for task in tasks:
                job = ended.get(task.id) or self._queue.find(task.id)
                # Deleted from under us, or left unfinished by the process that we were waiting for.
                if job is None or (job.status == "interrupted" and job.owner != self._owner.name):
                    self.submit([task])
                    job = self._queue.find(task.id)
                assert job is not None
                if not job.active:
                    ended[task.id] = job
                jobs.append(job)
            watch(jobs)
            if not any(job.active for job in jobs):
                return jobs
            time.sleep(_BUSY_PAUSE)

    def complete_runs(
        self, requests: Sequence[Request], watch: Callable[[list[Job]], None] = lambda jobs: None
    ) -> list[Report]:
        """Complete the runs, then the plug-in attacks on those that finished, and return the reports."""
        self.complete([run_task(request) for request in requests], watch)
        self.complete([task for request in requests for task in attack_tasks(self.store.report(request.id))], watch)
        return [self.store.report(request.id) for request in requests]

    def serve(self) -> None:
        """Keep working in the background until closed. Each run that finishes is followed by its plug-in attacks."""
        self._thread = threading.Thread(target=self._serve, name="shredder dispatcher", daemon=True)
        self._thread.start()

    def tend(self) -> None:
        """One round: record news, stop what was cancelled, and start what may start."""
        owner = self._owner.name
        cancelled = self._queue.flagged(owner) if self._running else set()
        for job, handle in list(self._running.items()):
            news = handle.news()
            if job in cancelled and not isinstance(news, JobResult):
                handle.stop()
                news = JobResult("cancelled")
            if isinstance(news, JobResult):
                del self._running[job]
                self._unrecorded[job] = news
            elif isinstance(news, ProgressUpdate):
                self._queue.update(job, owner, news)
        # An ending stays here until the store has taken it, which a full disk may delay.
        for job, ending in list(self._unrecorded.items()):
            if self._thread is not None:
                self._submit_attacks(job, ending)
            record(self.store, job, owner, ending)
            del self._unrecorded[job]
        if time.monotonic() - self._recovered > _RECOVERY_INTERVAL:
            self._recovered = time.monotonic()
            self._queue.recover()
        # One start a round, so that a job done in this process is recorded before the next begins.
        if task := self._queue.claim(owner, self._slots, self._cluster.slots() if self._cluster else 0):
            executor = self._cluster if self._cluster and task.remote else self._executor
            try:
                self._running[task.id] = executor.start(task)
            except Exception as error:
                self._unrecorded[task.id] = JobResult("failed", error=error_message(error))

    def close(self, *, cancelled: bool = False) -> None:
        self._closing = True
        self._wake.set()
        if self._thread is not None:
            self._thread.join()
        try:
            for handle in self._running.values():
                handle.stop()
            if cancelled:
                self._queue.abandon(self._owner.name, "cancelled", None)
            else:
                self._queue.abandon(self._owner.name, "interrupted", "Shredder was stopped before this job was done.")
        finally:
            self._executor.close()
            if self._cluster:
                self._cluster.close()
            self._owner.resign()

    def _submit_attacks(self, job_id: str, result: JobResult) -> None:
        """Queue a run's attacks before it is marked finished, so that a page that watches it sees no gap."""
        job = self._queue.find(job_id)
        if not (job and job.kind == RUN and result.status == "finished" and result.result):
            return
        tasks = attack_tasks(Report.model_validate_json(result.result))
        # The attacks belong to those who asked for the run, who may therefore cancel and delete them.
        for asker in self._queue.askers(job_id) if tasks else ():
            with suppress(ShredderError):  # The queue is full. The run's page offers the attacks again.
                self.submit(tasks, Visitor(asker))

    def _serve(self) -> None:
        complaint = None
        while not self._closing:
            self._wake.clear()
            try:
                self.tend()
                complaint = None
            except (ShredderError, OSError) as error:
                if complaint != str(error):
                    logging.getLogger("shredder").error("%s", complaint := str(error))
            self._wake.wait(_BUSY_PAUSE if self._running else _IDLE_PAUSE)


def record(store: Store, job: str, owner: str, ending: JobResult) -> None:
    """Artefacts go to disk first, so that a job is never finished without them."""
    try:
        if ending.artefacts:
            store.keep(job, ending.artefacts)
    except OSError as error:
        ending = JobResult("failed", error=error_message(error))
    store.queue.end(job, owner, ending.status, result=ending.result, error=ending.error)


def connect_cluster(scheduler: str | None, device: str = "auto") -> "Cluster | None":
    """Connect to the scheduler, if there is one. If not, the device must be one of this machine's."""
    if scheduler is None:
        check_device(device)
        return None
    from shredder_core.runs.cluster import Cluster

    return Cluster(scheduler, device)


def check_device(name: str) -> None:
    if name not in ("auto", "cpu"):
        from shredder_core.ml.devices import choose_device  # only torch knows which others there are

        choose_device(name)
