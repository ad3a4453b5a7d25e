"""Takes this process's jobs from the queue to the workers, and records what they report in the store."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Self

from shredder_core.errors import ShredderError
from shredder_core.runs import repair
from shredder_core.runs.connection import NotWritableError, as_store_error
from shredder_core.runs.executor import Executor, JobHandle
from shredder_core.runs.queue import Job, ProgressUpdate, Task, Visitor
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import RUN, attack_tasks, run_task
from shredder_core.runs.worker import JobResult, error_message
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.system import cores
from shredder_core.system.locks import Owner
from shredder_core.system.suspension import suspending_only_with

if TYPE_CHECKING:
    from shredder_core.runs.cluster import Cluster

OnJobs = Callable[[list[Job]], None]
"""Is called again and again with the latest state of the jobs that are being waited for."""

_BUSY_POLL_SECONDS = 0.05
_IDLE_POLL_SECONDS = 0.5
_RECOVERY_INTERVAL_SECONDS = 2.0


class Dispatcher:
    """Owns the jobs that one process submits: it starts each in its turn, and records its progress and its result.

    A command or the API calls `complete`, which blocks. The dashboard calls `start_in_background` and `submit`.
    If there is a `cluster`, runs go there. Other kinds of job need this machine's files, so they go to `executor`.
    """

    def __init__(self, store: Store, executor: Executor, cluster: "Cluster | None" = None) -> None:
        self.store = store
        self._queue = store.queue
        self._executor = executor
        self._cluster = cluster
        self._slots = cores.slot_count()
        self._owner = Owner(store.folder)
        self._running: dict[str, JobHandle] = {}
        # A result stays here until the store has taken it, which a full disk may delay.
        self._unrecorded: dict[str, JobResult] = {}
        self._last_recovery = time.monotonic()
        self._wake = threading.Event()
        self._closing = False
        self._background_thread: threading.Thread | None = None
        self._has_submitted = False
        # Suspended in the middle of a write, this process would lock every other one out of the store.
        self._until_closed = ExitStack()
        self._until_closed.enter_context(suspending_only_with(self._queue.database.lock))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close(cancelled=isinstance(error, KeyboardInterrupt))

    def submit(self, tasks: Sequence[Task], visitor: Visitor | None = None) -> None:
        """Queue the tasks, and return without waiting for them. One that has finished but is damaged is done again."""
        routed = [replace(task, remote=self._cluster is not None and task.kind == RUN) for task in tasks]
        repairs = repair.damaged_ids(self.store, tasks)
        try:
            self._hold_ownership()
            self._queue.submit(routed, self._owner.name, visitor, repairs)
        except NotWritableError:
            # A store that cannot be written still answers the requests that it has finished.
            finished = {job.id for job in self._queue.find_all(task.id for task in tasks) if job.status == "finished"}
            if repairs or any(task.id not in finished for task in tasks):
                raise
            return
        self._has_submitted = True
        self._wake.set()

    def _hold_ownership(self) -> None:
        with self._queue.database.lock, as_store_error(self.store.folder / "owners"):
            self._owner.hold()

    def complete(self, tasks: Sequence[Task], on_jobs: OnJobs = lambda jobs: None) -> list[Job]:
        """Submit the tasks, and return their jobs once all have ended, here or in a process that had them already."""
        self.submit(tasks)
        ended: dict[str, Job] = {}
        while True:
            self._poll()
            jobs = [ended.get(task.id) or self._find_or_resubmit(task) for task in tasks]
            ended = {job.id: job for job in jobs if not job.active}
            on_jobs(jobs)
            if not any(job.active for job in jobs):
                repair.check_repaired(self.store, jobs)
                return jobs
            time.sleep(_BUSY_POLL_SECONDS)

    def complete_runs(self, requests: Sequence[Request], on_jobs: OnJobs = lambda jobs: None) -> list[Report]:
        """Complete the runs, then the plug-in attacks on those that finished, and return the reports."""
        self.complete([run_task(request) for request in requests], on_jobs)
        self.complete([task for request in requests for task in repair.audit_repairs(self.store, request.id)], on_jobs)
        self.complete([task for request in requests for task in attack_tasks(self.store.report(request.id))], on_jobs)
        return [self.store.report(request.id) for request in requests]

    def start_in_background(self) -> None:
        """Keep working in the background until closed. Each run that finishes is followed by its plug-in attacks."""
        self._background_thread = threading.Thread(target=self._poll_forever, name="shredder dispatcher", daemon=True)
        self._background_thread.start()

    def close(self, *, cancelled: bool = False) -> None:
        """Stop this process's active jobs, and mark them as interrupted or, if the user asked for it, cancelled."""
        self._closing = True
        self._wake.set()
        if self._background_thread is not None:
            self._background_thread.join()
        try:
            for handle in self._running.values():
                handle.stop()
            if self._has_submitted:
                self._end_active_jobs(cancelled=cancelled)
        finally:
            self._executor.close()
            if self._cluster:
                self._cluster.close()
            self._owner.release()
            self._until_closed.close()

    def _end_active_jobs(self, *, cancelled: bool) -> None:
        with suppress(NotWritableError):  # The jobs then read as interrupted, since their owner is gone.
            if cancelled:
                self._queue.end_all(self._owner.name, "cancelled", None)
            else:
                self._queue.end_all(self._owner.name, "interrupted", "Shredder was stopped before this job was done.")

    def _find_or_resubmit(self, task: Task) -> Job:
        """Return a task's job. Submit it again if it was deleted, or if its process has stopped or is suspended."""
        job = self._queue.find(task.id)
        if job is None or job.suspended or (job.status == "interrupted" and job.owner != self._owner.name):
            self.submit([task])
            job = self._queue.find(task.id)
        assert job is not None
        return job

    def _poll_forever(self) -> None:
        """Poll until closed. An error that lasts, such as a full disk, is logged once."""
        last_error = None
        while not self._closing:
            self._wake.clear()
            try:
                self._poll()
                last_error = None
            except (ShredderError, OSError) as error:
                if str(error) != last_error:
                    last_error = str(error)
                    logging.getLogger("shredder").error("%s", last_error)
            self._wake.wait(_BUSY_POLL_SECONDS if self._running else _IDLE_POLL_SECONDS)

    def _poll(self) -> None:
        """Do one round of the dispatcher's work."""
        self._poll_running_jobs()
        self._record_results()
        if time.monotonic() - self._last_recovery > _RECOVERY_INTERVAL_SECONDS:
            self._last_recovery = time.monotonic()
            self._queue.recover()
        # Only one job starts in a round, so that a job done in this process is recorded before the next begins.
        self._start_next_job()

    def _poll_running_jobs(self) -> None:
        """Record each running job's progress, stop those that were cancelled, and collect the results."""
        if not self._running:
            return
        wanted = self._queue.jobs_to_continue(self._owner.name)
        for job_id, handle in list(self._running.items()):
            event = handle.poll()
            if job_id not in wanted and not isinstance(event, JobResult):
                handle.stop()
                event = JobResult("cancelled")
            if isinstance(event, JobResult):
                del self._running[job_id]
                self._unrecorded[job_id] = event
            elif isinstance(event, ProgressUpdate):
                self._queue.update(job_id, self._owner.name, event)

    def _record_results(self) -> None:
        for job_id, result in list(self._unrecorded.items()):
            if self._background_thread is not None:
                self._submit_attacks(job_id, result)
            record_result(self.store, job_id, self._owner.name, result)
            del self._unrecorded[job_id]

    def _submit_attacks(self, job_id: str, result: JobResult) -> None:
        """Queue a run's attacks before it is marked finished, so that a page that watches it sees no gap."""
        job = self._queue.find(job_id)
        if not (job and job.kind == RUN and result.status == "finished" and result.result):
            return
        tasks = attack_tasks(Report.model_validate_json(result.result))
        if not tasks:
            return
        # The attacks belong to those who asked for the run, who may therefore cancel and delete them.
        for asker in self._queue.waiting_askers(job_id):
            with suppress(ShredderError):  # The queue is full. The run's page offers the attacks again.
                self.submit(tasks, Visitor(asker))

    def _start_next_job(self) -> None:
        cluster_slots = self._cluster.slots() if self._cluster else 0
        task = self._queue.claim(self._owner.name, self._slots, cluster_slots)
        if task is None:
            return
        executor = self._cluster if self._cluster and task.remote else self._executor
        try:
            self._running[task.id] = executor.start(task)
        except Exception as error:
            self._unrecorded[task.id] = JobResult("failed", error=error_message(error))


def record_result(store: Store, job_id: str, owner: str, result: JobResult) -> None:
    """Store a job's result. Its artefacts go to disk first, so that a job is never finished without them."""
    job = store.queue.find(job_id)
    if job is None or job.owner != owner or not job.active:
        return  # It was cancelled or taken over while this process was suspended.
    try:
        if result.artefacts:
            store.save_artefacts(job_id, result.artefacts)
    except OSError as error:
        result = JobResult("failed", error=error_message(error))
    with store.queue.database.transaction():
        if job.kind == RUN and job.under_repair and result.status == "finished":
            repair.outdate_follow_ups_if_defence_changed(store, job_id, result.result)
        store.queue.end(job_id, owner, result.status, result=result.result, error=result.error)


def connect_cluster(scheduler: str | None, device: str = "auto") -> "Cluster | None":
    """Connect to a Dask scheduler. Without one, check that this machine has the device, and return None."""
    if scheduler is None:
        _check_local_device(device)
        return None
    from shredder_core.runs.cluster import Cluster  # Dask is an optional extra.

    return Cluster(scheduler, device)


def _check_local_device(name: str) -> None:
    if name not in ("auto", "cpu"):
        from shredder_core.ml.devices import choose_device  # This imports torch, which the usual names do not need.

        choose_device(name)
