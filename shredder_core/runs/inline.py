"""Running jobs in the caller's own process, which is where live networks and data sets are."""

from collections.abc import Callable

from shredder_core.runs.pool import Handle
from shredder_core.runs.queue import ProgressUpdate, Task
from shredder_core.runs.store import Store
from shredder_core.runs.worker import JobResult, OnProgress
from shredder_core.system import cores


class _Cancelled(BaseException):
    """Not an Exception, so that nothing on the way mistakes it for a failure."""


class InlineExecutor:
    """Does the whole job when it is started. `work` is given the task, where to tell, and its threads."""

    def __init__(
        self, store: Store, work: Callable[[Task, OnProgress, int], JobResult], watch: OnProgress = lambda update: None
    ) -> None:
        self._queue, self._work, self._watch = store.queue, work, watch

    def start(self, task: Task) -> Handle:
        job = self._queue.find(task.id)
        assert job is not None

        def on_progress(update: ProgressUpdate) -> None:
            if task.id in self._queue.flagged(job.owner):
                raise _Cancelled
            self._queue.update(task.id, job.owner, update)
            self._watch(update)

        try:
            return _Done(self._work(task, on_progress, cores.thread_count(task.width)))
        except _Cancelled:
            return _Done(JobResult("cancelled"))

    def close(self) -> None:
        """There is nothing to shut down."""


class _Done:
    def __init__(self, ending: JobResult) -> None:
        self._ending = ending

    def news(self) -> JobResult:
        return self._ending

    def stop(self) -> None:
        """It has stopped already."""
