"""A worker's entry point. A worker never writes to the store: it sends its progress and result to the dispatcher."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from shredder_core.errors import ShredderError
from shredder_core.runs.queue import ProgressUpdate, Task
from shredder_core.spec.report import Status
from shredder_core.system.arrays import Arrays
from shredder_core.system.disks import write_failure_message

if TYPE_CHECKING:
    from shredder_core.scenarios.workload import Workload

OnProgress = Callable[[ProgressUpdate], None]


@dataclass(frozen=True)
class JobResult:
    """How a job ended."""

    status: Status
    result: str | None = None
    """What a finished job produced, as JSON: for a run, its report."""
    error: str | None = None
    """Why it did not finish, in words for the user."""
    artefacts: Arrays = field(default_factory=dict)
    """Arrays to store in a file of the job's own."""


def run_job(
    task: Task,
    on_progress: OnProgress,
    device: str,
    threads: int,
    workload: "Workload | None" = None,
    *,
    spare_core: Callable[[], bool] = lambda: False,
) -> JobResult:
    """Carry out a task. An error is not raised, but returned as a failed result."""
    from shredder_core.runs import handlers  # This imports torch, which the submitter's process does not need.

    context = handlers.JobContext(task, on_progress, device, workload, spare_core)
    try:
        with handlers.using_threads(threads):
            return handlers.HANDLERS[task.kind](context)
    except (Exception, SystemExit) as error:
        message = error_message(error)
        if (plugin := task.payload.get("plugin")) and not isinstance(error, ShredderError):
            message = f"The run of the plug-in {plugin['name']} failed. {message}"
        return JobResult("failed", error=message)


def error_message(error: BaseException) -> str:
    """Put any error in words for the user. An unexpected one is also logged, with its traceback."""
    if isinstance(error, ShredderError):
        return str(error)
    if isinstance(error, OSError) and (message := write_failure_message(error)):
        return message
    if isinstance(error, MemoryError) or any(phrase in str(error) for phrase in ("allocate memory", "out of memory")):
        return "The job ran out of memory. Try a deeper cut, fewer tensors or a smaller batch size."
    if isinstance(error, OSError):
        return f"{error}. Check the path and its permissions."
    logging.getLogger("shredder").error("A job failed unexpectedly.", exc_info=error)
    return f"Unexpected {type(error).__name__}: {error}"
