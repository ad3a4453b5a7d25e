"""What a worker does with a task. It never writes the store: all goes back to whoever submitted it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from shredder_core.errors import ShredderError
from shredder_core.runs.queue import ProgressUpdate, Task
from shredder_core.spec.report import Status
from shredder_core.system.files import DISK_FULL
from shredder_core.system.paths import home

if TYPE_CHECKING:
    from shredder_core.scenarios.workload import Workload

OnProgress = Callable[[ProgressUpdate], None]


@dataclass(frozen=True)
class JobResult:
    status: Status
    result: str | None = None
    error: str | None = None
    artefacts: dict[str, np.ndarray] = field(default_factory=dict)


def run_job(
    task: Task,
    on_progress: OnProgress,
    device: str,
    threads: int,
    workload: "Workload | None" = None,
    *,
    spare_core: Callable[[], bool] = lambda: False,
) -> JobResult:
    """Carry out a task. Whatever goes wrong becomes an ending that says so."""
    from shredder_core.runs import handlers  # torch comes with it, and the submitter's process does without

    try:
        with handlers.using_threads(threads):
            return handlers.HANDLERS[task.kind](handlers.JobContext(task, on_progress, device, workload, spare_core))
    except (Exception, SystemExit) as error:
        message = error_message(error)
        if (plugin := task.payload.get("plugin")) and not isinstance(error, ShredderError):
            message = f"The run of the plug-in {plugin['name']} failed. {message}"
        return JobResult("failed", error=message)


def error_message(error: BaseException) -> str:
    if isinstance(error, ShredderError):
        return str(error)
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return f"The disk that holds {home()} is full. Free some space, or set SHREDDER_HOME to another disk."
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in ("allocate memory", "out of memory")):
        return "The job ran out of memory. Try a deeper cut, fewer tensors or a smaller batch size."
    if isinstance(error, OSError):
        return f"{error}. Check the path and its permissions."
    logging.getLogger("shredder").error("A job failed unexpectedly.", exc_info=error)
    return f"Unexpected {type(error).__name__}: {error}"
