"""Running jobs in the caller's own process, which is where live networks and data sets are."""

from collections.abc import Callable
from dataclasses import dataclass

from shredder_core.runs.executor import JobHandle
from shredder_core.runs.queue import ProgressUpdate, Task
from shredder_core.runs.store import Store
from shredder_core.runs.worker import JobResult, OnProgress
from shredder_core.system import cores


class _Cancelled(BaseException):
    """Unwinds a cancelled job. It is not an Exception, so that nothing on the way mistakes it for a failure."""


class InlineExecutor:
    """An executor whose `start` does the whole job before it returns.

    Args:
        store: Where progress is recorded, and where a cancellation is looked for at each update.
        work: Does a job, given its task, a function to report progress to, and its number of threads.
        on_progress: Is also given each update.
    """

    def __init__(
        self,
        store: Store,
        work: Callable[[Task, OnProgress, int], JobResult],
        on_progress: OnProgress = lambda update: None,
    ) -> None:
        self._queue = store.queue
        self._work = work
        self._on_progress = on_progress

    def start(self, task: Task) -> JobHandle:
        job = self._queue.find(task.id)
        assert job is not None

        def on_progress(update: ProgressUpdate) -> None:
            if task.id not in self._queue.jobs_to_continue(job.owner):
                raise _Cancelled
            self._queue.update(task.id, job.owner, update)
            self._on_progress(update)

        try:
            return _EndedJob(self._work(task, on_progress, cores.thread_count(task.width)))
        except _Cancelled:
            return _EndedJob(JobResult("cancelled"))

    def close(self) -> None:
        """There is nothing to shut down."""


@dataclass(frozen=True)
class _EndedJob:
    """The handle of a job that has its result already."""

    result: JobResult

    def poll(self) -> JobResult:
        return self.result

    def stop(self) -> None:
        """It has stopped already."""
