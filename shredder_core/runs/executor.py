"""The interface between the dispatcher and the places where jobs run: the pool, this process and a cluster."""

from typing import Protocol

from shredder_core.runs.queue import ProgressUpdate, Task
from shredder_core.runs.worker import JobResult


class JobHandle(Protocol):
    """A job that an executor has started."""

    def poll(self) -> ProgressUpdate | JobResult | None:
        """Return the result if the job has ended, else its latest update since the last call, if any. Never wait."""

    def stop(self) -> None:
        """End the job early."""


class Executor(Protocol):
    """A place where jobs run."""

    def start(self, task: Task) -> JobHandle:
        """Start a task that the queue has marked as running."""

    def close(self) -> None:
        """Release the executor's processes and connections."""
